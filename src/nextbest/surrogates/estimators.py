"""The models of `nextbest.gp`, and any other with `fit(x, y)`, as models of a study's outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.acquisition.belief import is_noisy
from nextbest.acquisition.outcome import InputTransform, Outcome, Warp
from nextbest.errors import InvalidInput
from nextbest.gp import Independent, MultiTaskGP
from nextbest.gp.parts import flat
from nextbest.gp.surrogate import as_estimator
from nextbest.history.state import State
from nextbest.numerics.arrays import Array
from nextbest.space import Features
from nextbest.surrogates.base import Dataset, Model, Where, is_vector
from nextbest.surrogates.transforms import UserUnits
from nextbest.surrogates.warps import Clipped

# A warm start can hold a model in an optimum that suited only its first few results. So it is fitted
# from scratch each time that they have grown by this factor.
AFRESH_AFTER = 1.5


@dataclass(frozen=True, eq=False)
class Hyperparameters(State):
    """A fit's `values`, and the number of results at the last fit from scratch."""

    values: Array
    count: int = 0

    @classmethod
    def of(cls, posterior: Any, count: int = 0) -> "Hyperparameters":
        """Those of a fitted model."""
        return cls(flat([], *posterior.hyperparameters.values()), count)


@dataclass(frozen=True)
class Fitted(Model):
    """An `estimator` of the results as they are, on the inputs that `transform` makes of the features."""

    estimator: Any
    transform: Callable[[Features], InputTransform] = UserUnits

    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        count, values, noise = len(data.ids), data.values, data.noise
        if (empty := np.argwhere(np.isnan(values).all(axis=0))).size:
            raise InvalidInput(
                f"{data.name}{empty[0].tolist()} is NaN in every result, so it cannot be modelled. "
                "Tell a result that holds it, or tell the trials again without it."
            )
        if has_several_outputs(self.estimator):
            values, noise = values.reshape(count, -1), noise.reshape(count, -1)
        start = warm if isinstance(warm, Hyperparameters) and count < AFRESH_AFTER * warm.count else None
        transform = self.transform(data.space.features)
        posterior = self.estimator.fit(transform(data.points), values, noise, start=start and start.values)
        warp = Clipped(data.limits) if np.isfinite(data.limits).any() else Warp()
        noisy = is_noisy(posterior.noise_variance, np.nanvar(values, axis=0))
        outcome = Outcome(posterior, transform, warp, data.values.shape[1:], noisy)
        return outcome, Hyperparameters.of(posterior, start.count if start else count)


def has_several_outputs(estimator: Any) -> bool:
    """Whether it takes y: (n, tasks)."""
    return isinstance(estimator, MultiTaskGP | Independent)


def as_model(given: Any) -> Model:
    """What a user gave as a model. One of a single output serves a vector with a copy for each entry."""
    if isinstance(given, Model):
        return given
    estimator = as_estimator(given)
    if has_several_outputs(estimator):
        return Fitted(estimator)
    return Where(is_vector, Fitted(Independent(estimator)), Fitted(estimator))
