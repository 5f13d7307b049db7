"""Fit and predict on real tables at a fixed k, beside a pandas and scikit-learn pipeline."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin
from benchmarks import data
from benchmarks.harness import US, Case, Job

_K = 10


class Table(NamedTuple):
    """A file, and the columns that both sides use."""

    file: str
    target: str | None
    numbers: list[str]
    categories: list[str]
    tags: tuple[str, ...] = ()
    texts: tuple[str, ...] = ()
    pandas_options: Any = None


def _ours(table: Table, rows: Any) -> Any:
    kinds = {
        "number": table.numbers,
        "category": table.categories,
        "tags": table.tags,
        "text": table.texts,
    }
    kinds = {name: kind for kind, names in kinds.items() for name in names}
    stored, asked = rows[: len(rows) * 2 // 3], rows[len(rows) * 2 // 3 :]
    ignore = set(rows.columns) - {*kinds, table.target}
    plain = {"weights": "uniform", "metric": "euclidean", "scale": "standard", "learn": False}
    model = nearkin.fit(stored, table.target, kinds=kinds, ignore=ignore, k=_K, **plain)
    return model.predict(asked)["prediction"] if table.target else model.similar(asked, _K)["id"]


def _theirs(table: Table, rows: pd.DataFrame, sparse_threshold: float) -> Any:
    split_tags = functools.partial(TfidfVectorizer, token_pattern=r"[^,\s][^,]*", use_idf=False)
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), table.numbers),
        (OneHotEncoder(handle_unknown="ignore"), table.categories),
        *((split_tags(), name) for name in table.tags),
        *((TfidfVectorizer(), name) for name in table.texts),
        sparse_threshold=sparse_threshold,
    )
    stored, asked = rows[: len(rows) * 2 // 3], rows[len(rows) * 2 // 3 :]
    if table.target is None:
        search = NearestNeighbors(n_neighbors=_K, n_jobs=-1).fit(encoder.fit_transform(stored))
        return search.kneighbors(encoder.transform(asked))[1].ravel()
    is_number = pd.api.types.is_numeric_dtype(rows[table.target])
    last = (KNeighborsRegressor if is_number else KNeighborsClassifier)(_K, n_jobs=-1)
    return make_pipeline(encoder, last).fit(stored, stored[table.target]).predict(asked)


def _case(table: Table) -> Case:
    warnings.simplefilter("ignore", nearkin.NearkinWarning)
    path = data.data_file(table.file)
    read_pandas = functools.partial(pd.read_csv, path, **table.pandas_options or {})
    programs: dict[str, tuple[Callable[[Any], Any], Callable[[], Any]]] = {
        US: (functools.partial(_ours, table), functools.partial(nearkin.read, path)),
        "scikit-learn, sparse": (
            functools.partial(_theirs, table, sparse_threshold=1),
            read_pandas,
        ),
    }
    if not table.texts:
        programs["scikit-learn"] = (
            functools.partial(_theirs, table, sparse_threshold=0),
            read_pandas,
        )
    frame = read_pandas()
    reference = _theirs(table, frame, bool(table.texts))

    def grade(answer: Any) -> float:
        """Gaps and ties have other rules there, so only most of the answers are the same."""
        answer = np.asarray(answer)
        if table.target is None:
            same = (answer.reshape(-1, _K, 1) == reference.reshape(-1, 1, _K)).any(axis=2)
        else:
            same = (
                np.isclose(answer, reference) if answer.dtype.kind == "f" else answer == reference
            )
        return float(same.mean() > 2 / 3)

    jobs = {
        "from pandas": Job(lambda program: program[0](frame), grade),
        "from the file": Job(lambda program: program[0](program[1]()), grade),
    }
    return Case({name: lambda its=its: its for name, its in programs.items()}, jobs)


_ADULT = [f"column_{place}" for place in range(1, 16)]
_HOUSES = "bedrooms bathrooms sqft_living sqft_lot floors waterfront view condition grade "
_HOUSES += "sqft_above sqft_basement yr_built yr_renovated lat long sqft_living15 sqft_lot15"
_BLOCKS = "longitude latitude housing_median_age total_rooms total_bedrooms population "
_BLOCKS += "households median_income"
_BOOKS = "books_count original_publication_year average_rating ratings_count"
TABLES = {
    "adult": Table(
        "adult.data.gz",
        _ADULT[-1],
        [_ADULT[place] for place in (0, 2, 4, 10, 11, 12)],
        [_ADULT[place] for place in (1, 3, 5, 6, 7, 8, 9, 13)],
        pandas_options={"names": _ADULT, "skipinitialspace": True, "na_values": "?"},
    ),
    "King County": Table("kc_house_data.csv.gz", "price", _HOUSES.split(), ["zipcode"]),
    "books": Table(
        "goodbooks_books.csv.gz", None, _BOOKS.split(), ["language_code"], ("authors",), ("title",)
    ),
    "California": Table(
        "california_housing.csv.gz", "median_house_value", _BLOCKS.split(), ["ocean_proximity"]
    ),
    "Ames": Table(
        "AmesHousing.txt",
        "SalePrice",
        ["Lot Area", "Overall Qual", "Overall Cond", "Year Built", "Gr Liv Area", "Full Bath"],
        ["Neighborhood", "MS Zoning", "Bldg Type", "House Style", "Foundation"],
        pandas_options={"sep": "\t"},
    ),
}
CASES = {name: functools.partial(_case, table) for name, table in TABLES.items()}
