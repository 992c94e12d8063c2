"""Checks of models of one outcome."""

from contextlib import suppress
from typing import Any

import numpy as np

from nextbest import Maximize, Real, Study
from nextbest.gp import NoSpectrum, Posterior, Prediction
from nextbest.gp.inputs import checked_inputs, checked_outputs
from nextbest.numerics.arrays import Array
from nextbest.testing.comparing import require, require_close

# With this many draws, the two tolerances are about five standard errors.
DRAWS, MEAN_TOLERANCE, COVARIANCE_TOLERANCE = 4000, 0.08, 0.12


def check_model(model: Any, x: Any = None, y: Any = None) -> None:
    """Check that `model` learns, that it predicts each row on its own, and that a study can use it.

    It is anything that `Study(model=)` takes for one outcome. x: (n, d) and y: (n,) are a few dozen
    points that it should be able to learn from; by default, a smooth function of three inputs.
    """
    if x is None and y is None:
        x = np.random.default_rng(0).random((30, 3))
        y = np.sin(3 * x[:, 0]) + 2 * x[:, 1] * x[:, 2]
    x = checked_inputs(x)
    y = checked_outputs(y, x)
    study = _study_of(model, x, y)

    error = np.sqrt(np.mean((study.predict(x)["y"].mean - y) ** 2))
    require(
        error < y.std(),
        f"A model must fit its data better than their mean does, but it is off by {error:.3g} "
        f"against {y.std():.3g}. Does it predict in the units of y?",
    )
    new = np.vstack([(x[:-1] + x[1:])[:4] / 2, x[:1]])
    together, alone = study.predict(new)["y"], study.predict(new[1:3])["y"]
    rule = "A row's prediction must be the same each time, whatever rows come with it."
    require_close([alone.mean, alone.std], [together.mean[1:3], together.std[1:3]], rule, 1e-6)
    require(
        together.std.max() > 2e-6 * y.std(), "A model must have some uncertainty, but its std is 0 or less."
    )
    first, second = study.ask(2)
    require(first.params != second.params, "The points of a batch must differ.")


def check_draws(posterior: Posterior, x: Array) -> None:
    """Check that samples at x: (m, d), and paths if there are any, follow the prediction.

    Fit it to noisy data: between exact points, random features understate what little variance is left.
    """
    prediction = posterior.predict(x, covariance=True)
    require_drawn_from(posterior.sample(x, DRAWS, seed=0), prediction, "Samples")
    with suppress(NoSpectrum):
        require_drawn_from(posterior.paths(DRAWS, seed=0, features=256)(x), prediction, "Paths")


def require_drawn_from(draws: Array, prediction: Prediction, name: str) -> None:
    """Fail unless `draws` (DRAWS, m) have the mean and the covariance of `prediction`."""
    std = prediction.std
    errors = (draws.mean(axis=0) - prediction.mean) / std
    require_close(errors, 0 * errors, f"{name} must have the predicted mean.", MEAN_TOLERANCE)
    errors = (np.cov(draws.T) - prediction.covariance) / np.outer(std, std)
    require_close(errors, 0 * errors, f"{name} must have the predicted covariance.", COVARIANCE_TOLERANCE)


def _study_of(model: Any, x: Array, y: Array) -> Study:
    space = {
        f"x{index}": Real(column.min(), column.min() + (np.ptp(column) or 1))
        for index, column in enumerate(x.T)
    }
    study = Study(space, Maximize("y"), model=model, initial=1, seed=0)
    for row, value in zip(x, y, strict=True):
        study.tell(dict(zip(space, row, strict=True)), value)
    return study
