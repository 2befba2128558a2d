"""Spreading work that releases the interpreter's lock over the cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

Given = TypeVar("Given")
Made = TypeVar("Made")


def in_threads(work: Callable[[Given], Made], items: Iterable[Given]) -> Iterator[Made]:
    """In order."""
    with ThreadPoolExecutor(cpu_count()) as pool:
        yield from pool.map(work, items)
