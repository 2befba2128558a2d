"""A table of text, and its forms: Markdown, LaTeX and plain text. The page renders its own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from textwrap import fill

from tabulate import tabulate

from miaudit.report.words import NOTES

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
class Grid:
    title: str
    header: Sequence[tuple[str, ...]]
    """For each column, its heading on each level. Neighbours that agree are merged."""
    rows: list[list[str]]
    remarks: tuple[str, ...] = ()
    labels: int = 1
    """How many columns on the left hold names, not numbers."""

    @property
    def notes(self) -> list[str]:
        """The remarks, and the meaning of each mark that the cells use."""
        text = " ".join(cell for row in [*self.header, *self.rows] for cell in row)
        used = [(mark, note) for mark, note in NOTES.items() if mark in text]
        return [
            *self.remarks,
            *(f"{mark} {note}" if len(mark) == 1 else note for mark, note in used),
        ]

    def header_spans(self) -> list[list[tuple[str, int]]]:
        """For each level, its headings and how many columns each covers."""
        return [
            [(path[-1], len(list(same))) for path, same in groupby(c[:depth] for c in self.header)]
            for depth in range(1, len(self.header[0]) + 1)
        ]

    def without_column(self, index: int) -> "Grid":
        header = [column for i, column in enumerate(self.header) if i != index]
        rows = [row[:index] + row[index + 1 :] for row in self.rows]
        return replace(self, header=header, rows=rows, labels=self.labels - (index < self.labels))

    def markdown(self) -> str:
        def text(cell: str) -> str:
            return re.sub(r"([\\|*`<$\[]|(?<!\w)_)", r"\\\1", cell)

        header = [text(": ".join(filter(None, column))) for column in self.header]
        body = self._tabulate([[text(cell) for cell in row] for row in self.rows], header, "pipe")
        return "\n\n".join([f"**{text(self.title)}**", body, *map(text, self.notes)]) + "\n"

    def plain(self) -> str:
        """Without the notes on marks."""
        header = [fill(" ".join(column), PLAIN_HEADING_WIDTH) for column in self.header]
        body = self._tabulate(self.rows, header, "simple")
        return "\n".join([self.title, *self.remarks, "", body, ""])

    def latex(self) -> str:
        def text(cell: str) -> str:
            return cell.translate(str.maketrans(_TEX))

        header = [
            [rf"\multicolumn{{{span}}}{{c}}{{{text(cell)}}}" for cell, span in level]
            for level in self.header_spans()
        ]
        lines = [
            r"% Needs \usepackage{adjustbox,booktabs}",
            r"\begin{table*}\centering",
            rf"\caption{{{text(self.title)}}}",
            r"\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{{''.join(side[0] for side in self._alignment())}}}\toprule",
            *(" & ".join(level) + r" \\" for level in header),
            r"\midrule",
            *(" & ".join(map(text, row)) + r" \\" for row in self.rows),
            r"\bottomrule\end{tabular}\end{adjustbox}",
            rf"\par\smallskip\footnotesize {' '.join(map(text, self.notes))}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def _alignment(self) -> list[str]:
        return ["left"] * self.labels + ["right"] * (len(self.header) - self.labels)

    def _tabulate(self, rows: list[list[str]], header: list[str], form: str) -> str:
        return tabulate(rows, header, form, disable_numparse=True, colalign=self._alignment())
