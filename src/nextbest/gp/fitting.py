"""How every kind of Gaussian process is fitted: the criteria, the optimisers and the restarts.

An objective takes the lower Cholesky factor of K, which it may spend, and the residuals r = y − mean. It
returns its loss, the lower triangle W with d loss = Σᵢⱼ Wᵢⱼ dKᵢⱼ, and the gradient with respect to r.

An optimiser is any callable with the signature of `Optimizer`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from nextbest.gp.inputs import checked_inputs, checked_start
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.kernels.stationary import Matern
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import Gaussian, Likelihood, NormalNoise, as_likelihood
from nextbest.gp.means import ConstantMean, Mean, ZeroMean
from nextbest.gp.parts import Fixed, Part, Scales
from nextbest.gp.posterior import Estimator
from nextbest.numerics.arrays import Array, namespace, returned, to_device, to_numpy
from nextbest.numerics.linalg import (
    add_to_diagonal,
    diagonal,
    inverse_less_outer,
    inverse_root,
    solve_from_factor,
)
from nextbest.numerics.quasi_newton import descend
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count

FitCriterion: TypeAlias = Callable[[Array, Array], tuple[float, Array, Array]]
Loss: TypeAlias = Callable[[Array], tuple[float, Array]]
# (loss with its gradient, start, low, high) → the best vector found. The loss may be infinite.
Optimizer: TypeAlias = Callable[[Loss, Array, Array, Array], Array]
# The sd of the raw hyperparameters' jump from the first start to each further one.
RESTART_JUMP = 1.5
# Without priors the likelihood often has several peaks.
RESTARTS_WITHOUT_PRIORS = 4


def marginal_likelihood(factor: Array, residuals: Array) -> tuple[float, Array, Array]:
    """Minus the log probability of the data: ½ rᵀ K⁻¹ r + ½ log |2π K|."""
    xp = namespace(factor)
    weights = solve_from_factor(factor, residuals)
    loss = float(0.5 * xp.vecdot(weights, residuals) + xp.sum(xp.log(diagonal(factor))))
    lower = inverse_less_outer(factor, weights)
    add_to_diagonal(lower, -0.5 * diagonal(lower))
    return loss + residuals.shape[0] * LOG_SQRT_2PI, lower, weights


def leave_one_out(factor: Array, residuals: Array) -> tuple[float, Array, Array]:
    """Minus the summed log probability of each point given all the others (Rasmussen and Williams 5.4.2)."""
    xp = namespace(factor)
    root = inverse_root(factor)
    precision = root @ root.T
    weights, variances = precision @ residuals, 1 / diagonal(precision)
    errors = weights * variances
    loss = 0.5 * float(xp.sum(xp.log(variances) + errors * weights))
    by_residuals = precision @ errors
    cross = by_residuals[:, None] * weights
    lower = xp.tril((precision * (variances + errors * errors)) @ precision - cross - cross.T)
    add_to_diagonal(lower, -0.5 * diagonal(lower))
    return loss + residuals.shape[0] * LOG_SQRT_2PI, lower, by_residuals


@dataclass(frozen=True)
class LBFGS:
    """SciPy's L-BFGS-B. It stops when a step improves the loss by less than `tolerance`, relatively."""

    evaluations: int = 300
    tolerance: float = 1e-7

    def __call__(self, loss: Loss, start: Array, low: Array, high: Array) -> Array:
        from scipy.optimize import fmin_l_bfgs_b

        # With every variable bounded, the first step is the whole gradient: shrink it to length 1.
        first, slope = loss(start)
        stretch = max(float(np.linalg.norm(slope)), 1.0) ** 0.5

        def stretched(position: Array) -> tuple[float, Array]:
            value, gradient = loss(start + position / stretch) if position.any() else (first, slope)
            # The line search cannot back away from infinity, but can from a value above the start.
            return min(value, first + 1e3 * (1 + abs(first))), gradient / stretch

        if not np.isfinite(first):
            return start
        position, _, _ = fmin_l_bfgs_b(
            stretched,
            np.zeros_like(start),
            bounds=list(zip((low - start) * stretch, (high - start) * stretch, strict=True)),
            m=20,
            factr=self.tolerance / np.finfo(float).eps,
            maxfun=self.evaluations,
        )
        best: Array = np.clip(start + position / stretch, low, high)
        return best


@dataclass(frozen=True)
class BFGS:
    """Dense BFGS that stops when a step would gain less than `tolerance` nats. It suits quick refits."""

    evaluations: int = 60
    tolerance: float = 1e-2
    reach: float = 0.5

    def __call__(self, loss: Loss, start: Array, low: Array, high: Array) -> Array:
        def rowwise(points: Array) -> tuple[Array, Array]:
            value, gradient = loss(points[0])
            return np.array([min(value, 1e300)]), gradient[None]

        found = descend(
            rowwise,
            start[None],
            low,
            high,
            reach=self.reach,
            tolerance=self.tolerance,
            evaluations=self.evaluations,
        )
        best: Array = found.points[0]
        return best


@dataclass(frozen=True)
class Adam:
    """A fixed number of Adam steps (Kingma and Ba 2015). Returns the best vector met."""

    learning_rate: float = 0.1
    steps: int = 200

    def __call__(self, loss: Loss, start: Array, low: Array, high: Array) -> Array:
        position, best, lowest = start, start, np.inf
        momentum, power = np.zeros_like(start), np.zeros_like(start)
        for step in range(1, self.steps + 1):
            value, gradient = loss(position)
            if value < lowest:
                best, lowest = position, value
            momentum += 0.1 * (gradient - momentum)
            power += 0.001 * (gradient**2 - power)
            direction = momentum / (1 - 0.9**step) / (np.sqrt(power / (1 - 0.999**step)) + 1e-8)
            position = np.clip(position - self.learning_rate * direction, low, high)
        return best


@dataclass(frozen=True)
class Process(Part, Estimator):
    """A mean and a kernel, and how to fit their hyperparameters.

    `priors=False` leaves out the default priors, which gives plain maximum likelihood unless you have set
    some. `restarts` adds fits from other starts: by default none with priors, and four without. `device`
    names a PyTorch device.
    """

    mean: Mean = field(default_factory=ConstantMean)
    kernel: Kernel = field(default_factory=Matern)
    priors: bool = field(default=True, kw_only=True)
    optimizer: Optimizer = field(default=LBFGS(), kw_only=True)
    restarts: int | None = field(default=None, kw_only=True)
    device: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        require_part("mean", self.mean, Mean)
        require_part("kernel", self.kernel, Kernel)
        if not callable(self.optimizer):
            raise InvalidInput(
                f"optimizer must be callable, such as LBFGS() or Adam(), not {self.optimizer!r}."
            )
        self._restart_count()
        to_device(np.zeros(1), self.device)

    def placed(self, x: Any) -> Array:
        """Training inputs, checked and on this model's device."""
        return to_device(returned(checked_inputs(x), x), self.device)

    def check(self, x: Array) -> None:
        """Refuse a mean or a kernel that returns the wrong shape. Their values must be plain numbers."""
        check_outputs(self.mean, self.kernel, x)

    def optimised(
        self, loss: Callable[[Self], tuple[float, Array]], x: Array, scales: Scales, start: Any = None
    ) -> Self:
        """This model with the values that minimise `loss`, which also gives its flat gradient.

        `start` is an earlier fit's `hyperparameters`, or their values in one flat sequence. Marked as
        `Fixed`, it is kept as it is. It is ignored if it does not fit this model.
        """
        layout = Layout(self, scales, priors=self.priors)
        first, values = layout.start, checked_start(start)
        if fits := values.shape == layout.first_values.shape:
            first = layout.raw_of(values)
        initial = layout.bind(first)
        initial.check(x)
        if not len(first) or (fits and isinstance(start, Fixed)):
            return initial

        objective = layout.objective(loss)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # such steps are rejected
            best = self.optimizer(objective, first, layout.low, layout.high)
            if restarts := self._restart_count():
                jumps = RESTART_JUMP * np.random.default_rng(0).standard_normal((restarts, len(first)))
                jumps[::2] = 0.3 * jumps[::2] - RESTART_JUMP  # short lengthscales and little noise, together
                starts = np.clip(layout.start + jumps, layout.low, layout.high)
                ends = [self.optimizer(objective, other, layout.low, layout.high) for other in starts]
                best = min([best, *ends], key=lambda raw: objective(raw)[0])
        return layout.bind(best)

    def _restart_count(self) -> int:
        if self.restarts is None:
            return 0 if self.priors else RESTARTS_WITHOUT_PRIORS
        return checked_count("restarts", self.restarts, least=0)


@dataclass(frozen=True)
class SingleOutput(Process):
    """A process of one output, which is read through any `likelihood`."""

    # Any other object with `log_prob` is made a `Likelihood`.
    likelihood: NormalNoise | Likelihood | Any = field(default_factory=Gaussian)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "likelihood", as_likelihood(self.likelihood))

    def scales(self, x: Array, y: Array) -> Scales:
        """The size of the data. About a zero mean, the outputs' spread includes their level."""
        scales = Scales.of(x, y)
        if isinstance(self.mean, ZeroMean):
            return replace(scales, spread=math.hypot(scales.centre, scales.spread))
        return scales


def require_part(name: str, part: object, kind: type, example: str = "") -> None:
    """Refuse a `part` of the wrong kind, and a class given in place of an instance."""
    if not isinstance(part, kind):
        hint = f" Call it: {part.__name__}()." if isinstance(part, type) else example
        raise InvalidInput(f"{name} must be an instance of {kind.__name__}, not {part!r}.{hint}")


def require_gaussian(likelihood: object) -> None:
    """Refuse any other `likelihood` for a model of measurements."""
    require_part("likelihood", likelihood, Gaussian, " For a known sd, use Gaussian(Fixed(sd)).")


def check_outputs(mean: Mean, kernel: Kernel, x: Array) -> None:
    """Refuse, before any fitting, a mean or a kernel that returns the wrong shape or what is not finite."""
    shape = getattr(mean(x), "shape", None)
    if shape != (x.shape[0],):
        raise InvalidInput(
            f"{type(mean).__name__} returned shape {shape} for inputs {x.shape}. "
            f"It must return one value for each row, ({x.shape[0]},)."
        )
    a, b = x[: min(3, x.shape[0]), :], x[: min(2, x.shape[0]), :]
    with np.errstate(all="ignore"):
        covariance = kernel(a, b)
    shape, expected = getattr(covariance, "shape", None), (a.shape[0], b.shape[0])
    if shape != expected:
        raise InvalidInput(
            f"{type(kernel).__name__} returned shape {shape} for inputs {a.shape} and {b.shape}. "
            f"It must return one covariance for each pair of rows, {expected}."
        )
    if not np.isfinite(to_numpy(covariance)).all():
        raise InvalidInput(
            f"{type(kernel).__name__} gives NaN or infinity at {kernel.hyperparameters()}. "
            "Look for a division by 0, such as by a lengthscale of 0."
        )
