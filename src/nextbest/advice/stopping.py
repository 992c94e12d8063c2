"""How likely it is that much is left to gain."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nextbest.acquisition import EI
from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief
from nextbest.numerics.arrays import Array, Rng
from nextbest.numerics.linalg import squared_distances
from nextbest.numerics.special import base_samples
from nextbest.search import scattered
from nextbest.space import Region
from nextbest.surrogates.base import Derived

# The most hopeful of many points are drawn jointly, in enough draws to resolve a chance of 1%.
SURVEYED, DRAWN, DRAWS = 4096, 256, 512
# With more outputs than this, the draws are drawn a few at a time, to bound the memory.
OUTPUTS_AT_ONCE = 32
# Smooth results cannot rule out a narrow peak or pit. This is the chance that there is one, whose height is
# about the results' spread, and which covers between these shares of the region.
HIDDEN_PEAK, NARROWEST, WIDEST, HEIGHTS = 0.2, 1e-3, 0.1, 32
# Among choices, such a peak is a combination that works for a reason of its own. On screens of reagents,
# those lie this many times as far out as the model allows for.
QUIRK = 3.0


def chance_of_gain(
    belief: Belief, region: Region, amounts: float | Array, rng: Rng, pick: Array | None = None
) -> float:
    """The probability that some feasible point beats `pick` (P,), or else the best tried one, by `amounts`.

    With several objectives it must gain its amount in one, and be no worse in the others. Either the models
    foresee it, or it lies on a narrow peak that no trial has come near.
    """
    survey, near = region.sample(SURVEYED, rng), good_points(belief)
    incumbents = near if pick is None else pick[None]
    foreseen = foreseen_gain(belief, region, survey, incumbents, amounts, rng)
    return 1 - (1 - foreseen) * (1 - _hidden_gain(belief, region, survey, incumbents[:1], amounts, rng))


def foreseen_gain(
    belief: Belief, region: Region, survey: Array, incumbents: Array, amounts: float | Array, rng: Rng
) -> float:
    """That probability by the models alone, among the points of `survey` and some near the best."""
    near = good_points(belief)
    nearby, feasible = region.repair(scattered(near, region, SURVEYED // 4, rng)[0])
    score = EI().score(belief, near[:0], rng)
    pools = (np.unique(survey, axis=0), DRAWN), (nearby[feasible], DRAWN // 4)
    hopeful = (pool[np.argsort(-score(pool))[:size]] for pool, size in pools)
    points, places = np.unique(np.concatenate([incumbents, near, *hopeful]), axis=0, return_inverse=True)
    choices = region.space.coding.axes.categorical[region.free]
    pairs_of_choices = math.comb(choices.sum(), 2) / max(math.comb(len(choices), 2), 1)
    widths, normals = np.where(np.arange(DRAWS) < DRAWS * HIDDEN_PEAK * pairs_of_choices, QUIRK, 1.0), {}
    for name, outcome in belief.outcomes.items():
        shape = (DRAWS, len(points) + 1, outcome.posterior.channels)
        normals[name] = (widths[:, None] * base_samples(DRAWS, shape[1] * shape[2], rng)).reshape(shape)

    def worth_in(rows: Array) -> Array:
        draws = {name: each.worlds(points, normals[name][rows])[0] for name, each in belief.outcomes.items()}
        return _worth(belief, draws, points)

    outputs = sum(math.prod(each.shape) for each in belief.outcomes.values())
    parts = min(2 ** (outputs // OUTPUTS_AT_ONCE).bit_length(), DRAWS // belief.members)
    worth = np.concatenate([worth_in(rows) for rows in np.arange(DRAWS).reshape(parts, -1)])
    best = worth[:, places.ravel()[: len(incumbents)]].max(axis=1, keepdims=True)
    return float(_beats(worth, best, amounts).any(axis=1).mean())


def _hidden_gain(
    belief: Belief, region: Region, survey: Array, incumbent: Array, amounts: float | Array, rng: Rng
) -> float:
    """The probability that a peak lies where no trial would have shown it, and is high enough."""
    places, features = survey[:DRAWN], region.space.features
    points, draws = np.concatenate([incumbent, places]), {}
    for name, outcome in belief.outcomes.items():
        usual = outcome.warp.inverse(outcome.means(points)).mean(axis=0)
        size = np.abs(usual).max() or 1.0  # The squares of huge results would overflow.
        spread = size * (usual / size).std(axis=0) * (name is not Derived.SUCCESS)
        heights = spread * rng.laplace(size=(HEIGHTS, len(points), *[1] * len(outcome.shape)))
        heights[:, 0] = 0
        draws[name] = np.clip(usual + heights, *outcome.warp.limits)
    worth = _worth(belief, draws, points)

    clear = squared_distances(features(places), features(belief.tried)).min(axis=1, keepdims=True)
    room = (squared_distances(features(places), features(survey)) < clear).mean(axis=1)
    unseen = np.clip(np.log(np.maximum(room, 1e-300) / NARROWEST) / np.log(WIDEST / NARROWEST), 0, 1)
    return HIDDEN_PEAK * float(np.mean(_beats(worth[:, 1:], worth[:, :1], amounts) * unseen))


def _worth(belief: Belief, draws: Mapping[Any, Array], points: Array) -> Array:
    """The objectives (s, m, M), which are −inf where a constraint is broken."""
    computed = (each.compute(draws, points, belief.parameters) for each in belief.quantities)
    values, count = np.stack(np.broadcast_arrays(*computed), axis=-1), len(belief.objectives)
    return np.where((values[..., count:] >= 0).all(axis=-1, keepdims=True), values[..., :count], -np.inf)


def _beats(worth: Array, rival: Array, amounts: float | Array) -> Array:
    return np.asarray((worth > rival + amounts).any(axis=-1) & (worth >= rival).all(axis=-1))
