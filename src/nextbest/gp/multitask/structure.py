"""What the outputs' principal components say before any fitting: how many components, and where to start."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nextbest.gp.kernels.base import Kernel
from nextbest.numerics.arrays import Array, like, to_numpy

# Variation below this share of a task's spread never earns a component.
NEGLIGIBLE = 1e-4
# What the components leave is taken for noise, untested, if it is below this share of the spread.
SMALL_LEFTOVER = 1e-2
# Nats by which a smooth function must beat white noise. Noise does so about one time in a hundred.
SMOOTHNESS_EVIDENCE = 3.0
# A smooth part with less than this share of the noise's variance is too faint to learn task by task.
FAINT = 0.2
SMOOTHNESS_ROWS = 256
# Where they leave more than this share of the variance, each task starts as a component of its own.
UNRELATED = 0.5
# The loadings of more components than this are too many to learn.
MAX_RANK = 128
# With more of the cells missing, principal components show the gaps rather than the tasks.
MOST_IMPUTED = 0.5
IMPUTATION_ROUNDS = 20
VARIMAX_ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Structure:
    """A smoothed correlation matrix of the tasks, as principal `directions` (T, T) in rows and their `sizes`.

    `loadings` (K, T) span the leading directions, and `leftover` (T,) is the sd that they do not explain.
    """

    directions: Array
    sizes: Array
    loadings: Array
    leftover: Array

    @classmethod
    def of(cls, table: Array, rank: int | None, kernel: Kernel, x: Array) -> Self:
        """From standardised outputs (n, T), NaN where missing. `kernel` says what is smooth over x."""
        tasks = table.shape[1]
        if np.isnan(table).mean() > MOST_IMPUTED and (rank or min(tasks, MAX_RANK)) == tasks:
            return cls(np.eye(tasks), np.ones(tasks), np.eye(tasks), np.ones(tasks))
        table = _imputed(table)
        clear = rank if rank is not None and rank < tasks else None
        leftover = np.ones(tasks)
        for _ in range(2):  # the second pass weighs each task by its noise, as the first one found it
            scores, patterns = _components(table, leftover, clear)
            leftover = _leftover(table, scores, patterns / leftover)
        # A constant task earns no component: learning to silence one would stall the fit of the others.
        varying = table.any(axis=0) if rank is None and table.any() else np.ones(tasks, bool)
        if rank is None:
            rank = len(patterns)
            rough = np.median(leftover[varying]) > SMALL_LEFTOVER
            # Too many tasks for a component each, a few more would catch little of what is left.
            rough &= varying.sum() <= MAX_RANK or np.mean(leftover[varying] ** 2) > UNRELATED
            if not rank or (rough and _is_smooth(table[:, varying], scores, kernel, x)):
                rank = min(int(varying.sum()), MAX_RANK)
        if rank == varying.sum():
            leftover = np.where(varying & ~table.any(axis=0), 1.0, leftover)  # unless the rank says so
            if np.mean(leftover[varying] ** 2) > UNRELATED:
                patterns, leftover = patterns[:0], np.where(varying, 1.0, leftover)

        values, vectors = np.linalg.eigh(patterns.T @ patterns + np.diag(leftover**2))
        directions, sizes = vectors.T[::-1], np.sqrt(values[::-1])
        leading = sizes[:rank, None] * directions[:rank]
        return cls(directions, sizes, _varimax(leading.T).T @ leading, leftover)

    @property
    def steps(self) -> Array:
        """The size (K, T) of a large change in each component's loadings, along each direction.

        A small component is usually a rough one, and spoils a large direction if it strays far into it.
        """
        own = np.linalg.norm(self.loadings, axis=1, keepdims=True)
        steps: Array = np.sqrt(self.sizes * np.minimum(own, self.sizes))
        return steps

    def carry(self, earlier: Array) -> tuple[Self, Array, Array]:
        """Move the loadings of an `earlier` fit, of any rank, into the span of these.

        Returns this structure turned to lie nearest to them, the moved loadings (K, T), and which earlier
        rows come first among those. The others are new. If `earlier` holds only some tasks, `evenly` spaced,
        these loadings are moved as little as it takes to agree with it there.
        """
        rank, tasks = self.loadings.shape
        leading = self.sizes[:rank, None] * self.directions[:rank]
        if earlier.shape[1] < tasks:
            columns, own = evenly(tasks, earlier.shape[1]), np.resize(self.loadings, (len(earlier), tasks))
            earlier = own + (earlier - own[:, columns]) @ np.linalg.pinv(leading[:, columns], 1e-6) @ leading
        coordinates = earlier @ self.directions[:rank].T / self.sizes[:rank]
        kept = np.sort(np.argsort(-np.linalg.norm(coordinates, axis=1))[:rank])
        coordinates = np.concatenate([coordinates[kept], np.linalg.svd(coordinates[kept]).Vh[len(kept) :]])
        return replace(self, loadings=_nearest_rotation(coordinates) @ leading), coordinates @ leading, kept

    def within(self, vector: Array) -> Array:
        """The part of a vector over the tasks that lies in the span of the loadings."""
        leading = self.directions[: len(self.loadings)]
        part: Array = vector @ leading.T @ leading
        return part


def evenly(tasks: int, count: int) -> Array:
    """The middle one of each of `count` equal runs of the tasks."""
    return (2 * np.arange(count) + 1) * tasks // (2 * max(count, 1))


def _components(table: Array, noise: Array, count: int | None) -> tuple[Array, Array]:
    """Orthonormal scores (n, r) and their patterns (r, T): `count` of them, or those clear of the noise."""
    size = len(table)
    scores, singular, directions = np.linalg.svd(table / noise, full_matrices=False)
    if count is None:
        varying = table.any(axis=0)
        powers = singular[: min(size - 1, varying.sum())] ** 2 / size + np.mean((NEGLIGIBLE / noise) ** 2)
        count = _clear_count(powers, max(size - 1, varying.sum()), most=min(size // 2, MAX_RANK))
    return scores[:, :count], singular[:count, None] * directions[:count] * noise / np.sqrt(size)


def _clear_count(powers: Array, samples: int, most: int) -> int:
    """How many of the falling eigenvalues `powers` stand above a flat rest, by minimum description length."""
    if not len(powers):
        return 0
    counts = np.arange(len(powers))
    rest = len(powers) - counts
    sums, log_sums = np.cumsum([powers[::-1], np.log(powers[::-1])], axis=1)[:, ::-1]
    unevenness = rest * np.log(sums / rest) - log_sums
    parameters = counts * (2 * len(powers) - counts + 1) / 2
    return int(np.argmin((samples * unevenness + np.log(samples) * parameters)[: most + 1]))


def _leftover(table: Array, scores: Array, directions: Array) -> Array:
    """The sd of each task about what the *other* tasks say of it, so that none explains its own noise."""
    size, count = scores.shape
    residuals = table - scores @ (scores.T @ table)
    leverage = (directions**2 / (np.vecdot(directions, directions)[:, None] + 1e-300)).sum(axis=0)
    std = np.linalg.norm(residuals, axis=0) / np.sqrt(max(size - count - 1, 1))
    leftover: Array = np.clip(std / np.maximum(1 - leverage, 1e-12), NEGLIGIBLE, 1.0)
    return leftover


def _is_smooth(table: Array, scores: Array, kernel: Kernel, x: Array) -> bool:
    """Whether what `scores` leave of the table looks more like a function of x than like white noise."""
    every = -(-len(table) // SMOOTHNESS_ROWS)
    explained = np.column_stack([np.ones(len(table)), scores])[::every]
    basis = np.linalg.qr(explained, mode="complete").Q[:, explained.shape[1] :]
    if basis.shape[1] < 2:
        return True
    inputs = like(to_numpy(x)[::every], x)
    values, vectors = np.linalg.eigh(basis.T @ to_numpy(kernel(inputs, inputs)) @ basis)
    rest = vectors.T @ basis.T @ table[::every]
    energies = (rest**2 / (np.mean(rest**2, axis=0) + NEGLIGIBLE**2)).sum(axis=1)
    signals = np.array([0.0, *np.geomspace(0.01, 100, 9)])[:, None]
    variances = 1 + signals * np.abs(values) / (np.abs(values).mean() + 1e-300)
    misfit = np.log(variances).sum(axis=1) + len(values) * np.log(np.mean(energies / variances, axis=1))
    evidence = 0.5 * (table.shape[1] - scores.shape[1]) * (misfit[0] - misfit.min())
    return bool(evidence > SMOOTHNESS_EVIDENCE and signals[misfit.argmin(), 0] > FAINT)


def _imputed(table: Array) -> Array:
    """The table with its gaps filled from one component more at a time, for as long as more stand out."""
    missing, ones = np.isnan(table), np.ones(table.shape[1])
    table, count = np.where(missing, 0.0, table), 0
    while missing.any() and count < len(_components(table, ones, None)[1]):
        count += 1
        for _ in range(IMPUTATION_ROUNDS):
            level = table.mean(axis=0)
            scores, patterns = _components(table - level, ones, count)
            table = np.where(missing, level + np.sqrt(len(table)) * scores @ patterns, table)
    return table


def completed(table: Array) -> Array:
    """A standardised table with its gaps drawn at random, given the principal components of their rows."""
    seen, rng, noise = ~np.isnan(table), np.random.default_rng(0), np.ones(table.shape[1])
    errors, filled = rng.standard_normal(table.shape), np.nan_to_num(table)
    for _ in range(IMPUTATION_ROUNDS):
        level = filled.mean(axis=0)
        patterns = _components(filled - level, np.ones_like(noise), None)[1]
        weights, rank = seen / noise**2, len(patterns)
        products = (patterns[:, None] * patterns).reshape(rank**2, len(noise))
        precisions = (weights @ products.T).reshape(len(table), rank, rank) + np.eye(rank)
        scores = np.linalg.solve(precisions, ((weights * (filled - level)) @ patterns.T)[..., None])[..., 0]
        fitted = level + scores @ patterns
        noise = np.maximum(np.sqrt(np.mean((filled - fitted) ** 2, axis=0, where=seen)), NEGLIGIBLE)
        filled = np.where(seen, table, fitted + noise * errors)
    return filled


def _varimax(loadings: Array) -> Array:
    """The rotation of `loadings` (T, K) that leaves each on few tasks, as real causes are (Kaiser 1958)."""
    rotation = np.eye(loadings.shape[1])
    for _ in range(VARIMAX_ROUNDS):
        turned = loadings @ rotation
        rotation = _nearest_rotation(loadings.T @ (turned * (turned**2 - np.mean(turned**2, axis=0))))
    return rotation


def _nearest_rotation(matrix: Array) -> Array:
    """The orthogonal matrix nearest to a square one."""
    left, _, right = np.linalg.svd(matrix)
    rotation: Array = left @ right
    return rotation
