"""Each metric's mean and standard deviation over seeds, beside the paper's value if it has one."""

from collections.abc import Sequence

import pandas as pd

from miaudit.report.formatting import TOO_FEW_MARK, format_metric, too_few_column
from miaudit.report.paper_results import paper_result
from miaudit.report.results import in_table_order, with_columns

STUDY_COLUMNS = ("dataset", "model", "defense", "control", "paper_setting")
ATTACK_COLUMNS = ("online", "assumes", "reference_source", "signal", "selection", "distance")
COSTS = ("models_trained", "target_queries")


def summarise(
    results: pd.DataFrame, metrics: Sequence[str], table: str, by_attack: bool = True
) -> pd.DataFrame:
    """Average over seeds, to a row for each study and attack or, without `by_attack`, each study.

    `table` names the paper's table whose values to prefer.
    """
    results = with_columns(results, metrics)
    keys, described = ["study"], list(STUDY_COLUMNS)
    if by_attack:
        keys += [name for name in ("attack", "query_budget") if name in results]
        described += [name for name in ATTACK_COLUMNS if name in results]
    runs = in_table_order(results).drop_duplicates([*keys, "seed"])
    groups = runs.groupby(keys, sort=False, dropna=False)
    summary = groups[described].first().assign(seeds=groups.size())
    for metric in metrics:
        summary[f"{metric}_mean"] = groups[metric].mean()
        summary[f"{metric}_std"] = groups[metric].std()
        if (flag := too_few_column(metric)) and flag in results:
            summary[flag] = groups[flag].any()
    if by_attack:
        summary[list(COSTS)] = groups[list(COSTS)].max()
    summary = summary.reset_index()
    for metric in metrics:
        in_paper = [_paper_value(table, row, metric) for row in rows_of(summary)]
        if any(in_paper):
            summary[f"{metric}_paper"] = in_paper
    first = ["study", "dataset", "model", *keys[1:]]
    return summary[[*first, *summary.columns.drop(first)]]


def rows_of(frame: pd.DataFrame) -> list[pd.Series]:
    return [row for _, row in frame.iterrows()]


def format_cell(row: pd.Series, metric: str) -> str:
    """Format a metric of a summarised row, as in `31.0% ± 4.2 † (paper: 16.4%)`."""
    text = format_metric(metric, row[f"{metric}_mean"])
    if (spread := row[f"{metric}_std"]) > 0:
        text += f" ± {format_metric(metric, spread).removesuffix('%')}"
    if row.get(too_few_column(metric)):
        text += f" {TOO_FEW_MARK}"
    if isinstance(in_paper := row.get(f"{metric}_paper"), str):
        bound = ">" if in_paper.startswith(">") else ""
        text += f" (paper: {bound}{format_metric(metric, float(in_paper.lstrip('>')))})"
    return text


def _paper_value(table: str, row: pd.Series, metric: str) -> str | None:
    attack = row.get("attack", "")
    if pd.notna(budget := row.get("query_budget")):
        attack += f"@{budget:.0f}"
    return paper_result(table, row["study"], attack, metric) if row["paper_setting"] else None
