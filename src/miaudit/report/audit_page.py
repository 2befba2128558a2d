"""An audit's report: one page that holds no record and no id."""

from typing import Any

import numpy as np
import pandas as pd

from miaudit.attacks.registry import attack_class
from miaudit.config.tasks import task_class
from miaudit.evaluation.roc import Roc
from miaudit.evaluation.subgroups import SMALLEST_GROUP
from miaudit.evaluation.verdict import MOST_LOW_TPR, MOST_MODERATE_TPR
from miaudit.report.audit_words import (
    CONTROLS,
    assumptions,
    conclusion,
    next_steps,
    percent,
    tone,
    utility,
)
from miaudit.report.templates import render

# Okabe and Ito's colours, which stay apart for colour-blind readers, each with dashes for print.
LINES = [
    ("#0072b2", "6 3"),
    ("#009e73", "2 3"),
    ("#cc79a7", "9 3 2 3"),
    ("#b07800", "12 4"),
    ("#56b4e9", "4 2"),
    ("#666666", "1 4"),
]
MOST_ROWS = 40  # of a table of classes or groups
SIDE = 300  # of the plot, in the drawing's units


def audit_page(summary: dict[str, Any], metrics: pd.DataFrame, curves: dict[str, Roc]) -> str:
    title, paragraphs = conclusion(summary)
    decades = int(np.clip(np.ceil(np.log10(summary["nonmembers"]) - 0.35), 2, 4))
    others = [name for name in curves if name != summary["attack"]]
    looks = {name: LINES[i % len(LINES)] for i, name in enumerate(others)}
    looks[summary["attack"]] = ("#c43c00", "none")
    return render(
        "audit.html.jinja",
        summary=summary,
        title=title,
        paragraphs=paragraphs,
        tone=tone(summary),
        risk_bounds=(MOST_LOW_TPR, MOST_MODERATE_TPR),
        most_rows=MOST_ROWS,
        attacks=metrics.to_dict("records"),
        titles={name: attack_class(name).title for name in curves},
        lines=[(name, *look, _points(curves[name], decades)) for name, look in looks.items()],
        ticks=[(SIDE * i / decades, f"{10.0 ** (2 - decades + i):g}%") for i in range(decades + 1)],
        controls=CONTROLS,
        assumptions=assumptions(summary),
        steps=next_steps(summary),
        smallest_group=SMALLEST_GROUP,
        percent=percent,
        utility=utility,
        task=task_class(summary["task"]),
    )


def _points(roc: Roc, decades: int) -> str:
    """Steps on log-log axes."""
    counts = np.unique(np.geomspace(1, roc.nonmembers, 200).round().astype(int))
    rates = np.array([counts / roc.nonmembers, roc.tpr[roc.point_within(counts)]])
    x, y = SIDE * (1 + np.log10(rates.clip(min=10.0**-decades)) / decades)
    corners = zip(x.repeat(2)[1:], SIDE - y.repeat(2)[:-1], strict=True)
    return " ".join(f"{across:.1f},{down:.1f}" for across, down in corners)
