"""nextbest with one part swapped, beside the adapters of `botorch_variants`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import nextbest
from benchmarks.peers.domain import Domain
from benchmarks.peers.nextbest import Nextbest
from nextbest import acquisition
from nextbest.gp import GP, Stationary


@dataclass(frozen=True)
class Cauchy(Stationary):
    def profile(self, squared_distance: np.ndarray) -> np.ndarray:
        return 1 / (1 + squared_distance)


PI = partial(Nextbest, acquisition=acquisition.PI())
UCB = partial(Nextbest, acquisition=acquisition.UCB(beta=4.0))
Thompson = partial(Nextbest, acquisition=acquisition.Thompson())
MaxValueEntropy = partial(Nextbest, acquisition=acquisition.MaxValueEntropy())
OwnKernel = partial(Nextbest, model=GP(kernel=Cauchy()))


class Capped(Nextbest):
    """The inputs, in the unit cube, sum to at most `total`."""

    def __init__(self, domain: Domain, seed: int, total: float) -> None:
        parameters = dict.fromkeys(domain.names, nextbest.Real(0, 1))
        super().__init__(
            domain, seed, space=nextbest.Space(parameters, [f"{' + '.join(parameters)} <= {total}"])
        )


class Composite(Nextbest):
    """Maximises `score(outcomes, numpy)`."""

    def __init__(self, domain: Domain, seed: int, score: Callable) -> None:
        super().__init__(domain, seed, objective=nextbest.Maximize("score", of=lambda o: score(o["y"], np)))

    def tell(self, x: np.ndarray, y: np.ndarray) -> None:
        for point, row in zip(x, y, strict=True):
            self.study.tell(self.params(point), {"y": row})


class Duels(Nextbest):
    """Learns from comparisons alone."""

    def __init__(self, domain: Domain, seed: int, **options: object) -> None:
        super().__init__(domain, seed, **{"objective": nextbest.Preference()} | options)

    def tell(self, x: np.ndarray, y: np.ndarray) -> None:
        """Of the options in one question, learn only which has the least `y`."""
        winner, *losers = map(self.params, x[y.argsort()])
        self.study.prefer(winner, over=losers)
