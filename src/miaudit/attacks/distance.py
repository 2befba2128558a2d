"""What `boundary` and `lomime` share: members lie farther from the decision boundary."""

import numpy as np
from pydantic import Field, PositiveInt

from miaudit.arrays import Floats
from miaudit.attacks.base import Needs, ShadowFreeAttack
from miaudit.attacks.evidence import Trial
from miaudit.config.queries import HopSkipJump, Query

HOPSKIPJUMP_CANDIDATES = 300


class DistanceAttack(ShadowFreeAttack):
    candidates: int | None = Field(None, ge=10)
    """Attack a seeded sample of so many. By default all, or 300 with HopSkipJump."""
    random_inputs: PositiveInt = 100
    """Uniformly random valid records, whose distances set the threshold."""
    percentile: float = Field(50.0, ge=0, le=100)
    """Of those distances. ART takes the median; LoMime's equation 11 takes 100."""

    def distances(self, query: Query) -> Needs:
        slow = isinstance(query, HopSkipJump)
        return Needs(
            (query,),
            candidates=self.candidates or (HOPSKIPJUMP_CANDIDATES if slow else None),
            random_inputs=self.random_inputs,
            access="labels",
            data=("table", "images"),
        )

    def score(self, trial: Trial) -> Floats:
        (distances,) = trial.model.queried.values()
        return distances[:, 0, 0].astype(float)

    def threshold(self, trial: Trial) -> float:
        assert trial.population is not None
        return float(np.percentile(self.score(trial.population), self.percentile))
