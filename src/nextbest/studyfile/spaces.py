"""The search space of a study file, with the descriptors and candidates in the files that it names."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from nextbest.sheets import Layout, read_sheet
from nextbest.sheets.cells import Column, as_text, positions, unescape
from nextbest.sheets.tables import Table, read_table
from nextbest.sheets.values import BadCell, Fault, read_descriptor, refuse_cells, refuse_doubts
from nextbest.space import Categorical, Integer, Mixture, Molecule, Ordinal, Parameter, Real, Space
from nextbest.studyfile.keys import ParameterKeys, StudyKeys, key_path
from nextbest.support.errors import InvalidInput, did_you_mean

logger = logging.getLogger("nextbest")


@contextmanager
def at_key(path: Path, *keys: str | int) -> Iterator[None]:
    """Put the file and the key before the message of any wrong input."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {key_path(keys)}: {error}") from error


def build_space(keys: StudyKeys, path: Path) -> Space:
    layout = Layout(decimal=keys.decimal)
    candidates = path.parent / keys.candidates if keys.candidates else None
    parameters: dict[str, Parameter] = {}
    for name, given in keys.parameters.items():
        with at_key(path, "parameters", name):
            if given.descriptors:
                parameters[name] = described(given, name, path.parent / given.descriptors, layout)
            elif candidates and given.model_fields_set <= {"when", "guess", "earlier", "molecule"}:
                parameters[name] = replace(_as_in_table(name, candidates, layout, given), when=given.when)
            else:
                parameters[name] = _stated(given)
            if given.molecule:
                parameters[name] = _as_molecule(parameters[name], given)
            if given.guess is not None:
                parameters[name] = replace(parameters[name], guess=given.guess)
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


def _stated(given: ParameterKeys) -> Parameter:
    if given.levels is not None:
        return Ordinal(given.levels, fidelity=given.fidelity, when=given.when)
    if given.choices is not None:
        return Categorical(list(given.choices), when=given.when)
    if given.low is None:
        raise InvalidInput("Give `low` and `high`, `levels` or `choices`.")
    arguments: dict[str, Any] = given.model_dump(exclude={"integer", "earlier"}, exclude_defaults=True)
    return Integer(**arguments) if given.integer else Real(**arguments)


def _as_molecule(category: Parameter, given: ParameterKeys) -> Molecule:
    assert isinstance(category, Categorical)
    choices = given.choices if isinstance(given.choices, dict) else category.choices
    return Molecule(choices, descriptors=category.descriptors, when=category.when)


def _as_in_table(name: str, path: Path, layout: Layout, given: ParameterKeys) -> Parameter:
    from nextbest.sheets.guessing import guess_parameter, likely_slips, smiles_in

    table = read_table(path, [name], layout)
    column = table.column(name)
    if all(cell == "" for cell in column.cells):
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


def described(given: ParameterKeys, name: str, path: Path, layout: Layout) -> Categorical:
    """The parameter `name`. Unless `given` lists its choices, every row that has a label is one."""
    heading = given.descriptors_column or name
    table = read_table(path, [heading], layout, given.choices or ())
    for note in table.notes:
        logger.warning("%s", note)
    labels = table.column(heading)
    names = [unescape(as_text(cell)) for cell in labels.cells]
    choices = list(given.choices or filter(None, names))
    if not choices:
        raise InvalidInput(f"{path} has no values under {labels.name!r}. Name a choice in each row.")
    places = [_position(choice, names, path, labels.name) for choice in choices]
    columns = [column for column in table.columns if _is_meant_as_numbers(column) and column is not labels]
    rows = _numbers(table, columns, places)
    for choice, row in zip(choices, rows, strict=True):
        if all(number is None for number in row):
            raise InvalidInput(f"{path} has no numbers for {choice!r}. Fill them in, or delete that row.")
    return Categorical(choices, descriptors=rows, when=given.when)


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


def _numbers(table: Table, columns: list[Column], places: list[int]) -> list[list[float | None]]:
    rows, faults = [], []
    for position in places:
        row = []
        for column in columns:
            cell = column.cells[position]
            try:
                row.append(read_descriptor(column, cell))
            except BadCell as error:
                faults.append(Fault(table.row_numbers[position], column, cell, str(error)))
        rows.append(row)
    refuse_cells(table, faults)
    return rows
