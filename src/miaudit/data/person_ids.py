"""Reading a column that says whose each record is."""

import re

import numpy as np
import pandas as pd

from miaudit.arrays import Array
from miaudit.data.cells import MISSING
from miaudit.data.labels import distinct_labels

WHOLE_NUMBER = re.compile(r"0*(\d+)(\.0*)?")


def person_ids(column: Array | pd.Series) -> Array:
    """Return each cell as text, or "" where it is missing. 17, 17.0 and 017 are one person."""
    codes, texts = distinct_labels(column)
    return np.array([_spelling(text.strip()) for text in texts], object)[codes]


def _spelling(text: str) -> str:
    if number := WHOLE_NUMBER.fullmatch(text):
        return number[1]
    return "" if text.casefold() in MISSING else text
