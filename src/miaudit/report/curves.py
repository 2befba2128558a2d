"""Figures drawn from each candidate's score: ROC curves and histograms."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from miaudit.arrays import Floats, Mask
from miaudit.config.displays import FigureSettings
from miaudit.errors import AuditError
from miaudit.evaluation.roc import Roc
from miaudit.evaluation.stage import load_outcome
from miaudit.report.canvas import add_legend, panels, series_look
from miaudit.report.words import attack_title, study_titles, title_of
from miaudit.store.entries import Store

LOSS_RANGES = {"Small": (0, 0.002), "Medium": (0.002, 1), "Large": (1, np.inf)}
DASHES = ("-", "--", ":", "-.")


def roc(store: Store, results: pd.DataFrame, view: FigureSettings) -> Figure:
    """Log-log. The line is the mean over seeds, and the band their range."""
    groups = results.groupby(view.x, sort=False)
    figure, all_axes = panels(len(groups))
    titles = study_titles(results)
    signals = list(results["signal"].dropna().unique()) if "signal" in results else []
    budgets = sorted(results["query_budget"].dropna().unique()) if "query_budget" in results else []
    for axes, (value, panel) in zip(all_axes, groups, strict=True):
        runs = ["study", "attack", *["query_budget"] * bool(budgets)]
        for _, seeds in panel.groupby(runs, sort=False, dropna=False):
            row = seeds.iloc[0]
            look = series_look(row, "attack", 0)
            if len(signals) > 1 and row["signal"] in signals:
                look["label"] += f", {title_of(row['signal']).lower()}"
                look["linestyle"] = DASHES[signals.index(row["signal"])]
            if pd.notna(budget := row.get("query_budget")):
                look["label"] = attack_title(row)
                look["linestyle"] = DASHES[budgets[::-1].index(budget) % len(DASHES)]
            curves = [Roc.of(*load_outcome(store, key)) for key in seeds["evaluation"]]
            _draw_roc(axes, curves, look)
        smallest = 1 / panel["nonmembers"].max()
        axes.plot([smallest, 1], [smallest, 1], color="black", linewidth=0.6, label="Chance")
        axes.set(xscale="log", yscale="log", xlim=(smallest, 1), ylim=(smallest, 1))
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        title = titles[value] if view.x == "study" else f"{title_of(view.x)}: {value}"
        axes.set_title(title, fontsize="medium", wrap=True)
        axes.grid(alpha=0.25)
    add_legend(figure)
    return figure


def _draw_roc(axes: Axes, curves: list[Roc], look: dict[str, object]) -> None:
    nonmembers = curves[0].nonmembers
    counts = np.unique(np.geomspace(1, nonmembers, 300).round().astype(int))
    tpr = np.array([curve.tpr[curve.point_within(counts)] for curve in curves])
    (line,) = axes.step(counts / nonmembers, tpr.mean(0), where="post", linewidth=1.4)
    line.set(**look)
    band = counts / nonmembers, tpr.min(0), tpr.max(0)
    axes.fill_between(*band, step="post", color=line.get_color(), alpha=0.1, linewidth=0)


def calibration(store: Store, results: pd.DataFrame, _view: FigureSettings) -> Figure:
    """Raw and calibrated scores, for records of small, medium and large loss."""
    member, (raw, calibrated) = _first_run(store, results, ["loss", "watson"])
    figure, axes = panels(6)
    for column, (size, (low, high)) in enumerate(LOSS_RANGES.items()):
        chosen = (-raw >= low) & (-raw < high)
        _histogram(axes[column], member[chosen], raw[chosen], "Raw score: minus the loss")
        _histogram(axes[column + 3], member[chosen], calibrated[chosen], "Calibrated score")
        axes[column].set_title(f"{size} loss: [{low:g}, {high:g})", fontsize="medium")
    add_legend(figure)
    return figure


def scores(store: Store, results: pd.DataFrame, _view: FigureSettings) -> Figure:
    member, (calibrated, final) = _first_run(store, results, ["watson", "rapid"])
    figure, axes = panels(2)
    _histogram(axes[0], member, calibrated, "Calibrated score")
    _histogram(axes[1], member, (1 + np.tanh(final / 2)) / 2, "RAPID's score, after the sigmoid")
    add_legend(figure)
    return figure


def _first_run(
    store: Store, results: pd.DataFrame, attacks: list[str]
) -> tuple[Mask, list[Floats]]:
    """The first study's first seed."""
    _, run = next(iter(results.groupby(["study", "seed"], sort=False)))
    keys = dict(zip(run["attack"], run["evaluation"], strict=True))
    if not keys.keys() >= set(attacks):
        raise AuditError(f"This figure needs the attacks {' and '.join(attacks)} in its study.")
    outcomes = [load_outcome(store, keys[attack]) for attack in attacks]
    return outcomes[0][0], [score for _, score in outcomes]


def _histogram(axes: Axes, member: Mask, values: Floats, label: str) -> None:
    edges = np.histogram_bin_edges(values, 40).tolist()
    axes.hist(values[member], edges, alpha=0.6, color="tab:red", label="Members")
    axes.hist(values[~member], edges, alpha=0.6, color="tab:blue", label="Non-members")
    axes.set(xlabel=label, ylabel="Records")
    axes.locator_params(axis="x", nbins=5)
