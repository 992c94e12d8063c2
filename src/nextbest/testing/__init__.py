"""The checks that nextbest's own parts pass, to run on yours. Each raises `CheckFailed`, or returns None."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from nextbest import Maximize, Real, Study
from nextbest.acquisition import Acquisition, Custom
from nextbest.gp import GP, Fixed, Gaussian, Kernel, Matern, Mean, NoSpectrum, Posterior, Prediction, ZeroMean
from nextbest.gp.fitting import require_part
from nextbest.gp.inputs import checked_inputs, checked_outputs, numbers
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import NormalNoise, as_likelihood
from nextbest.gp.parts import Part, Scales, flat, linearised
from nextbest.gp.quadrature import explanations
from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput, NextbestError

__all__ = [
    "CheckFailed",
    "check_acquisition",
    "check_draws",
    "check_gradient",
    "check_kernel",
    "check_likelihood",
    "check_mean",
    "check_model",
]

Checked = TypeVar("Checked", bound=Part)

# Fitting moves hyperparameters, so a part is checked at several values: this many, this far in logs.
SETTINGS, SETTING_JUMP = 3, 0.2
# Enough points, close enough together, to show a negative eigenvalue of what is no covariance.
POINTS = 40
# The sampling error of this many random features is near 1% of the variance.
FEATURES, FEATURE_TOLERANCE = 20_000, 0.04
# With this many draws, the two tolerances are about five standard errors.
DRAWS, MEAN_TOLERANCE, COVARIANCE_TOLERANCE = 4000, 0.08, 0.12
# A random acquisition, such as Thompson sampling, need only favour the better point over this many draws.
SEEDS = 16


class CheckFailed(NextbestError, AssertionError):
    """A kernel, mean, model or acquisition breaks a rule that nextbest relies on."""


def require(holds: object, rule: str) -> None:
    """Fail with the `rule` unless it `holds`."""
    if not holds:
        raise CheckFailed(rule)


def require_close(actual: Any, expected: Any, rule: str, tolerance: float = 1e-9) -> None:
    """Fail unless the shapes agree, and the values do to `tolerance` times 1 + the largest expected."""
    shape = np.shape(expected)
    require(np.shape(actual) == shape, f"{rule} Its shape is {np.shape(actual)}, not {shape}.")
    error = np.abs(np.subtract(actual, expected)).max(initial=0)
    allowed = tolerance * (1 + np.abs(expected).max(initial=0))
    require(error <= allowed, f"{rule} It is off by {error:.3g}, where {allowed:.3g} is allowed.")


def differenced(function: Callable[[Array], Any], point: Any, step: float = 1e-6) -> Array:
    """The gradient of a function from an array to a number, by central differences.

    It shares no code with `numerics`, whose differences it may have to check.
    """
    point = np.asarray(point, dtype=float)
    moves = step * np.eye(point.size).reshape(point.size, *point.shape)
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in moves]
    return np.reshape(slopes, point.shape)


def check_gradient(
    function: Callable[[Any], Any], at: Any, gradient: Any, *, tolerance: float = 1e-6, step: float = 1e-6
) -> None:
    """Check the `gradient` of a scalar `function` against central differences.

    `at` is an array; or a kernel, mean or model with plain values, and then the gradient is one flat
    vector in the order of its hyperparameters.
    """
    if not isinstance(at, Part):
        rule = "The gradient by the inputs must match finite differences."
        require_close(gradient, differenced(function, at, step), rule, tolerance)
        return

    def slopes(path: str, value: Any) -> Array:
        return differenced(
            lambda moved: function(at.with_hyperparameter(path, moved if moved.ndim else float(moved))),
            value,
            step,
        )

    values = at.hyperparameters()
    rule = f"The gradient by {', '.join(values)} must match finite differences."
    require_close(gradient, flat([], *(slopes(*each) for each in values.items())), rule, tolerance)


def check_kernel(kernel: Kernel, x: Any = None) -> None:
    """Check that `kernel` is a covariance, and that its diagonal, gradients and random features agree.

    x: (n, d) are a few dozen inputs that it accepts; by default, points of the unit cube with d = 3.
    """
    require_part("kernel", kernel, Kernel)
    x = _inputs(x)
    for seed in range(SETTINGS):
        _check_covariance(nudged(kernel, x, seed=seed), x)
    plain = nudged(kernel, x)
    # The step off the rows keeps clear of the kink at distance 0, and of a categorical kernel's jump.
    between = x[:5] + 0.01 * np.ptp(x, axis=0)
    weights = np.random.default_rng(0).standard_normal((len(between), len(x)))
    on, off = plain.linearise(x[:5], x), plain.linearise(between, x)
    require_close(on.value, plain(x[:5], x), "linearise must give the same covariance as a call.")
    check_gradient(lambda moved: np.sum(weights * moved(x[:5], x)), plain, on.by_hyperparameters(weights))
    check_gradient(lambda moved: np.sum(weights * plain(moved, x)), between, off.by_inputs(weights))
    with suppress(NoSpectrum):
        few = plain.random_features(x.shape[1], len(x), np.random.default_rng(0))
        check_gradient(
            lambda moved: np.sum(weights * few(moved)), between, linearised(few, between)[1](weights)
        )
        features = plain.random_features(x.shape[1], FEATURES, np.random.default_rng(0))(x[:5])
        matrix = plain(x[:5], x[:5])
        size = np.abs(matrix).max() or 1.0
        rule = "The random features must have the kernel's covariance."
        require_close(features @ features.T / FEATURES / size, matrix / size, rule, FEATURE_TOLERANCE)


def check_mean(mean: Mean, x: Any = None) -> None:
    """Check that `mean` gives one value for each row on its own, and that its gradients are right.

    x: (n, d) is as in `check_kernel`.
    """
    require_part("mean", mean, Mean)
    x = _inputs(x)
    plain = nudged(mean, x)
    values = _answer(plain, (len(x),), x)
    rule = "A row's mean must not depend on the other rows."
    require_close(_answer(plain, x[1::2, 0].shape, x[1::2]), values[1::2], rule)
    weights, trend = np.random.default_rng(0).standard_normal(len(x)), plain.linearise(x)
    require_close(trend.value, values, "linearise must give the same mean as a call.")
    check_gradient(lambda moved: weights @ moved(x), plain, trend.by_hyperparameters(weights))
    check_gradient(lambda moved: weights @ plain(moved), x, trend.by_inputs(weights))


def check_likelihood(likelihood: Any, y: Any = (0, 1)) -> None:
    """Check that `log_prob` treats each reading on its own and is normalised, and that a GP learns by it.

    `y` are a few different readings that it can give.
    """
    checked = as_likelihood(likelihood)
    if isinstance(checked, NormalNoise):
        raise InvalidInput(
            f"{type(checked).__name__} needs no check. Give a likelihood that has log_prob(y, f)."
        )
    y = np.unique(numbers("y", y))
    x = np.linspace(0, 1, 8 * len(y))[:, None]
    plain = nudged(checked, x, y)
    values = explanations(plain, y)[1]
    logs = _answer(lambda *pair: np.asarray(plain.log_prob(*pair)), y.shape, y, values)
    rule = "A reading's log_prob must not depend on the other readings."
    require_close(plain.log_prob(y[1:], values[1:]), logs[1:], rule)

    # Readings may be 0 or 1, counts, or continuous: shares, positive numbers or any. A constant that is left
    # out is harmless; a term in f is not.
    positive = abs(y).max() * np.geomspace(1e-9, 1e6, 20_001)
    lines = positive / (positive + abs(y).max()), positive, y.mean() + np.append(-positive[::-1], positive)
    supports: list[tuple[Array, Any]] = [(np.arange(2.0), 1.0), (np.arange(100 * (abs(y).max() + 1)), 1.0)]
    supports += [(line, np.gradient(line)) for line in lines]
    layout = Layout(checked, Scales.of(x, y))
    with np.errstate(all="ignore"):
        totals = np.array(
            [
                [
                    np.sum(np.exp(each.table(readings, values)).T * widths, axis=1)
                    for each in (plain, layout.bind(layout.start))
                ]
                for readings, widths in supports
            ]
        )
        require(
            (np.ptp(np.log(totals), axis=(1, 2)) < 0.01).any(),
            "Probabilities must have the same total over all readings, whatever f and the hyperparameters. "
            "Is a normalising term missing, such as -log(scale)?",
        )
    first, last = GP(likelihood=checked).fit(x, y.repeat(8)).expected(x[[0, -1]])
    require(first < last, f"Where readings rise, a GP must expect so; it expects {first:.3g} and {last:.3g}.")


def nudged(part: Checked, x: Array, y: Array | None = None, *, seed: int = 1) -> Checked:
    """`part` with plain hyperparameters, a little way from where a fit to x and y would start."""
    layout = Layout(part, Scales.of(x, np.array([-1.0, 1.0]) if y is None else y))
    jump = SETTING_JUMP * np.random.default_rng(seed).standard_normal(len(layout.start))
    return layout.bind(np.clip(layout.start + jump, layout.low, layout.high))


def _inputs(x: Any) -> Array:
    return np.random.default_rng(0).random((POINTS, 3)) if x is None else checked_inputs(x)


def _check_covariance(kernel: Kernel, x: Array) -> None:
    rows, columns = slice(1, None, 2), slice(None, None, 3)
    block = _answer(kernel, (len(x[rows]), len(x[columns])), x[rows], x[columns])
    matrix = _answer(kernel, (len(x), len(x)), x, x)
    require_close(block, matrix[rows, columns], "A covariance must depend only on its own pair of rows.")
    require_close(matrix, matrix.T, "k(a, b) must equal k(b, a).", 1e-12)
    lowest, highest = np.linalg.eigvalsh(matrix)[[0, -1]]
    require(
        lowest >= -1e-11 * abs(highest),
        f"A covariance must be positive semidefinite, but {type(kernel).__name__} has an eigenvalue of "
        f"{lowest:.3g} at {kernel.hyperparameters()}.",
    )
    variances = np.diag(matrix)
    require_close(kernel.diagonal(x), variances, "diagonal(x) must be that of k(x, x).")
    if kernel.constant_variance:
        require_close(np.ptp(variances) / (variances[0] or 1), 0, "constant_variance must be true.", 1e-12)
    require(
        not np.shares_memory(kernel(x, x), kernel(x, x)),
        "A kernel must return a new array each time, since fitting writes into it.",
    )


def _answer(part: Callable[..., Array], shape: tuple[int, ...], *inputs: Array) -> Array:
    """What a part returns, which must be finite and of this `shape`, and leave the inputs alone."""
    name, copies = type(part).__name__, [each.copy() for each in inputs]
    answer = part(*copies)
    require(all(map(np.array_equal, inputs, copies)), f"{name} must not change its inputs.")
    require(np.shape(answer) == shape, f"{name} must return shape {shape}, not {np.shape(answer)}.")
    require(np.isfinite(answer).all(), f"{name} must not give NaN or infinity.")
    return answer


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
