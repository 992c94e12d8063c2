"""The search space of a study file, with the descriptors and candidates in the files that it names."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from nextbest.sheets import Layout, read_sheet
from nextbest.sheets.cells import Column, as_text, positions, unescape
from nextbest.sheets.tables import read_tables
from nextbest.sheets.values import read_column, read_descriptor, refuse_cells, refuse_doubts
from nextbest.space import Categorical, Integer, Mixture, Molecule, Ordinal, Parameter, Real, Space
from nextbest.studyfile.keys import ParameterKeys, StudyKeys, key_path
from nextbest.support.errors import InvalidInput, did_you_mean

logger = logging.getLogger("nextbest")

# The keys of a parameter that are passed on to its class as they are.
KEYWORDS = {"low", "high", "step", "log", "zero", "periodic", "fidelity", "when", "guess"}


@contextmanager
def at_key(path: Path, *keys: str | int) -> Iterator[None]:
    """Put the file and any key before the message of any wrong input."""
    try:
        yield
    except InvalidInput as error:
        place = f"{path}: {key_path(keys)}" if keys else path
        raise InvalidInput(f"{place}: {error}") from error


def build_space(keys: StudyKeys, path: Path) -> Space:
    layout = Layout(decimal=keys.decimal)
    candidates = path.parent / keys.candidates if keys.candidates else None
    parameters: dict[str, Parameter] = {}
    for name, given in keys.parameters.items():
        with at_key(path, "parameters", name):
            parameters[name] = _parameter(name, given, path.parent, candidates, layout)
    with at_key(path, "parameters"):
        space = Space(parameters)
    constraints: list[str | Mixture] = []
    for index, mixture in enumerate(keys.mixtures):
        with at_key(path, "mixtures", index):
            constraints.append(Mixture(mixture.parts, mixture.total, mixture.at_most))
            space = Space(parameters, constraints)
    if keys.constraints:
        with at_key(path, "constraints"):
            space = Space(parameters, [*constraints, *keys.constraints])
    if candidates:
        with at_key(path, "candidates"):
            sheet = read_sheet(candidates, space, layout=layout, keep_outside=True)
            space = Space(parameters, space.constraints, [row.params for row in sheet.experiments])
        for note in sheet.notes:
            logger.warning("%s", note)
    return space


def _parameter(
    name: str, given: ParameterKeys, folder: Path, candidates: Path | None, layout: Layout
) -> Parameter:
    keywords: dict[str, Any] = given.model_dump(include=KEYWORDS, exclude_defaults=True)
    if given.low is not None:
        return Integer(**keywords) if given.integer else Real(**keywords)
    if given.levels is not None:
        return Ordinal(given.levels, **keywords)
    choices: Any = given.choices
    if given.descriptors:
        heading = given.descriptors_column or name
        choices, keywords["descriptors"] = _described(choices, heading, folder / given.descriptors, layout)
    if choices is not None:
        return Molecule(choices, **keywords) if given.molecule else Categorical(choices, **keywords)
    if candidates:
        return replace(_as_in_table(name, candidates, layout, given), **keywords)
    raise InvalidInput("Give `low` and `high`, `levels` or `choices`.")


def _as_in_table(name: str, path: Path, layout: Layout, given: ParameterKeys) -> Parameter:
    from nextbest.sheets.guessing import guess_parameter, likely_slips, smiles_in

    [table] = read_tables(path, [name], layout)
    column = table.column(name)
    if not column.filled.any():
        raise InvalidInput(f"{path} has no values under {column.name!r}. Give one in each row.")
    refuse_doubts(table, [column])
    if given.molecule:
        return Molecule(smiles_in(column))
    guessed = guess_parameter(column)
    if isinstance(guessed, Real):
        return replace(guessed, step=None)
    for slip in likely_slips(column):
        logger.warning("%s: %s", path, slip)
    return guessed


def _described(
    choices: Any, heading: str, path: Path, layout: Layout
) -> tuple[Any, list[list[float | None]]]:
    """The choices, and the descriptors of each. With no `choices`, every row that has a label is one."""
    [table] = read_tables(path, [heading], layout, choices or ())
    for note in table.notes:
        logger.warning("%s", note)
    labels = table.column(heading)
    names = [unescape(as_text(cell)) for cell in labels.cells]
    choices = choices or list(filter(None, names))
    if not choices:
        raise InvalidInput(f"{path} has no values under {labels.name!r}. Name a choice in each row.")
    places = [_position(choice, names, path, labels.name) for choice in choices]
    columns = [column for column in table.columns if _is_meant_as_numbers(column) and column is not labels]
    numbers = [read_column(table, column, partial(read_descriptor, column)) for column in columns]
    rows = [[each[place] for each in numbers] for place in places]
    refuse_cells(table, chain(*rows))
    for choice, row in zip(choices, rows, strict=True):
        if all(number is None for number in row):
            raise InvalidInput(f"{path} has no numbers for {choice!r}. Fill them in, or delete that row.")
    return choices, rows


def _is_meant_as_numbers(column: Column) -> bool:
    """A column of cells such as (0.5), 0.5- or <5 is refused, and not passed over as text."""
    bare = [as_text(cell).strip("()<>≤≥~- ") for cell in column.cells]
    return column.is_numeric or replace(column, cells=[*bare]).is_numeric


def _position(choice: object, names: list[str], path: Path, heading: str) -> int:
    matches = positions(choice, names)
    if len(matches) != 1:
        advice = "Keep one." if matches else did_you_mean(choice, names)
        raise InvalidInput(f"{path} has {len(matches)} rows for {choice!r} under {heading!r}. {advice}")
    return matches[0]
