"""Ways to spend a budget of steps on a task. Each gives its trials' costs and final results, in order."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.live.tasks import STEPS, Task
from benchmarks.real.searchers import Optuna, space_of
from nextbest import Minimize, Study

# The cost so far in whole runs, and the loss and the size of a run that has just been finished.
Finished = tuple[float, float, float]


def goal_of(task: Task, aim: str) -> dict[str, Any]:
    objectives = [Minimize("loss"), Minimize("size")] if aim == "front" else Minimize("loss")
    return {"objective": objectives, "constraints": [f"size <= {task.limit}"] * (aim == "limit")}


def ours(task: Task, aim: str, seed: int, budget: float, **options: Any) -> list[Finished]:
    checkpoints: dict[int, Iterator[dict]] = {}
    found, made = [], 0

    def train(trial: Any) -> Iterator[dict]:
        nonlocal made
        yield from trial.curve.values()
        run = checkpoints.setdefault(trial.id, task.train(dict(trial.params)))
        for step in range(len(trial.curve) + 1, STEPS + 1):
            made, result = made + 1, next(run)
            if step == STEPS:
                found.append((made / STEPS, result["loss"], result["size"]))
            yield result

    study = Study(space_of(task), **goal_of(task, aim), steps=STEPS, seed=seed, **options)
    study.run(train, cost_budget=budget, pass_trial=True, progress=False)
    return found


def no_stopping(task: Task, aim: str, seed: int, budget: float) -> list[Finished]:
    """A run that diverges ends there, and costs only the steps that it made."""
    study, found, spent = Study(space_of(task), **goal_of(task, aim), seed=seed), [], 0
    while spent < budget * STEPS:
        for result in task.train(dict((trial := study.ask()).params)):
            spent += 1
            if not math.isfinite(result["loss"]):
                break
        study.tell(trial, result) if math.isfinite(result["loss"]) else study.fail(trial)
        found.append((spent / STEPS, result["loss"], result["size"]))
    return found


def pruned(task: Task, aim: str, seed: int, budget: float, sampler: str, pruner: str) -> list[Finished]:
    """A run that diverges is pruned there."""
    import optuna

    search, found, spent = Optuna(task, seed, sampler), [], 0
    rule = getattr(optuna.pruners, pruner)(**({"max_resource": STEPS} if "Hyperband" in pruner else {}))
    study = search.study = optuna.create_study(
        sampler=search.study.sampler, pruner=rule, study_name=str(seed)
    )
    while spent < budget * STEPS:
        (setting,), (trial,) = search.ask(1), search.trials
        for step, result in enumerate(task.train(setting), 1):
            spent += 1
            trial.report(result["loss"], step)
            if not math.isfinite(result["loss"]) or (step < STEPS and trial.should_prune()):
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, result["loss"])
            found.append((spent / STEPS, result["loss"], result["size"]))
    return found


PRUNERS = {"median": "MedianPruner", "hyperband": "HyperbandPruner", "halving": "SuccessiveHalvingPruner"}
PEERS = {
    f"{sampler.lower()}-{name}": partial(pruned, sampler=f"{sampler}Sampler", pruner=pruner)
    for sampler in ("TPE", "GP")
    for name, pruner in (PRUNERS | {"none": "NopPruner"}).items()
}
SEARCHES = {"steps": ours, "resumable": partial(ours, resumable=True), "plain": no_stopping, **PEERS}
