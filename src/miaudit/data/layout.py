"""Finding the header of a text table, and how its cells are separated and quoted."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from miaudit.config.data import TableFile
from miaudit.data.columns import label_names, plain_name
from miaudit.data.spelling import NUMBER
from miaudit.errors import AuditError, unknown

log = logging.getLogger(__name__)

ALIGNED = r"\s+"  # pandas' separator for columns that are aligned by runs of spaces
SEPARATORS = (",", ";", "\t", "|", " ", ALIGNED)
MAX_TITLE_LINES = 50
LINES_COMPARED = 20


@dataclass(frozen=True)
class Layout:
    """How a text file holds its table."""

    separator: str
    quote: str
    padded: bool
    """Whether the spaces around a cell are no part of its value."""
    names: Sequence[str] = ()
    lines_above: int = 0
    """The number of lines above the first record."""

    def rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Split lines into cells."""
        separator = self.separator
        if separator == ALIGNED:
            lines, separator = (line.expandtabs().strip() for line in lines), " "
        return csv.reader(
            lines, delimiter=separator, quotechar=self.quote, skipinitialspace=self.padded
        )


def find_layout(top: list[str], file: TableFile, model_columns: Sequence[str] = ()) -> Layout:
    """Return the layout of a file that starts with the lines `top`.

    The header is the fullest line that names the label. A file without one has `file.columns`,
    or else `model_columns` and then the label.
    """
    top = top[: MAX_TITLE_LINES + 10 * LINES_COMPARED]
    lines = [line for separator in SEPARATORS for line in _possible_starts(top, separator)]
    if not lines:
        raise AuditError(f"{file.path} has no columns separated by , ; | tabs or spaces.")
    lines.sort(key=lambda line: (_is_spaced(line), -sum(map(bool, line.names)), line.lines_above))
    for line in lines:
        # Without a header, a record may hold the label's name as a value.
        names_columns = not file.columns or 2 * _shared(line, file.columns) > len(file.columns)
        if _is_header(line, file.label, model_columns) and names_columns:
            return line
    # A line with half of the model's columns is a header, which lacks the label.
    is_headless = 2 * _shared(lines[0], model_columns) < len(model_columns)
    labels = label_names(file.label, file.columns)
    names = file.columns or ((*model_columns, *labels) if is_headless else ())
    if records := [line for line in lines if len(line.names) == len(names)]:
        if not file.columns:
            log.info("%s has no header: taking the model's columns, and then the label", file.path)
        first = min(records, key=lambda line: (_is_spaced(line), line.lines_above))
        return replace(first, names=names, lines_above=first.lines_above - 1)
    if file.columns:
        raise AuditError(f"{file.path} has no line of {len(names)} cells, as `columns` has.")
    fault = unknown("column", file.label, lines[0].names) if labels else "no line names its columns"
    raise AuditError(
        f"{file.path}: {fault}. If the file has no header, name its columns in `columns`."
    )


def _is_header(line: Layout, label: str, model_columns: Sequence[str]) -> bool:
    """Return whether a line names a label or, in a table without labels, the features."""
    if label:
        return bool(_shared(line, label_names(label, line.names)))
    if model_columns:
        return 2 * _shared(line, model_columns) >= len(model_columns)
    is_numbered = list(line.names) == list(map(str, range(len(line.names))))  # as pandas does
    return is_numbered or not any(map(NUMBER.fullmatch, line.names))


def _is_spaced(line: Layout) -> bool:
    """Return whether spaces separate the cells: the last resort, as titles hold spaces too."""
    return line.separator in (" ", ALIGNED)


def _shared(line: Layout, names: Sequence[str]) -> int:
    """Count the names that are among a line's cells."""
    return len({*map(plain_name, names)} & {*map(plain_name, line.names)})


def _possible_starts(top: list[str], separator: str) -> Iterator[Layout]:
    """Yield a layout for each line that could be the header under this separator."""
    mark = "[ \t]" if separator == ALIGNED else re.escape(separator)
    if not re.search(mark, text := "".join(top)):
        return
    quote = _quote(text, mark)
    is_padded = separator == ALIGNED or (separator != " " and _is_padded(text, mark, quote))
    layout = Layout(separator, quote, is_padded)
    # Each line is split alone, since a title may hold a stray quote.
    rows = [next(layout.rows([line]), []) for line in top[: MAX_TITLE_LINES + LINES_COMPARED]]
    for number, cells in enumerate(rows[:MAX_TITLE_LINES], start=1):
        agree = [len(row) == len(cells) for row in rows[number:] if any(row)][:LINES_COMPARED]
        if separator == " ":  # two spaces then stand for an empty cell
            fits = any(agree) and all(agree) and all(cells[1:])
        else:
            fits = separator != ALIGNED or 2 * sum(agree) > len(agree)
        names = [cell.strip() for cell in cells]
        if fits and sum(map(bool, names)) > 1:
            yield replace(layout, names=names, lines_above=number)


def _quote(text: str, mark: str) -> str:
    """Return the quote character. An apostrophe that only opens a cell, as in 'tis, is not one."""
    start, end = rf"(?m)(?:^|(?<={mark})) *", rf" *(?:$|(?={mark}))"
    rest, quoted = re.subn(rf"{start}'.*?'{end}", "", text) if "'" in text else (text, 0)
    return "'" if quoted and not re.search(f"{start}['\"]", rest) else '"'


def _is_padded(text: str, mark: str, quote: str) -> bool:
    """Return whether a space follows every separator in most lines, or precedes a quoted cell."""
    unquoted = re.sub(rf'(?m)(?:^|(?<={mark}))"(?:[^"\n]|"")*"', "x", text)
    lines = [line for line in unquoted.splitlines() if line.strip()]
    tight = sum(bool(re.search(rf"{mark}\S", line)) for line in lines)
    return 2 * tight < len(lines) or bool(re.search(f"{mark} {quote}", unquoted))
