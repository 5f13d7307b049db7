"""The estimators against scikit-learn's, and against published and known answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors as theirs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin.neighbors as ours
from nearkin.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

RANDOM = np.random.default_rng(0)
X, Q = RANDOM.standard_normal((400, 6)), RANDOM.standard_normal((60, 6))
LABELS, NUMBERS = RANDOM.choice(["x", "y", "z"], (400, 2)), RANDOM.standard_normal((400, 2))
WEIGHTS = ["uniform", "distance", lambda d: np.exp(-d / d.mean(axis=1, keepdims=True))]


ESTIMATORS = [getattr(ours, name)() for name in ours.__all__ if name[0].isupper()]
# A weight multiplies a vote. Repeating a row would also crowd others out of the k nearest. The
# same two checks also ask about queries with no row in the radius, which is an error.
NOT_REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a weight is not a repeat"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [*ESTIMATORS, ours.LocalOutlierFactor(novelty=True)],
    expected_failed_checks=lambda each: NOT_REPEATS,
)
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("outputs", [0, slice(None)])
@pytest.mark.parametrize("queries", [Q, None])
def test_predictions_are_scikit_learns(metric, weights, outputs, queries):
    def both(name, y):
        options = {"weights": weights, "metric": metric}
        return [getattr(home, name)(4, **options).fit(X, y[:, outputs]) for home in (ours, theirs)]

    mine, reference = both("KNeighborsClassifier", LABELS)
    np.testing.assert_array_equal(mine.predict(queries), reference.predict(queries))
    np.testing.assert_allclose(mine.predict_proba(queries), reference.predict_proba(queries))
    mine, reference = both("KNeighborsRegressor", NUMBERS)
    np.testing.assert_allclose(mine.predict(queries), reference.predict(queries))


@pytest.mark.parametrize("queries", [Q, None])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_neighbours_and_graphs_are_scikit_learns(queries, mode):
    mine, reference = NearestNeighbors().fit(X), theirs.NearestNeighbors().fit(X)
    np.testing.assert_allclose(mine.kneighbors(queries, 7), reference.kneighbors(queries, 7))
    graph, expected = (each.kneighbors_graph(queries, mode=mode) for each in (mine, reference))
    assert type(graph) is type(expected)
    np.testing.assert_allclose(graph.toarray(), expected.toarray())


def test_pipelines_searches_and_pickles():
    frame = pd.DataFrame(X, columns=list("abcdef"))

    def search(home):
        pipeline = make_pipeline(StandardScaler(), home.KNeighborsRegressor(n_jobs=1))
        grid = {"kneighborsregressor__n_neighbors": [1, 5, 20]}
        return GridSearchCV(pipeline, grid).fit(frame, X[:, 0] + NUMBERS[:, 0])

    mine = pickle.loads(pickle.dumps(search(ours)))
    np.testing.assert_allclose(mine.predict(frame), search(theirs).predict(frame))


def test_pendigits_gives_the_published_accuracies(data):
    train, test = (np.loadtxt(data / f"pendigits.{part}", delimiter=",") for part in ("tra", "tes"))
    scores = [
        KNeighborsClassifier(k).fit(train[:, :-1], train[:, -1]).score(test[:, :-1], test[:, -1])
        for k in range(1, 12)
    ]
    published = [97.74, 97.37, 97.80, 97.66, 97.60, 97.57, 97.54, 97.54, 97.46, 97.48, 97.34]
    assert np.round(np.multiply(scores, 100), 2).tolist() == published


def test_textbook_votes():
    rows, classes = [[1, 1], [1, 2], [2, 1], [6, 6], [7, 6], [6, 7]], list("AAABBB")
    three = KNeighborsClassifier(3).fit(rows, classes)
    assert three.predict_proba([[5, 5], [2, 2], [6, 5]]).tolist() == [[0, 1], [1, 0], [0, 1]]
    five = KNeighborsClassifier(5).fit(rows, classes)
    assert five.predict_proba([[3, 3]]).tolist() == [[0.6, 0.4]]


@pytest.mark.parametrize(("k", "right"), [(1, 1), (3, 0)])
def test_textbook_leave_one_out(k, right):
    model = KNeighborsClassifier(k).fit([[0, 0], [1, 1], [5, 5], [6, 5]], list("aabb"))
    assert model.score(None, list("aabb")) == right


@pytest.mark.parametrize(("k", "errors"), [(1, 1), (3, 11), (5, 56)])
def test_expected_error_on_two_discs(k, errors):
    """Every one of the 1,024 labellings of ten rows is equally likely."""
    random, wrong = np.random.default_rng(0), 0
    for labelling in range(1024):
        classes = labelling >> np.arange(10) & 1
        rows = random.uniform(-0.7, 0.7, (10, 2)) + np.outer(6 * classes - 3, [1, 0])
        wrong += KNeighborsClassifier(k).fit(rows, classes).predict([[3, 0]])[0] != 1
    assert wrong == errors


def test_one_neighbour_is_within_twice_the_bayes_error():
    random = np.random.default_rng(0)
    classes = random.integers(2, size=20_000)
    rows = random.standard_normal((20_000, 2)) + np.outer(classes, [2, 0])
    bayes = 0.158655  # the normal tail beyond one deviation
    assert bayes < 1 - KNeighborsClassifier(1).fit(rows, classes).score(None, classes) < 2 * bayes


def test_an_exact_match_takes_the_vote_of_its_own_query_alone():
    model = KNeighborsClassifier(3, weights="distance").fit([[0], [1], [2]], [1, 0, 0])
    assert model.predict([[0.1]]).tolist() == [1]
    assert model.predict([[0.1], [2]]).tolist() == [1, 0]


@pytest.mark.parametrize("weights", ["distance", lambda distances: distances**-2])
def test_exact_matches_share_the_vote(weights):
    model = KNeighborsRegressor(3, weights=weights).fit([[1], [1], [4]], [10, 20, 90])
    assert model.predict([[1]]).tolist() == [15]


def test_a_tied_vote_goes_to_the_smaller_label():
    assert KNeighborsClassifier(2).fit([[9], [1]], ["a", "b"]).predict([[0]]).tolist() == ["a"]


def test_a_row_is_never_its_own_neighbour():
    ids = NearestNeighbors(n_neighbors=2).fit([[1]] * 3).kneighbors(return_distance=False)
    assert ids.tolist() == [[1, 2], [0, 2], [0, 1]]


def test_editing_the_input_changes_no_answer():
    rows, targets = X.copy(), NUMBERS[:, 0].copy()
    model = KNeighborsRegressor().fit(rows, targets)
    before = model.predict(Q)
    rows[:], targets[:] = 0, 0
    np.testing.assert_array_equal(model.predict(Q), before)


def regressor(**options):
    return KNeighborsRegressor(**options).fit(X, NUMBERS[:, 0])


@pytest.mark.parametrize(
    ("attempt", "error", "cause"),
    [
        (lambda: regressor(n_neighbors=401).predict(Q), ValueError, "n_samples_fit = 400"),
        (lambda: regressor(n_neighbors=400).predict(None), ValueError, "n_neighbors < n_samples"),
        (lambda: regressor(n_neighbors=0), ValueError, "n_neighbors"),
        (lambda: regressor().kneighbors(Q, 1.5), TypeError, "integer"),
        (lambda: regressor().predict(Q[:, 1:]), ValueError, "5 features"),
        (lambda: regressor().predict(Q * np.nan), ValueError, "NaN"),
        (lambda: regressor().kneighbors_graph(mode="weights"), ValueError, "mode"),
        (lambda: regressor(weights=lambda d: -d).predict(Q), ValueError, "zero or more"),
        (lambda: regressor(weights=lambda d: d[0]).predict(Q), ValueError, "shape"),
        (lambda: regressor(weights=np.zeros_like).predict(Q), ValueError, "zero weights"),
        (lambda: KNeighborsRegressor().predict(Q), NotFittedError, "not fitted"),
    ],
)
def test_bad_input_names_its_cause(attempt, error, cause):
    with pytest.raises(error, match=cause):
        attempt()


def test_inner_products_cannot_be_weights():
    fitted = KNeighborsClassifier(1, metric="inner_product").fit([[1], [9]], [0, 1])
    assert fitted.predict([[1]]).tolist() == [1]
    with pytest.raises(ValueError, match="can be negative"):
        fitted.set_params(weights="distance").predict([[1]])
