"""Ways to fit hyperparameters. Your own is any callable with the signature of `Optimizer`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.numerics.quasi_newton import descend

Loss: TypeAlias = Callable[[Array], tuple[float, Array]]
# (loss with its gradient, start, low, high) → the best vector found. The loss may be infinite.
Optimizer: TypeAlias = Callable[[Loss, Array, Array, Array], Array]


@dataclass(frozen=True)
class LBFGS:
    """SciPy's L-BFGS-B. It stops when a step improves the loss by less than `tolerance`, relatively."""

    evaluations: int = 300
    tolerance: float = 1e-7

    def __call__(self, loss: Loss, start: Array, low: Array, high: Array) -> Array:
        from scipy.optimize import fmin_l_bfgs_b

        # With every variable bounded, the first step is the whole gradient: shrink it to length 1.
        first, slope = loss(start)
        stretch = max(float(np.linalg.norm(slope)), 1.0) ** 0.5

        def stretched(position: Array) -> tuple[float, Array]:
            value, gradient = loss(start + position / stretch) if position.any() else (first, slope)
            # The line search cannot back away from infinity, but can from a value above the start.
            return min(value, first + 1e3 * (1 + abs(first))), gradient / stretch

        if not np.isfinite(first):
            return start
        position, _, _ = fmin_l_bfgs_b(
            stretched,
            np.zeros_like(start),
            bounds=list(zip((low - start) * stretch, (high - start) * stretch, strict=True)),
            m=20,
            factr=self.tolerance / np.finfo(float).eps,
            maxfun=self.evaluations,
        )
        best: Array = np.clip(start + position / stretch, low, high)
        return best


@dataclass(frozen=True)
class BFGS:
    """Dense BFGS that stops when a step would gain less than `tolerance` nats. It suits quick refits."""

    evaluations: int = 60
    tolerance: float = 1e-2
    reach: float = 0.5

    def __call__(self, loss: Loss, start: Array, low: Array, high: Array) -> Array:
        def rowwise(points: Array) -> tuple[Array, Array]:
            value, gradient = loss(points[0])
            return np.array([min(value, 1e300)]), gradient[None]

        found = descend(
            rowwise,
            start[None],
            low,
            high,
            reach=self.reach,
            tolerance=self.tolerance,
            evaluations=self.evaluations,
        )
        best: Array = found.points[0]
        return best


@dataclass(frozen=True)
class Adam:
    """A fixed number of Adam steps (Kingma and Ba 2015). Returns the best vector met."""

    learning_rate: float = 0.1
    steps: int = 200

    def __call__(self, loss: Loss, start: Array, low: Array, high: Array) -> Array:
        position, best, lowest = start, start, np.inf
        momentum, power = np.zeros_like(start), np.zeros_like(start)
        for step in range(1, self.steps + 1):
            value, gradient = loss(position)
            if value < lowest:
                best, lowest = position, value
            momentum += 0.1 * (gradient - momentum)
            power += 0.001 * (gradient**2 - power)
            direction = momentum / (1 - 0.9**step) / (np.sqrt(power / (1 - 0.999**step)) + 1e-8)
            position = np.clip(position - self.learning_rate * direction, low, high)
        return best
