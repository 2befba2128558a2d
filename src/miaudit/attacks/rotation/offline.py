"""Rotation among models that never saw a candidate: RAPID's own shadow and references."""

import numpy as np

from miaudit.arrays import Floats, Ints, Mask
from miaudit.attacks.base import Allowance, Needs, Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.rotation.logit_features import balanced_weights
from miaudit.attacks.rotation.shared import MOST_SHADOWS, Features, Rotation
from miaudit.config.queries import Logits
from miaudit.errors import AuditError
from miaudit.seeds import generator

NONMEMBERS_A_MEMBER = 6


class RotationOffline(Rotation):
    """One scorer, trained with each of the attacker's models as the shadow of the others."""

    title = "Rotation offline"

    def needs(self, allowance: Allowance) -> Needs:
        logits = (Logits(views=allowance.views),)
        references = self.count(allowance)
        return Needs(logits, logits, references, "rotated", learns=True, every_record=True)

    def fit(self, rehearsal: Rehearsal) -> Scorer:
        trial = rehearsal.trial
        if not trial.references:
            raise AuditError("rotation_offline needs at least 2 models, and has 1.")
        features, rng = self.features(trial), generator("rotation", rehearsal.seed)
        trained_on = np.array([trial.model.member, *trial.trained_on])
        # The most references that half of all members have. Every example gets just so many:
        # if members had fewer than non-members, the count would give membership away.
        others_out = np.broadcast_to((~trained_on).sum(axis=0), trained_on.shape)
        count = max(1, int(np.quantile(others_out[trained_on], 0.5, method="lower")))
        shadows = range(min(len(trained_on), MOST_SHADOWS))
        shadow_data = [_shadow_data(features, trained_on, shadow, count, rng) for shadow in shadows]
        classify = self.learn(filter(None, shadow_data), rehearsal)

        def score(attacked: Trial) -> Floats:
            own = features if attacked is trial else self.features(attacked)
            rows = np.arange(len(own.labels))[attacked.scored]
            out = np.array([np.zeros(len(rows), bool), *~attacked.trained_on[:, rows]])
            available = int(out.sum(axis=0).min())
            used = available if own.takes_more_references else min(count, available)
            side = _choose(out, used, rng)
            return classify(own.describe(0, rows, np.full(len(rows), 1 / len(rows)), [side]))

        return score


def _shadow_data(
    features: Features, trained_on: Mask, shadow: int, count: int, rng: np.random.Generator
) -> tuple[Floats, Mask] | None:
    """Return the features and the membership of one model's records, each with `count` others."""
    out = ~trained_on
    out[shadow] = False
    usable = out.sum(axis=0) >= count
    members, others = (
        np.flatnonzero(usable & side) for side in (trained_on[shadow], ~trained_on[shadow])
    )
    if not len(members):
        return None
    rows: Ints = np.r_[members, rng.permutation(others)[: NONMEMBERS_A_MEMBER * len(members)]]
    member = trained_on[shadow, rows]
    side = _choose(out[:, rows], count, rng)
    return features.describe(shadow, rows, balanced_weights(member), [side]), member


def _choose(allowed: Mask, count: int, rng: np.random.Generator) -> Mask:
    """At random, `count` of the allowed models for each record."""
    if not count:
        raise AuditError("Every record needs a reference that did not train on it.")
    return (rng.random(allowed.shape) + ~allowed).argsort(axis=0).argsort(axis=0) < count
