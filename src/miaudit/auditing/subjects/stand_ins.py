"""Recipes to try for a model that does not come with its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from miaudit.arrays import Array, Floats
from miaudit.auditing.features import Features
from miaudit.auditing.subjects.base import Inputs, Subject, Trainer
from miaudit.config.recipe import Mlp, Recipe, SmallCnn, network_name

IMAGE_RECIPES = (
    Recipe(network=SmallCnn(kind="cnn"), epochs=30, batch_size=64, learning_rate=0.02),
    Recipe(network=SmallCnn(kind="cnn"), epochs=4, batch_size=64, learning_rate=0.02),
    Recipe(network=Mlp(hidden=(256,)), epochs=40, batch_size=64, learning_rate=0.02),
)
BOOSTED_TREES = 300
MLP_EXAMPLES = 400_000  # seen in training, all epochs together


def stand_ins(features: Features, size: int, classes: int, device: str) -> list[Trainer]:
    """For training sets of `size` records."""
    recipes: dict[str, Any]
    if features.are_images:
        recipes = {f"{network_name(r.network)} for {r.epochs} epochs": r for r in IMAGE_RECIPES}
        train = partial(_train_network, device=device)
    else:
        recipes, train = _table_recipes(size, classes), partial(_train_estimator)
    return [
        Trainer(
            f"stand-ins ({name})",
            partial(train, recipe, features),
            partial(_itself, recipe),
            in_threads=not features.are_images,
            stands_in=True,
        )
        for name, recipe in recipes.items()
    ]


def _itself(recipe: Any) -> object:
    return recipe


def _table_recipes(size: int, classes: int) -> dict[str, Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    epochs = int(np.clip(MLP_EXAMPLES // size, 5, 200))
    rounds = int(np.clip(BOOSTED_TREES // classes, 1, 100))  # each grows a tree a class
    return {
        "logistic regression": LogisticRegression(),
        "random forest": RandomForestClassifier(max_samples=min(size, 50_000) / size),
        "gradient boosting": HistGradientBoostingClassifier(max_iter=rounds, early_stopping=False),
        "MLP": MLPClassifier((128,), max_iter=epochs),
    }


class _StandIn(Subject):
    name, takes_sparse = "stand-in", True

    def __init__(self, answer: Callable[[Floats], Array], features: Features, classes: Array):
        self._answer, self._features, self.classes = answer, features, classes

    def _ask(self, inputs: Any) -> Array:
        return self._answer(self._features(inputs))


def _train_estimator(
    recipe: Any, features: Features, inputs: Inputs, labels: Array, seed: int
) -> Subject:
    from miaudit.auditing.subjects.cloning import seeded

    present, numbered = np.unique(labels, return_inverse=True)
    fitted = seeded(recipe, seed).fit(features(inputs), numbered)
    return _StandIn(fitted.predict_proba, features, present)


def _train_network(
    recipe: Recipe, features: Features, inputs: Inputs, labels: Array, seed: int, device: str
) -> Subject:
    import torch

    from miaudit.models.build import build_network, can_stack
    from miaudit.models.feed import Feed, make_picks
    from miaudit.models.hardware import choose_device
    from miaudit.models.learner import Course, Learner, Pupil
    from miaudit.models.loop import train
    from miaudit.models.predict import predict

    place, rows = choose_device(device), np.arange(len(labels))
    present, numbered = np.unique(labels, return_inverse=True)
    images, targets = features(inputs), torch.from_numpy(numbered).to(place)
    network = build_network(recipe, images.shape[1:], len(present), seed)
    course = Course(Feed(images, place), lambda _inputs, batch: targets[batch], recipe)
    train([Learner(course, [Pupil(network, rows, seed)], stacked=can_stack(recipe))])

    def answer(images: Floats) -> Floats:
        return predict(network, Feed(images, place), make_picks(np.arange(len(images))))

    return _StandIn(answer, features, present)
