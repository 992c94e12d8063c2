"""The polytope of the linear constraints: projecting onto it, rounding within it, and walking through it.

Constraint k says that `matrix[k] @ x + constant[k]`, its slack, lies in an interval: from 0 upwards for an
inequality, at 0 for an equality, and anywhere for a point to which it does not apply. With the slacks as
further variables, projection and sampling meet only equalities and a box, which may differ by point.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextbest.numerics.arrays import Array, Rng, in_chunks
from nextbest.space.coding import Coding, clip

# A constraint may be missed by this much, which is half of the promised 1e-9.
ABSOLUTE_TOLERANCE = 5e-10
# In small units, it may be missed by only this share of the size of its terms.
RELATIVE_TOLERANCE = 1e-12
# Large terms cannot be summed more exactly than to this share of their size.
SUM_ROUNDING = 2 * np.finfo(float).eps
# A term on a log scale has this many times that error, from the logarithm and back.
LOG_ROUNDING = 16
# A strict inequality keeps this share of its range clear: well above the tolerance, and too little to matter.
STRICT_CLEARANCE = 1e-10

# Slacks move this much more freely than parameters, so they hardly count in the distance.
SLACK_WEIGHT = 1e4
# Keeps Newton's system solvable when every variable of a constraint is at a bound.
RIDGE = 1e-11
# On a log scale a small value moves little, but its weight stays within reach of RIDGE.
LEAST_LOG_SCALE = 1e-4
# Leaves most of the tolerance for the way from amounts to points and back.
TOLERANCE_SHARE = 0.1
# A projection takes at most this many Newton steps, and a few more for each constraint.
BASE_STEPS = 12
# Each step changes the set of active bounds, so a few for each constraint are ample.
STEPS_PER_CONSTRAINT = 3

# Rounding makes up to this many moves, and one more for each stepped column. That is enough to reach a
# solution of 7a + 11b = c from a near miss.
BASE_MOVES = 24
# Nearness to the unrounded point only breaks ties between moves that reduce the violation equally.
NEARNESS = 1e-6

# In a tableau whose rows start with a largest entry of 1, anything smaller is rounding.
NEGLIGIBLE = 1e-11


class LinearConstraint(NamedTuple):
    """`weights @ x + constant` is 0, above 0 or at least 0 by `sign`, wherever all of `reads` are active."""

    source: int
    weights: dict[int, float]
    constant: float
    sign: str
    reads: list[int]


class Variables(NamedTuple):
    """Variables and their box, each (m, Q + K): the Q columns that the constraints read, then K slacks."""

    values: Array
    low: Array
    high: Array

    def take(self, rows: Array) -> "Variables":
        return Variables(self.values[rows], self.low[rows], self.high[rows])


class Polytope:
    """K linear constraints on Q of the columns."""

    def __init__(self, rows: Sequence[LinearConstraint], coding: Coding) -> None:
        columns = sorted({column for row in rows for column in row.weights})
        axes = coding.axes
        self.columns = np.array(columns)
        self.matrix = np.array([[row.weights.get(column, 0.0) for column in columns] for row in rows])
        self.constant = np.array([row.constant for row in rows])
        self.system = np.hstack([self.matrix, -np.eye(len(rows))])
        self.equality = np.array([row.sign == "==" for row in rows])
        # Ratios cannot reach 0, so a log scale that has it is walked and weighed as an even one.
        self.log = (axes.log & ~axes.gapped)[columns]
        # Ordinals and categories count with their values, but are never moved to meet a constraint.
        self.movable = ~axes.listed[columns]
        self._listed = {place: coding.names[columns[place]] for place in np.flatnonzero(~self.movable)}
        self._coding = coding
        self._strict = np.array([row.sign in ("<", ">") for row in rows])
        self._reads = np.array([np.isin(np.arange(len(coding.names)), row.reads) for row in rows])
        conditional = [coding.index[name] for name in coding.conditions]
        self.conditional = bool(self._reads[:, conditional].any())
        self._sizes = np.abs(self.matrix.T) * np.where(self.log, LOG_ROUNDING, 1)[:, None]
        even = self.movable & ~self.log
        self._least_size = np.abs(axes.low[columns] * even) @ self._sizes + np.abs(self.constant)
        self._usual_size = np.abs(axes.top[columns] * even) @ self._sizes

    def numbers(self, amounts: Array) -> Array:
        """(m, Q) values of the columns that the constraints read."""
        numbers = amounts[:, self.columns]
        for place, name in self._listed.items():
            numbers[:, place] = self._coding.parameters[name].column(np.rint(numbers[:, place]))
        return numbers

    def slack(self, numbers: Array) -> Array:
        slack: Array = numbers @ self.matrix.T + self.constant
        return slack

    def tolerance(self, numbers: Array, share: float = 1.0) -> Array:
        """(m, K): a `share` of the error allowed in each slack, but never less than rounding causes."""
        size = np.abs(numbers) @ self._sizes + self._least_size
        allowed = np.minimum(RELATIVE_TOLERANCE * (size + self._usual_size), ABSOLUTE_TOLERANCE)
        tolerance: Array = np.maximum(share * allowed, SUM_ROUNDING * size)
        return tolerance

    def applies(self, active: Array) -> Array:
        """(m, K) bool."""
        if not self.conditional:
            return np.ones((len(active), len(self.matrix)), dtype=bool)
        applies: Array = ~(~active @ self._reads.T)
        return applies

    def broken(self, amounts: Array, active: Array) -> Array:
        """(m, K) bool."""
        numbers = self.numbers(amounts)
        slack, tolerance = self.slack(numbers), self.tolerance(numbers)
        holds = np.where(self._strict, slack > tolerance, slack >= -tolerance)
        broken: Array = (~holds | (self.equality & (slack > tolerance))) & self.applies(active)
        return broken

    def variables(self, amounts: Array, low: Array, high: Array, active: Array) -> Variables:
        """The variables of (m, P) amounts within bounds of shape (P,) or (m, P)."""
        numbers = self.numbers(amounts)
        low, high = (np.where(self.movable, bound[..., self.columns], numbers) for bound in (low, high))
        reach = np.maximum(-low, high) @ np.abs(self.matrix.T) + np.abs(self.constant)
        applies = self.applies(active)
        least = np.where(applies, STRICT_CLEARANCE * reach * self._strict, -2 * reach)
        most = np.where(applies & self.equality, 0.0, 2 * reach)
        values = np.hstack([numbers, self.slack(numbers)])
        return Variables(values, np.hstack([low, least]), np.hstack([high, most]))

    def written(self, amounts: Array, values: Array) -> Array:
        """A copy of (m, P) amounts with the variables' `values` put back."""
        amounts = amounts.copy()
        amounts[:, self.columns[self.movable]] = values[:, np.flatnonzero(self.movable)]
        return amounts


def project(polytope: Polytope, variables: Variables) -> tuple[Array, Array]:
    """The nearest points of the polytope, (m, Q + K), and (m,) bool for where they meet the constraints.

    The nearest z to u with `system @ z + constant = 0` in a box is clip(u - weights * (λ @ system)) for some
    multipliers λ. Newton's method finds them, with an exact search along each direction, because the dual is
    piecewise quadratic. For one constraint that takes one step.
    """
    system, count = polytope.system, len(polytope.columns)
    values, met = np.empty_like(variables.values), np.zeros(len(variables.values), dtype=bool)
    rows, hopeful = np.arange(len(values)), np.ones(len(values), dtype=bool)
    weights, norms = _weights(polytope, variables)
    for _ in range(BASE_STEPS + STEPS_PER_CONSTRAINT * len(system)):
        values[rows] = inside = clip(*variables)
        residual = inside @ system.T + polytope.constant
        tolerance = polytope.tolerance(inside[:, :count], TOLERANCE_SHARE)
        met[rows] = done = (np.abs(residual) <= tolerance).all(axis=1)
        if not len(going := np.flatnonzero(hopeful & ~done)):
            break
        rows, variables, residual = rows[going], variables.take(going), residual[going]
        free = weights[rows] * (variables.values == inside[going])
        curvature = in_chunks(lambda some: (system * some[:, None, :]) @ system.T, free, system.size)
        curvature += RIDGE * norms[rows, :, None] * np.eye(len(system))
        direction = np.linalg.solve(curvature, residual[..., None])[..., 0]
        pull = direction @ system
        variables, left = _line_search(variables, pull, weights[rows] * pull, np.vecdot(direction, residual))
        # A dual that rises for ever proves that the box and the constraints share no point.
        hopeful = left <= np.vecdot(np.abs(direction), tolerance[going])
    return values, met


def _weights(polytope: Polytope, variables: Variables) -> tuple[Array, Array]:
    """Squared scales (m, Q + K) that make distance resemble that between positions; squared norms (m, K)."""
    values, low, high = (part[:, : len(polytope.columns)] for part in variables)
    scales = high - low
    if (log := polytope.log).any():
        local = values[:, log] * np.log(high[:, log] / low[:, log])
        scales[:, log] = np.maximum(local, LEAST_LOG_SCALE * scales[:, log])
    norms = scales**2 @ polytope.matrix.T**2
    norms[norms == 0] = 1.0
    weights = np.hstack([scales**2, SLACK_WEIGHT * norms]) * (variables.low < variables.high)
    return weights, norms


def _line_search(variables: Variables, pull: Array, velocity: Array, slope: Array) -> tuple[Variables, Array]:
    """Move against `velocity` until the dual's `slope` is spent. Also returns what is left of it, (m,).

    The slope is linear between the times at which a variable meets a bound, so bisect over those.
    """
    values, low, high = variables
    speed = np.where(velocity == 0, np.inf, velocity)
    times = np.hstack([np.zeros((len(values), 1)), (values - low) / speed, (values - high) / speed])
    times = np.sort(np.maximum(times, 0.0), axis=1)
    rows, start = np.arange(len(values)), clip(*variables)

    def slope_at(index: Array) -> Array:
        moved = clip(values - times[rows, index, None] * velocity, low, high)
        remaining: Array = slope + np.vecdot(moved - start, pull)
        return remaining

    before, after = np.zeros(len(values), dtype=int), np.full(len(values), times.shape[1] - 1)
    above, below = slope, slope_at(after)
    for _ in range(times.shape[1].bit_length()):
        middle = (before + after) // 2
        found = slope_at(middle)
        rising = found > 0
        before, above = np.where(rising, middle, before), np.where(rising, found, above)
        after, below = np.where(rising, after, middle), np.where(rising, below, found)
    share = np.divide(above, above - below, out=np.ones(len(values)), where=(below <= 0) & (above > below))
    time = times[rows, before] + share * (times[rows, after] - times[rows, before])
    return Variables(values - time[:, None] * velocity, low, high), below


def round_within(polytope: Polytope, variables: Variables, rounded: Array, step: Array) -> Array:
    """Move (m, Q) `rounded` values by whole steps (Q,) until the columns without a step can do the rest.

    Each move goes towards the most broken constraint, in the column that leaves least broken: for a plain
    sum, the method of largest remainders. A move that does not help is made too, but never taken back, which
    leads out of dead ends when the coefficients differ.
    """
    count = len(polytope.columns)
    stepped, smooth = np.flatnonzero(step), np.flatnonzero(step == 0)
    least, most = _room(polytope, variables, smooth)
    effect = polytope.matrix[:, stepped] * step[stepped]
    unit = np.abs(effect).max(axis=1)
    unit[unit == 0] = np.inf
    sharers = np.maximum(np.count_nonzero(effect, axis=1), 1)
    slack = rounded[:, stepped] @ polytope.matrix[:, stepped].T + polytope.constant
    tolerance = polytope.tolerance(variables.values[:, :count])
    wanted, down, up = ((part[:, stepped] - rounded[:, stepped]) / step[stepped] for part in variables)
    down, up = np.rint(down), np.rint(up)
    taken, rows = np.zeros_like(wanted), np.arange(len(rounded))
    for _ in range(BASE_MOVES + len(stepped)):
        need = clip(slack[rows], least[rows], most[rows]) - slack[rows]
        misses = np.abs(need) * (np.abs(need) > tolerance[rows]) / unit
        broken = misses.any(axis=1)
        rows, need, misses = rows[broken], need[broken], misses[broken]
        if not len(rows):
            break
        each, worst = np.arange(len(rows)), misses.argmax(axis=1)
        whole = need[each, worst, None] / np.where(effect == 0, np.inf, effect)[worst]
        moves = np.sign(whole) * np.maximum(np.floor(np.abs(whole) / sharers[worst, None]), 1)
        moves = clip(moves, down[rows] - taken[rows], up[rows] - taken[rows])
        after = slack[rows, None, :] + moves[:, :, None] * effect.T
        left = np.abs(clip(after, least[rows, None], most[rows, None]) - after) @ (1 / unit)
        cost = left + NEARNESS * np.sign(moves) * (taken[rows] - wanted[rows])
        column = np.where(moves == 0, np.inf, cost).argmin(axis=1)
        move = moves[each, column]
        taken[rows, column] += move
        slack[rows] = after[each, column]
        futile = left[each, column] >= misses.sum(axis=1) * (1 - NEARNESS)
        for bound, kept in ((down, futile & (move > 0)), (up, futile & (move < 0))):
            bound[rows[kept], column[kept]] = taken[rows[kept], column[kept]]
        rows = rows[move != 0]
    mended = rounded.copy()
    mended[:, stepped] += taken * step[stepped]
    return mended


def _room(polytope: Polytope, variables: Variables, smooth: Array) -> tuple[Array, Array]:
    """(m, K) bounds on each slack without the `smooth` columns, within which those can complete it."""
    count = len(polytope.columns)
    rising, falling = np.maximum(polytope.matrix[:, smooth].T, 0), np.minimum(polytope.matrix[:, smooth].T, 0)
    low, high = variables.low[:, smooth], variables.high[:, smooth]
    return (
        variables.low[:, count:] - high @ rising - low @ falling,
        variables.high[:, count:] - low @ rising - high @ falling,
    )


def walk(polytope: Polytope, variables: Variables, sweeps: int, rng: Rng) -> Array:
    """(m, Q + K) after a random walk that moves each of the feasible `variables` in each of `sweeps` rounds.

    It is Gibbs sampling in a random basis of the constraints: one variable moves, and the basic ones make up
    for it. In a mixture that trades two parts; in a thin band it slides along the band. Such moves are
    sparse, so they are cheap and long, and they do not depend on units.
    """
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
