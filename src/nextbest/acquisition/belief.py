"""What is believed about the outcomes, and what is wanted of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from nextbest.acquisition.outcome import AnyPosterior, Outcome, for_fantasies
from nextbest.acquisition.predictive import Predictive
from nextbest.gp import Posterior
from nextbest.gp.parts import WithPullback
from nextbest.gp.warps import Warp
from nextbest.numerics.arrays import Array, Rng, to_numpy
from nextbest.search.nearby import around_in_box
from nextbest.support.errors import InvalidInput, did_you_mean

# The automatic reference point lies at least this share of the front's extent behind its worst values.
REFERENCE_MARGIN = 0.1

# Noise matters if it is this share of the results' standard deviation.
MATERIAL_NOISE = 0.12
# A modelled value beyond any that a standardised outcome takes.
FAR = 100.0
# Where noise varies, a look ahead takes that at this many of the best points.
NOISE_POINTS = 8

# Points (m, P) and some parameters' names → their values (m,) in the user's units.
Parameters = Callable[[Array, Sequence[str]], Mapping[str, Array]]


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number computed from the outcomes and parameters that it `reads`. Higher is better.

    A constraint holds where its quantity is at least 0. An objective counts only above its `threshold`.
    `line` is (slope, offset) if the quantity is that straight line in the one name that it reads. Where a
    setting is used in several scenarios, what counts is the mean of the `worst` share of them.
    """

    reads: tuple[Any, ...]
    function: Callable[[Mapping[str, Array]], Array]
    line: tuple[float, float] | None = None
    threshold: float | None = None
    worst: float = 1.0

    @classmethod
    def straight(
        cls, name: Any, slope: float = 1.0, offset: float = 0.0, threshold: float | None = None
    ) -> "Quantity":
        """slope × `name` + offset."""
        return cls((name,), lambda values: slope * values[name] + offset, (slope, offset), threshold)

    def compute(self, draws: Mapping[str, Array], points: Array, parameters: Parameters) -> Array:
        """The quantity (s, m) from the outcomes' draws (s, m, ...) at points (m, P). Undefined is −inf."""
        measured = [name for name in self.reads if name in draws]
        shape = max((len(draws[name]) for name in measured), default=1), len(points)
        if not len(points):
            return np.empty(shape)
        values = {name: np.broadcast_to(draws[name], shape + draws[name].shape[2:]) for name in measured}
        if names := [name for name in self.reads if name not in draws]:
            values |= {name: np.broadcast_to(each, shape) for name, each in parameters(points, names).items()}
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.fmax(self.function(values), -np.inf), shape)


class Direct(NamedTuple):
    """A quantity that is worked with as sign × an outcome's modelled value − `offset` (members, 1)."""

    outcome: Outcome
    sign: float
    offset: Array

    def means(self, points: Array) -> Array:
        """The quantity's posterior means (members, m)."""
        return self.sign * self.outcome.means(points) - self.offset


@dataclass(frozen=True, eq=False)
class Belief:
    """The fitted models and the goal, as an acquisition sees them. Higher is always better.

    - `tried`: the points (n, P) to improve on.
    - `objectives`, `constraints`: the quantities to maximise, and those to keep at 0 or above.
    - `risks`: further constraints, such as not failing, which the tried points are known to meet.
    - `cover(count, rng)`, `around(points, rng)`: draw points from the whole region, or one near each point.
    - `parameters(points, names)`: the values of the named parameters, in the user's units.
    - `outcomes`, `unread`: the models of the outcomes that the goal uses, and of any others.
    - `margin`: a gain counts only beyond this many standard deviations of the results.

    A quantity is in its own units, unless it is among the `direct` ones, which are in those of its model.
    """

    outcomes: Mapping[Any, Outcome]
    objectives: tuple[Quantity, ...]
    tried: Array
    cover: Callable[[int, Rng], Array]
    constraints: tuple[Quantity, ...] = ()
    risks: tuple[Quantity, ...] = ()
    parameters: Parameters = field(default=lambda points, names: {})
    margin: float = 0.0
    around: Callable[[Array, Rng], Array] = field(default=lambda points, rng: points[:0])
    unread: Callable[[str], Outcome] | None = None

    @classmethod
    def of(cls, posterior: AnyPosterior, objective: Callable[[Array], Array] | None = None) -> "Belief":
        """The belief for maximising a posterior that was fitted on arrays, or an `objective` of it."""
        tried, noise = to_numpy(posterior.x), np.asarray(posterior.noise_variance)
        outcome = Outcome(posterior, shape=noise.shape)
        outcome = replace(outcome, noisy=is_noisy(noise, outcome.means(tried).mean(axis=0).var(axis=0)))
        wanted = Quantity(("y",), lambda draw: objective(draw["y"])) if objective else Quantity.straight("y")
        low, high = tried.min(axis=0), tried.max(axis=0)
        return cls(
            {"y": outcome},
            (wanted,),
            tried,
            lambda count, rng: rng.uniform(low, high, (count, len(low))),
            around=partial(around_in_box, low, high),
        )

    def outcome(self, name: Any) -> Outcome:
        """The model of any measured outcome."""
        if name in self.outcomes:
            return self.outcomes[name]
        if self.unread is None:
            raise InvalidInput(f"There is no model of {name!r}. {did_you_mean(name, self.outcomes)}")
        return self.unread(name)

    def predictive(self, name: str | None = None) -> Predictive:
        """The joint normal model of the objective, in which higher is better; or of the outcome `name`."""
        line, reads = self.objectives[0].line, self.objectives[0].reads
        if name is None and (len(self.objectives) > 1 or not line):
            raise InvalidInput(
                "This acquisition needs one objective that is a measured number, not several or a computed "
                "one. KnowledgeGradient() and EI() serve any goal."
            )
        outcome = self.outcome(name or reads[0])
        if outcome.shape or not isinstance(outcome.posterior, Posterior):
            raise InvalidInput(f"{name or reads[0]!r} needs a model of one output here, such as GP().")
        sign = outcome.warp.orientation * (np.sign(line[0]) if line and name is None else 1.0)
        noise = np.median(outcome.noise_variance(self.tried[self.standing.order[:NOISE_POINTS]]), axis=1)
        noise = np.full((outcome.members, 1), noise[:, None])
        return Predictive(noise, outcome, outcome.posterior.latent, sign)

    @cached_property
    def quantities(self) -> tuple[Quantity, ...]:
        """Objectives, then constraints, then risks."""
        return self.objectives + self.constraints + self.risks

    @cached_property
    def direct(self) -> dict[Quantity, Direct]:
        """The quantities that are a line in a normal outcome, which no other quantity reads."""
        readers = Counter(name for quantity in self.quantities for name in quantity.reads)
        found = {}
        for quantity in self.quantities:
            outcome = self.outcomes.get(quantity.reads[0]) if quantity.line else None
            if quantity.line and outcome and outcome.normal and readers[quantity.reads[0]] == 1:
                sign = np.sign(quantity.line[0]) * outcome.warp.orientation
                is_objective = quantity in self.objectives
                offset = np.zeros((1, 1)) if is_objective else _boundary(*quantity.line, outcome.warp, sign)
                found[quantity] = Direct(outcome, sign, offset)
        return found

    @cached_property
    def sampled(self) -> tuple[Any, ...]:
        """The outcomes that must be sampled, because a quantity that is not direct reads them."""
        read = {name for each in self.quantities if each not in self.direct for name in each.reads}
        return tuple(name for name in self.outcomes if name in read)

    @cached_property
    def noisy(self) -> bool:
        """Whether the objectives or constraints are uncertain even at the tried points."""
        read = {name for quantity in self.objectives + self.constraints for name in quantity.reads}
        return any(each.noisy or each.indirect for name, each in self.outcomes.items() if name in read)

    @property
    def smooth(self) -> bool:
        """Whether scores can be searched by their gradients."""
        return all(outcome.smooth for outcome in self.outcomes.values())

    @cached_property
    def members(self) -> int:
        """The fewest fantasies in which every member of every model has its share."""
        return max((outcome.members for outcome in self.outcomes.values()), default=1)

    def level(self, quantity: Quantity, values: Array) -> Array:
        """Values (m,) of `quantity` in the units that it is worked with, averaged over the members."""
        if (direct := self.direct.get(quantity)) is None or quantity.line is None:
            return values
        slope, offset = quantity.line
        modelled = direct.outcome.warp.forward((values[None] - offset) / slope)
        return np.asarray((direct.sign * modelled - direct.offset).mean(axis=0))

    def compute(self, quantity: Quantity, draws: Mapping[str, Array], points: Array) -> Array:
        """`quantity` (s, m) at points (m, P), from draws of the outcomes there."""
        return quantity.compute(draws, points, self.parameters)

    @cached_property
    def differentiable(self) -> bool:
        """Whether every quantity is direct, or else can be `linearised`."""
        return len(self.direct) == len(self.quantities)

    def linearised(self, quantity: Quantity, normals: Mapping[Any, Array], points: Array) -> WithPullback:
        """Draws (s, m) of `quantity` at the `points`, from each outcome's `normals`; and their pullback."""
        raise NotImplementedError

    def at_means(self, points: Array) -> Array:
        """Each objective and constraint where the outcomes take their means: (members, m, quantities)."""
        sampled = ((name, self.outcomes[name]) for name in self.sampled)
        draws = {
            name: for_fantasies(each.warp.inverse(each.means(points)), self.members) for name, each in sampled
        }
        columns = [
            for_fantasies(direct.means(points), self.members)
            if (direct := self.direct.get(quantity))
            else self.compute(quantity, draws, points)
            for quantity in self.objectives + self.constraints
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=-1)

    def typical(self, points: Array) -> Array:
        """The same, averaged over the members: (m, quantities)."""
        return np.asarray(self.at_means(points).mean(axis=0))

    def safe(self, points: Array) -> Array:
        """(m,) whether each of `points` is expected to avoid every risk."""
        margins = [self.direct[risk].means(points).mean(axis=0) for risk in self.risks]
        return np.asarray((np.reshape(margins, (-1, len(points))) >= 0).all(axis=0))

    @cached_property
    def standing(self) -> "Standing":
        """How the tried points stand, by their typical values."""
        return Standing(self)

    def with_margin(self, margin: float) -> "Belief":
        """With that `margin`, if there is one objective. On a front, small gains fill its gaps."""
        if len(self.objectives) > 1:
            return self
        changed = replace(self, margin=margin)
        vars(changed)["standing"] = self.standing  # which is the same, and expensive to find
        return changed

    def scalarised(self, rng: Rng) -> "Belief":
        """One objective, whose optimum is a random point of the front (Golovin and Zhang 2020)."""
        if len(self.objectives) == 1:
            return self
        curved = tuple(replace(objective, line=None) for objective in self.objectives)
        standing = replace(self, objectives=curved).standing
        reference = standing.reference
        highest = standing.objectives.max(axis=0)
        extent = np.maximum(highest - reference, 0.1 * standing.spreads[: len(curved)])
        weights = extent * (0.01 + rng.dirichlet(np.ones(len(curved))))

        def worst_gain(values: Mapping[str, Array]) -> Array:
            gains = np.array(np.broadcast_arrays(*(objective.function(values) for objective in curved)))
            gains = np.moveaxis(gains, 0, -1) - reference
            combined: Array = (gains / weights).min(axis=-1) + 0.05 * (gains / extent).sum(axis=-1)
            return combined

        reads = tuple(dict.fromkeys(name for objective in curved for name in objective.reads))
        return replace(
            self, objectives=(Quantity(reads, worst_gain, worst=min(each.worst for each in curved)),)
        )


class Standing:
    """The tried points' `objectives` (n, M), which are `feasible` (n,), and their `order`, best first.

    The first `front` of them are undominated. `by_member` (members, n, M) has each member's objectives.
    `spreads` are the quantities' usual sizes. Improvement is measured from `reference` (M,), which for
    one objective lies below every point, so that the first feasible one is a gain wherever it is.
    """

    def __init__(self, belief: Belief) -> None:
        values, count = belief.at_means(belief.tried), len(belief.objectives)
        finite = np.isfinite(values)
        if not finite.all():  # what is undefined stands with the worst
            worst = np.where(finite, values, np.inf).min(axis=(0, 1))
            values = np.where(finite, values, np.where(np.isfinite(worst), np.minimum(worst, -1e-300), -1.0))
        typical = values.mean(axis=0)
        spreads = typical.std(axis=0)
        spreads = np.where(spreads > 0, spreads, np.where(typical[0] == 0, 1.0, np.abs(typical[0])))
        violation = (np.maximum(-typical[:, count:], 0) / spreads[count:]).sum(axis=1)
        self.by_member: Array = values[..., :count]
        self.objectives: Array = typical[:, :count]
        self.feasible: Array = violation == 0
        self.spreads: Array = np.append(spreads, np.ones(len(belief.risks)))

        on_front = np.zeros_like(self.feasible)
        if count == 1:
            self.reference: Array = self.objectives.min(axis=0) - 3 * spreads[:1]
        else:
            import moocore

            rivals = self.feasible if self.feasible.any() else np.ones_like(self.feasible)
            on_front[rivals] = moocore.is_nondominated(self.objectives[rivals], maximise=True)
            self.reference = self._behind(self.objectives[on_front], belief)
        total = (self.objectives / spreads[:count]).sum(axis=1)
        self.order: Array = np.lexsort((-total, ~on_front, violation))
        self.front = max(int(on_front.sum()), 1)

    def _behind(self, front: Array, belief: Belief) -> Array:
        """The reference point of a `front` (f, M), unless an objective has a threshold for it."""
        worst, extent = front.min(axis=0), np.maximum(np.ptp(front, axis=0), self.spreads[: front.shape[1]])
        # A front that has found one corner would only creep along from it, but for the second bound.
        halfway = (worst + self.objectives.min(axis=0)) / 2
        reference: Array = np.minimum(worst - REFERENCE_MARGIN * extent, halfway)
        for index, objective in enumerate(belief.objectives):
            if objective.threshold is not None:
                reference[index] = belief.level(objective, np.array([objective.threshold]))[0]
        return reference


def is_noisy(noise_variance: Any, variance: Any) -> bool:
    """Whether noise is large enough, beside the results' own `variance`, to blur which is best."""
    return bool(np.asarray(noise_variance).sum() > MATERIAL_NOISE**2 * np.asarray(variance).sum())


def _boundary(slope: float, offset: float, warp: Warp, sign: float) -> Array:
    """(members, 1) `sign` times the modelled value at which slope × an outcome + offset rises above 0."""
    if min(slope * limit + offset for limit in warp.limits) >= 0:
        return np.full((1, 1), -FAR)
    return sign * warp.threshold(np.full((1, 1), -offset / slope))
