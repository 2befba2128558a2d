"""The figures of docs/people.md: LightGBM on UCI's "Diabetes 130-US hospitals".

usage: python benchmarks/patients.py diabetic_data.csv [risk|time]
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import miaudit

PERSON = "patient_nbr"
FIGURES = ["tpr_at_fpr_0.001", "tpr_at_fpr_0.01", "auc"]


def read_visits(path: str) -> pd.DataFrame:
    """Return the visits as numbers. The label `y` is a readmission within 30 days."""
    table = pd.read_csv(path, keep_default_na=False, low_memory=False)
    table["y"] = (table.pop("readmitted") == "<30").astype(int)
    table = table.drop(columns="encounter_id")
    return table.apply(lambda c: c if c.dtype.kind in "if" else c.astype("category").cat.codes)


def audit(visits: pd.DataFrame, patients: int, seed: int, by_row: bool = False) -> dict:
    """Draw some patients, train on half of them or of their visits, and audit the answers."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(visits[PERSON].unique())[:patients]
    visits = visits[visits[PERSON].isin(chosen)]
    member = rng.random(len(visits)) < 0.5 if by_row else visits[PERSON].isin(chosen[::2])
    members, nonmembers = visits[member], visits[~member]
    model = LGBMClassifier(verbose=-1).fit(members.drop(columns=[PERSON, "y"]), members["y"])
    options = {"label": "y", "person": PERSON, "release": "answers", "cores": 1, "quiet": True}
    with tempfile.TemporaryDirectory() as out:
        started = time.process_time()
        summary = miaudit.audit(model, members, nonmembers, out=out, seed=seed, **options).summary
        seconds = time.process_time() - started
    shown = {name: summary[name] for name in ("verdict", "basis", *FIGURES)}
    return {"patients": patients, "visits": len(visits), **shown, "cpu_seconds": seconds}


def main(path: str, what: str = "risk") -> None:
    visits = read_visits(path)
    if what == "time":
        rows = [audit(visits, patients, 0) for patients in (7_000, 70_000)]
    else:
        frequent = visits[visits.groupby(PERSON)[PERSON].transform("size") >= 3]
        rows = [audit(frequent, 3_000, seed) for seed in range(5)]
        print("Means by patient:", pd.DataFrame(rows)[FIGURES].mean().round(3).to_dict())
        rows.append(audit(frequent, 3_000, 0, by_row=True))
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
