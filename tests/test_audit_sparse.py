"""Sparse inputs stay sparse."""

import numpy as np
import pytest
import torch
import xgboost
from auditing import audit, by_row
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.naive_bayes import MultinomialNB


def counts(width, kind=sparse.csr_matrix):
    rng = np.random.default_rng(0)
    rows, columns = np.arange(400).repeat(12), rng.integers(width, size=4_800)
    matrix = sparse.csr_matrix((np.ones(4_800, np.float32), (rows, columns)), (400, width))
    labels = rng.integers(2, size=400)
    return (kind(matrix[:200]), labels[:200]), (kind(matrix[200:]), labels[200:])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array])
def test_a_matrix_too_wide_to_be_made_dense(tmp_path, kind):
    files = counts(2**20, kind)
    model = MultinomialNB().fit(*files[0])

    def labeller(model):
        return lambda rows: model.predict(rows) if sparse.issparse(rows) else None

    assert audit(tmp_path, model, *files, attacks=None).summary["auc"] > 0.95
    train = lambda inputs, labels: labeller(MultinomialNB().fit(inputs, labels))  # noqa: E731
    assert audit(tmp_path, labeller(model), *files, train=train).summary["views"] > 1


@pytest.mark.parametrize("native", [False, True])
def test_xgboost_is_asked_with_the_values_that_it_took_for_missing(tmp_path, native):
    files = counts(60)
    model = xgboost.XGBClassifier(n_estimators=10).fit(*files[0])
    result = audit(tmp_path, model.get_booster() if native else model, *files)
    expected = model.predict_proba(files[0][0])[np.arange(200), files[0][1]]
    np.testing.assert_allclose(np.exp(by_row(result)["loss"][:200]), expected, atol=1e-5)


def test_a_model_that_takes_no_sparse_matrix_gets_a_dense_one(tmp_path):
    files = counts(60)
    dense = [(inputs.toarray(), labels) for inputs, labels in files]
    for model in (
        HistGradientBoostingClassifier(max_iter=5).fit(*dense[0]),
        torch.nn.Linear(60, 2),
    ):
        losses = [by_row(audit(tmp_path, model, *each))["loss"] for each in (files, dense)]
        np.testing.assert_allclose(*losses, atol=1e-6)


def test_a_repeated_record_is_found(tmp_path):
    members, (inputs, labels) = counts(500)
    nonmembers = sparse.vstack([inputs, members[0][:3]]), np.r_[labels, members[1][:3]]
    result = audit(tmp_path, MultinomialNB().fit(*members), members, nonmembers)
    assert result.summary["set_aside"] == {"in both files": 6}
