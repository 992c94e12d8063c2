"""The types of parameter. All that differs between types is a member of `Parameter`.

Inside the package a value is held as a float, its *amount*: the number itself for Real and Integer,
and the index of the choice for Ordinal and Categorical.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from enum import Enum
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.expression import Expression
from nextbest.space.molecules import Structures, structures_of
from nextbest.space.tables import read_descriptors
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.support.formatting import format_list, format_value
from nextbest.support.scalars import (
    MAX_ITEMS,
    Choice,
    choice,
    finite,
    is_number,
    listed,
    ordered,
    shown,
    whole,
)

# Finer steps than this share of the bounds cannot be told apart in floating point.
FINEST_STEP = 2.0**-53

# A value this many ranges beyond the bounds is an instrument's code for overflow, and would overflow a model.
FARTHEST = 1e30

# A guess this many steps from a level is on it.
GUESS_ON_STEP = 1e-6

# Choices that have descriptors need no column each in a model, so there can be this many.
MOST_DESCRIBED = 1_000_000

# A description lists at most this many choices.
MOST_LISTED = 25

# The amount of a choice that the parameter no longer has.
RETIRED = -1


class _Guess(Enum):
    """None can be a choice, so it cannot stand for the lack of a guess."""

    NONE = "no guess"

    def __repr__(self) -> str:
        return "..."


# With these values, a field is neither stored nor shown.
_UNUSED = {"periodic": False, "zero": False, "fidelity": False, "guess": _Guess.NONE}
# These fields are too long to show.
_UNSHOWN = ("descriptors", "smiles")


class Parameter:
    """What a type of parameter supplies. Each type is a frozen dataclass, and is listed in `TYPES`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    # Its name in a stored space.
    type_name: ClassVar[str]
    # Whether its amounts are whole numbers.
    is_whole: ClassVar[bool] = True
    # Whether its values have an order.
    is_ordered: ClassVar[bool] = True

    when: str | None
    guess: Any
    step: float | None = None
    descriptors: Any = None
    log = periodic = zero = fidelity = False

    @property
    def options(self) -> Sequence[Choice]:
        """Its values, if it is a list of them. A range has none."""
        return ()

    @cached_property
    def is_numeric(self) -> bool:
        """Whether all of its values are numbers."""
        return all(map(is_number, self.options))

    @property
    def has_guess(self) -> bool:
        return self.guess is not _Guess.NONE

    @property
    def bounds(self) -> tuple[float, float]:
        """The amounts at the two ends of its range, or of its list."""
        raise NotImplementedError

    def admit(self, value: object, what: str) -> Any:
        """A user's value as a plain one, or else an error that calls it `what`. Bounds are not checked."""
        raise NotImplementedError

    def exact_amounts(self, cells: list[Any]) -> Array:
        """(m,) the amount of each cell, or NaN if the cell is not a value of this type."""
        raise NotImplementedError

    def amounts(self, cells: list[Any]) -> Array:
        """As `exact_amounts`, but a value that lies between its own may get an amount between theirs."""
        return self.exact_amounts(cells)

    def column(self, amounts: Array) -> Array:
        """An array of the values at any `amounts`, for expressions to compute with."""
        raise NotImplementedError

    def plain(self, amounts: Array) -> list[Any]:
        """The plain Python values of (m,) `amounts` that are on their steps."""
        raise NotImplementedError

    def describe(self) -> str:
        """Its values in words."""
        raise NotImplementedError

    def descriptor_table(self) -> Array | None:
        """(options, k) the numbers that describe its options, before any reduction, if it has such."""
        return None if self.descriptors is None else np.array(self.descriptors)

    def embeddings(self) -> list[Array]:
        """Tables (options, few), besides any descriptors, in which similar options lie close together."""
        return []

    def smiles_of(self, choice: Choice) -> str | None:
        """The structure of a value, if that is a molecule."""
        return None

    def on_scale(self, value: Any) -> bool:
        """Whether a model can place `value`, within the bounds or not. A list can place a retired value."""
        return True

    def excess(self, value: Any) -> float:
        """How far a value that is `on_scale` lies outside the bounds, as a share of the range."""
        return 0.0

    def to_json(self) -> dict[str, Any]:
        return {"type": self.type_name, **{name: listed(value) for name, value in self._stated().items()}}

    def __repr__(self) -> str:
        parts = (f"{name}={value!r}" for name, value in self._stated().items() if name not in _UNSHOWN)
        return f"{type(self).__name__}({', '.join(parts)})"

    def _stated(self) -> dict[str, Any]:
        """Its fields, without those that are unused."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        unused = [name for name, default in _UNUSED.items() if values.get(name) is default]
        return {name: value for name, value in values.items() if name not in unused}

    def _store(self, **checked: Any) -> None:
        """Check the keywords that all types have, and put the `checked` values in the frozen fields."""
        if self.when is not None:
            Expression(self.when)
        for name in ("log", "periodic", "zero", "fidelity"):
            if not isinstance(switch := getattr(self, name), bool):
                raise InvalidInput(f"{name} must be True or False, not {shown(switch)}.")
        if self.fidelity and (self.when or self.periodic):
            raise InvalidInput(
                "A fidelity has a highest value in every trial, so it takes no when= or periodic=."
            )
        vars(self).update(checked)

    def _check_guess(self) -> None:
        lacking = not self.has_guess or (self.guess is None and None not in self.options)
        vars(self)["guess"] = _Guess.NONE if lacking else self.admit(self.guess, "guess")


class Range(Parameter):
    """What Real and Integer share."""

    low: float
    high: float

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def exact_amounts(self, cells: list[Any]) -> Array:
        if not set(map(type, cells)) <= {float, int}:
            cells = [cell if is_number(cell) else math.nan for cell in cells]
        return np.array(cells, dtype=float)

    def column(self, amounts: Array) -> Array:
        return amounts

    def describe(self) -> str:
        zero = "0, or " if self.zero else ""
        step = f" in steps of {format_value(self.step)}" if self.step else ""
        scale = ", log scale" if self.log else ""
        return f"{zero}{format_value(self.low)} to {format_value(self.high)}{step}{scale}"

    def on_scale(self, value: Any) -> bool:
        return is_number(value) and (not self.log or value > 0 or (self.zero and value == 0))

    def excess(self, value: Any) -> float:
        if self.low <= value <= self.high or self.periodic or (self.zero and value == 0):
            return 0.0
        number, low, high = map(math.log if self.log else float, (value, self.low, self.high))
        return max(low - number, number - high) / (high - low)

    def _check_range(self) -> None:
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
        super()._check_guess()
        if not self.has_guess:
            return
        guess = self.guess
        if not (self.low <= guess <= self.high or (self.zero and guess == 0)):
            raise InvalidInput(f"guess ({guess}) must lie from low ({self.low}) to high ({self.high}).")
        if self.step and abs(math.remainder(guess - self.low, self.step)) > GUESS_ON_STEP * self.step:
            raise InvalidInput(f"guess ({guess}) must be low ({self.low}) plus whole steps of {self.step}.")

    def _check_sign(self, value: float, what: str) -> None:
        if self.log and not self.on_scale(value):
            least = "at least" if self.zero else "above"
            raise InvalidInput(f"{what} is on a log scale, so it must be {least} 0, not {value}.")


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

    type_name = "real"
    is_whole = False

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
        self._store(low=finite(self.low, "low"), high=finite(self.high, "high"), step=step)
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
        if type(value) is float and self.low <= value <= self.high:
            return value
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

    type_name = "integer"

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int = 1
    fidelity: bool = False
    when: str | None = None
    guess: Any = _Guess.NONE

    def __post_init__(self) -> None:
        self._store(**{name: whole(getattr(self, name), name) for name in ("low", "high", "step")})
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


class Options(Parameter):
    """What Ordinal and Categorical share."""

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, len(self.options) - 1

    def describe(self) -> str:
        return format_list([format_value(option) for option in self.options], MOST_LISTED)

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

    def exact_amounts(self, cells: list[Any]) -> Array:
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

    type_name = "ordinal"

    values: Sequence[Choice]
    _: KW_ONLY
    fidelity: bool = False
    when: str | None = None
    guess: Any = _Guess.NONE

    def __post_init__(self) -> None:
        self._store(values=_options(self.values, "values"))
        self._check_guess()

    @property
    def options(self) -> Sequence[Choice]:
        return self.values

    def amounts(self, cells: list[Any]) -> Array:
        """A number that is not among sorted values lies between their ranks, or up to one rank beyond."""
        amounts = self.exact_amounts(cells)
        if self._is_sorted and len(strays := np.flatnonzero(np.isnan(amounts))):
            numbers = [cells[row] if is_number(cells[row]) else math.nan for row in strays]
            ranks, values = self._ranks
            rising = np.argsort(values)
            amounts[strays] = np.interp(np.array(numbers, dtype=float), values[rising], ranks[rising])
        return amounts

    def column(self, amounts: Array) -> Array:
        """Numbers are interpolated between ranks, so that they have a slope."""
        if self._is_sorted:
            return np.asarray(np.interp(amounts, *self._ranks))
        return super().column(np.maximum(amounts, 0))

    @cached_property
    def _is_sorted(self) -> bool:
        return self.is_numeric and len(set(np.sign(np.diff(self._column[:-1])))) == 1

    @cached_property
    def _ranks(self) -> tuple[Array, Array]:
        """Ranks and their values, continued by one at each end."""
        values = np.pad(self._column[:-1], 1, mode="reflect", reflect_type="odd")
        return np.arange(-1.0, len(values) - 1), values


@dataclass(frozen=True, repr=False)
class Categorical(Options):
    """A parameter that is one of `choices`, which have no order.

    `descriptors` is a row of numbers for each choice, which tells the model which choices are alike. `when`
    and `guess` are as for `Real`.
    """

    type_name = "categorical"
    is_ordered = False

    choices: Sequence[Choice]
    _: KW_ONLY
    descriptors: Any = None
    when: str | None = None
    guess: Any = _Guess.NONE

    def __post_init__(self) -> None:
        self._store(choices=_options(self.choices, "choices", self._most_choices()))
        if self.descriptors is not None:
            self._store(descriptors=read_descriptors(self.descriptors, self.choices))
        self._check_guess()

    @property
    def options(self) -> Sequence[Choice]:
        return self.choices

    def _most_choices(self) -> int:
        return MAX_ITEMS if self.descriptors is None else MOST_DESCRIBED


@dataclass(frozen=True, repr=False)
class Molecule(Categorical):
    """One of `choices`, which are SMILES strings or a dict from names to those. It needs the `chem` extra.

    The model learns how far molecules that look alike behave alike. `descriptors` of your own may be added.
    `smiles` holds the structure of each choice, if the choices are names.
    """

    type_name = "molecule"

    choices: Any
    _: KW_ONLY
    smiles: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.choices, Mapping):
            self._store(choices=list(self.choices), smiles=list(self.choices.values()))
        super().__post_init__()
        if self.smiles is not None:
            texts = ordered(self.smiles, "smiles", MOST_DESCRIBED)
            self._store(smiles=tuple(choice(each, "A SMILES string") for each in texts))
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

    def describe(self) -> str:
        return f"molecules: {super().describe()}"

    def descriptor_table(self) -> Array | None:
        return self.structures.fingerprints if self.descriptors is None else super().descriptor_table()

    def embeddings(self) -> list[Array]:
        return [each for each in self.structures.coordinates if each.size] if len(self.choices) > 2 else []

    def _most_choices(self) -> int:
        return MOST_DESCRIBED


TYPES: dict[str, type[Parameter]] = {
    each.type_name: each for each in (Real, Integer, Ordinal, Categorical, Molecule)
}
