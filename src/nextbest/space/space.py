"""A search space, its feasible regions, and its stored form.

A *point* is a row of floats, one for each parameter in order. For a number or an Ordinal it is the position:
0 at the low end and 1 at the high end, on the log scale if there is one. For a Categorical it holds the index
of the choice, or -1 for one that the space no longer has. An inactive parameter holds any valid value.

The stored form is plain JSON, which every later release reads:

{"parameters": [{"name": "lr", "type": "real", "low": 1e-05, "high": 0.1, "log": true, ...}, ...],
 "constraints": [{"type": "expression", "text": ...}, {"type": "mixture", "names": ..., "total": ...,
                 "at_most": ...}, {"type": "callable", "name": ...}],
 "candidates": null, or {"lr": [0.001, ...], ...} with null where inactive}

"periodic", "zero", "fidelity" and "guess" appear only where they are used, and tuples are lists.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from nextbest.numerics.arrays import CHUNK_ENTRIES, Array, Rng, Seed, in_chunks
from nextbest.space.box import Box, repaired
from nextbest.space.candidates import CandidateTable
from nextbest.space.coding import Coding, clip
from nextbest.space.constraints import Constraint, Mixture, Predicate, Rules, function_name
from nextbest.space.features import SAME_POINT, Features
from nextbest.space.moves import neighbours
from nextbest.space.parameters import TYPES, Parameter
from nextbest.space.sampling import Sampler, list_points
from nextbest.support.errors import InvalidInput, NoFeasiblePoint
from nextbest.support.scalars import checked_count, ordered, shown

MAX_PARAMETERS = 1_000
# Regions hold what their first sample worked out, so those of recent contexts are kept.
KEPT_CONTEXTS = 8


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Space:
    """Named parameters, the constraints on them, and perhaps a table of the only `candidates`.

    A constraint is an expression such as "a + b <= 1", a Mixture, or a function from one mapping to a bool.
    """

    parameters: Mapping[str, Parameter]
    constraints: tuple[Constraint, ...]
    coding: Coding
    rules: Rules
    table: CandidateTable | None

    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        constraints: Iterable[Constraint] | Constraint = (),
        candidates: Any = None,
    ) -> None:
        coding = Coding(MappingProxyType(_checked(parameters)))
        if isinstance(constraints, str | Mixture) or callable(constraints):
            constraints = [constraints]
        listed = ordered(constraints, "constraints")
        vars(self).update(
            parameters=coding.parameters,
            constraints=listed,
            coding=coding,
            rules=Rules(listed, coding),
            table=None if candidates is None else CandidateTable(candidates, coding),
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.coding.names

    @property
    def dimension(self) -> int:
        return len(self.names)

    @cached_property
    def guess(self) -> Mapping[str, Any]:
        """The guessed values, by name, of those parameters that have one."""
        guessed = {name: each.guess for name, each in self.parameters.items() if each.has_guess}
        return MappingProxyType(guessed)

    @cached_property
    def full_fidelity(self) -> dict[str, Any]:
        """The highest value of each parameter that is a fidelity, by name."""
        names = [name for name, each in self.parameters.items() if each.fidelity]
        top = self.coding.plain(self.coding.axes.top[None]) if names else {}
        return {name: top[name][0] for name in names}

    @cached_property
    def candidates(self) -> Mapping[str, Array] | None:
        """The columns of the table's distinct rows that fit the parameters, as in `columns`."""
        return None if self.table is None else MappingProxyType(self._columns(self.table.amounts, self.names))

    @property
    def callables(self) -> dict[str, Predicate]:
        """The constraints that are functions, under the names that `to_json` records."""
        named, seen = {}, Counter[str]()
        for function in self.constraints:
            if callable(function):
                seen[name := function_name(function)] += 1
                # Later functions of the same name, as lambdas are, get "#2", "#3" and so on.
                named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = function
        return named

    @cached_property
    def features(self) -> Features:
        return Features(self.coding)

    def check(self, params: Mapping[str, Any], *, partial: bool = False) -> dict[str, Any]:
        """One setting as plain values in order, without inactive ones. If `partial`, any may be missing.

        Bounds, steps and constraints limit suggestions, not history, so they are not checked.
        """
        if not isinstance(params, Mapping):
            raise InvalidInput(f"A setting must be a dict from names to values, not {shown(params)}.")
        coding, labels = self.coding, self._labels
        if not params.keys() <= coding.index.keys():
            for name in params:
                coding.column(name, "The setting")
        if len(params) == self.dimension and not coding.conditions:
            return {name: each.admit(params[name], labels[name]) for name, each in self.parameters.items()}
        values: dict[str, Any] = {}
        undecided: set[str] = set()
        for name in coding.order:
            condition = coding.conditions.get(name)
            if condition and undecided.isdisjoint(condition.names) and not coding.holds(condition, values):
                continue
            if name in params:
                values[name] = self.parameters[name].admit(params[name], labels[name])
            elif partial:
                undecided.add(name)
            else:
                reason = f", which is active because {condition.text}" if condition else ""
                raise InvalidInput(f"The setting has no value for {shown(name)}{reason}. Give one.")
        return {name: values[name] for name in self.names if name in values}

    def encode(self, rows: Sequence[Mapping[str, Any]]) -> Array:
        """(m, P) points of settings that passed `check`, in this space or an earlier version of it."""
        return self.coding.axes.points(self.coding.amounts(rows))

    def decode(self, point: Array) -> dict[str, Any]:
        """The setting at a (P,) point: plain values, within bounds and on their steps."""
        return self._whole.decode(point)

    def columns(self, points: Array, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Values of (..., P) points, each (...,), neither clipped nor rounded. NaN or None if inactive."""
        return self._columns(self.coding.axes.tidy(points), self.names if names is None else names)

    def sample(self, count: int, *, seed: Seed = None) -> list[dict[str, Any]]:
        """`count` feasible settings at random; fewer if it has few candidates, or they are hard to find."""
        points = self._whole.sample(checked_count("count", count), np.random.default_rng(seed))
        return [self.decode(point) for point in points]

    def region(self, fixed: Mapping[str, Any] | None = None) -> "Region":
        """The feasible points that have the `fixed` values, which may be out of bounds or off the step."""
        if fixed is None or not (fixed := self.check(fixed, partial=True)):
            return self._whole
        key, kept = repr(fixed), self._contexts
        region = kept.pop(key, None) or self._holding(fixed)
        kept[key] = region
        for stale in list(kept)[:-KEPT_CONTEXTS]:
            kept.pop(stale, None)
        return region

    def to_json(self) -> dict[str, Any]:
        """Plain data. Functions are recorded by name only."""
        return {**_outline(self), "candidates": self.table and self.table.to_json()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any], callables: Mapping[str, Predicate] | None = None) -> "Space":
        try:
            parameters = {
                entry["name"]: TYPES[entry["type"]](**_without(entry, "name", "type"))
                for entry in data["parameters"]
            }
            constraints = [_read_constraint(entry, callables or {}) for entry in data["constraints"]]
            candidates = data["candidates"]
        except (KeyError, TypeError, AttributeError) as error:
            raise InvalidInput(
                f"This is not a stored space that this release can read ({error!r}). "
                "It is damaged, or comes from a newer nextbest."
            ) from error
        return cls(parameters, constraints, candidates)

    def __eq__(self, other: object) -> bool:
        """Whether both are stored alike; so functions count by name, and True is not 1."""
        if not isinstance(other, Space) or repr(_outline(self)) != repr(_outline(other)):
            return False
        if self.table and other.table:
            return np.array_equal(self.table.amounts, other.table.amounts)
        return self.table is other.table

    def __hash__(self) -> int:
        return hash(self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return Space.from_json, (self.to_json(), self.callables)

    def __repr__(self) -> str:
        constraints = f", constraints=[{', '.join(self.rules.labels)}]" if self.constraints else ""
        candidates = f", candidates=<{len(self.table.points):,} rows>" if self.table else ""
        return f"Space({dict(self.parameters)}{constraints}{candidates})"

    @cached_property
    def _whole(self) -> "Region":
        return self._holding({})

    def _holding(self, fixed: Mapping[str, Any]) -> "Region":
        axes = self.coding.axes
        held, amounts = np.array([name in fixed for name in self.names]), self.coding.amounts([fixed])[0]
        least, most = np.where(held, amounts, axes.low), np.where(held, amounts, axes.top)
        bounds = axes.points(least), axes.points(most), least, most
        return Region(self.coding, self.rules, self.table, MappingProxyType(fixed), *bounds, self)

    @cached_property
    def _labels(self) -> dict[str, str]:
        """The names as messages quote them, which takes longer to work out than a value takes to check."""
        return {name: shown(name) for name in self.names}

    @cached_property
    def _contexts(self) -> dict[str, "Region"]:
        return {}

    def _columns(self, amounts: Array, names: Iterable[str]) -> dict[str, Array]:
        columns = self.coding.values(amounts, names)
        if conditional := [name for name in columns if name in self.coding.conditions]:
            active = self.coding.active(amounts)
            for name in conditional:
                blank = np.array(None, dtype=columns[name].dtype)
                columns[name] = np.where(active[..., self.coding.index[name]], columns[name], blank)
        return columns


@dataclass(frozen=True, eq=False)
class Region(Box):
    """The feasible points of a `space`, in which some parameters may be `fixed` or have narrower bounds."""

    space: Space = field(repr=False)

    def sample(self, count: int, rng: Rng) -> Array:
        """(at most count, P) feasible points, spread evenly. Raises NoFeasiblePoint if it finds none."""
        if (table := self.table) is None:
            return self.sampler.sample(count, rng)
        rows: Array = rng.choice(self._rows, min(count, len(self._rows)), replace=False)
        return table.points[rows]

    def repair(self, points: Array, anchors: Array | None = None) -> tuple[Array, Array]:
        """Feasible points near the (m, P) given, and (m,) bool for where that succeeded.

        Where it does not, a point retreats towards its anchor, (m, P), which must be feasible.
        """
        if self.table is None:
            return repaired(self, points, anchors)
        rows = self.table.find(points)
        if (strays := ~np.isin(rows, self._rows)).any():
            inside = clip(points[strays], self.low, self.high)
            rows[strays] = self.table.nearest(inside, self._rows, self.space.features)
        return self.table.points[rows], np.ones(len(points), dtype=bool)

    def allows(self, points: Array) -> Array:
        """(m,) whether each could be suggested as it is. A told point may lie off the steps or the table."""
        repaired, feasible = self.repair(points)
        moved = np.abs(self.space.features(repaired) - self.space.features(points)).max(axis=1, initial=0)
        return np.asarray(feasible & (moved < SAME_POINT))

    def neighbours(self, points: Array, rng: Rng) -> Array:
        """(r, k, P) discrete moves from (r, P) points, yet to be repaired. k is at most 104, and may be 0."""
        return neighbours(self, points, rng)

    def listing(self, limit: int) -> Array | None:
        """(N, P) every feasible point of a table, or of a finite region of at most `limit`; else None."""
        table = self.table
        key = limit if table is None else 0
        if key not in self._listings:
            if table is None:
                listed = list_points(self, limit)
            else:
                listed = table.points if len(self._rows) == len(table.points) else table.points[self._rows]
            if listed is not None:
                if not len(listed):
                    raise self.sampler.failure()
                listed.flags.writeable = False
            self._listings[key] = listed
        return self._listings[key]

    @cached_property
    def most_choices(self) -> int:
        """Those of the largest category. Moves find no way through one, so it is best listed."""
        axes = self.coding.axes
        return int((axes.top * axes.categorical).max()) + 1

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self)

    @cached_property
    def _listings(self) -> dict[int, Array | None]:
        return {}

    @cached_property
    def _rows(self) -> Array:
        """The numbers of the table's rows that lie in the region."""
        table, width = self.table, len(self.low)
        assert table is not None
        if not len(rows := table.rows_within(self.least, self.most)):
            raise NoFeasiblePoint(f"No row of candidates has {dict(self.fixed) or 'values in this box'}.")
        if not self.rules:
            return rows
        hold = in_chunks(lambda some: self.rules.hold(table.amounts[some]), rows, width)
        if not hold.any():
            raise self.no_feasible_point(table.amounts[rows[: CHUNK_ENTRIES // width]])
        return rows[hold]


def _checked(parameters: object) -> dict[str, Parameter]:
    if not isinstance(parameters, Mapping) or not parameters:
        raise InvalidInput(
            f"A space needs a mapping from names to parameters, such as {{'x': Real(0, 1)}}, "
            f"not {shown(parameters)}."
        )
    if len(parameters) > MAX_PARAMETERS:
        raise InvalidInput(f"There are {len(parameters):,} parameters; the limit is {MAX_PARAMETERS:,}.")
    for name, parameter in parameters.items():
        if not isinstance(name, str):
            raise InvalidInput(f"The name of a parameter must be text, not {shown(name)}.")
        if not isinstance(parameter, Parameter):
            raise InvalidInput(
                f"{shown(name)} is {shown(parameter)}, which is not a parameter. "
                "Use nextbest's Real(low, high), Integer(low, high), Ordinal([...]) or Categorical([...])."
            )
    return {str(name): parameter for name, parameter in parameters.items()}


def _outline(space: Space) -> dict[str, Any]:
    """The stored form, but for the candidates."""
    parameters = [{"name": name, **parameter.to_json()} for name, parameter in space.parameters.items()]
    constraints: list[dict[str, Any]] = []
    function_names = iter(space.callables)
    for each in space.constraints:
        if isinstance(each, str):
            constraints.append({"type": "expression", "text": each})
        elif isinstance(each, Mixture):
            constraints.append({"type": "mixture", **vars(each), "names": list(each.names)})
        else:
            constraints.append({"type": "callable", "name": next(function_names)})
    return {"parameters": parameters, "constraints": constraints}


def _without(entry: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}


def _read_constraint(entry: Mapping[str, Any], callables: Mapping[str, Predicate]) -> Constraint:
    match entry["type"]:
        case "expression":
            return str(entry["text"])
        case "mixture":
            return Mixture(**_without(entry, "type"))
        case "callable" if entry["name"] in callables:
            return callables[entry["name"]]
        case "callable":
            name = entry["name"]
            raise InvalidInput(
                f"The space has a constraint that is the function {name!r}, and functions are not stored. "
                f"Pass it again: callables={{{name!r}: ...}}."
            )
    raise KeyError(entry["type"])
