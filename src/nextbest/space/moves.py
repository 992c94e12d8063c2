"""The discrete neighbours of a point, which a search tries where it has no gradient to follow."""

from collections.abc import Iterator

import numpy as np

from nextbest.numerics.arrays import Array, Rng
from nextbest.space.box import Box
from nextbest.space.coding import clip

# The most neighbours that change a category. Of each kind, a call draws others if there are more.
CHOICE_MOVES = 40
# The most neighbours that move one stepped number.
STEP_MOVES = 32
# The most neighbours that move an amount between two terms of a linear constraint.
TRANSFER_MOVES = 20
# The most neighbours that swap one part of a sparse mixture for another.
SWAP_MOVES = 12
# Jumps are from this share of the range up to half of it.
SHORTEST_JUMP = 0.02
# With fewer levels than this, single steps reach far enough.
LEVELS_WORTH_JUMPING = 4
# The share of transfers whose direction is reversed.
REVERSED = 0.3


def neighbours(box: Box, points: Array, rng: Rng) -> Array:
    """(r, k, P) for (r, P) points."""
    axes = box.coding.axes
    amounts = clip(axes.amounts(clip(points, box.low, box.high)), box.least, box.most)
    kinds = (_choices, _steps, _transfers, _swaps) if box.table is None else ()
    moved = [block for kind in kinds for block in kind(box, amounts, rng)]
    amounts = np.concatenate([_copies(amounts, 0), *moved], axis=1)
    if box.wraps.any():
        positions = axes.points(np.where(box.wraps, amounts, axes.latent))
        amounts = np.where(box.wraps, axes.amounts(box.wrapped(positions)), amounts)
    return box.points(amounts)


def _copies(amounts: Array, count: int) -> Array:
    return np.repeat(amounts[:, None, :], count, axis=1)


def _at_most(count: int, available: int, rng: Rng) -> Array:
    return np.arange(available) if available <= count else rng.choice(available, count, replace=False)


def _choices(box: Box, amounts: Array, rng: Rng) -> Iterator[Array]:
    """Another choice of one category. A category with few choices is not crowded out by one with many."""
    columns = np.flatnonzero(box.discrete & ~box.relaxed)
    if not len(columns):
        return
    sizes = box.sizes[columns].astype(int)
    shifts = [rng.permutation(size - 1)[:CHOICE_MOVES] + 1 for size in sizes]
    turns = np.concatenate([np.arange(len(each)) + rng.random() for each in shifts])
    chosen = np.argsort(turns)[:CHOICE_MOVES]
    owner = np.repeat(np.arange(len(columns)), list(map(len, shifts)))[chosen]
    moved = _copies(amounts, len(chosen))
    shifted = amounts[:, columns[owner]] + np.concatenate(shifts)[chosen]
    moved[:, np.arange(len(chosen)), columns[owner]] = shifted % sizes[owner]
    yield moved


def _steps(box: Box, amounts: Array, rng: Rng) -> Iterator[Array]:
    """One step up or down in one column, and longer jumps on its own scale."""
    axes = box.coding.axes
    stepped = np.flatnonzero(box.discrete & box.relaxed)
    if not len(stepped):
        return
    long = stepped[box.sizes[stepped] >= LEVELS_WORTH_JUMPING]
    columns = np.repeat(np.concatenate([stepped, long]), 2)
    chosen = _at_most(STEP_MOVES, len(columns), rng)
    columns, signs, jumps = columns[chosen], chosen % 2 * 2 - 1, chosen >= 2 * len(stepped)
    shares = 0.5 * (2 * SHORTEST_JUMP) ** rng.random((len(amounts), len(chosen)))
    lengths = signs * jumps * shares * ((box.high - box.low) * axes.span)[columns]
    start = amounts[:, columns]
    landed = np.where(axes.log[columns], start * np.exp(lengths * axes.log[columns]), start + lengths)
    moved = _copies(amounts, len(chosen))
    moved[:, np.arange(len(chosen)), columns] = landed + signs * axes.step[columns]
    yield moved


def _transfers(box: Box, amounts: Array, rng: Rng) -> Iterator[Array]:
    """Steps in one column that another makes up for, so that a linear constraint keeps its slack."""
    polytope, step = box.rules.polytope, box.coding.axes.step
    if polytope is None:
        return
    parts = (polytope.matrix != 0) & polytope.movable & box.relaxed[polytope.columns]
    leaders = parts & box.discrete[polytope.columns] & (parts.sum(axis=1, keepdims=True) > 1)
    if not leaders.any():
        return
    rows = rng.choice(np.flatnonzero(leaders.any(axis=1)), TRANSFER_MOVES)
    point, move = np.indices((len(amounts), TRANSFER_MOVES))
    # The donor is above its least amount. So are half of the receivers, as a sparse mixture needs.
    used = (amounts > box.least)[:, None, polytope.columns]
    donor = ((1 + rng.random((*move.shape, parts.shape[1])) + used) * leaders[rows]).argmax(axis=2)
    draws = (1 + rng.random((*move.shape, parts.shape[1])) + used * (move[..., None] % 2)) * parts[rows]
    draws[point, move, donor] = 0
    receiver = draws.argmax(axis=2)
    rate = polytope.matrix[rows, donor] / polytope.matrix[rows, receiver]
    donor, receiver = polytope.columns[donor], polytope.columns[receiver]
    # Half of the transfers are the smallest that both columns can make, and the rest are longer.
    least = np.maximum(step[donor], step[receiver] / np.abs(rate))
    stock = amounts[point, donor] - box.least[donor]
    change = least * np.rint(np.maximum(stock / least, 1) ** (rng.random(move.shape) * (move % 4 < 2)))
    # A donor that is the only stepped column, or that is empty, must be able to go up as well.
    change = np.where((stock < change) | (rng.random(move.shape) < REVERSED), -change, change)
    moved = _copies(amounts, TRANSFER_MOVES)
    moved[point, move, donor] -= change
    moved[point, move, receiver] += change * rate
    yield moved


def _swaps(box: Box, amounts: Array, rng: Rng) -> Iterator[Array]:
    """All of one ingredient goes to one that is not in use."""
    sparsities = box.rules.sparsities
    for _, columns, _, _ in (sparsities[index] for index in _at_most(SWAP_MOVES, len(sparsities), rng)):
        if len(columns := columns[box.relaxed[columns]]) < 2:
            continue
        moved = _copies(amounts, max(SWAP_MOVES // len(sparsities), 1))
        order = (moved[:, :, columns] > 0) + rng.random((*moved.shape[:2], len(columns)))
        donor, receiver = columns[order.argmax(axis=2)], columns[order.argmin(axis=2)]
        point, move = np.indices(donor.shape)
        moved[point, move, receiver] += moved[point, move, donor]
        moved[point, move, donor] = 0.0
        yield moved
