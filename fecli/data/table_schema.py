"""The schema of a table. It is inferred once; `info` prints it, and model files and table metadata store it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property


class ColumnRole(StrEnum):
    """What a column is used for."""

    FEATURE = "feature"
    TARGET = "target"
    PASSTHROUGH = "carried"
    """Excluded from the features, and copied to the output."""
    SPLIT = "split"
    WEIGHT = "weight"


class ColumnKind(StrEnum):
    """The type of a column's values."""

    NUMERIC = "numeric"
    CATEGORICAL = "nominal"
    DATE = "date"
    TEXT = "text"
    VECTOR = "vector"
    """Lists of numbers of one length, such as embeddings."""


class ValueFormat(StrEnum):
    """How the values of a numeric or categorical column are written."""

    PLAIN = "plain"
    BINARY = "binary"
    """Only 0 and 1 occur."""
    FRACTION = "share"
    """No value exceeds 1."""
    AFFIXED = "dressed"
    """The digits have a currency symbol, a unit or thousands separators, such as $1,200."""
    PERCENT = "percent"
    EXACT = "exact"
    """Categories that differ only in letter case or number format stay distinct."""


class RoleReason(StrEnum):
    """Why a column has its role. Table metadata and model files store the values."""

    NONE = ""
    IGNORE_OPTION = "--ignore"
    DROP_OPTION = "--drop"
    """The column is not copied to the output either. It may still be the group or time column."""
    USE_OPTION = "--use"
    NOMINAL_OPTION = "--nominal"
    NUMERIC_OPTION = "--numeric"
    TEXT_OPTION = "--text"
    IDENTIFIER = "identifier"
    ROW_NUMBER = "row number"
    FRAME_INDEX = "index"
    DATE = "date"
    FREE_TEXT = "text"
    GROUP = "group"
    NOT_IN_KEEL_INPUTS = "not in @inputs"
    REPLACED_WEIGHT = "an earlier weight"


_REASON_DESCRIPTIONS: dict[str, str] = {
    RoleReason.FRAME_INDEX: "data frame index",
    RoleReason.FREE_TEXT: "free text",
    RoleReason.GROUP: "group column",
    RoleReason.REPLACED_WEIGHT: "replaced weight column",
}


def describe_role_reason(reason: str) -> str:
    """Return the user-facing text for `reason`, a code for why a column is included in or excluded from the features.

    For example, "text" becomes "free text". Codes such as "identifier" and "--ignore" are returned unchanged.
    """
    return _REASON_DESCRIPTIONS.get(reason, str(reason))


AFFIXED_NUMBER_FORMATS = (ValueFormat.AFFIXED, ValueFormat.PERCENT)
"""The formats of numbers that have symbols around their digits, such as $1,200 or 12%."""


@dataclass(frozen=True)
class ColumnSchema:
    """How one column is parsed and used."""

    name: str
    role: ColumnRole
    kind: ColumnKind
    reason: RoleReason = RoleReason.NONE
    """Why the column is passthrough or, for a feature, the option that made it one."""
    value_format: str = ""
    """A `ValueFormat` for numbers and categories, or a date format for dates."""
    date_parts: tuple[str, ...] = ()
    """For a date feature: which of hour, weekday and month are derived from it."""
    note: str = ""
    """A message that tells the user how the column was interpreted."""
    required_rows: float | None = field(default=None, compare=False)
    """How many rows a sample needs for inference alone to give this role and kind, if known. It is not stored."""
    has_string_labels: bool = False
    """For a categorical target: its typed source, such as a data frame, stores the labels as strings."""
    is_kind_provisional: bool = field(default=False, compare=False)
    """For a target: its kind follows from the numbers of the inference sample, which the other rows may contradict."""
    has_names: bool = False
    """For a categorical feature: it has many categories that are words, which are encoded as text too."""
    vector_length: int = 0

    @property
    def is_text_feature(self) -> bool:
        """Whether the column is a feature of free text."""
        return self.role == ColumnRole.FEATURE and self.kind == ColumnKind.TEXT

    @property
    def has_date_format(self) -> bool:
        """Whether the cells of this time column are dates in `value_format`, as opposed to numbers."""
        return self.kind != ColumnKind.NUMERIC and self.value_format not in ("", ValueFormat.EXACT)

    def as_passthrough_text(self) -> ColumnSchema:
        """Return the schema of this text column in an output table in which it is not a feature."""
        return ColumnSchema(self.name, ColumnRole.PASSTHROUGH, ColumnKind.TEXT, RoleReason.FREE_TEXT)


ROW_ORDER = "rows"
"""The value of --time which says that the rows are in chronological order."""
DISABLED = "none"
"""The value of --target, --group or --time which says that the table has no such column."""


@dataclass(frozen=True)
class SplitConstraints:
    """The dependencies between rows that a train/test split must respect: groups, duplicates and time order."""

    group_column: str | None = None
    group_by_prefix: bool = False
    """The groups are the prefixes of identifiers, such as 309 in 309_1."""
    group_duplicates: bool = False
    """Duplicate rows stay on one side of a split."""
    time_column: str | None = None
    """A column name, several comma-separated names, or ROW_ORDER."""
    is_blocked: bool = False
    """The rows are a time series without a time column, so contiguous blocks of rows are the groups."""
    panel_column: str | None = None
    """The entity column, such as a store, of panel data that is split by time alone. `group_column` is then None."""
    alternative_group: str | None = field(default=None, compare=False)
    """Another column that could have been the group column."""
    explicit_options: tuple[str, ...] = field(default=(), compare=False)
    """Which of "group" and "time" the user has set or disabled."""

    def is_explicitly_disabled(self, name: str) -> bool:
        """Return whether the user turned off grouped splits (`name` is "group") or chronological splits ("time").

        The options that do so are `--group none` and `--time none`.
        """
        return name in self.explicit_options and getattr(self, f"{name}_column") is None


@dataclass(frozen=True)
class TableSchema:
    """Everything needed to read a table the same way again: columns, split constraints and parsing settings."""

    columns: tuple[ColumnSchema, ...] = ()
    split_constraints: SplitConstraints = SplitConstraints()
    decimal_separator: str | None = None
    """None if the table gives no evidence for either separator."""
    missing_markers: tuple[str, ...] = ()
    """The values of --missing."""
    delimiter: str = ","
    positive_label: str | None = None
    """The positive class, if --positive or the table metadata names it."""
    ignores_weights: bool = False
    is_target_disabled: bool = False
    """Set by --target none. Inference data may also lack the target column without this being set."""

    @cached_property
    def columns_by_name(self) -> dict[str, ColumnSchema]:
        return {column.name: column for column in self.columns}

    def iter_columns_with_role(self, role: ColumnRole) -> Iterator[ColumnSchema]:
        """Yield the schemas of the columns that have `role`, such as feature or target, in table order."""
        return (column for column in self.columns if column.role == role)

    @property
    def time_columns(self) -> list[str]:
        """The names of the columns that order the rows for a chronological split; empty if no column does."""
        time = self.split_constraints.time_column
        if time in self.columns_by_name:
            return [time]
        return [] if time in (None, ROW_ORDER) else str(time).split(",")

    @property
    def dropped_column_names(self) -> list[str]:
        """The names of the columns that --drop leaves out of the output."""
        return [column.name for column in self.columns if column.reason == RoleReason.DROP_OPTION]

    @property
    def is_regression(self) -> bool:
        """Whether the table has a numeric target column, as opposed to class labels or no target."""
        return any(column.kind == ColumnKind.NUMERIC for column in self.iter_columns_with_role(ColumnRole.TARGET))

    def get_column_name(self, role: ColumnRole) -> str | None:
        """Return the name of the first column that has `role`, such as target or sample weight, or None if none has."""
        return next((column.name for column in self.iter_columns_with_role(role)), None)
