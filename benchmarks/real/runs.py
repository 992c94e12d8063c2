"""One search of one problem, and how well nextbest's advice along it holds."""

import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.real.searchers import Nextbest

# `chance_of_gain` is asked about this much regret, and ranges are checked at this many random settings.
GAIN, RANDOM_SETTINGS = 0.5, 40
# A repeat's chance of falling in a range is counted over this many.
REPEATS = 200


def corpus(folder: Path) -> list[Any]:
    """The problems in `folder`, by the loader that comes with them."""
    sys.path.insert(0, str(folder))
    return import_module("corpus").problems()


def run(
    problem: Any, searcher: Callable[[Any, int], Any], seed: int, batch: int, advice: bool
) -> dict[str, Any]:
    """The least true regret after each result; and the advice at half of the budget and at its end."""
    rng, search = np.random.default_rng([seed, 1]), searcher(problem, seed)
    low, high = _limits(problem)
    regrets: list[float] = []
    record: dict[str, Any] = {"seconds": 0.0, "advice": []}
    while (left := problem.budget - len(regrets)) > 0:
        start = time.process_time()
        settings = search.ask(min(batch, left))
        record["seconds"] += time.process_time() - start
        truth = problem.losses(settings)
        search.tell(np.clip(truth + problem.noise * rng.standard_normal(len(truth)), low, high).tolist())
        regrets += _regret(problem, truth).tolist()
        if advice and isinstance(search, Nextbest) and len(regrets) in (problem.budget // 2, problem.budget):
            record["advice"].append(_judged(problem, search.study, min(regrets), seed))
    return record | {"regrets": np.minimum.accumulate(regrets).round(4).tolist()}


def _judged(problem: Any, study: Any, least: float, seed: int) -> dict[str, float]:
    rng, setting = np.random.default_rng([seed, 2]), dict(study.recommend().params)
    settings = [setting, *problem.sample(RANDOM_SETTINGS, rng)]
    truth, estimate = problem.losses(settings), study.predict(settings)["loss"]
    repeats = np.clip(truth + problem.noise * rng.standard_normal((REPEATS, len(truth))), *_limits(problem))
    (low, high), (repeat_low, repeat_high) = estimate.interval(0.9, noise=False), estimate.interval(0.9)
    inside = ((repeat_low <= repeats) & (repeats <= repeat_high)).mean(axis=0)
    return {
        "regret": _regret(problem, truth[0]),
        "best measured": problem.regret([study.best.params])[0],
        "holds truth": float(low[0] <= truth[0] <= high[0]),
        "holds repeat": inside[0],
        "holds elsewhere": inside[1:].mean(),
        "chance": study.chance_of_gain(GAIN * problem.unit),
        "gain is there": float(least > GAIN),
    }


def _regret(problem: Any, losses: Any) -> Any:
    return np.maximum(losses - problem.best, 0) / problem.unit


def _limits(problem: Any) -> tuple[float, float]:
    low, high = problem.limits
    return -np.inf if low is None else low, np.inf if high is None else high
