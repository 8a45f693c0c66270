"""The hyperparameters of feature selection. The algorithms are in `backward_elimination` and `stability`.

Selection shares the `--fe` flag with the extractors, but is a separate pipeline step that runs before them.
"""

from dataclasses import dataclass
from typing import ClassVar

from fecli.method import COUNT, Method, ParameterConstraint, setting


@dataclass(frozen=True)
class Select(Method):
    """Feature selection by backward elimination; keeps column names."""

    components: int | None = setting(
        None, COUNT, "number of columns to keep; default: the fewest that preserve the score"
    )
    on: str = setting(
        "sample",
        ParameterConstraint(choices=("sample", "table")),
        "rows to select on: sample, or table (before sampling)",
    )
    resamples: int | None = setting(
        None,
        ParameterConstraint(int, 2, 10_000),
        "stability selection: keep the columns selected most often over this many resamples",
    )

    required_module = "lightgbm"
    reads_labels: ClassVar[bool] = True
