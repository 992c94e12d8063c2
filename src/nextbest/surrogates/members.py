"""The members of the automatic model's mixture: when they learn, and where they set out from."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from nextbest.history.state import State
from nextbest.numerics.arrays import Array
from nextbest.surrogates.evidence import Evidence, Point

# So many set out from the prior to look for the posterior's peaks, however many members there are.
SCOUTS = 4
# Members take a step or two once the new results are this share of those learnt from. A pass or a fail
# says far less than a number does, so more of those are awaited.
RELEARN_SHARE, BINARY_RELEARN_SHARE = 0.04, 0.2
# Members can settle on a lesser peak. So scouts go out again once the results have grown by this factor, and
# when the news costs the members this many nats more than one for each result.
SCOUT_AFTER, SURPRISE = 1.5, 6.0


@dataclass(frozen=True, eq=False)
class Members(State):
    """Standardised hyperparameters (k, p), which were learnt from the first `trials`.

    `height` is their mean log posterior, and `outliers` are the ids that they discount. Scouts last went out
    when there were `scouted` trials.
    """

    z: Array
    trials: int
    height: float
    outliers: tuple[int, ...] = ()
    scouted: int = 0


def learnt(evidence: Evidence, normals: Array, warm: State | None, trials: int) -> tuple[Point, int, int]:
    """A member for each of `normals` after so many `trials`; and the trials at its last step and scouting."""
    count, values = len(normals), evidence.targets.values
    if values.min() == values.max() and not evidence.targets.censoring.any():
        # Equal results would teach that nothing ever varies.
        return evidence.at(normals, climbing=False), 0, 0
    if not (isinstance(warm, Members) and warm.z[:count].shape == normals.shape):
        return _scouted(evidence, normals, normals[:0]), trials, trials
    start, news = warm.z[:count], abs(trials - warm.trials)
    if trials < SCOUT_AFTER * warm.scouted:
        due = news >= (RELEARN_SHARE if evidence.targets.warp else BINARY_RELEARN_SHARE) * len(values)
        found = evidence.draws(start, normals, min(news, 2) * due)
        if found.height.mean() >= warm.height - SURPRISE - news:
            return found, trials if due else warm.trials, warm.scouted
    return _scouted(evidence, normals, start), trials, trials


def _scouted(evidence: Evidence, normals: Array, earlier: Array) -> Point:
    """Members from the prior, or the `earlier` ones where those do as well.

    Some set out from no noise and no warp, a peak that others may miss. No slope leads away from no warp, so
    with too few members for their tilts to find one, a further scout sets out warped.
    """
    warped = len(normals) < SCOUTS and evidence.targets.warpable
    tilts = np.resize(normals, (min(max(len(normals), 2), SCOUTS) + warped, normals.shape[1]))
    starts = 0.5 * tilts
    starts[1::4] = evidence.prior.noiseless(rough=False)
    starts[3::4] = evidence.prior.noiseless(rough=True)
    if warped:
        starts[-1] = evidence.prior.bent(starts[-1], evidence.targets.likely_bend)
    starts, tilts = np.concatenate([earlier, starts]), np.concatenate([normals[: len(earlier)], tilts])
    return evidence.scouted(starts, tilts, normals)


@lru_cache(maxsize=64)
def even_normals(count: int, size: int) -> Array:
    """(count, size) in opposite pairs, each column an even sample of a standard normal. One alone is 0."""
    if count == 1:
        return np.zeros((1, size))
    rng, sizes = np.random.default_rng(0), ndtri(0.5 + (np.arange(count // 2) + 0.5) / count)
    halves = rng.permuted(np.tile(sizes / np.sqrt(np.mean(sizes**2)), (size, 1)), axis=1).T
    halves *= rng.choice([-1, 1], halves.shape)
    return np.stack([halves, -halves], axis=1).reshape(count, size)
