"""Derivatives that are told beside a result, as outcomes with names such as "dy/dx"."""

import numpy as np

from nextbest.acquisition.outcome import InputTransform
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.numerics.differentiate import central
from nextbest.space import Real
from nextbest.surrogates.base import Dataset

# Each derivative costs a fit as much as a result does, so only so many are used: those of the best trials.
MOST_DERIVATIVES = 400
# Beside more results than this they add little, and the exact model that they need takes seconds.
MOST_RESULTS = 2 * MOST_DERIVATIVES


def told_gradients(history: History, name: str, ids: Array) -> Array | None:
    """(n, P) the derivatives of `name` by the points of the trials `ids`, NaN where untold; or None."""
    space, points = history.space, history.points[ids]
    gradients = np.full(points.shape, np.nan)
    for column, (parameter, kind) in enumerate(space.parameters.items()):
        if isinstance(kind, Real) and (label := f"d{name}/d{parameter}") in history.outcome_names:
            told, step = history.measured(label), np.eye(space.dimension)[column]
            if told.values.ndim == 1:
                by_id = np.full(len(history.trials), np.nan)
                by_id[told.ids] = np.where(told.censoring, np.nan, told.values)
                stretch = central(lambda t: space.columns(points + t * step, [parameter])[parameter])  # noqa: B023
                gradients[:, column] = by_id[ids] * stretch
    return None if np.isnan(gradients).all() else gradients


def has_gradients(data: Dataset) -> bool:
    """Whether it is one exactly measured number, with derivatives."""
    plain = data.values.ndim == 1 and not data.binary and not data.censoring.any()
    return plain and data.gradients is not None


def gains_from_gradients(data: Dataset) -> bool:
    """Whether its derivatives are worth a model that can use them."""
    return has_gradients(data) and len(data.ids) <= MOST_RESULTS


def by_inputs(data: Dataset, transform: InputTransform) -> Array:
    """(n, D) the derivatives by a model's inputs, where a parameter moves just one of them; else NaN."""
    assert data.gradients is not None
    gradients, inputs = data.gradients.copy(), transform(data.points)
    best_first = np.argsort(-data.sign * data.values)
    gradients[best_first[np.isfinite(gradients[best_first]).sum(axis=1).cumsum() > MOST_DERIVATIVES]] = np.nan
    found = np.full(inputs.shape, np.nan)
    for column in np.flatnonzero(np.isfinite(gradients).any(axis=0)):
        step = np.eye(data.space.dimension)[column]
        moves = central(lambda t: transform(data.points + t * step))  # noqa: B023
        if len(moved := np.flatnonzero(moves.any(axis=0))) == 1:
            np.divide(
                gradients[:, column], moves[:, moved[0]], found[:, moved[0]], where=moves[:, moved[0]] != 0
            )
    return found
