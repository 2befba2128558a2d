"""What can be asked of a model. Each kind of query gives a score table."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from miaudit.config.base import Settings


class Logits(Settings):
    """The logits of the plain record, then of `views − 1` augmentations."""

    kind: Literal["logits"] = "logits"
    views: PositiveInt = 1


class GradientNorm(Settings):
    """The L2 norm of the loss's gradient over all parameters, for each view."""

    kind: Literal["gradient_norm"] = "gradient_norm"
    views: PositiveInt = 1


class Sensitivity(Settings):
    """How fast each class's probability changes in random directions."""

    kind: Literal["sensitivity"] = "sensitivity"
    directions: PositiveInt = 10
    """Gaussian directions to average over."""
    step: PositiveFloat = 1e-3
    """The finite difference's ε."""


class Trajectory(Settings):
    """A student's margin after each epoch of its distillation."""

    kind: Literal["trajectory"] = "trajectory"


class Crafting(Settings):
    """How Canary optimises its queries on the references."""

    queries: PositiveInt = 10
    """Queries a record, each started from its own view."""
    steps: PositiveInt = 30
    """Adam steps a query."""
    learning_rate: PositiveFloat = 0.05
    """In normalised pixel values."""
    radius: PositiveFloat = 1.0
    """The greatest change to a pixel, out of 255."""
    in_logit: float = 10.0
    """Online, the label's logit that the IN model is pushed toward."""


class Crafted(Settings):
    """The margin at queries that were optimised on the references."""

    kind: Literal["crafted"] = "crafted"
    crafting: Crafting = Crafting()


class Label(Settings):
    """The predicted class alone."""

    kind: Literal["prediction"] = "prediction"


class Walks(Settings):
    """How far a record moves toward noise before its label changes. Asks valid values only."""

    kind: Literal["walks"] = "walks"
    walks: PositiveInt = 30
    """Walks a record. The shortest count most."""
    bisections: PositiveInt = 9
    """Queries a walk."""


class HopSkipJump(Settings):
    """ART's search for the nearest boundary. It asks any number within a feature's range."""

    kind: Literal["hopskipjump"]
    iterations: PositiveInt = 50
    """ART's `max_iter`. 50 take about 25,000 queries a record."""


class Linearised(Settings):
    """The nearest boundary, by repeated linearisation. It needs gradients: for surrogates."""

    kind: Literal["gradient"] = "gradient"
    rivals: PositiveInt = 3
    """How many of the nearest classes to try."""
    steps: PositiveInt = 5
    """Linearisations a rival."""


class Influence(Settings):
    """Each candidate's weight in a model of the labels that an extraction recorded."""

    kind: Literal["influence"] = "influence"
    penalty: PositiveFloat = 1.0
    """The L2 penalty on the weights."""
    steps: PositiveInt = 150
    """Steps of L-BFGS."""


class Stationarity(Settings):
    """Each record's coefficient when the weights are regressed on all the records' gradients."""

    kind: Literal["stationarity"] = "stationarity"
    ridge: PositiveFloat = 0.03
    """The L2 penalty, as a share of a gradient's squared norm."""


class Leaves(Settings):
    """Each record's log-odds of membership, solved from the sums in a tree ensemble's leaves."""

    kind: Literal["leaves"] = "leaves"
    equations: PositiveInt = 5_000
    """How many equations a step solves together. Its time is cubic in this."""
    steps: PositiveInt = 12
    """The most steps that the solver takes."""


class Contents(Settings):
    """Whether the model's file holds each record, or a rare string of it."""

    kind: Literal["contents"] = "contents"


OF_THE_FILE = ("stationarity", "leaves", "contents")
"""The kinds of query that read a model's file."""

Query = Annotated[
    Logits
    | GradientNorm
    | Sensitivity
    | Trajectory
    | Crafted
    | Label
    | Walks
    | HopSkipJump
    | Linearised
    | Influence
    | Stationarity
    | Leaves
    | Contents,
    Field(discriminator="kind"),
]
