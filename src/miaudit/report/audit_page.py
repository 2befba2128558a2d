"""An audit's HTML page. It holds no record and no id."""

import pandas as pd

from miaudit.attacks.registry import attack_class
from miaudit.config.tasks import task_class
from miaudit.evaluation.roc import Roc
from miaudit.evaluation.verbatim import ENOUGH_TOKENS
from miaudit.report.advice_text import next_steps
from miaudit.report.assumption_text import assumptions
from miaudit.report.audit_text import conclusion
from miaudit.report.roc_plot import roc_plot
from miaudit.report.templates import render
from miaudit.report.verdict_text import Summary


def audit_page(summary: Summary, metrics: pd.DataFrame, curves: dict[str, Roc]) -> str:
    """Render the page from `summary.json`, `metrics.csv` and each attack's ROC curve."""
    titles = {name: attack_class(name).title for name in curves}
    by_title = {
        titles[name]: [curve]
        for name, curve in curves.items()
        if len(curve.thresholds) > 2 or name == summary["attack"]  # equal scores make no curve
    }
    return render(
        "audit.html.jinja",
        for_owner=True,
        VERBATIM_TOKENS=ENOUGH_TOKENS,
        summary=summary,
        task=task_class(summary["task"]),
        conclusion=conclusion(summary),
        plot=roc_plot(by_title, titles[summary["attack"]]),
        results=metrics.assign(title=metrics["attack"].map(titles)).to_dict("records"),
        assumptions=assumptions(summary),
        next_steps=next_steps(summary),
    )
