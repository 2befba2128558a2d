"""What users stored in format 1 has to open in every release. Never regenerate tests/format1."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import ROOT, config_of

from miaudit.config.audit import AuditSettings
from miaudit.data.catalog import CATALOG
from miaudit.data.published.digits import read_digits
from miaudit.extraction.domain import Domain
from miaudit.extraction.log import QueryLog
from miaudit.models.endpoint import Endpoint
from miaudit.models.mlflow_client import MlflowClient
from miaudit.signals.table import load_table
from miaudit.store.entries import Store
from miaudit.training.build import build_feed
from miaudit.training.entries import load_array
from miaudit.training.feed import make_picks
from miaudit.training.predict import predict
from miaudit.training.saved import load_model

CPU = torch.device("cpu")
DIGITS = read_digits(CATALOG["digits"].files_without_checksum("digits", ROOT))


@pytest.fixture
def store(tmp_path):
    return Store(shutil.copytree(ROOT / "tests/format1", tmp_path / "store"))


def test_the_config(store):
    study = config_of(yaml.safe_load((store.root / "config.yaml").read_text())).studies["kept"]
    assert (study.recipe.network.hidden, study.attack("lomime").budgets) == ((4,), (8,))


def test_the_model_still_gives_its_score_table(store):
    model, table = load_model(store, "shadow", CPU), load_table(store, "shadow")
    logits = predict(
        model.network, build_feed(DIGITS, model.recipe, None, CPU), make_picks(table.records)
    )
    np.testing.assert_allclose(logits, table.values[:, 0], atol=1e-4)
    np.testing.assert_array_equal(table.labels, DIGITS.labels[table.records])
    assert set(table.records[table.member]) == set(load_array(store, "shadow", "rows"))


def test_the_query_log(store):
    domain = Domain.of(DIGITS)
    log = QueryLog(store, "target", domain, 100)
    known = set(map(tuple, DIGITS.flat(np.arange(len(DIGITS.labels)))))
    assert len(log.labels) == len(known & set(map(tuple, domain.unpack(log.packed)))) == 8


def test_an_endpoints_log_answers_without_a_request(monkeypatch):
    monkeypatch.setattr(MlflowClient, "predict", lambda *_: pytest.fail("it asked again"))
    settings = AuditSettings(endpoint="https://model.invalid", model_version="1", query_budget=2)
    endpoint = Endpoint(settings, Store(Path(__file__).with_name("format1") / "endpoint"))
    records = pd.DataFrame({"age": [30, 41], "pay": [1.5, None], "town": ["Köln", "Ulm"]})
    assert endpoint.predict(records).tolist() == [[0.25, 0.75], [1, 0]]
