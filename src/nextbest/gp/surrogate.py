"""Any model with a predictive distribution, in the form of a posterior."""

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nextbest.gp.inputs import checked_inputs, checked_outputs
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.kernels.stationary import Matern
from nextbest.gp.latent import Latent
from nextbest.gp.means import Mean
from nextbest.gp.parts import Part, Scales
from nextbest.gp.posterior import Estimator, Posterior
from nextbest.numerics.arrays import Array, to_numpy
from nextbest.support.errors import InvalidInput, ModelError

# A surrogate gives no covariance between points, yet a batch must spread out. So points are taken to be
# correlated over this share of the data's range, times √d.
ASSUMED_LENGTHSCALE = 0.15
# A share of the results' spread. Where a model is certain, scores then still have an order.
SMALLEST_STD = 1e-6


@dataclass(frozen=True)
class Surrogate(Part, Estimator):
    """Adapts a `model` that has `fit(x, y)`. A copy of it is fitted, so it is left unchanged.

    Whatever `fit` returns (or the model, if it returns None) must have one of:

    - `predict(x)` that gives `(mean, std)`, or an object with `.mean` and `.variance` or `.std`;
    - `predict(x, return_std=True)`, as scikit-learn's Bayesian regressors do;
    - `estimators_` that each predict, as scikit-learn's forests do.
    """

    model: object

    def __post_init__(self) -> None:
        if isinstance(self.model, type) or not callable(getattr(self.model, "fit", None)):
            raise InvalidInput(
                f"A model is an object with a fit(x, y) method, such as GP(); not {self.model!r}."
            )

    def fit(self, x: Any, y: Any, noise: Any = None, *, start: Any = None) -> "SurrogatePosterior":
        """Fit to x: (n, d) and y: (n,). A surrogate takes neither known noise nor a warm start."""
        x = checked_inputs(x)
        y = checked_outputs(y, x)
        model: Any = copy.deepcopy(self.model)
        fitted = model.fit(x, y)
        scales = Scales.of(x, y)
        predict = _Predictor(
            _distribution_of(model if fitted is None else fitted, x[:1]), SMALLEST_STD * scales.spread
        )
        correlation = Matern(
            lengthscales=ASSUMED_LENGTHSCALE * math.sqrt(x.shape[1]) * scales.span, scale=1.0
        )
        latent = Latent(
            _Mean(predict), _Kernel(predict, correlation), x[:0], np.empty((0, 1)), np.empty((0, 0))
        )
        return SurrogatePosterior(self, x, latent, math.nan)


def as_estimator(model: object) -> Any:
    """`model` itself if it is one of this package's, or else as a `Surrogate`."""
    return model if isinstance(model, Estimator) else Surrogate(model)


@dataclass(frozen=True, eq=False, repr=False)
class SurrogatePosterior(Posterior):
    """A fitted surrogate. It is searched without gradients."""

    smooth = False


def _distribution_of(fitted: Any, probe: Array) -> Callable[[Array], Any]:
    """The function from x to (mean, std), by whichever convention the fitted model follows."""
    answer = fitted.predict(probe)
    if _moments(answer):
        return lambda x: _moments(fitted.predict(x))
    with suppress(TypeError, ValueError):  # a pipeline's signature does not show the keyword
        if _moments(fitted.predict(probe, return_std=True)):
            return partial(fitted.predict, return_std=True)
    if isinstance(getattr(fitted, "estimators_", None), list):
        return partial(_across_members, fitted)
    raise InvalidInput(
        f"{type(fitted).__name__}.predict gives no uncertainty. Make it return (mean, std) for each row."
    )


def _moments(answer: Any) -> tuple[Any, Any] | None:
    """The mean and the standard deviation, if `answer` holds both."""
    if hasattr(answer, "variance"):
        return answer.mean, answer.variance**0.5
    if hasattr(answer, "std") and not callable(answer.std):
        return answer.mean, answer.std
    return (answer[0], answer[1]) if isinstance(answer, tuple | list) and len(answer) == 2 else None


def _across_members(ensemble: Any, x: Array) -> tuple[Array, Array]:
    """Members of a bagged ensemble each see their own selection of the columns."""
    members = ensemble.estimators_
    columns = getattr(ensemble, "estimators_features_", [slice(None)] * len(members))
    each = np.array([member.predict(x[:, own]) for member, own in zip(members, columns, strict=True)])
    return each.mean(axis=0), each.std(axis=0)


class _Predictor:
    """Checks a surrogate's answers, and keeps the last, since the mean and the kernel both ask for it."""

    def __init__(self, distribution: Callable[[Array], Any], smallest_std: float) -> None:
        self.distribution, self.smallest_std = distribution, smallest_std
        self.last: tuple[Array, Array] | None = None

    def __call__(self, x: Array) -> Array:
        if not len(x):
            return np.empty((2, 0))
        last = self.last
        if last is None or not np.array_equal(last[0], x):
            last = self.last = x.copy(), self._checked(x)
        return last[1]

    def _checked(self, x: Array) -> Array:
        mean, std = (np.ravel(to_numpy(part)) for part in self.distribution(x))
        if not mean.shape == std.shape == (len(x),):
            raise ModelError(
                f"The model must predict one mean and one std for each of {len(x)} rows, "
                f"but gave {mean.size} and {std.size}."
            )
        if not (sound := np.isfinite(mean) & np.isfinite(std) & (std >= 0)).all():
            row = sound.argmin()
            raise ModelError(
                f"The model predicts a mean of {mean[row]} and a std of {std[row]} at {x[row]}. "
                "Both must be finite, and the std at least 0."
            )
        return np.array([mean, np.maximum(std, self.smallest_std)])


@dataclass(frozen=True)
class _Mean(Mean):
    predict: _Predictor

    def __call__(self, x: Array) -> Array:
        return np.array(self.predict(x)[0])


@dataclass(frozen=True)
class _Kernel(Kernel):
    predict: _Predictor
    correlation: Kernel

    def __call__(self, a: Array, b: Array) -> Array:
        if not len(b):
            return np.empty((len(a), 0))
        covariance: Array = np.outer(self.predict(a)[1], self.predict(b)[1]) * self.correlation(a, b)
        return covariance

    def diagonal(self, x: Array) -> Array:
        return np.array(self.predict(x)[1] ** 2)
