"""Named data sets in their published layouts, downloads, images and splits."""

import hashlib
import io
import json
import pickle
import subprocess
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pkgutil import resolve_name

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import plan_of, png, run_stages, specs_of, tiny, write_images
from scipy.io import savemat

from miaudit.data.catalog import CATALOG, Download
from miaudit.data.dataset import load_dataset
from miaudit.data.download import fetch
from miaudit.data.images import read_images
from miaudit.data.membership import load_membership
from miaudit.data.splits import load_split
from miaudit.errors import AuditError
from miaudit.progress import Progress
from miaudit.specs import DataSpec, ModelSpec, SplitSpec
from miaudit.store.files import checksum
from miaudit.training.roles import training_rows

PHOTOS = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)


def tarball(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return [path]


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return [path]


def read(name, paths):
    dataset = resolve_name(CATALOG[name].reader)(paths)
    assert dataset.modality == CATALOG[name].modality
    return dataset


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("location", {"bangkok": b'"2",0,1\n"10",1,1\n"1",1,0\n'}),
        ("purchase", {"dataset_purchase": b"2,0,1\n100,1,1\n1,1,0\n"}),
        ("texas", {"texas/100/feats": b"0,1\n1,1\n1,0\n", "texas/100/labels": b"2\n100\n1\n"}),
    ],
)
def test_tables_of_bits(tmp_path, name, members):
    dataset = read(name, tarball(tmp_path / "set.tgz", members))
    assert dataset.inputs.tolist() == [[0, 1], [1, 1], [1, 0]]
    assert dataset.labels.tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("name", "files", "labels"),
    [
        (
            "cifar10",
            ["cifar-10-batches-py/data_batch_1", "cifar-10-batches-py/test_batch"],
            "labels",
        ),
        ("cifar100", ["cifar-100-python/test", "cifar-100-python/train"], "fine_labels"),
    ],
)
def test_cifar(tmp_path, name, files, labels):
    planes = PHOTOS.transpose(0, 3, 1, 2).reshape(2, 2, -1)
    batches = [{"data": planes[i], labels: [1 - i, 2], "coarse_labels": [0, 0]} for i in (0, 1)]
    # As Python 2 and its NumPy wrote them.
    members = {
        file: pickle.dumps(batch, 3).replace(b"numpy._core", b"numpy.core")
        for file, batch in zip(files, batches, strict=True)
    }
    dataset = read(name, tarball(tmp_path / "set.tar.gz", members | {"x/batches.meta": b""}))
    np.testing.assert_array_equal(dataset.inputs, PHOTOS)
    assert dataset.labels.tolist() == [1, 2, 0, 2]


def test_cifars_pickles_can_build_only_arrays(tmp_path):
    with pytest.raises(pickle.UnpicklingError, match="no place"):
        read("cifar10", tarball(tmp_path / "set.tar.gz", {"x/test_batch": pickle.dumps(print)}))


def test_cinic_and_its_imagenet_part(tmp_path):
    members = {
        "valid/truck/n03345487_1.png": png(PHOTOS[2, :, :, 0]),
        "test/airplane/cifar10-test-3.png": png(PHOTOS[0]),
        "train/airplane/n02690373_7.png": png(PHOTOS[1]),
        "README.md": b"",
    }
    paths = tarball(tmp_path / "CINIC-10.tar.gz", members)
    whole, part = read("cinic10", paths), read("cinic10_imagenet", paths)
    np.testing.assert_array_equal(whole.inputs, [*PHOTOS[:2], PHOTOS[2, :, :, :1].repeat(3, 2)])
    np.testing.assert_array_equal(part.inputs, whole.inputs[1:])
    assert (whole.labels.tolist(), whole.class_names) == ([0, 0, 1], ("0", "1"))


def test_svhn(tmp_path):
    paths = [tmp_path / download.name for download in CATALOG["svhn"].downloads]
    for path, photos, digits in zip(paths, np.split(PHOTOS, 2), ([10, 1], [2, 10]), strict=True):
        savemat(path, {"X": photos.transpose(1, 2, 3, 0), "y": np.array(digits)[:, None]})
    dataset = read("svhn", paths)
    np.testing.assert_array_equal(dataset.inputs, PHOTOS)
    assert dataset.labels.tolist() == [0, 1, 2, 0]


def test_cola(tmp_path):
    members = {
        "cola_public/raw/in_domain_train.tsv": 'ab01\t1\t\t"Go," she said.\n',
        "cola_public/raw/in_domain_dev.tsv": "ab01\t0\t*\tSaid go she.\n",
        "cola_public/raw/out_of_domain_dev.tsv": "cd02\t1\t\tLeft out.\n",
    }
    dataset = read("cola", zipped(tmp_path / "cola.zip", members))
    assert dataset.inputs.tolist() == [['"Go," she said.'], ["Said go she."]]
    assert dataset.labels.tolist() == [1, 0]


def test_mrpc(tmp_path):
    paths = [tmp_path / download.name for download in CATALOG["mrpc"].downloads]
    for path, line in zip(paths, ['1\t7\t8\t" Open\tShut', "0\t5\t6\tUp\tDown"], strict=True):
        path.write_bytes(
            f"\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\r\n{line}\r\n".encode()
        )
    dataset = read("mrpc", paths)
    assert dataset.inputs.tolist() == [['" Open', "Shut"], ["Up", "Down"]]
    assert dataset.labels.tolist() == [1, 0]


def test_cb_zipped_or_unpacked(tmp_path):
    files = {
        f"{part}.jsonl": json.dumps({"premise": part, "hypothesis": "so"} | label)
        for part, label in (
            ("train", {"label": "neutral"}),
            ("val", {"label": "entailment"}),
            ("test", {}),
        )
    }
    (tmp_path / "cb").mkdir()
    for name, line in files.items():
        (tmp_path / "cb" / name).write_text(line)
    archive = zipped(tmp_path / "CB.zip", {f"CB/{name}": line for name, line in files.items()})
    for paths in (archive, CATALOG["cb"].files_without_checksum("cb", tmp_path)):
        dataset = read("cb", paths)
        assert dataset.inputs.tolist() == [["train", "so"], ["val", "so"]]
        assert dataset.labels.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "shape"),
    [("mnist5k", (5000, 28, 28, 1)), ("mnist8", (5000, 8, 8, 1)), ("digits", (1797, 8, 8, 1))],
)
def test_the_digits_that_come_with_the_install(tmp_path, name, shape):
    dataset = read(name, CATALOG[name].files_without_checksum(name, tmp_path))
    assert (dataset.inputs.shape, dataset.inputs.max(), len(dataset.class_names)) == (
        shape,
        255,
        10,
    )


@pytest.fixture
def server(tmp_path):
    """Serves a folder on loopback."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{running.server_port}", running
        running.shutdown()


def test_a_named_set_is_downloaded_once(tmp_path, server, monkeypatch):
    folder, url, _ = server
    (path,) = tarball(folder / "dataset_location.tgz", {"bangkok": b'"1",0\n"2",1\n'})
    download = Download(f"{url}/{path.name}", f"sha256:{checksum(path)}")
    monkeypatch.setitem(CATALOG, "location", replace(CATALOG["location"], downloads=(download,)))
    plan = plan_of(tmp_path, tiny(dataset="location"))
    run_stages(plan, "load")
    assert load_dataset(plan.store, [specs_of(plan, DataSpec)[0].key]).labels.tolist() == [0, 1]
    path.unlink()
    assert fetch(download, tmp_path / "data/location") == tmp_path / "data/location" / path.name


def test_without_mlxtend_the_digits_are_downloaded_under_the_same_key(
    tmp_path, server, monkeypatch
):
    folder, url, _ = server
    published = CATALOG["mnist5k"]
    (installed,) = published.files_without_checksum("mnist5k", tmp_path)
    (folder / installed.name).write_bytes(installed.read_bytes())
    key = specs_of(plan_of(tmp_path, tiny(dataset="mnist5k")), DataSpec)[0].key
    download = replace(published.downloads[0], url=f"{url}/{installed.name}")
    absent = replace(published, downloads=(download,), installed="not_installed/file")
    monkeypatch.setitem(CATALOG, "mnist5k", absent)
    plan = plan_of(tmp_path, tiny(dataset="mnist5k"))
    run_stages(plan, "load")
    assert len(load_dataset(plan.store, [key]).labels) == 5000
    copy = tmp_path / "data/mnist5k" / installed.name
    assert copy.stat().st_mode == (folder / installed.name).stat().st_mode


def test_a_failed_download_is_tried_again(tmp_path, server, monkeypatch):
    folder, url, _ = server
    # The file appears during the pause between two attempts.
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: (folder / "set.zip").write_bytes(b"all"))
    download = Download(f"{url}/set.zip", f"md5:{hashlib.md5(b'all').hexdigest()}")
    assert fetch(download, tmp_path / "to").read_bytes() == b"all"


@pytest.mark.parametrize(("level", "lines"), [("INFO", 1), ("WARNING", 0)])
def test_progress_is_logged_as_plain_lines(caplog, capfd, level, lines):
    caplog.set_level(level, "miaudit")
    progress = Progress("Training", 6, every=0)
    progress.skip(2)
    progress.advance()
    progress.advance(3)
    progress.close()
    assert caplog.messages == ["Training: 25%, about 00:00 left"] * lines
    assert capfd.readouterr() == ("", "")


def test_a_damaged_download_leaves_nothing(tmp_path, server):
    folder, url, _ = server
    (folder / "set.zip").write_bytes(b"half")
    with pytest.raises(AuditError, match="damaged"):
        fetch(
            Download(f"{url}/set.zip", f"md5:{hashlib.md5(b'whole').hexdigest()}"), tmp_path / "to"
        )
    assert not list((tmp_path / "to").iterdir())


def test_without_a_network_the_error_says_which_file_to_put_where(tmp_path, server, monkeypatch):
    monkeypatch.setattr("miaudit.data.download.RETRIES", 0)
    _, url, running = server
    running.shutdown()
    running.server_close()
    with pytest.raises(AuditError, match=f"{url}/set.zip .* put it at {tmp_path}/set.zip"):
        fetch(Download(f"{url}/set.zip", "md5:0"), tmp_path)


def test_a_wrong_local_copy_is_refused_and_kept(tmp_path, server):
    (tmp_path / "set.zip").write_bytes(b"mine")
    with pytest.raises(AuditError, match="not the published file"):
        fetch(Download(f"{server[1]}/set.zip", "md5:0"), tmp_path)
    assert (tmp_path / "set.zip").read_bytes() == b"mine"


def test_the_git_checksum_is_gits(tmp_path):
    (path := tmp_path / "file").write_bytes(b"some bytes")
    assert (
        checksum(path, "git")
        == subprocess.check_output(["git", "hash-object", path], text=True).strip()
    )


def test_parquet_images_stand_in_for_a_named_set(tmp_path):
    write_images(tmp_path / "data/cifar10/b.parquet", [PHOTOS[2, :, :, 0]], ["cat"])
    write_images(tmp_path / "data/cifar10/a.parquet", PHOTOS[:2], ["dog", "cat"])
    plan = plan_of(tmp_path, tiny(dataset="cifar10"))
    run_stages(plan, "load")
    dataset = load_dataset(plan.store, [specs_of(plan, DataSpec)[0].key])
    np.testing.assert_array_equal(dataset.inputs, [*PHOTOS[:2], PHOTOS[2, :, :, :1].repeat(3, 2)])
    assert dataset.labels.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"img": [png(PHOTOS[0]), png(PHOTOS[0, :8])], "label": [0, 1]},
            "row 1: the image is 32×8",
        ),
        ({"img": [png(PHOTOS[0]), b"text"], "label": [0, 1]}, "row 1: there is no readable image"),
        ({"img": [png(PHOTOS[0])] * 2, "label": [0, None]}, "have no 'label'"),
        ({"img": [png(PHOTOS[0])] * 3, "label": [0, 1, -1]}, "unlabelled"),
        ({"img": [png(PHOTOS[0])], "labels": [0]}, "nearest valid one is 'labels'"),
        ({"file": ["a.png"], "label": [0]}, "one column of encoded images"),
        ({"img": [png(PHOTOS[0, :, :, 0].astype(np.uint16))], "label": [0]}, "8 bits"),
    ],
)
def test_bad_images_get_a_message(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "images.parquet")
    with pytest.raises(AuditError, match=message):
        read_images([tmp_path / "images.parquet"])


def split_of(folder, images, other=None, **split):
    datasets = {"own": {"kind": "images", "path": write_images(folder / "own.parquet", *images)}}
    if other:
        datasets["other"] = {
            "kind": "images",
            "path": write_images(folder / "other.parquet", *other),
        }
    overlay = tiny(
        {"datasets": datasets},
        dataset="own",
        attacker_dataset=other and "other",
        split={"size": None} | split,
    )
    plan = plan_of(folder, overlay)
    run_stages(plan, "load", "split")
    key = specs_of(plan, SplitSpec)[0].key
    return (
        {name: rows for name, rows in load_split(plan.store, key).pools.items() if len(rows)},
        load_membership(plan.store, key),
        plan.store.facts("splits", key),
    )


def numbered(values):
    """An image for each value, so that equal values are duplicates."""
    values = np.array(values)
    return np.stack([values // 256, values % 256], 1).astype(np.uint8)[:, None], values % 2


def test_pools_are_disjoint_thirds_and_order_does_not_tell_membership(tmp_path):
    pools, member, _ = split_of(tmp_path, numbered(range(1203)))
    assert [len(pool) for pool in pools.values()] == [400] * 3
    assert len(np.unique(list(pools.values()))) == 1200
    assert member.sum() == 200
    assert (
        max(abs(np.corrcoef(member, x)[0, 1]) for x in (np.arange(400), pools["candidates"])) < 0.15
    )


@pytest.mark.parametrize(("duplicates", "size"), [("drop", 10), ("keep", 15)])
def test_duplicates_are_counted_and_by_default_left_out(tmp_path, caplog, duplicates, size):
    pools, _, facts = split_of(tmp_path, numbered([*range(60), *range(30)]), duplicates=duplicates)
    assert (facts["size"], facts["duplicates"]) == (size, 30)
    assert (np.max(list(pools.values())) < 60) == (duplicates == "drop")
    assert "30 records repeat" in caplog.text


def test_the_attackers_data_never_repeats_the_targets(tmp_path):
    pools, _, _ = split_of(tmp_path, numbered(range(60)), numbered(range(100)))
    assert pools["candidates"].max() < 60
    assert min(pools["shadow"].min(), pools["reference"].min()) >= 120


def test_a_split_larger_than_the_data_is_refused(tmp_path):
    with pytest.raises(AuditError, match="enough for a size of 10"):
        split_of(tmp_path, numbered(range(60)), size=11)


def test_a_target_keeps_its_size_when_only_some_members_are_candidates(tmp_path):
    split = {"size": 200, "attacker_size": 60, "share_known": 0.25}
    plan = plan_of(
        tmp_path, tiny(split=split, attacks=["lira_online", "watson"], online_references=4)
    )
    run_stages(plan, "load", "split", "train")
    pools = load_split(plan.store, specs_of(plan, SplitSpec)[0].key)
    assert [len(rows) for rows in pools.pools.values()] == [100, 120, 120, 150]
    assert len(np.unique(np.concatenate(list(pools.pools.values())))) == 490
    rows = {spec.role: training_rows(plan.store, pools, spec) for spec in specs_of(plan, ModelSpec)}
    assert {role: len(own) for role, own in rows.items()} == {
        **dict.fromkeys(["target", "online", "stand_in"], 200),
        **dict.fromkeys(["shadow", "reference"], 60),
    }
    assert not np.isin(rows["online"], pools.pools["unknown_members"]).any()
