"""The space and the constraints that Optuna's trials reveal, since its studies declare neither.

Parameters and constraints are renamed by position and a choice becomes its index, so that any of Optuna's
names and values fit in an expression. Conditions are inferred from which trials used a parameter.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from nextbest import Categorical, Integer, InvalidInput, Real, Space

# A range is the hull of its last few uses. One that was edited soon settles, and one that depends on
# another parameter is not cut down to whatever the last trial allowed.
RECENT_USES = 3
# A further parameter, held when asking, that counts the edits of the objective before a trial. With it,
# trials that had other parameters still inform the model.
ERA = "era"

Numeric = FloatDistribution | IntDistribution


@dataclass(frozen=True)
class Condition:
    """A parameter is used when `parent` has one of the `choices`, or is at least `low`, or at most `high`."""

    parent: str
    choices: frozenset[int] | None = None
    low: float | None = None
    high: float | None = None

    def holds(self, trial: FrozenTrial) -> bool:
        if self.parent not in trial.params:
            return False
        amount = _amount(trial, self.parent)
        if self.choices is not None:
            return amount in self.choices
        return (self.low is None or amount >= self.low) and (self.high is None or amount <= self.high)

    def text(self, alias: str) -> str:
        """The expression, in which the parent is called `alias`."""
        if self.choices is not None:
            return " or ".join(f"{alias} == {choice}" for choice in sorted(self.choices))
        return f"{alias} >= {self.low}" if self.high is None else f"{alias} <= {self.high}"


@dataclass(frozen=True)
class Edit:
    """A parameter was `added` to the objective, or else removed from it, before trial `number`."""

    number: int
    added: bool

    def holds(self, trial: FrozenTrial) -> bool:
        return (trial.number >= self.number) == self.added


def separating(
    users: Sequence[FrozenTrial], others: Sequence[FrozenTrial], parents: Mapping[str, BaseDistribution]
) -> Condition | Edit | None:
    """What holds in all `users` of a parameter and in none of the `others`, if anything simple does."""
    return next((each for each in _met_by(users, parents) if not any(map(each.holds, others))), None)


def _met_by(
    users: Sequence[FrozenTrial], parents: Mapping[str, BaseDistribution]
) -> Iterator[Condition | Edit]:
    """The tightest explanations that fit all `users`, likeliest first: choices, counts, numbers, edits."""
    shared = [name for name in parents if all(name in trial.params for trial in users)]
    for kind in (CategoricalDistribution, IntDistribution, FloatDistribution):
        for name in shared:
            if isinstance(parents[name], kind):
                amounts = [_amount(trial, name) for trial in users]
                if kind is CategoricalDistribution:
                    yield Condition(name, choices=frozenset(map(int, amounts)))
                else:
                    yield Condition(name, low=min(amounts))
                    yield Condition(name, high=max(amounts))
    numbers = [trial.number for trial in users]
    yield Edit(min(numbers), added=True)
    yield Edit(max(numbers) + 1, added=False)


def _amount(trial: FrozenTrial, name: str) -> float:
    return trial.distributions[name].to_internal_repr(trial.params[name])


@dataclass(frozen=True)
class Outline:
    """The parameters to model, the `conditions` on some, the names `left_out`, and the constraints' names."""

    distributions: Mapping[str, BaseDistribution]
    conditions: Mapping[str, Condition | Edit]
    left_out: frozenset[str]
    constraints: tuple[str, ...]

    @classmethod
    def of(cls, completed: Sequence[FrozenTrial]) -> Self:
        """The outline that explains which parameters each of the `completed` trials has."""
        names = dict.fromkeys(
            name for trial in completed for name, each in trial.distributions.items() if not each.single()
        )
        distributions: dict[str, BaseDistribution] = {}
        conditions: dict[str, Condition | Edit] = {}
        constant = set()
        for name in names:
            users = [trial for trial in completed if name in trial.params]
            distribution = _hull([trial.distributions[name] for trial in users[-RECENT_USES:]])
            if distribution.single():
                constant.add(name)
            if name in constant or _parameter(distribution) is None:
                continue
            if others := [trial for trial in completed if name not in trial.params]:
                if (condition := separating(users, others, distributions)) is None:
                    continue
                conditions[name] = condition
            distributions[name] = distribution
        constraints = dict.fromkeys(name for trial in completed for name in trial.constraints)
        left_out = frozenset(names.keys() - distributions - constant)
        return cls(distributions, conditions, left_out, tuple(constraints))

    def explains(self, trial: FrozenTrial) -> bool:
        """Whether a completed trial is just as expected, so that it leaves the outline as it is."""
        expected = {
            name: distribution
            for name, distribution in self.distributions.items()
            if name not in self.conditions or self.conditions[name].holds(trial)
        }
        used = {
            name: distribution
            for name, distribution in trial.distributions.items()
            if name in self.distributions or not (distribution.single() or name in self.left_out)
        }
        return used == expected and trial.constraints.keys() <= set(self.constraints)

    def differs_only_in_ranges(self, other: "Outline") -> bool:
        """Whether one study can serve both."""
        same_names = self.aliases == other.aliases and self.constraints == other.constraints
        return same_names and self.conditions == other.conditions

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Each parameter's name in `space`."""
        return {name: f"x{index}" for index, name in enumerate(self.distributions)}

    def space(self) -> Space:
        """The parameters, under their aliases."""
        parameters: dict[str, Any] = {name: _parameter(each) for name, each in self.distributions.items()}
        for name, condition in self.conditions.items():
            parameters[name] = replace(parameters[name], when=self._when(condition))
        era = {ERA: Integer(0, len(self._edits))} if self._edits else {}
        return Space({self.aliases[name]: parameter for name, parameter in parameters.items()} | era)

    def inward(self, params: Mapping[str, Any], number: int) -> dict[str, Any]:
        """Optuna's parameters of trial `number` as those of `space`."""
        setting: dict[str, float] = {ERA: bisect_right(self._edits, number)} if self._edits else {}
        for name, distribution in self.distributions.items():
            if name in params:
                amount = distribution.to_internal_repr(params[name])
                exact = isinstance(distribution, FloatDistribution)
                setting[self.aliases[name]] = amount if exact else int(amount)
        return setting

    def outward(self, setting: Mapping[str, Any]) -> dict[str, Any]:
        """A setting of `space` as Optuna's parameters."""
        return {
            name: self.distributions[name].to_external_repr(setting[alias])
            for name, alias in self.aliases.items()
            if alias in setting
        }

    @cached_property
    def _edits(self) -> list[int]:
        return sorted({each.number for each in self.conditions.values() if isinstance(each, Edit)})

    def _when(self, condition: Condition | Edit) -> str:
        if isinstance(condition, Condition):
            return condition.text(self.aliases[condition.parent])
        return f"{ERA} {'>=' if condition.added else '<'} {bisect_right(self._edits, condition.number)}"


def _hull(uses: Sequence[BaseDistribution]) -> BaseDistribution:
    """The last distribution, stretched over the ranges of those before it that have the same grid."""
    last = uses[-1]
    if not isinstance(last, Numeric):
        return last
    alike = [
        each
        for each in uses
        if isinstance(each, Numeric)
        and (type(each), each.log, each.step) == (type(last), last.log, last.step)
        and (last.step is None or (each.low - last.low) % last.step == 0)
    ]
    kind: Any = type(last)
    low, high = min(each.low for each in alike), max(each.high for each in alike)
    hull: BaseDistribution = kind(low, high, log=last.log, step=last.step)
    return hull


def _parameter(distribution: BaseDistribution) -> Real | Integer | Categorical | None:
    """None for a range that nextbest cannot search, such as one of integers beyond 2⁵³."""
    with suppress(InvalidInput):
        match distribution:
            case CategoricalDistribution(choices=choices):
                return Categorical(range(len(choices)))
            case IntDistribution(low=low, high=high, log=log, step=step):
                return Integer(low, high, log=log, step=step)
            case FloatDistribution(low=low, high=high, log=log, step=step):
                return Real(low, high, log=log, step=step)
    return None
