"""Where a learning curve will end, judged from the curves so far.

A curve is read at a few rungs. From each rung to the next, its change is a Bayesian linear regression on its
level and on its last change. Every trial that got as far informs that regression, so stopping the worst does
not bias it, and a slow starter shows as a curve that is still moving. A forecast follows many paths down the
rungs, each with its own coefficients and noise. Each objective, and each constraint's margin, has its own.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from nextbest.history import History, Trial
from nextbest.history.trials import credited, leaders, named_values
from nextbest.numerics.arrays import Array
from nextbest.numerics.special import base_samples

# The first steps say little, so no run is judged before this share of them. Rungs then lie this far apart.
FIRST_SHARE, RUNG_RATIO = 0.07, 1.6
# A level is the mean of the readings at these shares of its rung, which takes some noise out.
WINDOW = np.array([0.8, 0.9, 1.0])
# Prior standard deviations from rung to rung: of the common change, of the coefficients of the level and of
# the last change, and of the noise. That last counts as much as this many curves.
PRIOR, NOISE, NOISE_WEIGHT = np.array([0.5, 0.2, 0.4]), 0.12, 2
# Only the latest of the finished curves and of the stopped ones are learnt from, which keeps a report quick.
LATEST = 60
PATHS = 128
# A rung is trusted if the curves that were ahead there finished ahead: by Kendall's τ, with one pair more.
TRUSTED_FROM = 0.55


@lru_cache(maxsize=8)
def rungs_of(steps: int) -> Array:
    """The steps (R,) at which curves are read. The first only gives the second its last change."""
    first = min(max(math.ceil(FIRST_SHARE * steps), 2), steps - 1)
    count = max(round(math.log(steps / first, RUNG_RATIO)), 1)
    return np.array([math.ceil(first / 2), *np.unique(np.geomspace(first, steps, count + 1).round())])


@dataclass(frozen=True, eq=False)
class Trend:
    """Of one quantity, whose levels are asinh((`reference` − value) / `scale`), so that better is below.

    For each pair of rungs from the second on: the features' `centres` (R − 2, 3), and for each path, the
    `coefficients` (R − 2, 3, PATHS) and the `shocks` (R − 2, PATHS). At a rung that is not `trusted`
    (R,), only a level `beyond` (R,) all that was seen there tells anything.
    """

    reference: float
    scale: float
    trusted: Array
    beyond: Array
    centres: Array
    coefficients: Array
    shocks: Array

    @classmethod
    def fit(cls, values: Array, reference: float, sign: int, normals: Array) -> Self:
        """To curves at the rungs (n, R), which are NaN beyond their ends. `normals` are (R − 2, 4, PATHS)."""
        ends = values[np.arange(len(values)), np.isfinite(values).cumsum(axis=1).argmax(axis=1)]
        gaps = np.abs(ends - reference)
        scale = sign * float(np.median(gaps[gaps > 0]) if (gaps > 0).any() else abs(reference) or 1.0)
        levels = np.arcsinh((reference - values) / scale)
        links = [_link(levels[:, rung : rung + 3], each) for rung, each in enumerate(normals)]
        # Where slow starters end best, stopping them would keep the regressions from ever finding out.
        finished = levels[np.isfinite(levels[:, -1])]
        orders = np.nan_to_num(np.sign(finished[:, None] - finished))
        agreement = orders * orders[..., -1:]
        trusted = agreement.sum(axis=(0, 1)) / (np.abs(agreement).sum(axis=(0, 1)) + 2) >= TRUSTED_FROM
        worst, least = (each.reduce(levels, initial=np.nan) for each in (np.fmax, np.fmin))
        beyond = worst + np.maximum(worst - least, 1)
        return cls(reference, scale, trusted, beyond, *map(np.array, zip(*links, strict=True)))

    def levels(self, values: Array) -> Array:
        """Those of measured `values`."""
        return np.asarray(np.arcsinh((self.reference - values) / self.scale))

    def paths(self, values: Array) -> Array:
        """(PATHS,) the final levels that a curve (R,) may reach; or −inf, if it cannot yet be judged."""
        levels = self.levels(values)
        last = int(np.isfinite(levels).cumprod().sum()) - 1
        if last < 1 or not (self.trusted[last] or levels[last] > self.beyond[last]):
            return np.full(PATHS, -np.inf)
        before, level = levels[last - 1], np.full(PATHS, levels[last])
        for rung in range(last - 1, len(self.shocks)):
            centre, weights = self.centres[rung], self.coefficients[rung]
            change = weights[0] + weights[1] * (level - centre[1]) + weights[2] * (level - before - centre[2])
            before, level = level, level + change + self.shocks[rung]
        return level


@dataclass(frozen=True, eq=False)
class Curves:
    """The `trends` of the M objectives and then of the margins, and the levels (f, M) of the `leaders`."""

    rungs: Array
    trends: tuple[Trend, ...]
    leaders: Array

    @staticmethod
    def of(history: History) -> "Curves | None":
        """The model of a history, once it has a finished trial. Each is fitted once."""
        if history not in _FITTED:
            _FITTED[history] = Curves._fit(history) if history.done else None
        return _FITTED[history]

    @classmethod
    def _fit(cls, history: History) -> Self:
        goal, space, rungs = history.goal, history.space, rungs_of(history.goal.steps or 2)
        margins, signs = goal.measured_margins(space.names), np.array([each.sign for each in goal.objectives])
        finished, stopped = history.done[-LATEST:], history.ids("stopped")[-LATEST:]
        values = np.full((len(finished) + len(stopped), len(rungs), len(signs) + len(margins)), np.nan)
        for row, trial in enumerate([*finished, *(history.trials[number] for number in stopped)]):
            values[row] = _readings(trial, rungs)
            if trial.state == "done":
                result = named_values(space, trial.params, trial.outcomes)
                values[row, -1] = [each.value(result) for each in (*goal.formulas, *margins)]

        best = leaders(goal, history.done)
        front = np.array([[credited(goal, each, trial) for each in goal.objectives] for trial in best])
        rivals = front if best else values[: len(finished), -1, : len(signs)]
        references = [*np.nan_to_num(signs * np.fmax.reduce(signs * rivals)), *[0.0] * len(margins)]
        normals = _normals(len(references), len(rungs) - 2)
        trends = tuple(
            map(Trend.fit, np.moveaxis(values, -1, 0), references, [*signs, *[1] * len(margins)], normals)
        )
        columns = front.reshape(-1, len(signs)).T
        return cls(
            rungs,
            trends,
            np.transpose([each.levels(column) for each, column in zip(trends, columns, strict=False)]),
        )

    def chance(self, trial: Trial) -> float:
        """That it would end feasible, and better than each of the leaders in some objective."""
        columns = _readings(trial, self.rungs).T
        paths = np.transpose([each.paths(column) for each, column in zip(self.trends, columns, strict=True)])
        objectives, margins = np.hsplit(paths, [self.leaders.shape[1]])
        is_ahead = np.all(np.any(objectives[:, None] < self.leaders, axis=2), axis=1)
        return float(np.mean(is_ahead & (margins <= 0).all(axis=1)))


_FITTED: WeakKeyDictionary[History, Curves | None] = WeakKeyDictionary()


def _readings(trial: Trial, rungs: Array) -> Array:
    """(R, Q) its curves about each rung, and NaN at those that it has not reached."""
    rows = trial.curve.at(tuple(np.outer(rungs, WINDOW).ravel().tolist()))
    return np.asarray(rows.reshape(len(rungs), len(WINDOW), -1).mean(axis=1))


def _link(levels: Array, normals: Array) -> tuple[Array, Array, Array]:
    """The regression on three rungs' `levels` (n, 3): its centre, and draws by `normals` (4, PATHS)."""
    before, level, after = levels[np.isfinite(levels).all(axis=1)].T
    features, change = np.column_stack([0 * level, level, level - before]), after - level
    centre = features.sum(axis=0) / max(len(level), 1)
    features = features - centre + [1, 0, 0]
    variance, gram, moments = NOISE**2, features.T @ features, features.T @ change
    for _ in range(2):
        covariance = np.linalg.inv(gram / variance + np.diag(PRIOR**-2))
        mean = covariance @ moments / variance
        misses = np.square(change - features @ mean).sum() + np.vdot(covariance, gram)
        variance = (NOISE_WEIGHT * NOISE**2 + misses) / (NOISE_WEIGHT + len(level))
    return centre, mean[:, None] + np.linalg.cholesky(covariance) @ normals[:3], variance**0.5 * normals[3]


@lru_cache(maxsize=8)
def _normals(quantities: int, links: int) -> Array:
    samples = base_samples(PATHS, 4 * quantities * links, np.random.default_rng(0))
    return samples.T.reshape(quantities, links, 4, PATHS)
