"""Reading a file of texts: JSON lines, CSV, Parquet, or a text on each line.

Every character of a text counts, so unlike a table's cells, texts are never trimmed or respelled.
"""

import csv
import io
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from miaudit.config.data import TextFile
from miaudit.data.columns import plain_name
from miaudit.data.dataset import Dataset, check_size
from miaudit.data.layout import MAX_TITLE_LINES
from miaudit.data.table_files import MEMORY_PER_BYTE, is_parquet, open_unpacked, read_parquet
from miaudit.data.texts import CHAT, USUAL_COLUMNS, text_frame
from miaudit.errors import AuditError

JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
CSV_SUFFIXES = {".csv", ".tsv"}
LINES_SUFFIXES = {".txt", ".text"}
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a single column, whose texts may hold unquoted commas
LONGEST_CELL = 2**31 - 1


def read_texts(file: TextFile) -> Dataset:
    """Read a study's data set."""
    frame = text_frame(read_text_file(file), file.text, file.path)
    if tuple(frame) == CHAT:
        raise AuditError(
            f"{file.path} holds chats. A study takes texts, or prompts and completions."
        )
    return Dataset(frame.to_numpy().astype(str), np.zeros(len(frame)), (), task=file.task)


def read_text_file(file: TextFile) -> pd.DataFrame:
    """Return all the file's columns, with the values as the file holds them."""
    path, suffixes = file.path, {each.lower() for each in file.path.suffixes[-2:]}
    if not path.is_file():
        raise AuditError(f"There is no file {path.absolute()}")
    check_size(path, MEMORY_PER_BYTE * path.stat().st_size)
    if is_parquet(path):
        return table_of(read_parquet(path).to_pylist(), path)
    if not suffixes & (JSON_SUFFIXES | CSV_SUFFIXES | LINES_SUFFIXES):
        raise AuditError(
            f"{path}: texts are read from .jsonl, .json, .csv, .tsv, .parquet or .txt."
        )
    try:
        with open_unpacked(path) as raw, io.TextIOWrapper(raw, file.encoding, newline="") as text:
            lines = text.readlines()
    except (UnicodeError, LookupError) as error:
        raise AuditError(
            f"{path} is not text in the encoding {file.encoding} ({error}). Save it in UTF-8, or "
            "set `encoding`, for instance to cp1252 or utf-16."
        ) from error
    if suffixes & JSON_SUFFIXES:
        return table_of(_json_records(lines, path), path)
    if suffixes & CSV_SUFFIXES:
        return table_of(_csv_records(lines, file), path)
    return table_of([line.rstrip("\r\n") for line in lines if line.strip()], path)


def table_of(records: Sequence[Any], source: Path | str) -> pd.DataFrame:
    """Return a table of records that are mappings, texts, or lists of messages."""
    if not len(records):
        raise AuditError(f"{source} has no records.")
    rows = [
        each if isinstance(each, dict) else {"messages" if isinstance(each, list) else "text": each}
        for each in records
    ]
    return pd.DataFrame(rows, dtype=object).rename(columns=str)


def _json_records(lines: list[str], path: Path) -> list[Any]:
    """Parse a JSON value on each line or one array of them."""
    first = next(filter(None, map(str.strip, lines)), "")
    is_array = first == "[" or (".json" in path.suffixes and first.startswith("["))
    records = []
    for above, line in enumerate(["".join(lines)] if is_array else lines):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            number = error.lineno if is_array else above + 1
            raise AuditError(f"{path}: line {number} is not JSON: {error.msg}") from None
    return records[0] if is_array else records


def _csv_records(lines: list[str], file: TextFile) -> list[dict[str, str]]:
    csv.field_size_limit(LONGEST_CELL)
    wanted = {*map(plain_name, file.text or [name for each in USUAL_COLUMNS for name in each])}
    above, separator, cells = _header(lines, wanted, file)
    names = [name.strip() for name in cells]
    is_padded = not file.columns and any(name.startswith(" ") for name in cells[1:])
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise AuditError(f"{file.path}: two columns are named '{repeated[0]}'. Rename one.")
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=is_padded, strict=True)
    records = []
    try:
        for row in reader:
            if not "".join(row).strip() or row == cells:
                continue
            if "".join(row[len(names) :]) or any(names[len(row) :]):
                raise csv.Error(f"it has {len(row)} cells, and there are {len(names)} columns")
            records.append({name: cell for name, cell in zip(names, row, strict=False) if name})
    except csv.Error as error:
        raise AuditError(
            f"{file.path}: line {above + reader.line_num} is not CSV: {error}. Put a text that "
            'holds separators or quotes into "quotes", and double those inside it.'
        ) from None
    return records


def _header(
    lines: list[str], wanted: Collection[str], file: TextFile
) -> tuple[int, str, list[str]]:
    """Return the number of lines above the first record, the separator, and the columns' names."""
    for number, line in enumerate(lines[:MAX_TITLE_LINES], 1):
        splits = {mark: next(csv.reader([line], delimiter=mark), []) for mark in SEPARATORS}
        for mark, cells in sorted(splits.items(), key=lambda each: -len(each[1])):
            separator = mark if len(cells) > 1 else NO_SEPARATOR
            if file.columns and len(cells) == len(file.columns):
                return number - 1, separator, list(file.columns)
            if not file.columns and any(plain_name(cell) in wanted for cell in cells):
                return number, separator, cells
    if file.columns:
        raise AuditError(f"{file.path} has no line of {len(file.columns)} cells, as `columns` has.")
    raise AuditError(
        f"{file.path} has no header with a column named {' or '.join(sorted(wanted))}. Name the "
        "texts' column with --text or, if the file has no header, all of them with --columns."
    )
