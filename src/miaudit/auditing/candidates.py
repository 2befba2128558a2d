"""The records under attack, as an attacker may know them: not which file each came from."""

from dataclasses import dataclass

import numpy as np

from miaudit.arrays import Floats, Ints
from miaudit.data.inputs import Inputs


@dataclass(frozen=True)
class Candidates:
    """All distinct records, in an order that follows from their contents and the seed alone."""

    inputs: Inputs
    labels: Ints
    """Codes of the data's labels."""
    copies: Ints
    """How often each record stands in its file."""
    count: int
    """How many of the records, from the first, are attacked."""
    shared: Ints
    """Records in both files. They are known members, and are not attacked."""
    population: Ints
    """Records that the target did not train on, and that are not attacked."""
    target_size: int
    """Rows that the target trained on."""
    key: str
    """A hash of the other fields."""
    weights: Floats | None = None
    """The sample weight of each copy of a record, if the target trained with weights."""
    people: Ints | None = None
    """A number for each record's person, if that is the unit. A person's records are together."""

    @property
    def units(self) -> Ints:
        """A number for each record's unit: its person, or else the record itself."""
        return np.arange(len(self.copies)) if self.people is None else self.people

    @property
    def share(self) -> float:
        """Of the candidates' rows, the share that are members."""
        own = self.target_size - self.copies[self.shared].sum()
        return float(own / self.copies[: self.count].sum())
