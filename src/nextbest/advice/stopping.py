"""How likely it is that much is left to gain."""

import numpy as np

from nextbest.acquisition import EI
from nextbest.acquisition.base import good_points
from nextbest.acquisition.belief import Belief
from nextbest.numerics.arrays import Rng
from nextbest.numerics.normals import base_samples
from nextbest.search.moves import scattered
from nextbest.space import Region

# The most hopeful of many points are drawn jointly, in enough worlds to resolve a chance of 1%.
SURVEYED, DRAWN, WORLDS = 4096, 256, 512


def chance_of_gain(belief: Belief, region: Region, amount: float, rng: Rng) -> float:
    """The probability that some feasible point beats the best tried one by more than `amount`."""
    near = good_points(belief)
    nearby, feasible = region.repair(scattered(near, region, SURVEYED // 4, rng)[0])
    pools = (region.sample(SURVEYED, rng), nearby[feasible])
    score = EI().score(belief, near[:0], rng)
    hopeful = [
        pool[np.argsort(-score(pool))[:size]] for pool, size in zip(pools, (DRAWN, DRAWN // 4), strict=True)
    ]
    points = np.concatenate([near, *hopeful])

    draws = {}
    for name, outcome in belief.outcomes.items():
        shape = (WORLDS, len(points) + 1, outcome.posterior.channels)
        normals = base_samples(WORLDS, shape[1] * shape[2], rng).reshape(shape)
        draws[name] = outcome.worlds(points, normals)[0]
    objective, *margins = (each.compute(draws, points, belief.parameters) for each in belief.quantities)
    for margin in margins:
        objective = np.where(margin >= 0, objective, -np.inf)
    return float(np.mean(objective.max(axis=1) > objective[:, : len(near)].max(axis=1) + amount))
