"""Stand-ins for `sklearn.neighbors`. docs/scikit-learn.md lists the differences."""

from nearkin.neighbors.classification import KNeighborsClassifier
from nearkin.neighbors.regression import KNeighborsRegressor
from nearkin.neighbors.unsupervised import NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
