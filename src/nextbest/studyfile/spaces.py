"""The search space of a study file, with the descriptors and candidates in the files that it names."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from nextbest.sheets import Layout
from nextbest.sheets.cells import Column, as_text, positions, unescape
from nextbest.sheets.experiments import sheet_of
from nextbest.sheets.relations import determines
from nextbest.sheets.tables import Table, pooled, read_tables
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


def sheet_layout(keys: StudyKeys) -> Layout:
    return Layout(keys.worksheet, keys.encoding, keys.decimal)


def lists_candidates(keys: StudyKeys) -> bool:
    """Whether the sheet is its own table of candidates."""
    return bool(keys.sheet and keys.candidates and Path(keys.sheet) == Path(keys.candidates))


def build_space(keys: StudyKeys, path: Path) -> Space:
    layout, tables = Layout(decimal=keys.decimal), []
    if keys.candidates:
        with at_key(path, "candidates"):
            own = sheet_layout(keys) if lists_candidates(keys) else layout
            choices = [each for given in keys.parameters.values() for each in given.choices or ()]
            tables = read_tables(path.parent / keys.candidates, [*keys.parameters], own, choices)
    candidates = pooled(tables) if tables else None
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
            sheet = sheet_of(tables, space, (), {}, keep_outside=True)
            space = Space(parameters, space.constraints, [row.params for row in sheet.experiments])
        for note in () if lists_candidates(keys) else sheet.notes:  # A sheet tells its own.
            logger.warning("%s", note)
    return space


def _parameter(
    name: str, given: ParameterKeys, folder: Path, candidates: Table | None, layout: Layout
) -> Parameter:
    keywords: dict[str, Any] = given.model_dump(include=KEYWORDS, exclude_defaults=True)
    if given.low is not None:
        return Integer(**keywords) if given.integer else Real(**keywords)
    if given.levels is not None:
        return Ordinal(given.levels, **keywords)
    choices: Any = given.choices
    if isinstance(given.descriptors, str):
        heading = given.descriptors_column or name
        choices, keywords["descriptors"] = _described(choices, heading, folder / given.descriptors, layout)
    elif given.descriptors:
        if not candidates:
            raise InvalidInput(
                "A list of `descriptors` names columns of the `candidates` file, and there is none."
            )
        choices = choices or _as_in_table(name, candidates, given).options
        keywords["descriptors"] = _beside(choices, candidates, name, given.descriptors)
    if choices is not None:
        return Molecule(choices, **keywords) if given.molecule else Categorical(choices, **keywords)
    if candidates:
        return replace(_as_in_table(name, candidates, given), **keywords)
    raise InvalidInput("Give `low` and `high`, `levels` or `choices`.")


def _as_in_table(name: str, table: Table, given: ParameterKeys) -> Parameter:
    from nextbest.sheets.guessing import guess_parameter, likely_slips, smiles_in

    path, column = table.grid.path, table.column(name)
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
    return choices, _descriptors(table, columns, dict(zip(places, choices, strict=True)))


def _beside(
    choices: Iterable[Any], table: Table, heading: str, names: Sequence[str]
) -> list[list[float | None]]:
    """The descriptors of each choice, where the columns of these `names` repeat them in all its rows."""
    labels, columns = table.column(heading), [table.column(name) for name in names]
    for column in columns:
        if not determines(labels, column):
            raise InvalidInput(
                f"{table.grid.title}: {column.name!r} differs among rows with one {labels.name!r}."
            )
    filled = sum(column.filled for column in columns)  # A row that was added later may lack them.
    fullest = {unescape(as_text(labels.cells[row])): row for row in np.argsort(filled).tolist()}
    texts = [*fullest]
    places = {fullest[texts[_position(each, texts, table.grid.path, heading)]]: each for each in choices}
    return _descriptors(table, columns, places)


def _descriptors(
    table: Table, columns: Sequence[Column], choices: Mapping[int, Any]
) -> list[list[float | None]]:
    """The numbers in `columns` for each of the `choices`, which are given by the positions of their rows."""
    numbers = [read_column(table, column, partial(read_descriptor, column)) for column in columns]
    rows = [[each[place] for each in numbers] for place in choices]
    refuse_cells(table, chain(*rows))
    for choice, row in zip(choices.values(), rows, strict=True):
        if all(number is None for number in row):
            raise InvalidInput(
                f"{table.grid.path} has no numbers for {choice!r}. Fill them in, or delete that row."
            )
    return rows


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
