"""How a person's answer depends on z, the utility of the first item less that of the second."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import log_expit, log_ndtr

from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Part, Scales
from nextbest.gp.priors import LogNormal
from nextbest.numerics.arrays import Array
from nextbest.numerics.special import LOG_SQRT_2PI
from nextbest.support.errors import InvalidInput

# With a third of each answer given by mistake, answers would say nothing at all.
MOST_MISTAKES = 0.3


class Expansion(NamedTuple):
    """The log likelihood of k answers near z: its sum, its `slope` (k,) and minus its second derivative.

    That `curvature` is negative where an answer may or may not be a mistake. `precision` leaves out the
    part that this ambiguity causes, so it is never negative; without mistakes the two are equal.
    """

    value: float
    slope: Array
    curvature: Array
    precision: Array
    sensitivities: Callable[[], "Sensitivities"]


class Sensitivities(NamedTuple):
    """The derivative of the precision by z (k,), and of each term by each hyperparameter (2, k)."""

    precision_by_z: Array
    value: Array
    slope: Array
    precision: Array


@dataclass(frozen=True)
class AnswerLikelihood(Part):
    """A person sees z plus noise of unit scale, and calls a tie if that is within `threshold` of 0.

    On top of that, each answer has the chance `mistakes` of being given whatever z is. Both are learnt
    unless `Fixed`. Until there is a tie, the threshold is 0 and a tie is not among the answers.
    """

    threshold: Hyperparameter = None
    mistakes: Hyperparameter = None

    # The variance of the normal noise that is most like this one.
    noise_variance: ClassVar[float]

    def __post_init__(self) -> None:
        match self.mistakes:
            case Learnt(bounds=(_, highest)) | Fixed(highest) | (float() | int() as highest):
                if isinstance(highest, float | int) and highest > MOST_MISTAKES:
                    raise InvalidInput(f"mistakes is a chance of at most {MOST_MISTAKES}, not {highest!r}.")

    def log_cdf(self, u: Array) -> Array:
        """The log of the noise's distribution function, F."""
        raise NotImplementedError

    def density(self, u: Array, log_divisor: Array) -> Array:
        """The first three derivatives of F at u: (k,), over exp(`log_divisor`). Returns (3, k)."""
        raise NotImplementedError

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {
            "threshold": Learnt(0.5, (0.02, 100.0), LogNormal(0.5, 1.0)),
            "mistakes": Learnt(0.05, (1e-4, MOST_MISTAKES), LogNormal(0.05, 1.0)),
        }

    @property
    def answers(self) -> int:
        """How many answers a question has."""
        return 3 if self.threshold else 2

    def chance(self, mean: Array, variance: Array) -> Array:
        """The probability that the first item is said to be better, when z is normal."""
        careful = np.exp(self.log_cdf((mean - self.threshold) / np.sqrt(1 + variance / self.noise_variance)))
        chance: Array = self.mistakes + (1 - self.answers * self.mistakes) * careful
        return chance

    def expansion(self, z: Array, wins: int) -> Expansion:
        """The likelihood at z: (k,) of `wins` answers for the first item, followed by ties.

        It is p = ε + (1 − answers · ε) P, with ε the `mistakes` and P the chance of a careful answer.
        Below, l1 to l3 are the derivatives of log P by z, and `trust` is the share of p that is careful.
        """
        log_careful, (l1, second, third), by_threshold = self._careful(z, wins)
        care = 1 - self.answers * self.mistakes
        log_careful += math.log(care)
        log_chance = np.logaddexp(log_careful, math.log(self.mistakes) if self.mistakes else -math.inf)
        trust = np.exp(log_careful - log_chance)
        l2 = np.minimum(second - l1 * l1, -1e-300)
        slope, precision = trust * l1, -trust * l2
        trust_by_z = slope * (1 - trust)

        def sensitivities() -> Sensitivities:
            l3 = third - l1 * (second + 2 * l2)
            t0 = by_threshold[0]  # t0 to t2 are the derivatives of log P, l1 and l2 by the threshold
            t1 = by_threshold[1] - l1 * t0
            t2 = by_threshold[2] - second * t0 - 2 * l1 * t1
            per_mistake = np.exp(-log_chance)
            value = np.array([trust * t0, per_mistake - self.answers / care * trust])
            trusts = trust * np.array([(1 - trust) * t0, -per_mistake / care])
            slopes, precisions = trusts * l1, trusts * -l2
            slopes[0] += trust * t1
            precisions[0] -= trust * t2
            return Sensitivities(-trust * l3 - trust_by_z * l2, value, slopes, precisions)

        curvature = precision - trust_by_z * l1
        return Expansion(float(log_chance.sum()), slope, curvature, precision, sensitivities)

    def _careful(self, z: Array, wins: int) -> tuple[Array, Array, Array]:
        """log P; (P′, P″, P‴) / P; and the derivatives of (P, P′, P″) by the threshold t, over P.

        P is F(z − t) for a win, and F(z + t) − F(z − t) for a tie.
        """
        edge = z[:wins] - self.threshold
        log_win = self.log_cdf(edge)
        win = self.density(edge, log_win)
        if wins == len(z):
            return log_win, win, -win
        tied = z[wins:]
        # A tie's chance is even in z, and is taken in the lower tail, where F does not round to 1.
        near, far = self.log_cdf(self.threshold - np.abs(tied)), self.log_cdf(-self.threshold - np.abs(tied))
        log_tie = near + np.log(-np.expm1(far - near))
        upper, lower = (self.density(tied + shift, log_tie) for shift in (self.threshold, -self.threshold))
        return (
            np.hstack([log_win, log_tie]),
            np.hstack([win, upper - lower]),
            np.hstack([-win, upper + lower]),
        )


@dataclass(frozen=True)
class Probit(AnswerLikelihood):
    """Standard normal noise on the difference: Thurstone's model."""

    noise_variance: ClassVar[float] = 1.0

    def log_cdf(self, u: Array) -> Array:
        logarithm: Array = log_ndtr(u)
        return logarithm

    def density(self, u: Array, log_divisor: Array) -> Array:
        square = u * u
        density = np.exp(-0.5 * square - LOG_SQRT_2PI - log_divisor)
        return np.array([density, -u * density, (square - 1) * density])


@dataclass(frozen=True)
class Logit(AnswerLikelihood):
    """Standard logistic noise on the difference: Bradley and Terry's model."""

    noise_variance: ClassVar[float] = 8 / math.pi  # the same slope at 0

    def log_cdf(self, u: Array) -> Array:
        logarithm: Array = log_expit(u)
        return logarithm

    def density(self, u: Array, log_divisor: Array) -> Array:
        density, tilt = np.exp(2 * log_expit(u) - u - log_divisor), np.tanh(-0.5 * u)
        return np.array([density, tilt * density, (1.5 * tilt * tilt - 0.5) * density])
