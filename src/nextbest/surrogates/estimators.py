"""The models of `nextbest.gp`, and any other with `fit(x, y)`, as models of a study's outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from nextbest.acquisition.belief import is_noisy
from nextbest.acquisition.outcome import InputTransform, Outcome, Warp
from nextbest.gp import GP, Bernoulli, Gaussian, Independent, MultiTaskGP
from nextbest.gp.kernels.base import Subset
from nextbest.gp.parts import Part
from nextbest.gp.posterior import Estimator
from nextbest.gp.quadrature import Link
from nextbest.gp.surrogate import as_estimator
from nextbest.history.state import State
from nextbest.numerics.arrays import Array
from nextbest.space import Features
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.base import Dataset, Model, Where, is_vector
from nextbest.surrogates.gradients import by_inputs, has_gradients
from nextbest.surrogates.refitting import Hyperparameters, refitted
from nextbest.surrogates.transforms import Described, UserUnits
from nextbest.surrogates.warps import Clipped, Probit

# A warm start can hold a model in an optimum that suited only its first few results. So it is fitted
# from scratch each time that they have grown by this factor.
AFRESH_AFTER = 1.5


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
        estimator, transform = self.estimator, self.transform(data.space.features)
        if _reads_descriptors(estimator):
            transform = Described(data.space.features, data.space)
            estimator = _with_columns(estimator, transform)
        more = {"censoring": data.censoring} if isinstance(estimator, GP) and data.censoring.any() else {}
        if isinstance(estimator, GP) and isinstance(estimator.likelihood, Gaussian) and has_gradients(data):
            more = {"gradients": by_inputs(data, transform)}
        x = transform(data.points)
        shares = values / (2 * values[0].size)  # whose ranges add up without overflow
        sizes = np.ptp(x, axis=0).mean(), np.sum(np.nanmax(shares, axis=0) - np.nanmin(shares, axis=0))
        posterior, start = refitted(partial(estimator.fit, x, values, noise, **more), start, data.ids, sizes)
        return _outcome(posterior, transform, data), start


@dataclass(frozen=True)
class Linked(Clipped):
    """From a likelihood's function to the readings that it expects, such as rates."""

    link: Link

    @property
    def orientation(self) -> float:
        return float(np.sign(self.link.values[-1] - self.link.values[0]))

    def forward(self, values: Array) -> Array:
        return self.link.value(values)

    def inverse(self, values: Array) -> Array:
        return super().inverse(self.link.reading(values))


@dataclass(frozen=True, eq=False)
class LinkedOutcome(Outcome):
    """One whose noise depends on its level."""

    def noise_variance(self, points: Array) -> Array:
        assert isinstance(self.warp, Linked)
        return self.warp.link.noise_variance(self.means(points))


def _outcome(posterior: Any, transform: InputTransform, data: Dataset) -> Outcome:
    if any(getattr(part, "link", None) for part in getattr(posterior, "parts", ())):
        raise InvalidInput(
            f"{data.name!r} is a vector, but this likelihood serves one number. Give each entry its own name."
        )
    if link := getattr(posterior, "link", None):
        if isinstance(posterior.model.likelihood, Bernoulli):
            return Outcome(posterior, transform, Probit(), noisy=True)
        return LinkedOutcome(posterior, transform, Linked(data.limits, link), noisy=True)
    warp = Clipped(data.limits) if np.isfinite(data.limits).any() else Warp()
    noisy = is_noisy(posterior.noise_variance, np.nanvar(data.values, axis=0))
    return Outcome(posterior, transform, warp, data.values.shape[1:], noisy or bool(data.censoring.any()))


def _inner(model: Any) -> dict[str, Any]:
    """The parts and models that a part or a model holds, by field."""
    return {name: each for name, each in vars(model).items() if isinstance(each, Part | Estimator)}


def _reads_descriptors(model: Any) -> bool:
    named = isinstance(model, Subset) and any(isinstance(each, str) for each in model.columns)
    inner = map(_reads_descriptors, _inner(model).values())
    return named or getattr(model, "reads_descriptors", False) or any(inner)


def _with_columns(model: Any, inputs: Described) -> Any:
    """`model` with column numbers wherever a kernel is `on` a parameter's name."""
    if isinstance(model, Subset):
        columns = (inputs.columns(each) if isinstance(each, str) else [each] for each in model.columns)
        return replace(model, columns=tuple(chain(*columns)))
    inner = {name: _with_columns(each, inputs) for name, each in _inner(model).items()}
    return replace(model, **inner) if inner else model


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
