"""Discrete moves from a point: what a gradient step cannot do."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from nextbest.numerics.arrays import Array, Rng
from nextbest.space.axes import clip

if TYPE_CHECKING:
    from nextbest.space.region import Region

# The most moves of each kind; where there are more, each call draws others.
CHOICE_MOVES, STEP_MOVES, TRANSFER_MOVES, SWAP_MOVES = 40, 32, 20, 12
# Jumps are from this share of the range up to half of it.
SHORTEST_JUMP = 0.02
# With fewer levels than this, single steps reach far enough.
LEVELS_WORTH_JUMPING = 4


def neighbours(region: "Region", points: Array, rng: Rng) -> Array:
    """(r, k, P) for (r, P) points."""
    axes = region.space.coding.axes
    amounts = clip(axes.amounts(clip(points, region.low, region.high)), region.least, region.most)
    kinds = (_choices, _steps, _transfers, _swaps) if region.space.table is None else ()
    moved = [block for kind in kinds for block in kind(region, amounts, rng)]
    return region.points(np.concatenate([_copies(amounts, 0), *moved], axis=1))


def _copies(amounts: Array, count: int) -> Array:
    return np.repeat(amounts[:, None, :], count, axis=1)


def _at_most(count: int, available: int, rng: Rng) -> Array:
    return np.arange(available) if available <= count else rng.choice(available, count, replace=False)


def _choices(region: "Region", amounts: Array, rng: Rng) -> Iterator[Array]:
    """Another choice of one category. A category with few choices is not crowded out by one with many."""
    columns = np.flatnonzero(region.discrete & ~region.relaxed)
    if not len(columns):
        return
    sizes = region.most[columns].astype(int) + 1
    shifts = [rng.permutation(size - 1)[:CHOICE_MOVES] + 1 for size in sizes]
    turns = np.concatenate([np.arange(len(each)) + rng.random() for each in shifts])
    chosen = np.argsort(turns)[:CHOICE_MOVES]
    owner = np.repeat(np.arange(len(columns)), list(map(len, shifts)))[chosen]
    moved = _copies(amounts, len(chosen))
    shifted = amounts[:, columns[owner]] + np.concatenate(shifts)[chosen]
    moved[:, np.arange(len(chosen)), columns[owner]] = shifted % sizes[owner]
    yield moved


def _steps(region: "Region", amounts: Array, rng: Rng) -> Iterator[Array]:
    """One step up or down in one column, and longer jumps on its own scale."""
    axes = region.space.coding.axes
    stepped = np.flatnonzero(region.discrete & region.relaxed)
    if not len(stepped):
        return
    long = stepped[(region.most - region.least)[stepped] >= (LEVELS_WORTH_JUMPING - 1.5) * axes.step[stepped]]
    columns = np.repeat(np.concatenate([stepped, long]), 2)
    chosen = _at_most(STEP_MOVES, len(columns), rng)
    columns, signs, jumps = columns[chosen], chosen % 2 * 2 - 1, chosen >= 2 * len(stepped)
    shares = 0.5 * (2 * SHORTEST_JUMP) ** rng.random((len(amounts), len(chosen)))
    lengths = signs * jumps * shares * ((region.high - region.low) * axes.span)[columns]
    start = amounts[:, columns]
    landed = np.where(axes.log[columns], start * np.exp(lengths * axes.log[columns]), start + lengths)
    moved = _copies(amounts, len(chosen))
    moved[:, np.arange(len(chosen)), columns] = landed + signs * axes.step[columns]
    yield moved


def _transfers(region: "Region", amounts: Array, rng: Rng) -> Iterator[Array]:
    """Steps in one column that another makes up for, so that a linear constraint keeps its slack."""
    polytope, step = region.space.rules.polytope, region.space.coding.axes.step
    if polytope is None:
        return
    parts = (polytope.matrix != 0) & polytope.movable & region.relaxed[polytope.columns]
    leaders = parts & region.discrete[polytope.columns] & (parts.sum(axis=1, keepdims=True) > 1)
    if not leaders.any():
        return
    row, leader = np.argwhere(leaders)[rng.integers(leaders.sum(), size=TRANSFER_MOVES)].T
    draws = (1 + rng.random((TRANSFER_MOVES, parts.shape[1]))) * parts[row]
    each = np.arange(TRANSFER_MOVES)
    draws[each, leader] = 0
    follower = draws.argmax(axis=1)
    rate = polytope.matrix[row, leader] / polytope.matrix[row, follower]
    leader, follower = polytope.columns[leader], polytope.columns[follower]
    # Half of the transfers are the smallest that both columns can make, and the rest are longer.
    least = np.maximum(step[leader], step[follower] / np.abs(rate))
    most = np.maximum((region.most - region.least)[leader] / least / 2, 1)
    change = (
        least * np.rint(most ** (rng.random(TRANSFER_MOVES) * (each % 2))) * rng.choice([-1, 1], len(each))
    )
    change = clip(change, region.least[leader] - amounts[:, leader], region.most[leader] - amounts[:, leader])
    moved = _copies(amounts, TRANSFER_MOVES)
    moved[:, each, leader] += change
    moved[:, each, follower] -= change * rate
    yield moved


def _swaps(region: "Region", amounts: Array, rng: Rng) -> Iterator[Array]:
    """All of one ingredient goes to one that is not in use."""
    sparsities = region.space.rules.sparsities
    for _, columns, _, _ in (sparsities[index] for index in _at_most(SWAP_MOVES, len(sparsities), rng)):
        if len(columns := columns[region.relaxed[columns]]) < 2:
            continue
        moved = _copies(amounts, max(SWAP_MOVES // len(sparsities), 1))
        order = (moved[:, :, columns] > 0) + rng.random((*moved.shape[:2], len(columns)))
        giver, taker = columns[order.argmax(axis=2)], columns[order.argmin(axis=2)]
        point, move = np.indices(giver.shape)
        moved[point, move, taker] += moved[point, move, giver]
        moved[point, move, giver] = 0.0
        yield moved
