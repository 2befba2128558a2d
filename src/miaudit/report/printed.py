"""The figures that the papers print, to stand beside ours."""

import csv
from functools import cache
from importlib.resources import files


@cache
def _figures() -> dict[tuple[str, str, str], dict[str, str]]:
    figures: dict[tuple[str, str, str], dict[str, str]] = {}
    lines = files("miaudit.report").joinpath("assets/printed.csv").read_text("utf-8").splitlines()
    for row in csv.DictReader(lines):
        cell = row["study"], row["attack"], row["metric"]
        figures.setdefault(cell, {})[row["table"]] = row["value"]
    return figures


def printed(table: str, study: str, attack: str, metric: str) -> str | None:
    """As printed, such as `0.776` or `>5000`. Where two tables disagree, this table's."""
    by_table = _figures().get((study, attack, metric), {})
    return by_table.get(table) or next(iter(by_table.values()), None)
