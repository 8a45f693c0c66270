from fecli.core.training import Training
from fecli.registry import EXTRACTORS


def fit_components(method, X, y, alpha=0):
    """Return the projection matrix of the extractor `method`, of shape (column_count, component_count)."""
    return EXTRACTORS.parse_method(method).fit(Training(X, y), alpha).components
