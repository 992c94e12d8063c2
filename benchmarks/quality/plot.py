"""Regret along the budget, with a panel for each family."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean

from benchmarks.quality.curves import Curves
from benchmarks.quality.score import AVERAGED, FLOOR
from benchmarks.quality.task import Task

SHARES = np.arange(4, 41) / 40  # From a tenth of the budget, by when every run has been scored about once.
TITLES = {
    "continuous": "Noise-free, 2 to 10 dimensions",
    "noisy": "Noisy, at the recommendation",
    "high": "20 to 100 dimensions",
    "mixed": "Mixed and categorical",
    "batch": "Batches of 5",
    "tables": "Real tables",
}


def plot(tasks: Sequence[Task], methods: Mapping[str, Curves], path: Path) -> None:
    """The first of `methods` stands out. A panel shows those that have run all of its tasks."""
    families = list(dict.fromkeys(task.family for task in tasks))
    columns = min(len(families), 3)
    rows = -(-len(families) // columns)
    figure = Figure((max(4 * columns, 7), 3.2 * rows + 0.8), layout="constrained")
    lines = {}
    for position, family in enumerate(families, start=1):
        axes = figure.add_subplot(rows, columns, position, yscale="log", title=TITLES[family])
        group = [task for task in tasks if task.family == family]
        for index, (name, curves) in enumerate(methods.items()):
            if {task.key for task in group} <= {key for key, _ in curves}:
                style = (
                    {"color": f"C{index - 1}"} if index else {"color": "black", "linewidth": 2.5, "zorder": 3}
                )
                (lines[name],) = axes.plot(SHARES, relative_regret(group, curves, methods["random"]), **style)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if x in (0.2, 0.5, 2, 5) else "")
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Share of the budget", fontsize="medium")
    figure.supylabel("Regret over random search's final regret", fontsize="medium")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines), frameon=False)
    figure.savefig(path, dpi=110)


def relative_regret(family: Sequence[Task], curves: Curves, baseline: Curves) -> np.ndarray:
    """At each of `SHARES`, over the baseline's final regret, on all the seeds that each has."""
    average = np.mean if family[0].family in AVERAGED else gmean

    def typical(task: Task, method: Curves) -> np.ndarray:
        runs = [regrets for (key, _), regrets in method.items() if key == task.key]
        regrets = average(np.maximum(runs, FLOOR), axis=0)
        return np.interp(SHARES, np.arange(1, len(regrets) + 1) / len(regrets), regrets)

    return average([typical(task, curves) / typical(task, baseline)[-1] for task in family], axis=0)
