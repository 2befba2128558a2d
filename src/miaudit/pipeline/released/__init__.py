"""The digests under which released code stored its results, so that an upgrade reuses them.

`digests.csv` has a row for each reader, the split and each variant of training. `current` is the
digest of today's code, and `first` that of the first release with the same arithmetic, which goes
into keys in its place. Edited code has a digest that is in no row, so its models train again.

For a user's own network, release 0.2.0 took one digest of its code and the user's together.
`sources.json.xz` holds that release's part as text, by its digest. It is only hashed, never run.
"""

import csv
import json
import lzma
from functools import cache
from pathlib import Path

from miaudit.store.code import code_sources
from miaudit.store.keys import make_key

TABLE = Path(__file__).with_name("digests.csv")
SOURCES = Path(__file__).with_name("sources.json.xz")


def first_digest(current: str) -> str:
    """Return the first released digest with the arithmetic of `current`, or `current` itself."""
    return next((row["first"] for row in read_table() if row["current"] == current), current)


@cache
def with_users_code(digest: str, module: str) -> str:
    """Return a digest of both miaudit's code, given by `digest`, and a user's module."""
    released = json.loads(lzma.decompress(SOURCES.read_bytes()))
    if digest in released:
        return make_key(released[digest] | code_sources(module))
    return make_key(digest, code_sources(module))


@cache
def read_table() -> list[dict[str, str]]:
    """Return the rows of `digests.csv`."""
    return list(csv.DictReader(TABLE.read_text("utf-8").splitlines()))
