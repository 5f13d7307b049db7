"""Each distance, written once. To add one, write a module like `euclidean` and name it here."""

from nearkin.errors import InputError
from nearkin.metrics.cosine import Cosine
from nearkin.metrics.euclidean import Euclidean
from nearkin.metrics.inner_product import InnerProduct
from nearkin.metrics.protocol import Metric

__all__ = ["METRICS", "Metric", "resolve_metric"]

METRICS: dict[str, Metric] = {
    "euclidean": Euclidean(),
    "l2": Euclidean(),
    "cosine": Cosine(),
    "inner_product": InnerProduct(),
    "ip": InnerProduct(),
    "dot": InnerProduct(),
}


def resolve_metric(name: str, p: float = 2) -> Metric:
    """Find the metric that a user names. `p` matters only to "minkowski"."""
    if name == "minkowski":
        if p != 2:
            raise InputError(f"The Minkowski metric is available for p=2 only, not p={p!r}.")
        name = "euclidean"
    if not isinstance(name, str) or name not in METRICS:
        raise InputError(f"Unknown metric {name!r}. Choose from: {', '.join(METRICS)}.")
    return METRICS[name]
