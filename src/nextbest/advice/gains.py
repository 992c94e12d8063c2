"""How likely it is that much is left to gain.

A gain is either one that the model foresees, or a surprise such as a peak that no trial came near. A model's
own chance of the first is too sure at both ends, and it knows nothing of the second. So each has a logistic
regression, which `benchmarks/calibration.py` fits to simulated decisions and keeps in `calibration.json`.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from nextbest.acquisition import EI
from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief
from nextbest.acquisition.robust import RobustBelief
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.linalg import squared_distances
from nextbest.numerics.special import base_samples
from nextbest.search.nearby import scattered
from nextbest.space import Region

CALIBRATION: list[float] = json.loads(files(__package__).joinpath("calibration.json").read_bytes())
# The number of joint draws, which resolves a chance of 1%.
DRAWS = 512
# In every eighth draw, the model's errors are made huge, to see what its bounds would still rule out.
SCALES = np.resize([1, 1, 1, 1, 1, 1, 1, 256], DRAWS)
# This many settings are looked at.
SURVEYED = 4096
# So many of the most hopeful are drawn jointly, with a quarter as many near the best, and as many at random.
DRAWN = 256
# With more outputs than this, the draws are made a few at a time, to bound the memory.
OUTPUTS_AT_ONCE = 24


class Outlook(NamedTuple):
    """What is known about a gain of some size. Each field may also be an array, for many decisions.

    - `ceiling`: its chance if the model were hugely wrong elsewhere. Only a bound keeps that below 1.
    - `foreseen`: the model's own chance of it.
    - `uncertainty`: that of the pick's lead over the good trials, over the gain.
    - `size`: the gain, over the spread of the objective between settings at random.
    - `room`: the share of the region that lies nearer to a setting than any trial does, on average.
    - `among_choices`: whether the region has choices alone, between which nothing need be smooth.
    """

    ceiling: Any
    foreseen: Any
    uncertainty: Any
    size: Any
    room: Any
    among_choices: Any

    def chance(self, weights: Sequence[float] = CALIBRATION) -> Array:
        """The chance of the gain, by the `weights` of the two regressions."""
        odds = logit(np.clip(self.foreseen, 1 / DRAWS, 1 - 1 / DRAWS))
        of_foreseen = odds, np.log(np.clip(self.uncertainty, 0.01, 100))
        of_surprise = np.log(np.add(self.room, 1e-6)), np.log1p(self.size), self.among_choices
        foreseen = expit(weights[0] + np.dot(weights[1:3], of_foreseen))
        surprise = expit(weights[3] + np.dot(weights[4:], of_surprise))
        return np.asarray(np.minimum(1 - (1 - foreseen) * (1 - surprise), self.ceiling))


@dataclass(frozen=True, eq=False)
class Prospects:
    """Joint draws of the objectives: at `hopeful` settings (s, m, M), at the `incumbents` (s, i, M), at
    the `good` trials (s, g, M) and at `usual` settings (s, u, M). The rest are as in an `Outlook`.
    """

    hopeful: Array
    incumbents: Array
    good: Array
    usual: Array
    room: float
    among_choices: bool

    @classmethod
    def of(cls, belief: Belief, region: Region, pick: Array, rng: Rng) -> Self:
        """What there is to beat is the `pick` (P,); and with several objectives, the whole front."""
        # Every setting is drawn in all of its scenarios, so the more of those, the fewer settings.
        thinning = max(len(belief.scenarios) // 2, 1) if isinstance(belief, RobustBelief) else 1
        surveyed, drawn, features = SURVEYED // thinning, DRAWN // thinning, region.space.features
        near, survey = good_points(belief)[: drawn // 2], region.sample(surveyed, rng)
        front = near[: belief.standing.front if len(belief.objectives) > 1 else 0]
        nearby, feasible = region.repair(scattered(near, region, surveyed // 4, rng)[0])
        score, usual = EI().score(belief, near[:0], rng), survey[: max(drawn // 4, 2)]
        pools = (np.unique(survey, axis=0), drawn), (nearby[feasible], drawn // 4)
        hopeful = (pool[np.argsort(-score(pool))[:size]] for pool, size in pools)
        points, rows = np.unique(np.vstack([pick, front, near, usual, *hopeful]), axis=0, return_inverse=True)
        draws = drawn_objectives(belief, points, SCALES, rng)
        *groups, _ = np.split(rows.ravel(), np.cumsum([1 + len(front), len(near), len(usual)]))
        incumbents, good, at_random = (draws[:, each] for each in groups)

        places = features(survey[:DRAWN])
        to_a_trial = squared_distances(places, features(np.where(region.free, belief.tried, region.low))).min(
            axis=1, keepdims=True
        )
        room = float(np.mean(squared_distances(places, features(survey)) < to_a_trial - 1e-12))
        return cls(draws, incumbents, good, at_random, room, not features.numeric.any())

    def outlook(self, amounts: Array) -> Outlook:
        """For a setting that beats every incumbent in some objective, by that one's of `amounts` (M,)."""
        is_better, is_plain = np.ones(self.hopeful.shape[:2], dtype=bool), SCALES == 1
        # Where the errors are huge, the incumbents are those of the draw before.
        incumbents = self.incumbents[np.arange(DRAWS) - ~is_plain]
        for incumbent in incumbents.swapaxes(0, 1):
            is_better &= (self.hopeful > incumbent[:, None] + amounts).any(axis=-1)
        has_gain = np.asarray(is_better.any(axis=1))
        # What all settings share, such as the level of an average block, is no reason to expect a gain.
        with np.errstate(invalid="ignore"):
            leads = self.incumbents[is_plain, :1] - np.median(self.good[is_plain], axis=1, keepdims=True)
        uncertainty = (_spreads(leads) / amounts).max()
        size = 1 / max((_spreads(self.usual[is_plain]) / amounts).max(), 1e-9)
        foreseen, ceiling = has_gain[is_plain].mean(), has_gain[~is_plain].mean()
        return Outlook(max(ceiling, foreseen), foreseen, uncertainty, size, self.room, self.among_choices)


def _spreads(draws: Array) -> Array:
    """(M,) the interquartile range of those `draws` (s, m, M) that are feasible; or 0, if none is."""
    feasible = draws[np.isfinite(draws).all(axis=-1)]
    return np.asarray(np.ptp(np.quantile(feasible, [0.25, 0.75], axis=0), axis=0) if len(feasible) else 0.0)


def chance_of_gain(belief: Belief, region: Region, pick: Array, amounts: Array, seed: int) -> float:
    """That some feasible setting is better than `pick` (P,), or the whole front, by one of `amounts` (M,)."""
    return float(Prospects.of(belief, region, pick, np.random.default_rng(seed)).outlook(amounts).chance())


def drawn_objectives(belief: Belief, points: Array, scales: Array, rng: Rng) -> Array:
    """(s, m, M) joint draws at points (m, P), with errors times `scales` (s,); −inf where infeasible."""
    count, objectives, normals = len(scales), len(belief.objectives), {}
    for name, outcome in belief.outcomes.items():
        shape = (count, len(points) + 1, outcome.channels)
        normals[name] = (scales[:, None] * base_samples(count, shape[1] * shape[2], rng)).reshape(shape)

    def drawn(rows: Array) -> Array:
        draws = {name: each.worlds(points, normals[name][rows])[0] for name, each in belief.outcomes.items()}
        computed = (belief.compute(each, draws, points) for each in belief.quantities)
        values = np.stack(np.broadcast_arrays(*computed), axis=-1)
        is_feasible = (values[..., objectives:] >= 0).all(axis=-1, keepdims=True)
        return np.where(is_feasible, values[..., :objectives], -np.inf)

    outputs = sum(math.prod(each.shape) for each in belief.outcomes.values())
    parts = min(2 ** (outputs // OUTPUTS_AT_ONCE).bit_length(), count // belief.members)
    return np.concatenate([drawn(rows) for rows in np.arange(count).reshape(parts, -1)])
