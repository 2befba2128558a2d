"""Settings of users' data files and of splits."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from miaudit.config.base import Settings
from miaudit.config.tasks import DEFAULT_TASK, TaskName

Modality = Literal["table", "images", "text"]


class TableFile(Settings):
    """A text, Excel or Parquet file with a row for each record. Text may be compressed."""

    kind: Literal["table"]
    path: Path
    """The file, absolute or relative to the working directory."""
    label: str
    """The column that holds the class or the number to predict. Several are written `a,b,c`."""
    task: TaskName = DEFAULT_TASK
    """`classification`, `regression`, `multilabel`, `multioutput`, `survival` or `outputs`."""
    person: str | None = None
    """The column that says whose record a row is. The split and the results are then by person."""
    drop: tuple[str, ...] = ()
    """Columns that are not features, such as ids."""
    categorical: tuple[str, ...] = ()
    """Columns to treat as categories although they hold numbers."""
    columns: tuple[str, ...] = ()
    """The names of all columns, for a text file without a header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the numbers leave it open."""
    encoding: str = "utf-8-sig"
    """The encoding of a text file."""
    sheet: str | None = None
    """The sheet of an Excel file. Needed only if several have the label's column."""


class ImageFiles(Settings):
    """Encoded images of one size in Parquet, as Hugging Face exports them."""

    kind: Literal["images"]
    path: Path
    """A Parquet file, or a folder of them."""
    label: str = "label"
    """The column that holds the class."""
    image: str | None = None
    """The column that holds the images. Needed only if several do."""


class TextFile(Settings):
    """Texts to fine-tune a language model on: JSON lines, CSV, Parquet, or a text on each line."""

    kind: Literal["text"]
    path: Path
    """The file, absolute or relative to the working directory."""
    task: Literal["causal_lm"] = "causal_lm"
    """Predicting each token from those before it."""
    text: tuple[str, ...] = Field((), max_length=2)
    """The texts' column, or a prompt's and a completion's. Needed only if they are not named
    `text`, or `prompt` and `completion`."""
    columns: tuple[str, ...] = ()
    """The names of all columns, for a CSV file without a header."""
    encoding: str = "utf-8-sig"
    """The file's encoding."""


UserData = Annotated[TableFile | ImageFiles | TextFile, Field(discriminator="kind")]


class SplitSettings(Settings):
    """Three pools, by default of equal size: the candidates, the shadow's and the references'."""

    size: int | None = Field(None, ge=2)
    """Records that the target trains on. By default a sixth of the data."""
    attacker_size: int | None = Field(None, ge=2)
    """Records that the shadow and each reference train on: half their pool. By default `size`."""
    share_known: float = Field(1.0, gt=0, le=1)
    """The share of the members that are candidates. As many non-members join them."""
    duplicates: Literal["drop", "keep"] = "drop"
    """Whether a record whose input repeats an earlier one takes part. Both ways count them."""
