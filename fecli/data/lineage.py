"""A table's lineage: the sampling and feature extraction steps that earlier commands applied to it."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class LineageStep:
    """One sampling or feature extraction step."""

    flag: str
    """The option that selects the method: "sampler" or "fe"."""
    method_name: str
    fraction_or_alpha: float = 0.0
    """The fraction of the rows that a sampler kept, or the --alpha of an extractor."""
    is_supervised: bool = False
    """The labels influenced which rows were kept, or how the features were computed."""
    is_projection: bool = False
    """The step created new features, as opposed to selecting existing ones."""
    is_remainder: bool = False
    """The rows are those that the sampler did not select (--rest)."""

    @property
    def cli_flags(self) -> str:
        """The command-line options of this sampling or extraction step, such as `--sampler random --size 10%`."""
        if self.flag == "sampler":
            fraction = 1 - self.fraction_or_alpha if self.is_remainder else self.fraction_or_alpha
            return f"--sampler {self.method_name} --size {100 * fraction:.4g}%"
        alpha_flag = f" --alpha {self.fraction_or_alpha:g}" if self.fraction_or_alpha else ""
        return f"--fe {self.method_name}{alpha_flag}"


@dataclass(frozen=True)
class Lineage:
    """The steps that produced a table, oldest first. The leakage checks are based on them."""

    steps: tuple[LineageStep, ...] = ()
    seed: int = 0
    """The seed of the split that marked the test rows."""
    leaking_columns: tuple[str, ...] = ()
    """The columns that predicted the target almost perfectly in the input of a step, and that --use did not confirm."""
    has_fitted_rows: bool = False
    """A supervised extractor was fitted to the targets of these rows, other than any that are marked as test rows."""

    def with_step(self, step: LineageStep) -> Self:
        """Return a copy with `step` appended."""
        return replace(self, steps=(*self.steps, step))

    def filter_steps(self, flag: str) -> list[LineageStep]:
        """Return the steps of one type: `flag` is "sampler" (row sampling) or "fe" (feature extraction)."""
        return [step for step in self.steps if step.flag == flag]

    def _find_last_supervised_step(self, step_type: str) -> LineageStep | None:
        """Return the last supervised step with `step_type` "sampler" or "fe" (feature extraction), or None."""
        return next((step for step in reversed(self.filter_steps(step_type)) if step.is_supervised), None)

    @property
    def label_dependent_sampling_step(self) -> LineageStep | None:
        """The last step that selected rows by their labels, so that they are not a representative sample."""
        return self._find_last_supervised_step("sampler")

    @property
    def prior_shift_step(self) -> LineageStep | None:
        """The first step that changed the class priors without adding sample weights that correct for it."""
        supervised = [step for step in self.filter_steps("sampler") if step.is_supervised]
        return next(
            (step for step in supervised if step.is_remainder or step.method_name.partition(":")[0] != "coreset"), None
        )

    @property
    def supervised_extraction_step(self) -> LineageStep | None:
        """The last feature extraction or selection step that was fitted using the labels, or None if there is none."""
        return self._find_last_supervised_step("fe")

    @property
    def has_new_features(self) -> bool:
        """Whether any step computed new features, as PCA does, rather than only selecting rows or existing features."""
        return any(step.is_projection for step in self.steps)
