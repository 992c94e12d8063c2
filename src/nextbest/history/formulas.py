"""Numbers computed from outcomes and parameters, also where a reading is only a limit."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from nextbest.history.kinds import Above, Below, Censored, Kind, limits_of, limits_only
from nextbest.numerics.arrays import Array
from nextbest.space import Expression, Space
from nextbest.support.errors import InvalidInput, NextbestError, did_you_mean

_ADVICE = (
    "It receives arrays with leading axes and must treat them independently: use NumPy functions, axis=-1 "
    "and o['y'][..., i], and write o['x'][..., None] to set one number against a vector."
)

# A formula may be any function, so it is tried at about this many of the values that limits leave open.
PROBES = 1024
# The distance of the nearest probe from a limit, as a multiple of the limit's size.
NEAREST = 1e-3
# The same for the furthest probe. Neighbouring probes then lie 2% apart.
FURTHEST = 1e6


@dataclass(frozen=True, eq=False)
class Formula:
    """`function` of a mapping of arrays. `label` names it in messages.

    `names` are what it reads, if that is known without running it. `line` is (slope, offset) if it is
    that straight line in its one name.
    """

    label: str
    function: Callable[[Mapping[str, Any]], Any]
    names: tuple[str, ...] | None = None
    line: tuple[float, float] | None = None

    @classmethod
    def reading(cls, label: str, name: str) -> "Formula":
        """The value called `name`, as it is."""
        return cls(label, itemgetter(name), (name,), (1.0, 0.0))

    @classmethod
    def expressing(cls, label: str, expression: Expression) -> "Formula":
        """The value of an expression."""
        slopes, offset = expression.linear() or ({}, 0.0)
        if len(expression.names) == len(slopes) == 1 and (slope := slopes[expression.names[0]]):
            return cls(label, expression, expression.names, (slope, offset))
        return cls(label, expression, expression.names)

    def given(self, definitions: Mapping[str, "Formula"]) -> "Formula":
        """This formula where it may also read `definitions`, which are computed from the same values."""
        if not definitions or (self.names is not None and definitions.keys().isdisjoint(self.names)):
            return self
        inner = [definitions[name].names if name in definitions else (name,) for name in self.names or ()]
        known = self.names is not None and None not in inner
        names = tuple(dict.fromkeys(name for some in inner for name in some or ())) if known else None
        return Formula(self.label, partial(_with_definitions, self.function, definitions), names)

    def reads(self, example: Mapping[str, Any]) -> tuple[str, ...]:
        """The names that it reads, found for a function by running it on the `example` values."""
        if self.names is not None:
            return self.names
        values, read = _arrays(example), []

        def watched(name: str) -> Array:
            read.append(name)
            return values[name]

        with _ignoring_errors():
            self._run(_OnDemand(values, watched))
        return tuple(dict.fromkeys(read))

    def value(self, values: Mapping[str, Any]) -> float:
        """The number for one trial's `values`; NaN if they lack something or it has no finite value."""
        number = math.nan
        with _ignoring_errors():
            number = float(self._run(_arrays(values)))
        return number if math.isfinite(number) else math.nan

    def sweep(self, values: Mapping[str, Any], varied: Mapping[str, Array]) -> Array:
        """The numbers (m,) for one trial's `values` with each row of the (m,) `varied` ones; or NaN."""
        count = len(next(iter(varied.values())))
        stack = {name: np.broadcast_to(each, (count, *each.shape)) for name, each in _arrays(values).items()}
        numbers = np.full(count, math.nan)
        with _ignoring_errors():
            numbers[:] = self._run({**stack, **varied})
        return numbers

    def check(self, example: Mapping[str, Any], space: Space) -> None:
        """Refuse a formula that does not give one number for one trial's values, or that mixes trials."""
        try:
            names = self.reads(example)
            if missing := [name for name in names if name not in example]:
                raise InvalidInput(
                    f"{self.label} reads {missing[0]!r}, which is neither an outcome nor a parameter. "
                    + did_you_mean(missing[0], example)
                )
            values = _arrays({name: example[name] for name in names})
            single = self._run(values)
        except (NextbestError, MemoryError):
            raise
        except Exception as error:
            raise InvalidInput(f"{self.label} failed with {type(error).__name__}: {error}") from error
        if single.shape:
            raise InvalidInput(
                f"{self.label} gives shape {single.shape} for one result, not one number. "
                "Reduce a vector outcome over its own axes, as in of=lambda o: o['y'].sum(axis=-1)."
            )
        if self.line is None and names:
            self._check_axes(values, space)

    def _check_axes(self, values: Mapping[str, Array], space: Space) -> None:
        """Compare a (2, 3) stack of slightly different results with the same results one at a time."""
        nudges = 0.01 * np.arange(6).reshape(2, 3)
        stacked = {
            name: np.broadcast_to(value, (2, 3))
            if value.dtype == object or (name in space.parameters and space.parameters[name].options)
            else value + np.multiply.outer(nudges, np.where(value == 0, 1.0, value))
            for name, value in values.items()
        }
        try:
            together = self._run(stacked)
            singles = ({name: value[at] for name, value in stacked.items()} for at in np.ndindex(2, 3))
            apart = np.reshape(list(map(self._run, singles)), (2, 3))
        except MemoryError:
            raise
        except Exception as error:
            cause = str(error).strip()
            raise InvalidInput(f"{self.label} failed on a stack of results ({cause}). {_ADVICE}") from error
        if together.shape != (2, 3) or not np.allclose(together, apart, rtol=1e-6, atol=0, equal_nan=True):
            raise InvalidInput(
                f"{self.label} gives shape {together.shape} for a (2, 3) stack of results, "
                f"or other values than for one at a time. {_ADVICE}"
            )

    def _run(self, values: Mapping[str, Any]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.function(values), dtype=float)


@contextmanager
def _ignoring_errors() -> Iterator[None]:
    """Ignore a formula's errors, which `check` reports, so that a history can always be read."""
    try:
        yield
    except MemoryError:
        raise
    except Exception:
        return


def _arrays(values: Mapping[str, Any]) -> dict[str, Array]:
    return {
        name: np.asarray(value, dtype=object if isinstance(value, str) or value is None else float)
        for name, value in values.items()
    }


def _with_definitions(
    function: Callable[[Mapping[str, Any]], Any],
    definitions: Mapping[str, Formula],
    values: Mapping[str, Any],
) -> Any:
    def look_up(name: str) -> Any:
        return definitions[name].function(values) if name in definitions else values[name]

    return function(_OnDemand([*values, *definitions], look_up))


@dataclass(frozen=True, eq=False)
class _OnDemand(Mapping[str, Any]):
    """A mapping that calls `look_up` for each of its `names` that is read."""

    names: Collection[str]
    look_up: Callable[[str], Any]

    def __getitem__(self, name: str) -> Any:
        return self.look_up(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def computed(formula: Formula, readings: Mapping[str, Any], kinds: Mapping[str, Kind]) -> float | Censored:
    """The formula at the limits: itself a limit if the truth lies to one side, and NaN if to either."""
    value = formula.value(limits_only(readings))
    possible = _possible(formula, readings, kinds)
    if possible is None or math.isnan(value):
        return value
    # The rounding of a stack of results may differ from that of one.
    others = possible[~np.isclose(possible, value, rtol=1e-12, atol=0)]
    may_be_more, may_be_less = (others > value).any(), (others < value).any()
    if may_be_more != may_be_less:
        return Above(value) if may_be_more else Below(value)
    return math.nan if len(others) else value


def is_proved(verdict: Formula, readings: Mapping[str, Any], kinds: Mapping[str, Kind]) -> bool:
    """Whether `verdict` is 1, whatever lies beyond the limits."""
    possible = _possible(verdict, readings, kinds)
    return verdict.value(limits_only(readings)) == 1 if possible is None else bool((possible == 1).all())


def _possible(formula: Formula, readings: Mapping[str, Any], kinds: Mapping[str, Kind]) -> Array | None:
    """The formula on a grid over all that the readings leave open; None if it reads no limit."""
    if not any(isinstance(reading, Censored) for reading in readings.values()):
        return None
    values = limits_only(readings)
    names = [name for name in formula.reads(values) if isinstance(readings.get(name), Censored)]
    if not names:
        return None
    if (count := int(PROBES ** (1 / len(names)))) < 2:
        return np.array([math.nan])
    grid = np.meshgrid(*(_probes(readings[name], limits_of(kinds, name), count) for name in names))
    return formula.sweep(values, {name: axis.ravel() for name, axis in zip(names, grid, strict=True)})


def _probes(reading: Censored, limits: tuple[float, float], count: int) -> Array:
    """`count` values, from just beyond the reading's limit to the outcome's bound or else far away."""
    near, far = reading.span(limits)
    if math.isfinite(far):
        return np.linspace(near, far, count)
    distances = (abs(reading.limit) or 1) * np.geomspace(FURTHEST, NEAREST, count - 1)
    return np.append(near, near + reading.sign * distances)
