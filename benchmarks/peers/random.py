"""Uniform random search; on a table, without replacement."""

import numpy as np

from benchmarks.peers.optimiser import Optimiser


class RandomSearch(Optimiser):
    packages = ("numpy",)

    def ask(self, count: int = 1) -> np.ndarray:
        if self.domain.candidates is not None:
            return self.generator.choice(self.untried(), count, replace=False)
        return self.domain.from_unit(self.generator.random((count, len(self.domain.inputs))))
