"""Checks of acquisitions."""

from typing import Any

import numpy as np

from nextbest.acquisition import Acquisition, Custom
from nextbest.gp import GP, Fixed, Gaussian, Matern, ZeroMean
from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput
from nextbest.testing.comparing import check_gradient, require, require_close

# A random acquisition, such as Thompson sampling, need only favour the better point over this many draws.
SEEDS = 16


def check_acquisition(acquisition: Any) -> None:
    """Check an acquisition's scores, their gradient and their direction, with and without pending points.

    It is anything that `Study(acquisition=)` takes, such as a function `(mean, std, best)`.
    """
    if isinstance(acquisition, type) or not callable(acquisition):
        raise InvalidInput(f"Give an instance such as UCB(), or a function; not {acquisition!r}.")
    checked = acquisition if isinstance(acquisition, Acquisition) else Custom(acquisition)
    # The data are odd about the centre, so mirrored points have the same variance and opposite means.
    half, points, pending = np.split(np.random.default_rng(0).uniform(-1, 1, (12, 2)), [4, 10])
    x = np.vstack([half, -half])
    kernel = Matern(lengthscales=Fixed(0.7), scale=Fixed(1.0))
    posterior = GP(ZeroMean(), kernel, Gaussian(Fixed(0.01))).fit(x, x.sum(axis=1))

    for count in range(len(pending) + 1):
        _check_score(checked, posterior, pending[:count], points)
    mirrored = np.array([[0.8, 0.8], [-0.8, -0.8]])
    higher, lower = np.mean([checked(posterior, seed=seed)(mirrored) for seed in range(SEEDS)], axis=0)
    require(
        higher >= lower - 1e-9 * abs(lower),
        f"Of two points with equal variance, the higher mean scores {higher:.3g} and the lower {lower:.3g}. "
        "Acquisitions always see an objective to maximise, even under Minimize.",
    )
    first, second = checked.suggest(posterior, [(-1, 1), (-1, 1)], 2, seed=0)
    require(not np.allclose(first, second), "The points of a batch must differ.")


def _check_score(acquisition: Acquisition, posterior: Any, pending: Array, points: Array) -> None:
    score = acquisition(posterior, pending=pending, seed=0)
    values = score(points)
    require(np.isfinite(values).all(), f"Scores must be finite, not {values}.")
    again = acquisition(posterior, pending=pending, seed=0)
    require_close(again(points), values, "The same seed must give the same scores: draw only from rng.")
    require_close(score(points[1:4]), values[1:4], "A point's score must not depend on the others scored.")
    if score.linearise:
        value, gradient = score.linearise(points)
        require_close(value, values, "linearise must give the same scores as a call.")
        check_gradient(lambda moved: score(moved).sum(), points, gradient(), tolerance=1e-4)
