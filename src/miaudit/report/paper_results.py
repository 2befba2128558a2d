"""The results that the papers report, which tables show beside ours."""

import csv
from functools import cache
from importlib.resources import files


@cache
def load_paper_results() -> dict[tuple[str, str, str], dict[str, str]]:
    """Return the values by study, attack and metric, and then by the table that has them."""
    results: dict[tuple[str, str, str], dict[str, str]] = {}
    text = files("miaudit.report").joinpath("assets/paper_results.csv").read_text("utf-8")
    for row in csv.DictReader(text.splitlines()):
        cell = row["study"], row["attack"], row["metric"]
        results.setdefault(cell, {})[row["table"]] = row["value"]
    return results


def paper_result(table: str, study: str, attack: str, metric: str) -> str | None:
    """Return a value as printed, such as `0.776` or `>5000`. Where tables disagree, `table`'s."""
    by_table = load_paper_results().get((study, attack, metric), {})
    return by_table.get(table) or next(iter(by_table.values()), None)
