"""Which trials use a parameter, inferred from those that did and those that did not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial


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
