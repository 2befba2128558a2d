"""The columns of a score table that hold a list of token values for each record."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from miaudit.data.tokens import SIGNALS, Tokens
from miaudit.errors import AuditError
from miaudit.store.entries import check_format

TOKENS_VERSION = 1
ROUNDING = 1e-3  # by how much a log-probability may pass its bound
LEAST_LOG_P = -1e4  # far below what a model gives, so it marks a masked token


def token_columns(tokens: Tokens) -> dict[str, pa.Array]:
    return {
        name: pa.LargeListArray.from_arrays(tokens.offsets, np.ascontiguousarray(values))
        for name, values in zip(SIGNALS, tokens.values.T, strict=True)
    }


def read_tokens(table: pa.Table, path: Path) -> Tokens:
    """Read and check the token columns of a table from `path`."""
    version = (table.schema.metadata or {}).get(b"tokens_version", b"1")
    check_format(version.decode(), TOKENS_VERSION, path)
    if absent := [name for name in SIGNALS if name not in table.column_names]:
        raise AuditError(
            f"{path} lacks the column `{absent[0]}`. A table of tokens has {', '.join(SIGNALS)}."
        )
    lists = {name: _lists(table, name, path) for name in SIGNALS}
    lengths = lists["log_p"].value_lengths().to_numpy()
    if (lengths == 0).any():
        raise AuditError(f"{path}: row {lengths.argmin()} has no token. Remove such rows.")
    for name, own in lists.items():
        if (unequal := own.value_lengths().to_numpy() != lengths).any():
            raise AuditError(
                f"{path}: in row {unequal.argmax()}, `{name}` and `log_p` differ in length."
            )
    columns = [own.flatten().to_numpy(zero_copy_only=False) for own in lists.values()]
    tokens = Tokens.of_lengths(lengths, np.column_stack(columns))
    _check_values(tokens, path)
    return tokens


def _lists(table: pa.Table, name: str, path: Path) -> pa.LargeListArray:
    try:
        lists = table[name].cast(pa.large_list(pa.float32())).combine_chunks()
    except pa.ArrowException:
        raise AuditError(
            f"{path}: `{name}` should hold a list of numbers for each record, not "
            f"{table[name].type}."
        ) from None
    if lists.null_count:
        raise AuditError(f"{path}: `{name}` has no list for {lists.null_count:,} records.")
    return lists


def _check_values(tokens: Tokens, path: Path) -> None:
    log_p, top, mean, deviation = tokens.values.T
    is_number = np.isfinite(tokens.values).all(axis=1) & (log_p > LEAST_LOG_P)
    faults = {
        "a value that is missing or infinite. Leave out tokens that are not scored": ~is_number,
        "a log-probability above 0. Give log p, and not a loss, a logit or a probability": (
            tokens.values[:, :3].max(axis=1) > ROUNDING
        ),
        "a `log_p` or a `mean_log_p` above its `top_log_p`, which is the greatest log p": (
            np.maximum(log_p, mean) > top + ROUNDING
        ),
        "a negative `std_log_p`": deviation < 0,
    }
    for fault, found in faults.items():
        if found.any():
            raise AuditError(f"{path}: row {np.flatnonzero(tokens.sum(found))[0]} has {fault}.")
