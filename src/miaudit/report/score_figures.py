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
from miaudit.report.formatting import attack_title, column_title, study_titles
from miaudit.report.plotting import add_legend, make_panels, series_style
from miaudit.report.results import load_curves
from miaudit.report.roc_plot import on_log_grid
from miaudit.store.entries import Store

LOSS_RANGES = {"Small": (0, 0.002), "Medium": (0.002, 1), "Large": (1, np.inf)}
DASHES = ("-", "--", ":", "-.")


def roc(store: Store, results: pd.DataFrame, settings: FigureSettings) -> Figure:
    """Plot log-log ROC curves. The line is the mean over seeds, and the band their range."""
    groups = results.groupby(settings.x, sort=False)
    figure, all_axes = make_panels(len(groups))
    titles = study_titles(results)
    signals = list(results["signal"].dropna().unique()) if "signal" in results else []
    budgets = sorted(results["query_budget"].dropna().unique()) if "query_budget" in results else []
    runs = [name for name in ("study", "attack", "query_budget") if name in results]
    for axes, (value, panel) in zip(all_axes, groups, strict=True):
        for _, seeds in panel.groupby(runs, sort=False, dropna=False):
            row = seeds.iloc[0]
            style = series_style(row, "attack", 0)
            if len(signals) > 1 and row["signal"] in signals:
                style["label"] += f", {column_title(row['signal']).lower()}"
                style["linestyle"] = DASHES[signals.index(row["signal"])]
            if pd.notna(budget := row.get("query_budget")):
                style["label"] = attack_title(row)
                style["linestyle"] = DASHES[budgets[::-1].index(budget) % len(DASHES)]
            _draw_roc(axes, load_curves(store, seeds), style)
        smallest = 1 / panel["nonmembers"].max()
        axes.plot([smallest, 1], [smallest, 1], color="black", linewidth=0.6, label="Chance")
        axes.set(xscale="log", yscale="log", xlim=(smallest, 1), ylim=(smallest, 1))
        axes.set(xlabel="False positive rate", ylabel="True positive rate")
        title = titles[value] if settings.x == "study" else f"{column_title(settings.x)}: {value}"
        axes.set_title(title, fontsize="medium", wrap=True)
        axes.grid(alpha=0.25)
    add_legend(figure)
    return figure


def _draw_roc(axes: Axes, curves: list[Roc], style: dict[str, object]) -> None:
    fprs, tprs = on_log_grid(curves)
    (line,) = axes.step(fprs, tprs.mean(0), where="post", linewidth=1.4)
    line.set(**style)
    band = fprs, tprs.min(0), tprs.max(0)
    axes.fill_between(*band, step="post", color=line.get_color(), alpha=0.1, linewidth=0)


def calibration(store: Store, results: pd.DataFrame, _settings: FigureSettings) -> Figure:
    """Plot histograms of raw and calibrated scores, for records of small, medium and large loss."""
    member, (raw, calibrated) = _first_run(store, results, ["loss", "watson"])
    figure, axes = make_panels(6)
    for column, (size, (low, high)) in enumerate(LOSS_RANGES.items()):
        chosen = (-raw >= low) & (-raw < high)
        _histogram(axes[column], member[chosen], raw[chosen], "Raw score: minus the loss")
        _histogram(axes[column + 3], member[chosen], calibrated[chosen], "Calibrated score")
        axes[column].set_title(f"{size} loss: [{low:g}, {high:g})", fontsize="medium")
    add_legend(figure)
    return figure


def scores(store: Store, results: pd.DataFrame, _settings: FigureSettings) -> Figure:
    """Plot histograms of the calibrated scores and of RAPID's."""
    member, (calibrated, final) = _first_run(store, results, ["watson", "rapid"])
    figure, axes = make_panels(2)
    _histogram(axes[0], member, calibrated, "Calibrated score")
    _histogram(axes[1], member, (1 + np.tanh(final / 2)) / 2, "RAPID's score, after the sigmoid")
    add_legend(figure)
    return figure


def _first_run(
    store: Store, results: pd.DataFrame, attacks: list[str]
) -> tuple[Mask, list[Floats]]:
    """Return the membership and each attack's scores, for the first study's first seed."""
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
