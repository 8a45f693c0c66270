"""The exceptions that fecli raises deliberately, each with its CLI exit code."""


class FecliError(ValueError):
    """An error with a known cause. The CLI prints its message without a traceback."""

    exit_code = 1


class DataError(FecliError):
    """Invalid data, or a failed read or write."""


class MethodError(DataError):
    """A failure inside a third-party estimator."""


class UsageError(FecliError):
    """An invalid option or hyperparameter, or an invalid combination of them."""

    exit_code = 2


class GateError(FecliError):
    """A failed quality gate: a score is below --min or above --max, or is not a valid estimate."""

    exit_code = 3
