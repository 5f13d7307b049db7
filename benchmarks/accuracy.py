"""Default models beside a grid-searched kNN and gradient boosting, on the same folds."""

import argparse
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin
from benchmarks.real_tables import DEVELOPMENT, HELD_OUT

_MOST_ROWS, _FOLDS = 2000, 4
_ROW = "{rows:,} | {grid:.2f} | {lead:.1f} | {boosting:.2f} | {covered:.1%} | {hardest:.0%} |"
_GRID = {"n_neighbors": range(1, 31), "weights": ["uniform", "distance"], "p": [1, 2]}


def grid_search(stored: pd.DataFrame, classifies: bool) -> Any:
    """Fit the peer. To be quick, it encodes just once, and its classes are numbers."""
    features = stored.drop(columns="y")
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), list(features.select_dtypes("number"))),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0,
    )
    search = GridSearchCV(
        KNeighborsClassifier() if classifies else KNeighborsRegressor(),
        _GRID,
        scoring=None if classifies else "neg_mean_squared_error",
        cv=KFold(5),
        n_jobs=-1,
    )
    target = pd.factorize(stored["y"])[0] if classifies else stored["y"]
    return make_pipeline(encoder, search).fit(features, target)


def _grid(stored: pd.DataFrame, asked: pd.DataFrame, classifies: bool) -> Any:
    answers = grid_search(stored, classifies).predict(asked)
    return pd.factorize(stored["y"])[1][answers] if classifies else answers


def _boosting(stored: pd.DataFrame, asked: pd.DataFrame, classifies: bool) -> Any:
    levels = dict.fromkeys(asked.select_dtypes(exclude="number"), "category")
    model = (HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor)()
    return model.fit(stored.drop(columns="y").astype(levels), stored["y"]).predict(
        asked.astype(levels)
    )


def _fold(stored: pd.DataFrame, held: pd.DataFrame, classifies: bool) -> pd.DataFrame:
    """Give each row's loss under each contender, and how our interval or set did."""
    asked, truth = held.drop(columns="y"), held["y"].to_numpy()
    model = nearkin.fit(stored, "y", task="classify" if classifies else "regress")
    ours = model.predict(asked, coverage=0.9)
    answers = {"ours": ours["prediction"].to_numpy()}
    answers |= {"grid": _grid(stored, asked, classifies)}
    answers |= {"boosting": _boosting(stored, asked, classifies)}
    result = pd.DataFrame(
        {
            name: each != truth if classifies else (each - truth) ** 2
            for name, each in answers.items()
        },
        dtype=float,
    )
    if classifies:
        covered = [true in listed for true, listed in zip(truth, ours["classes"], strict=True)]
        doubt = 1 - ours.filter(like="p_").max(axis=1)
    else:
        covered, doubt = held["y"].between(ours["low"], ours["high"]), ours["high"] - ours["low"]
    return result.assign(covered=np.array(covered), doubt=doubt.rank(pct=True).to_numpy())


def _figures(frame: pd.DataFrame) -> dict[str, float]:
    frame = frame.sample(frac=1, random_state=0)[:_MOST_ROWS].reset_index(drop=True)
    classifies = not pd.api.types.is_numeric_dtype(frame["y"])
    rows = pd.concat(
        _fold(frame.iloc[stored], frame.iloc[held], classifies)
        for stored, held in KFold(_FOLDS).split(frame)
    )
    power, gains = 1 if classifies else 0.5, rows["grid"] - rows["ours"]
    return {
        "rows": len(rows),
        "grid": (rows["ours"].mean() / rows["grid"].mean()) ** power,
        "boosting": (rows["ours"].mean() / rows["boosting"].mean()) ** power,
        "lead": gains.mean() / gains.sem(),
        "covered": rows["covered"].mean(),
        "hardest": rows["covered"][rows["doubt"] > 0.8].mean(),
        "classifies": classifies,
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--only", default="", help="run the tables whose names match this pattern")
    only = parser.parse_args().only
    warnings.simplefilter("ignore", nearkin.NearkinWarning)
    print("| Table | Rows | Of the grid's | Lead, in errors | Of boosting's | Covered | Hardest |")
    every = []
    for title, tables in ("Held out", HELD_OUT), ("Development", DEVELOPMENT):
        found = []
        for name in (name for name in tables if re.search(only, name)):
            found.append(own := _figures(tables[name]()))
            print(f"| {name}{' (classes)' * own['classifies']} |", _ROW.format(**own), flush=True)
        every += found
        _print_means(title, found)
    _print_means("All", every)


def _print_means(title: str, found: list[dict[str, float]]) -> None:
    if found:
        grid, boosting = np.exp(np.log(pd.DataFrame(found)[["grid", "boosting"]]).mean())
        print(f"| **{title}** | | {grid:.3f} | | {boosting:.3f} | | |", flush=True)


if __name__ == "__main__":
    main()
