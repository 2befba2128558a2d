"""Which records each reference trains on, so that it has the target's size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Ints
from miaudit.attacks.base import Needs
from miaudit.auditing.candidates import Candidates
from miaudit.config.audit import AuditSettings
from miaudit.data.people import Units, shuffled, whole_units
from miaudit.errors import AuditError
from miaudit.seeds import derive_seed, generator
from miaudit.specs import Role

FEWEST_A_SIDE = 10  # members, and non-members
MOST_FOLDS = 8
DEFAULT_REFERENCES = 8
MANY_CANDIDATES = 10_000
FEWER_REFERENCES = 6  # with many candidates, these give a scorer of class logits examples enough
DEFAULT_OFFLINE_REFERENCES = 5
FEWEST_FOR_OFFLINE = 40
CLOSE_ENOUGH = 0.05
FOLD_MODELS = 8  # without a hold-out; each trains on all but one fold of the members
RECIPE_REFERENCE_FOLDS = 4  # as in an audit that holds out a quarter of the records
FEWEST_WITHOUT_HOLD_OUT = FEWEST_A_SIDE * RECIPE_REFERENCE_FOLDS


@dataclass(frozen=True)
class Folds:
    """Blocks of `folds` references. In each block, `inside` of them train on any one candidate."""

    folds: int
    inside: int
    blocks: int

    @classmethod
    def of(cls, candidates: Candidates, references: int | None, has_classes: bool) -> "Folds":
        """The fewest folds that give about this share of members, in two blocks or more."""
        share = candidates.share
        most = MOST_FOLDS if references is None else int(np.clip(references // 2, 2, MOST_FOLDS))
        options = [(k, int(np.clip(round(share * k), 1, k - 1))) for k in range(2, most + 1)]
        folds, inside = min(options, key=lambda o: max(CLOSE_ENOUGH, abs(o[1] / o[0] / share - 1)))
        if references is None:
            units = Units(candidates.units[: candidates.count])
            needs_fewer = has_classes and len(units) >= MANY_CANDIDATES
            usual = FEWER_REFERENCES if needs_fewer else DEFAULT_REFERENCES
            return cls(folds, inside, max(2, round(usual / folds)))
        return cls(folds, inside, max(1, references // folds))


def fewest_references(candidates: Candidates) -> int:
    """Return the fewest references that have the target's size and leave a block to hold out."""
    return 2 * Folds.of(candidates, None, has_classes=False).folds


def can_go_offline(candidates: Candidates) -> bool:
    """Whether the population is large enough for offline references by default."""
    return len(candidates.population) >= max(FEWEST_FOR_OFFLINE, candidates.target_size)


def training_sets(
    candidates: Candidates,
    needs: Sequence[Needs],
    has_classes: bool,
    has_population: bool,
    settings: AuditSettings,
) -> dict[Role, list[Ints]]:
    """The rows of the online and the offline references that attacks with these needs may use."""
    calibrated = [each for each in needs if each.calibrated]
    has_shadow = len(needs) > 1 or any(
        each.learns or each.references or each.access == "weights" for each in needs
    )
    if settings.references == 0 or not has_shadow:
        return {"online": [], "reference": []}
    folds = Folds.of(candidates, settings.references, has_classes)
    strata = candidates.labels if has_classes else np.zeros_like(candidates.labels)
    online = list(_online_sets(candidates, folds, strata, settings.seed))
    needs_online = any(each.online or (each.references and not each.calibrated) for each in needs)
    needs_offline = any(each.source == "rotated" for each in needs) or not needs_online
    if not (calibrated and has_population and needs_offline):
        return {"online": online if calibrated else online[:1], "reference": []}
    if len(candidates.population) < FEWEST_FOR_OFFLINE:
        raise AuditError(
            f"The population has under {FEWEST_FOR_OFFLINE} records that neither file has."
        )
    count = settings.references or DEFAULT_OFFLINE_REFERENCES
    offline = list(_offline_sets(candidates, count, settings.seed))
    return {"online": online * needs_online, "reference": offline}


def recipe_sets(
    candidates: Candidates, needs: Sequence[Needs], has_classes: bool, settings: AuditSettings
) -> dict[Role, list[Ints]]:
    """The rows of the fold models and of their references, where every candidate is a member."""
    blocks = max(2, (settings.references or 0) // RECIPE_REFERENCE_FOLDS)
    of_references = Folds(RECIPE_REFERENCE_FOLDS, RECIPE_REFERENCE_FOLDS - 1, blocks)
    of_fold_models = Folds(FOLD_MODELS, FOLD_MODELS - 1, 1)
    strata = candidates.labels if has_classes else np.zeros_like(candidates.labels)
    # A seed of their own, so that no reference's members say anything of a fold model's.
    seed = derive_seed("fold models", settings.seed)
    online = list(_online_sets(candidates, of_references, strata, settings.seed))
    if settings.references == 0:
        online = []
    is_calibrated = any(each.calibrated for each in needs)
    return {
        "shadow": list(_online_sets(candidates, of_fold_models, strata, seed)),
        "online": online if is_calibrated else online[:1],
        "reference": [],
    }


def _online_sets(candidates: Candidates, design: Folds, strata: Ints, seed: int) -> Iterator[Ints]:
    """Yield each online reference's rows. Adding blocks leaves the earlier ones unchanged."""
    units, everyone = candidates.units, np.arange(candidates.count)
    for block in range(design.blocks):
        rng = generator("folds", seed, block)
        dealt = _in_dealing_order(shuffled(everyone, units, rng), units, strata)
        fold = Units(units[dealt]).numbers() % design.folds
        for i in range(design.folds):
            own = np.r_[dealt[(fold + i) % design.folds < design.inside], candidates.shared]
            rows = own.repeat(candidates.copies[own])
            lacking = max(0, candidates.target_size - len(rows))
            spare = whole_units(shuffled(candidates.population, units, rng), units, lacking)
            yield rng.permutation(np.r_[rows, spare])


def _in_dealing_order(rows: Ints, units: Ints, strata: Ints) -> Ints:
    """Sort the units by their size and their class, so that each of those is dealt out evenly.

    The references then have one size, and a rare class reaches as many of them as it can.
    """
    own = Units(units[rows])
    keys = strata[rows[own.starts]].repeat(own.sizes), own.sizes.repeat(own.sizes)
    return rows[np.lexsort(keys)]


def _offline_sets(candidates: Candidates, count: int, seed: int) -> Iterator[Ints]:
    """Parts of the population that leave half of it out, as the shadow model's non-members."""
    size = min(candidates.target_size, len(candidates.population) // 2)
    for index in range(count):
        rows = shuffled(candidates.population, candidates.units, generator("offline", seed, index))
        yield whole_units(rows, candidates.units, size)
