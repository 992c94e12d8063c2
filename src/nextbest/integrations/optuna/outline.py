"""The space and the constraints that Optuna's trials reveal, since its studies declare neither.

Parameters and constraints are renamed by position and a choice becomes its index, so that any of Optuna's
names and values fit in an expression.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from nextbest import Categorical, Integer, InvalidInput, Real, Space
from nextbest.integrations.optuna.conditions import Condition, Edit, separating

# A range is the hull of its last few uses. One that was edited soon settles, and one that depends on
# another parameter is not cut down to whatever the last trial allowed.
RECENT_USES = 3
# A further parameter, held when asking, that counts the edits of the objective before a trial. With it,
# trials that had other parameters still inform the model.
ERA = "era"

Numeric = FloatDistribution | IntDistribution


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
