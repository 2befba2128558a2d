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


class Tables:
    def __init__(self, folder: Path) -> None:
        self.targets, self.references, self.online, (self.shadow,) = (
            [read_table(path) for path in sorted(folder.glob(f"{pattern}.parquet"))]
            for pattern in ("targets/*", "offline/reference*", "online/*", "offline/shadow")
        )
        self.candidates = self.targets[0].records

    def setting(self, name: str, online: int) -> tuple[Trial, list[ScoreTable]]:
        """The attack's rehearsal, and the references that it sets beside a target."""
        shadow, references, candidates = self.shadow, self.references, self.candidates
        if online:
            # No model is spare, and the figures here need no threshold.
            own = self.online[:online]
            return trial(own[0], own, candidates, blind=False), own
        if name == "rotation_offline":
            return trial(shadow, references, shadow.records, blind=False), [*references, shadow]
        seen = np.concatenate([candidates, *(each.records[each.member] for each in references)])
        practice = trial(shadow, references, np.setdiff1d(shadow.records, seen), blind=False)
        population = trial(shadow, references, candidates, blind=False)
        return replace(practice, population=population), references

    def attack(self, name: str, online: int = 0) -> pd.Series:
        """Means over the targets. `online` is the number of online references."""
        practice, references = self.setting(name, online)
        scorer, rows = attack_class(name)().fit(Rehearsal(practice, seed=0)), []
        for target in self.targets:
            attacked = trial(target, references, self.candidates, blind=True)
            # The targets answered only on the candidates, so those are RMIA's population too.
            scores = scorer(replace(attacked, population=attacked))
            member = outputs(target, self.candidates).member
            roc = Roc.of(member, scores)
            rows.append([roc.tpr_at(0.001), roc.tpr_at(0.01), auc(member, scores)])
        return pd.DataFrame(rows, columns=["tpr_at_fpr_0.001", "tpr_at_fpr_0.01", "auc"]).mean()


CASES = [
    *(
        (name, 0)
        for name in ("loss", "watson", "rmia", "lira_offline", "rapid", "rotation_offline")
    ),
    *((name, count) for name in ("lira_online", "rotation_online") for count in (4, 8)),
]

if __name__ == "__main__":
    tables = Tables(Path(sys.argv[1]))
    print(pd.DataFrame({case: tables.attack(*case) for case in CASES}).T.round(4).to_string())
