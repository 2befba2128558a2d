"""Figures of a metric against settings: a panel a metric, with the mean and spread over seeds."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from miaudit.config.displays import FigureSettings
from miaudit.report.formatting import column_title, format_metric, is_percentage
from miaudit.report.plotting import add_legend, make_panels, series_style
from miaudit.store.entries import Store


def lines(_store: Store, results: pd.DataFrame, settings: FigureSettings) -> Figure:
    """Plot a row of panels for each data set. A result with no x value is a horizontal line."""
    datasets = results.groupby("dataset", sort=False)
    figure, all_axes = make_panels(
        len(datasets) * len(settings.metrics), across=len(settings.metrics)
    )
    for axes, ((name, rows), metric) in zip(
        all_axes, product(datasets, settings.metrics), strict=True
    ):
        ticks = sorted(rows[settings.x].dropna().unique())
        at_random = rows.reindex(columns=["selection"])["selection"] == "random"
        for rank, ((_, is_baseline), series) in enumerate(
            rows.groupby([settings.by, at_random], sort=False)
        ):
            style = series_style(series.iloc[0], settings.by, rank)
            if is_baseline:
                style |= {"label": f"{style['label']}, random queries", "linestyle": "--"}
            values = series.dropna(subset=settings.x).groupby(settings.x)[metric]
            if positions := [ticks.index(tick) for tick in values.groups]:
                axes.errorbar(
                    positions, values.mean(), values.std(), marker="o", capsize=2, **style
                )
            elif series[metric].notna().any():
                axes.axhline(series[metric].mean(), linestyle=":").set(**style)
        _label_axes(axes, settings.x, ticks, metric)
        axes.set_title(name, fontsize="medium")
    add_legend(figure, column_title(settings.by))
    return figure


def bars(_store: Store, results: pd.DataFrame, settings: FigureSettings) -> Figure:
    """Plot a group of bars for each x value."""
    figure, all_axes = make_panels(len(settings.metrics))
    ticks = list(results[settings.x].unique())
    groups = results.groupby(settings.by, sort=False)
    width = 0.8 / len(groups)
    for axes, metric in zip(all_axes, settings.metrics, strict=True):
        for rank, (_, series) in enumerate(groups):
            values = series.groupby(settings.x)[metric].agg(["mean", "std"]).reindex(ticks)
            positions = np.arange(len(ticks)) - 0.4 + (rank + 0.5) * width
            style = series_style(series.iloc[0], settings.by, rank)
            axes.bar(positions, values["mean"], width, yerr=values["std"], **style)
        _label_axes(axes, settings.x, ticks, metric)
        axes.tick_params(axis="x", labelrotation=30)
    add_legend(figure, column_title(settings.by))
    return figure


def matrix(_store: Store, results: pd.DataFrame, settings: FigureSettings) -> Figure:
    """Plot a heat map of the means, with a row for each value of `by`."""
    figure, all_axes = make_panels(len(settings.metrics))
    for axes, metric in zip(all_axes, settings.metrics, strict=True):
        means = results.groupby([settings.by, settings.x])[metric].mean().unstack()
        low, high = axes.imshow(means, cmap="Blues").get_clim()
        for (row, column), value in np.ndenumerate(means.to_numpy()):
            if not np.isnan(value):
                colour = "white" if value > 0.4 * low + 0.6 * high else "black"
                axes.text(
                    column,
                    row,
                    format_metric(metric, value),
                    ha="center",
                    va="center",
                    color=colour,
                )
        axes.set_xticks(range(means.shape[1]), means.columns, rotation=30, ha="right")
        axes.set_yticks(range(means.shape[0]), means.index)
        axes.set(xlabel=column_title(settings.x), ylabel=column_title(settings.by))
        axes.set_title(column_title(metric), fontsize="medium")
    return figure


def _label_axes(axes: Axes, x: str, ticks: list[str] | list[float], metric: str) -> None:
    axes.set_xticks(
        range(len(ticks)), [tick if isinstance(tick, str) else f"{tick:,}" for tick in ticks]
    )
    axes.set(xlabel=column_title(x), ylabel=column_title(metric))
    axes.grid(axis="y", alpha=0.25)
    if is_percentage(metric):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
