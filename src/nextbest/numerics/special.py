"""Logarithms of tail quantities that stay accurate where the quantities themselves underflow."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr

from nextbest.numerics.arrays import Array

LOG_SQRT_2PI: float = 0.5 * math.log(2 * math.pi)
# Exponents are held above this: the result adds nothing, and subnormal numbers are many times slower.
UNDERFLOW = -300.0


def log_excess(z: Array) -> tuple[Array, Array]:
    """log h(z) and its derivative, where h(z) = E[max(z + N, 0)] = φ(z) + z Φ(z) for a standard normal N."""
    size = np.abs(z)
    square = size * size
    mills = math.sqrt(math.pi / 2) * erfcx(size * math.sqrt(0.5))
    # h(−a) / φ(a) = 1 − a·mills(a) cancels far out, where these two bounds on it meet.
    tail = np.minimum(np.maximum(1 - size * mills, 1 / (square + 3)), 1 / (square + 1))
    log_density = -0.5 * square - LOG_SQRT_2PI
    density = np.exp(np.maximum(log_density, UNDERFLOW))
    below = z < 0
    rest = np.where(below, tail, size + density * tail)  # h(a) = a + h(−a)
    return np.log(rest) + below * log_density, np.where(below, mills, 1 - density * mills) / rest


def log_cdf(z: Array) -> tuple[Array, Array]:
    """log Φ(z) and its derivative."""
    return log_ndtr(z), math.sqrt(2 / math.pi) / erfcx(np.maximum(-z * math.sqrt(0.5), -26.0))


def log_smooth_excess(z: Array) -> tuple[Array, Array]:
    """The log of (z + √(z² + 4)) / 2, and its derivative: a smooth max(z, 0) whose tail falls as 1 / |z|.

    A fat tail leaves a slope to follow even where no sample improves (Ament et al. 2023).
    """
    return np.arcsinh(0.5 * z), 1 / np.sqrt(z * z + 4)


def log_smooth_step(z: Array) -> tuple[Array, Array]:
    """The log of the slope of that smooth max, and its derivative: a step whose tail falls as 1 / z²."""
    value, slope = log_smooth_excess(z)
    return value + np.log(slope), slope * (1 - z * slope)


def log_sum_exp(values: Array, axis: int = 0) -> tuple[Array, Array]:
    """log Σ exp(values) along `axis`, and its gradient: each term's share of the sum."""
    largest = values.max(axis=axis, keepdims=True)
    terms = np.exp(np.maximum(values - largest, UNDERFLOW))
    total = terms.sum(axis=axis, keepdims=True)
    terms /= total
    return (largest + np.log(total)).squeeze(axis), terms
