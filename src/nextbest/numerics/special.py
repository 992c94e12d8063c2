"""The normal distribution: tails that stay accurate, base samples, and normal scores."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri

from nextbest.numerics.arrays import Array, Rng

LOG_SQRT_2PI: float = 0.5 * math.log(2 * math.pi)
# Exponents are held above this: the result adds nothing, and subnormal numbers are many times slower.
UNDERFLOW = -300.0
# Further into the Halton sequence's dimensions, a few hundred points are no more even than random ones.
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53)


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


def base_samples(count: int, dimension: int, rng: Rng, *, quasi: bool = True) -> Array:
    """(count, dimension) standard normals. With `quasi`, the leading columns are evenly spread."""
    normals = rng.standard_normal((count, dimension))
    if quasi:
        even = min(dimension, len(_PRIMES))
        strata = (_halton_ranks(count)[:, :even] + rng.integers(0, count, even)) % count
        normals[:, :even] = ndtri((strata + 0.5) / count)
    return normals


@lru_cache(maxsize=8)
def _halton_ranks(count: int) -> Array:
    """Scrambled Halton points as ranks in each column. `scipy.stats` takes longer to import than we run."""
    rng = np.random.default_rng(0)
    places = np.arange(max(count - 1, 1).bit_length())
    columns = []
    for base in _PRIMES:
        digits = np.arange(count)[:, None] // float(base) ** places % base
        columns.append(rng.permutation(base)[digits.astype(int)] @ float(base) ** -places)
    return np.argsort(np.argsort(columns, axis=1), axis=1).T


def normal_scores(values: Array) -> Array:
    """(n,) standard normal quantiles in the order of `values`, so that no scale matters. Ties share one."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(ndtri((np.cumsum(counts) - counts / 2) / len(values))[levels])


def rank_correlation(first: Array, second: Array) -> float:
    """The correlation of the normal scores of two (n,), or 0 if either is constant."""
    a, b = (scores - scores.mean() for scores in map(normal_scores, (first, second)))
    return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-9))
