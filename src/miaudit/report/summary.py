"""Results over seeds: a mean and a spread for each metric, and the paper's figure if it has one."""

from collections.abc import Sequence

import pandas as pd

from miaudit.report.printed import printed
from miaudit.report.results import with_columns
from miaudit.report.words import TOO_FEW, TPR, in_table_order, number

ABOUT_AN_ATTACK = ("online", "assumes", "reference_source", "signal", "selection", "distance")
COSTS = ("models_trained", "target_queries")


def summarise(
    results: pd.DataFrame, metrics: Sequence[str], table: str, by_attack: bool = True
) -> pd.DataFrame:
    """A row for each study and attack or, without `by_attack`, for each study."""
    results = with_columns(results, metrics)
    keys = ["study", "attack"] if by_attack else ["study"]
    keys += ["query_budget"] * (by_attack and "query_budget" in results)
    runs = in_table_order(results).drop_duplicates([*keys, "seed"])
    groups = runs.groupby(keys, sort=False, dropna=False)
    about = ["dataset", "model", "defense", "control", "paper_setting"]
    if by_attack:
        about += [name for name in ABOUT_AN_ATTACK if name in results]
    summary = groups[about].first().assign(seeds=groups.size())
    for metric in metrics:
        summary[f"{metric}_mean"] = groups[metric].mean()
        summary[f"{metric}_std"] = groups[metric].std()
        if (flag := metric.replace(TPR, "too_few_nonmembers_")) != metric and flag in results:
            summary[flag] = groups[flag].any()
    if by_attack:
        summary[list(COSTS)] = groups[list(COSTS)].max()
    summary = summary.reset_index()
    for metric in metrics:
        theirs = [_printed(table, row, metric) for _, row in summary.iterrows()]
        if any(theirs):
            summary[f"{metric}_paper"] = theirs
    order = ["study", "dataset", "model", *keys[1:]]
    return summary[[*order, *(name for name in summary if name not in order)]]


def _printed(table: str, row: pd.Series, metric: str) -> str | None:
    attack, budget = row.get("attack", ""), row.get("query_budget")
    attack += f"@{budget:.0f}" if pd.notna(budget) else ""
    return printed(table, row["study"], attack, metric) if row["paper_setting"] else None


def cell(row: pd.Series, metric: str) -> str:
    """Such as `31.0% ± 4.2† (paper: 16.4%)`."""
    mean, spread, theirs = (row.get(f"{metric}_{part}") for part in ("mean", "std", "paper"))
    text = number(metric, mean)
    if spread > 0:
        text += f" ± {number(metric, spread, unit=False)}"
    if metric.startswith(TPR) and row.get(metric.replace(TPR, "too_few_nonmembers_")):
        text += f" {TOO_FEW}"
    if isinstance(theirs, str):
        bound = ">" * theirs.startswith(">")
        text += f" (paper: {bound}{number(metric, float(theirs.lstrip('>')))})"
    return text
