import json

import pytest

from miaudit.errors import AuditError
from miaudit.store import code
from miaudit.store.code import code_digest
from miaudit.store.entries import Store
from miaudit.store.files import atomic
from miaudit.store.keys import make_key


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    with store.create("models", "k") as entry:
        (entry.folder / "file").write_text("weights")
    return store


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "file").write_text("old")

    def write_and_fail():
        with atomic(tmp_path / "file") as scratch:
            scratch.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_and_fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failed_entry_leaves_nothing(store):
    with pytest.raises(OSError, match="disk full"), store.create("models", "other"):
        raise OSError("disk full")
    assert [path.name for path in (store.root / "models").iterdir()] == ["k"]


@pytest.mark.parametrize("damage", ["weighs!", "wei"], ids=["altered", "truncated"])
def test_a_damaged_entry_is_never_read_and_can_be_made_again(store, damage):
    (store.folder("models", "k") / "file").write_text(damage)
    with pytest.raises(AuditError, match="Run again"):
        store.file("models", "k", "file")
    assert not store.has("models", "k")
    with store.create("models", "k") as entry:
        (entry.folder / "file").write_text("weights")
    assert store.file("models", "k", "file").read_text() == "weights"


def test_an_entry_from_a_later_release_is_refused_and_kept(store):
    manifest = store.folder("models", "k") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(AuditError, match="format version 99"):
        store.has("models", "k")


def test_keys_ignore_the_order_of_a_mapping_but_not_of_values():
    assert make_key({"a": 1, "b": 2}) == make_key({"b": 2, "a": 1}) != make_key({"a": 2, "b": 1})


def test_a_users_code_is_followed_into_its_helpers(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for version, helper in enumerate(["WIDTH = 8", '"""Doc."""\nWIDTH = (8)  # wide', "WIDTH = 9"]):
        (tmp_path / f"v{version}").mkdir()
        monkeypatch.syspath_prepend(tmp_path / f"v{version}")
        (tmp_path / f"v{version}/own_net.py").write_text(
            "import torch\nfrom own_helper import WIDTH"
        )
        (tmp_path / f"v{version}/own_helper.py").write_text(helper)
        for cached in ("code_digest", "code_sources", "_source_file", "_parse"):
            getattr(code, cached).cache_clear()
        digests.append(code_digest("own_net"))
    assert digests[0] == digests[1] != digests[2]
