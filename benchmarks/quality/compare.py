"""Run an optimiser on the tasks and set it beside the recorded peers. No peer is imported.

For a variant, from a script:

    tasks = suite.select("tuning", ["continuous"])
    results = run(tasks, partial(Nextbest, initial=5), seeds=5)
    print(report(tasks, results, curves.recorded("tuning")))
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from multiprocessing import get_context
from statistics import fmean

from benchmarks.peers import Factory
from benchmarks.quality.curves import Curves, rounded
from benchmarks.quality.score import Score, combine, score_task
from benchmarks.quality.task import Run, Task, run_task

LEGEND = """\
Each cell: our regret over the peer's, runs won, budget share, (pairs of runs). CPU: our seconds for a run.
A total stands only where the peer has run every task in it. Best peer: a family's hardest to beat."""

# What a worker can run. It arrives by fork, because tasks and factories are closures that do not pickle.
_plan: list[Callable[[], Run]] = []


@dataclass(frozen=True)
class Results:
    curves: Curves
    seconds: Mapping[str, float]  # For one run of each task, on average.


def run(tasks: Sequence[Task], factory: Factory, seeds: int, jobs: int = 1) -> Results:
    plan = {
        (task.key, seed): partial(run_task, task, factory, seed) for task in tasks for seed in range(seeds)
    }
    with ProcessPoolExecutor(jobs, get_context("fork"), _plan.extend, (plan.values(),)) as pool:
        runs = dict(zip(plan, pool.map(_run_planned, range(len(plan))), strict=True))
    return Results(
        {key: rounded(run.regrets) for key, run in runs.items()},
        {task.key: fmean(runs[task.key, seed].seconds for seed in range(seeds)) for task in tasks},
    )


def _run_planned(index: int) -> Run:
    return _plan[index]()


def score_tasks(tasks: Sequence[Task], ours: Curves, theirs: Curves) -> Score | None:
    """None unless the peer has run every one of `tasks`."""
    scores = [score_task(task, ours, theirs) for task in tasks]
    return combine(scores) if all(scores) else None


def report(tasks: Sequence[Task], results: Results, peers: Mapping[str, Curves]) -> str:
    """A row for each task, each family and the whole, and a column for each peer."""

    def scores(group: Sequence[Task]) -> dict[str, Score | None]:
        return {name: score_tasks(group, results.curves, curves) for name, curves in peers.items()}

    def row(label: str, group: Sequence[Task]) -> str:
        seconds = fmean(results.seconds[task.key] for task in group)
        return f"{label:<32}{seconds:6.2f}" + "".join(f" | {cell(s):<25}" for s in scores(group).values())

    lines = [f"{'':<32}{'CPU':>6}" + "".join(f" | {name:^25}" for name in peers)]
    hardest = {}
    for family, members in groupby(tasks, lambda task: task.family):
        group = list(members)
        lines += [*(row(f"  {task.name}", [task]) for task in group), row(family, group), ""]
        if rivals := {name: score for name, score in scores(group).items() if score}:
            hardest[family] = max(rivals.items(), key=lambda rival: rival[1].ratio)
    lines += [row("all", tasks), "", "Against the best peer"]
    lines += [f"  {family:<19}{cell(score)}  {name}" for family, (name, score) in hardest.items()]
    if others := [score for family, (_, score) in hardest.items() if family != "continuous"]:
        lines.append(f"  {'all but continuous':<19}{cell(combine(others))}")
    return "\n".join([*map(str.rstrip, lines), "", LEGEND])


def cell(score: Score | None) -> str:
    if score is None:
        return ""
    return f"{score.ratio:8.3g} {score.won:4.0%} {score.budget_share:5.2f} {f'({len(score.shares)})':>5}"
