"""The offsets that the results of one day, plate or operator share, for models that cannot learn them."""

from dataclasses import replace

import numpy as np

from nextbest.acquisition.outcome import Outcome
from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.base import Dataset, Model


def block_offsets(outcome: Outcome, data: Dataset, blocks: Array) -> Array:
    """(m, ...) how far the results of each of `blocks` (m,) lie above the forecasts. 0 if it has none."""
    offsets = np.zeros((len(blocks), *data.values.shape[1:]))
    if data.blocks is not None and not data.binary:
        residuals = data.values - outcome.warp.inverse(outcome.means(data.points)).mean(axis=0)
        for block in np.unique(blocks):
            own = residuals[data.blocks == block]
            offsets[blocks == block] = np.nansum(own, axis=0) / np.maximum(np.isfinite(own).sum(axis=0), 1)
    return offsets


def levelled(data: Dataset, learner: Model) -> Dataset:
    """The results as if of one average block, by the offsets that `learner` finds in each entry."""
    assert data.blocks is not None
    if data.binary:
        raise InvalidInput(
            f"{data.name!r} passes or fails, and only the default model can take blocks out of that. "
            "Leave it out of model=."
        )
    values, noise = (each.reshape(len(each), -1).copy() for each in (data.values, data.noise))
    for column, deviations in zip(values.T, noise.T, strict=True):
        if (known := ~np.isnan(column)).any():
            entry = replace(data, values=column, noise=deviations).rows(known)
            column -= block_offsets(learner.fit(entry, None)[0], entry, data.blocks)
    return replace(data, values=np.clip(values.reshape(data.values.shape), *data.limits), blocks=None)
