"""Each pair of a command's options gives finite results in which both have their effect, or a usage error.

The pairs come from the option declarations, so a new option needs an entry in EXAMPLES. By default, a seeded subset
of the pairs runs. Set FECLI_ALL_OPTION_PAIRS=1 to run them all.
"""

import os
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import combinations

import pytest

from fecli.options.definitions import COMMAND_NAMES, format_flag, get_command_options
from tests.options.option_runner import TEST_ROW_COUNT, TRIALS_FILE, Invocation, Outcome, run_invocation

USAGE_EXIT_CODE = 2
GATE_EXIT_CODE = 3
NON_FINITE_PATTERN = re.compile(r"\b(nan|inf|infinity)\b", re.IGNORECASE)


def run_without(outcome, name):
    """Repeat the run with the base value of the option `name`, or without the option if it has no other base value."""
    base_value = BASE_OPTIONS.get(outcome.invocation.command, {}).get(name)
    value = None if base_value == outcome.options[name] else base_value
    return run_invocation(outcome.invocation.replace_options(**{name: value}))


def has_changed_measurements(outcome, name):
    return outcome.measurements != run_without(outcome, name).measurements


def has_changed_with_any_seed(outcome, name):
    """Scores on a small table can be equal by chance, so other seeds are tried if they are."""
    if has_changed_measurements(outcome, name):
        return True
    if name == "seed" or "seed" not in get_command_options(outcome.invocation.command):
        return False
    outcomes = (run_invocation(outcome.invocation.replace_options(seed=seed)) for seed in "123")
    return any(other.code == 0 and has_changed_measurements(other, name) for other in outcomes)


def has_written_file(outcome, name):
    return bool(outcome.files.get(outcome.options[name]))


def has_requested_format(outcome, name):
    return outcome.result_text.startswith(("[", "{")) == (outcome.options[name] == "json") and bool(outcome.records)


def has_requested_row_count(outcome, name):
    row_count = int(outcome.options[name])
    if outcome.invocation.command == "sample" and "holdout" not in outcome.options:
        return len(outcome.records) == row_count or "header" in outcome.options
    if outcome.invocation.command in ("evaluate", "sweep", "sweep-alpha"):
        return all(float(record["rows"]) == row_count for record in outcome.records)
    return outcome.measurements != run_invocation(outcome.invocation.replace_options(rows="50")).measurements


def has_requested_run_count(outcome, name):
    if outcome.invocation.command == "reproduce":
        return outcome.measurements != run_invocation(outcome.invocation.replace_options(runs="1")).measurements
    run_count = int(outcome.options["runs"]) * int(outcome.options.get("folds", 1))
    return all(int(record["runs"]) == run_count for record in outcome.records)


def has_used_test_file(outcome, name):
    if outcome.invocation.command == "classify":
        return len(outcome.records) == TEST_ROW_COUNT
    return has_changed_measurements(outcome, name)


def has_requested_metric(outcome, name):
    if outcome.invocation.command == "classify":
        return "AUC" in outcome.stderr
    if outcome.invocation.command in ("evaluate", "sweep", "sweep-alpha"):
        return all(record.get("auc") for record in outcome.records)
    return has_changed_with_any_seed(outcome, name)


def has_requested_tolerance(outcome, name):
    return re.search(r"within 100\b", outcome.stderr) is not None or has_changed_with_any_seed(outcome, name)


def has_searched_sampler(outcome, name):
    """The summary names the smallest candidate, even if that is not recommended."""
    return "--sampler random --size" in outcome.stderr or has_changed_with_any_seed(outcome, name)


def has_changed_scores_or_predictions(outcome, name):
    """With --model, weights change only the scores, which `classify` writes to standard error."""
    return has_changed_with_any_seed(outcome, name) or outcome.stderr != run_without(outcome, name).stderr


def has_applied_model(outcome, name):
    retrained = run_invocation(
        replace(outcome.invocation, previous=outcome.invocation.previous.replace_options(seed="1"))
    )
    return retrained.code == 0 and outcome.measurements != retrained.measurements


def has_called_search(outcome, name):
    return outcome.called_alpha_searches == {outcome.options[name]}


def has_tuned_with_learner(outcome, name):
    """Tuning keeps alpha = 0 with every learner here, so check that it ran and that it validates the learner."""
    invalid = run_invocation(outcome.invocation.replace_options(classifier="knn:k=0"))
    return bool(outcome.called_alpha_searches) and invalid.code == USAGE_EXIT_CODE


def has_weight_column(outcome, name):
    """`info` fits no model on the weights, and their column keeps its role so that it does not become a feature."""
    return "fecli_weight" in outcome.result_text


def has_decimal_comma(outcome, name):
    """`info` shows types but no values, so count the cells equal to 2125, which is 2.125 with a decimal comma."""
    comma, point = (
        run_invocation(outcome.invocation.replace_options(decimal=separator, missing="2125")) for separator in ",."
    )
    return comma.code == point.code == 0 and comma.measurements != point.measurements


def has_timings(outcome, name):
    return re.search("seconds", outcome.result_text) is not None


def has_no_metadata(outcome, name):
    return "fecli_record" not in outcome.stdout and not any("-metadata" in file_name for file_name in outcome.files)


def has_no_notes(outcome, name):
    return "note:" not in outcome.stderr and not has_changed_measurements(outcome, name)


def has_thread_limit(outcome, name):
    single_threaded = run_invocation(outcome.invocation.replace_options(jobs="1"))
    return outcome.thread_limit == str(min(2, os.cpu_count())) and outcome.measurements == single_threaded.measurements


def has_resumed(outcome, name):
    is_reported = "quiet" in outcome.options or outcome.stderr != run_without(outcome, name).stderr
    return is_reported and not has_changed_measurements(outcome, name)


def create_gate_check(unreachable_bound, metric_pattern):
    """Return a check that the gate fails with `unreachable_bound`, and reports a finite score of the right metric."""

    def has_enforced_gate(outcome, name):
        failed = run_invocation(outcome.invocation.replace_options(**{name: unreachable_bound}))
        message = failed.stderr.rpartition("error:")[2]
        is_reported = re.search(metric_pattern, message, re.IGNORECASE) and not NON_FINITE_PATTERN.search(message)
        return failed.code == GATE_EXIT_CODE and bool(is_reported)

    return has_enforced_gate


@dataclass(frozen=True)
class Example:
    """A value of an option (True for a flag), and how its effect is observed."""

    value: str | bool
    has_effect: Callable[[Outcome, str], bool] = has_changed_with_any_seed
    required_options: dict[str, str | bool] = field(default_factory=dict)
    """Options without which this one has no effect."""
    needs_variant: bool = False
    """Whether the input files are written in the variant that has this option's name."""


TUNED_ALPHA = {"alpha": "auto", "fe": "par"}
EXAMPLES = {
    "target": Example("other"),
    "ignore": Example("x"),
    "drop": Example("x"),
    "use": Example("serial_id"),
    "nominal": Example("level"),
    "numeric": Example("zone"),
    "text": Example("color"),
    "missing": Example("2.125"),
    "group": Example("batch"),
    "time": Example("step"),
    "split": Example("fold", needs_variant=True),
    "positive": Example("no", required_options={"threshold": "0.3"}),
    "weight": Example("mass"),
    "encoding": Example("cp037", needs_variant=True),
    "delimiter": Example("~", needs_variant=True),
    "decimal": Example(",", needs_variant=True),
    "header": Example(True, needs_variant=True),
    "skip": Example("3", needs_variant=True),
    "skip_footer": Example("5", needs_variant=True),
    "sheet": Example("second", needs_variant=True),
    "ignore_weights": Example(True, needs_variant=True),
    "half_life": Example("30%", required_options={"time": "step"}),
    "keep": Example("zone", required_options={"fe": "select:components=1"}),
    "sampler": Example("random", required_options={"size": "60%"}),
    "size": Example("70%"),
    "rows": Example("40", has_requested_row_count),
    "fe": Example("pca:components=2"),
    "alpha": Example("2", required_options={"fe": "pca:components=3"}),
    "search": Example("hill", has_called_search, TUNED_ALPHA),
    "classifier": Example("knn"),
    "scale": Example("minmax", required_options={"fe": "pca:components=3"}),
    "indicators": Example("2", required_options={"fe": "pca:components=3"}),
    "seed": Example("5", required_options={"size": "60%"}),
    "model": Example("fitted.json", has_applied_model),
    "holdout": Example("30%"),
    "runs": Example("3", has_requested_run_count),
    "folds": Example("3"),
    "test": Example("test", has_used_test_file),
    "noise": Example("1"),
    "label_noise": Example("20%"),
    "min_accuracy": Example("0", create_gate_check("0.999", "accuracy")),
    "min": Example("f1=0", create_gate_check("f1=0.999", "f1")),
    "max": Example("log_loss=1000", create_gate_check("log_loss=0.001", "log.loss")),
    "threshold": Example("0.05"),
    "tolerance": Example("100", has_requested_tolerance, {"size": "50%,90%", "classifier": "nb,linear"}),
    "metric": Example("auc", has_requested_metric),
    "output": Example("result", has_written_file),
    "format": Example("json", has_requested_format),
    "rest": Example("rest.csv", has_written_file),
    "save": Example("model.json", has_written_file),
    "loadings": Example("loadings.csv", has_written_file),
    "probabilities": Example(True),
    "plot": Example("plot.svg", has_written_file),
    "no_record": Example(True, has_no_metadata),
    "jobs": Example("2", has_thread_limit),
    "trials": Example(TRIALS_FILE, has_written_file),
    "resume": Example(True, has_resumed, {"trials": TRIALS_FILE}),
    "timings": Example(True, has_timings),
    "quiet": Example(True, has_no_notes),
}
EXAMPLES_BY_COMMAND = {
    ("sample", "seed"): Example("5", required_options={"sampler": "stratified"}),
    ("sample", "metric"): Example("balanced_accuracy", required_options={"sampler": "condense"}),
    ("extract", "metric"): Example("log_loss", required_options={"fe": "select"}),
    ("extract", "classifier"): Example("knn", has_tuned_with_learner, TUNED_ALPHA),
    ("sweep-alpha", "alpha"): Example("0,2"),
    ("sweep-alpha", "search"): Example("hill", has_called_search),
    ("compare", "metric"): Example("balanced_accuracy"),
    ("classify", "weight"): Example("mass", has_changed_scores_or_predictions),
    ("classify", "ignore_weights"): Example(True, has_changed_scores_or_predictions, needs_variant=True),
    ("classify", "save"): Example("model.json", has_written_file, {"holdout": "25%"}),
    ("recommend", "sampler"): Example("random", has_searched_sampler, {"tolerance": "99"}),
    ("recommend", "positive"): Example("no", required_options={"min": "f1=0"}),
    ("recommend", "tolerance"): Example("100", has_requested_tolerance),
    ("recommend", "output"): Example("reduced.csv", has_written_file),
    ("info", "decimal"): Example(",", has_decimal_comma, needs_variant=True),
    ("info", "format"): Example("csv", has_requested_format),
    ("info", "ignore_weights"): Example(True, has_weight_column, needs_variant=True),
}
EXCLUDED_OPTIONS = {
    "cluster": "It needs a Dask scheduler, which takes seconds to start.",
    "config": "It supplies other options; see test_config_file.py.",
    "columns": "It changes nothing on the table that it came from; see test_config_file.py.",
}
TABLE_COMMANDS = [command for command in COMMAND_NAMES if command != "export"]

# A bound on log loss adds that score to the results. Unlike accuracy, it changes with every change to the model.
EXPERIMENT_OPTIONS = {"runs": "2", "max": "log_loss=1000"}
BASE_OPTIONS = {
    "sample": {"sampler": "herding", "size": "50%"},
    "classify": {"probabilities": True},
    "evaluate": EXPERIMENT_OPTIONS,
    "sweep": EXPERIMENT_OPTIONS | {"fe": "plain", "size": "80%"},
    "sweep-alpha": EXPERIMENT_OPTIONS | {"alpha": "0,1", "classifier": "nb"},
    "recommend": {"sampler": "stratified", "fe": "plain", "classifier": "nb", "holdout": "25%", "metric": "log_loss"},
    "reproduce": {"runs": "1"},
}
"""Options that make a command fast and its results sensitive. An example's value replaces them."""
CONFLICTING_BASE_OPTIONS = {
    "split": ("holdout",),
    "rows": ("size",),
    "test": ("holdout",),
    "folds": ("holdout",),
    "min_accuracy": ("metric",),
}

ALL_COMMANDS = " ".join(COMMAND_NAMES)
MASKED_EFFECTS = {
    ("info", "time positive skip_footer", "format"): "The CSV format only lists the columns, with roles and types.",
    ("sample extract", "time positive", "no_record"): "Without a split, these only set metadata for the next command.",
    ("sample", "decimal", "sampler"): "The random sampler reads no feature, and cells are copied verbatim.",
    (ALL_COMMANDS, "time", "test"): "--test defines the split.",
    ("recommend", "seed", "test"): "Neither the split nor the recommended model, nb on all rows, is random.",
    (ALL_COMMANDS, "time", "split"): "--split defines the split.",
    ("classify", "metric", "quiet"): "Scores are written as a note.",
    ("extract", "scale", "metric"): "--metric needs --fe select, whose boosted trees do not depend on the scale.",
    ("extract", "weight ignore_weights", "model"): "Nothing is fitted or scored.",
    ("extract classify", "header", "model"): "The model's column names already identify the header.",
    (ALL_COMMANDS, "decimal", "sheet"): "In a workbook, the decimal comma of text cells is detected.",
    (ALL_COMMANDS, "trials", "resume"): "The file already has every run, so it does not change.",
    ("sweep", "tolerance", "quiet"): "With CSV output, the result of --tolerance is a note.",
}
"""The reason that an option has no effect, by (commands, masked options, masking options), each space-separated."""

REGRESSION_PAIRS = [
    *((command, "min_accuracy", "metric") for command in ("classify", "evaluate", "sweep", "recommend")),
    *(
        (command, "model", name)
        for command in ("extract", "classify")
        for name in ("target", "ignore", "use", "nominal", "numeric")
    ),
    ("evaluate", "use", "nominal"),
    ("evaluate", "holdout", "resume"),
    ("recommend", "min", "max"),
    ("recommend", "test", "group"),
    ("sample", "size", "ignore_weights"),
    ("sweep", "test", "tolerance"),
]
"""The (command, option, option) pairs that once failed, which always run."""
DEFAULT_PAIR_COUNTS = {"recommend": 6, "reproduce": 1}
DEFAULT_PAIR_COUNT = 20


def get_option_names(command):
    return [name for name in get_command_options(command) if name not in EXCLUDED_OPTIONS]


def get_example(command, name):
    return EXAMPLES_BY_COMMAND.get((command, name)) or EXAMPLES[name]


def build_invocation(command, names, **values):
    """Return an invocation with the examples of the options `names`. `values` replace or add option values."""
    examples = {name: get_example(command, name) for name in names}
    context = {"jobs": "1"} | BASE_OPTIONS.get(command, {})
    for example in examples.values():
        context |= example.required_options
    for name in names:
        context |= dict.fromkeys(CONFLICTING_BASE_OPTIONS.get(name, ()))
    context = {name: value for name, value in context.items() if name in get_command_options(command)}
    variants = frozenset(name for name, example in examples.items() if example.needs_variant)
    example_values = {name: example.value for name, example in examples.items()}
    invocation = Invocation(command, (), variants).replace_options(**context | example_values | values)
    # Earlier runs get the options that are needed to read the files, and no other example.
    previous = Invocation(command, (), variants).replace_options(
        **context | {name: example_values[name] for name in variants} | values
    )
    if "model" in names:
        return replace(
            invocation, previous=previous.replace_options(save="fitted.json", size="50%", probabilities=None)
        )
    if "resume" in names:
        return replace(invocation, previous=previous)
    if command == "compare":
        sweep = build_invocation("sweep", ["trials"], runs="6", classifier="nb,knn,linear")
        return replace(invocation, previous=sweep)
    return invocation


def is_masked(command, name, other_names):
    return any(
        command in commands.split() and name in masked.split() and not set(masking.split()).isdisjoint(other_names)
        for commands, masked, masking in MASKED_EFFECTS
    )


def is_any_option_named(outcome, names):
    error = outcome.stderr.rpartition("error:")[2]
    return not set(re.findall(r"--[a-z-]+", error)).isdisjoint(map(format_flag, names))


def find_violation(command, names, **values):
    """Return how the options `names` violate the rule together, or None. A single option must not be rejected."""
    invocation = build_invocation(command, names, **values)
    outcome = run_invocation(invocation)
    command_line = " ".join(invocation.arguments)
    if outcome.code == USAGE_EXIT_CODE and len(names) > 1:
        required_names = [required for name in names for required in get_example(command, name).required_options]
        if is_any_option_named(outcome, [*names, *required_names]):
            return None
    if "resume" in names and len(names) > 1 and "Cannot resume" in outcome.stderr:
        return None  # Exit code 1: the options are compatible with each other, but not with the existing trials file.
    if outcome.code != 0:
        return f"{command_line}: exit code {outcome.code}: {outcome.stderr.splitlines()[-1]}"
    for text in (outcome.stdout, outcome.stderr, *outcome.files.values()):
        if match := NON_FINITE_PATTERN.search(text):
            return f"{command_line}: non-finite value in {text[max(match.start() - 60, 0) : match.end()]!r}"
    for name in names:
        if not is_masked(command, name, set(names) - {name}) and not get_example(command, name).has_effect(
            outcome, name
        ):
            return f"{command_line}: {format_flag(name)} does not have its effect"
    return None


def select_pairs(command):
    pairs = list(combinations(get_option_names(command), 2))
    if os.environ.get("FECLI_ALL_OPTION_PAIRS"):
        return pairs
    pair_count = min(DEFAULT_PAIR_COUNTS.get(command, DEFAULT_PAIR_COUNT), len(pairs))
    regression_pairs = [tuple(names) for pair_command, *names in REGRESSION_PAIRS if pair_command == command]
    return [*regression_pairs, *random.Random(command).sample(pairs, pair_count)]


def assert_no_violations(violations):
    messages = [violation for violation in violations if violation]
    assert not messages, "\n".join(messages)


def test_every_declared_option_has_an_example():
    assert set(EXAMPLES) == {name for command in COMMAND_NAMES for name in get_option_names(command)}


@pytest.mark.parametrize("command", TABLE_COMMANDS)
def test_options_have_their_effects_alone_and_in_pairs(command):
    singles = [(name,) for name in get_option_names(command)]
    assert_no_violations(find_violation(command, names) for names in [*singles, *select_pairs(command)])


COLUMN_CHECKS = {
    "target": lambda name, column, summary: summary["target"] == name,
    "ignore": lambda name, column, summary: column["role"] not in ("feature", "class", "target"),
    "drop": lambda name, column, summary: column["role"] not in ("feature", "class", "target"),
    "use": lambda name, column, summary: column["role"] == "feature",
    # Passthrough columns have no type.
    "nominal": lambda name, column, summary: column["type"].startswith("nominal") or name in summary["ignored"],
    "numeric": lambda name, column, summary: column["type"] == "numeric" or name in summary["ignored"],
    "text": lambda name, column, summary: column["type"] == "text" or name in summary["ignored"],
    "group": lambda name, column, summary: summary["group"] == name,
    "time": lambda name, column, summary: summary["time"] == name,
    "split": lambda name, column, summary: column["type"] == "split",
    "weight": lambda name, column, summary: summary["weight"] == name,
}
"""What `info` must report about the column that an option names."""
COLUMN_OPTIONS = [name for name, option in get_command_options("info").items() if "COLUMN" in (option.metavar or "")]


@pytest.mark.parametrize("column_name", ["level", "store_id"])
@pytest.mark.parametrize("names", list(combinations(COLUMN_OPTIONS, 2)), ids="-".join)
def test_options_that_name_the_same_column_have_their_effects(names, column_name):
    invocation = Invocation("info", (), frozenset({"store_id"})).replace_options(**dict.fromkeys(names, column_name))
    outcome = run_invocation(invocation)
    if outcome.code == USAGE_EXIT_CODE:
        assert is_any_option_named(outcome, names), outcome.stderr
        return
    assert outcome.code == 0, outcome.stderr
    columns = run_invocation(invocation.replace_options(format="csv")).records
    (column,) = (column for column in columns if column["column"] == column_name)
    for name in names:
        assert COLUMN_CHECKS[name](column_name, column, outcome.records[0]), f"{format_flag(name)}: {column}"


def test_holdout_has_its_effect_with_resume_on_a_time_split():
    """Here 20%, which is the default of other splits, differs from the default."""
    invocation = build_invocation("evaluate", ["resume"], time="step", runs="3").replace_options(holdout="20%")
    outcome = run_invocation(invocation)
    assert "Cannot resume" in outcome.stderr
