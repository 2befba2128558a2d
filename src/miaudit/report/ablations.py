"""Figures of a metric against settings: a panel a metric, with the mean and spread over seeds."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from miaudit.config.displays import FigureSettings
from miaudit.report.canvas import add_legend, panels, series_look
from miaudit.report.words import is_percentage, number, title_of
from miaudit.store.entries import Store


def lines(_store: Store, results: pd.DataFrame, view: FigureSettings) -> Figure:
    """A row of panels for each data set. A result with no place along the axis is a level line."""
    datasets = results.groupby("dataset", sort=False)
    figure, all_axes = panels(len(datasets) * len(view.metrics), across=len(view.metrics))
    for axes, ((name, rows), metric) in zip(all_axes, product(datasets, view.metrics), strict=True):
        ticks = sorted(rows[view.x].dropna().unique())
        at_random = rows.reindex(columns=["selection"])["selection"] == "random"
        for rank, ((_, is_baseline), series) in enumerate(
            rows.groupby([view.by, at_random], sort=False)
        ):
            look = series_look(series.iloc[0], view.by, rank)
            if is_baseline:
                look |= {"label": f"{look['label']}, random queries", "linestyle": "--"}
            values = series.dropna(subset=view.x).groupby(view.x)[metric]
            if places := [ticks.index(tick) for tick in values.groups]:
                axes.errorbar(places, values.mean(), values.std(), marker="o", capsize=2, **look)
            elif series[metric].notna().any():
                axes.axhline(series[metric].mean(), linestyle=":").set(**look)
        _label(axes, view.x, ticks, metric)
        axes.set_title(name, fontsize="medium")
    add_legend(figure, title_of(view.by))
    return figure


def bars(_store: Store, results: pd.DataFrame, view: FigureSettings) -> Figure:
    figure, all_axes = panels(len(view.metrics))
    ticks = list(results[view.x].unique())
    groups = results.groupby(view.by, sort=False)
    width = 0.8 / len(groups)
    for axes, metric in zip(all_axes, view.metrics, strict=True):
        for rank, (_, series) in enumerate(groups):
            values = series.groupby(view.x)[metric].agg(["mean", "std"]).reindex(ticks)
            places = np.arange(len(ticks)) - 0.4 + (rank + 0.5) * width
            look = series_look(series.iloc[0], view.by, rank)
            axes.bar(places, values["mean"], width, yerr=values["std"], **look)
        _label(axes, view.x, ticks, metric)
        axes.tick_params(axis="x", labelrotation=30)
    add_legend(figure, title_of(view.by))
    return figure


def matrix(_store: Store, results: pd.DataFrame, view: FigureSettings) -> Figure:
    figure, all_axes = panels(len(view.metrics))
    for axes, metric in zip(all_axes, view.metrics, strict=True):
        means = results.groupby([view.by, view.x])[metric].mean().unstack()
        low, high = axes.imshow(means, cmap="Blues").get_clim()
        for (row, column), value in np.ndenumerate(means.to_numpy()):
            if not np.isnan(value):
                ink = "white" if value > 0.4 * low + 0.6 * high else "black"
                axes.text(column, row, number(metric, value), ha="center", va="center", color=ink)
        axes.set_xticks(range(means.shape[1]), means.columns, rotation=30, ha="right")
        axes.set_yticks(range(means.shape[0]), means.index)
        axes.set(xlabel=title_of(view.x), ylabel=title_of(view.by))
        axes.set_title(title_of(metric), fontsize="medium")
    return figure


def _label(axes: Axes, x: str, ticks: list[str] | list[float], metric: str) -> None:
    axes.set_xticks(
        range(len(ticks)), [tick if isinstance(tick, str) else f"{tick:,}" for tick in ticks]
    )
    axes.set(xlabel=title_of(x), ylabel=title_of(metric))
    axes.grid(axis="y", alpha=0.25)
    if is_percentage(metric):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
