"""Substitute recipes, which train the references of a model that carries no recipe."""

from functools import partial
from typing import Any

import numpy as np

from miaudit.arrays import Array, Floats
from miaudit.config.recipe import Mlp, Recipe, SmallCnn
from miaudit.data.features import Features
from miaudit.data.inputs import Inputs
from miaudit.errors import AuditError
from miaudit.models.base import Model, TrainingFunction
from miaudit.models.function import Function
from miaudit.tasks.base import Task

IMAGE_RECIPES = (
    Recipe(network=SmallCnn(kind="cnn"), epochs=30, batch_size=64, learning_rate=0.02),
    Recipe(network=SmallCnn(kind="cnn"), epochs=4, batch_size=64, learning_rate=0.02),
    Recipe(network=Mlp(hidden=(256,)), epochs=40, batch_size=64, learning_rate=0.02),
)
BOOSTED_TREES = 300  # all rounds and classes together
FOREST_RECORDS = 50_000  # the most that one tree trains on
MLP_EXAMPLES = 400_000  # seen in training, all epochs together


def substitutes(features: Features, size: int, task: Task, device: str) -> list[TrainingFunction]:
    """Return the recipes to try, for training sets of `size` records."""
    if not task.has_direction:
        raise AuditError(
            "Only models of the same recipe can show how training moves bare outputs, and this "
            "model carries no recipe. Add --train MODULE:FUNCTION, a function that trains one."
        )
    recipes: dict[str, Any]
    as_images = features.are_images and task.has_classes
    if as_images:
        recipes = {f"{recipe.name} for {recipe.epochs} epochs": recipe for recipe in IMAGE_RECIPES}
        train = partial(_train_network, device=device)
    else:
        classes = max(2, len(task.class_names)) if task.predicts_classes else 0
        recipes = _table_recipes(size, classes)
        if task.takes_several_labels:
            recipes = {name: _for_several_labels(each) for name, each in recipes.items()}
        train = partial(_train_estimator, task=task.name)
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
    """Return scikit-learn's classifiers by name or, for 0 classes, its regressors."""
    from sklearn import ensemble, linear_model, neural_network

    kind = "Classifier" if classes else "Regressor"
    forest = getattr(ensemble, f"RandomForest{kind}")
    boosting = getattr(ensemble, f"HistGradientBoosting{kind}")
    mlp = getattr(neural_network, f"MLP{kind}")
    epochs = int(np.clip(MLP_EXAMPLES // size, 5, 200))
    rounds = int(np.clip(BOOSTED_TREES // max(1, classes), 1, 100))  # each grows a tree a class
    linear = {"logistic regression": linear_model.LogisticRegression()}
    return (linear if classes else {"ridge regression": linear_model.Ridge()}) | {
        "random forest": forest(max_samples=min(size, FOREST_RECORDS) / size),
        "gradient boosting": boosting(max_iter=rounds, early_stopping=False),
        "MLP": mlp(hidden_layer_sizes=(128,), max_iter=epochs),
    }


def _for_several_labels(recipe: Any) -> Any:
    """Return a forest as it is, and any other estimator once for each label."""
    from sklearn.base import is_classifier
    from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

    if hasattr(recipe, "bootstrap"):
        return recipe
    return (MultiOutputClassifier if is_classifier(recipe) else MultiOutputRegressor)(recipe)


def _train_estimator(
    recipe: Any, features: Features, inputs: Inputs, labels: Array, seed: int, task: str
) -> Model:
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.preprocessing import StandardScaler

    from miaudit.models.cloning import seeded
    from miaudit.models.estimator import Estimator, with_two_classes

    def flat(inputs: Inputs) -> Floats:
        return features(inputs).reshape(inputs.shape[0], -1)

    present = None
    if not hasattr(recipe, "predict_proba"):  # an MLP learns only labels of about unit scale
        recipe = TransformedTargetRegressor(recipe, transformer=StandardScaler())
    elif labels.ndim == 1:
        present, labels = np.unique(labels, return_inverse=True)
    else:
        labels = with_two_classes(labels, [np.unique(labels)] * labels.shape[1])
    model = Estimator(seeded(recipe, seed).fit(flat(inputs), labels), present)
    model.task = task
    model.takes_sparse = True  # `features` keeps few of a sparse matrix's columns
    return model.after(flat)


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

    place = choose_device(device)
    present, numbered = np.unique(labels, return_inverse=True)
    images = features(inputs)
    targets = torch.from_numpy(numbered).to(place)
    network = build_network(recipe, images.shape[1:], len(present), seed)
    config = TrainingConfig(Feed(images, place), lambda _inputs, batch: targets[batch], recipe)
    replica = Replica(network, np.arange(len(labels)), seed)
    train([Trainer(config, [replica], stacked=can_stack(recipe))])

    def substitute(images: Floats) -> Floats:
        return predict(network, Feed(images, place), make_picks(np.arange(len(images))))

    model = Function(substitute)
    model.classes, model.gives = present, "logits"
    return model.after(features)
