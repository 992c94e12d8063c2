"""How much each parameter matters to an outcome."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nextbest.advice.estimates import plug_in, quantity_of
from nextbest.advice.forecasts import LEVEL
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.space import Mixture, Region, Space
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.models import Models

# Each parameter costs one prediction for each sample, so large spaces get fewer samples.
MOST_SAMPLES, FEWEST_SAMPLES, MOST_VALUES = 384, 16, 300_000
# Of two accounts of a mixture, one that needs effects a tenth larger has about half the weight.
PARSIMONY = 8


class Importance(NamedTuple):
    """A parameter's `share` of the predicted variation, and its 90% range over the members of the model.

    Of one that is not `varied` in the results, nothing can be known, and its share is given as 0.
    """

    share: float
    low: float
    high: float
    varied: bool


def importance(models: Models, name: str, region: Region) -> dict[str, Importance]:
    """Of each parameter that `region` leaves free, to the outcome or objective `name`; the largest first.

    These are total Sobol effects (Jansen 1999), scaled to add up to 1: the mean squared change in the
    prediction when that parameter alone is drawn again.
    """
    history = models.history
    trials = [each for each in history.done if not np.isnan(each.outcomes.get(name, 0.0)).all()]
    tried = history.points[[trial.id for trial in trials]]
    free = {each: column for column, each in enumerate(history.space.names) if each not in region.fixed}
    varied = {each: bool(np.ptp(tried[:, column])) for each, column in free.items()}
    for each in (each for each in free if not varied[each] and each in trials[0].params):
        with suppress(InvalidInput):  # The one value that was tried may no longer be allowed.
            region = history.allowed.region({**region.fixed, each: trials[0].params[each]})

    effects = np.zeros((1, history.space.dimension))
    results = [trial.outcomes[name] for trial in trials if name in trial.outcomes]
    if any(varied.values()) and not (results and np.ptp(results) == 0):
        with models.threads():
            columns = [column for each, column in free.items() if varied[each]]
            effects = _effects(history, region, columns, plug_in(models, quantity_of(models, name)[0]))
    shares = effects / np.maximum(effects.sum(axis=1, keepdims=True), 1e-300)
    mean, ends = shares.mean(axis=0), np.quantile(shares, [0.5 - LEVEL / 2, 0.5 + LEVEL / 2], axis=0)
    rows = np.column_stack([mean, np.minimum(ends[0], mean), np.maximum(ends[1], mean)]).tolist()
    found = {each: Importance._make([*rows[column], varied[each]]) for each, column in free.items()}
    return dict(sorted(found.items(), key=lambda each: (not each[1].varied, -each[1].share)))


def _effects(
    history: History, region: Region, columns: list[int], predict: Callable[[Array], Array]
) -> Array:
    """(k, P) each member's mean squared change with each of `columns`, in a unit of its own."""
    space, rng = history.allowed, np.random.default_rng(0)
    count = int(np.clip(MOST_VALUES / space.dimension**2, FEWEST_SAMPLES, MOST_SAMPLES))
    points = rng.permutation(region.sample(count, rng))
    region = Space(space.parameters, space.constraints).region(region.fixed)  # between a table's rows too
    amounts, before = region.amounts(points), predict(points)
    size = np.nanmax(np.abs(before), initial=1e-300)
    parts_of: dict[int, list[int]] = {}
    slopes = np.zeros((space.dimension, before.shape[1]))
    for parts in _mixtures(space, region):
        parts_of |= dict.fromkeys(parts, parts)
        slopes[parts] = _blending_slopes(amounts[:, parts], np.nan_to_num(before / size))

    effects = np.zeros_like(slopes)
    for column in columns:
        others = [part for part in parts_of.get(column, ()) if part != column]
        moved = _redrawn(region, points, column, others)
        # What a part displaces has effects of its own, which are not the part's.
        displaced = (region.amounts(moved) - amounts)[:, others] @ slopes[others]
        effects[column] = np.nansum(((predict(moved) - before) / size - displaced) ** 2, axis=0)
    return effects.T


def _mixtures(space: Space, region: Region) -> Iterator[list[int]]:
    """The columns of the free parts of each mixture."""
    for mixture in (each for each in space.constraints if isinstance(each, Mixture)):
        if parts := [column for column in map(space.names.index, mixture.names) if region.free[column]]:
            yield parts


def _redrawn(region: Region, points: Array, column: int, others: list[int]) -> Array:
    """`points` (m, P), each with its neighbour's value in `column`. The `others` keep a mixture's sum."""
    moved = points.copy()
    moved[:, column] = np.roll(points[:, column], 1)
    if others:
        amounts = region.amounts(points)
        growth = (np.roll(amounts[:, column], 1) - amounts[:, column])[:, None]
        room = (np.where(growth > 0, region.least, region.most) - amounts)[:, others]
        total = room.sum(axis=1, keepdims=True)
        amounts[:, others] -= growth * room / np.where(total, total, 1)
        moved[:, others] = region.coding.axes.points(amounts)[:, others]
    broken = np.flatnonzero(~region.holds(moved))
    if len(broken):
        repaired, mended = region.repair(moved[broken])
        moved[broken] = np.where(mended[:, None], repaired, points[broken])
    return moved


def _blending_slopes(parts: Array, values: Array) -> Array:
    """(p, k) the linear effects on `values` (m, k) of a mixture's `parts` (m, p).

    Since the parts have one sum, only differences between slopes are known. So each part in turn is taken
    to be inert, and the accounts that need the smallest effects get the weight.
    """
    slopes = np.linalg.lstsq(parts - parts.mean(axis=0), values - values.mean(axis=0), rcond=1e-9)[0]
    sizes = parts.std(axis=0) @ np.abs(slopes - slopes[:, None]) + 1e-300
    weights = (sizes.min(axis=0) / sizes) ** PARSIMONY
    return np.asarray(slopes - np.average(slopes, axis=0, weights=weights))
