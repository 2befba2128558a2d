"""Audit a model of each task on California housing, and print its leak and the CPU time.

Run `python benchmarks/outputs.py housing.csv --members 1000`. With `--apart`, each of the three
targets is also audited alone.
"""

import argparse
import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import IsolationForest
from xgboost import XGBClassifier, XGBRegressor

import miaudit

TARGETS = ["median_house_value", "median_income", "housing_median_age"]
HIGHEST_VALUE = 500_000  # the census records any dearer house as just above it
BOOSTING = {"n_estimators": 30, "n_jobs": 1}


def cases(targets: np.ndarray, apart: bool) -> Iterator[tuple[str, Any, Any]]:
    """Yield each case's name, unfitted model and labels."""
    value = targets[:, 0]
    yield "regression", XGBRegressor(**BOOSTING), value
    for i in range(1, len(TARGETS)) if apart else ():
        yield f"regression on {TARGETS[i]}", XGBRegressor(**BOOSTING), targets[:, i]
    yield "multioutput", XGBRegressor(**BOOSTING), targets
    yield "multilabel", XGBClassifier(**BOOSTING), 1 * (targets > np.median(targets, axis=0))
    signed = np.where(value > HIGHEST_VALUE, -value, value)
    yield "survival", XGBRegressor(objective="survival:cox", **BOOSTING), signed
    yield "outputs", IsolationForest(random_state=0), None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--members", type=int, default=1_000)
    parser.add_argument("--apart", action="store_true")
    options = parser.parse_args()
    table = pd.read_csv(options.table).select_dtypes("number").dropna()
    table = table.sample(2 * options.members, random_state=0)
    inputs = table.drop(columns=TARGETS).to_numpy()
    halves = np.split(np.arange(len(table)), 2)
    for name, recipe, labels in cases(table[TARGETS].to_numpy(), options.apart):
        data = [(inputs[rows], None if labels is None else labels[rows]) for rows in halves]
        model, started = clone(recipe).fit(*data[0]), time.process_time()
        with TemporaryDirectory() as out:
            result = miaudit.audit(model, *data, out=out, release="answers", cores=1, quiet=True)
        summary, seconds = result.summary, time.process_time() - started
        found = f"AUC {summary['auc']:.3f}, TPR {summary['tpr_at_fpr_0.01']:.1%} at 1% FPR"
        failed = [key for key, control in summary["controls"].items() if not control["passed"]]
        print(f"{name}: {result.verdict}, {found}, {seconds:.0f} s, failed controls: {failed}")
        print("  AUC by attack:", result.metrics.set_index("attack")["auc"].round(3).to_dict())


if __name__ == "__main__":
    main()
