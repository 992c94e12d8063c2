"""Optuna's samplers at their defaults. A batch is asked trial by trial, so the sampler sees those running."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from benchmarks.peers.domain import Choices, Domain, Input, Interval, Levels
from benchmarks.peers.optimiser import Optimiser


class Optuna(Optimiser):
    sampler: ClassVar[type[optuna.samplers.BaseSampler]]

    def __init__(self, domain: Domain, seed: int, storage: Path | None = None) -> None:
        super().__init__(domain, seed)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(
            storage=storage and f"sqlite:///{storage}",
            sampler=self.sampler(seed=seed),
            directions=["minimize"] * domain.objectives,
        )
        self.space = dict(zip(domain.names, map(distribution, domain.inputs), strict=True))
        self.running: list[optuna.Trial] = []

    def ask(self, count: int = 1) -> np.ndarray:
        self.running = [self.study.ask(self.space) for _ in range(count)]
        return self.snap(np.array([list(trial.params.values()) for trial in self.running], dtype=float))

    def tell(self, x: np.ndarray, y: np.ndarray) -> None:
        super().tell(x, y)
        count = self.domain.objectives
        for point, row in zip(x.tolist(), self.y[-len(x) :].tolist(), strict=True):
            if np.isnan(row).all():
                continue
            values, limits = row[:count], dict(zip(self.domain.outcomes[count:], row[count:], strict=True))
            params = {
                name: kind.to_external_repr(number)
                for (name, kind), number in zip(self.space.items(), point, strict=True)
            }
            if trial := next((trial for trial in self.running if trial.params == params), None):
                self.running.remove(trial)
                for name, limit in limits.items():
                    trial.set_constraint(name, limit)
                self.study.tell(trial, values)
            else:
                self.study.add_trial(
                    optuna.create_trial(
                        params=params, distributions=self.space, values=values, constraints=limits
                    )
                )
        # What is still running failed, or was moved to a row of the table.
        # Optuna's samplers ignore failed trials.
        while self.running:
            self.study.tell(self.running.pop(), state=optuna.trial.TrialState.FAIL)


class OptunaGP(Optuna):
    sampler = optuna.samplers.GPSampler
    packages = ("optuna", "greenlet", "torch", "scipy")


class OptunaTPE(Optuna):
    sampler = optuna.samplers.TPESampler
    packages = ("optuna",)


class OptunaCMAES(Optuna):
    sampler = optuna.samplers.CmaEsSampler
    packages = ("optuna", "cmaes")


def distribution(kind: Input) -> BaseDistribution:
    match kind:
        case Interval(low, high):
            return FloatDistribution(low, high)
        case Levels(values):
            return IntDistribution(0, len(values) - 1)
        case Choices(values):
            return CategoricalDistribution(range(len(values)))
