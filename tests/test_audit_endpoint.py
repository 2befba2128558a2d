"""Audits of an endpoint, served on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from auditing import audit, by_row, fitted, forest, noisy
from serving import Handler, served

from miaudit import AuditError
from miaudit.models import mlflow_client

TOKEN = "a-secret-token"
FILES = [
    pd.DataFrame(x).add_prefix("x").assign(y=np.array(["a", "b"])[y]) for x, y in noisy(size=100)
]
MODEL = fitted(forest(), (FILES[0].drop(columns="y"), FILES[0]["y"]))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("MIAUDIT_TOKEN", TOKEN)
    monkeypatch.setattr(mlflow_client, "FIRST_WAIT_SECONDS", 0.001)
    with served(MODEL.predict_proba) as server:
        yield server


def run(folder, port, **options):
    usual = {"endpoint": f"http://127.0.0.1:{port}", "model_version": "1", "query_budget": 1_000}
    usual |= {"label": "y", "batch_size": 50, "rate": 1_000, "train": train}
    return audit(folder, None, *FILES, **usual | options)


def train(inputs, labels):
    return forest().fit(inputs, labels)


def test_an_endpoint_is_asked_once_under_each_version_and_its_token_reaches_no_file(
    tmp_path, server
):
    result, local = (
        run(tmp_path, server.server_port),
        audit(tmp_path / "local", MODEL, *FILES, label="y", train=train),
    )
    np.testing.assert_allclose(by_row(result)["lira_online"], by_row(local)["lira_online"])
    run(tmp_path, server.server_port, batch_size=7, seed=1)
    assert server.rows == 200
    run(tmp_path, server.server_port, model_version="2")
    assert server.rows == 400
    assert {header for _, header in server.calls} == {f"Bearer {TOKEN}"}
    assert not any(
        TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    )


@pytest.mark.parametrize(
    "answer",
    [
        lambda frame: MODEL.predict(frame).tolist(),
        lambda frame: (MODEL.predict(frame) == "b").astype(int).tolist(),
        lambda frame: [{"prediction": label} for label in MODEL.predict(frame)],
        lambda frame: MODEL.predict_proba(frame)[:, 1].tolist(),
        lambda frame: [{"b": b, "a": a} for a, b in MODEL.predict_proba(frame)],
    ],
)
def test_labels_and_probabilities_in_their_usual_shapes(tmp_path, server, answer):
    server.answer = answer
    result = run(tmp_path, server.server_port)
    assert result.summary["train_accuracy"] > 0.95
    assert result.verdict == "leak"
    assert server.rows <= 1_000


def test_a_small_budget_attacks_a_sample(tmp_path, server):
    summary = run(tmp_path, server.server_port, query_budget=120).summary
    assert server.rows == summary["members"] + summary["nonmembers"] == 120
    assert summary["references"]["training_size"] == 100


def test_requests_are_spaced(tmp_path, server):
    server.faults = [429]
    run(tmp_path, server.server_port, rate=10, attacks=["loss"])
    assert server.calls[-1][0] - server.calls[0][0] > 0.35


def test_retry_after_sets_the_wait_and_the_failure_is_logged(server, monkeypatch, caplog):
    def end_headers(handler, plain=Handler.end_headers):
        handler.send_header("Retry-After", "3600")
        plain(handler)

    monkeypatch.setattr(Handler, "end_headers", end_headers)
    monkeypatch.setattr(mlflow_client, "LONGEST_WAIT_SECONDS", 0.3)
    server.answer, server.faults = np.ravel, [429]
    client = mlflow_client.MlflowClient(f"http://127.0.0.1:{server.server_port}", 1_000, 5)
    with caplog.at_level("INFO", "miaudit"):
        assert client.predict('{"inputs": [[7]]}') == [7]
    assert server.calls[1][0] - server.calls[0][0] >= 0.3
    assert "status 429: 'Bearer [token]'" in caplog.text


def test_transient_faults_are_retried_and_an_outage_is_resumed_after(tmp_path, server):
    server.faults = [503, "hang up", None, "silence", 429, None, *[500] * 9]
    with pytest.raises(AuditError, match="5 times in a row") as caught:
        run(tmp_path, server.server_port, timeout=0.5)
    assert TOKEN not in str(caught.value)
    assert (len(server.calls), server.rows) == (11, 100)
    server.faults = []
    assert run(tmp_path, server.server_port).verdict == "leak"
    assert server.rows == 200


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (401, "MIAUDIT_TOKEN"),
        (307, "Redirects are not followed"),
        ("<html>", "not JSON"),
        ('{"predictions": [1]}', "one prediction for each"),
        (json.dumps({"predictions": [[np.nan, 1]] * 50}), "NaN"),
    ],
    ids=range(5),
)
def test_a_lasting_fault_stops_at_once_and_is_not_logged(tmp_path, server, fault, message):
    server.faults = [fault]
    with pytest.raises(AuditError, match=message):
        run(tmp_path, server.server_port)
    assert len(server.calls) == 1
    assert not list(tmp_path.rglob("queries.parquet"))


def batch_of(prediction):
    return json.dumps({"predictions": [prediction] * 50})


@pytest.mark.parametrize(
    "bad", [[0.2, 0.3, 0.5], "busy", 0.5, {"a": 0.5, "b": 0.5}, [-1, -1], [0, 0], [np.inf, 0], []]
)
def test_one_bad_batch_spoils_no_later_audit(tmp_path, server, bad):
    server.faults = [None, batch_of(bad)]
    with pytest.raises(AuditError, match="was not logged"):
        run(tmp_path, server.server_port, references=0, attacks=None)
    summary = run(tmp_path, server.server_port, references=0, attacks=None).summary
    assert (summary["train_accuracy"] > 0.95, server.rows) == (True, 200)


def test_a_bad_first_batch_gives_way_to_later_ones(tmp_path, server):
    server.faults = [batch_of("warming up")]
    with pytest.raises(AuditError, match="differ in layout"):
        run(tmp_path, server.server_port, references=0, attacks=None)
    for _ in range(2):
        summary = run(tmp_path, server.server_port, references=0, attacks=None).summary
        assert (summary["train_accuracy"] > 0.95, server.rows) == (True, 250)


def test_an_error_in_place_of_labels_is_not_logged(tmp_path, server):
    server.answer, server.faults = MODEL.predict, [None, batch_of("overloaded")]
    with pytest.raises(AuditError, match="none of its earlier labels"):
        run(tmp_path, server.server_port, references=0, attacks=None)


def test_an_ambiguous_prediction_is_settled_without_asking_again(tmp_path, server):
    server.answer = lambda frame: [
        {"label": label, "score": p, "risk_score": 1 / (1 + x**2)}
        for label, p, x in zip(
            MODEL.predict(frame), MODEL.predict_proba(frame)[:, 1], frame["x0"], strict=True
        )
    ]
    with pytest.raises(AuditError, match=r"score, risk_score.*--outputs"):
        run(tmp_path, server.server_port)
    assert run(tmp_path, server.server_port, outputs="score").summary["train_accuracy"] > 0.95
    assert server.rows == 200


@pytest.mark.parametrize("lacking", ["query_budget", "model_version"])
def test_nothing_is_sent_without_a_budget_and_a_version(tmp_path, server, lacking):
    with pytest.raises(AuditError, match=lacking.replace("_", "-")):
        run(tmp_path, server.server_port, **{lacking: None})
    assert not server.calls


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://model.invalid", "in the clear"),
        ("https://a:b@model.invalid", "credentials"),
        ("file:///m", "http"),
    ],
)
def test_an_address_is_checked_before_any_connection(monkeypatch, url, message):
    monkeypatch.setenv("MIAUDIT_TOKEN", TOKEN)
    with pytest.raises(AuditError, match=message):
        mlflow_client.MlflowClient(url, 1, 1)


SAVE_FOR_MLFLOW = """
import sys, mlflow.sklearn, pandas as pd
from sklearn.ensemble import RandomForestClassifier
inputs = pd.read_csv("members.csv")
model = RandomForestClassifier(30, random_state=0).fit(inputs.drop(columns="y"), inputs["y"])
mlflow.sklearn.save_model(
    model, "model", pyfunc_predict_fn=sys.argv[1], serialization_format="cloudpickle",
    pip_requirements=[], input_example=inputs.drop(columns="y")[:2],
)
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_against_mlflow_itself(tmp_path, method):
    """`make test-slow` installs MLflow apart, since it holds other packages back."""
    tools = Path(
        os.environ.get("MIAUDIT_MLFLOW") or shutil.which("mlflow") or pytest.skip("no mlflow")
    ).parent
    environment = os.environ | {
        "PATH": f"{tools}:{os.environ['PATH']}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    FILES[0].to_csv(tmp_path / "members.csv", index=False)
    subprocess.run(
        [tools / "python", "-c", SAVE_FOR_MLFLOW, method], cwd=tmp_path, env=environment, check=True
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = f"models serve -m model --env-manager local --host 127.0.0.1 --port {port}".split()
    with subprocess.Popen(
        [tools / "mlflow", *serve], cwd=tmp_path, env=environment, start_new_session=True
    ) as process:
        try:
            for _ in range(120):
                with suppress(requests.ConnectionError):
                    requests.get(f"http://127.0.0.1:{port}/ping", timeout=5)
                    break
                time.sleep(0.5)
            summary = run(tmp_path, port, train=None, attacks=None).summary
        finally:
            os.killpg(process.pid, signal.SIGTERM)
    assert (summary["verdict"], summary["labels_only"]) == ("leak", method == "predict")
