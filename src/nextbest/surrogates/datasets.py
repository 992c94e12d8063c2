"""All the evidence on one outcome as the rows of a dataset: results, steps, stand-ins and derivatives."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nextbest.gp.noise import REPLICATE
from nextbest.history import History
from nextbest.history.kinds import Binary, Censored
from nextbest.history.trials import is_blank
from nextbest.numerics.arrays import Array
from nextbest.numerics.differentiate import central
from nextbest.numerics.linalg import along_a_slant, squared_distances
from nextbest.space.features import SAME_POINT
from nextbest.surrogates.base import Dataset

STEP, STAND_IN = "step", "stand-in"
# The first steps say little, so no run is judged before this share of them.
FIRST_SHARE = 0.07
# After that, it is judged each time that its steps have grown by about this factor.
RUNG_RATIO = 1.6
# Fewer results than this may all be 0 or 1 by chance.
FEWEST_BINARY = 4
# A stand-in's units and direction are known once this many trials have both outcomes.
FEWEST_PAIRS = 4
# Each derivative costs a fit as much as a result does, so only so many are used: those of the best results.
MOST_DERIVATIVES = 400


class Rows(NamedTuple):
    """The columns of a `Dataset`, for the readings from one source. `level` (n,) is that source's column."""

    ids: Array
    values: Array
    noise: Array
    censoring: Array
    gradients: Array
    level: Array


def dataset(history: History, name: str, sign: float, **known: Any) -> Dataset:
    """Of the outcome `name`, whose high values are good if `sign` is 1. `known` are further fields."""
    goal, own = history.goal, _results(history, name)
    kind = goal.kinds.get(name)
    looks_binary = (
        own.values.ndim == 1 and ((own.values == 0) | (own.values == 1)).all() and not own.censoring.any()
    )
    binary = isinstance(kind, Binary) if kind else bool(len(own.ids) >= FEWEST_BINARY and looks_binary)
    limits = Binary().limits if binary else kind.limits if kind else (-math.inf, math.inf)

    others = (
        {STEP: _steps(history, name, own.values.shape[1:], binary)} if goal.steps and len(own.ids) else {}
    )
    if name in goal.stand_ins and (rows := _on_the_scale_of(own, _results(history, goal.stand_ins[name]))):
        others[STAND_IN] = rows if binary else rows._replace(values=np.clip(rows.values, *limits))
    ids, values, noise, censoring, gradients, levels = (
        map(np.concatenate, zip(own, *others.values(), strict=True)) if others else own
    )
    origins = (
        np.repeat(["", *others], [len(each.ids) for each in (own, *others.values())]) if others else None
    )
    return Dataset(
        *(name, history.space, ids, history.points[ids], values, noise, censoring, limits, binary, sign),
        **known,
        blocks=history.blocks_of(ids),
        batches=history.batches_of(ids),
        gradients=None if binary or values.ndim > 1 else _of_the_best(gradients, sign * values),
        sources={source: levels * (origins == source) for source in others},
    )


@lru_cache(maxsize=8)
def rungs_of(steps: int) -> Array:
    """The steps at which a run is judged, in order."""
    first = min(max(math.ceil(FIRST_SHARE * steps), 2), steps - 1)
    count = max(round(math.log(steps / first, RUNG_RATIO)), 1)
    return np.unique(np.geomspace(first, steps, count + 1)[:-1].round())


def shortfall(step: Any, steps: int) -> Any:
    """The source column of a `step`: 1 at the first of `steps` and 0 at the last, on a log scale."""
    return 1 - np.log(step) / math.log(steps)


def _results(history: History, name: str) -> Rows:
    ids, values, noise, censoring = history.measured(name)
    gradients = _gradients(history, name, ids, (history.trials[number].readings for number in ids))
    return Rows(ids, values, noise, censoring, gradients, np.ones(len(ids)))


def _steps(history: History, name: str, shape: tuple[int, ...], binary: bool) -> Rows:
    """The last report of each stopped trial, and an early one of each long run, which links the two ends."""
    steps, found = history.goal.steps or 0, []
    early = rungs_of(steps)[0]
    for trial in (history.trials[number] for number in history.ids("done", "stopped")):
        curve = trial.curve
        wanted = [curve.latest_by(early)] if curve.last_step > 2 * early else []
        wanted += [curve.last_step] if trial.state == "stopped" else []
        found += [(trial.id, step, curve.report(step).readings) for step in wanted if step]
    found = [each for each in found if _is_usable(each[2].get(name, math.nan), shape, binary)]
    ids, at = np.array([each[:2] for each in found], dtype=int).reshape(-1, 2).T
    readings = [each[2][name] for each in found]
    values = np.reshape(
        [each.limit if isinstance(each, Censored) else each for each in readings], (-1, *shape)
    )
    censoring = np.array([each.sign if isinstance(each, Censored) else 0 for each in readings], dtype=int)
    gradients = _gradients(history, name, ids, (each[2] for each in found))
    return Rows(ids, values, np.nan * values, censoring, gradients, shortfall(at, steps))


def _is_usable(reading: Any, shape: tuple[int, ...], binary: bool) -> bool:
    return (
        not is_blank(reading) and getattr(reading, "shape", ()) == shape and (not binary or reading in (0, 1))
    )


def _on_the_scale_of(target: Rows, stand_in: Rows) -> Rows | None:
    """A stand-in's readings, given the target's mean, spread and direction over the trials that have both.

    That only makes the units comparable. The model learns how the two are related.
    """
    _, ours, theirs = np.intersect1d(target.ids, stand_in.ids, return_indices=True)
    if len(ours) < FEWEST_PAIRS or target.values.shape[1:] != stand_in.values.shape[1:]:
        return None
    y, x = (np.ma.masked_invalid(each) for each in (target.values[ours], stand_in.values[theirs]))
    direction = np.sign(((x - x.mean(axis=0)) * (y - y.mean(axis=0))).sum())
    slope = np.ma.filled(direction * y.std(axis=0) / x.std(axis=0), 0.0)
    if not np.any(slope):
        return None
    values = np.ma.filled(y.mean(axis=0) + slope * (stand_in.values - x.mean(axis=0)), np.nan)
    return stand_in._replace(
        values=values,
        noise=np.abs(slope) * stand_in.noise,
        censoring=int(direction) * stand_in.censoring,
        gradients=np.mean(slope) * stand_in.gradients,
    )


def _gradients(history: History, name: str, ids: Array, readings: Iterable[Mapping[str, Any]]) -> Array:
    """(n, P) the derivatives by the points, from outcomes with names such as "dy/dx". NaN where untold."""
    space = history.space
    gradients = np.full((len(ids), space.dimension), np.nan)
    labels = {parameter: f"d{name}/d{parameter}" for parameter in space.names}
    told = [each for each, label in labels.items() if label in history.outcome_names]
    if not told:
        return gradients
    points, readings = history.points[ids], list(readings)
    for parameter in (each for each in told if not space.parameters[each].is_whole):
        column, slopes = space.names.index(parameter), (each.get(labels[parameter]) for each in readings)
        step = np.eye(space.dimension)[column]
        stretch = central(lambda t: space.columns(points + t * step, [parameter])[parameter])  # noqa: B023
        gradients[:, column] = stretch * [each if isinstance(each, float) else np.nan for each in slopes]
    return gradients


def _of_the_best(gradients: Array, scores: Array) -> Array | None:
    """The `gradients` of the rows with the highest `scores`, or None if there are none."""
    if not (counts := np.isfinite(gradients).sum(axis=1)).any():
        return None
    best_first = np.argsort(-scores)
    gradients[best_first[counts[best_first].cumsum() > MOST_DERIVATIVES]] = np.nan
    return gradients


def has_replicate(x: Array, others: Array) -> Array:
    """(m,) whether each of x: (m, D) has one among `others` (n, D)."""
    return np.asarray((squared_distances(x, others) < REPLICATE**2).any(axis=1))


def replicate_differences(x: Array, values: Array, within: float = REPLICATE) -> Array:
    """How much `values` (n, ...) differ between rows of x: (n, D) that are replicates."""
    order = np.argsort(along_a_slant(x))
    replicates = np.square(np.diff(x[order], axis=0)).sum(axis=1) < within**2
    return np.asarray(np.abs(np.diff(values[order], axis=0))[replicates])


def rounding_step(values: Array) -> float:
    """The step that readings were rounded to, if some are equal and all lie a whole number of steps apart."""
    distinct = np.unique(values)
    if values.ndim > 1 or not 2 < len(distinct) < len(values):
        return 0.0
    gaps = np.diff(distinct / 2)  # Halves differ without overflow.
    with np.errstate(all="ignore"):
        steps = gaps / gaps.min()
        is_grid = (np.abs(steps - np.rint(steps)) < 1e-6).all() and np.count_nonzero(steps < 1.5) > 1
    return float(2 * gaps.min()) if is_grid else 0.0


def repeat_exactly(x: Array, values: Array) -> bool:
    """Whether some rows of x: (n, D) are replicates, and their `values` (n,) agree as only a program's do.

    Noisy readings can be equal too, if they are rounded. Exact ones may differ at very close settings.
    """
    differences = replicate_differences(x, values, SAME_POINT)
    if not len(differences) or differences.any() or rounding_step(values):
        return False
    return any(float(f"{each:.6g}") != each for each in values.tolist())
