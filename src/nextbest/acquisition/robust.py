"""What is believed about a setting that will be used in many scenarios, and which run tells most about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nextbest.acquisition.belief import Belief, Direct, Quantity
from nextbest.acquisition.improvement import CONTENDERS
from nextbest.acquisition.outcome import InputTransform, Outcome, for_fantasies
from nextbest.gp.groups import GroupMeans, blocks
from nextbest.gp.latent import Latent, jittered_cholesky
from nextbest.gp.parts import WithPullback
from nextbest.gp.posterior import Posterior
from nextbest.numerics.arrays import Array, Rng, in_chunks
from nextbest.numerics.differentiate import FORWARD_STEP
from nextbest.numerics.special import base_samples
from nextbest.space.scenarios import Scenarios, worst_share, worst_weights

# A target that has no closed form is expected from this many draws at each tried setting.
TYPICAL_DRAWS = 32
# What runs would tell about a target is judged from this many.
INFORMATION_DRAWS = 256
# Scenarios can be nearly the same, so this share of the results' variance keeps their covariance definite.
JITTER = 1e-9


@dataclass(frozen=True, eq=False)
class _InScenarios(InputTransform):
    """The inputs (m · K, D) of every scenario; or side by side as (m, K · D), if they are `grouped`."""

    inner: InputTransform
    scenarios: Scenarios
    grouped: bool = False

    def __call__(self, points: Array) -> Array:
        x = self.inner(self.scenarios(points))
        return x.reshape(len(points), len(self.scenarios) * x.shape[1]) if self.grouped else x

    def pullback(self, points: Array, gradient: Array) -> Array:
        runs = self.scenarios(points)
        return self.scenarios.pullback(points, self.inner.pullback(runs, gradient.reshape(len(runs), -1)))


@dataclass(frozen=True, eq=False, kw_only=True)
class InUse(Outcome):
    """The outcome `single`, with a value for each of the K `scenarios`: m points have m · K values."""

    single: Outcome
    scenarios: Scenarios

    @classmethod
    def of(cls, outcome: Outcome, scenarios: Scenarios) -> Self:
        """`outcome` in these scenarios."""
        same = {each.name: getattr(outcome, each.name) for each in fields(Outcome)}
        return cls(**same, single=outcome, scenarios=scenarios).within(scenarios)

    @property
    def as_run(self) -> Outcome:
        return self.single

    @property
    def smooth(self) -> bool:
        return self.single.smooth

    @property
    def channels(self) -> int:
        return len(self.scenarios) * self.posterior.channels

    @cached_property
    def mean(self) -> Outcome:
        """The mean over the scenarios, of one that is `normal`."""
        transform = _InScenarios(self.single.transform, self.scenarios, grouped=True)
        posterior = self._with(GroupMeans.of(self._latent, len(self.scenarios), self.warp))
        return replace(self.single, posterior=posterior, transform=transform)

    def given(self, runs: Array) -> Self:
        """Once `runs` (b, P) have turned out as predicted. A model of several outputs stays as it is."""
        if not self.normal:
            return self
        noise, normals = self.single.usual_noise, np.zeros((self.members, len(runs)))
        x = self.single.transform(runs)
        _, latent = self._latent.fantasise(x, normals, noise if self.members > 1 else noise[0])
        return replace(self, posterior=self._with(latent))

    def within(self, scenarios: Scenarios) -> Self:
        """In other scenarios."""
        return replace(self, transform=_InScenarios(self.single.transform, scenarios), scenarios=scenarios)

    def joint(self, x: Array, normals: Array) -> Array:
        """Modelled draws (s, n, ...) at the inputs x: (n, D), from any `normals` with n for each channel."""
        shaped = normals.reshape(len(normals), len(x), self.posterior.channels)
        return self.shaped(self.posterior.worlds(x, np.pad(shaped, ((0, 0), (0, 1), (0, 0))))[0])

    def sampler(self, normals: Array) -> Callable[[Array], Array]:
        def one_by_one(points: Array) -> Array:
            return np.hstack([self.joint(self.transform(point[None]), normals) for point in points])

        return (lambda points: self.drawn(points, normals)[0]) if self.normal else one_by_one

    def drawn(self, points: Array, normals: Array) -> WithPullback:
        """Modelled draws (s, m · K) of one that is `normal`, from `normals` (s, K); and their pullback."""
        size, unit = len(self.scenarios), self._variance
        means, covariances, by_inputs = blocks(self._latent, self.transform(points), size)
        stack, shaped = covariances.reshape(-1, size, size), normals.reshape(self.members, -1, size)
        factors = jittered_cholesky(stack.copy, JITTER * unit, unit)

        def pullback(by_draws: Array) -> Array:
            by_draws = by_draws.reshape(self.members, -1, means.shape[1])
            by_stack = _through_cholesky(factors, (by_draws.mT @ shaped).reshape(stack.shape))
            by_x = by_inputs(by_draws.sum(axis=1), by_stack.reshape(covariances.shape))
            return self.transform.pullback(points, by_x)

        draws = means[:, None] + shaped @ factors.reshape(self.members, -1, size).mT
        return draws.reshape(len(normals), -1), pullback

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The draws at one more point are joint among its scenarios, and independent of the baseline's."""
        draw = self.sampler(normals[:, -1])
        values = self.joint(self.transform(baseline), normals[:, :-1])
        return self.warp.inverse(values), lambda points: self.warp.inverse(draw(points))

    @property
    def _latent(self) -> Latent:
        assert isinstance(self.posterior, Posterior)
        return self.posterior.latent

    @cached_property
    def _variance(self) -> float:
        return float(self._latent.kernel.diagonal(self.posterior.x[:1, :]).max())

    def _with(self, latent: Latent) -> Posterior:
        assert isinstance(self.posterior, Posterior)
        return Posterior(self.posterior.model, self.posterior.x, latent, np.nan)


@dataclass(frozen=True, eq=False)
class RobustBelief(Belief):
    """A belief in which each quantity is its `worst` share over the `scenarios` of a setting.

    Its outcomes are `InUse`. No run measures such a target, so gains are counted from the best that is
    expected of a tried setting, and pending runs are `given` to the models.
    """

    scenarios: Scenarios = field(kw_only=True)

    @classmethod
    def over(cls, belief: Belief, scenarios: Scenarios) -> Self:
        """`belief` in these scenarios, with one of its tried points for each setting."""
        same = {each.name: getattr(belief, each.name) for each in fields(Belief)}
        same["outcomes"] = {name: InUse.of(each, scenarios) for name, each in belief.outcomes.items()}
        firsts = np.unique(scenarios.settings(belief.tried), axis=0, return_index=True)[1]
        same["tried"] = belief.tried[np.sort(firsts)]
        return cls(**same, scenarios=scenarios)

    @property
    def noisy(self) -> bool:
        return False

    @cached_property
    def direct(self) -> dict[Quantity, Direct]:
        """Only a mean is near to normal. The worst of a single scenario is one."""
        return {
            quantity: each._replace(outcome=self._in_use[quantity.reads[0]].mean)
            for quantity, each in super().direct.items()
            if quantity.line and (quantity.worst == 1 or len(self.scenarios) == 1)
        }

    @cached_property
    def central(self) -> Self:
        """The belief about one scenario in the middle of all, which is a quick guide to this one."""
        scenarios = self.scenarios.central()
        outcomes = {name: each.within(scenarios) for name, each in self._in_use.items()}
        return replace(self, outcomes=outcomes, scenarios=scenarios)

    def with_margin(self, margin: float) -> Belief:
        """In the spread of the better half, since a few terrible settings may rule that of all."""
        values = np.sort(self.standing.objectives[:, 0])
        share = values[len(values) // 2 :].std() / self.standing.spreads[0]
        return super().with_margin(margin * max(share, 1e-6))

    def shortlisted(self) -> Self:
        """With only some tried settings: the best by `central`, a few of every rank, and the latest."""
        if (count := len(self.tried)) <= 2 * CONTENDERS:
            return self
        order = self.central.standing.order
        rows = np.r_[
            order[: CONTENDERS + self.central.standing.front], order[:: count // 4], count - 4 : count
        ]
        return replace(self, tried=self.tried[np.unique(rows)])

    def compute(self, quantity: Quantity, draws: Mapping[str, Array], points: Array) -> Array:
        values = quantity.compute(draws, self.scenarios(points), self.parameters)
        return worst_share(values.reshape(len(values), len(points), len(self.scenarios)), quantity.worst)

    @cached_property
    def differentiable(self) -> bool:
        normal = [name for name, each in self.outcomes.items() if each.normal]
        return all(each.line and each.reads[0] in normal for each in self.quantities)

    def linearised(self, quantity: Quantity, normals: Mapping[Any, Array], points: Array) -> WithPullback:
        assert quantity.line
        outcome, (slope, offset) = self._in_use[name := quantity.reads[0]], quantity.line
        draws, by_points = outcome.drawn(points, normals[name])
        measured = outcome.warp.inverse(draws)
        values = slope * measured.reshape(len(draws), len(points), -1)

        def pullback(by: Array) -> Array:
            stretch = (outcome.warp.inverse(draws + FORWARD_STEP) - measured) / FORWARD_STEP
            by_values = by[..., None] * worst_weights(values, quantity.worst)
            return by_points(slope * stretch * by_values.reshape(draws.shape))

        return worst_share(values, quantity.worst) + offset, pullback

    def at_means(self, points: Array) -> Array:
        """The expected targets: the worst of the scenarios' means would be too hopeful."""
        rng, members = np.random.default_rng(0), self.members
        samplers = {
            name: self.outcomes[name].sampler(base_samples(TYPICAL_DRAWS, self.outcomes[name].channels, rng))
            for name in self.sampled
        }

        def rows(some: Array) -> Array:
            draws = {name: self.outcomes[name].warp.inverse(draw(some)) for name, draw in samplers.items()}
            columns = [
                for_fantasies(direct.means(some), members)
                if (direct := self.direct.get(quantity))
                else self.compute(quantity, draws, some).mean(axis=0, keepdims=True)
                for quantity in self.objectives + self.constraints
            ]
            return np.stack([np.broadcast_to(each, (members, len(some))).T for each in columns], axis=-1)

        return in_chunks(rows, points, members * len(self.scenarios) ** 2).swapaxes(0, 1)

    def given(self, runs: Array) -> Self:
        """Once `runs` (b, P) have been tried, and have turned out as predicted."""
        if not len(runs):
            return self
        outcomes = {name: each.given(runs) for name, each in self._in_use.items()}
        return replace(self, outcomes=outcomes, tried=np.concatenate([self.tried, runs]))

    def information(self, point: Array, runs: Array, rng: Rng) -> Array:
        """(r,) the share of the variance of the targets at `point` (P,) that each of `runs` (r, P) removes.

        Of a constraint, what counts is whether it holds.
        """
        size = len(self.scenarios)
        points, rows = np.unique(np.vstack([self.scenarios(point[None]), runs]), axis=0, return_inverse=True)
        truths, readings, own, others = {}, {}, rows.ravel()[:size], rows.ravel()[size:]
        for name, outcome in self._in_use.items():
            normals = base_samples(INFORMATION_DRAWS, len(points) * outcome.posterior.channels, rng)
            draws = outcome.joint(outcome.single.transform(points), normals)
            sds = for_fantasies(np.sqrt(outcome.single.usual_noise), INFORMATION_DRAWS)
            # One error for all the runs keeps luck out of their comparison.
            errors = sds * rng.standard_normal((INFORMATION_DRAWS, 1, *outcome.shape))
            truths[name] = outcome.warp.inverse(draws[:, own])
            readings[name] = outcome.warp.reading(draws[:, others] + errors)

        shares = np.zeros(len(runs))
        for quantity in self.objectives + self.constraints:
            target = self.compute(quantity, truths, point[None])
            read = quantity.compute(readings, runs, self.parameters)
            if quantity in self.objectives:
                shares += _explained(target, read)
            else:
                shares += 4 * np.var(target >= 0) * _explained(1.0 * (target >= 0), read)
        return shares

    @property
    def _in_use(self) -> dict[str, InUse]:
        return {name: each for name, each in self.outcomes.items() if isinstance(each, InUse)}


def _through_cholesky(factors: Array, by_factors: Array) -> Array:
    """The symmetric gradient by matrices (..., K, K), from that by their lower `factors` (Murray 2016)."""
    inverses, size = np.linalg.inv(factors), factors.shape[-1]
    by_matrices = inverses.mT @ (factors.mT @ by_factors * (np.tri(size) - np.eye(size) / 2)) @ inverses
    return np.asarray((by_matrices + by_matrices.mT) / 2)


def _explained(target: Array, readings: Array) -> Array:
    """(r,) the squared correlation of draws `target` (s, 1) with each of `readings` (s, r)."""
    first, second = (np.nan_to_num(each, posinf=0, neginf=0) for each in (target, readings))
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    return np.asarray((first * second).mean(axis=0) ** 2 / (first.var() * second.var(axis=0) + 1e-300))
