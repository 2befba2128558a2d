"""The records under attack, as an attacker may know them: not which file each came from."""

from dataclasses import dataclass

from miaudit.arrays import Ints
from miaudit.data.inputs import Inputs


@dataclass(frozen=True)
class Candidates:
    """The arrays of rows count through `inputs`, whose order follows from its contents alone."""

    inputs: Inputs
    labels: Ints
    """Codes of the data's labels."""
    copies: Ints
    """How often each record stands in its file."""
    count: int
    """The first so many records are the candidates."""
    shared: Ints
    """Records in both files. They are known members, and are not attacked."""
    population: Ints
    """Records that the target did not train on, and that are not attacked."""
    target_size: int
    """Rows that the target trained on."""
    key: str
    """Of all the above."""

    @property
    def share(self) -> float:
        """Of the candidates' rows, the share that are members."""
        own = self.target_size - self.copies[self.shared].sum()
        return float(own / self.copies[: self.count].sum())
