"""Classification by the neighbours' vote."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from nearkin import voting
from nearkin.neighbors.supervised import KNeighborsVoter


class KNeighborsClassifier(ClassifierMixin, KNeighborsVoter):
    """Classify by the k nearest rows. The arguments are those of scikit-learn's class."""

    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the rows and their classes."""
        y = self._store(X, y)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        y = y if self.outputs_2d_ else column_or_1d(y, warn=True)
        check_classification_targets(y)
        self._outputs = [
            np.unique(output, return_inverse=True, return_counts=True)
            for output in y.reshape(len(y), -1).T
        ]
        self.classes_ = self._one_or_all([classes for classes, _, _ in self._outputs])
        return self

    def predict(self, X: Any) -> Any:
        """Give each query's class. With `X=None`, each stored row's, leaving it out."""
        ballots = self._ballots(X)
        predicted = [
            classes[voting.winners(ballots, labels[ballots.voters], sizes, by_nearest=False)]
            for classes, labels, sizes in self._outputs
        ]
        return np.column_stack(predicted) if self.outputs_2d_ else predicted[0]

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of each query's vote, in the order of `classes_`."""
        ballots = self._ballots(X)
        return self._one_or_all(
            [
                voting.class_shares(ballots, labels[ballots.voters], len(classes))
                for classes, labels, _ in self._outputs
            ]
        )

    def _one_or_all(self, outputs: list[Any]) -> Any:
        return outputs if self.outputs_2d_ else outputs[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
