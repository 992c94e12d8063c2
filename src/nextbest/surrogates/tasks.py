"""Related tasks: the choices of a held category, whose results may follow or oppose each other."""

from dataclasses import dataclass, replace

import numpy as np

from nextbest.acquisition.outcome import InputTransform, Outcome
from nextbest.gp import BFGS, GP, Linear, Matern, Tasks
from nextbest.history.state import State
from nextbest.numerics.arrays import Array
from nextbest.space import Categorical, Features
from nextbest.surrogates.base import Dataset, Model
from nextbest.surrogates.estimators import Fitted
from nextbest.surrogates.targets import Targets

# With more choices there are too many correlations to learn one by one, and with more results too slowly.
MOST_TASKS, MOST_RESULTS = 12, 500


def task_of(data: Dataset) -> tuple[int, int] | None:
    """The column of the parameter that is a task and the number of its choices, if there is one to learn."""
    space = data.space
    if data.frame or data.binary or space.dimension == 1 or len(data.ids) > MOST_RESULTS:
        return None
    if data.blocks is not None:  # Only the automatic model learns their offsets.
        return None
    held = ((name, space.parameters.get(name)) for name in data.context)
    tasks = ((name, len(each.choices)) for name, each in held if isinstance(each, Categorical))
    return next(((space.names.index(name), count) for name, count in tasks if count <= MOST_TASKS), None)


@dataclass(frozen=True)
class RelatedTasks(Model):
    """One shape for all tasks, with a learnt covariance between them, and a level for each."""

    device: str | None = None

    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        features, task = data.space.features, task_of(data)
        assert task
        transform = _WithTasks(features, task[0], task[1] + 1)  # retired choices make one more
        groups = np.unique(features.groups[transform.rest], return_inverse=True)[1]
        tasks = range(len(groups), len(groups) + transform.count)
        shape = Matern(groups=tuple(groups.tolist())).on(range(len(groups)))
        estimator = GP(
            kernel=shape * Tasks().on(tasks) + Linear().on(tasks),
            optimizer=BFGS(tolerance=0.1),
            device=self.device,
        )
        targets = Targets.of(data)
        warp = targets.warp_for(np.zeros(1))
        values, _, log_noise = targets.under(warp)
        noise, sides = np.exp(log_noise[0] + targets.told), warp.orientation * data.censoring
        standardised = replace(data, values=values[0], noise=noise, censoring=sides)
        outcome, warm = Fitted(estimator, lambda _: transform).fit(standardised, warm)
        return replace(outcome, warp=warp), warm


@dataclass(frozen=True, eq=False)
class _WithTasks(InputTransform):
    """The features of the other parameters, then one for each of the `count` tasks in `column`."""

    features: Features
    column: int
    count: int

    @property
    def rest(self) -> Array:
        return np.asarray(self.features.owners != self.column)

    def __call__(self, points: Array) -> Array:
        tasks = points[:, [self.column]] % self.count == np.arange(self.count)
        return np.concatenate([self.features(points)[:, self.rest], tasks], axis=1)

    def pullback(self, points: Array, gradient: Array) -> Array:
        by_features = np.zeros((len(points), len(self.rest)))
        by_features[:, self.rest] = gradient[:, : -self.count]
        return self.features.pullback(points, by_features)
