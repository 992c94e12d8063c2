"""One function of setting and source."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nextbest.gp.kernels.base import Batched, Gram, Kernel, RandomFeatures, Stacked, WithVariance
from nextbest.gp.parts import (
    Differentiable,
    Fixed,
    Hyperparameter,
    Learnt,
    Scales,
    WithPullback,
    from_prior,
    linearised,
    unmarked,
)
from nextbest.gp.priors import Normal, usual_prior
from nextbest.numerics.arrays import Array, Rng, like, namespace, to_numpy
from nextbest.support.errors import InvalidInput

# The prior standard deviation of a loading. It leaves room for a source that runs against the target.
LOADING_SD = 1.0


@dataclass(frozen=True)
class MultiSource(Batched):
    """A `kernel` of the setting x, for results that come from several sources.

    After the setting, a row has `sources` columns s from 0 to 1, and then `labels` columns g. All are 0 at
    the *target*. A source, such as a lower fidelity or another task, has

        f(x, s, g) = (1 + loadings · s) f(x) + Σ δ(x, s) + Σ c(s) + Σ b(g).

    The discrepancy δ has the covariance discrepancies² · min(s, s′) · kernel(x, x′), and the shift c has
    shifts² · min(s, s′). So both grow as s leaves the target. Rows with the same label, such as those of one
    day, share an offset b of standard deviation `offsets`. Gradients by s and g are given as 0.
    """

    kernel: Kernel
    sources: int = 1
    labels: int = 0
    loadings: Hyperparameter = None
    discrepancies: Hyperparameter = None
    shifts: Hyperparameter = None
    offsets: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        count = self.sources
        defaults = {
            "loadings": Learnt(np.zeros(count), prior=Normal(0.0, LOADING_SD), positive=False),
            "discrepancies": from_prior(usual_prior(["discrepancies"] * count)),
            "shifts": from_prior(usual_prior(["shifts"] * count, scales.spread)),
            "offsets": from_prior(usual_prior(["offsets"] * self.labels, scales.spread)),
        }
        for name, default in defaults.items():
            given = unmarked(getattr(self, name))
            if given is not None and np.shape(given) != default.value.shape:
                raise InvalidInput(
                    f"MultiSource.{name} must have shape {default.value.shape}, not {given!r}."
                )
        return defaults

    def scales_for(self, child: int, scales: Scales) -> Scales:
        if (width := len(scales.span) - self.sources - self.labels) < 1:
            raise InvalidInput(f"x needs a setting, then {self.sources} sources and {self.labels} labels.")
        return replace(scales, low=scales.low[:width], span=scales.span[:width])

    def grams(self, x: Array) -> Callable[[Array], Gram]:
        setting, levels, labels = columns_of(x, self.sources, self.labels)
        inner_gram = self.kernel.grams(setting)
        overlaps = _overlaps(levels, levels)
        matches = _matches(labels, labels)

        def gram(values: Array) -> Gram:
            loadings, discrepancies, shifts, offsets, rest = self._split(values)
            inner, scales = inner_gram(rest), 1 + loadings @ levels.T
            coupling = scales[:, :, None] * scales[:, None, :] + _weighted(overlaps, discrepancies**2)
            added = _weighted(overlaps, shifts**2) + _weighted(matches, offsets**2)

            def own_rows(weights: Array) -> Array:
                through = weights * inner.value
                by_loadings = levels * (through @ scales[..., None]) + scales[..., None] * (through @ levels)
                parts = (
                    (through, overlaps, discrepancies),
                    (weights, overlaps, shifts),
                    (weights, matches, offsets),
                )
                by_sizes = (2 * size[:, None] * _row_sums(each, patterns) for each, patterns, size in parts)
                return np.concatenate([by_loadings, *by_sizes], axis=2)

            return Gram(
                coupling * inner.value + added,
                lambda weights: np.concatenate(
                    [own_rows(weights), inner.by_rows(weights * coupling)], axis=2
                ),
                lambda weights: np.hstack(
                    [own_rows(weights).sum(axis=1), inner.pullback(weights * coupling)]
                ),
            )

        return gram

    def stacked(self, values: Array, beside: Array) -> "FittedSources":
        loadings, *deviations, rest = self._split(values)
        arrays = (like(each, beside) for each in (loadings, *np.square(deviations[:2]), deviations[2] ** 2))
        return FittedSources(self.kernel.stacked(rest, beside), *arrays)

    def _split(self, values: Array) -> list[Array]:
        """The four hyperparameters of this kernel's own, and those of the setting's."""
        return np.split(values, np.cumsum([self.sources] * 3 + [self.labels]), axis=-1)


@dataclass(frozen=True, eq=False)
class FittedSources(Stacked):
    """A `MultiSource` at its `loadings` (..., S), and at the variances (..., S) and (..., G) of the rest."""

    kernel: Kernel
    loadings: Array
    discrepancies: Array
    shifts: Array
    offsets: Array
    # The setting's kernel knows the training inputs by their identity, so their columns are split only once.
    _prepared: list[tuple[Array, ...]] = field(default_factory=list, init=False, repr=False)

    def linearise_with_variance(self, a: Array, b: Array) -> WithVariance:
        if not (kept := self._prepared[:1]) or kept[0][0] is not b:
            self._prepared[:] = kept = [(b, *self._columns(b))]
        (setting, levels, labels), (_, other_setting, other_levels, other_labels) = self._columns(a), kept[0]
        inner = self.kernel.linearise_with_variance(setting, other_setting)
        overlaps = _overlaps(levels, other_levels)
        coupling = self._scales(levels)[..., :, None] * self._scales(other_levels)[..., None, :]
        coupling = coupling + _weighted(overlaps, self.discrepancies)
        added = _weighted(overlaps, self.shifts) + _weighted(_matches(labels, other_labels), self.offsets)
        factors, extra = self._variances(levels, labels)

        def pullback(by_value: Array, by_variance: Array) -> Any:
            by_setting = inner.by_inputs(by_value * coupling, by_variance * factors)
            return namespace(a).concat([by_setting, 0 * levels, 0 * labels], axis=1)

        return WithVariance(coupling * inner.value + added, factors * inner.variance + extra, pullback)

    def diagonal(self, x: Array) -> Array:
        setting, levels, labels = self._columns(x)
        factors, extra = self._variances(levels, labels)
        variances: Array = factors * self.kernel.diagonal(setting) + extra
        return variances

    def random_features(self, dimension: int, count: int, rng: Rng) -> RandomFeatures:
        """A step at a uniform place has the covariance min(s, s′), and a fast wave tells labels apart."""
        loadings, *variances = map(to_numpy, (self.loadings, self.discrepancies, self.shifts, self.offsets))
        inner = self.kernel.random_features(dimension - len(loadings) - len(variances[2]), count, rng)
        deltas, shifts, offsets = (
            np.sqrt(each) * rng.standard_normal((count, len(each))) for each in variances
        )
        places, frequencies = rng.random(deltas.shape), 1e9 * rng.random(offsets.shape)

        def linearise(x: Array) -> WithPullback:
            setting, levels, labels = self._columns(x)
            steps = to_numpy(levels)[:, None] > places
            waves = 2**0.5 * np.sin(to_numpy(labels)[:, None] * frequencies)
            factors = like((1 + to_numpy(levels) @ loadings)[:, None] + np.vecdot(steps, deltas), x)
            values, pullback = linearised(inner, setting)
            return (
                factors * values + like(np.vecdot(steps, shifts) + np.vecdot(waves, offsets), x),
                lambda by: namespace(x).concat([pullback(by * factors), 0 * levels, 0 * labels], axis=1),
            )

        return Differentiable(linearise)

    def _columns(self, x: Array) -> tuple[Array, Array, Array]:
        return columns_of(x, self.loadings.shape[-1], self.offsets.shape[-1])

    def _scales(self, levels: Array) -> Array:
        scales: Array = 1 + self.loadings @ levels.T
        return scales

    def _variances(self, levels: Array, labels: Array) -> tuple[Array, Array]:
        """(..., m) each: what the variance of the setting's kernel is multiplied by, and what is added."""
        is_labelled = namespace(labels).astype(labels != 0, labels.dtype)
        factors = self._scales(levels) ** 2 + self.discrepancies @ levels.T
        return factors, self.shifts @ levels.T + self.offsets @ is_labelled.T


def columns_of(x: Array, sources: int, labels: int) -> tuple[Array, Array, Array]:
    """The setting, the sources and the labels of x."""
    width = x.shape[1] - sources - labels
    return x[:, :width], x[:, width : width + sources], x[:, width + sources :]


def _overlaps(a: Array, b: Array) -> Array:
    """(S, m, n) min(s, s′) for each source column."""
    overlaps: Array = namespace(a).minimum(a.T[:, :, None], b.T[:, None, :])
    return overlaps


def _matches(a: Array, b: Array) -> Array:
    """(G, m, n) 1 where two rows have the same label, other than 0."""
    first, second = a.T[:, :, None], b.T[:, None, :]
    matches: Array = namespace(a).astype((first == second) & (first != 0), a.dtype)
    return matches


def _weighted(patterns: Array, weights: Array) -> Array:
    """(..., m, n) the sum of `patterns` (S, m, n) with `weights` (..., S)."""
    xp, (count, rows, columns) = namespace(patterns), patterns.shape
    total = weights @ xp.reshape(patterns, (count, rows * columns))
    reshaped: Array = xp.reshape(total, (*weights.shape[:-1], rows, columns))
    return reshaped


def _row_sums(weights: Array, patterns: Array) -> Array:
    """(k, n, S) Σⱼ Wᵢⱼ Pᵢⱼ for each of `patterns` (S, n, n)."""
    return np.asarray(np.vecdot(weights[:, None], patterns).mT)
