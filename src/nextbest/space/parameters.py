"""The kinds of parameter.

Inside the package a value is held as a float, its *amount*: the number itself for Real and Integer,
and the index of the choice for Ordinal and Categorical.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from enum import Enum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.descriptors import read_descriptors
from nextbest.space.expression import Expression
from nextbest.space.molecules import Structures, structures_of
from nextbest.space.scalars import MAX_ITEMS, Choice, choice, finite, is_number, ordered, shown, whole
from nextbest.support.errors import InvalidInput, did_you_mean

# Finer steps than this share of the bounds cannot be told apart in floating point.
FINEST_STEP = 2.0**-53

# A value this many ranges beyond the bounds is an instrument's code for overflow, and would overflow a model.
FARTHEST = 1e30

# A guess this many steps from a level is on it.
GUESS_ON_STEP = 1e-6

# Choices that have descriptors need no column each in a model, so there can be this many.
MOST_DESCRIBED = 1_000_000

RETIRED = -1


class _Guess(Enum):
    """None can be a choice, so it cannot stand for the lack of a guess."""

    NONE = "no guess"

    def __repr__(self) -> str:
        return "..."


def _store(parameter: "Parameter", **checked: Any) -> None:
    if parameter.when is not None:
        Expression(parameter.when)
    if not isinstance(parameter.fidelity, bool):
        raise InvalidInput(f"fidelity must be True or False, not {shown(parameter.fidelity)}.")
    if parameter.fidelity and (parameter.when or getattr(parameter, "periodic", False)):
        raise InvalidInput(
            "A fidelity has a highest value in every trial, so it takes no when= or periodic=."
        )
    vars(parameter).update(checked)


# These fields are neither stored nor shown unless they are used.
_UNUSED = {"periodic": False, "zero": False, "fidelity": False, "guess": _Guess.NONE}
_UNSHOWN = ("descriptors", "smiles")


def stated(record: Any) -> dict[str, Any]:
    """The fields of a dataclass, without those that may go unsaid."""
    values = {each.name: getattr(record, each.name) for each in fields(record)}
    return {name: value for name, value in values.items() if value is not _UNUSED.get(name, MISSING)}


class _Stated:
    def __repr__(self) -> str:
        parts = (f"{name}={value!r}" for name, value in stated(self).items() if name not in _UNSHOWN)
        return f"{type(self).__name__}({', '.join(parts)})"


class Range(_Stated):
    """What Real and Integer share."""

    low: float
    high: float
    log: bool
    step: float | None
    guess: Any
    periodic = zero = fidelity = False

    def admit(self, value: object, what: str) -> float:
        raise NotImplementedError

    def _check_range(self) -> None:
        for name in ("log", "periodic", "zero"):
            if not isinstance(switch := getattr(self, name), bool):
                raise InvalidInput(f"{name} must be True or False, not {shown(switch)}.")
        if self.low >= self.high:
            raise InvalidInput(
                f"low ({self.low}) must be below high ({self.high}). "
                "For a single value, use Ordinal([value]) or ask(fixed=...)."
            )
        if self.log and self.low <= 0:
            raise InvalidInput(
                f"low ({self.low}) must be above 0 on a log scale. Raise it, or drop log=True. "
                "A Real with zero=True has exactly 0 as well as its range."
            )
        width = finite(self.high - self.low, "The distance from low to high")
        if self.log and math.log(self.low) == math.log(self.high):
            raise InvalidInput(f"{self.low} and {self.high} have the same logarithm. Drop log=True.")
        if self.step is None:
            return
        if not 0 < self.step <= width * (1 + 1e-9):
            raise InvalidInput(f"step ({self.step}) must be above 0 and at most high - low ({width}).")
        if self.step < FINEST_STEP * max(-self.low, self.high):
            raise InvalidInput(f"step ({self.step}) is too fine for floating point. Leave it out.")

    def _check_guess(self) -> None:
        if self.guess is None or self.guess is _Guess.NONE:
            vars(self)["guess"] = _Guess.NONE
            return
        vars(self)["guess"] = guess = self.admit(self.guess, "guess")
        if not (self.low <= guess <= self.high or (self.zero and guess == 0)):
            raise InvalidInput(f"guess ({guess}) must lie from low ({self.low}) to high ({self.high}).")
        if self.step and abs(math.remainder(guess - self.low, self.step)) > GUESS_ON_STEP * self.step:
            raise InvalidInput(f"guess ({guess}) must be low ({self.low}) plus whole steps of {self.step}.")

    def on_scale(self, value: float) -> bool:
        """Whether the scale has a place for `value`, within the bounds or not."""
        return not self.log or value > 0 or (self.zero and value == 0)

    def _check_sign(self, value: float, what: str) -> None:
        if not self.on_scale(value):
            least = "at least" if self.zero else "above"
            raise InvalidInput(f"{what} is on a log scale, so it must be {least} 0, not {value}.")

    def amounts(self, cells: list[Any]) -> Array:
        """NaN for what is not a number."""
        if not set(map(type, cells)) <= {float, int}:
            cells = [cell if is_number(cell) else math.nan for cell in cells]
        return np.array(cells, dtype=float)

    def column(self, amounts: Array) -> Array:
        return amounts


@dataclass(frozen=True, repr=False)
class Real(Range):
    """A number from `low` to `high`, both included.

    - `log`: search it on a logarithmic scale. With `zero`, exactly 0 is allowed too.
    - `step`: allow only low, low + step, and so on.
    - `periodic`: join the ends of the range, as for an angle.
    - `fidelity`: the highest value is the real experiment, and lower ones are cheaper versions of it.
    - `when`: an expression of other parameters. This parameter exists only where it holds.
    - `guess`: the value to try first.
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    periodic: bool = False
    zero: bool = False
    fidelity: bool = False
    when: str | None = None
    guess: Any = _Guess.NONE

    def __post_init__(self) -> None:
        step = None if self.step is None else finite(self.step, "step")
        _store(self, low=finite(self.low, "low"), high=finite(self.high, "high"), step=step)
        self._check_range()
        if self.periodic and self.log:
            raise InvalidInput("A periodic parameter cannot be on a log scale. Drop one of the two.")
        if self.zero and not self.log:
            raise InvalidInput("zero=True adds 0 to a log scale. Add log=True, or let low be 0.")
        if self.zero and step is not None:
            raise InvalidInput(
                "zero=True cannot have a step. Drop it, or list the values: Ordinal([0, ...])."
            )
        self._check_guess()

    def admit(self, value: object, what: str) -> float:
        number = finite(value, what)
        self._check_sign(number, what)
        if not self.log and abs(number - self.low) > FARTHEST * (self.high - self.low):
            raise InvalidInput(f"{what} is {number}, too far from {self} to be modelled. Check the value.")
        return number

    def plain(self, amounts: Array) -> list[Any]:
        return list(amounts.tolist())


@dataclass(frozen=True, repr=False)
class Integer(Range):
    """A whole number from `low` to `high`, both included. The keywords are as for `Real`."""

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int = 1
    fidelity: bool = False
    when: str | None = None
    guess: Any = _Guess.NONE

    def __post_init__(self) -> None:
        _store(self, **{name: whole(getattr(self, name), name) for name in ("low", "high", "step")})
        self._check_range()
        self._check_guess()

    def admit(self, value: object, what: str) -> int:
        number = whole(value, what)
        self._check_sign(number, what)
        return number

    def plain(self, amounts: Array) -> list[Any]:
        return list(np.rint(amounts).astype(np.int64).tolist())


def _key(value: object) -> tuple[bool, object]:
    """Python holds True equal to 1, but they are different choices."""
    if isinstance(value, tuple | list):
        return False, tuple(map(_key, value))
    return isinstance(value, bool | np.bool_), value


def _options(given: object, what: str, most: int = MAX_ITEMS) -> tuple[Choice, ...]:
    items = ordered(given, f"The {what}", most)
    if not items:
        raise InvalidInput(f"The list of {what} is empty. Give at least one.")
    options = tuple(choice(item, f"Each of the {what}") for item in items)
    seen = set()
    for option in options:
        if _key(option) in seen:
            raise InvalidInput(f"{shown(option)} is among the {what} twice. Keep one.")
        seen.add(_key(option))
    return options


class Options(_Stated):
    """What Ordinal and Categorical share."""

    guess: Any
    fidelity = False

    def _check_guess(self) -> None:
        lacking = self.guess is _Guess.NONE or (self.guess is None and None not in self.options)
        vars(self)["guess"] = _Guess.NONE if lacking else self.admit(self.guess, "guess")

    @property
    def options(self) -> Sequence[Choice]:
        raise NotImplementedError

    @cached_property
    def is_numeric(self) -> bool:
        return all(map(is_number, self.options))

    @cached_property
    def _indices(self) -> dict[tuple[bool, object], int]:
        return {_key(option): index for index, option in enumerate(self.options)}

    @cached_property
    def _column(self) -> Array:
        """The options, and last a blank for a retired one."""
        return np.array([*self.options, None], dtype=float if self.is_numeric else object)

    def admit(self, value: object, what: str) -> Choice:
        index = self._indices.get(_key(choice(value, what)))
        if index is None:
            raise InvalidInput(
                f"{what} cannot be {shown(value)}, which is not one of its choices. "
                f"{did_you_mean(value, self.options)}"
            )
        return self.options[index]

    def amounts(self, cells: list[Any]) -> Array:
        """NaN for what is not an option."""
        return np.array([self._indices.get(_key(cell), math.nan) for cell in cells], dtype=float)

    def column(self, amounts: Array) -> Array:
        indices = np.clip(np.rint(amounts), RETIRED, len(self.options) - 1).astype(int)
        return np.asarray(self._column[indices[..., None]][..., 0])  # a single tuple stays inside its array

    def plain(self, amounts: Array) -> list[Any]:
        options = self.options
        return [options[index] for index in amounts.astype(int).tolist()]


@dataclass(frozen=True, repr=False)
class Ordinal(Options):
    """A parameter that is one of `values`, which are taken to be evenly spaced in the order given.

    The keywords are as for `Real`.
    """

    values: Sequence[Choice]
    _: KW_ONLY
    fidelity: bool = False
    when: str | None = None
    guess: Any = _Guess.NONE

    def __post_init__(self) -> None:
        _store(self, values=_options(self.values, "values"))
        self._check_guess()

    @property
    def options(self) -> Sequence[Choice]:
        return self.values

    def amounts(self, cells: list[Any]) -> Array:
        """A number that is not among sorted values lies between their ranks, or up to one rank beyond."""
        amounts = super().amounts(cells)
        if self._is_sorted and len(strays := np.flatnonzero(np.isnan(amounts))):
            numbers = [cells[row] if is_number(cells[row]) else math.nan for row in strays]
            ranks, values = self._ruler
            rising = np.argsort(values)
            amounts[strays] = np.interp(np.array(numbers, dtype=float), values[rising], ranks[rising])
        return amounts

    def column(self, amounts: Array) -> Array:
        """Numbers are interpolated between ranks, so that they have a slope."""
        if self._is_sorted:
            return np.asarray(np.interp(amounts, *self._ruler))
        return super().column(np.maximum(amounts, 0))

    @cached_property
    def _is_sorted(self) -> bool:
        return self.is_numeric and len(set(np.sign(np.diff(self._column[:-1])))) == 1

    @cached_property
    def _ruler(self) -> tuple[Array, Array]:
        """Ranks and their values, continued by one at each end."""
        values = np.pad(self._column[:-1], 1, mode="reflect", reflect_type="odd")
        return np.arange(-1.0, len(values) - 1), values


@dataclass(frozen=True, repr=False)
class Categorical(Options):
    """A parameter that is one of `choices`, which have no order.

    `descriptors` is a row of numbers for each choice, which tells the model which choices are alike. `when`
    and `guess` are as for `Real`.
    """

    choices: Sequence[Choice]
    _: KW_ONLY
    descriptors: Any = None
    when: str | None = None
    guess: Any = _Guess.NONE

    def __post_init__(self) -> None:
        is_described = self.descriptors is not None or isinstance(self, Molecule)
        _store(self, choices=_options(self.choices, "choices", MOST_DESCRIBED if is_described else MAX_ITEMS))
        if self.descriptors is not None:
            _store(self, descriptors=read_descriptors(self.descriptors, self.choices))
        self._check_guess()

    @property
    def options(self) -> Sequence[Choice]:
        return self.choices


@dataclass(frozen=True, repr=False)
class Molecule(Categorical):
    """One of `choices`, which are SMILES strings or a dict from names to those. It needs the `chem` extra.

    The model learns how far molecules that look alike behave alike. `descriptors` of your own may be added.
    `smiles` holds the structure of each choice, if the choices are names.
    """

    choices: Any
    _: KW_ONLY
    smiles: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.choices, Mapping):
            _store(self, choices=list(self.choices), smiles=list(self.choices.values()))
        super().__post_init__()
        if self.smiles is not None:
            _store(
                self,
                smiles=tuple(
                    choice(each, "A SMILES string") for each in ordered(self.smiles, "smiles", MOST_DESCRIBED)
                ),
            )
        if len(self.structures.physical) != len(self.choices):
            raise InvalidInput(f"smiles must hold a string for each of the {len(self.choices)} choices.")

    @cached_property
    def structures(self) -> Structures:
        """The fingerprints and descriptors of the choices."""
        return structures_of(self.choices if self.smiles is None else self.smiles)

    def smiles_of(self, choice: Choice) -> str | None:
        """The structure of a choice, or None if it is no longer among the choices."""
        index = self._indices.get(_key(choice))
        return None if index is None else (self.smiles or self.choices)[index]


Parameter: TypeAlias = Real | Integer | Ordinal | Categorical
