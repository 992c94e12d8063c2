"""The automatic model's hyperparameters and their prior. `benchmarks/real/priors.py` learns `priors.json`."""

import json
import math
from functools import lru_cache
from importlib.resources import files

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.surrogates.kernel import AutomaticKernel, Basis

# For each kind of hyperparameter: its median, its spread there, and its skew. Most are logarithms of a size,
# which may turn out to be nil but not enormous, so their lower tail is the longer.
PRIORS: dict[str, list[float]] = json.loads(files(__package__).joinpath("priors.json").read_bytes())
# The logarithms of sizes stay in this range, in which the covariance can still be factorised.
SMALLEST, LARGEST = -16.0, 8.0


class Prior:
    """Maps standard normal draws z: (k, p) to k sets of hyperparameters, for inputs with these `groups`.

    The logarithm of each size is a sum of hyperparameters, so an input that matters in one part tends to
    matter in all. `weights` (S, p) give those sums: for each input's inverse lengthscale, for the joint part,
    the rough part and the blocks, and for each effect. `bend` (p,) gives the warp's. `kinds` name the
    groups' priors, if any is special. The forecasts of related campaigns have weights of their own.
    """

    def __init__(
        self, groups: tuple[int, ...], numeric: tuple[bool, ...], binary: bool, kinds: tuple[str, ...] = ()
    ) -> None:
        self.basis, count = Basis(numeric), max(groups) + 1
        plain = ("relevance" if each else "choice relevance" for each in np.bincount(groups, numeric))
        kinds = kinds or tuple(plain)
        self.kinds = [*kinds, *(weight for kind in kinds if (weight := f"{kind} weight") in PRIORS)]
        self.kinds += ["detail", "choice detail", "joint", "rough", "block"]
        self.kinds += ["bowl", "slope", "choice", "square", "product"]
        # Passing or failing shows only the size of the effects beside that of the noise, which is then 1.
        self.kinds += ["size"] if binary else ["bend", "noise", "told level", "told trust"]
        self._medians, self._spreads, skews = np.array([PRIORS[kind] for kind in self.kinds]).T
        self._skews = np.maximum(skews, 1e-9)

        one, own = self._one, np.eye(count, len(self.kinds))[list(groups)]
        (left, right), size = self.basis.pairs, one("size")
        is_number = np.array(numeric)[:, None]
        self.bend, self.block = one("bend"), one("block")
        relevances = own + np.where(is_number, one("detail"), one("choice detail"))
        linear = own + np.where(is_number, one("slope"), one("choice"))
        weights = np.array([one(f"{kind} weight") for kind in kinds])[list(groups)]
        is_forecast = weights.any(axis=1)
        linear[is_forecast] = weights[is_forecast]
        paired = (own[left] + own[right]) / 2 + np.where(
            (left == right)[:, None], one("square"), one("product")
        )
        effects = size + np.vstack([0 * size, one("bowl"), linear, paired])
        self.weights = np.vstack([relevances, one("joint") + size, one("rough") + size, self.block, effects])
        # The more inputs there are, the less each one matters.
        share = -0.5 * math.log(len(set(np.array(groups)[~is_forecast])))
        shares = share * np.concatenate([np.zeros(4), [1], 1.0 - is_forecast, 1 + (left != right)])
        self._offsets = np.concatenate([np.full(len(groups), share + 0.5 * math.log(5)), shares])
        self._noise, self._level, self._trust = one("noise"), one("told level"), one("told trust")

    def noiseless(self, *, rough: bool) -> Array:
        """A draw with hardly any noise and no bend, which is very `rough` or not at all."""
        sizes = (2 if rough else -2) * self._one("rough") - 2.5 * self._one("noise")
        return np.asarray(sizes - self.bend * self._medians / self._spreads)

    def bent(self, z: Array, bend: float) -> Array:
        """The draw z: (p,), with this `bend`."""
        return np.where(self.bend, (bend - self._medians) / self._spreads, z)

    def values(self, z: Array) -> tuple[Array, Array]:
        """The hyperparameters (k, p), and their derivatives by z."""
        fall = np.expm1(-self._skews * z)
        return self._medians - self._spreads * fall / self._skews, self._spreads * (1 + fall)

    def sizes(self, values: Array) -> Array:
        """(k, S) the squares of the sizes."""
        return self.variances(values, self.weights, self._offsets)

    def kernel(self, sizes: Array) -> AutomaticKernel:
        """The kernel of members with these `sizes`."""
        end = len(self.basis.numeric)
        joint, rough = sizes[..., end : end + 1], sizes[..., end + 1 : end + 2]
        return AutomaticKernel(self.basis, sizes[..., :end], joint, rough, sizes[..., end + 3 :])

    def noise(self, told: Array) -> Array:
        """(n, p) the weights in the log of each result's noise.

        Where `told` (n,) is not NaN, it is the log of a told error bar over the typical one. Error bars are
        estimates too, so the model learns how far to trust their level and their differences.
        """
        told = told[:, None]
        return np.where(np.isnan(told), self._noise, self._level + told * self._trust)

    def variances(self, values: Array, weights: Array, offsets: Array | float = 0.0) -> Array:
        """(k, n) for the `weights` (n, p) of the logs of n standard deviations."""
        return np.asarray(np.exp(2 * np.minimum(np.maximum(values @ weights.T + offsets, SMALLEST), LARGEST)))

    def _one(self, kind: str) -> Array:
        return np.array([each == kind for each in self.kinds], dtype=float)


prior_for = lru_cache(maxsize=16)(Prior)
