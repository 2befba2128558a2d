"""Recipes: a network, how it trains, and its defense."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from miaudit.config.base import Settings
from miaudit.config.data import Modality
from miaudit.config.fine_tuning import FineTuning

NOT_IN_KEYS = ("min_accuracy", "shard_size")
Dropout = Annotated[float, Field(ge=0, lt=1)]


class Mlp(Settings):
    """A fully connected network. Images are flattened."""

    kind: Literal["mlp"] = "mlp"
    hidden: tuple[PositiveInt, ...] = (512, 256, 128)
    """The widths of the hidden layers."""
    activation: Literal["relu", "tanh", "silu"] = "relu"
    """The hidden layers' activation."""
    dropout: Dropout = 0.1
    """Dropout after each hidden layer."""
    initial: Literal["xavier", "pytorch"] = "xavier"
    """The initial weights: Xavier-normal with zero biases, or PyTorch's default."""


class SmallCnn(Settings):
    """Blocks of a 3×3 convolution, pooling, batch norm and ReLU, then one hidden layer."""

    kind: Literal["cnn"]
    channels: tuple[PositiveInt, ...] = Field((16, 32), min_length=1)
    """The channels of each block."""
    hidden: PositiveInt = 128
    """The width of the hidden layer."""


class Vision(Settings):
    """One of torchvision's networks, adapted to 32×32 images."""

    kind: Literal["vgg16", "resnet50", "densenet121", "mobilenet_v2"]


class Transformer(Settings):
    """A pretrained text classifier from transformers, fine-tuned whole."""

    kind: Literal["transformer"]
    pretrained: str
    """A Hugging Face model name, or a folder with safetensors weights."""
    revision: str = "main"
    """The hub's branch, tag or commit."""
    max_tokens: PositiveInt = 128
    """Longer texts are cut."""


class Custom(Settings):
    """Your own network."""

    kind: Literal["custom"]
    factory: str = Field(pattern=r"^[A-Za-z_][\w.]*:[A-Za-z_]\w*$")
    """`module:function`. It takes a record's shape and the class count, and returns a module."""


Network = Annotated[Mlp | SmallCnn | Vision | Transformer | Custom, Field(discriminator="kind")]


def _network_name(network: Network) -> str:
    """Return the network's name in tables."""
    match network:
        case Mlp():
            return "-".join(["mlp", *map(str, network.hidden)])
        case SmallCnn():
            return "-".join(["cnn", *map(str, network.channels)])
        case Transformer():
            return _short_name(network.pretrained)
        case Custom():
            return network.factory
    return network.kind


def _short_name(pretrained: str) -> str:
    return "-".join(re.findall(r"\w+", pretrained.rstrip("/").split("/")[-1]))


def accepted_data(network: Network) -> tuple[Modality, ...]:
    """Return the modalities that the network can take."""
    if isinstance(network, Transformer):
        return ("text",)
    return ("table", "images") if isinstance(network, Mlp | Custom) else ("images",)


class Estimator(Settings):
    """A scikit-learn estimator, or one of XGBoost's or LightGBM's."""

    name: str = Field(pattern=r"^(sklearn|xgboost|lightgbm)(\.[A-Za-z]\w*)+$")
    """Its import path, such as `sklearn.ensemble.RandomForestClassifier`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Its arguments. A mapping with a `name` among them, as in a pipeline's `steps`, is an
    estimator too."""

    def __hash__(self) -> int:
        return hash(self.name)


class Augmentation(Settings):
    """Random changes to images, in training and in an attack's queries."""

    pad: int = Field(4, ge=0, le=64)
    """Pad with this many zeros on each side, and crop back at random."""
    flip: bool = True
    """Mirror half of the images."""


class Privacy(Settings):
    """DP-SGD through Opacus. Give either `noise_multiplier` or `epsilon`."""

    clip: PositiveFloat = 10.0
    """The clipping norm of each record's gradient."""
    noise_multiplier: float | None = Field(None, ge=0)
    """The noise's standard deviation, in clipping norms."""
    epsilon: PositiveFloat | None = None
    """The budget to spend, from which the noise follows."""
    delta: float = Field(1e-5, gt=0, lt=1)
    """The δ at which ε is stated."""

    @model_validator(mode="after")
    def _one_way_to_set_the_noise(self) -> Self:
        if (self.noise_multiplier is None) == (self.epsilon is None):
            raise ValueError("give either noise_multiplier or epsilon")
        return self


class Training(Settings):
    """How a network is optimised. The defaults are RAPID's for tables."""

    epochs: PositiveInt = 50
    """Passes over the training set."""
    batch_size: PositiveInt = 128
    """Records in each step."""
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    """The optimizer."""
    learning_rate: PositiveFloat = 0.1
    """The first epoch's learning rate."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """SGD's momentum, or Adam's β₁."""
    weight_decay: float = Field(5e-4, ge=0)
    """Added to the gradient, except by `adamw`, which shrinks the weights."""
    l2: float = Field(0.0, ge=0)
    """λ of a penalty λ‖w‖² in the loss, over all parameters."""
    schedule: Literal["cosine", "constant", "steps"] = "cosine"
    """The learning rate's schedule. `steps` divides it by 10 at half and at three quarters."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The precision of training. `auto` is bfloat16 where the hardware has it."""


class Recipe(Training):
    """Everything that decides a model, apart from its data and seed."""

    shorthands = ("extends",)

    network: Network = Mlp()
    """The architecture, chosen by `kind`."""
    estimator: Estimator | None = None
    """An estimator to train, in place of a network and its training settings."""
    fine_tuning: FineTuning | None = None
    """A causal language model to fine-tune, in place of a network and its training settings."""
    augmentation: Augmentation | None = None
    """For images only."""
    privacy: Privacy | None = None
    """The defense."""
    keep: Literal["last", "best"] = "last"
    """Which epoch to keep. `best` judges accuracy on records that no attack is evaluated on."""
    min_accuracy: float | None = Field(None, ge=0, le=1)
    """A model less accurate on its own training set stops the run. By default it must beat
    always guessing the commonest class."""
    shard_size: PositiveInt = 8
    """Models in each job. It changes no model."""

    @model_validator(mode="after")
    def _an_estimator_trains_itself(self) -> Self:
        unused = self.model_dump(exclude_defaults=True).keys() - {"estimator", *NOT_IN_KEYS}
        if self.estimator and unused:
            raise ValueError(f"an estimator takes no {min(unused)}: give its settings in `params`")
        return self

    @model_validator(mode="after")
    def _fine_tuning_stands_alone(self) -> Self:
        unused = self.model_dump(exclude_defaults=True).keys() - {"fine_tuning", "shard_size"}
        if self.fine_tuning and unused:
            raise ValueError(f"{min(unused)} has no effect beside `fine_tuning`")
        if self.fine_tuning and not self.fine_tuning.base:
            raise ValueError("`fine_tuning` needs a `base`")
        return self

    @property
    def is_network(self) -> bool:
        """Whether miaudit's own loop trains the models."""
        return not (self.estimator or self.fine_tuning)

    @property
    def name(self) -> str:
        """The name of the recipe's models in tables."""
        if self.estimator:
            return self.estimator.name.rpartition(".")[2]
        if tuning := self.fine_tuning:
            method = "full" if tuning.adapter is None else tuning.adapter.get("peft_type", "lora")
            return f"{_short_name(tuning.base or '')}-{method.lower()}"
        return _network_name(self.network)

    def undefended(self) -> "Recipe":
        """Return the recipe for students and surrogates.

        It has no defense, and keeps the last epoch, since they see no true label to choose one by.
        """
        if self.estimator:
            return STUDENT
        return self.model_copy(update={"privacy": None, "l2": 0.0, "keep": "last"})

    def defenses(self) -> str:
        """Return the recipe's defenses, as tables name them."""
        parts = []
        if privacy := self.privacy:
            budget = f"epsilon={privacy.epsilon:g}" if privacy.epsilon else None
            parts.append(f"DP-SGD {budget or f'noise={privacy.noise_multiplier:g}'}")
        if self.is_network and isinstance(self.network, Mlp) and self.network.dropout:
            parts.append(f"dropout p={self.network.dropout:g}")
        if self.l2:
            parts.append(f"L2 lambda={self.l2:g}")
        return ", ".join(parts) or "undefended"

    def identity(self) -> dict[str, object]:
        """Return the settings that decide the weights, which go into a model's key."""
        alternatives = {"estimator", "fine_tuning"}
        if not self.is_network:
            return self.model_dump(
                mode="json", include={n for n in alternatives if getattr(self, n)}
            )
        return self.model_dump(mode="json", exclude={*alternatives, *NOT_IN_KEYS})


# The network that imitates a model which is not one of miaudit's own.
STUDENT = Recipe(
    network=Mlp(hidden=(128,), activation="tanh", dropout=0, initial="pytorch"),
    optimizer="adamw",
    learning_rate=0.003,
    min_accuracy=0,
)
