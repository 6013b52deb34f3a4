#!/usr/bin/env python3
"""Compares the run with no job file to scikit-learn on public tables, on rows that none of them saw.

Exits with 1 if it is more than 3 points of accuracy or 10% of error behind the linear model on any table.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from common import find_binary, heading, row
from table_sources import TUNED, UNSEEN, Table, load

TEST_SHARE = 0.25
MOST_POINTS_BEHIND = 3.0
MOST_PERCENT_BEHIND = 10.0
# A small table is split several times, until about this many rows have been predicted, since one split would be mostly luck.
WANTED_TEST_ROWS = 1000
MOST_SPLITS = 5
ISO_DATE = r"\d{4}-\d\d-\d\d([T ].*)?"
NUMBERS = make_column_selector(dtype_include="number")
TEXTS = make_column_selector(dtype_exclude="number")

# Takes the table, its training rows, and the rows to predict without their label.
Predictor = Callable[[Table, pd.DataFrame, pd.DataFrame], Any]


def for_scikit_learn(rows: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    """Does what its users would do by hand: a date becomes a number of days, and a gap in a text a category."""
    rows = rows.copy()
    for name in TEXTS(rows):
        if training[name].dropna().astype(str).str.fullmatch(ISO_DATE).all():
            rows[name] = (pd.to_datetime(rows[name], utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        else:
            rows[name] = rows[name].astype(object).fillna("").astype(str)
    return rows


def fit_and_predict(model: Any, table: Table, training: pd.DataFrame, new: pd.DataFrame) -> Any:
    model.fit(for_scikit_learn(training.drop(columns=table.label), training), training[table.label])
    return model.predict(for_scikit_learn(new, training))


def linear(table: Table, training: pd.DataFrame, new: pd.DataFrame) -> Any:
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    columns = make_column_transformer((numbers, NUMBERS), (OneHotEncoder(handle_unknown="ignore"), TEXTS))
    model = LogisticRegression(max_iter=1000) if table.has_classes else RidgeCV(alphas=(0.1, 1, 10, 100), cv=3)
    return fit_and_predict(make_pipeline(columns, model), table, training, new)


def boosting(table: Table, training: pd.DataFrame, new: pd.DataFrame) -> Any:
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, max_categories=250)
    columns = make_column_transformer((codes, TEXTS), remainder="passthrough")
    texts = len(TEXTS(for_scikit_learn(new, training)))
    kind = HistGradientBoostingClassifier if table.has_classes else HistGradientBoostingRegressor
    model = kind(categorical_features=list(range(texts)) or None, random_state=0)
    return fit_and_predict(make_pipeline(columns, model), table, training, new)


def trainhost(binary: Path) -> Predictor:
    def predict(table: Table, training: pd.DataFrame, new: pd.DataFrame) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            training.to_csv(Path(scratch, "train.csv"), index=False)
            new.to_csv(Path(scratch, "new.csv"), index=False)
            for arguments in (
                ["run", "--data", "train.csv", "--set", f"data.label={table.label}", "--out", "run"],
                ["predict", "run", "--data", "new.csv", "-o", "predictions.csv"],
            ):
                done = subprocess.run([str(binary), *arguments], cwd=scratch, capture_output=True, text=True)
                if done.returncode != 0:
                    sys.exit(f"{table.name}: trainhost {arguments[0]} failed:\n{done.stderr}")
            return pd.read_csv(Path(scratch, "predictions.csv"), keep_default_na=False).iloc[:, 0]

    return predict


def score(table: Table, rows: pd.DataFrame, predict: Predictor) -> float:
    """Returns the accuracy in percent, or the root mean squared error, averaged over the splits."""
    splits = min(max(round(WANTED_TEST_ROWS / (TEST_SHARE * len(rows))), 1), MOST_SPLITS)
    scores = []
    for seed in range(splits):
        training, test = train_test_split(rows, test_size=TEST_SHARE, random_state=seed)
        predicted = predict(table, training, test.drop(columns=table.label))
        if table.has_classes:
            scores.append(100 * accuracy_score(test[table.label], predicted))
        else:
            scores.append(root_mean_squared_error(test[table.label], predicted))
    return fmean(scores)


def lead(table: Table, ours: float, other: float) -> float:
    """Returns by how much ours is better: in points of accuracy, or in percent of the other's error."""
    return ours - other if table.has_classes else 100 * (1 - ours / other)


def compare(title: str, tables: list[Table], cache: Path, binary: Path) -> list[str]:
    """Prints a row for each table, and returns the names of those that break the bound."""
    heading(title, "table", "rows", "columns", "score", "trainhost", "linear", "boosting", "lead on linear")
    broken, matched = [], 0
    for table in tables:
        rows = load(table, cache)
        ours, plain, boosted = (score(table, rows, predict) for predict in (trainhost(binary), linear, boosting))
        ahead = lead(table, ours, plain)
        kind, unit = ("accuracy", " points") if table.has_classes else ("RMSE", "%")
        row(table.name, len(rows), rows.shape[1] - 1, kind, ours, plain, boosted, f"{ahead:+.1f}{unit}")
        matched += lead(table, ours, boosted) >= 0
        if ahead < -(MOST_POINTS_BEHIND if table.has_classes else MOST_PERCENT_BEHIND):
            broken.append(table.name)
    print(f"\nAt least as good as boosting on {matched} of {len(tables)}.")
    return broken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="TABLE", help="compare only these (default: all)")
    add("--trainhost", type=Path, metavar="FILE", help="the binary to run (default: build this checkout)")
    add("--cache", type=Path, default=Path.home() / ".cache/trainhost-bench", metavar="DIR", help="for the wheels")
    args = parser.parse_args()
    known = [table.name for table in TUNED + UNSEEN]
    for name in set(args.names) - set(known):
        parser.error(f"there is no table {name!r}; the tables are {', '.join(known)}")
    broken = []
    with tempfile.TemporaryDirectory() as scratch:
        binary = find_binary(args.trainhost, Path(scratch))
        for title, tables in (("Tables that the settings were chosen on", TUNED), ("Other tables", UNSEEN)):
            chosen = [table for table in tables if table.name in (args.names or known)]
            if chosen:
                broken += compare(title, chosen, args.cache, binary)
    if broken:
        sys.exit(f"too far behind the linear model on {', '.join(broken)}")


if __name__ == "__main__":
    main()
