"""How many threads the stages use."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TypeVar

MAX_THREADS = 8  # for reading files, which more would not speed up

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `work` over the items in threads, in order. It gains only if `work` releases the GIL."""
    with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
        yield from pool.map(work, items)


@contextmanager
def thread_limit(threads: int, *libraries: str) -> Iterator[None]:
    """Limit the threads of BLAS, OpenMP and torch, and restore them afterwards.

    A limit reaches only what is loaded already, so the `libraries` that the block will use are
    imported first.
    """
    from threadpoolctl import threadpool_limits

    for name in libraries:
        import_module(name)
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits(threads))
        if torch:
            torch.set_num_threads(threads)
        yield
