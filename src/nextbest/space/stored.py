"""The stored form of a space: plain JSON, which every later release reads.

{"parameters": [{"name": "lr", "type": "real", "low": 1e-05, "high": 0.1, "log": true, ...}, ...],
 "constraints": [{"type": "expression", "text": ...}, {"type": "mixture", "names": ..., "total": ...,
                 "at_most": ...}, {"type": "callable", "name": ...}],
 "candidates": null, or {"lr": [0.001, ...], ...} with null where inactive}

"periodic", "zero", "fidelity" and "guess" appear only where they are used, and tuples are lists.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space.coding import Coding
from nextbest.space.constraints import Constraint, Mixture, Predicate, function_name
from nextbest.space.parameters import Categorical, Integer, Molecule, Ordinal, Parameter, Real, stated
from nextbest.support.errors import InvalidInput

_TYPES: dict[str, type[Parameter]] = {
    "real": Real,
    "integer": Integer,
    "ordinal": Ordinal,
    "molecule": Molecule,
    "categorical": Categorical,
}


def named_callables(constraints: Sequence[Constraint]) -> dict[str, Predicate]:
    """By `__name__`. Later ones of the same name, as lambdas are, get "#2", "#3" and so on."""
    named, seen = {}, Counter[str]()
    for function in constraints:
        if callable(function):
            seen[name := function_name(function)] += 1
            named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = function
    return named


def outline(parameters: Mapping[str, Parameter], constraints: Sequence[Constraint]) -> dict[str, Any]:
    """All but the candidates."""
    names = iter(named_callables(constraints))
    return {
        "parameters": [
            {"name": name, "type": _kind(parameter), **_fields(parameter)}
            for name, parameter in parameters.items()
        ],
        "constraints": [
            {"type": "callable", "name": next(names)} if callable(each) else _write_constraint(each)
            for each in constraints
        ],
    }


def read(
    data: Mapping[str, Any], callables: Mapping[str, Predicate]
) -> tuple[dict[str, Parameter], list[Constraint], Any]:
    """The arguments of Space."""
    try:
        parameters = {
            entry["name"]: _TYPES[entry["type"]](**_without(entry, "name", "type"))
            for entry in data["parameters"]
        }
        constraints = [_read_constraint(entry, callables) for entry in data["constraints"]]
        return parameters, constraints, data["candidates"]
    except (KeyError, TypeError, AttributeError) as error:
        raise InvalidInput(
            f"This is not a stored space that this release can read ({error!r}). "
            "It is damaged, or comes from a newer nextbest."
        ) from error


def tupled(value: Any) -> Any:
    """A stored value as it was: JSON holds a tuple as a list."""
    return tuple(map(tupled, value)) if isinstance(value, list) else value


def _kind(parameter: Parameter) -> str:
    return next(name for name, kind in _TYPES.items() if isinstance(parameter, kind))


def _listed(value: Any) -> Any:
    return list(map(_listed, value)) if isinstance(value, tuple) else value


def _fields(record: Parameter | Mixture) -> dict[str, Any]:
    return {name: _listed(value) for name, value in stated(record).items()}


def _without(entry: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}


def _write_constraint(constraint: str | Mixture) -> dict[str, Any]:
    if isinstance(constraint, str):
        return {"type": "expression", "text": constraint}
    return {"type": "mixture", **_fields(constraint)}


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


def table_columns(amounts: Array, coding: Coding) -> dict[str, list[Any]]:
    """The candidates, from their (N, P) amounts."""
    columns = coding.plain(amounts)
    for row, column in np.argwhere(~coding.active(amounts)).tolist():
        columns[coding.names[column]][row] = None
    return columns
