"""What a search maximises: a function of points, with its gradient if that is known."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nextbest.numerics.arrays import Array, in_chunks, to_numpy
from nextbest.numerics.differentiate import FORWARD_STEP, values_and_gradients
from nextbest.support.errors import InvalidInput

# points (m, d) → values (m,), and a function that gives their gradients (m, d) if they are wanted.
Linearisation = Callable[[Array], tuple[Array, Callable[[], Array]]]


@dataclass(frozen=True)
class Score:
    """Maps points (m, d) to values (m,), each row on its own. Higher is better.

    Without `linearise`, a `smooth` score is differentiated by finite differences, and any other is
    searched without gradients. `width` is the number of array entries that one point needs, and
    `tolerance` a gain too small to search for. A `rough` version, if there is one, screens for starts
    and shortens a long listing to so many `finalists`.
    """

    values: Callable[[Array], Array]
    linearise: Linearisation | None = None
    smooth: bool = True
    width: int = 1
    tolerance: float = 1e-9
    rough: "Score | None" = None
    finalists: int = 256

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
                f"A score must give one value for each point or batch, ({len(points)},), not {values.shape}."
            )
        comparable: Array = np.fmax(values, -np.inf)  # NaN is worse than anything
        return comparable


def on_unit_box(score: Score, low: Array, width: Array) -> Score:
    """`score` as a function of positions between 0 and 1."""

    def linearise(points: Array) -> tuple[Array, Callable[[], Array]]:
        assert score.linearise
        values, gradients = score.linearise(low + width * points)
        return values, lambda: gradients() * width

    return replace(
        score,
        values=lambda points: score.values(low + width * points),
        linearise=linearise if score.linearise else None,
        rough=score.rough and on_unit_box(score.rough, low, width),
    )


def values_and_slopes(score: Score, points: Array, moving: Array, high: Array) -> tuple[Array, Array]:
    """Values and gradients. Finite differences are taken in the `moving` columns, and stay below `high`."""
    if score.linearise:
        values, gradients = score.linearise(points)
        slopes = gradients()
        return values, np.where(np.isfinite(slopes), slopes, 0.0)
    inward = np.where(points + FORWARD_STEP > high, -FORWARD_STEP, FORWARD_STEP)
    return values_and_gradients(score, points, inward * moving)
