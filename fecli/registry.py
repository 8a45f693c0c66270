"""Look up samplers, extractors and learners by name. Classes are imported on first use, so that help is quick."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

from fecli.errors import UsageError
from fecli.messages import format_suggestion, quote_value
from fecli.method import Method
from fecli.options.parsers import (
    OneOrMany,
    is_third_party_reference,
    split_option_values,
    split_top_level,
    to_int_if_integral,
)
lazy from fecli.adapters.extractor import TransformerAdapter
lazy from fecli.adapters.import_path import build_estimator, format_estimator_name
lazy from fecli.adapters.learner import LearnerAdapter
lazy from fecli.adapters.sampler import SamplerAdapter
lazy from fecli.extractors import lfda, lpp, nca, npar, par, pca, plain, reda, srda
lazy from fecli.extractors.base import Extractor
lazy from fecli.learners import boost, knn, linear, naive_bayes, svm, tree
lazy from fecli.learners.base import Learner
lazy from fecli.samplers import condense, coreset, herding, kdtree, random, stratified
lazy from fecli.samplers.base import Sampler
lazy from fecli.selectors.select import Select


@dataclass(frozen=True)
class Registry[M: Method]:
    """The methods that one flag, such as --sampler, can select."""

    flag: str
    class_loaders: dict[str, Callable[[], type[M]]]
    """For each method name, a function that returns its class, and thereby triggers the lazy import.

    A second name for the same class is an alias.
    """
    load_adapter_class: Callable[[], Callable[[str, Any], M]]
    """Returns the class that wraps a third-party estimator."""
    third_party_interface: str
    """What a third-party estimator must implement, for the help."""

    def load_class(self, name: str) -> type[M]:
        """Import and return the class of the built-in method `name`, or raise `UsageError` if there is none."""
        if name not in self.class_loaders:
            suggestion = format_suggestion(name, self.class_loaders)
            raise UsageError(f"Unknown method {quote_value(name)} for {self.flag}. {suggestion}")
        return self.class_loaders[name]()

    def load_classes(self) -> list[type[M]]:
        """Import and return the class of every built-in method, once each."""
        return list(dict.fromkeys(map(self.load_class, self.class_loaders)))

    def parse_method(self, text: str) -> M:
        """Build a built-in method from `NAME:KEY=VALUE` text, such as `pca:components=3`.

        No third-party code is imported.
        """
        name, *assignments = split_top_level(text.strip(), ":")
        method_class = self.load_class(name.lower())
        parameter_names = [parameter.name for parameter in fields(method_class)]
        with self._add_error_context(text):
            for key in (assignment.partition("=")[0] for assignment in assignments):
                if key not in parameter_names:
                    hint = format_suggestion(key, parameter_names) if parameter_names else "It takes none."
                    raise UsageError(f"{name} has no hyperparameter {quote_value(key)}. {hint}")
            return method_class(**_parse_assignments(name, assignments))

    def parse_methods(self, value: OneOrMany, default: str) -> list[M]:
        """Parse the option `value`, such as "pca,npar:components=3", into a list of distinct method objects.

        Each item is a built-in method's name with any hyperparameters, or a third-party estimator or its import path.
        If `value` is empty, `default` is parsed instead.
        """
        methods = (
            self._wrap_third_party(item) if is_third_party_reference(item) else self.parse_method(item)
            for item in split_option_values(value) or split_option_values(default)
        )
        return list(dict.fromkeys(methods))

    def _wrap_third_party(self, reference: Any) -> M:
        """Wrap a third-party estimator in the adapter that gives it the interface of this registry's built-in methods.

        `reference` is an estimator instance, an estimator class, or text such as `module.Class:key=value`.
        """
        adapter_class = self.load_adapter_class()
        if not isinstance(reference, str):
            estimator = reference() if isinstance(reference, type) else reference
            with self._add_error_context(format_estimator_name(estimator)):
                return adapter_class(format_estimator_name(estimator), estimator)
        import_path, *assignments = split_top_level(reference, ":")
        with self._add_error_context(reference):
            return adapter_class(reference, build_estimator(import_path, _parse_assignments(import_path, assignments)))

    @contextmanager
    def _add_error_context(self, value: str) -> Iterator[None]:
        """Prefix any `UsageError` raised in the `with` block with this registry's option name and its `value`."""
        try:
            yield
        except UsageError as error:
            raise UsageError(f"{self.flag} {value}: {error}") from error.__cause__

    def get_method_name(self, method: Any) -> str:
        """Return the first registered name of a built-in method, or the class name of a third-party estimator."""
        if method.is_third_party:
            return type(method.base_estimator).__name__
        return next(name for name in self.class_loaders if self.load_class(name) is type(method))

    def format_method(self, method: Any) -> str:
        """Format `method` as the option value that selects it, such as `knn:k=7`, omitting default values."""
        if method.is_third_party:
            return str(method.display_name)
        hyperparameters = method.non_default_hyperparameters
        assignments = [f"{key}={to_int_if_integral(value)}" for key, value in hyperparameters.items()]
        return ":".join([self.get_method_name(method), *assignments])


def _parse_assignments(method_name: str, assignments: list[str]) -> dict[str, str]:
    """Convert `KEY=VALUE` strings to a dict, raising `UsageError` for a repeated key or a missing `=`."""
    values: dict[str, str] = {}
    for key, equals_sign, value in (assignment.partition("=") for assignment in assignments):
        if not equals_sign or key in values:
            raise UsageError(f"set {key} once, as {method_name}:{key}=VALUE.")
        values[key] = value
    return values


SAMPLERS: Registry[Sampler] = Registry(
    "--sampler",
    {
        "stratified": lambda: stratified.Stratified,
        "random": lambda: random.Random,
        "kdtree": lambda: kdtree.KDTree,
        "kdtree-strat": lambda: kdtree.KDTreeStratified,
        "herding": lambda: herding.Herding,
        "condense": lambda: condense.Condense,
        "coreset": lambda: coreset.Coreset,
    },
    lambda: SamplerAdapter,
    "fit_resample(X, y), and a `rows` parameter for the size",
)
EXTRACTORS: Registry[Extractor | Select] = Registry(
    "--fe",
    {
        "plain": lambda: plain.Plain,
        "pca": lambda: pca.PCA,
        "par": lambda: par.PAR,
        "lda": lambda: par.PAR,
        "npar": lambda: npar.NPAR,
        "srda": lambda: srda.SRDA,
        "reda": lambda: reda.REDA,
        "lpp": lambda: lpp.LPP,
        "lfda": lambda: lfda.LFDA,
        "nca": lambda: nca.NCA,
        "select": lambda: Select,
    },
    lambda: TransformerAdapter,
    "fit(X, y) and transform(X)",
)
LEARNERS: Registry[Learner] = Registry(
    "--classifier",
    {
        "nb": lambda: naive_bayes.NaiveBayes,
        "knn": lambda: knn.KNN,
        "svm": lambda: svm.SVM,
        "tree": lambda: tree.Tree,
        "boost": lambda: boost.Boost,
        "linear": lambda: linear.Linear,
    },
    lambda: LearnerAdapter,
    "fit(X, y) and predict(X)",
)
REGISTRIES: dict[str, Registry[Any]] = {"sampler": SAMPLERS, "fe": EXTRACTORS, "classifier": LEARNERS}
"""The registries by option name."""
