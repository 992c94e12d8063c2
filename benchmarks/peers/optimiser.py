"""What the adapters share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from benchmarks.peers.domain import Domain


class Optimiser(ABC):
    """A minimiser. It may be told of points that it never suggested. Tell it one batch before the next."""

    packages: ClassVar[tuple[str, ...]]  # The distributions whose versions a recording names.

    def __init__(self, domain: Domain, seed: int) -> None:
        self.domain = domain
        self.seed = seed
        self.generator = np.random.default_rng(seed)
        self.x = np.empty((0, len(domain.inputs)))
        self.y = np.empty((0, len(domain.outcomes)))

    @abstractmethod
    def ask(self, count: int = 1) -> np.ndarray:
        """The next points, (count, d)."""

    def tell(self, x: np.ndarray, y: np.ndarray) -> None:
        """Take the results `y`, (n,) or (n, outcomes), at the points `x` (n, d)."""
        self.x, self.y = np.vstack([self.x, x]), np.vstack([self.y, y.reshape(len(x), -1)])

    def recommend(self) -> np.ndarray:
        """The point (d,) that the library offers as its answer: for most, the best observed."""
        return self.x[self.y.argmin()]

    def untried(self) -> np.ndarray:
        """The candidates (m, d) that have no result yet."""
        tried = {point.tobytes() for point in self.x}
        return self.domain.candidates[[row.tobytes() not in tried for row in self.domain.candidates]]

    def snap(self, points: np.ndarray) -> np.ndarray:
        """The nearest untried candidates to `points` (n, d), so that no peer wastes its budget on a table."""
        if self.domain.candidates is None:
            return points
        rows = self.generator.permutation(self.untried())  # Ties fall at random.
        chosen = []
        for point in points:
            nearest = self.domain.squared_distances(point, rows).argmin()
            chosen.append(rows[nearest])
            rows = np.delete(rows, nearest, axis=0)
        return np.array(chosen)


Factory = Callable[[Domain, int], Optimiser]
