"""A task, and one optimiser's run on it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers import Domain, Factory

# Under noise a run is scored at its recommendation, which costs a fit, so only this often.
RECOMMEND_EVERY = 5


@dataclass(frozen=True)
class Instance:
    """One seed's version of a task. Both functions map points (n, d) to (n,); `regret` is free of noise."""

    domain: Domain
    measure: Callable[[np.ndarray], np.ndarray]
    regret: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Task:
    family: str
    name: str
    instance: Callable[[int], Instance]
    budget: int
    batch: int = 1

    @property
    def key(self) -> str:
        return f"{self.family}/{self.name}"


@dataclass(frozen=True)
class Run:
    """The regret after each of equal parts of the budget, and the CPU seconds spent asking and telling."""

    regrets: np.ndarray
    seconds: float


def run_task(task: Task, factory: Factory, seed: int) -> Run:
    instance = task.instance(seed)
    optimiser = factory(instance.domain, seed)
    regrets, least, seconds = [], np.inf, 0.0
    with threadpool_limits(1):
        for spent in range(task.batch, task.budget + 1, task.batch):
            start = time.process_time()
            x = optimiser.ask(task.batch)
            optimiser.tell(x, instance.measure(x))
            seconds += time.process_time() - start
            if not instance.domain.noisy:
                least = min(least, instance.regret(x).min())
                regrets.append(least)
            elif spent % RECOMMEND_EVERY == 0:
                regrets.append(instance.regret(optimiser.recommend()[None])[0])
    return Run(np.array(regrets), seconds)
