"""Plans in which every two factors meet at all pairs of their levels about equally often.

Two runs overlap by the sum of the sizes of the factors in which they agree. The sum of the squared overlaps
is least for an orthogonal array (Xu's J2, 2002). Levels are (runs, factors), and sizes (factors,).
"""

import numpy as np

from nextbest.numerics.arrays import Array, Rng

# Swaps tried for each level to be placed, and the most entries that they may compute in all.
SWAPS, SWAP_WORK = 8, 20_000_000


def overlaps(first: Array, second: Array, sizes: Array) -> Array:
    """(m, n) between the runs of `first` and of `second`."""
    total = np.zeros((len(first), len(second)))
    for ours, theirs, size in zip(first.T, second.T, sizes, strict=True):
        total += size * (ours[:, None] == theirs)
    return total


def least_used(used: Array, size: int, count: int, rng: Rng) -> Array:
    """`count` more levels of one factor, in random order, that even out those `used`."""
    turns = np.bincount(used, minlength=size) + rng.random(size) + np.arange(count)[:, None]
    return rng.permutation(np.argsort(turns, axis=None)[:count] % size)


def balanced(levels: Array, sizes: Array, kept: int, loose: Array, rng: Rng) -> Array:
    """(runs, factors) the row that each level should come from. The first `kept` runs stay as they are.

    Levels are swapped within each factor that `loose` lists. The new runs are then put in an order that is
    even wherever it is cut short.
    """
    levels = np.column_stack([np.unique(column, return_inverse=True)[1] for column in levels.T])
    sources = np.indices(levels.shape)[0]
    overlap, new = overlaps(levels, levels, sizes), len(levels) - kept
    for step in range(min(SWAPS * new * len(loose), SWAP_WORK // overlap.size)):
        size, column = sizes[factor := loose[step % len(loose)]], levels[:, factor]
        same = column[:, None] == column
        overlap -= size * same
        # What agreeing in this factor costs two runs: more if that would make them the same run.
        costs = (overlap + sizes.sum() * (overlap == sizes.sum() - size))[kept:]
        np.fill_diagonal(costs[:, kept:], 0)
        taking = (costs @ (column[:, None] == np.arange(size)))[:, column[kept:]]
        changes = taking - taking.diagonal()[:, None] - costs[:, kept:]
        changes = np.where(same[kept:, kept:], np.inf, changes + changes.T)
        # Costs are whole numbers. Swaps that change nothing are taken too, since they lead off a plateau.
        best = (changes + rng.random(changes.shape)).argmin()
        if changes.flat[best] <= 0:
            pair = kept + np.array(divmod(best, new))
            column[pair], sources[pair, factor] = column[pair[::-1]], sources[pair[::-1], factor]
        overlap += size * (column[:, None] == column)
    return np.asarray(sources[_in_turn(np.square(overlap), kept)])


def _in_turn(costs: Array, kept: int) -> list[int]:
    """After the first `kept` runs, each is the one that costs least beside those before it."""
    order, totals = list(range(kept)), costs[:kept].sum(axis=0)
    while len(order) < len(costs):
        totals[order] = np.inf
        order.append(int(totals.argmin()))
        totals += costs[order[-1]]
    return order
