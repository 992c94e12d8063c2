"""Where a learning curve will end, judged from the curves so far.

A curve is read at a few rungs. From each rung to the next, its change is a Bayesian linear regression on its
level and on its last change. Every trial that got as far informs that regression, so stopping the worst does
not bias it, and a slow starter shows as a curve that is still moving. A forecast follows many paths down the
rungs, each with its own coefficients and noise.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from nextbest.history import History, Trial
from nextbest.history.trials import credited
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
class Curves:
    """Levels are asinh((`best` − value) / `scale`), so the incumbent is at 0, and better is below.

    For each pair of rungs from the second on: the features' `centres` (R − 2, 3), and for each path, the
    `coefficients` (R − 2, 3, PATHS) and the `shocks` (R − 2, PATHS). At a rung that is not `trusted`
    (R,), only a level `beyond` (R,) all that was seen there tells anything.
    """

    rungs: Array
    best: float
    scale: float
    trusted: Array
    beyond: Array
    centres: Array
    coefficients: Array
    shocks: Array

    @staticmethod
    def of(history: History) -> "Curves | None":
        """The model of a history, once it has a finished trial to beat. Each is fitted once."""
        if history not in _FITTED:
            _FITTED[history] = Curves._fit(history)
        return _FITTED[history]

    @classmethod
    def _fit(cls, history: History) -> Self | None:
        goal = history.goal
        (objective,), rungs = goal.objectives, rungs_of(goal.steps or 2)
        finals = {each.id: each.outcomes.get(objective.name, math.nan) for each in history.done}
        rivals = [each for each in history.done if each.feasible and not math.isnan(finals[each.id])]
        if not rivals:
            return None
        leader = max(rivals, key=lambda each: objective.sign * finals[each.id])
        best = credited(goal, objective, leader) if leader.censored else finals[leader.id]
        finished = [each for each in history.done if each.curve][-LATEST:]
        stopped = [history.trials[number] for number in history.ids("stopped")[-LATEST:]]
        values = _readings([*finished, *stopped], rungs)
        values[: len(finished), -1] = [finals[each.id] for each in finished]
        gaps = np.abs(
            [each.curve.report(each.curve.last_step).number - best for each in stopped]
            + [finals[each.id] - best for each in rivals[-LATEST:]]
        )
        gaps = gaps[(gaps > 0) & np.isfinite(gaps)]
        scale = objective.sign * (float(np.median(gaps)) if len(gaps) else abs(best) or 1.0)
        levels = np.arcsinh((best - values) / scale)
        normals = _normals(len(rungs) - 2)
        links = [_link(levels[:, rung : rung + 3], each) for rung, each in enumerate(normals)]
        # Where slow starters end best, stopping them would keep the regressions from ever finding out.
        orders = np.nan_to_num(np.sign(levels[: len(finished), None] - levels[: len(finished)]))
        agreement = orders * orders[..., -1:]
        trusted = agreement.sum(axis=(0, 1)) / (np.abs(agreement).sum(axis=(0, 1)) + 2) >= TRUSTED_FROM
        worst, least = (each.reduce(levels, initial=np.nan) for each in (np.fmax, np.fmin))
        return cls(
            rungs,
            best,
            scale,
            trusted,
            worst + np.maximum(worst - least, 1),
            *map(np.array, zip(*links, strict=True)),
        )

    def paths(self, trials: list[Trial]) -> Array:
        """(n, PATHS) the final levels that `trials` may reach; NaN for one short of the second rung."""
        levels = np.arcsinh((self.best - _readings(trials, self.rungs)) / self.scale)[..., None]
        before, level = levels[:, 0], levels[:, 1]
        for rung, (centre, weights) in enumerate(zip(self.centres, self.coefficients, strict=True)):
            change = weights[0] + weights[1] * (level - centre[1]) + weights[2] * (level - before - centre[2])
            seen = levels[:, rung + 2]
            before, level = level, np.where(np.isnan(seen), level + change + self.shocks[rung], seen)
        return level

    def can_judge(self, trials: list[Trial]) -> Array:
        """(n,) whether each is at a rung that is trusted, or is far worse than any curve was there."""
        levels = np.arcsinh((self.best - _readings(trials, self.rungs)) / self.scale)
        rung = np.isfinite(levels).sum(axis=1) - 1
        return np.asarray(
            (rung > 0) & (self.trusted[rung] | (levels[np.arange(len(rung)), rung] > self.beyond[rung]))
        )

    def chances(self, trials: list[Trial]) -> Array:
        """(n,) that each would end better than the incumbent."""
        return np.asarray(1 - (self.paths(trials) >= 0).mean(axis=1))


_FITTED: WeakKeyDictionary[History, Curves | None] = WeakKeyDictionary()


def _readings(trials: list[Trial], rungs: Array) -> Array:
    """(n, R) each trial's curve about each rung, and NaN at those that it has not reached."""
    rows = [trial.curve_at(tuple(np.outer(rungs, WINDOW).ravel().tolist())) for trial in trials]
    return np.asarray(np.reshape(rows, (len(trials), len(rungs), len(WINDOW))).mean(axis=2))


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
def _normals(links: int) -> Array:
    return base_samples(PATHS, 4 * links, np.random.default_rng(0)).T.reshape(links, 4, PATHS)
