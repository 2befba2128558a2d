"""Settings of a model extraction."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from miaudit.config.base import Settings
from miaudit.config.recipe import Training

Share = Annotated[float, Field(gt=0, le=1)]


class RoundTraining(Training):
    """How the surrogate trains in each round, starting from the last round's weights."""

    epochs: PositiveInt = 25
    batch_size: PositiveInt = 256
    optimizer: Literal["sgd", "adam", "adamw"] = "adamw"
    learning_rate: PositiveFloat = 0.003
    weight_decay: float = Field(0.4, ge=0)


class Extraction(Settings):
    """Rounds of synthesising queries, selecting among them, querying the target and training."""

    auxiliary: int = Field(150, ge=2)
    """Real records that the attacker starts from. Their labels count as queries."""
    synthesis: Literal["perturb", "blend"] = "perturb"
    """Change an auxiliary record at random, or mix two of them with values from all."""
    perturbation: Share | None = None
    """ρ: the chance that `perturb` changes a feature. By default half the share of features in
    which two auxiliary records differ."""
    selection: Literal["active", "margin", "random"] = "active"
    """LoMime's three samplings; the smallest gap between the top two logits; or no choice."""
    entropy_share: Share = 0.25
    """The share of the pool that entropy sampling keeps."""
    gradient_share: Share = 0.5
    """γ₁: the share of those that gradient sampling keeps."""
    loss_share: Share = 0.5
    """γ₂: the share of those that loss sampling keeps."""
    margin_share: Share = 0.05
    """The share of the pool that `margin` keeps."""
    growth: Share = 0.25
    """A round asks this share of the queries so far, and at least `auxiliary`."""
    stop_at_fidelity: Share | None = None
    """Stop once the surrogate agrees with the target on this share of some further records."""
    check_records: PositiveInt = 200
    """How many records `stop_at_fidelity` is checked on. Their labels count as queries."""
    training: RoundTraining = RoundTraining()
    """How the surrogate trains. Its network is that of the attacker's recipe."""

    @property
    def real_records(self) -> int:
        """The number of real records that are queried before any synthetic one."""
        return self.auxiliary + (self.check_records if self.stop_at_fidelity else 0)
