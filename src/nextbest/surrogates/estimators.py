"""The models of `nextbest.gp`, and any other with `fit(x, y)`, as models of a study's outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from nextbest import gp
from nextbest.acquisition.belief import is_noisy
from nextbest.acquisition.outcome import InputTransform, Outcome
from nextbest.gp import GP, Averaged, Bernoulli
from nextbest.gp.kernels.base import Subset
from nextbest.gp.likelihoods import NormalNoise
from nextbest.gp.parts import Part
from nextbest.gp.posterior import Estimator
from nextbest.gp.warps import IDENTITY, Clipped, ProbitLink, censored_at
from nextbest.history.state import State
from nextbest.space import Features
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.base import Dataset, Model
from nextbest.surrogates.refitting import refitted
from nextbest.surrogates.transforms import Described, UserUnits


@dataclass(frozen=True)
class Fitted(Model):
    """An `estimator` of the results as they are, on the inputs that `transform` makes of the features.

    One of a single output serves a vector with a copy for each entry. A user's own learns at every fit, and
    the default for vectors only when enough has changed.
    """

    estimator: Any
    transform: Callable[[Features], InputTransform] = UserUnits
    is_own: bool = True

    @property
    def has_several_outputs(self) -> bool:
        """Whether it takes y: (n, tasks)."""
        return isinstance(self.estimator, gp.MultiTaskGP | gp.Independent)

    def takes_limits(self, data: Dataset) -> bool:
        """Whether its likelihood can read a limit among these values."""
        return isinstance(self.estimator, GP | Averaged) and data.values.ndim == 1

    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        count, values, noise, estimator = len(data.ids), data.values, data.noise, self.estimator
        if (empty := np.argwhere(np.isnan(values).all(axis=0))).size:
            raise InvalidInput(
                f"{data.name}{empty[0].tolist()} is NaN in every result, so it cannot be modelled. "
                "Tell a result that holds it, or tell the trials again without it."
            )
        if self.has_several_outputs or values.ndim > 1:
            values, noise = values.reshape(count, -1), noise.reshape(count, -1)
            estimator = estimator if self.has_several_outputs else gp.Independent(estimator)
        transform, readings = self.transform(data.space.features), dict[str, Any]()
        if _reads_descriptors(estimator):
            transform = Described(data.space.features, data.space)
            estimator = _with_columns(estimator, transform)
        if self.takes_limits(data):
            readings["censoring"] = data.censoring
            if isinstance(getattr(estimator, "model", estimator).likelihood, NormalNoise) and not data.binary:
                readings["censoring"] = censored_at(data.limits, values, data.censoring)
                readings["gradients"] = data.derivatives(transform)
        x = transform(data.points)
        shares = values / (2 * values[0].size)  # The ranges of these add up without overflow.
        sizes = np.ptp(x, axis=0).mean(), np.sum(np.nanmax(shares, axis=0) - np.nanmin(shares, axis=0))
        fit = partial(estimator.fit, x, values, noise, **readings)
        posterior, start = refitted(fit, warm, data.ids, sizes, always=self.is_own)
        if any(getattr(part, "link", None) for part in getattr(posterior, "parts", ())):
            raise InvalidInput(
                f"{data.name!r} is a vector, but this likelihood serves one number. Name each entry."
            )
        outcome = Outcome(posterior, transform, shape=data.values.shape[1:])
        spread = np.nanvar(outcome.warp.forward(data.values[None])[0], axis=0)
        noisy = is_noisy(posterior.noise_variance, spread) or bool(data.censoring.any())
        return linked(replace(outcome, noisy=noisy), data.limits), start


def linked(outcome: Outcome, limits: tuple[float, float]) -> Outcome:
    """With the warp from its likelihood's readings, if it has none yet. It keeps within the `limits`."""
    posterior: Any = outcome.posterior
    if outcome.warp is not IDENTITY:
        return outcome
    if not (link := getattr(posterior, "link", None)):
        return replace(outcome, warp=Clipped(limits)) if np.isfinite(limits).any() else outcome
    is_probit = isinstance(posterior.model.likelihood, Bernoulli)
    return replace(outcome, warp=ProbitLink() if is_probit else replace(link, bounds=limits), noisy=True)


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


def as_model(given: Any) -> Model:
    """What a user gave as a model."""
    from nextbest.gp.surrogate import as_estimator

    return given if isinstance(given, Model) else Fitted(as_estimator(given))
