"""Classification by the neighbours' vote."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import column_or_1d

from nearkin import voting
from nearkin.errors import InputError, listed
from nearkin.neighbors.supervised import KNeighborsVoter, RadiusVoter, Voter


class _Output(NamedTuple):
    """One column of the targets."""

    classes: NDArray[Any]
    labels: NDArray[np.int64]  # [row]: its place among the classes
    sizes: NDArray[np.int64]  # [class]
    weights: NDArray[np.float64] | None = None  # [class]

    def cast(self, ballots: voting.Ballots) -> tuple[voting.Ballots, NDArray[np.int64]]:
        """Give the ballots as they count for this output, and what each is for."""
        labels = self.labels[ballots.voters]
        if self.weights is None:
            return ballots, labels
        return ballots._replace(votes=ballots.votes * self.weights[labels]), labels

    def totals(self, votes: NDArray[np.float64]) -> NDArray[Any]:
        """Sum each class's votes, given each row's."""
        return np.bincount(self.labels, votes, len(self.classes))

    def favourite(self, votes: NDArray[np.float64]) -> Any:
        """Give the class that would win if every row voted."""
        totals = self.totals(votes)
        return self.classes[np.argmax(totals if self.weights is None else totals * self.weights)]


def _output(y: Any, earlier: _Output | None, declared: Any) -> _Output:
    known = [each for each in (declared, earlier and earlier.classes) if each is not None]
    # `unique_labels` refuses a mixture of text and numbers, which NumPy would turn into text.
    # Sorting Python's strings is slow, so only the different ones are.
    own = np.unique(np.array([*set(y)], object) if y.dtype.hasobject else y)
    classes = unique_labels(own, *known) if known else own
    labels = np.searchsorted(classes, y)
    if earlier:
        labels = np.concatenate([np.searchsorted(classes, earlier.classes)[earlier.labels], labels])
    return _Output(classes, labels, np.bincount(labels, minlength=len(classes)))


def _class_weights(given: Any, known: NDArray[Any], totals: NDArray[Any], is_whole: bool) -> Any:
    """Give what multiplies each class's votes, if anything. `totals` are those votes."""
    if given is None:
        return None
    if given == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(given, dict):
        raise InputError(f"A class_weight must be a dict or 'balanced', not {given!r}.")
    classes = known.tolist()
    unknown = [each for each in given if each not in classes]
    if is_whole and unknown and set(classes) - set(given):  # It is likely a slip of the pen.
        raise InputError(
            f"class_weight names {listed(unknown)}, but the classes are {listed(classes)}."
        )
    weights = np.array([given.get(each, 1) for each in classes], np.float64)
    voting.check_votes(weights, "class_weight")
    return weights


def counted_output(classes: NDArray[Any], labels: Any, sizes: Any, class_weight: Any) -> _Output:
    """Describe targets that were counted elsewhere. `labels` need only give those of some rows."""
    return _Output(classes, labels, sizes, _class_weights(class_weight, classes, sizes, True))


class _Classifier(ClassifierMixin, Voter):
    _outputs: list[_Output]

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Store more rows. New classes may appear at any time, or be declared in `classes`."""
        return self._learn(X, y, sample_weight, not hasattr(self, "_index"), classes, False)

    def _targets(
        self,
        y: Any,
        votes: NDArray[np.float64],
        afresh: bool,
        classes: Any = None,
        is_whole: bool = True,
    ) -> dict[str, Any]:
        is_2d = y.ndim == 2 and y.shape[1] > 1
        y = y if is_2d else column_or_1d(y, warn=True)
        check_classification_targets(y)
        columns = y.reshape(len(y), -1).T
        count, given = len(columns), self.class_weight
        earlier: list[Any] = [None] * count if afresh else self._outputs
        declared = classes if is_2d and classes is not None else [classes] * count
        wanted = given if isinstance(given, list) else [given] * count
        if not count == len(earlier) == len(declared) == len(wanted):
            raise InputError(
                f"y has {count} column(s). Earlier targets, classes and class_weight must match."
            )
        outputs = [
            each._replace(weights=_class_weights(its, each.classes, each.totals(votes), is_whole))
            for each, its in zip(
                map(_output, columns, earlier, declared, strict=True), wanted, strict=True
            )
        ]
        found = [output.classes for output in outputs]
        return {"_outputs": outputs, "outputs_2d_": is_2d, "classes_": found if is_2d else found[0]}

    def predict(self, X: Any) -> Any:
        """Give each query's class. With `X=None`, each stored row's, leaving it out."""
        (ballots, answered), predicted = self._ballots(X), []
        for number, output in enumerate(self._outputs):
            winners = voting.winners(
                *output.cast(ballots), output.sizes, self.tie_break == "nearest"
            )
            classes = output.classes[winners]
            if answered is not None:
                label = self._outlier_label(number, answered)
                whole = np.full(len(answered), label, np.result_type(classes, np.asarray(label)))
                whole[answered], classes = classes, whole
            predicted.append(classes)
        return np.column_stack(predicted) if self.outputs_2d_ else predicted[0]

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of each query's vote, in the order of `classes_`."""
        (ballots, answered), outputs = self._ballots(X), []
        for number, output in enumerate(self._outputs):
            shares = voting.class_shares(*output.cast(ballots), len(output.classes))
            if answered is not None:
                is_label = output.classes == self._outlier_label(number, answered)
                whole = np.tile(is_label * 1.0, (len(answered), 1))
                whole[answered], shares = shares, whole
            outputs.append(shares)
        return outputs if self.outputs_2d_ else outputs[0]

    def _outlier_label(self, output: int, answered: NDArray[np.bool_]) -> Any:
        if self.outlier_label_ is None:
            lonely = np.flatnonzero(~answered).tolist()
            raise InputError(
                f"No neighbors found for test samples {listed(lonely)}. "
                "For them to have a class, use a larger radius or give an outlier_label."
            )
        label = self.outlier_label_[output]
        if label not in self._outputs[output].classes:
            message = f"Outlier label {label} is not in training classes, so all its shares are 0."
            warnings.warn(message, stacklevel=3)
        return label

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(_Classifier, KNeighborsVoter):
    """Classify by the k nearest rows. The arguments are those of scikit-learn's class, and:

    Args:
        class_weight: What each class's votes are multiplied by: a dict, or "balanced".
        tie_break: A tied vote goes to the smaller "label", or to the "nearest" neighbour's class.
        recall: The share of the true neighbours to find, on average, as for `Index`.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: voting.Weighting | None = "uniform",
        class_weight: Any = None,
        tie_break: str = "label",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        recall: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())


class RadiusNeighborsClassifier(_Classifier, RadiusVoter):
    """Classify by the rows within a radius. It adds `class_weight` and `tie_break`."""

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: voting.Weighting | None = "uniform",
        outlier_label: Any = None,
        class_weight: Any = None,
        tie_break: str = "label",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def _targets(
        self, y: Any, votes: NDArray[np.float64], afresh: bool, *more: Any
    ) -> dict[str, Any]:
        learned = super()._targets(y, votes, afresh, *more)
        outputs, given = learned["_outputs"], self.outlier_label
        if given is None and self.class_weight is not None:
            given = "most_frequent"  # Class weights state a prior, which needs no neighbours.
        if given is None:
            return {**learned, "outlier_label_": None}
        if isinstance(given, str) and given == "most_frequent":
            labels = [output.favourite(votes) for output in outputs]
        else:
            labels = list(given) if np.ndim(given) else [given] * len(outputs)
        if len(labels) != len(outputs):
            raise InputError(f"outlier_label has {len(labels)} labels for {len(outputs)} outputs.")
        for label, output in zip(labels, outputs, strict=True):
            if np.ndim(label):
                raise TypeError(f"The outlier_label must be a single label, not {label!r}.")
            if np.append(output.classes, label).dtype != output.classes.dtype:
                raise TypeError(f"The dtype of outlier_label {label!r} is not that of the classes.")
        return {**learned, "outlier_label_": labels}
