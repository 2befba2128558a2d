"""Each `miaudit audit` command that the docs show runs as written.

Those of the guides make their own files, and run in test_docs.py.
"""

from pathlib import Path

import pytest
import skops.io
from pages import PAGES, blocks, lines, words
from serving import served
from test_audit_endpoint import FILES, MODEL
from test_audit_scores import PAIRS, TARGET
from test_docs import GUIDES

from miaudit.cli.main import main

COMMANDS = [
    line
    for page in PAGES
    if page not in GUIDES
    for block in blocks(page, "sh")
    for line in lines(block)
    if line.startswith("miaudit audit ")
]


@pytest.fixture
def address(tmp_path, monkeypatch):
    """Writes the files that the docs name, and serves the model in place of HOST."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    skops.io.dump(MODEL, "m.skops")
    for name, frame in zip(("train.csv", "test.csv"), FILES, strict=True):
        frame.rename(columns={"y": "income"}).to_csv(name, index=False)
    Path("recipe.py").write_text("from test_audit_endpoint import train\n")
    Path("profiles/slurm").mkdir(parents=True)
    Path("profiles/slurm/config.yaml").write_text("cores: 1\n")  # its jobs run on this machine
    monkeypatch.setattr("miaudit.auditing.cluster.MOST_JOBS", 1)
    Path("refs").mkdir()
    for name, table in zip(
        ("target", *(f"refs/{i}" for i in range(4))), (TARGET, *PAIRS), strict=True
    ):
        table.to_parquet(f"{name}.parquet")
    with served(MODEL.predict_proba) as server:
        yield f"http://127.0.0.1:{server.server_port}"


@pytest.mark.parametrize("command", dict.fromkeys(COMMANDS))
def test_the_command_finds_the_leak(address, capsys, command):
    status = main(words(command.replace("https://HOST", address))[1:])
    assert status == (3 if "--fail-above" in command else 0)
    assert capsys.readouterr().out.startswith("Leak")
