"""Audits of score tables alone."""

import numpy as np
import pandas as pd
import pytest
from auditing import audit
from scipy.special import softmax

from miaudit import AuditError

RECORDS, CANDIDATES = 900, 300
DIFFICULTY = np.random.default_rng(0).normal(0, 3, RECORDS)
EVERYONE = np.arange(RECORDS)


def table(seed, member, count=CANDIDATES):
    """Membership shows only against the record's difficulty."""
    record, view = np.divmod(np.arange(2 * count), 2)
    margins = (DIFFICULTY + 2 * member)[record] + np.random.default_rng(seed).normal(
        0, 0.5, 2 * count
    )
    logits = margins[:, None] * (record[:, None] % 3 == np.arange(3))
    columns = {"record": record, "view": view, "label": record % 3, "member": member[record]}
    return pd.DataFrame(columns | {"logits": list(logits.astype(np.float32))})


def half(seed, low=0, high=CANDIDATES):
    return (
        (np.random.default_rng(seed).random(RECORDS) < 0.5) & (low <= EVERYONE) & (high > EVERYONE)
    )


TARGET = table(0, half(99))
PAIRS = [table(1 + i, half(i % 2 + 1) ^ (i > 1)) for i in range(4)]
OFFLINE = [
    table(5, half(5, 300, 600), RECORDS),
    *(table(i, half(i, 600, 900), RECORDS) for i in (6, 7)),
]
ANY = {"loss", "watson", "lira_offline", "rmia"}


def run(folder, target, references, attacks=None):
    paths = [folder / f"{i}.parquet" for i in range(1 + len(references))]
    for path, frame in zip(paths, [target, *references], strict=True):
        frame.to_parquet(path)
    return audit(folder, scores=paths[0], reference_scores=paths[1:], attacks=attacks)


@pytest.mark.parametrize(
    ("references", "attacks"),
    [
        ([], {"loss"}),
        (PAIRS, {*ANY, "lira_online", "rotation_online"}),
        ([*PAIRS, table(9, half(9))], {*ANY, "lira_online", "rotation_online"}),
        ([table(i, half(i)) for i in range(1, 7)], {*ANY, "lira_online"}),
        ([table(i, half(i)) for i in range(1, 4)], ANY),
        (PAIRS[:1], ANY),
        ([table(1, EVERYONE < CANDIDATES)], {"loss"}),
        ([*OFFLINE, PAIRS[0]], {*ANY, "rapid", "rotation_offline"}),
        (OFFLINE, {*ANY, "rapid", "rotation_offline"}),
        ([each[: 2 * CANDIDATES] for each in OFFLINE], ANY),
    ],
)
def test_the_attacks_follow_from_the_tables(tmp_path, references, attacks):
    result = run(tmp_path, TARGET, references)
    assert set(result.metrics["attack"]) == attacks
    assert result.verdict == "leak"
    assert result.summary["auc"] > (0.95 if len(attacks) > 1 else 0.6)


def test_rows_columns_and_ids_may_be_written_in_other_ways(tmp_path):
    def rewritten(frame):
        chances = list(softmax(np.stack(frame["logits"]).astype(float), axis=1))
        frame = frame.assign(
            record=frame["record"].map("r{:03d}".format), member=frame["member"] * 1
        )
        frame = frame.drop(columns="logits").assign(probabilities=chances)
        return frame.sample(frac=1, random_state=0).rename(columns=str.title)

    first = run(tmp_path, TARGET, PAIRS, ["lira_online"])
    second = run(tmp_path, rewritten(TARGET), list(map(rewritten, PAIRS[::-1])), ["lira_online"])
    np.testing.assert_allclose(
        first.records["lira_online"], second.records["lira_online"], atol=1e-3
    )


def test_the_targets_membership_reaches_no_attack(tmp_path):
    other = TARGET.assign(member=half(8)[TARGET["record"]])
    first, second = (run(tmp_path, each, PAIRS) for each in (TARGET, other))
    names = ["row", *first.metrics["attack"]]
    pd.testing.assert_frame_equal(first.records[names], second.records[names])
    assert first.attack == second.attack
    assert second.summary["auc"] < 0.6


@pytest.mark.parametrize(
    ("target", "references", "message"),
    [
        (TARGET.drop(columns="member"), [], "unknown column 'member'"),
        (TARGET[1:], [], "exactly one row for each view"),
        (TARGET.assign(view=0), [], "exactly one row for each view"),
        (TARGET.assign(label=TARGET["label"] + 1), [], "from 0"),
        (TARGET.assign(member=TARGET["view"] == 0), [], "differs between the views"),
        (TARGET.assign(logits=[[np.nan, 0, 0]] * 600), [], "NaN"),
        (TARGET.assign(logits=[[0.0] * (2 + i % 2) for i in range(600)]), [], "one length"),
        (TARGET, [PAIRS[0][:-2]], "lacks 1 of the records"),
        (TARGET, [PAIRS[0].query("view == 0")], "views, classes"),
        (TARGET, [PAIRS[0].assign(label=0)], "other labels"),
        (TARGET, [TARGET], "the target is no reference"),
        (TARGET, [*PAIRS, PAIRS[0]], "once"),
    ],
)
def test_a_bad_table_gets_a_message(tmp_path, target, references, message):
    with pytest.raises(AuditError, match=message):
        run(tmp_path, target, references)


def test_an_attack_that_the_tables_do_not_allow_is_refused(tmp_path):
    with pytest.raises(AuditError, match="lira_online needs references that trained on"):
        run(tmp_path, TARGET, OFFLINE, ["lira_online"])
    with pytest.raises(AuditError, match="complementary pairs"):
        run(tmp_path, TARGET, PAIRS[:2], ["lira_online"])
