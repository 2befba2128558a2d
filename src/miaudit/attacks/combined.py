"""All that the holder of a model's file can do: query the model, and read the file."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Floats, Mask
from miaudit.attacks.base import Allowance, BaseAttack, Needs
from miaudit.attacks.choice import merit, strongest
from miaudit.attacks.stored_rows import STORED
from miaudit.config.queries import Logits
from miaudit.errors import InapplicableError

WEIGHTS = (0.25, 0.5, 1, 2, 4, 10, 1_000)  # of a file's score, against 1 for the queries'
LEAST_GAIN = 0.03  # in merit; a smaller one is the shadow model's noise


@dataclass(frozen=True)
class Part:
    """Another attack's scores."""

    attack: type[BaseAttack]
    reads_file: bool
    target: Floats
    shadow: tuple[Mask, Floats] | None


class Combined(BaseAttack):
    """The strongest attack on the answers, plus the file's scores with weights from the shadow."""

    title = "Answers and file together"

    def needs(self, allowance: Allowance) -> Needs:
        return Needs(
            (Logits(views=allowance.views),),
            source="online",
            access="weights",
            combines=True,
            proviso="all members among the candidates",
        )

    def combine(self, parts: Mapping[str, Part]) -> tuple[Floats, tuple[Mask, Floats] | None]:
        """Return the target's scores, and the shadow model's membership and scores."""
        queries = {name: part.shadow for name, part in parts.items() if not part.reads_file}
        if not queries:
            raise InapplicableError("needs an attack on the model's answers beside it.")
        first = parts[strongest(queries)]
        target, shadow = first.target, first.shadow
        for name, part in parts.items():
            if not part.reads_file or name == "stored_rows":
                continue
            if shadow and part.shadow and np.array_equal(shadow[0], part.shadow[0]):
                target, shadow = _weighted(target, shadow, part.target, part.shadow[1])
            elif part.attack.gives_log_odds:  # with no shadow, take the two as independent
                target, shadow = target + part.target, None
        if "stored_rows" in parts and (found := parts["stored_rows"].target >= STORED).any():
            target, shadow = target + found * (1 + np.ptp(target)), None
        if target is first.target:
            raise InapplicableError("finds nothing in the file that the answers do not show.")
        return target, shadow


def _weighted(
    target: Floats, shadow: tuple[Mask, Floats], added: Floats, added_on_shadow: Floats
) -> tuple[Floats, tuple[Mask, Floats]]:
    """Add a second score with the weight that is best on the shadow model, if any helps there."""
    member, scores = shadow
    spread = np.median(np.abs(added_on_shadow - np.median(added_on_shadow))) or 1.0

    def term(values: Floats) -> Floats:
        """A file's scores have heavy tails, so they are compressed."""
        return np.arcsinh(values / min(spread, 1.0))

    on_shadow = term(added_on_shadow)
    unit = scores.std() / (on_shadow.std() or 1.0)
    merits = [merit(member, scores + unit * weight * on_shadow) for weight in WEIGHTS]
    if max(merits) < merit(member, scores) + LEAST_GAIN:
        return target, shadow
    # Of equally good weights the largest wins, since the file's equations are exact.
    weight = unit * max(zip(merits, WEIGHTS, strict=True))[1]
    return target + weight * term(added), (member, scores + weight * on_shadow)
