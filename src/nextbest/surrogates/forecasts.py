"""What related campaigns expect at any point, as further inputs of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nextbest.acquisition.outcome import InputTransform
from nextbest.gp.means import Mean
from nextbest.gp.parts import Linearised
from nextbest.numerics.arrays import Array, in_chunks, like
from nextbest.numerics.ranks import rank_correlation
from nextbest.surrogates.kernel import Basis, matern
from nextbest.surrogates.transforms import Frame

# A forecast is in standard deviations, and an input should be about 1 wide.
INPUT_PER_DEVIATION = 0.25
# Results that agree with the average are expected to rise by this many deviations for each of its own.
# Before any evidence, it counts as having agreed with this many.
TRUST, GOODWILL = 1.5, 1.0


@dataclass(frozen=True, eq=False)
class Slope(Mean):
    """x · `slopes` − `level`, of which nothing is learnt."""

    slopes: Array
    level: float

    def __call__(self, x: Array) -> Array:
        values: Array = x @ like(self.slopes, x) - self.level
        return values

    def linearise(self, x: Array) -> Linearised:
        return Linearised(self(x), lambda _: np.empty(0), lambda by: by[:, None] * like(self.slopes, x))


class Forecast(NamedTuple):
    """One campaign's mean: Σ `weights` (n,) · Matérn(x, `support` (n, D)) + Σ `effects` (F,) · φ(x)."""

    precisions: Array
    support: Array
    weights: Array
    effects: Array


@dataclass(frozen=True, eq=False)
class Forecasts:
    """The posterior means of C campaigns' normal scores, on the inputs of `frame`, all found at once.

    (x², x, 1) times `distances` (2D + 1, C · n) gives the squared distances to each one's n points, which
    have `weights` (C, n). `effects` are (F, C).
    """

    names: tuple[str, ...]
    frame: Frame
    distances: Array
    weights: Array
    effects: Array

    @classmethod
    def of(cls, names: Sequence[str], frame: Frame, each: Sequence[Forecast]) -> Self:
        """Those with fewer points are padded with some of no weight."""
        size, blocks = max(len(one.weights) for one in each), []
        for precisions, support, _, _ in each:
            padded = np.resize(support, (size, len(precisions)))
            scaled = precisions * padded
            blocks.append(np.column_stack([precisions + 0 * scaled, -2 * scaled, np.vecdot(scaled, padded)]))
        weights = np.array([np.pad(one.weights, (0, size - len(one.weights))) for one in each])
        effects = np.array([one.effects for one in each]).T
        return cls(tuple(names), frame, np.concatenate(blocks).T.copy(), weights, effects)

    def __call__(self, points: Array) -> Array:
        """(m, C) at points (m, P)."""
        return in_chunks(lambda x: self.linearise(x)[0], self.frame(points), 16 * self.weights.size)

    def linearise(self, x: Array) -> tuple[Array, Callable[[Array], Array]]:
        """(m, C) at the frame's inputs x: (m, D), and the pullback to those."""
        (effects, by_effects), width = self._basis(x), x.shape[1]
        squared = np.hstack([x * x, x, np.ones((len(x), 1))]) @ self.distances
        values, slope = matern(squared.reshape(len(x), *self.weights.shape), self.weights)

        def pullback(gradient: Array) -> Array:
            by_powers = (slope() * gradient[..., None]).reshape(squared.shape) @ self.distances.T
            return np.asarray(
                2 * x * by_powers[:, :width] + by_powers[:, width:-1] + by_effects(gradient @ self.effects.T)
            )

        return values.sum(axis=2) + effects @ self.effects, pullback

    @cached_property
    def _basis(self) -> Basis:
        return Basis(tuple(self.frame.numeric.tolist()))


@dataclass(frozen=True, eq=False)
class Informed(InputTransform):
    """The frame's inputs, the average of the `forecasts`, and with several, how each departs from that."""

    forecasts: Forecasts

    @cached_property
    def mixing(self) -> Array:
        """(C, further inputs) from the forecasts to those."""
        count = len(self.forecasts.names)
        departures = (np.eye(count) - 1 / count)[:, : count * (count > 1)] / count**0.5
        return np.asarray(INPUT_PER_DEVIATION * np.column_stack([np.full(count, 1 / count), departures]))

    @property
    def groups(self) -> Array:
        """As a frame's. The departures share one."""
        own = self.forecasts.frame.groups
        return np.append(own, own.max() + 1 + (np.arange(self.mixing.shape[1]) > 0))

    @property
    def numeric(self) -> Array:
        """As a frame's."""
        return np.pad(self.forecasts.frame.numeric, (0, self.mixing.shape[1]))

    @property
    def kinds(self) -> tuple[str, ...]:
        """As a frame's."""
        return self.forecasts.frame.kinds + ("forecast", "departure")[: self.mixing.shape[1]]

    def trend(self, x: Array, merits: Array) -> Mean:
        """The prior mean, which follows the average as far as the `merits` (n,) at x: (n, D) do."""
        slopes, column = np.zeros(x.shape[1]), -self.mixing.shape[1]
        agreement = (GOODWILL + len(x) * rank_correlation(x[:, column], merits)) / (GOODWILL + len(x))
        slopes[column] = TRUST * agreement / INPUT_PER_DEVIATION
        return Slope(slopes, float(x.mean(axis=0) @ slopes))

    def __call__(self, points: Array) -> Array:
        return np.hstack([self.forecasts.frame(points), self.forecasts(points) @ self.mixing])

    def pullback(self, points: Array, gradient: Array) -> Array:
        frame, width = self.forecasts.frame, len(self.forecasts.frame.groups)
        through = self.forecasts.linearise(frame(points))[1](gradient[:, width:] @ self.mixing.T)
        return frame.pullback(points, gradient[:, :width] + through)
