"""What the benchmarks share that run a few tasks against peers whose curves are recorded."""

import argparse
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.quality import compare, curves
from benchmarks.quality.record import record
from benchmarks.quality.task import Task
from benchmarks.timing.table import heading, line


def parser(description: str, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--rows", default="", metavar="PATTERN", help="a regular expression that the names must hold")
    add("--seeds", type=int, default=seeds)
    add("--jobs", type=int, default=1, help="processes for our runs")
    add("--data", type=Path, help="the folder of published tables; without it they are left out")
    add("--record", nargs="+", choices=peers.ADAPTERS, metavar="PEER", help="add these peers' missing runs")
    return parser


def wanted(name: str, options: argparse.Namespace) -> bool:
    return bool(re.search(options.rows, name, re.IGNORECASE))


def contest(folder: str, tasks: Sequence[Task], ours: peers.Factory, options: argparse.Namespace) -> None:
    """Print how we fare on the wanted tasks against the peers recorded in `folder`; or record them."""
    warnings.simplefilter("ignore")
    if not (tasks := [task for task in tasks if wanted(task.key, options)]):
        return
    if options.record:
        record(tasks, options.record, options.seeds, curves.RECORDED / folder)
        return
    results, theirs = compare.run(tasks, ours, options.seeds, options.jobs), curves.recorded(folder)
    print(
        compare.report(tasks, results, theirs),
        final_regrets(tasks, {"nextbest": results.curves} | theirs),
        sep="\n\n",
    )


def final_regrets(tasks: Sequence[Task], contenders: Mapping[str, curves.Curves]) -> str:
    def cell(task: Task, runs: curves.Curves) -> str:
        finals = [regrets[-1] for (key, _), regrets in runs.items() if key == task.key]
        return f"{np.median(finals):.3g} ({len(finals)})" if finals else ""

    rows = [line([task.name, *(cell(task, runs) for runs in contenders.values())]) for task in tasks]
    return "\n".join([heading(["Median final regret (seeds)", *contenders]), *rows, ""])
