"""The `compare` command."""

from collections.abc import Sequence

from fecli.experiments.comparison import ComparisonResult, compare_trials
from fecli.experiments.trials_reader import read_trials
from fecli.options.definitions import EvaluationOptions
from fecli.tables.readers.format_detection import DataSource


def compare_trials_files(sources: Sequence[DataSource], evaluation_options: EvaluationOptions) -> ComparisonResult:
    """Test which score differences between methods are statistically significant.

    Each of `sources` is a trials file written by `fecli sweep --trials`: a table with the test scores of each pipeline
    configuration on each dataset and train/test split.
    """
    return compare_trials(read_trials(sources, evaluation_options.metric))
