"""Write the decisions of schema inference as a configuration file, for `info --format toml`."""

from typing import Any

import tomli_w

from fecli.data.split_column_name import get_custom_split_name
from fecli.data.table_schema import DISABLED, ColumnRole
from fecli.options.definitions import InputOptions
from fecli.tables.loading.loader import LoadOptions, load_table
from fecli.tables.readers.format_detection import DataSource, open_table
from fecli.tables.schema.column_pins import describe_column_types
from fecli.tables.table_reader import WEIGHT_COLUMN


def build_pinned_config(source: DataSource, input_options: InputOptions) -> str:
    """Return TOML for --config, with the options in `input_options` and all that was inferred about `source`."""
    reader = open_table(source, input_options)
    loaded = load_table(reader, input_options, LoadOptions(max_in_memory_cells=0, needs_split_keys=False))
    schema = loaded.table_schema
    positive_index = loaded.feature_schema.positive_index
    weight = schema.get_column_name(ColumnRole.WEIGHT)
    is_delimited = reader.format in ("csv", "tsv", "text") and not reader.is_typed
    inferred = {
        "target": schema.get_column_name(ColumnRole.TARGET) or DISABLED,
        "positive": None if positive_index is None else loaded.feature_schema.classes[positive_index],
        "group": schema.split_constraints.group_column,
        "time": schema.split_constraints.time_column,
        "weight": None if weight == WEIGHT_COLUMN or schema.ignores_weights else weight,
        "split": get_custom_split_name(schema),
        "missing": schema.missing_markers or None,
        "decimal": "," if schema.decimal_separator == "," else None,
        "header": False if is_delimited and not reader.has_header else None,
    }
    values: dict[str, Any] = {name: value for name, value in inferred.items() if value is not None}
    values |= {name: value for name, value in input_options.explicit_values.items() if name not in values}
    values["columns"] = describe_column_types(schema)
    return tomli_w.dumps({name.replace("_", "-"): value for name, value in values.items()})
