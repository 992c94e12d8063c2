"""Checks of kernels, means and likelihoods."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from nextbest.gp import GP, Kernel, Mean, NoSpectrum
from nextbest.gp.fitting import require_part
from nextbest.gp.inputs import checked_inputs, numbers
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import NormalNoise, as_likelihood
from nextbest.gp.parts import Part, Scales, linearised
from nextbest.gp.quadrature import explanations
from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput
from nextbest.testing.comparing import check_gradient, require, require_close

Checked = TypeVar("Checked", bound=Part)

# Fitting moves hyperparameters, so a part is checked at several values: this many, this far in logs.
SETTINGS, SETTING_JUMP = 3, 0.2
# Enough points, close enough together, to show a negative eigenvalue of what is no covariance.
POINTS = 40
# The sampling error of this many random features is near 1% of the variance.
FEATURES, FEATURE_TOLERANCE = 20_000, 0.04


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
