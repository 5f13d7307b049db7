"""Code written for scikit-learn gives its answers and its errors, and what nearkin adds to it."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.impute
import sklearn.neighbors as theirs
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.pipeline import make_pipeline

import nearkin.neighbors as ours

RANDOM = np.random.default_rng(0)
X, Q = RANDOM.standard_normal((300, 4)), RANDOM.standard_normal((40, 4)) * 1.3
LABELS, NUMBERS = RANDOM.integers(3, size=(300, 2)), RANDOM.standard_normal((300, 2))
PARAMETERS = {
    "seuclidean": {"V": np.arange(1.0, 5)},
    "mahalanobis": {"VI": np.eye(4) + 0.3},
    "pyfunc": {"func": lambda left, right: abs(left - right).max()},
    "minkowski": {"w": np.arange(4.0)},
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def assert_alike(mine, reference):
    if scipy.sparse.issparse(reference):
        assert (type(mine), mine.nnz) == (type(reference), reference.nnz)
        np.testing.assert_allclose(mine.toarray(), reference.toarray(), atol=1e-7)
    elif isinstance(reference, list | tuple) or np.asarray(reference).dtype == object:
        assert type(mine) is type(reference)
        for pair in zip(mine, reference, strict=True):
            assert_alike(*pair)
    else:
        assert np.shape(mine) == np.shape(reference)
        assert np.asarray(mine).dtype.kind == np.asarray(reference).dtype.kind
        np.testing.assert_allclose(mine, reference, atol=1e-7)


def alike(program):
    assert_alike(program(ours), program(theirs))


@pytest.mark.parametrize(
    "metric", sorted(set().union(*theirs.VALID_METRICS.values()) - {"precomputed"})
)
def test_every_metric_name(metric):
    rows = np.sin(X[:, :2]) if metric == "haversine" else X.clip(0)
    rows = rows[rows.any(axis=1)]  # SciPy gives NaN for some zero vectors.
    options = {"metric": metric, "metric_params": PARAMETERS.get(metric)}
    options["p"] = 2 if metric == "p" else 3  # scikit-learn ignores p under that name.
    algorithm = "auto" if metric in theirs.VALID_METRICS["brute"] else "ball_tree"
    mine, reference = (
        home.NearestNeighbors(algorithm=algorithm, **options).fit(rows) for home in (ours, theirs)
    )
    assert_alike(mine.kneighbors(rows[:30])[0], reference.kneighbors(rows[:30])[0])
    assert mine.effective_metric_ == reference.effective_metric_


@pytest.mark.parametrize("name", ["manhattan", *PARAMETERS])
def test_a_distance_metric_object(name):
    metric = DistanceMetric.get_metric(
        name, **PARAMETERS.get(name, {}), **{"p": 3} if name == "minkowski" else {}
    )
    assert_alike(
        ours.NearestNeighbors(metric=metric).fit(X).kneighbors(Q)[0],
        np.sort(metric.pairwise(Q, X))[:, :5],
    )


@pytest.mark.parametrize("queries", [Q, None])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_radius_queries(queries, form):
    def program(home):
        fitted, asked = (
            home.NearestNeighbors(radius=0.9).fit(form(X)),
            None if queries is None else form(Q),
        )
        return [
            fitted.radius_neighbors(asked, sort_results=True),
            fitted.radius_neighbors_graph(asked, 1.5, mode="distance"),
            fitted.kneighbors(asked),
        ]

    alike(program)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("outputs", [0, slice(None)])
@pytest.mark.parametrize("label", ["most_frequent", 1, 7])
def test_radius_predictions(weights, outputs, label):
    def program(home):
        classifier = home.RadiusNeighborsClassifier(weights=weights, outlier_label=label)
        classifier.fit(X, LABELS[:, outputs])
        regressor = home.RadiusNeighborsRegressor(weights=weights).fit(X, NUMBERS[:, outputs])
        return classifier.predict(Q), classifier.predict_proba(Q), regressor.predict(Q)

    alike(program)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False, "auto"])
def test_graphs(mode, include_self):
    alike(lambda home: home.kneighbors_graph(X, 4, mode=mode, include_self=include_self, p=1))
    alike(lambda home: home.radius_neighbors_graph(X, 1, mode=mode, include_self=include_self))
    alike(lambda home: home.KNeighborsTransformer(mode=mode).fit_transform(X))
    alike(lambda home: home.RadiusNeighborsTransformer(mode=mode).fit(X).transform(Q))


def test_precomputed_distances():
    def program(home):
        dense = home.KNeighborsRegressor(metric="precomputed").fit(pairwise_distances(X), NUMBERS)
        graph = home.KNeighborsTransformer(n_neighbors=9)
        chained = make_pipeline(graph, home.KNeighborsClassifier(metric="precomputed"))
        near = home.NearestNeighbors(metric="precomputed").fit(graph.fit_transform(X))
        return [
            dense.predict(pairwise_distances(Q, X)),
            dense.kneighbors(),
            chained.fit(X, LABELS[:, 0]).predict_proba(Q),
            near.kneighbors(),
            near.radius_neighbors_graph(mode="distance"),
        ]

    alike(program)


@pytest.mark.parametrize("contamination", ["auto", 0.2])
def test_outlier_scores(contamination):
    def program(home):
        own = home.LocalOutlierFactor(contamination=contamination)
        novel = home.LocalOutlierFactor(7, contamination=contamination, novelty=True).fit(X)
        return [
            *(own.fit_predict(X), own.negative_outlier_factor_, own.offset_),
            *(novel.predict(Q), novel.decision_function(Q), novel.score_samples(Q)),
        ]

    alike(program)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("missing", [np.nan, -9.0])
@pytest.mark.parametrize("keep", [True, False])
def test_imputation(weights, missing, keep):
    shares = [0.1, 0.1, 0.3, 0.95, 1, 0.5]
    random = np.random.default_rng(1)
    rows = np.where(random.random((400, 6)) < shares, missing, random.standard_normal((400, 6)))
    rows[0] = missing
    options = {"weights": weights, "missing_values": missing, "keep_empty_features": keep}
    before = rows.copy()
    mine, reference = (
        kind(add_indicator=True, **options).fit(rows[:300])
        for kind in (ours.KNNImputer, sklearn.impute.KNNImputer)
    )
    # scikit-learn takes short distances from a difference of squares, which loses digits.
    np.testing.assert_allclose(mine.transform(rows), reference.transform(rows), atol=1e-5)
    assert mine.get_feature_names_out().tolist() == reference.get_feature_names_out().tolist()
    np.testing.assert_array_equal(rows, before)


@pytest.mark.parametrize(
    "program",
    [
        lambda home: home.NearestNeighbors(metric="nearness").fit(X),
        lambda home: home.NearestNeighbors(p=0).fit(X),
        lambda home: home.NearestNeighbors(p=None).fit(X),
        lambda home: home.NearestNeighbors(p=0.5, algorithm="kd_tree").fit(X),
        lambda home: home.NearestNeighbors(metric="cosine", algorithm="ball_tree").fit(X),
        lambda home: home.NearestNeighbors(metric=min, algorithm="kd_tree").fit(X),
        lambda home: home.NearestNeighbors(metric="haversine").fit(X),
        lambda home: home.NearestNeighbors(metric="chebyshev").fit(scipy.sparse.csr_array(X)),
        lambda home: home.NearestNeighbors(metric="precomputed").fit(abs(X)),
        lambda home: home.NearestNeighbors(metric="precomputed").fit(-np.ones((3, 3))),
        lambda home: (
            home.NearestNeighbors(metric="precomputed")
            .fit(home.kneighbors_graph(X, 2))
            .kneighbors()
        ),
        lambda home: home.NearestNeighbors().fit(X).radius_neighbors(Q, 1, False, True),
        lambda home: home.NearestNeighbors().radius_neighbors(Q),
        lambda home: home.RadiusNeighborsClassifier(0.1).fit(X, LABELS).predict(Q),
        lambda home: home.RadiusNeighborsClassifier(outlier_label="x").fit(X, LABELS[:, 0]),
        lambda home: home.RadiusNeighborsClassifier(outlier_label=[1, 2]).fit(X, LABELS[:, 0]),
        lambda home: home.RadiusNeighborsClassifier(outlier_label=[1] * 3).fit(X, LABELS),
        lambda home: home.LocalOutlierFactor().fit(X).predict(Q),
        lambda home: home.LocalOutlierFactor(novelty=True).fit_predict(X),
        lambda home: home.LocalOutlierFactor(contamination=0.7).fit(X),
        lambda home: home.kneighbors_graph(X, 2, mode="weights"),
        lambda home: home.kneighbors_graph(home.NearestNeighbors().fit(X), 2, p=1),
    ],
)
def test_the_same_kinds_of_error(program):
    with pytest.raises((ValueError, TypeError, AttributeError)) as reference:
        program(theirs)
    with pytest.raises(reference.type):
        program(ours)


def test_row_and_class_weights_multiply_votes():
    def shares(weights=None, **options):
        fitted = ours.KNeighborsClassifier(3, **options).fit([[0], [1], [2]], [0, 0, 1], weights)
        return fitted.predict_proba([[0]])[0]

    np.testing.assert_allclose(shares([1, 1, 4]), [1 / 3, 2 / 3])
    np.testing.assert_allclose(shares(class_weight="balanced"), [1 / 2, 1 / 2])
    np.testing.assert_allclose(shares([1, 2, 1], class_weight={1: 6}), [1 / 3, 2 / 3])


def test_a_row_of_no_weight_takes_no_voters_place():
    fitted = ours.KNeighborsRegressor(1).fit([[0], [1]], [10, 20], sample_weight=[0, 3])
    assert fitted.predict([[0]]).tolist() == [20]


def test_a_tied_vote_can_go_to_the_nearest():
    fitted = ours.KNeighborsClassifier(2, tie_break="nearest").fit([[9], [1]], ["a", "b"])
    assert fitted.predict([[0]]).tolist() == ["b"]


@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (
            ours.KNeighborsClassifier(class_weight="balanced"),
            np.sort(LABELS.astype(str), axis=0)[::-1],
        ),
        (ours.RadiusNeighborsClassifier(outlier_label="most_frequent"), LABELS[:, 0]),
        (ours.KNeighborsRegressor(weights="distance"), NUMBERS),
    ],
)
def test_fitting_in_parts_is_fitting_at_once(estimator, y):
    weights = np.arange(300) % 4 + 1
    for part in np.split(np.arange(300), [7, 200, 299]):
        estimator.partial_fit(X[part], y[part], sample_weight=weights[part])
    with pytest.raises(ValueError, match="NaN"):
        estimator.partial_fit(X[:1] * np.nan, y[:1])
    in_parts = estimator.predict(Q)
    np.testing.assert_array_equal(in_parts, estimator.fit(X, y, weights).predict(Q))


def test_degrees_are_refused_under_haversine():
    with pytest.raises(ValueError, match="radians"):
        ours.NearestNeighbors(metric="haversine").fit([[51.5, -0.1]])


def test_none_reaches_a_metric_function():
    def capped(left, right, cap=0.1):
        return min(abs(left - right).sum(), cap or np.inf)

    options = {"metric": capped, "metric_params": {"cap": None}}
    alike(lambda home: home.NearestNeighbors(**options).fit(X).kneighbors(Q[:3]))


def test_a_refused_fit_leaves_the_estimator_as_it_was():
    fitted = ours.KNeighborsRegressor().fit(X, NUMBERS)
    before = fitted.predict(Q)
    with pytest.raises(ValueError, match="NaN"):
        fitted.fit(np.full((300, 9), np.nan), NUMBERS)
    np.testing.assert_array_equal(fitted.predict(Q), before)


def test_a_batch_may_weigh_nothing_or_lack_a_weighted_class():
    fitted = ours.KNeighborsClassifier(3, class_weight={2: 6}).partial_fit([[0], [1]], [0, 1])
    fitted.partial_fit([[0]], [0], sample_weight=[0]).partial_fit([[2]], [2])
    np.testing.assert_allclose(fitted.predict_proba([[0]]), [[1 / 8, 1 / 8, 6 / 8]])


def test_outlier_factors_need_distances_that_are_not_negative():
    with pytest.raises(ValueError, match="not negative"):
        ours.LocalOutlierFactor(metric="inner_product").fit(X)
