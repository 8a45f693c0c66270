"""The name of a table's split column."""

from fecli.data.table_schema import ColumnRole, TableSchema

SPLIT_COLUMN = "fecli_split"
"""The reserved name of the split column that --holdout adds."""


def get_custom_split_name(schema: TableSchema) -> str | None:
    """Return the name of the split column of `schema`, or None if it has none or its name is SPLIT_COLUMN."""
    name = schema.get_column_name(ColumnRole.SPLIT)
    return None if name == SPLIT_COLUMN else name
