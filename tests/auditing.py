"""Small models and records to audit."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

import miaudit

QUICK = ("loss", "lira_online")


def noisy(seed=0, size=300, others=None, classes=2, width=8):
    """Members and non-members with labels so noisy that a flexible model has to memorise them."""
    rng, total = np.random.default_rng(seed), size + (size if others is None else others)
    inputs = rng.normal(size=(total, width))
    labels = (inputs[:, :classes] + 1.5 * rng.normal(size=(total, classes))).argmax(axis=1)
    return (inputs[:size], labels[:size]), (inputs[size:], labels[size:])


def people(size=300):
    """Two frames with text, gaps, an id and a group."""
    rng, total = np.random.default_rng(0), 2 * size
    frame = pd.DataFrame(
        {
            "person": [f"P-{i:05d}" for i in range(total)],
            "age": rng.integers(18, 90, total),
            "pay": np.where(rng.random(total) < 0.05, np.nan, rng.gamma(2, 900, total).round(2)),
            "town": rng.choice(["Köln", "Bonn", "Ulm", "None"], total, p=[0.5, 0.3, 0.18, 0.02]),
            "zip": rng.choice(["01067", "10115", "80331"], total),
            "smoker": rng.random(total) < 0.3,
        }
    )
    frame["outcome"] = np.where(frame["age"] + rng.normal(0, 40, total) > 55, "ill", "well")
    return frame[:size], frame[size:]


def forest():
    return RandomForestClassifier(12, random_state=0)


def fitted(model, members):
    with warnings.catch_warnings(action="ignore"):
        return clone(model).fit(*members)


def audit(folder, model=None, members=None, nonmembers=None, **options):
    """By default without a learned scorer, which takes most of a small audit's time."""
    options = {"attacks": QUICK, "references": 4, "quiet": True, "cores": 1} | options
    return miaudit.audit(model, members, nonmembers, out=folder / "out", **options)


def by_row(result):
    return result.records.sort_values(["source", "row"], ignore_index=True)
