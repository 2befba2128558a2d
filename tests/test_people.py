"""Audits and studies whose unit is the person."""

import numpy as np
import pandas as pd
import pytest
from auditing import audit, fitted, forest

FEATURES = ["a", "b", "c", "d"]
OPTIONS = {"label": "y", "person": "patient"}


def visits(seed=0, people=240, most=6):
    """A table in which each patient's visits have nearly the same values, and mostly one label."""
    rng = np.random.default_rng(seed)
    who = np.arange(people).repeat(rng.integers(1, most + 1, people))
    inputs = rng.normal(size=(people, 4))[who] + 0.3 * rng.normal(size=(len(who), 4))
    risk = inputs[:, 0] + 1.5 * rng.normal(size=people)[who] + 0.5 * rng.normal(size=len(who))
    table = pd.DataFrame(inputs, columns=FEATURES)
    return table.assign(y=(risk > 0).astype(int), risk=risk, patient=who + 70_000)


def by_patient(table):
    """The patients with the lower ids, and the others."""
    is_early = table["patient"] < table["patient"].unique().mean()
    return table[is_early], table[~is_early]


def trained(members, model=None, label="y"):
    return fitted(forest() if model is None else model, (members[FEATURES], members[label]))


MEMBERS, NONMEMBERS = by_patient(visits())


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    return audit(folder, trained(MEMBERS), MEMBERS, NONMEMBERS, **OPTIONS)


def test_a_split_by_patient_is_a_leak_counted_in_people(result):
    summary = result.summary
    assert (summary["verdict"], summary["unit"]) == ("leak", "person")
    assert (summary["members"], summary["nonmembers"]) == (120, 120)
    assert summary["member_records"] == len(MEMBERS)
    assert sum(row["members"] for row in summary["by_class"]) == 120
    assert all(control["passed"] for control in summary["controls"].values())
