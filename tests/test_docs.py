"""The docs' examples work as written."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, config_of, plan_of, tiny
from pages import PAGES, blocks, file_name, lines, own_overlay, words

from miaudit.attacks.registry import ATTACKS
from miaudit.cli.main import main
from miaudit.pipeline.direct import run
from miaudit.pipeline.overlay import load_config
from miaudit.pipeline.plan import Plan

# To have a page's examples run, add a line here.
GUIDES = [
    ROOT / "docs/audit.md",
    ROOT / "docs/studies.md",
]


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    """A block that starts with `# NAME.py` or `# NAME.yaml` is saved as that file.

    The other Python blocks share one namespace. A `miaudit audit` command has to exit with 0, or
    as its comment `# exits with N` says. test_commands.py has the commands that need a checkout.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # the test processes already fill the cores
    shutil.copy(ROOT / "config.yaml", tmp_path)
    namespace = {"__name__": "__main__"}
    for language, block in blocks(page, "(python|yaml|sh)"):
        if name := file_name(block):
            Path(name).write_text(block, "utf-8")
        elif language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        elif language == "sh":
            for command in lines(block):
                run_command(page, command)


def run_command(page, command):
    if command.startswith("miaudit audit "):
        status = re.search(r"# exits with (\d)", command)
        assert main(words(command)[1:]) == (int(status[1]) if status else 0), command
    elif overlay := own_overlay(page, command):
        # Snakemake starts an interpreter for each job, so it only plans, and the jobs run here.
        planned = [sys.executable, "-m", *words(command), "--dry-run", "-s", ROOT / "Snakefile"]
        done = subprocess.run(planned, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        config = load_config(Path("config.yaml"), yaml.safe_load(Path(overlay).read_text("utf-8")))
        assert run(Plan(config))["auc"].notna().all(), command


@pytest.mark.parametrize(
    "text", [text for page in PAGES if page not in GUIDES for text in blocks(page, "yaml")]
)
def test_each_config_example_is_valid(text):
    assert config_of(yaml.safe_load(text)).selected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_configs_exist(page):
    text = page.read_text("utf-8")
    paths = [page.parent / link for link in re.findall(r"\]\(([\w./-]+)(?:#.*?)?\)", text)]
    paths += [ROOT / name for name in re.findall(r"\b(?:configs|benchmarks)/[\w-]+\.\w+", text)]
    assert [path for path in paths if not path.exists()] == []


def test_every_overlay_is_listed():
    configs = (ROOT / "docs/config.md").read_text("utf-8")
    assert [path for path in ROOT.glob("configs/*") if f"`{path.name}`" not in configs] == []


def test_the_example_of_a_new_attack_runs(tmp_path, monkeypatch):
    (tmp_path / "lead.py").write_text(blocks(ROOT / "docs/attacks.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(ATTACKS, "lead", "lead:Lead")
    overlay = tiny(attacks=["lead"], recipe={"epochs": 30}, settings={"lead": {"quantile": 0.5}})
    row = run(plan_of(tmp_path, overlay)).iloc[0]
    assert (row["models_trained"], row["auc"] > 0.55) == (2, True)
