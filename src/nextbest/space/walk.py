"""A random walk that spreads points evenly through a polytope, however small or thin.

It is Gibbs sampling in a random basis of the constraints: one variable moves, and the basic ones make up for
it. In a mixture that trades two parts; in a thin band it slides along the band. Such moves are sparse, so
they are cheap and long, and they do not depend on units.
"""

import numpy as np

from nextbest.numerics.arrays import Array, Rng
from nextbest.space.axes import clip
from nextbest.space.polytope import Polytope, Variables

# In a tableau whose rows start with a largest entry of 1, anything smaller is rounding.
NEGLIGIBLE = 1e-11


def walk(polytope: Polytope, variables: Variables, sweeps: int, rng: Rng) -> Array:
    """Move each of the feasible `variables` in each of `sweeps` rounds. Returns (m, Q + K)."""
    values, low, high = (part.T.copy() for part in variables)
    widths = (high - low).max(axis=1)
    log = np.append(polytope.log, np.zeros(len(polytope.matrix), dtype=bool))
    for _ in range(sweeps):
        order = rng.permutation(np.flatnonzero(widths))
        tableau, basic = _reduced(polytope.system[:, order] * widths[order])
        for place in np.flatnonzero(~np.isin(np.arange(len(order)), basic)):
            partners = np.flatnonzero(tableau[:, place])
            moving = order[[place, *basic[partners]]]
            direction = np.append(1.0, -tableau[partners, place]) * widths[moving] / widths[moving[0]]
            part = Variables(values[moving], low[moving], high[moving])
            values[moving] = _move(part, direction[:, None], log[moving], rng)
    return values.T


def _reduced(tableau: Array) -> tuple[Array, Array]:
    """The reduced row echelon form without its empty rows, and the column of each row's pivot."""
    sizes = np.abs(tableau).max(axis=1, initial=0.0)
    tableau = tableau[sizes > 0] / sizes[sizes > 0, None]
    basic: list[int] = []
    for column in range(tableau.shape[1]):
        if (row := len(basic)) == len(tableau):
            break
        best = row + np.abs(tableau[row:, column]).argmax()
        if abs(tableau[best, column]) > NEGLIGIBLE:
            pivot = tableau[best] / tableau[best, column]
            tableau[best] = tableau[row]
            tableau -= tableau[:, column, None] * pivot
            tableau[row] = pivot
            basic.append(column)
    tableau[np.abs(tableau) <= NEGLIGIBLE] = 0.0
    return tableau[: len(basic)], np.array(basic, dtype=int)


def _move(variables: Variables, direction: Array, log: Array, rng: Rng) -> Array:
    """Redraw (variables, m) values along the chord of their box. The first variable leads, at rate 1."""
    values, low, high = variables
    to_low, to_high = (low - values) / direction, (high - values) / direction
    back, forth = np.minimum(to_low, to_high).max(axis=0), np.maximum(to_low, to_high).min(axis=0)
    share = rng.random(len(back))
    if log[0]:
        first, last = np.maximum(values[0] + back, low[0]), np.maximum(values[0] + forth, low[0])
        distance = first * (last / first) ** share - values[0]
    else:
        distance = back + share * (forth - back)
    moved = clip(values + distance * direction, low, high)
    if not log[1:].any():
        return moved
    # Metropolis' rule gives the followers that are on a log scale their density of 1 / x.
    odds = np.log(values[1:][log[1:]] / moved[1:][log[1:]]).sum(axis=0)
    return np.where(odds > -rng.standard_exponential(len(back)), moved, values)
