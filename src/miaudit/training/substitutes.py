"""Recipes to try for a model that does not come with its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from miaudit.arrays import Array, Floats
from miaudit.config.recipe import Mlp, Recipe, SmallCnn
from miaudit.data.features import Features
from miaudit.data.inputs import Inputs
from miaudit.models.base import Model, TrainingFunction
from miaudit.tasks.base import Task

IMAGE_RECIPES = (
    Recipe(network=SmallCnn(kind="cnn"), epochs=30, batch_size=64, learning_rate=0.02),
    Recipe(network=SmallCnn(kind="cnn"), epochs=4, batch_size=64, learning_rate=0.02),
    Recipe(network=Mlp(hidden=(256,)), epochs=40, batch_size=64, learning_rate=0.02),
)
BOOSTED_TREES = 300
MLP_EXAMPLES = 400_000  # seen in training, all epochs together


def substitutes(features: Features, size: int, task: Task, device: str) -> list[TrainingFunction]:
    """For training sets of `size` records."""
    recipes: dict[str, Any]
    if as_images := features.are_images and task.has_classes:
        recipes = {f"{recipe.name} for {recipe.epochs} epochs": recipe for recipe in IMAGE_RECIPES}
        train = partial(_train_network, device=device)
    else:
        recipes, train = _table_recipes(size, len(task.class_names)), partial(_train_estimator)
    return [
        TrainingFunction(
            f"substitutes ({name})",
            partial(train, recipe, features),
            partial(_itself, recipe),
            in_threads=not as_images,
            is_substitute=True,
        )
        for name, recipe in recipes.items()
    ]


def _itself(recipe: Any) -> object:
    return recipe


def _table_recipes(size: int, classes: int) -> dict[str, Any]:
    """Without classes, regressors."""
    from sklearn import ensemble, linear_model, neural_network

    kind = "Classifier" if classes else "Regressor"
    epochs = int(np.clip(MLP_EXAMPLES // size, 5, 200))
    rounds = int(np.clip(BOOSTED_TREES // max(1, classes), 1, 100))  # each grows a tree a class
    linear = {"logistic regression": linear_model.LogisticRegression()}
    return (linear if classes else {"ridge regression": linear_model.Ridge()}) | {
        "random forest": getattr(ensemble, f"RandomForest{kind}")(
            max_samples=min(size, 50_000) / size
        ),
        "gradient boosting": getattr(ensemble, f"HistGradientBoosting{kind}")(
            max_iter=rounds, early_stopping=False
        ),
        "MLP": getattr(neural_network, f"MLP{kind}")(hidden_layer_sizes=(128,), max_iter=epochs),
    }


class _Substitute(Model):
    name, takes_sparse = "substitute", True

    def __init__(
        self,
        answer: Callable[[Floats], Array],
        features: Callable[[Inputs], Floats],
        classes: Array | None,
    ):
        self._answer, self._features, self.classes = answer, features, classes

    def _outputs(self, inputs: Any) -> Array:
        return self._answer(self._features(inputs))


def _train_estimator(
    recipe: Any, features: Features, inputs: Inputs, labels: Array, seed: int
) -> Model:
    from miaudit.models.cloning import seeded

    def flat(inputs: Inputs) -> Floats:
        return features(inputs).reshape(inputs.shape[0], -1)

    if not hasattr(recipe, "predict_proba"):
        centre, scale = labels.mean(), labels.std() or 1
        fitted = seeded(recipe, seed).fit(flat(inputs), (labels - centre) / scale)
        return _Substitute(lambda numbers: centre + scale * fitted.predict(numbers), flat, None)
    present, numbered = np.unique(labels, return_inverse=True)
    fitted = seeded(recipe, seed).fit(flat(inputs), numbered)
    return _Substitute(fitted.predict_proba, flat, present)


def _train_network(
    recipe: Recipe, features: Features, inputs: Inputs, labels: Array, seed: int, device: str
) -> Model:
    import torch

    from miaudit.training.build import build_network, can_stack
    from miaudit.training.feed import Feed, make_picks
    from miaudit.training.hardware import choose_device
    from miaudit.training.loop import train
    from miaudit.training.predict import predict
    from miaudit.training.trainer import Replica, Trainer, TrainingConfig

    place, rows = choose_device(device), np.arange(len(labels))
    present, numbered = np.unique(labels, return_inverse=True)
    images, targets = features(inputs), torch.from_numpy(numbered).to(place)
    network = build_network(recipe, images.shape[1:], len(present), seed)
    config = TrainingConfig(Feed(images, place), lambda _inputs, batch: targets[batch], recipe)
    train([Trainer(config, [Replica(network, rows, seed)], stacked=can_stack(recipe))])

    def answer(images: Floats) -> Floats:
        return predict(network, Feed(images, place), make_picks(np.arange(len(images))))

    return _Substitute(answer, features, present)
