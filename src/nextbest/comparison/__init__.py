"""Run several methods on one problem with several seeds, and see which gets there first."""

import inspect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from nextbest.comparison.running import Rules
from nextbest.comparison.runs import Runs
from nextbest.comparison.scoring import Scored
from nextbest.comparison.tasks import AnyProblem, Function, Task
from nextbest.comparison.workers import call_all
from nextbest.history import Objective, Preference
from nextbest.space import Parameter, Space
from nextbest.study import Study
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.scalars import checked_count

__all__ = ["Runs", "compare"]

# `compare` sets the first three, and runs that shared a storage would resume each other.
NOT_OF_A_METHOD = ("space", "objective", "seed", "storage", "name")


def compare(
    function: Function | AnyProblem,
    space: Space | Mapping[str, Parameter] | None = None,
    objective: Objective | Sequence[Objective] | Preference | None = None,
    methods: Mapping[str, Any] | None = None,
    *,
    budget: int,
    seeds: int | Iterable[int] = 5,
    start: int | None = None,
    batch: int = 1,
    optimum: float | None = None,
    truth: Function | None = None,
    reference: Sequence[float] | None = None,
    score: Scored | None = None,
    workers: int = 1,
) -> Runs:
    """Run `function` for `budget` evaluations with each of `methods`, a name for some keywords of `Study`.

    `function` may be one of `nextbest.problems`, which has its own space, objective, optimum and truth.
    With `Preference()`, it gives a simulated person's utility, the option with the higher one is preferred,
    and `budget` counts questions.

    - `start`: each run begins with that many random points, which are the same for every method.
    - `optimum`: the best possible value or hypervolume, from which regret is measured.
    - `truth`: gives the objectives without noise, or the outcomes by name. Runs are then scored by it.
    - `reference`: with several objectives, where the hypervolume is measured from; or else their thresholds.
    - `score`: the "best" point seen so far, or the "recommendation" after each batch. The default is the
      first; with `Preference()`, it is the favourite after each answer.
    - `workers`: how many runs go on at once, in local processes.
    """
    if isinstance(function, AnyProblem):
        unwanted = {"space": space, "objective": objective, "optimum": optimum, "truth": truth}
        task = Task.of_problem(function, **unwanted, reference=reference)
    else:
        task = Task.of_function(function, space, objective, optimum, truth, reference)
    rules = Rules(task, budget, start, batch, score)
    methods, listed = _checked_methods(methods), _checked_seeds(seeds)
    checked_count("workers", workers)
    for keywords in methods.values():  # A wrong keyword is found before it wastes any evaluation.
        rules.study(keywords, listed[0])

    calls = [partial(rules.run, keywords, seed) for keywords in methods.values() for seed in listed]
    finished = iter(call_all(calls, workers))
    runs = {name: [next(finished) for _ in listed] for name in methods}
    return Runs(
        objective=task.measure,
        optimum=task.optimum,
        studies={name: [run.study for run in some] for name, some in runs.items()},
        best={name: np.array([run.scores for run in some]) for name, some in runs.items()},
        seconds={name: np.array([run.seconds for run in some]) for name, some in runs.items()},
        score=score,
    )


def _checked_methods(methods: Mapping[str, Any] | None) -> Mapping[str, Mapping[str, Any]]:
    listed = list(methods.values()) if isinstance(methods, Mapping) else []
    if not methods or not listed or not all(isinstance(each, Mapping) for each in listed):
        example = {"default": {}, "short start": {"initial": 3}}
        raise InvalidInput(f"methods must map names to keywords of Study, as in {example}; not {methods!r}.")
    known = [name for name in inspect.signature(Study).parameters if name not in NOT_OF_A_METHOD]
    for keyword in itertools.chain(*listed):
        if keyword not in known:
            raise InvalidInput(f"A method cannot set {keyword!r}. {did_you_mean(keyword, known)}")
    return methods


def _checked_seeds(seeds: int | Iterable[int]) -> list[int]:
    listed = list(seeds if isinstance(seeds, Iterable) else range(checked_count("seeds", seeds)))
    if not listed:
        raise InvalidInput("seeds is empty. Give how many, or list them.")
    return [checked_count("seed", seed, least=0) for seed in listed]
