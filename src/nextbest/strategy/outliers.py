"""Readings that are too extreme to model as they are, or that their neighbours contradict."""

from dataclasses import replace

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.strategy.selection import Fit, learnt

# The worst few results are pulled in if they lie this many times further out than all the rest.
ABSURD = 1e4
# Differences between larger numbers overflow.
LARGEST = 1e300
# A reading is suspected if it misses its prediction by this many sds, and this share of the results' spread.
SUSPECT_SDS, SUSPECT_SIZE = 2.5, 0.7
# It is doubted if a model that never saw it is this many sds away,
DOUBT_SDS = 5.0
# and this many of its nearest neighbours, all this close, side with that model.
WITNESSES, CLOSE = 2, 0.2
# With fewer results, nothing is known well enough to contradict one.
FEWEST = 10


def tamed(values: Array, sign: float) -> Array:
    """`values` with absurdly bad ones, such as a diverged loss, replaced by merely the worst."""
    values = np.clip(values, -LARGEST, LARGEST)
    gaps = (sign * values).max() - sign * values
    ordered = np.sort(gaps)[len(gaps) * 2 // 3 :]
    jumps = np.flatnonzero((ordered[1:] / ABSURD > ordered[:-1]) & (ordered[:-1] > 0))
    if not len(jumps):
        return values
    limit = ordered[jumps[0]]
    return np.where(gaps > limit, values[gaps.argmin()] - 2 * sign * limit, values)


def suspect(fit: Fit) -> int | None:
    """The row of the evidence that is most out of line, if one is enough so to be worth a second fit."""
    evidence = fit.evidence
    errors, stds = fit.misses
    sds = np.abs(errors) / stds * (np.abs(errors) > SUSPECT_SIZE)
    if len(errors) < FEWEST or sds.max() < SUSPECT_SDS:
        return None
    row = int(np.arange(len(evidence.x))[evidence.rows][sds.argmax()])
    others = np.delete(np.arange(len(evidence.x)), row)
    return row if _witnesses(evidence.x[row], evidence.x[others]) is not None else None


def without(fit: Fit, row: int) -> Fit:
    """The same form, learnt afresh from all but one row of the evidence."""
    evidence = fit.evidence
    kept = np.arange(len(evidence.x)) != row
    rows = evidence.rows
    rest = replace(
        evidence,
        x=evidence.x[kept],
        values=evidence.values[kept],
        noise=evidence.noise[kept],
        rows=rows if isinstance(rows, slice) else (np.cumsum(kept) - 1)[rows[rows != row]],
    )
    return learnt(rest, fit.choice._replace(bend=0.0, raw=None))


def contradicts(fit: Fit, x: Array, value: float) -> bool:
    """Whether a fit, and the nearest of its data, contradict a `value` at x: (D,) that it has not seen."""
    evidence = fit.evidence
    witnesses = _witnesses(x, evidence.x)
    if witnesses is None:
        return False
    warp, expected = evidence.warp(fit.choice.bend), fit.posterior.predict(x[None], noise=True)
    mean, reading = expected.mean[0], warp.forward(np.array(value))
    nearby = warp.forward(evidence.values[witnesses])
    miss = abs(reading - mean)
    return bool(
        miss > max(DOUBT_SDS * expected.std[0], SUSPECT_SIZE)
        and (np.abs(nearby - mean) < np.abs(nearby - reading)).all()
    )


def _witnesses(x: Array, others: Array) -> Array | None:
    distances = np.linalg.norm(others - x, axis=1)
    nearest = np.argsort(distances)[:WITNESSES]
    return nearest if (distances[nearest] <= CLOSE).all() else None
