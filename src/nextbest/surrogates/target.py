"""Evidence from other sources as readings of the target, for models that know of no sources."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nextbest.acquisition.outcome import Outcome
from nextbest.gp import Posterior
from nextbest.history.state import State
from nextbest.numerics.arrays import Array
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.automatic import Automatic
from nextbest.surrogates.base import Dataset
from nextbest.surrogates.transforms import WithSources


def of_target(data: Dataset, *, limits: bool) -> Dataset:
    """One row for each trial, by the default model of each entry. It may hold `limits`, or else only numbers.

    A reading of the target loses the offsets of its block and its batch. In place of any other reading, a
    trial has the target's forecast, with its uncertainty as the noise.
    """
    if data.is_direct and (limits or not data.censoring.any()):
        return replace(data, sources={})
    if data.binary and data.labels:
        raise InvalidInput(
            f"{data.name!r} passes or fails, and only the default model can take blocks out of that. "
            "Leave it out of model=."
        )
    # The target's own rows come first, so each trial keeps that row if it has one.
    rows = np.flatnonzero(data.is_target) if data.binary else np.unique(data.ids, return_index=True)[1]
    kept = data.rows(rows)
    is_read = kept.is_target & (limits | (kept.censoring == 0))
    values, noise = (each.reshape(len(each), -1).copy() for each in (kept.values, kept.noise))
    entries = zip(
        data.values.reshape(len(data.ids), -1).T, data.noise.reshape(len(data.ids), -1).T, strict=True
    )
    warm: State | None = None
    for index, (column, deviations) in enumerate(entries if not data.binary else ()):
        if (known := ~np.isnan(column)).any():
            outcome, warm = Automatic().fit(replace(data, values=column, noise=deviations).rows(known), warm)
            (mean, std) = _forecasts(outcome, kept, ())
            (as_read, _) = _forecasts(outcome, kept, [*kept.labels.values()])
            values[:, index] = np.where(is_read, values[:, index] + mean - as_read, mean)
            noise[:, index] = np.where(is_read, noise[:, index], std)
    return replace(
        kept,
        values=np.clip(values.reshape(kept.values.shape), *data.limits),
        noise=noise.reshape(kept.noise.shape),
        censoring=kept.censoring * is_read,
        gradients=None if kept.gradients is None else np.where(is_read[:, None], kept.gradients, np.nan),
        sources={},
        blocks=None,
        batches=None,
    )


def block_offsets(data: Dataset, outcome: Outcome, blocks: Array) -> Array:
    """(m, ...) how far the results of each of `blocks` (m,) lie above the forecasts. 0 if it has none."""
    data, offsets = data.rows(data.is_target), np.zeros((len(blocks), *data.values.shape[1:]))
    residuals = data.values - outcome.warp.inverse(outcome.means(data.points)).mean(axis=0)
    for block in np.unique(blocks):
        own = residuals[data.blocks == block]
        offsets[blocks == block] = np.nansum(own, axis=0) / np.maximum(np.isfinite(own).sum(axis=0), 1)
    return offsets


def _forecasts(outcome: Outcome, data: Dataset, labels: Sequence[Array]) -> tuple[Array, Array]:
    """(n,) the mean and the sd of the target at the data's points, with the offsets of these `labels`."""
    assert isinstance(outcome.posterior, Posterior) and isinstance(outcome.transform, WithSources)
    mean, variance = outcome.posterior.latent.marginals(outcome.transform.at(data.points, {}, labels))
    return outcome.warp.moments(mean, np.sqrt(variance))
