"""Stand-ins for `sklearn.neighbors`. docs/scikit-learn.md lists the differences."""

from nearkin.neighbors.classification import KNeighborsClassifier, RadiusNeighborsClassifier
from nearkin.neighbors.graphs import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearkin.neighbors.imputation import KNNImputer
from nearkin.neighbors.outliers import LocalOutlierFactor
from nearkin.neighbors.regression import KNeighborsRegressor, RadiusNeighborsRegressor
from nearkin.neighbors.unsupervised import NearestNeighbors

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
