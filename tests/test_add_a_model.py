"""The example of docs/add-a-model.md works as written."""

import re

import numpy as np
import pytest
from auditing import audit, by_row
from helpers import ROOT
from scipy.interpolate import RBFInterpolator

from miaudit import AuditError
from miaudit.models.opening import open_model
from miaudit.models.registry import KINDS, Kind


def test_the_example_of_a_new_kind_is_audited_live_and_from_its_file(tmp_path, monkeypatch):
    page = (ROOT / "docs/add-a-model.md").read_text("utf-8")
    module, line = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "rbf.py").write_text(module)
    monkeypatch.syspath_prepend(tmp_path)
    ((package, kind),) = eval("{" + line.replace("miaudit.models.", "") + "}").items()
    monkeypatch.setitem(KINDS, package, kind)

    rng = np.random.default_rng(0)
    members, nonmembers = ((rng.normal(size=(150, 4)), rng.normal(size=150)) for _ in range(2))
    np.savez(tmp_path / "m.npz", inputs=members[0], labels=members[1], smoothing=0.5)
    live = audit(tmp_path / "live", RBFInterpolator(*members, smoothing=0.5), members, nonmembers)
    saved = audit(tmp_path, tmp_path / "m.npz", members, nonmembers)
    assert (saved.verdict, saved.summary["references"]["recipe"]) == ("leak", "RBF interpolators")
    np.testing.assert_allclose(by_row(saved)["lira_online"], by_row(live)["lira_online"])


def test_a_kind_whose_library_is_missing_names_the_packages_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "absent", Kind("not_installed:Model", ".absent", extra="onnx"))
    (tmp_path / "m.absent").write_text("a model")
    with pytest.raises(AuditError, match=r"needs not_installed.*pip install.*onnxruntime"):
        open_model(tmp_path / "m.absent")


def test_an_unknown_format_gets_the_list_of_known_ones(tmp_path):
    (tmp_path / "m.txt").write_text("a model")
    with pytest.raises(AuditError, match=r"no format.*xgboost's own file.*\.skops, \.onnx"):
        open_model(tmp_path / "m.txt")
