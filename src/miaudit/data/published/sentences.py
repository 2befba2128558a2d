"""CoLA, MRPC and CommitmentBank: every labelled record that RAPID uses."""

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from miaudit.data.dataset import Dataset


def read_cola(paths: list[Path]) -> Dataset:
    names = (f"cola_public/raw/in_domain_{part}.tsv" for part in ("train", "dev"))
    rows = [line.split("\t") for name in names for line in _lines(zipfile.Path(paths[0], name))]
    return _dataset(([sentence], label) for _, label, _, sentence in rows)


def read_mrpc(paths: list[Path]) -> Dataset:
    rows = [line.split("\t") for path in paths for line in _lines(path)[1:]]
    return _dataset(([first, second], label) for label, _, _, first, second in rows)


def read_cb(paths: list[Path]) -> Dataset:
    """Read CommitmentBank from its archive, or from the unpacked train.jsonl and val.jsonl."""
    files: list[Path | zipfile.Path] = list(paths)
    if paths[0].suffix == ".zip":
        files = [zipfile.Path(paths[0], f"CB/{part}.jsonl") for part in ("train", "val")]
    rows = [json.loads(line) for file in files for line in _lines(file)]
    return _dataset(([row["premise"], row["hypothesis"]], row["label"]) for row in rows)


def _lines(file: Path | zipfile.Path) -> list[str]:
    return [line for line in file.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def _dataset(records: Iterable[tuple[list[str], str]]) -> Dataset:
    texts, labels = zip(*records, strict=True)
    return Dataset.labelled(np.array(texts), np.array(labels))
