"""Matplotlib helpers for all figures: panels, a fixed colour for each attack, and the legend."""

import math
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from miaudit.attacks.registry import ATTACKS
from miaudit.report.formatting import attack_title

# In the registry's order, and all dark enough for a thin line.
COLOURS = [
    *("grey", "saddlebrown", "darkorange", "tab:blue", "orchid", "tab:olive", "tab:cyan"),
    *("tab:red", "darkred", "tab:green", "slateblue", "cadetblue", "goldenrod", "deeppink"),
    *("dodgerblue", "indigo", "teal", "mediumvioletred", "darkgreen"),
]


def make_panels(count: int, across: int | None = None) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels, `across` of them to a row."""
    across = across or (2 if count == 4 else min(count, 3))
    down = math.ceil(count / across)
    figure = Figure(figsize=(max(7.0, 4.0 * across), 3.6 * down + 1.2), layout="constrained")
    axes = list(figure.subplots(down, across, squeeze=False).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def series_style(row: pd.Series, by: str, rank: int) -> dict[str, Any]:
    """Return the label and colour of the `rank`th series of a figure grouped by `by`."""
    if by != "attack":
        return {"label": str(row[by]), "color": f"C{rank}"}
    colour = COLOURS[list(ATTACKS).index(row["attack"]) % len(COLOURS)]
    return {"label": attack_title(row, with_budget=False), "color": colour}


def add_legend(figure: Figure, title: str | None = None) -> None:
    """Add one legend under all the panels, with each label once."""
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    entries = {label: handle for each in pairs for handle, label in each}
    across = min(len(entries), int(figure.get_figwidth() // 3))
    figure.legend(
        entries.values(),
        entries,
        loc="outside lower center",
        ncols=across,
        frameon=False,
        title=title,
    )
