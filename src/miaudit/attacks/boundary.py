"""The direct label-only attack: measure each record's distance by querying the target."""

from pydantic import Field

from miaudit.attacks.base import Allowance, Needs
from miaudit.attacks.distance import DistanceAttack
from miaudit.config.queries import HopSkipJump, Walks


class Boundary(DistanceAttack):
    """The distance to the target's decision boundary; 0 for a record that it gets wrong."""

    title = "Boundary distance"

    distance: Walks | HopSkipJump = Field(Walks(), discriminator="kind")
    """How it is measured. `hopskipjump` needs a target that accepts any number, such as 0.4 for
    a bit."""

    def needs(self, allowance: Allowance) -> Needs:
        return self.distances(self.distance)

    def columns(self) -> dict[str, str]:
        return {"distance": self.distance.kind}
