"""The settings of attacks that extract a surrogate."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from miaudit.attacks.base import BaseAttack
from miaudit.config.extraction import Extraction

MAX_BUDGET = 10_000_000


class ExtractingAttack(BaseAttack):
    budgets: tuple[Annotated[int, Field(le=MAX_BUDGET)], ...] = Field((10_000,), min_length=1)
    """Numbers of queries. Each gets a surrogate and a row, and all share one query log."""
    extraction: Extraction = Extraction()
    """How the surrogate is made."""

    def runs(self) -> list[Self]:
        return [self.model_copy(update={"budgets": (each,)}) for each in sorted(set(self.budgets))]

    @model_validator(mode="after")
    def _budgets_cover_the_real_records(self) -> Self:
        if min(self.budgets) < self.extraction.real_records:
            raise ValueError(
                f"a budget of {min(self.budgets)} does not cover the labels of the "
                f"{self.extraction.real_records} real records that the extraction starts from"
            )
        return self
