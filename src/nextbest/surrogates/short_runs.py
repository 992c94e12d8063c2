"""Short runs as results of their own, in a model that has the share of the steps as one more input."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.surrogates.base import Dataset
from nextbest.surrogates.curves import rungs_of
from nextbest.surrogates.transforms import Frame


@dataclass(frozen=True, eq=False)
class WithEffort(Frame):
    """A point may have a last column of its own: 0 at the last step and 1 at the first, on a log scale."""

    @property
    def groups(self) -> Array:
        return np.append(self.features.groups, self.features.groups.max() + 1)

    @property
    def numeric(self) -> Array:
        return np.append(self.features.numeric, True)

    @property
    def kinds(self) -> tuple[str, ...]:
        return (*super().kinds, "relevance")

    def __call__(self, points: Array) -> Array:
        width = self.features.owners.max() + 1
        shortfall = points[:, width:].sum(axis=1)
        return np.column_stack([self.features(points[:, :width]) - self.origin, 0.5 - shortfall])

    def pullback(self, points: Array, gradient: Array) -> Array:
        return self.features.pullback(points, gradient[:, :-1])


def at_steps(points: Array, step: Array, steps: int) -> Array:
    """`points` (m, P), with the column for each one's `step` (m,) of `steps`."""
    return np.column_stack([points, 1 - np.log(step) / math.log(steps)])


def with_short_runs(data: Dataset, history: History) -> Dataset:
    """The finished trials of `data`, the last reading of each stopped one, and an early one of long runs."""
    data = replace(data, gradients=None).rows(np.isin(data.ids, history.ids("done")))
    steps, rows = history.goal.steps or 0, []
    first = rungs_of(steps)[1]
    for trial in (history.trials[number] for number in history.ids("done", "stopped")):
        last = trial.curve.last_step
        wanted = {first} if last > 2 * first else set()
        wanted |= {last} if trial.state == "stopped" else set()
        rows += [(trial.id, step, trial.curve_at((step,))[0]) for step in wanted]
    numbers, at, values = np.reshape(sorted(rows), (-1, 3)).T
    ids = np.append(data.ids, numbers.astype(int))
    return replace(
        data,
        ids=ids,
        points=at_steps(history.points[ids], np.append(np.full(len(data.ids), steps), at), steps),
        values=np.append(data.values, np.clip(values, *data.limits)),
        noise=np.append(data.noise, np.nan * at),
        censoring=np.append(data.censoring, np.zeros(len(at), dtype=int)),
        blocks=history.blocks_of(ids),
        frame=WithEffort.centred(history.space.features),
    ).rows(np.isfinite(np.append(data.values, values)))
