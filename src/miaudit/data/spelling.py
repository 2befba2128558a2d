"""Matching labels and categories with known ones: exactly first, then ignoring spelling."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from miaudit.arrays import Ints

UNKNOWN = -1  # no known value is like it
AMBIGUOUS = -2  # a known value is like it, but known values differ in the same way
ISO_DATE = r"\d{4}-\d\d-\d\d(?:[ Tt]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:[Zz]|[+-]\d\d:\d\d)?)?"
# A comma before exactly three digits may mark thousands, so it is not taken as decimal.
NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)


def as_text(value: Any) -> str:
    """Return a value as a CSV file spells it, with every digit. A missing value gives ""."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return f"{int(value)}.0"
    value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value
    return unicodedata.normalize("NFC", str(value))


def _parsed(text: str) -> Any:
    """Return the exact number or the date that a text stands for, or else the text."""
    number = {"true": "1", "false": "0"}.get(text.lower(), text)
    if NUMBER.fullmatch(number):
        return Decimal(number.replace(",", "."))
    if re.fullmatch(ISO_DATE, text):
        with suppress(ValueError):
            return pd.Timestamp(text)
    return text


# Each normaliser removes one difference that saving or typing a value can make.
NORMALISERS: tuple[Callable[[str], Any], ...] = (
    lambda text: " ".join(unicodedata.normalize("NFKC", text).split()),
    lambda text: text.strip("'") or text,
    str.casefold,
    lambda text: text.removesuffix(".") or text,  # as in UCI Adult's test file
    _parsed,
)


def loosely(text: str, normalisers: Sequence[Callable[[str], Any]] = NORMALISERS) -> Any:
    """Return a key that a value's spellings share: "Ill" and " ill.", or 1, 1.0 and True."""
    for normalise in normalisers:
        text = normalise(text)
    return text


def match(values: Iterable[Any], known: Iterable[Any]) -> Ints:
    """Return the index of each value among the known ones, or UNKNOWN, or AMBIGUOUS.

    A kind of difference that tells two known values apart is never ignored.
    """
    texts = [as_text(value) for value in values]
    known = list(known)
    exact = {as_text(value): i for i, value in enumerate(known)}
    if (present := set(texts)) <= exact.keys() or not exact:
        return np.array([exact.get(text, UNKNOWN) for text in texts], int)
    safe: list[Callable[[str], Any]] = []
    keys = set(exact)
    for normalise in NORMALISERS:
        if len(looser := set(map(normalise, keys))) == len(keys):
            safe, keys = [*safe, normalise], looser
    alike: dict[Any, list[str]] = {}
    for name in exact:
        alike.setdefault(loosely(name), []).append(name)

    def find(text: str) -> int:
        names = alike.get(loosely(text), [])
        same = [name for name in names if loosely(name, safe) == loosely(text, safe)]
        if len(names) == 1 and names[0] in present:
            # Beside the known code "250.1", the code "250.10" is another one.
            is_code = isinstance(known[exact[names[0]]], str) and NUMBER.fullmatch(names[0])
            if not same or (is_code and text.strip().removesuffix(".") != names[0]):
                return UNKNOWN
        return exact[same[0]] if same else AMBIGUOUS if names else UNKNOWN

    return np.array([exact[text] if text in exact else find(text) for text in texts], int)
