"""Sharing a query budget among the attacks that ask about more than the records themselves."""

from collections.abc import Sequence
from dataclasses import replace

from miaudit.auditing.probing import Probing
from miaudit.auditing.staging import SEARCHES, needs_of
from miaudit.config.extraction import Extraction
from miaudit.config.queries import Linearised, Query, Walks
from miaudit.errors import AuditError

MOST_VIEWS = 16
DEFAULT_QUERIES = {"views": 150_000, "boundary": 1_000_000, "lomime": 10_000}
BOUNDARY_OVERHEAD = 200  # the random inputs that walks head for


def share_out(probing: Probing, attacks: Sequence[str], budget: int | None) -> Probing:
    """What is left after one query a record goes to them in equal parts."""
    count = probing.attacked
    wants_views = probing.labels_only and any(needs_of(n).access != "labels" for n in attacks)
    takers = [*["views"] * wants_views, *(name for name in SEARCHES if name in attacks)]
    shares = {n: (budget - count) // len(takers) if budget else DEFAULT_QUERIES[n] for n in takers}
    searches: dict[str, tuple[Query, int]] = {}
    least = {
        "boundary": BOUNDARY_OVERHEAD + count * (1 + Walks().bisections),
        "lomime": Extraction().auxiliary,
    }
    for name in (name for name in SEARCHES if name in attacks):
        if budget and shares[name] < least[name]:
            needed = (
                probing.candidates.count
                + len(takers) * least[name] * probing.candidates.count // count
            )
            raise AuditError(f"With these attacks, {name} needs a --query-budget of {needed:,}.")
        walks = (shares[name] - BOUNDARY_OVERHEAD - count) // (count * Walks().bisections)
        walking = Walks(walks=max(1, min(walks, Walks().walks)))
        searches[name] = (walking if name == "boundary" else Linearised(), shares[name])
    views = min(MOST_VIEWS, 1 + shares.get("views", 0) // count)
    return replace(probing, views=views, searches=searches)
