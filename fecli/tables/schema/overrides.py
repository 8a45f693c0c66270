"""Column overrides: what the options, the table metadata and the file format each say about a table's columns."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fecli.data.table_schema import DISABLED, ROW_ORDER, ColumnKind, RoleReason
from fecli.errors import UsageError
from fecli.messages import format_suggestion, quote_value
from fecli.options.definitions import InputOptions
from fecli.tables.metadata import compute_columns_digest
from fecli.tables.parsing.number_parser import parse_missing_markers
from fecli.tables.table_reader import SPLIT_COLUMN, WEIGHT_COLUMN, TableReader


@dataclass(frozen=True)
class ColumnOverrides:
    """What one source says about the columns, by index. None means that it says nothing.

    `target`, `group` and `time` can also be DISABLED, which says that the table has no such column.
    """

    target: int | str | None = None
    weight: int | None = None
    group: int | str | None = None
    time: list[int] | str | None = None
    """An empty list stands for the row order."""
    passthrough_reasons: dict[int, RoleReason] = field(default_factory=dict)
    """`RoleReason.NONE` keeps a source of lower precedence from excluding the column."""
    kinds: dict[int, ColumnKind] = field(default_factory=dict)
    """From --nominal, --numeric and --text."""
    used_indices: set[int] = field(default_factory=set)
    """From --use."""

    @property
    def passthrough_indices(self) -> set[int]:
        """The indices of the columns that are excluded from the features and only copied to the output table."""
        return {index for index, reason in self.passthrough_reasons.items() if reason}

    def with_fallback(self, fallback: ColumnOverrides) -> ColumnOverrides:
        """Return these column settings, with each unset one taken from `fallback`."""
        return ColumnOverrides(
            target=fallback.target if self.target is None else self.target,
            weight=fallback.weight if self.weight is None else self.weight,
            group=fallback.group if self.group is None else self.group,
            time=fallback.time if self.time is None else self.time,
            passthrough_reasons=fallback.passthrough_reasons | self.passthrough_reasons,
            kinds=fallback.kinds | self.kinds,
            used_indices=fallback.used_indices | self.used_indices,
        )


def resolve_column_index(reader: TableReader, name: str, flag: str) -> int:
    """Return the 0-based index of the column whose name or 1-based number is `name`.

    If there is none, raise a UsageError that cites `flag`, the command-line option that supplied `name`.
    """
    index = reader.find_column_index(name)
    if index is not None:
        return index
    if name.isdecimal() and 0 < int(name) <= len(reader.columns):
        return int(name) - 1
    suggestion = format_suggestion(name, reader.column_index_by_name)
    raise UsageError(f"{flag}: {reader.name} has no column {quote_value(name)}. {suggestion}")


def split_column_list(reader: TableReader, text: str) -> list[str]:
    """Split a comma-separated list of column names, unless a column has `text` itself as its name."""
    if reader.find_column_index(text) is not None:
        return [text]
    return [name if name in reader.column_index_by_name else name.strip() for name in text.split(",")]


def _resolve_column_indices(reader: TableReader, values: Sequence[str], option_name: str) -> set[int]:
    """Return the indices of the columns in `values`, each a comma-separated list of names or 1-based numbers.

    An unknown column raises a UsageError that cites `option_name`, the command-line option that supplied `values`.
    """
    return {
        resolve_column_index(reader, name, option_name) for text in values for name in split_column_list(reader, text)
    }


def _find_existing_columns(reader: TableReader, names: Iterable[str | None]) -> set[int]:
    """Return the indices of the columns in `names`, skipping those that the table does not have."""
    return {reader.column_index_by_name[name] for name in names if name in reader.column_index_by_name}


def find_split_column_index(reader: TableReader, input_options: InputOptions) -> int | None:
    """Return the index of the column that --split names, or else of fecli_split or the one in the table metadata.

    --ignore and --use overrule the metadata. Raise UsageError if --split names a column that has another role.
    """
    reserved_index = reader.column_index_by_name.get(SPLIT_COLUMN)
    if input_options.split is None and (reserved_index is not None or reader.metadata.split is None):
        return reserved_index
    options = read_option_overrides(reader, input_options)
    indices_by_flag: dict[str, Container[object]] = {
        "--target": {options.target},
        "--weight": {options.weight},
        "--group": {options.group},
        "--time": options.time if isinstance(options.time, list) else (),
        "--ignore or --drop": options.passthrough_indices,
        "--use": options.used_indices,
        "--nominal, --numeric or --text": options.kinds,
    }
    if input_options.split is None:
        index = reader.column_index_by_name.get(reader.metadata.split or "")
        return None if any(index in indices for indices in indices_by_flag.values()) else index
    index = resolve_column_index(reader, input_options.split, "--split")
    _reject_shared_columns(reader, "--split", {index}, indices_by_flag)
    if reserved_index not in (None, index):
        raise UsageError(f"--split cannot split {reader.name} again: its {SPLIT_COLUMN} column defines a split.")
    return index


def _is_target_disabled(reader: TableReader, name: str | None) -> bool:
    """Return whether the --target value `name` disables the target: it is "none", and no column has that name."""
    return name == DISABLED and DISABLED not in reader.column_index_by_name


def _resolve_time_columns(reader: TableReader, time: str | None, must_exist: bool) -> list[int] | str | None:
    """Convert the --time value `time`, a comma-separated list of columns, to column indices.

    Return [] for "rows" (the row order is chronological), "none" for "none" (disabled), and None if `time` is unset. An
    unknown column gives None, or UsageError if `must_exist`.
    """
    if not time or time == DISABLED:
        return time or None
    if time == ROW_ORDER and reader.find_column_index(time) is None:
        return []
    names = split_column_list(reader, time)
    if not must_exist and not set(names) <= reader.column_index_by_name.keys():
        return None
    return [resolve_column_index(reader, name, "--time") for name in names]


def get_ignore_reasons(reader: TableReader, indices: Iterable[int]) -> dict[int, RoleReason]:
    """Return {column index: why it is excluded from the features} for the excluded columns at `indices`.

    The reason, such as "identifier", comes from the metadata stored with the table, and defaults to "--ignore".
    """
    stored_reasons = zip(reader.metadata.ignore, reader.metadata.ignore_reasons, strict=False)
    reasons = {name: RoleReason(reason) for name, reason in stored_reasons if reason in RoleReason}
    return {index: reasons.get(reader.columns[index].name, RoleReason.IGNORE_OPTION) for index in indices}


def _reject_shared_columns(
    reader: TableReader, flag: str, indices: Iterable[object], indices_by_other_flag: Mapping[str, Container[object]]
) -> None:
    """Raise UsageError if a column index that the option `flag` names is also named by a conflicting option."""
    for other_flag, other_indices in indices_by_other_flag.items():
        for index in indices:
            if isinstance(index, int) and index in other_indices:
                name = quote_value(reader.columns[index].name)
                raise UsageError(f"Column {name} cannot be in both {flag} and {other_flag}.")


def read_option_overrides(reader: TableReader, input_options: InputOptions) -> ColumnOverrides:
    """Resolve the columns named in command-line options to indices, to override the inferred roles and types.

    The options are --target, --weight, --group, --time, --ignore (exclude from the features), --use (include as a
    feature), --nominal (categorical), --numeric and --text. Raise UsageError for an unknown column or a conflict.
    """
    weight = None
    if input_options.weight is not None:
        input_options.reject_if_set("cannot be combined with --weight.", "ignore_weights")
        weight = resolve_column_index(reader, input_options.weight, "--weight")
    used = _resolve_column_indices(reader, input_options.use, "--use")
    categorical = _resolve_column_indices(reader, input_options.nominal, "--nominal")
    numeric = _resolve_column_indices(reader, input_options.numeric, "--numeric")
    text = _resolve_column_indices(reader, input_options.text, "--text")
    ignore_reasons = get_ignore_reasons(reader, _resolve_column_indices(reader, input_options.ignore, "--ignore"))
    dropped = _resolve_column_indices(reader, input_options.drop, "--drop")
    _reject_shared_columns(
        reader,
        "--drop",
        dropped,
        {"--ignore": ignore_reasons, "--use": used, "--weight": {weight}, "--text": text},
    )
    ignore_reasons |= dict.fromkeys(dropped, RoleReason.DROP_OPTION)
    group: int | str | None = input_options.group
    if input_options.group is not None and group != DISABLED:
        group = resolve_column_index(reader, input_options.group, "--group")
    target: int | str | None = input_options.target
    if input_options.target is not None and not _is_target_disabled(reader, input_options.target):
        target = resolve_column_index(reader, input_options.target, "--target")
    _reject_shared_columns(reader, "--numeric", numeric, {"--nominal": categorical})
    _reject_shared_columns(
        reader, "--text", text, {"--nominal": categorical, "--numeric": numeric, "--weight": {weight}}
    )
    _reject_shared_columns(reader, "--weight", {weight}, {"--nominal": categorical, "--use": used})
    _reject_shared_columns(
        reader, "--use", used, {"--group": {group}, "--ignore": ignore_reasons, "--target": {target}}
    )
    numeric -= {weight}  # Weights are always numeric, and --numeric must not make them a feature.
    return ColumnOverrides(
        target=target,
        weight=weight,
        group=group,
        time=_resolve_time_columns(reader, input_options.time, must_exist=True),
        passthrough_reasons=dict.fromkeys(used | categorical | numeric | text, RoleReason.NONE) | ignore_reasons,
        kinds=dict.fromkeys(categorical, ColumnKind.CATEGORICAL)
        | dict.fromkeys(numeric, ColumnKind.NUMERIC)
        | dict.fromkeys(text, ColumnKind.TEXT),
        used_indices=used,
    )


def read_metadata_overrides(reader: TableReader) -> ColumnOverrides:
    """Return the column settings (target, weight, group, time, ignored, types) stored with the table by fecli.

    Settings for columns that no longer exist are dropped.
    """
    metadata = reader.metadata
    index_by_name = reader.column_index_by_name
    used = _find_existing_columns(reader, metadata.use)
    kinds = dict.fromkeys(_find_existing_columns(reader, metadata.nominal), ColumnKind.CATEGORICAL)
    kinds |= dict.fromkeys(_find_existing_columns(reader, metadata.numeric), ColumnKind.NUMERIC)
    features = dict.fromkeys([*used, *kinds, *read_metadata_column_kinds(reader)], RoleReason.NONE)
    is_target_disabled = _is_target_disabled(reader, metadata.target)
    return ColumnOverrides(
        target=DISABLED if is_target_disabled else reader.find_column_index(metadata.target or ""),
        weight=index_by_name.get(WEIGHT_COLUMN, index_by_name.get(metadata.weight or "")),
        group=DISABLED if metadata.group == DISABLED else index_by_name.get(metadata.group or ""),
        time=_resolve_time_columns(reader, metadata.time, must_exist=False),
        passthrough_reasons=features | get_ignore_reasons(reader, _find_existing_columns(reader, metadata.ignore)),
        kinds=kinds,
        used_indices=used,
    )


def read_metadata_column_kinds(reader: TableReader) -> dict[int, ColumnKind]:
    """Return {column index: kind}, as an earlier fecli command stored it in the table metadata.

    Columns that the metadata does not list count as numeric, provided that the column names have not changed since.
    """
    metadata = reader.metadata
    numeric: set[int] = set()
    if metadata.columns_digest == compute_columns_digest(reader.columns[i].name for i in reader.data_column_indices):
        named = _find_existing_columns(reader, [metadata.target, *metadata.ignore, *metadata.nominal, *metadata.use])
        numeric = set(reader.data_column_indices) - named
    kinds = dict.fromkeys(numeric, ColumnKind.NUMERIC)
    for kind, names in (
        (ColumnKind.CATEGORICAL, metadata.categorical),
        (ColumnKind.TEXT, metadata.text),
        (ColumnKind.VECTOR, metadata.vectors),
    ):
        kinds |= dict.fromkeys(_find_existing_columns(reader, names), kind)
    return kinds


def read_format_overrides(reader: TableReader) -> ColumnOverrides:
    """Return the target and the non-feature columns that the file format specifies, to override schema inference.

    The sources are the @inputs and @outputs header lines of KEEL (a variant of ARFF), a stored pandas index, and date
    column types.
    """
    inputs = set(reader.column_index_by_name if reader.declared_inputs is None else reader.declared_inputs)
    reasons = {}
    for index, column in enumerate(reader.columns):
        if column.kind == ColumnKind.DATE:
            reasons[index] = RoleReason.DATE
        elif index in reader.index_columns:
            reasons[index] = RoleReason.FRAME_INDEX
        elif column.name not in inputs:
            reasons[index] = RoleReason.NOT_IN_KEEL_INPUTS
    return ColumnOverrides(target=reader.find_column_index(reader.declared_target or ""), passthrough_reasons=reasons)


def read_missing_markers(reader: TableReader, input_options: InputOptions) -> tuple[str, ...]:
    """Return the missing-value markers that --missing and the table metadata declare."""
    return parse_missing_markers([*input_options.missing, *reader.metadata.missing])
