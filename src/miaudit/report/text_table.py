"""A table of formatted cells, which renders as Markdown, LaTeX or plain text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from textwrap import fill

from tabulate import tabulate

from miaudit.report.formatting import FOOTNOTES

PLAIN_HEADING_WIDTH = 9
_TEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": "$<$",
    ">": "$>$",
    "[": "{[}",
    "]": "{]}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "∞": r"$\infty$",
    "ε": r"$\epsilon$",
    "σ": r"$\sigma$",
    "ρ": r"$\rho$",
    "²": "$^2$",
    "–": "--",
}


@dataclass(frozen=True)
class TextTable:
    title: str
    header: Sequence[tuple[str, ...]]
    """For each column, its heading on each level. Neighbours that agree are merged."""
    rows: list[list[str]]
    remarks: tuple[str, ...] = ()
    label_columns: int = 1
    """How many columns on the left hold names, not numbers."""

    @property
    def footnotes(self) -> list[str]:
        """The meaning of each mark that the cells use."""
        text = " ".join(cell for row in [*self.header, *self.rows] for cell in row)
        used = {mark: note for mark, note in FOOTNOTES.items() if mark in text}
        return [f"{mark} {note}" if len(mark) == 1 else note for mark, note in used.items()]

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *self.footnotes]

    def header_spans(self) -> list[list[tuple[str, int]]]:
        """Return each level's headings, with the number of columns that each spans."""
        return [
            [(path[-1], len(list(same))) for path, same in groupby(c[:depth] for c in self.header)]
            for depth in range(1, len(self.header[0]) + 1)
        ]

    def without_column(self, index: int) -> "TextTable":
        header = [column for i, column in enumerate(self.header) if i != index]
        rows = [row[:index] + row[index + 1 :] for row in self.rows]
        labels = self.label_columns - (index < self.label_columns)
        return replace(self, header=header, rows=rows, label_columns=labels)

    def markdown(self) -> str:
        def escape(cell: str) -> str:
            return re.sub(r"([\\|*`<$\[]|(?<!\w)_)", r"\\\1", cell)

        header = [escape(": ".join(filter(None, column))) for column in self.header]
        body = self._tabulate([[escape(cell) for cell in row] for row in self.rows], header, "pipe")
        return "\n\n".join([f"**{escape(self.title)}**", body, *map(escape, self.notes)]) + "\n"

    def plain(self) -> str:
        """Render as plain text, without the footnotes."""
        header = [fill(" ".join(column), PLAIN_HEADING_WIDTH) for column in self.header]
        body = self._tabulate(self.rows, header, "simple")
        return "\n".join([self.title, *self.remarks, "", body, ""])

    def latex(self) -> str:
        def escape(cell: str) -> str:
            return cell.translate(str.maketrans(_TEX))

        header = [
            [rf"\multicolumn{{{span}}}{{c}}{{{escape(cell)}}}" for cell, span in level]
            for level in self.header_spans()
        ]
        lines = [
            r"% Needs \usepackage{adjustbox,booktabs}",
            r"\begin{table*}\centering",
            rf"\caption{{{escape(self.title)}}}",
            r"\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{{''.join(side[0] for side in self._alignment())}}}\toprule",
            *(" & ".join(level) + r" \\" for level in header),
            r"\midrule",
            *(" & ".join(map(escape, row)) + r" \\" for row in self.rows),
            r"\bottomrule\end{tabular}\end{adjustbox}",
            rf"\par\smallskip\footnotesize {' '.join(map(escape, self.notes))}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def _alignment(self) -> list[str]:
        return ["left"] * self.label_columns + ["right"] * (len(self.header) - self.label_columns)

    def _tabulate(self, rows: list[list[str]], header: list[str], form: str) -> str:
        return tabulate(rows, header, form, disable_numparse=True, colalign=self._alignment())
