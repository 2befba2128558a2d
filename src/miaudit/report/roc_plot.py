"""The geometry of log-log ROC curves, and of the SVG plot that the pages draw them in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from miaudit.arrays import Floats
from miaudit.evaluation.roc import Roc
from miaudit.report.formatting import exact_percent

GRID_POINTS = 300
SIDE = 300  # of the plot, in the units of the SVG in parts.html.jinja
HIGHLIGHT_COLOUR = "#c43c00"
# Okabe and Ito's colours stay apart for colour-blind readers, and the dashes do so in print.
# The two lengths are coprime, so 30 curves all differ.
COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#b07800", "#56b4e9", "#666666")
DASHES = ("6 3", "2 3", "9 3 2 3", "12 4", "4 2")


@dataclass(frozen=True)
class Line:
    title: str
    colour: str
    dashes: str
    path: str


@dataclass(frozen=True)
class RocPlot:
    lines: list[Line]
    """The highlighted line comes first."""
    ticks: list[tuple[float, str]]
    """The position and the label of each tick, on either axis."""


def on_log_grid(curves: Sequence[Roc]) -> tuple[Floats, Floats]:
    """Return log-spaced FPRs, and each curve's TPRs at them, of shape (curves, FPRs)."""
    nonmembers = curves[0].nonmembers
    counts = np.unique(np.geomspace(1, nonmembers, GRID_POINTS).round().astype(int))
    tprs = [curve.tpr[curve.point_within(counts)] for curve in curves]
    return counts / nonmembers, np.array(tprs)


def roc_plot(curves: Mapping[str, Sequence[Roc]], highlighted: str) -> RocPlot:
    """Lay out a line for each title: the mean of its curves, which are one for each seed."""
    nonmembers = max(seeds[0].nonmembers for seeds in curves.values())
    # The axes gain a decade once about a third of it can be resolved.
    decades = int(np.clip(np.ceil(np.log10(nonmembers) - 0.35), 2, 4))
    others = [title for title in curves if title != highlighted]
    styles = [(highlighted, HIGHLIGHT_COLOUR, "none"), *zip(others, cycle(COLOURS), cycle(DASHES))]
    lines = [
        Line(title, colour, dashes, _svg_path(curves[title], decades))
        for title, colour, dashes in styles
    ]
    ticks = [(SIDE * i / decades, exact_percent(10.0 ** (i - decades))) for i in range(decades + 1)]
    return RocPlot(lines, ticks)


def _svg_path(curves: Sequence[Roc], decades: int) -> str:
    """Return the mean curve as steps. Rounding to whole units keeps a page of many plots small."""
    fprs, tprs = on_log_grid(curves)
    rates = np.array([fprs, tprs.mean(axis=0)]).clip(min=10.0**-decades)
    below_one = np.rint(-SIDE * np.log10(rates) / decades).astype(int)
    x, y = SIDE - below_one[0], below_one[1]
    steps = "".join(f"H{x[i]}V{y[i]}" for i in np.flatnonzero(np.diff(y)) + 1)
    return f"M{x[0]} {y[0]}{steps}H{SIDE}"
