"""Settings of a learned scorer, apart from torch so that planning stays quick."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from miaudit.config.recipe import Dropout, Training


class ScorerSettings(Training):
    """A classifier of members, trained on the shadow's records. Its last epoch is used."""

    kind: Literal["mlp", "transformer"] = "mlp"
    """An MLP, or an encoder that takes each input as a token."""
    hidden: tuple[PositiveInt, ...] = Field((512, 256, 128), min_length=1)
    """An MLP's hidden widths."""
    activation: Literal["relu", "tanh", "silu"] = "relu"
    """An MLP's activation."""
    dropout: Dropout = 0.2
    """In an MLP, after each hidden layer but the last."""
    layers: PositiveInt = 3
    """A transformer's encoder layers."""
    heads: PositiveInt = 4
    """A transformer's attention heads."""
    head_width: PositiveInt = 16
    """The width of each head. The feed-forward layers are twice as wide as all heads together."""
    epochs: PositiveInt = 150
    optimizer: Literal["sgd", "adam", "adamw"] = "adam"
    learning_rate: PositiveFloat = 2e-4
    schedule: Literal["cosine", "constant", "steps"] = "constant"
    precision: Literal["auto", "float32", "bfloat16"] = "float32"
