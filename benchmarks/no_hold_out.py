"""Compare the estimate for a recipe with an audit of the same model that has a hold-out.

python benchmarks/no_hold_out.py --data-dir data [--size 3000] [--seed 0] [CASE ...]

The hold-out is a quarter of all records, as scikit-learn's default is, unless --held-out sets it.
"""

import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import fit_case, read_adult, read_housing
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import miaudit

CASES = {
    "adult_forest": (read_adult, RandomForestClassifier(50)),
    "adult_boosting": (read_adult, HistGradientBoostingClassifier(max_iter=60)),
    "adult_tree": (read_adult, DecisionTreeClassifier(max_depth=12)),
    "adult_logistic": (read_adult, make_pipeline(StandardScaler(), LogisticRegression())),
    "housing_forest": (read_housing, RandomForestRegressor(30, max_features=0.5)),
    "housing_boosting": (read_housing, HistGradientBoostingRegressor(max_iter=60)),
}


def compare(
    name: str, data_dir: Path, size: int, seed: int, held_out: int | None = None
) -> dict[str, dict]:
    """Return the summaries of the two audits by their `basis`, each with its CPU `seconds`."""
    read, recipe = CASES[name]
    model, members, nonmembers = fit_case(recipe, *read(data_dir), size, seed)
    nonmembers = tuple(each[: held_out or size // 3] for each in nonmembers)
    summaries = {}
    for given in (nonmembers, None):
        started = time.process_time()
        with TemporaryDirectory() as out:
            options = {"out": out, "seed": seed, "release": "answers", "cores": 1, "quiet": True}
            summary = miaudit.audit(model, members, given, **options).summary
        summaries[summary["basis"]] = summary | {"seconds": time.process_time() - started}
    return summaries


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--data-dir", type=Path, default=Path("data"))
    parser.add_argument("--size", type=int, default=3_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--held-out", type=int)
    given = parser.parse_args()
    for name in given.cases:
        summaries = compare(name, given.data_dir, given.size, given.seed, given.held_out)
        for basis, found in summaries.items():
            print(
                f"{name:18}{basis:8}{found['cause'] or found['verdict']:15}{found['attack']:17}"
                f"AUC {found['auc']:.3f}  TPR {found['tpr_at_fpr_0.01']:6.1%}  "
                f"{found['seconds']:.0f} s",
                flush=True,
            )
