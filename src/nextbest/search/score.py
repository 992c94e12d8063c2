"""A function to maximise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nextbest.numerics.arrays import Array, in_chunks, to_numpy
from nextbest.support.errors import InvalidInput

# points (m, d) → values (m,), and a function that gives their gradients (m, d) if they are wanted.
Linearisation = Callable[[Array], tuple[Array, Callable[[], Array]]]


@dataclass(frozen=True)
class Score:
    """Maps points (m, d) to values (m,), each row on its own. Higher is better.

    Without `linearise`, a `smooth` score is differentiated by finite differences, and any other is
    searched without gradients. `width` is the number of array entries that one point needs, and
    `tolerance` a gain too small to search for. A `rough` version, if there is one, screens for starts
    and shortens long listings.
    """

    values: Callable[[Array], Array]
    linearise: Linearisation | None = None
    smooth: bool = True
    width: int = 1
    tolerance: float = 1e-9
    rough: "Score | None" = None

    @classmethod
    def with_gradient(cls, linearise: Linearisation, **options: Any) -> Self:
        """The score that `linearise` defines."""
        return cls(lambda points: linearise(points)[0], linearise, **options)

    def __add__(self, other: "Score") -> "Score":
        """The sum, searched to this score's tolerance. Among logarithms, `other` is a weight."""

        def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
            assert self.linearise
            assert other.linearise
            (first, by_first), (second, by_second) = self.linearise(points), other.linearise(points)
            return first + second, lambda: by_first() + by_second()

        return Score(
            lambda points: self.values(points) + other.values(points),
            linearise if self.linearise and other.linearise else None,
            self.smooth and other.smooth,
            max(self.width, other.width),
            self.tolerance,
            self.rough and self.rough + (other.rough or other),
        )

    def __call__(self, points: Any) -> Array:
        points = to_numpy(points)
        if points.ndim != 2:
            raise InvalidInput(f"A score takes points of shape (m, d), not {points.shape}.")
        values = np.asarray(in_chunks(self.values, points, self.width), dtype=float)
        if values.shape != (len(points),):
            raise InvalidInput(
                f"A score must give one value for each point, shape ({len(points)},), not {values.shape}."
            )
        comparable: Array = np.fmax(values, -np.inf)  # NaN is worse than anything
        return comparable
