"""Whole jobs through `nearkin.neighbors`, fitting included, beside scikit-learn and intelex."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn.impute
import sklearn.neighbors

import nearkin.neighbors
from benchmarks import data
from benchmarks.harness import US, Case, Job


def _graph(home: Any, rows: Any) -> Any:
    fitted = home.NearestNeighbors(n_neighbors=15, n_jobs=-1).fit(rows)
    return fitted.kneighbors_graph(mode="distance").sum(axis=1)


def _outliers(home: Any, rows: Any) -> Any:
    return home.LocalOutlierFactor(n_jobs=-1).fit(rows).negative_outlier_factor_


def _imputed(home: Any, rows: Any) -> Any:
    gaps = np.random.default_rng(0).random((6000, rows.shape[1])) < 0.1
    kind = getattr(home, "KNNImputer", sklearn.impute.KNNImputer)
    return kind().fit_transform(np.where(gaps, np.nan, rows[:6000]))


def _case(load: Callable[[], Any]) -> Case:
    rows = load()
    rows = rows + 1e-3 * np.random.default_rng(0).standard_normal(rows.shape)  # so that none tie
    homes = {US: nearkin.neighbors, "scikit-learn": sklearn.neighbors}
    if importlib.util.find_spec("sklearnex"):
        homes["intelex"] = importlib.import_module("sklearnex.neighbors")

    def job(program: Callable[[Any, Any], Any]) -> Job:
        reference = program(sklearn.neighbors, rows)
        return Job(
            functools.partial(program, rows=rows),
            lambda answer: float(np.isclose(answer, reference, atol=1e-6).mean()),
        )

    jobs = {
        "graph, k=15": job(_graph),
        "outlier scores": job(_outliers),
        "imputation": job(_imputed),
    }
    return Case({name: lambda home=home: home for name, home in homes.items()}, jobs)


CASES = {
    "houses, standardised": lambda: _case(lambda: data.table("kc_house_data.csv.gz", True)),
    "normal, 50,000 x 4": lambda: _case(lambda: data.made("normal", 50_000, 4, 0)),
    "normal, 20,000 x 64": lambda: _case(lambda: data.made("normal", 20_000, 64, 0)),
}
