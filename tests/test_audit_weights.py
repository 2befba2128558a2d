"""References train with the sample weights, and the weights never tell a record's file."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from auditing import audit, by_row, noisy
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from miaudit import AuditError
from miaudit.models.opening import open_model

MEMBERS, OTHERS = noisy(size=200)
WEIGHTS, OTHER_WEIGHTS = (np.exp(inputs[:, 0]) for inputs, _ in (MEMBERS, OTHERS))
MODEL = LogisticRegression().fit(*MEMBERS, WEIGHTS)


def recording(calls):
    def train(inputs, labels, sample_weight):
        calls.append((inputs, labels, sample_weight))
        return LogisticRegression().fit(inputs, labels, sample_weight)

    return train


@pytest.mark.parametrize(
    "fit",
    [
        lambda x, y, w: Ridge().fit(x, y, w),
        lambda x, y, w: make_pipeline(StandardScaler(), make_pipeline(LogisticRegression())).fit(
            x, y, pipeline__logisticregression__sample_weight=w
        ),
        lambda x, y, w: xgboost.XGBClassifier(n_estimators=3).fit(x, y, sample_weight=w),
        lambda x, y, w: xgboost.train({"max_depth": 2}, xgboost.DMatrix(x, y, weight=w), 3),
        lambda x, y, w: lightgbm.train({"verbosity": -1}, lightgbm.Dataset(x, y, weight=w), 3),
    ],
)
def test_a_recipe_repeats_its_weighted_model(fit):
    model = open_model(fit(*MEMBERS, WEIGHTS))
    recipe, wanted = model.training_function(), model.predict(OTHERS[0])
    assert recipe.takes_weights
    again = recipe.train(*MEMBERS, 0, weights=WEIGHTS).predict(OTHERS[0])
    np.testing.assert_allclose(again, wanted, atol=1e-5)
    assert not np.allclose(recipe.train(*MEMBERS, 0).predict(OTHERS[0]), wanted, atol=1e-2)


def test_a_column_of_weights_stays_with_its_records_and_is_no_feature(tmp_path):
    paths, calls = [tmp_path / "in.csv", tmp_path / "out.csv"], []
    for path, (inputs, labels) in zip(paths, (MEMBERS, OTHERS), strict=True):
        frame = pd.DataFrame(inputs).add_prefix("x").assign(y=labels, W=np.exp(inputs[:, 0]))
        frame.to_csv(path, index=False)
    result = audit(tmp_path, MODEL, *paths, label="y", weight="w", train=recording(calls))
    assert result.verdict != "confounded"
    assert len(calls) == 4
    for inputs, _, weights in calls:
        assert inputs.shape[1] == 8
        np.testing.assert_allclose(weights, np.exp(inputs[:, 0]))


def test_other_weights_train_other_references(tmp_path):
    def scores(power):
        sources = (*MEMBERS, WEIGHTS**power), (*OTHERS, OTHER_WEIGHTS**power)
        return by_row(audit(tmp_path, MODEL, *sources))["lira_online"]

    assert not np.allclose(scores(1), scores(2))


@pytest.mark.parametrize(
    "others", [OTHERS, (*OTHERS, compute_sample_weight("balanced", OTHERS[1]))]
)
def test_class_weights_are_the_members_for_everyone(tmp_path, others):
    weights, calls = compute_sample_weight("balanced", MEMBERS[1]), []
    audit(tmp_path, MODEL, (*MEMBERS, weights), others, train=recording(calls))
    pairs = {pair for _, labels, own in calls for pair in zip(labels, own, strict=True)}
    assert pairs == set(zip(MEMBERS[1], weights, strict=True))


def test_weights_that_tell_the_file_confound_the_audit(tmp_path):
    result = audit(tmp_path, MODEL, (*MEMBERS, WEIGHTS), (*OTHERS, np.ones(200)))
    assert result.verdict == "confounded"
    assert "the sample weights" in str(result)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nonmembers": OTHERS}, "Record 1 of the nonmembers has no sample weight"),
        ({"population": noisy(1)[0]}, "of the population has no sample weight"),
        ({"members": MEMBERS}, "members have no sample weights"),
        ({"members": MEMBERS, "nonmembers": OTHERS, "weight": "w"}, "in a column 'w'"),
        ({"members": (*MEMBERS, -WEIGHTS)}, "0 or more"),
        ({"members": (*MEMBERS, WEIGHTS[1:])}, r"200 records, and sample weights of shape \(199"),
        ({"model": KNeighborsClassifier().fit(*MEMBERS)}, "KNeighborsClassifier.* cannot train"),
        ({"model": MODEL.predict_proba}, "substitutes.* cannot train"),
        ({"train": lambda inputs, labels: MODEL}, "parameter `sample_weight`"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(tmp_path, changes, message):
    given = {"members": (*MEMBERS, WEIGHTS), "nonmembers": (*OTHERS, OTHER_WEIGHTS)}
    with pytest.raises(AuditError, match=message):
        audit(tmp_path, **{"model": MODEL} | given | changes)
