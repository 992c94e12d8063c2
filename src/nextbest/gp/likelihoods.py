"""How a reading comes from the function's value."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr

from nextbest.gp.observations import Observations
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Part, Scales
from nextbest.gp.priors import LogNormal
from nextbest.gp.warps import Warped
from nextbest.numerics.arrays import Array, namespace
from nextbest.support.errors import InvalidInput

# Stands for the log of a probability of 0, and stays finite in sums and differences.
IMPOSSIBLE = -1e100


class Noise(NamedTuple):
    """The noise `variances` (k, N) of N readings, under k sets of q hyperparameters.

    The log of each standard deviation has the derivatives `by_values` (k, N, q) by the hyperparameters, and
    `by_slope` and `by_stretch` (k, N) by those fields of the `Warped` readings.
    """

    variances: Array
    by_values: Array
    by_slope: Array
    by_stretch: Array | float = 0.0


# Flat hyperparameters (k, q), and the readings under their warps → the noise.
NoiseModel: TypeAlias = Callable[[Array, Warped], Noise]


@dataclass(frozen=True)
class NormalNoise(Part):
    """A likelihood under which a reading is the function's value plus normal noise, or an outlier."""

    def noise_model(self, data: Observations) -> NoiseModel:
        """The noise of these readings."""
        raise NotImplementedError

    def outlier_densities(self, data: Observations) -> Array:
        """(n,) the prior density of each value as an outlier, per standard deviation of the outputs."""
        return np.zeros(len(data.y))

    def factors(self, values: Array, x: Array, log_stretch: Array) -> Array:
        """(k, m) or less: how many times the usual noise variance a new reading at x: (m, d) has."""
        return np.ones((1, 1))


@dataclass(frozen=True)
class Gaussian(NormalNoise):
    """Normal noise with standard deviation `noise`, learnt unless it is `Fixed`.

    A point whose own noise is known, through `fit(..., noise=)`, has that instead; with `extra=True`
    it has both.
    """

    noise: Hyperparameter = None
    extra: bool = False

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        spread = scales.spread
        return {"noise": Learnt(0.1 * spread, (1e-5 * spread, 10 * spread), LogNormal(0.03 * spread, 3.0))}

    def shares(self, known: Array) -> tuple[Array, Array]:
        """For known sds (n,), NaN where unknown: the known variances, and 1 where `noise` applies, else 0."""
        xp = namespace(known)
        unknown = xp.isnan(known)
        applies = xp.ones_like(known) if self.extra else xp.astype(unknown, known.dtype)
        return xp.where(unknown, xp.zeros_like(known), known * known), applies

    def noise_model(self, data: Observations) -> NoiseModel:
        known, applies = self.shares(data.noise[data.owners])

        def noise(values: Array, warped: Warped) -> Noise:
            told = np.square(np.sqrt(known) * np.exp(warped.log_slopes))
            variances = told + values**2 * applies
            total = np.maximum(variances, 1e-300)
            return Noise(variances, (values * applies / total)[..., None], told / total)

        return noise


@dataclass(frozen=True)
class Likelihood(Part):
    """Your own needs only `log_prob`. Its float fields are learnt and positive."""

    def log_prob(self, y: Array, f: Array) -> Array:
        """The log probability or density of each reading y, given the value f in an array of its shape."""
        raise NotImplementedError(f"{type(self).__name__} needs a log_prob(self, y, f) method.")

    def table(self, y: Array, f: Array) -> Array:
        """`log_prob` (n, j) of readings (n,) at values (n, j) or (j,). What is undefined is very unlikely."""
        y, f = np.broadcast_arrays(y[:, None], f)
        with np.errstate(all="ignore"):
            logs = np.asarray(self.log_prob(y, f), dtype=float)
        if logs.shape != f.shape:
            raise InvalidInput(
                f"log_prob must give one number for each reading, shape {f.shape}, not {logs.shape}. "
                "Do not sum them."
            )
        return np.where(np.abs(logs) < -IMPOSSIBLE, logs, IMPOSSIBLE)


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """Readings of 0 or 1. The chance of 1 is Φ(f), the standard normal distribution function."""

    def log_prob(self, y: Array, f: Array) -> Array:
        return np.where((y == 0) | (y == 1), log_ndtr((2 * y - 1) * f), -np.inf)


@dataclass(frozen=True)
class Poisson(Likelihood):
    """Counts, which are whole numbers from 0. Their rate is exp(f)."""

    def log_prob(self, y: Array, f: Array) -> Array:
        return np.where(y % 1 == 0, y * f - np.exp(f) - gammaln(y + 1), -np.inf)


@dataclass(frozen=True)
class StudentT(Likelihood):
    """Noise of scale `noise` with heavy tails, so that outliers count for little. Lower `df` is heavier.

    `df` is held at 4 unless you give another, or mark it `Learnt`.
    """

    noise: Hyperparameter = None
    df: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        spread = scales.spread
        noise = Learnt(0.2 * spread, (1e-3 * spread, 10 * spread), LogNormal(0.05 * spread, 2.0))
        return {"noise": noise, "df": Fixed(4.0)}

    def log_prob(self, y: Array, f: Array) -> Array:
        width = self.noise * np.sqrt(self.df)
        tails = (self.df + 1) / 2 * np.log1p(((y - f) / width) ** 2)
        return np.asarray(-tails - np.log(width) - betaln(0.5, self.df / 2))


@dataclass(frozen=True)
class _Adapted(Likelihood):
    given: object

    def log_prob(self, y: Array, f: Array) -> Array:
        return np.asarray(cast(Likelihood, self.given).log_prob(y, f))


def as_likelihood(given: Any) -> NormalNoise | Likelihood:
    """What a user gave as a likelihood. Any other object with `log_prob` has nothing to learn."""
    if isinstance(given, NormalNoise | Likelihood):
        return given
    if isinstance(given, type) or not callable(getattr(given, "log_prob", None)):
        raise InvalidInput(
            f"likelihood must be an instance such as Gaussian() or StudentT(), or have log_prob(y, f); not "
            f"{given!r}. For a known sd, use Gaussian(Fixed(sd))."
        )
    return _Adapted(given)
