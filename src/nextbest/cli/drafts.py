"""A study file for a sheet. It is short, commented, and meant to be edited."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nextbest.history.kinds import Bounded, Kind
from nextbest.sheets import Layout
from nextbest.sheets.cells import Column, as_text
from nextbest.sheets.guessing import Guess, Survey
from nextbest.sheets.roles import ID
from nextbest.space import Molecule, Parameter

# More columns of text than this would crowd the tables of results.
MOST_DETAILS = 4


def draft(sheet: Survey, guess: Guess, layout: Layout, path: Path, declared: Mapping[str, list[str]]) -> str:
    """The text of a study file at `path`. `declared` has the names for keys such as `maximize`."""
    source = _seen_from(path.parent, sheet.tables[0].grid.path).as_posix()
    is_list, run_name = sheet.listing.is_input, _run_name(sheet)
    settings = {
        "sheet": source,
        "candidates": is_list and source,
        "worksheet": _one_or_more([name for each in sheet.tables if (name := each.grid.worksheet)]),
        "encoding": layout.encoding,
        "decimal": layout.decimal,
        "run_name": run_name and run_name.name,
        "details": _one_or_more(_details(sheet, declared.get("block", []))),
        **{key: _one_or_more(names) for key, names in declared.items()},
    }
    parameters = {name: _keys(parameter) for name, parameter in guess.parameters.items()}
    for column in sheet.inputs if is_list else ():
        keys, descriptors = (
            parameters[column.name],
            [each.name for each in sheet.about(column) if each.is_numeric],
        )
        if not isinstance(keys.get("choices"), Mapping):  # The list supplies the values, and may grow.
            keys = {key: keys.get(key) for key in ("molecule", "when")}
        parameters[column.name] = keys | {"descriptors": descriptors or None}
    lines = [
        "# In the sheet, a row with no result is a candidate, and 'failed' is an experiment that failed."
        if is_list
        else "# In the sheet, a blank result is a pending experiment and 'failed' is one that failed.",
        *(f"{key} = {_value(value)}" for key, value in settings.items() if value),
        "",
        '# constraints = ["a + `b /mL` <= 10"]      # on the parameters; odd names go in backticks',
        '# outcome_constraints = ["impurity <= 2"]  # on other measured columns',
        "# tolerances = { temp = 3 }                # how far a setting may be off in use",
        "# worthwhile = 2                           # the least gain that is worth more runs",
        *_outcomes(guess.kinds),
        "",
        "# Ranges are those in the sheet: widen them to explore further.",
        "# If only some values can be set, write { levels = [10, 20, 50] }.",
        "[parameters]",
        *(f"{_key(name)} = {_value(keys)}" for name, keys in parameters.items()),
    ]
    if guess.mixture:
        lines += [
            "",
            "# These add up to the same total in every row.",
            "[[mixtures]]",
            f"parts = {_value(guess.mixture.names)}",
            f"total = {_value(guess.mixture.total)}",
        ]
    return "\n".join(lines) + "\n"


def _run_name(sheet: Survey) -> Column | None:
    """The first column, if it is no input and has another name in each row."""
    first = next(iter(sheet.left_out), None)
    if not first or first.index or not first.name or (first.is_numeric and sheet.left_out[first] != ID):
        return None
    return first if len(first.levels) == first.filled.sum() > 1 else None


def _details(sheet: Survey, blocks: Sequence[str]) -> list[str]:
    """The columns of text that are records of each run."""
    header = [column.name for column in sheet.verdicts]
    texts = (each for each in sheet.left_out if each.name and each.filled.any() and not each.is_numeric)
    own = (each.name for each in texts if each is not _run_name(sheet) and not sheet.verdicts[each].of)
    return [name for name in own if header.count(name) == 1 and name not in blocks][:MOST_DETAILS]


def _outcomes(kinds: Mapping[str, Kind]) -> Iterator[str]:
    if not kinds:
        yield "# outcomes = { purity = { low = 0, high = 100 }, stable = { binary = true } }"
    if any(isinstance(kind, Bounded) for kind in kinds.values()):
        yield "\n# Forecasts keep to a loose bound until a result in the sheet breaks it."
    for name, kind in kinds.items():
        keys = vars(kind) | {"loose": True} if isinstance(kind, Bounded) else {"binary": True}
        yield f"outcomes.{_key(name)} = {_value(keys)}"


def _seen_from(folder: Path, path: Path) -> Path:
    """Links to folders are followed, since ".." leads out of the real one."""
    path = path.parent.resolve() / path.name
    try:
        return Path(os.path.relpath(path, folder.resolve()))
    except ValueError:  # No relative path leads to another drive.
        return path


def _one_or_more(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _keys(parameter: Parameter) -> dict[str, object]:
    """A study file has the keys of the stored form, and they tell its type."""
    stored = {key: value for key, value in parameter.to_json().items() if key != "type"}
    if "values" in stored:
        stored["levels"] = stored.pop("values")
    if smiles := stored.pop("smiles", None):
        stored["choices"] = dict(zip(parameter.options, smiles, strict=True))
    return {"molecule": isinstance(parameter, Molecule), **stored}


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _value(value: object) -> str:
    """JSON writes text and truth values as TOML does, but for one control character."""
    if isinstance(value, Mapping):
        stated = {key: each for key, each in value.items() if each is not None and each is not False}
        pairs = ", ".join(f"{_key(key)} = {_value(each)}" for key, each in stated.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return as_text(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
