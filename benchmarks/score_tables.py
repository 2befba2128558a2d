"""Runs the attacks that need only logits on score tables made elsewhere.

usage: python benchmarks/score_tables.py DIR

DIR holds tables in the layout of docs/formats.md, each with its `member` column:
  targets/*.parquet            on the candidates
  offline/shadow.parquet       on all records, as are the references
  offline/reference*.parquet
  online/*.parquet             complementary pairs, on the candidates
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from miaudit.arrays import Ints, auc
from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.attacks.registry import attack_class
from miaudit.evaluation.roc import Roc
from miaudit.signals.table import ScoreTable, read_table


def outputs(table: ScoreTable, records: Ints, blind: bool = False) -> Outputs:
    rows = pd.Index(table.records).get_indexer(records)
    member = None if blind or table.member is None else table.member[rows]
    part = ScoreTable(records, table.labels[rows], member, table.values[rows])
    return Outputs([lambda: part])


def trial(model: ScoreTable, references: list[ScoreTable], records: Ints, blind: bool) -> Trial:
    return Trial(outputs(model, records, blind), [outputs(each, records) for each in references])


def measure(folder: Path) -> pd.DataFrame:
    """Means over the targets."""
    targets, references, online, (shadow,) = (
        [read_table(path) for path in sorted(folder.glob(f"{pattern}.parquet"))]
        for pattern in ("targets/*", "offline/reference*", "online/*", "offline/shadow")
    )
    candidates = targets[0].records
    seen = np.concatenate([candidates, *(each.records[each.member] for each in references)])
    shadow_pool = np.setdiff1d(shadow.records, seen)
    practice = trial(shadow, references, shadow_pool, blind=False)
    practice = replace(practice, population=trial(shadow, references, candidates, blind=False))
    cases = [(name, references) for name in ("loss", "watson", "rmia", "lira_offline", "rapid")]
    rows = []
    for name, own in [*cases, ("lira_online", online[:4]), ("lira_online", online)]:
        scorer = attack_class(name)().fit(Rehearsal(practice, seed=0))
        for target in targets:
            attacked = trial(target, own, candidates, blind=True)
            # The targets answered only on the candidates, so those are RMIA's population too.
            scores = scorer(replace(attacked, population=attacked))
            member = outputs(target, candidates).member
            roc = Roc.of(member, scores)
            rows.append([name, len(own), roc.tpr_at(0.001), roc.tpr_at(0.01), auc(member, scores)])
    columns = ["attack", "references", "tpr_at_fpr_0.001", "tpr_at_fpr_0.01", "auc"]
    return pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False).mean()


if __name__ == "__main__":
    print(measure(Path(sys.argv[1])).round(4).to_string())
