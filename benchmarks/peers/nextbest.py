"""nextbest through its public `Study`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import nextbest
from benchmarks.peers.domain import Choices, Domain, Input, Interval, Levels
from benchmarks.peers.optimiser import Optimiser


class Nextbest(Optimiser):
    """Keywords go to `Study`, so `functools.partial(Nextbest, strategy=...)` is a factory for a variant."""

    packages = ("nextbest", "numpy", "scipy")

    def __init__(self, domain: Domain, seed: int, **options: Any) -> None:
        super().__init__(domain, seed)
        space = dict(zip(domain.names, map(parameter, domain.inputs), strict=True))
        if domain.candidates is not None:
            import pandas as pd

            space = nextbest.Space(space, candidates=pd.DataFrame(map(self.params, domain.candidates)))
        objectives = [nextbest.Minimize(name) for name in domain.outcomes[: domain.objectives]]
        constraints = [f"{name} <= 0" for name in domain.outcomes[domain.objectives :]]
        usual = {"space": space, "objective": objectives, "constraints": constraints}
        self.study = nextbest.Study(**usual | options, seed=seed)

    def ask(self, count: int = 1) -> np.ndarray:
        return np.array([self.point(trial.params) for trial in self.study.ask(count)])

    def tell(self, x: np.ndarray, y: np.ndarray) -> None:
        for point, row in zip(x, y.reshape(len(x), -1).tolist(), strict=True):
            self.study.tell(self.params(point), dict(zip(self.domain.outcomes, row, strict=True)))

    def recommend(self) -> np.ndarray:
        return self.point(self.study.recommend().params)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and standard deviations, each (n,), at points (n, d)."""
        estimate = self.study.predict([self.params(point) for point in x])[self.domain.outcomes[0]]
        return estimate.mean, estimate.std

    def params(self, point: np.ndarray) -> dict[str, Any]:
        return {
            name: number if isinstance(kind, Interval) else kind.values[int(number)]
            for name, kind, number in zip(self.domain.names, self.domain.inputs, point.tolist(), strict=True)
        }

    def point(self, params: Mapping[str, Any]) -> np.ndarray:
        numbers = [
            params[name] if isinstance(kind, Interval) else kind.values.index(params[name])
            for name, kind in zip(self.domain.names, self.domain.inputs, strict=True)
        ]
        return np.array(numbers, dtype=float)


def parameter(kind: Input) -> Any:
    match kind:
        case Interval(low, high):
            return nextbest.Real(low, high)
        case Levels(range() as values):
            return nextbest.Integer(values[0], values[-1], step=values.step)
        case Levels(values):
            return nextbest.Ordinal(values)
        case Choices(values, None):
            return nextbest.Categorical(values)
        case Choices(values, descriptors):
            import pandas as pd

            return nextbest.Categorical(values, descriptors=pd.DataFrame(descriptors, index=values))
