"""The docs' examples work as written."""

import re

import pytest
import yaml
from helpers import ROOT, config_of, plan_of, tiny

from miaudit.attacks.registry import ATTACKS
from miaudit.pipeline.direct import run

PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "yaml")])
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
