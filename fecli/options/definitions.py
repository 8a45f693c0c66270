"""Every option, declared once as a field of a frozen dataclass.

The CLI flags, the Python keywords, their docstrings and docs/commands.md all derive from these declarations. To add an
option, add a field here, read it where it is needed, and run scripts/command_reference.py.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from fecli.errors import UsageError
from fecli.method import COUNT
from fecli.options.declaration import (
    BOOLEAN,
    METHODS,
    METRIC_VALUES,
    NAME,
    NAMES,
    NUMBERS,
    PATH,
    STRING,
    THRESHOLD,
    Option,
    ValueType,
    create_choice_type,
    create_float_type,
    create_fraction_type,
    create_integer_type,
)
from fecli.options.parsers import (
    HalfLife,
    MetricValues,
    OneOrMany,
    ThresholdOption,
    is_third_party_reference,
    parse_column_pins,
    parse_half_life,
    split_option_values,
)

DEFAULT_HOLDOUT_FRACTION = 0.2
"""The fraction of rows to test on when a command needs test rows and the user specifies none."""
HELP_GROUPS = ("Pipeline", "Evaluation", "Output", "Input", "General")
"""The headings of --help, in order."""

_EXPERIMENT_COMMANDS = ("evaluate", "sweep", "sweep-alpha")
_PIPELINE_COMMANDS = ("extract", "classify", *_EXPERIMENT_COMMANDS)
_SCORING_COMMANDS = ("classify", *_EXPERIMENT_COMMANDS, "recommend")
_TRAINING_COMMANDS = ("sample", *_PIPELINE_COMMANDS, "recommend")
_INPUT_COMMANDS = (*_TRAINING_COMMANDS, "info")
_TABLE_COMMANDS = ("sample", *_PIPELINE_COMMANDS, "compare", "recommend", "reproduce", "info", "datasets")
COMMAND_NAMES = (*_TABLE_COMMANDS, "export")


def format_flag(name: str) -> str:
    """Convert an option name such as `label_noise` to its flag, `--label-noise`."""
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class OptionGroup:
    """A set of related options, whose values are parsed and validated on construction."""

    help_group: ClassVar[str] = "General"
    configured_names: frozenset[str] = field(default=frozenset(), compare=False, repr=False, kw_only=True)
    """The options whose values come from a configuration file."""

    def __post_init__(self) -> None:
        for name, option in self.get_declarations().items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, option.value_type.parse(value, format_flag(name)))

    @classmethod
    def get_declarations(cls) -> dict[str, Option]:
        """Return this group's option declarations by name, in field order."""
        return {entry.name: entry.metadata["option"] for entry in fields(cls) if "option" in entry.metadata}

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any], configured_names: frozenset[str] = frozenset()) -> Self:
        """Build the group from raw values by option name, ignoring None and the options of other groups."""
        group_values = {name: values[name] for name in cls.get_declarations() if values.get(name) is not None}
        return cls(**group_values, configured_names=configured_names)

    @property
    def explicit_values(self) -> dict[str, Any]:
        """The values that differ from their defaults, by option name."""
        return {
            name: value
            for name, option in self.get_declarations().items()
            if (value := getattr(self, name)) is not None and (option.default is None or value != option.default)
        }

    def reject_if_set(self, reason: str, *names: str) -> None:
        """Raise UsageError if an option in `names` (by default, any in this group) has a non-default value.

        The message is the option's command-line name followed by `reason`, as in "--plot has no effect here."
        """
        for name in self.explicit_values:
            if name in names or not names:
                raise UsageError(f"{format_flag(name)} {reason}")

    def reject_unused(self, reason: str, *names: str) -> None:
        """Call `reject_if_set` for options that have no effect, except those from a configuration file.

        One file serves many command lines, so it may have options that this one does not use.
        """
        for name in names or self.explicit_values:
            if name not in self.configured_names:
                self.reject_if_set(reason, name)


@dataclass(frozen=True)
class InputOptions(OptionGroup):
    """How a table is parsed, and which role each column has."""

    help_group = "Input"

    target: str | None = Option(
        NAME,
        "COLUMN",
        "Column to predict, or none (default: class, label, target or the last).",
        _INPUT_COMMANDS,
        common_in=_INPUT_COMMANDS,
    ).as_field()
    ignore: tuple[str, ...] = Option(
        NAMES,
        "COLUMNS",
        "Passthrough columns: kept, but not used as features.",
        _INPUT_COMMANDS,
        common_in=("sample", "extract", "classify", "evaluate", "recommend", "info"),
        default=(),
    ).as_field()
    drop: tuple[str, ...] = Option(
        NAMES, "COLUMNS", "Leave out of the features and of the output.", _INPUT_COMMANDS, default=()
    ).as_field()
    use: tuple[str, ...] = Option(
        NAMES,
        "COLUMNS",
        "Use as features even if they look like identifiers. A date yields hour, weekday and month.",
        _INPUT_COMMANDS,
        common_in=("info",),
        default=(),
    ).as_field()
    nominal: tuple[str, ...] = Option(
        NAMES,
        "COLUMNS",
        "Read as categorical, with values kept verbatim.",
        _INPUT_COMMANDS,
        common_in=("info",),
        default=(),
    ).as_field()
    numeric: tuple[str, ...] = Option(
        NAMES,
        "COLUMNS",
        "Read as numeric even if they look like category codes.",
        _INPUT_COMMANDS,
        common_in=("info",),
        default=(),
    ).as_field()
    text: tuple[str, ...] = Option(
        NAMES,
        "COLUMNS",
        "Read as free text even if they look like identifiers or categories.",
        _INPUT_COMMANDS,
        default=(),
    ).as_field()
    columns: tuple[str, ...] = Option(
        ValueType("dict, or list of str", parse_column_pins, is_repeatable=True, accepts_mapping=True),
        "NAME=TYPE",
        "Pin the type of every column, as `info --format toml` does. Other columns are an error.",
        _INPUT_COMMANDS,
        default=(),
    ).as_field()
    missing: tuple[str, ...] = Option(
        NAMES,
        "VALUES",
        "Extra missing-value markers, such as unknown or -999.",
        _INPUT_COMMANDS,
        common_in=("info",),
        default=(),
    ).as_field()
    group: str | None = Option(
        NAME,
        "COLUMN",
        "Group column for grouped splits, file (one per input file) or none (default: auto-detected).",
        _INPUT_COMMANDS,
        common_in=("sample", "info"),
    ).as_field()
    time: str | None = Option(
        NAME,
        "COLUMNS",
        "Time columns for time series splits, rows (file order) or none (default: auto-detected).",
        _INPUT_COMMANDS,
        common_in=("info",),
    ).as_field()
    split: str | None = Option(
        NAME,
        "COLUMN",
        "Column with a predefined split: train and test, or fold numbers (default: a column of train and test).",
        _INPUT_COMMANDS,
    ).as_field()
    positive: str | None = Option(
        NAME,
        "LABEL",
        "Positive class for F1, recall, precision and --threshold (default: the minority class).",
        _INPUT_COMMANDS,
    ).as_field()
    weight: str | None = Option(
        NAME, "COLUMN", "Sample weight column (default: fecli_weight, or ARFF instance weights).", _INPUT_COMMANDS
    ).as_field()
    half_life: HalfLife | None = Option(
        ValueType("str, number or timedelta", parse_half_life),
        "DURATION",
        "Weight training rows by recency: 90d, 6mo, 2y, or 25% of the time span. It multiplies any sample weights.",
        _TRAINING_COMMANDS,
        help_by_command={"recommend": "Half-life of recency weights: 90d, 6mo, 2y or 25% (default: searched)."},
        help_group="Pipeline",
    ).as_field()
    encoding: str | None = Option(STRING, "NAME", "Text encoding (default: utf-8).", _INPUT_COMMANDS).as_field()
    delimiter: str | None = Option(
        STRING,
        "CHAR",
        "CSV delimiter: a character, tab or space (default: auto-detected).",
        _INPUT_COMMANDS,
        common_in=("info",),
    ).as_field()
    decimal: str | None = Option(
        create_choice_type(".", ","),
        "CHAR",
        "Decimal point or comma (default: auto-detected).",
        _INPUT_COMMANDS,
    ).as_field()
    header: bool | None = Option(
        BOOLEAN, None, "Whether a CSV file has a header row (default: auto-detected).", _INPUT_COMMANDS
    ).as_field()
    skip: int | None = Option(
        create_integer_type(0), "N", "Leading CSV lines to skip (default: auto-detected).", _INPUT_COMMANDS
    ).as_field()
    skip_footer: int | None = Option(
        create_integer_type(0),
        "N",
        "Trailing CSV lines to skip, blank ones too (default: auto-detected).",
        _INPUT_COMMANDS,
    ).as_field()
    sheet: str | None = Option(
        NAME,
        "NAME",
        "Worksheet name or 1-based number (default: auto-detected).",
        _INPUT_COMMANDS,
        common_in=("info",),
    ).as_field()
    ignore_weights: bool = Option(BOOLEAN, None, "Ignore sample weights.", _INPUT_COMMANDS, default=False).as_field()


@dataclass(frozen=True)
class PipelineOptions(OptionGroup):
    """The steps of one pipeline, or of a grid of pipelines if an option has several values."""

    help_group = "Pipeline"

    sampler: OneOrMany = Option(
        METHODS,
        "METHOD",
        "Sampler (default: stratified).",
        _TRAINING_COMMANDS,
        common_in=("sample", "evaluate", "sweep", "recommend"),
        help_by_command={
            "sweep": "Samplers, as a comma-separated list (default: stratified).",
            "recommend": "Samplers to search (default: stratified, herding; on large tables, coreset or condense).",
        },
    ).as_field()
    size: OneOrMany = Option(
        NUMBERS,
        "FRACTION",
        "Fraction of training rows to keep: 30% or 0.3 (default: all).",
        ("sample", *_PIPELINE_COMMANDS),
        common_in=("sample", "extract", "evaluate", "sweep"),
        help_by_command={
            "extract": "Fraction of training rows to fit on (default: all). Every row is still written.",
            "sweep": "Fractions of training rows: a list or FROM..TO:STEP "
            "(default: 10%..100%:10%, and less on large tables).",
        },
    ).as_field()
    rows: OneOrMany = Option(
        NUMBERS,
        "N",
        "Number of training rows to keep, instead of --size.",
        ("sample", *_PIPELINE_COMMANDS),
        common_in=("sample",),
        help_by_command={"sweep": "Training row counts, as a list or range, instead of --size."},
    ).as_field()
    fe: OneOrMany = Option(
        METHODS,
        "METHOD",
        "Feature extractor (default: plain).",
        (*_PIPELINE_COMMANDS, "recommend"),
        common_in=(*_PIPELINE_COMMANDS, "recommend"),
        help_by_command={
            "extract": "Feature extractor (default: pca).",
            "sweep": "Extractors (default: plain,pca,par,npar).",
            "sweep-alpha": "Extractors, as a list (default: srda).",
            "recommend": "Extractors to search; explicit hyperparameters stay fixed. select keeps original columns.",
        },
    ).as_field()
    keep: tuple[str, ...] = Option(
        NAMES,
        "COLUMNS",
        "Columns that select must retain. They count toward its components.",
        ("extract", "classify", "evaluate", "sweep", "recommend"),
        default=(),
    ).as_field()
    alpha: OneOrMany = Option(
        NUMBERS,
        "NUMBER",
        "How far DCG shifts the classes apart before extraction, or auto (default: 0).",
        _PIPELINE_COMMANDS,
        common_in=("extract", "sweep-alpha"),
        help_by_command={"sweep-alpha": "DCG shifts: a list, or FROM..TO:STEP such as -2..2:0.5 (default: 0..30)."},
    ).as_field()
    search: str | None = Option(
        create_choice_type("grid", "hill", "genetic"),
        "STRATEGY",
        "Search for --alpha auto: grid, hill or genetic (default: grid).",
        _PIPELINE_COMMANDS,
    ).as_field()
    classifier: OneOrMany = Option(
        METHODS,
        "METHOD",
        "Learner (default: nb; regression: linear).",
        (*_PIPELINE_COMMANDS, "recommend"),
        common_in=_SCORING_COMMANDS,
        help_by_command={
            "extract": "Classifier that scores --alpha auto (default: nb).",
            "sweep": "Learners, as a list (default: nb; regression: linear).",
            "sweep-alpha": "Classifiers, as a list (default: knn).",
            "recommend": "Learners to search (default: all that suit the table).",
        },
        aliases=("--learner",),
    ).as_field()
    scale: str | None = Option(
        create_choice_type("robust", "zscore", "minmax", "none"),
        "KIND",
        "robust (outlier handling, then zscore), zscore, minmax or none (default: robust).",
        (*_PIPELINE_COMMANDS, "recommend", "reproduce"),
    ).as_field()
    indicators: int | str | None = Option(
        create_integer_type(2, choices=("all",)),
        "N",
        "Maximum one-hot categories per column, or all (default: 32).",
        (*_PIPELINE_COMMANDS, "recommend"),
    ).as_field()
    seed: int | None = Option(
        create_integer_type(0),
        "N",
        "Random seed (default: 0).",
        (*_TRAINING_COMMANDS, "reproduce"),
        common_in=("sample", "extract", "reproduce"),
        help_group="General",
    ).as_field()

    @property
    def has_third_party_method(self) -> bool:
        """Whether any sampler, extractor or learner is an import path or an estimator object."""
        methods = [
            method for value in (self.sampler, self.fe, self.classifier) for method in split_option_values(value)
        ]
        return any(map(is_third_party_reference, methods))


@dataclass(frozen=True)
class EvaluationOptions(OptionGroup):
    """How test rows are chosen, and how predictions are scored and gated."""

    help_group = "Evaluation"

    holdout: float | None = Option(
        create_fraction_type(),
        "FRACTION",
        "Test fraction of each run (default: 20%).",
        _TRAINING_COMMANDS,
        common_in=("sample", "classify"),
        help_by_command={
            **dict.fromkeys(("sample", "extract"), "Test fraction to hold out first, marked in fecli_split."),
            "classify": "Test fraction to hold out and predict (default: 20% if there is nothing else to do).",
            "recommend": "Fraction held out to validate the search (default: 20%).",
        },
    ).as_field()
    runs: int | None = Option(
        create_integer_type(1, COUNT.max_value),
        "N",
        "Repetitions (default: 30, down to 4 on large tables; 1 with --folds or predefined test rows).",
        (*_EXPERIMENT_COMMANDS, "reproduce"),
        common_in=(*_EXPERIMENT_COMMANDS, "reproduce"),
        help_by_command={"reproduce": "Number of splits (default: 30 for sampling, 20 for dcg)."},
    ).as_field()
    folds: int | None = Option(
        create_integer_type(2),
        "K",
        "Use K-fold cross-validation.",
        ("classify", *_EXPERIMENT_COMMANDS),
        common_in=("classify", "evaluate"),
        help_by_command={"classify": "Make out-of-fold predictions with K folds."},
    ).as_field()
    test: Any = Option(
        ValueType("path-like or DataFrame"),
        "FILE",
        "Test data.",
        _SCORING_COMMANDS,
        common_in=("classify", "evaluate"),
        help_by_command={"classify": "Data to predict. The target column is optional."},
    ).as_field()
    noise: float | None = Option(
        create_float_type(0, 1000),
        "SD",
        "Training feature noise, in standard deviations.",
        _EXPERIMENT_COMMANDS,
    ).as_field()
    label_noise: float | None = Option(
        create_fraction_type(allow_zero=True),
        "FRACTION",
        "Fraction of training rows to mislabel.",
        _EXPERIMENT_COMMANDS,
        common_in=("sweep-alpha",),
    ).as_field()
    min_accuracy: float | None = Option(
        create_fraction_type(allow_zero=True, allow_one=True),
        "FRACTION",
        "Same as --min accuracy=FRACTION.",
        _SCORING_COMMANDS,
    ).as_field()
    min: MetricValues = Option(
        METRIC_VALUES,
        "METRIC=VALUE",
        "Exit with code 3 if a score is lower: recall=0.75.",
        _SCORING_COMMANDS,
        help_by_command={
            "sweep": "Exit with code 3 if a dataset's best score is lower: recall=0.75.",
            "sweep-alpha": "Exit with code 3 if a dataset's auto row scores lower: recall=0.75.",
        },
        python_help="Raise GateError if a score is lower, as in {'recall': 0.75}.",
        default=(),
    ).as_field()
    max: MetricValues = Option(
        METRIC_VALUES,
        "METRIC=VALUE",
        "Exit with code 3 if a score is higher: log_loss=0.08.",
        _SCORING_COMMANDS,
        python_help="Raise GateError if a score is higher, as in {'log_loss': 0.08}.",
        default=(),
    ).as_field()
    threshold: ThresholdOption | None = Option(
        THRESHOLD,
        "PROBABILITY",
        "Decision threshold for the --positive class: 0.3, recall=0.8 or precision=0.9.",
        ("classify", *_EXPERIMENT_COMMANDS),
    ).as_field()
    tolerance: float | None = Option(
        create_float_type(0, 100),
        "POINTS",
        "Percentage points of score to trade for a smaller pipeline (default: 1).",
        ("sweep", "recommend"),
        common_in=("recommend",),
        help_by_command={
            "sweep": "Report the smallest configuration within this many percentage points of the best (default: 1)."
        },
    ).as_field()
    metric: str | None = Option(
        STRING,
        "NAME",
        "accuracy (default), balanced_accuracy, auc, average_precision, f1, recall, precision or log_loss; "
        "for regression, r2 (default), rmse or mae.",
        (*_TRAINING_COMMANDS, "compare"),
        common_in=(*_SCORING_COMMANDS, "compare"),
        help_by_command={
            "sample": "Metric that condense optimizes (default: accuracy).",
            "extract": "Metric for select and condense (default: accuracy).",
            "compare": "Metric to compare (default: that of the sweep).",
            "recommend": "Metric to optimize (default: auc for binary, accuracy for multiclass, r2 for regression).",
        },
    ).as_field()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_accuracy is not None and ("accuracy", self.min_accuracy) not in self.min:
            object.__setattr__(self, "min", (*self.min, ("accuracy", self.min_accuracy)))

    @property
    def named_gate_metrics(self) -> tuple[str, ...]:
        """The names of the metrics on which the user set a lower (--min) or upper (--max) score bound.

        The bound of --min-accuracy is excluded, because the digests in existing trials files omit it.
        """
        return tuple(name for name, value in (*self.min, *self.max) if (name, value) != ("accuracy", self.min_accuracy))

    @property
    def has_gate(self) -> bool:
        """Whether a quality gate is set: a lower (--min) or upper (--max) bound on the score of any metric."""
        return bool(self.min or self.max)


@dataclass(frozen=True)
class OutputOptions(OptionGroup):
    """Which files are written, and in which format."""

    help_group = "Output"

    output: str | None = Option(
        PATH,
        "FILE",
        "Output file; its extension sets the format (default: stdout).",
        COMMAND_NAMES,
        common_in=COMMAND_NAMES,
        help_by_command={
            "recommend": "File for the reduced table, or for the report if it ends in .html or .md.",
            "export": "The .onnx file to write.",
        },
        python_help="File to write the resulting table to. Its extension sets the format.",
        aliases=("-o",),
        cli_only_in=(*_EXPERIMENT_COMMANDS, "compare", "info"),
    ).as_field()
    format: str | None = Option(
        STRING,
        "NAME",
        "table, csv, json, markdown, html, latex (default: table on a TTY, else csv).",
        _TABLE_COMMANDS,
        common_in=("sample", "compare", "reproduce", "info", "datasets"),
        help_by_command={
            **dict.fromkeys(("sample", "extract"), "csv, tsv, arff, parquet, json or jsonl (default: as input)."),
            "classify": "table, csv, tsv, arff, parquet or json (default: table on a TTY, else csv); "
            "markdown or latex for scores.",
            "recommend": "Summary format: table, csv, json, markdown, html or latex "
            "(default: table on a TTY, else csv).",
            "info": "table, json, csv, markdown, or toml for --config (default: table on a TTY, else json).",
            "datasets": "For the list: table, csv, json or markdown. For a dataset: arff, csv, tsv, parquet or json.",
        },
        cli_only_in=COMMAND_NAMES,
    ).as_field()
    rest: str | None = Option(
        PATH, "FILE", "File for the rows that were not sampled.", ("sample",), common_in=("sample",)
    ).as_field()
    save: str | None = Option(
        PATH,
        "FILE",
        "Save the fitted model as JSON.",
        ("extract", "classify", "recommend"),
        common_in=("extract", "classify", "recommend"),
        help_by_command={"recommend": "Save the recommended model as JSON."},
    ).as_field()
    loadings: str | None = Option(
        PATH,
        "FILE",
        "Write each encoded column's weight in each new feature, or the ranking from select, as CSV.",
        ("extract",),
        common_in=("extract",),
    ).as_field()
    probabilities: bool = Option(
        BOOLEAN, None, "Add a probability column for each class.", ("classify",), common_in=("classify",), default=False
    ).as_field()
    plot: str | None = Option(
        PATH,
        "FILE",
        "Plot the curves as PNG, SVG or PDF.",
        (*_PIPELINE_COMMANDS, "compare", "recommend", "reproduce"),
        common_in=("extract", "sweep", "sweep-alpha", "compare", "reproduce"),
        help_by_command={
            "extract": "Plot the first two features by class, as PNG, SVG or PDF.",
            "classify": "Plot the confusion matrix, or predicted against actual, as PNG, SVG or PDF.",
            "evaluate": "Plot the confusion matrix, and calibration and precision-recall curves.",
            "sweep": "Plot the learning curves as PNG, SVG or PDF.",
            "compare": "Plot the critical-difference diagram as PNG, SVG or PDF.",
            "recommend": "Plot score against size, as PNG, SVG or PDF.",
        },
        cli_only_in=COMMAND_NAMES,
    ).as_field()
    no_record: bool = Option(
        BOOLEAN,
        None,
        "Omit the metadata for the next fecli command: NAME-metadata.json, or a last column in a pipe.",
        ("sample", "extract", "recommend"),
        default=False,
    ).as_field()


@dataclass(frozen=True)
class ExecutionOptions(OptionGroup):
    """Parallelism, checkpointing and logging. None of these options changes a score."""

    jobs: int | None = Option(
        create_integer_type(1, COUNT.max_value),
        "N",
        "CPU cores to use (default: all available). Results do not depend on it.",
        (*_INPUT_COMMANDS, "reproduce"),
    ).as_field()
    trials: str | None = Option(
        PATH,
        "FILE",
        "Write one row per run, for `fecli compare` and --resume.",
        _EXPERIMENT_COMMANDS,
        common_in=("sweep",),
        help_group="Output",
    ).as_field()
    resume: bool = Option(
        BOOLEAN, None, "Skip the runs that are already in the --trials file.", _EXPERIMENT_COMMANDS, default=False
    ).as_field()
    cluster: str | None = Option(
        ValueType("str"), "ADDRESS", "Dask scheduler to run on.", _EXPERIMENT_COMMANDS
    ).as_field()
    timings: bool = Option(
        BOOLEAN,
        None,
        "Add fit and predict times in seconds, which vary from run to run.",
        (*_EXPERIMENT_COMMANDS, "reproduce"),
        common_in=("reproduce",),
        help_by_command={"reproduce": "For sampling, add a table of times, which vary from run to run."},
        help_group="Output",
        default=False,
    ).as_field()
    config: str | None = Option(
        PATH,
        "FILE",
        "TOML file of options by long name. Flags overrule it.",
        (*_INPUT_COMMANDS, "compare", "reproduce"),
    ).as_field()
    quiet: bool = Option(
        BOOLEAN,
        None,
        "Show only warnings and errors, no notes or progress.",
        COMMAND_NAMES,
        default=False,
        aliases=("-q",),
        cli_only_in=COMMAND_NAMES,
    ).as_field()


@dataclass(frozen=True)
class CommandOptions(OptionGroup):
    """All parsed options of one command line or Python call."""

    input_options: InputOptions
    pipeline_options: PipelineOptions
    evaluation_options: EvaluationOptions
    execution_options: ExecutionOptions
    output_options: OutputOptions
    model: Any = Option(
        ValueType("path-like or LoadedModel"),
        "FILE",
        "Apply this saved model instead of fitting one.",
        ("extract", "classify"),
        common_in=("extract", "classify"),
        help_group="Pipeline",
    ).as_field()

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any], configured_names: frozenset[str] = frozenset()) -> Self:
        """Parse raw values by option name into every option group."""
        return cls(
            InputOptions.from_mapping(values, configured_names),
            PipelineOptions.from_mapping(values, configured_names),
            EvaluationOptions.from_mapping(values, configured_names),
            ExecutionOptions.from_mapping(values, configured_names),
            OutputOptions.from_mapping(values, configured_names),
            values.get("model"),
        )


OPTION_GROUPS = (InputOptions, PipelineOptions, EvaluationOptions, OutputOptions, ExecutionOptions, CommandOptions)


def get_command_options(command: str) -> dict[str, Option]:
    """Return the options that `command` accepts, by name and in the order of --help.

    Each option's `help` and `help_group` are resolved for that command.
    """
    options = {
        name: replace(
            option,
            help=option.help_by_command.get(command, option.help),
            help_group=option.help_group or group.help_group,
        )
        for group in OPTION_GROUPS
        for name, option in group.get_declarations().items()
        if command in option.commands
    }
    return dict(sorted(options.items(), key=lambda item: HELP_GROUPS.index(item[1].help_group)))
