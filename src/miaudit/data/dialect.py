"""Finding the header of a text table, and how its cells are separated and quoted."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from miaudit.config.data import TableFile
from miaudit.data.columns import find_column, plain_name
from miaudit.errors import AuditError

SEPARATORS = ",;\t|"
SPACES = r"\s+"  # pandas' name for runs of spaces, which align columns
MAX_LINES_ABOVE_HEADER = 50
LINES_COMPARED = 20


class NoHeaderError(AuditError):
    """No line names the label. `cells` are those of the likeliest header."""

    def __init__(self, message: str, cells: list[str]) -> None:
        super().__init__(message)
        self.cells = cells


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str
    padded: bool
    """Whether a space follows each separator, and so is no part of the next cell."""

    @classmethod
    def of(cls, lines: list[str], separator: str) -> "Dialect":
        text = "".join(lines)
        mark = "[ \t]" if separator == SPACES else re.escape(separator)
        start, end = rf"(?m)(?:^|(?<={mark})) *", rf" *(?:$|(?={mark}))"
        # An apostrophe that opens a cell and does not close it, as in 'tis, is no quote.
        rest, cells = re.subn(rf"{start}'.*?'{end}", "", text) if "'" in text else (text, 0)
        quote = "'" if cells and not re.search(f"{start}['\"]", rest) else '"'
        bare = re.sub(rf'(?m)(?:^|(?<={mark}))"(?:[^"\n]|"")*"', "x", text)
        filled = [line for line in bare.splitlines() if line.strip()]
        tight = sum(bool(re.search(rf"{mark}\S", line)) for line in filled)
        padded = 2 * tight < len(filled) or f"{separator} {quote}" in bare
        return cls(separator, quote, separator == SPACES or (padded and separator != " "))

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        separator = self.separator
        if separator == SPACES:
            lines, separator = (line.expandtabs().strip() for line in lines), " "
        return csv.reader(
            lines, delimiter=separator, quotechar=self.quote, skipinitialspace=self.padded
        )


@dataclass(frozen=True)
class Line:
    number: int
    dialect: Dialect
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def first_line(top: list[str], file: TableFile) -> Line:
    """The header: the fullest line that names the label. With `columns`, the first record."""
    top = top[: MAX_LINES_ABOVE_HEADER + 10 * LINES_COMPARED]
    seen: list[Line] = []
    label = plain_name(file.label)
    # Titles and values hold spaces too, so spaces are tried last.
    for separators in (SEPARATORS, [" ", SPACES]):
        lines = [line for separator in separators for line in _lines(top, separator)]
        seen = seen or lines
        if file.columns:
            if whole := [line for line in lines if len(line.cells) == len(file.columns)]:
                return min(whole, key=lambda line: line.number)
        elif headers := [line for line in lines if label in map(plain_name, line.cells)]:
            return max(headers, key=lambda line: (line.filled, -line.number))
    if not seen:
        raise AuditError(f"{file.path} has no columns separated by , ; | tabs or spaces.")
    if file.columns:
        raise AuditError(f"{file.path} has no line of {len(file.columns)} cells, as `columns` has.")
    likeliest = max(seen, key=lambda line: line.filled)
    try:
        find_column(file.label, likeliest.cells, file.path)
    except AuditError as error:
        hint = "If the file has no header, name its columns in `columns`."
        raise NoHeaderError(f"{error}. {hint}", likeliest.cells) from None
    return likeliest


def _lines(top: list[str], separator: str) -> Iterator[Line]:
    """The lines that could start a table with this separator."""
    if separator in SEPARATORS and not any(separator in text for text in top):
        return
    dialect = Dialect.of(top, separator)
    # Each line is split alone, since a title may hold a stray quote.
    rows = [
        next(dialect.rows([text]), []) for text in top[: MAX_LINES_ABOVE_HEADER + LINES_COMPARED]
    ]
    for number, cells in enumerate(rows[:MAX_LINES_ABOVE_HEADER], start=1):
        line = Line(number, dialect, cells)
        agree = [
            len(row) == len(cells) for row in islice(filter(any, rows[number:]), LINES_COMPARED)
        ]
        if separator == " ":  # two spaces then stand for an empty cell
            fits = any(agree) and all(agree) and all(cells[1:])
        else:
            fits = separator != SPACES or 2 * sum(agree) > len(agree)
        if fits and line.filled > 1:
            yield line
