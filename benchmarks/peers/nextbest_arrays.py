"""nextbest on arrays, with no Study. For one objective over a box."""

import numpy as np

from benchmarks.peers.domain import Domain
from benchmarks.peers.optimiser import Optimiser
from nextbest.acquisition import EI
from nextbest.gp import GP


class Arrays(Optimiser):
    """A hand-written loop, in which each fit starts from the last."""

    def __init__(self, domain: Domain, seed: int) -> None:
        super().__init__(domain, seed)
        self.start = None

    def ask(self, count: int = 1) -> np.ndarray:
        posterior = GP().fit(self.x, -self.y[:, 0], start=self.start)
        self.start = posterior.hyperparameters
        return EI().suggest(posterior, self.domain.bounds, count, seed=self.generator)
