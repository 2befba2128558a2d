"""RAPID on Location, cold, through Snakemake, against the stated time of its authors' code."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import ROOT, Row, command_cost

AUTHORS_SECONDS = 72  # a seed, on two AMD EPYC cores; not rerun
OVERLAY = "include: [location.yaml]\nstudies: {location: {attacks: [rapid]}}\n"


def rows(given: Namespace) -> Iterator[Row]:
    for seeds, cores, goal in ((1, 2, 3), (5, 2, 6), (5, 8, 6)):
        with TemporaryDirectory() as place:
            (folder := Path(place)).joinpath("rapid.yaml").write_text(OVERLAY)
            command = [sys.executable, "-m", "snakemake", "results/metrics.csv"]
            command += [
                "-s",
                ROOT / "Snakefile",
                "--cores",
                str(cores),
                "--configfile",
                "rapid.yaml",
            ]
            command += ["--config", f"data_dir={given.data_dir}", f"seeds={list(range(seeds))}"]
            cold, again = (command_cost(command, folder)[0] for _ in range(2))
        work = f"RAPID on Location, {seeds} seed{'s' * (seeds > 1)}, `--cores {cores}`"
        yield Row(
            work, AUTHORS_SECONDS * seeds, cold, goal, f"then {again:.1f} s with nothing to do"
        )
