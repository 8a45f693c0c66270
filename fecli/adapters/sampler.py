"""Adapter for third-party samplers, which have `fit_resample`. They may select, repeat or synthesize rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from sklearn.metrics import pairwise_distances_argmin

from fecli.adapters.base import EstimatorAdapter, get_estimator_params
from fecli.core.arrays import Floats, Ints
from fecli.data.dataset import Dataset, to_dense
from fecli.preprocessing.feature_encoding import NUMERIC_CODE, fit_encoder
from fecli.preprocessing.text.screening import encode_text_features
from fecli.run_config import RunConfig
from fecli.samplers.base import Sample, Sampler, SamplingFunction
from fecli.splitting.stratification import allocate_largest_remainder, create_stratified_index_sampler


@dataclass(frozen=True)
class SamplerAdapter(EstimatorAdapter, Sampler):
    """A third-party resampler, such as one from imbalanced-learn, used as a sampler."""

    required_methods = ("fit_resample",)
    is_representative = False

    @property
    def has_size_parameter(self) -> bool:  # type: ignore[override]
        """Whether the wrapped third-party sampler can be configured to return a specific number of rows.

        True if it has a parameter named `rows`, or is an imbalanced-learn under-sampler (`sampling_strategy`).
        """
        is_under_sampler = getattr(self.base_estimator, "_sampling_type", None) == "under-sampling"
        return is_under_sampler or "rows" in get_estimator_params(self.base_estimator)

    def prepare_sampling(self, dataset: Dataset, run_config: RunConfig, rng: np.random.Generator) -> SamplingFunction:
        """Return a function that takes a row count and resamples `dataset` with the wrapped third-party sampler.

        The features are imputed, one-hot encoded and scaled once, for all calls.
        """
        return _Resampler(self, dataset, run_config, int(rng.integers(1 << 31))).sample


class _Resampler:
    """Runs a third-party sampler on a dataset's encoded features, and maps its output back to the dataset's rows."""

    def __init__(self, adapter: SamplerAdapter, dataset: Dataset, run_config: RunConfig, seed: int) -> None:
        self._adapter = adapter
        self._dataset = dataset
        self._seed = seed
        self._raw_values = to_dense(dataset.values)
        scaling = run_config.resolve_scaling(dataset.schema)
        numeric_dataset = encode_text_features(dataset).dataset
        schema = numeric_dataset.schema
        values = to_dense(numeric_dataset.values)
        self._encoder = fit_encoder(
            values, schema.category_counts, scaling, run_config.max_one_hot_categories, blocks=schema.blocks
        )
        self._encoded: Floats = self._encoder.transform(values)

    def sample(self, row_count: int) -> Sample:
        """Resample the dataset with the third-party sampler's `fit_resample`, requesting `row_count` rows.

        A synthetic row, such as one from SMOTE, keeps its generated numeric values, and takes its categories and text
        from the nearest original row of its class.
        """
        source_indices, X_synthetic = self._run_estimator(row_count)
        row_indices = np.unique(source_indices)
        if X_synthetic is None and len(row_indices) == len(source_indices):
            return Sample(row_indices)
        values = self._raw_values[source_indices]
        if X_synthetic is not None:
            unscaled = X_synthetic * self._encoder.scale + self._encoder.center
            is_numeric = self._encoder.category_codes == NUMERIC_CODE
            is_numeric &= self._encoder.feature_indices < values.shape[1]  # The others are derived from text.
            values[:, self._encoder.feature_indices[is_numeric]] = unscaled[:, is_numeric]
        return Sample(row_indices, resampled_dataset=replace(self._dataset.take_rows(source_indices), values=values))

    def _get_size_params(self, row_count: int) -> dict[str, Any]:
        """Return the third-party sampler's parameters that request `row_count` output rows; empty if it has none."""
        if "rows" in get_estimator_params(self._adapter.base_estimator):
            return {"rows": row_count}
        if row_count < len(self._dataset) and self._adapter.has_size_parameter:
            labels = np.flatnonzero(self._dataset.class_counts)
            class_quotas = allocate_largest_remainder(
                self._dataset.class_counts[labels], row_count, np.arange(len(labels)), at_least_one=True
            )
            return {"sampling_strategy": dict(zip(labels.tolist(), class_quotas.tolist(), strict=True))}
        return {}

    def _run_estimator(self, row_count: int) -> tuple[Ints, Floats | None]:
        """Call the third-party sampler's `fit_resample`, requesting `row_count` rows, and return (indices, features).

        `indices` has each resampled row's index in the dataset; for a synthetic row, that of the nearest row of its
        class. `features` is the resampled, preprocessed feature matrix, or None if no row is synthetic. If `row_count`
        is below the dataset's size, any excess rows are removed by stratified sampling.
        """
        strata = self._dataset.strata
        with self._adapter.enter_fit_context(self._seed):
            estimator = self._adapter.clone_estimator(self._seed, **self._get_size_params(row_count))
            resampled = self._adapter.call_fit_method(
                estimator, self._encoded.copy(), strata.copy(), self._dataset.weights
            )
            X, y = map(np.asarray, resampled)
            source_indices, has_synthetic_rows = self._find_source_rows(estimator, X.astype(float), y)
        if row_count < min(len(source_indices), len(self._dataset)):
            kept = create_stratified_index_sampler(strata[source_indices], np.random.default_rng(self._seed))(row_count)
            source_indices = source_indices[kept]
            X = X[kept]
        return source_indices, X if has_synthetic_rows else None

    def _find_source_rows(self, estimator: Any, X: Floats, y: Ints) -> tuple[Ints, bool]:
        """Return the dataset index of each resampled row, and whether any row is synthetic (generated, as by SMOTE).

        `X` and `y` are the result of `estimator.fit_resample`. A synthetic row maps to the nearest dataset row of its
        class.
        """
        if not len(X) or X.shape != (len(y), self._encoded.shape[1]):
            raise ValueError("fit_resample must return at least one row, the same columns, and one label per row")
        reported_indices = np.asarray(getattr(estimator, "sample_indices_", []), np.intp)
        if np.array_equal(self._encoded[reported_indices], X):
            return reported_indices, False
        source_indices = self._find_identical_rows(X, y)
        is_synthetic = source_indices < 0
        for label in np.unique(y[is_synthetic]):
            class_rows = np.flatnonzero(self._dataset.strata == label)
            is_query = is_synthetic & (y == label)
            source_indices[is_query] = class_rows[pairwise_distances_argmin(X[is_query], self._encoded[class_rows])]
        return source_indices, bool(is_synthetic.any())

    def _find_identical_rows(self, X: Floats, y: Ints) -> Ints:
        """Return, for each row of `X`, the index of a dataset row with the same features and label, or −1.

        Where the dataset has duplicate rows, each is matched once before any is reused.
        """
        indices_by_row: dict[tuple[int, bytes], list[int]] = {}
        for index, (label, row) in enumerate(zip(self._dataset.strata.tolist(), self._encoded, strict=True)):
            indices_by_row.setdefault((label, row.tobytes()), []).append(index)
        source_indices = []
        for label, row in zip(y.tolist(), X, strict=True):
            matches = indices_by_row.get((label, row.tobytes()), [-1])
            source_indices.append(matches.pop() if len(matches) > 1 else matches[0])
        return np.array(source_indices, np.intp)
