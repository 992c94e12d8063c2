"""Expectation propagation (Minka 2001): likelihoods that are not normal, as normal stand-ins called sites.

Everything has a first axis of k models, which are worked on together. The evidence's gradient with respect to
the prior covariance is that of a normal likelihood at the sites.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from nextbest.gp.latent import jittered_cholesky
from nextbest.numerics.arrays import Array
from nextbest.numerics.linalg import inverse_root
from nextbest.numerics.special import LOG_SQRT_2PI, log_cdf

# A site that says nothing has this many times its cavity's variance. More would lose the cavity to rounding.
VAGUEST = 1e4
# Sites that all move at once overshoot, so each goes only this share of the way.
DAMPING = 0.8
# Sites have settled when none would move its value by more than this many standard deviations.
SETTLED = 0.03


class Sites(NamedTuple):
    """For each reading, a value that is measured with a `variance` (k, n), which may be 0."""

    location: Array
    variance: Array


class Cavity(NamedTuple):
    """The `mean` and `variance` (k, n) of each value, given all readings but its own."""

    mean: Array
    variance: Array

    def log_density(self, sites: Sites) -> Array:
        """That of each site's location."""
        variance = self.variance + sites.variance
        return np.asarray(
            -0.5 * ((sites.location - self.mean) ** 2 / variance + np.log(variance)) - LOG_SQRT_2PI
        )

    def sites(self, slope: Array, curvature: Array) -> Sites:
        """A likelihood's sites, from its log normaliser's first and negated second derivatives."""
        total = self.variance / np.minimum(np.maximum(curvature * self.variance, 1 / VAGUEST), 1 - 1e-6)
        return Sites(self.mean + slope * total, total - self.variance)


def damped(old: Sites, new: Sites, share: float = DAMPING) -> Sites:
    """Sites that have gone a `share` of the way from `old` to `new`. No variance may be 0."""
    before, after = (1 - share) / old.variance, share / new.variance
    return Sites((before * old.location + after * new.location) / (before + after), 1 / (before + after))


class Matching(Protocol):
    """What propagation needs of the readings."""

    def first_sites(self) -> Sites:
        """Sites to start from."""

    def matched(self, cavity: Cavity, sites: Sites) -> tuple[Sites, Array]:
        """Better `sites`; and the log probability (k, n) of each reading under its `cavity`."""


class Approximation(NamedTuple):
    """The `sites`; a `root` (k, n, n) of their inverse covariance, that inverse times them, the evidence."""

    sites: Sites
    root: Array
    weights: Array
    evidence: Array

    @property
    def cavity(self) -> Cavity:
        """What the other sites say of each value."""
        left_out = 1 / np.vecdot(self.root, self.root)
        return Cavity(
            self.sites.location - self.weights * left_out,
            np.maximum(left_out - self.sites.variance, 1e-12 * left_out),
        )


def given(covariance: Array, sites: Sites) -> Approximation:
    """The posterior of values with a zero mean and this `covariance` (k, n, n), given `sites`."""
    root = inverse_root(jittered_cholesky(covariance.copy, sites.variance, covariance.diagonal(0, 1, 2)))
    whitened = sites.location[:, None, :] @ root
    terms = np.log(root.diagonal(0, 1, 2)) - 0.5 * whitened[:, 0] ** 2
    evidence = np.add.reduce(terms, axis=1) - LOG_SQRT_2PI * terms.shape[1]
    return Approximation(sites, root, (root @ whitened.mT)[..., 0], evidence)


def propagate(
    covariance: Array, likelihood: Matching, sites: Sites, sweeps: int, settled: float = SETTLED
) -> Approximation:
    """The same under any `likelihood`, starting from `sites`."""
    for sweep in range(1, sweeps + 1):
        found = given(covariance, sites)
        better, log_probabilities = likelihood.matched(cavity := found.cavity, sites)
        moved = (better.location - cavity.mean) / (cavity.variance + better.variance) - found.weights
        if sweep == sweeps or (moved**2 * cavity.variance).max() < settled**2:
            break
        sites = better
    return found._replace(
        evidence=found.evidence + (log_probabilities - cavity.log_density(sites)).sum(axis=1)
    )


@dataclass(frozen=True, eq=False)
class Readings:
    """`values` (k, n) that are exact, or are limits: the truth is above where `censoring` is 1, below at −1.

    An exact reading may also be an outlier, which has the density `outlier_density` wherever it lies. That
    gives the likelihood heavy tails. An outlier's site says nothing. `spread` is the size of the values.
    """

    values: Array
    censoring: Array
    outlier_density: Array | float = 0.0
    spread: float = 1.0

    def first_sites(self) -> Sites:
        beyond = self.spread * self.censoring + 0 * self.values
        return Sites(self.values + 0.5 * beyond, 0.3 * beyond**2)

    def outliers(self, sites: Sites) -> Array:
        """(k, n) whether each reading is set aside as an outlier."""
        return np.asarray((sites.variance > 0) & (self.censoring == 0))

    def matched(self, cavity: Cavity, sites: Sites) -> tuple[Sites, Array]:
        censored = self.censoring != 0
        if not censored.any():
            return self._as_numbers(cavity, sites)
        scale = self.censoring / np.sqrt(cavity.variance)
        z = scale * (cavity.mean - self.values)
        log_chance, hazard = log_cdf(z)
        target = cavity.sites(scale * hazard, hazard * (hazard + z) / cavity.variance)
        moved = damped(Sites(sites.location, sites.variance + ~censored), target)
        if censored.all():
            return moved, log_chance
        better, logs = self._as_numbers(cavity, sites)
        return Sites(*np.where(censored, moved, better)), np.where(censored, log_chance, logs)

    def _as_numbers(self, cavity: Cavity, sites: Sites) -> tuple[Sites, Array]:
        exact = Sites(self.values, np.zeros(self.values.shape))
        logs, as_outlier = cavity.log_density(exact), np.log(self.outlier_density / self.spread + 1e-300)
        is_suspect = self.outlier_density * (self.censoring == 0) > 0
        odds, before = (as_outlier - logs) * is_suspect, self.outliers(sites)
        if not (odds.max() > 0 or before.any()):
            return exact, logs
        # One outlier makes its neighbours look wrong too, so only the worst join at each sweep.
        worst = odds >= 0.8 * np.where(before, 0, odds).max(axis=1, keepdims=True)
        variances = VAGUEST * self.spread**2 * ((odds > 0) & (before | worst))
        return Sites(self.values, variances), np.where(before, as_outlier, logs)
