"""The preference model: what it expects of a utility, how it is fitted, and its posterior."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from nextbest.gp.fitting import Process, require_part
from nextbest.gp.inputs import checked_bounds, checked_inputs
from nextbest.gp.kernels.base import Kernel, default_scale
from nextbest.gp.kernels.stationary import Matern
from nextbest.gp.kernels.structured import Linear
from nextbest.gp.latent import Latent
from nextbest.gp.layout import Layout
from nextbest.gp.means import Mean, ZeroMean
from nextbest.gp.parts import Fixed, Learnt, Scales, flat
from nextbest.gp.posterior import Posterior
from nextbest.gp.preference.comparisons import Comparisons
from nextbest.gp.preference.laplace import Laplace
from nextbest.gp.preference.likelihoods import AnswerLikelihood, Logit
from nextbest.gp.priors import LogNormal
from nextbest.numerics.arrays import CHUNK_ENTRIES, Array, in_chunks, like, returned, taken
from nextbest.numerics.threads import threads_for
from nextbest.support.errors import InvalidInput, ModelError

# Beyond this, fitting needs a dozen matrices of 200 MB each.
MAX_ITEMS = 5_000
# Among more items than this, hyperparameters are learnt from this many of the answers.
LEARNING_ANSWERS = 400
# The sd of each part of a utility, in units of the noise in a comparison: most answers are not guesses.
UTILITY_SPREAD = 2.0
# A few answers cannot tell lengthscales apart, so these priors are narrower than for measurements.
DETAIL_LOG_SDS = {"lengthscales": 0.6, "scale": 1.5}


def utility_kernel(groups: tuple[int, ...] | None = None) -> Kernel:
    """The default kernel of a `PreferenceGP`: a linear trend plus a Matérn 5/2 part.

    Columns with the same number in `groups` share a lengthscale.
    """
    return Trend() + Detail(groups=groups)


@dataclass(frozen=True)
class Trend(Linear):
    """A linear kernel about the middle of the items, whose `scale` is about the sd of its values there."""

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {
            **super().defaults(scales),
            "scale": default_scale(scales.spread),
            "centre": Fixed(scales.middle),
            "lengthscales": Fixed(scales.span * math.sqrt(len(scales.span) / 12)),
        }


@dataclass(frozen=True)
class Detail(Matern):
    """A Matérn kernel with narrower priors."""

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {
            name: replace(mark, prior=LogNormal(mark.value, DETAIL_LOG_SDS[name]))
            for name, mark in super().defaults(scales).items()
            if isinstance(mark, Learnt)
        }


@dataclass(frozen=True)
class PreferenceGP(Process):
    """A Gaussian process on a utility, learnt from which of two items a person prefers.

    Utility is in units of the noise in one comparison. Only its differences mean anything.
    """

    mean: Mean = field(default_factory=ZeroMean)
    kernel: Kernel = field(default_factory=utility_kernel)
    likelihood: AnswerLikelihood = field(default_factory=Logit)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_part("likelihood", self.likelihood, AnswerLikelihood, " Use Logit() or Probit().")

    def fit(
        self, x: Any, pairs: Any, ties: Any = None, *, bounds: Any = None, start: Any = None
    ) -> "PreferencePosterior":
        """Learn from items x: (n, d) and `pairs` (k, 2) of their row numbers, winner first.

        `ties` (t, 2) are pairs that were judged equal. `bounds` (d, 2) is the box that items come from,
        which sets the default priors better than a few items can. `start` is an earlier fit's
        `hyperparameters`. Without any comparison, the result is the prior.
        """
        x = self.placed(x)
        comparisons = Comparisons.of(pairs, ties, x.shape[0])
        if len(comparisons.rows) > MAX_ITEMS:
            raise InvalidInput(
                f"PreferenceGP takes at most {MAX_ITEMS:,} compared items, not {len(comparisons.rows):,}. "
                "Fit a subset of them."
            )
        model = self._for_answers(comparisons)
        extent = x if bounds is None else checked_bounds(bounds, x.shape[1]).T
        scales = replace(Scales.of(extent), spread=UTILITY_SPREAD)
        if not comparisons:
            return model._prior(x, scales)
        with threads_for(len(comparisons.rows)):
            evidence = LaplaceEvidence(x, comparisons.thinned(LEARNING_ANSWERS))
            fitted = model.optimised(evidence.loss, evidence.items, scales, start)
            if evidence.comparisons is not comparisons:
                evidence = LaplaceEvidence(x, comparisons)
            return evidence.posterior(fitted)

    def _for_answers(self, comparisons: Comparisons) -> "PreferenceGP":
        """This model, without a threshold to learn if nobody has called a tie."""
        threshold, tied = self.likelihood.threshold, comparisons.wins < len(comparisons)
        if tied and isinstance(threshold, Fixed) and not threshold.value:
            raise InvalidInput("Ties cannot happen with threshold=Fixed(0). Leave it out to have it learnt.")
        if threshold:
            return self
        return self.with_hyperparameter("likelihood.threshold", None if tied else Fixed(0.0))

    def _prior(self, x: Array, scales: Scales) -> "PreferencePosterior":
        layout = Layout(self, scales)
        model, nothing = layout.bind(layout.start), like(np.zeros((1, 1)), x)
        model.check(x)
        latent = Latent(model.mean, model.kernel, x[:1, :], nothing, nothing)
        return PreferencePosterior(model, x, latent, 0.0, np.empty(0), np.empty(0))


class LaplaceEvidence:
    """The fit of models to comparisons among the rows of x. Each search for a mode starts from the last."""

    def __init__(self, x: Array, comparisons: Comparisons) -> None:
        self.x, self.items, self.comparisons = x, taken(x, comparisons.rows), comparisons
        self.guess = np.zeros(len(comparisons))

    def loss(self, model: PreferenceGP) -> tuple[float, Array]:
        """Minus the log evidence, and its gradient."""
        trend, prior = model.mean.linearise(self.items), model.kernel.linearise(self.items, self.items)
        try:
            laplace = Laplace(model.likelihood, self.comparisons, trend.value, prior.value, self.guess)
            by_trend, by_prior, by_likelihood = laplace.gradients()
        except ModelError:
            return math.inf, np.empty(0)
        self.guess = laplace.mode.differences
        gradient = flat(trend.by_hyperparameters(by_trend), prior.by_hyperparameters(by_prior), by_likelihood)
        return -laplace.evidence, -gradient

    def posterior(self, model: PreferenceGP) -> "PreferencePosterior":
        """The posterior at the model's values, which must be plain numbers."""
        trend, prior = model.mean(self.items), model.kernel(self.items, self.items)
        laplace = Laplace(model.likelihood, self.comparisons, trend, prior, self.guess)
        latent = Latent(model.mean, model.kernel, self.items, *laplace.weights_and_root())
        return PreferencePosterior(model, self.x, latent, laplace.evidence, *laplace.cavities())

    def agreement(self, model: PreferenceGP, sharpness: float) -> Array:
        """A posterior's `agreement`, for a person with 1 / `sharpness` of the model's noise sd."""
        # Utility is in units of the noise, so less noise is more utility.
        trend, prior = sharpness * model.mean(self.items), sharpness**2 * model.kernel(self.items, self.items)
        likelihood = replace(model.likelihood, threshold=sharpness * model.likelihood.threshold)
        return likelihood.chance(*Laplace(likelihood, self.comparisons, trend, prior, self.guess).cavities())


@dataclass(frozen=True, eq=False, repr=False)
class PreferencePosterior(Posterior):
    """A `PreferenceGP` conditioned on comparisons.

    The cavity of a pair is the distribution of its difference in utility, given all the other answers.
    """

    model: PreferenceGP
    cavity_means: Array
    cavity_variances: Array

    @property
    def noise_variance(self) -> float:
        """The variance of how one item is perceived: half that of a comparison."""
        return self.model.likelihood.noise_variance / 2

    def probability(self, a: Any, b: Any, *, noise: bool = False) -> Array:
        """For each row of a: (m, d) and of b, the probability that a's utility is the higher. Returns (m,).

        With `noise`, it is the probability that a person would say so, rather than call a tie or choose b.
        """
        dimension = self.x.shape[1]
        first, second = checked_inputs(a, dimension), checked_inputs(b, dimension)
        if len(first) != len(second):
            raise InvalidInput(
                f"a has {len(first)} rows and b has {len(second)}. Give one of each for a pair."
            )

        def moments(rows: Array) -> Array:
            count, both = len(rows), np.concatenate([rows[:, :dimension], rows[:, dimension:]])
            mean, variance, _ = self.latent.moments(both)
            shared = np.diag(self.latent.covariance(both[:count], both[count:]))
            gap = mean[0, :count] - mean[0, count:]
            equal = (both[:count] == both[count:]).all(axis=1)  # whose gap is only rounding error
            return np.stack([gap * ~equal, variance[:count] + variance[count:] - 2 * shared], axis=1)

        with threads_for(self.latent.support.shape[0]):
            mean, variance = in_chunks(moments, np.hstack([first, second]), CHUNK_ENTRIES).T
        variance = np.maximum(variance, 1e-300)
        chance = self.model.likelihood.chance(mean, variance) if noise else ndtr(mean / np.sqrt(variance))
        return returned(chance, a)

    def agreement(self) -> Array:
        """For each of `pairs`, the probability of that answer given all the others. Returns (k,)."""
        return self.model.likelihood.chance(self.cavity_means, self.cavity_variances)
