"""What a study answers with when it is asked to predict, in the user's units."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from nextbest.gp.posterior import interval_width
from nextbest.support.errors import InvalidInput, did_you_mean

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Estimate:
    """The `mean` of an outcome at each setting, and `std`, the uncertainty of its true value there.

    For a pass/fail outcome, `is_chance` is true, and the mean and ranges describe the chance of passing.
    """

    mean: Any
    std: Any
    _interval: Callable[[float, bool], tuple[Any, Any]] = field(repr=False)
    is_chance: bool = field(default=False, repr=False)

    @classmethod
    def joined(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """The estimates at several lists of settings, end to end."""

        def interval(level: float, noise: bool) -> tuple[Any, Any]:
            lows, highs = zip(*(part._interval(level, noise) for part in parts), strict=True)
            return np.concatenate(lows), np.concatenate(highs)

        means, stds = [part.mean for part in parts], [part.std for part in parts]
        return cls(
            np.concatenate(means), np.concatenate(stds), interval, any(part.is_chance for part in parts)
        )

    @property
    def variance(self) -> Any:
        """The square of `std`."""
        return self.std**2

    def interval(self, level: float = 0.9, *, noise: bool = True) -> tuple[Any, Any]:
        """The low and high ends of the range for a new measurement; with `noise=False`, for the truth."""
        interval_width(level)  # refuses what is no probability
        return self._interval(level, noise)

    def __getitem__(self, index: Any) -> "Estimate":
        """The estimate at some of the settings."""

        def at(values: Any) -> Any:
            chosen = values[index]
            return chosen if chosen.ndim else float(chosen)

        def interval(level: float, noise: bool) -> tuple[Any, Any]:
            low, high = self._interval(level, noise)
            return at(low), at(high)

        return Estimate(at(self.mean), at(self.std), interval, self.is_chance)


class ByName(Mapping[str, Value]):
    """Values that are worked out when they are first read, so that unread outcomes are never modelled."""

    def __init__(self, names: tuple[str, ...], compute: Callable[[str], Value]) -> None:
        self._names, self._compute = names, compute
        self._known: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self._names:
            raise _UnknownName(f"There is no result for {name!r}. {did_you_mean(name, self._names)}")
        if name not in self._known:
            self._known[name] = self._compute(name)
        return self._known[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


class _UnknownName(InvalidInput, KeyError):
    __str__ = InvalidInput.__str__  # a KeyError would show its message in quotes
