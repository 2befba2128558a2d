"""Keys: short digests of everything that decides a result."""

import hashlib
import json

from pydantic_core import to_jsonable_python


def make_key(*parts: object) -> str:
    """Return 20 hex digits of the SHA-256 of `parts`, as JSON with sorted keys."""
    canonical = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return hashlib.sha256(canonical.encode()).hexdigest()[:20]
