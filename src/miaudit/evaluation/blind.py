"""Telling members from non-members without the model. If that works, the two sets differ."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from miaudit.arrays import Floats, Mask, auc
from miaudit.data.people import Units
from miaudit.evaluation.significance import leak_p_value

LINEAR_FEATURES, TREE_FEATURES = 256, 24


@dataclass(frozen=True)
class Blind:
    auc: float
    p_value: float
    contrast: Floats
    """For each feature, by how many standard errors its mean or its spread differs."""


def blind_test(features: Floats, member: Mask) -> Blind:
    """Each half of the records is scored by a classifier of the other. Their order is random."""
    standard = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-9)
    half = np.where(member, member.cumsum(), (~member).cumsum()) % 2 == 0
    areas, deviates = [], []
    for learnt, tested in ((half, ~half), (~half, half)):
        scores = _classify(standard[learnt], member[learnt], standard[tested])
        areas.append(area := auc(member[tested], scores))
        m, n = member[tested].sum(), (~member[tested]).sum()
        deviates.append((area - 0.5) / np.sqrt((m + n + 1) / (12 * m * n)))
    # The two depend on each other. However much, their mean varies no more than either.
    p_value = float(ndtr(-np.mean(deviates)))
    return Blind(float(np.mean(areas)), p_value, np.abs(_contrasts(standard, member)).max(axis=0))


def blind_test_of_people(features: Floats, member: Mask, people: Units) -> Blind:
    """Test the means of each person's features and, as a last feature, their number of records.

    A person's score is a sum, so that number could fake a leak.
    """
    member, counts = member[people.starts], np.log(people.sizes, dtype=features.dtype)
    blind = blind_test(np.column_stack([people.mean(features), counts]), member)
    return with_own_test(blind, member, counts, column=-1)


def with_own_test(blind: Blind, member: Mask, feature: Floats, column: int) -> Blind:
    """Give one feature a test of its own too, which many other features cannot dilute."""
    p_value = 2 * min(leak_p_value(side, feature) for side in (member, ~member))
    if p_value >= blind.p_value:
        return blind
    contrast = blind.contrast.copy()
    contrast[column] = np.inf
    return Blind(max(auc(member, feature), auc(~member, feature), blind.auc), p_value, contrast)


def _contrasts(features: Floats, member: Mask) -> Floats:
    """Return the z-scores of the members' excess in each feature, and in its absolute value."""
    side = ((member - member.mean()) / member.std() / np.sqrt(len(member))).astype(features.dtype)
    sizes = np.abs(features)
    return np.array([side @ features, side @ sizes / (sizes.std(axis=0) + 1e-3)])


def _classify(features: Floats, member: Mask, others: Floats) -> Floats:
    """A ridge regression finds a slight shift in many features, and trees any change in a few."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    ranked = np.argsort(-np.abs(_contrasts(features, member)).max(axis=0), kind="stable")
    own, theirs = (
        np.hstack([chosen, np.abs(chosen) - np.abs(chosen).mean(axis=0)])
        for chosen in (each[:, ranked[:LINEAR_FEATURES]] for each in (features, others))
    )
    gram = own.T @ own + 0.5 * len(own) * np.eye(own.shape[1])
    linear = theirs @ np.linalg.solve(gram, own.T @ (member - member.mean()).astype(own.dtype))
    trees = HistGradientBoostingClassifier(
        max_iter=15,
        max_depth=3,
        max_bins=32,
        learning_rate=0.2,
        early_stopping=False,
        random_state=0,
    ).fit(features[:, ranked[:TREE_FEATURES]], member)
    parts = linear, trees.decision_function(others[:, ranked[:TREE_FEATURES]])
    return np.sum([part / (part.std() + 1e-12) for part in parts], axis=0)
