"""From a study file to a Study, with its data and its related campaigns."""

import importlib
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextbest import Binary, Bounded, Maximize, Minimize, Preference, Study
from nextbest.advice.decision import checked_worthwhile
from nextbest.history.goals import DURATION, all_kinds
from nextbest.history.kinds import Censored, Kind
from nextbest.history.records import FileSpace
from nextbest.sheets import Experiment, Layout, Sheet, read_sheet
from nextbest.sheets.cells import RUNNING, Cell, Column, positions
from nextbest.sheets.experiments import experiments_in, text_choices
from nextbest.sheets.tables import Table, read_tables
from nextbest.sheets.values import BadCell, Reader, read_descriptor, setting_reader
from nextbest.space import Expression, Parameter, Space
from nextbest.study import is_stored
from nextbest.studyfile.keys import read_keys
from nextbest.studyfile.spaces import at_key, build_space, lists_candidates, sheet_layout
from nextbest.support.errors import InvalidInput, closest, did_you_mean
from nextbest.support.files import refuse_address, sqlite_file
from nextbest.support.formatting import format_list

logger = logging.getLogger("nextbest")

if TYPE_CHECKING:
    import pandas as pd


def load_study(path: str | os.PathLike[str], **options: Any) -> Study:
    """The study that a TOML file describes, with all that its sheet or its storage holds."""
    return StudyFile(path).open(**options)


class StudyFile:
    """A checked study file. The paths in it are relative to its folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.keys = read_keys(self.path)
        self.space = build_space(self.keys, self.path)
        self.outcomes = self._measured_outcomes()
        self.kinds = self._kinds()
        self._loose = [name for name, each in (self.keys.outcomes or {}).items() if each.loose]
        with at_key(self.path, "fixed"):
            self.fixed = self.space.check(self.keys.fixed, partial=True)
        for name in self.keys.shared:
            if name not in self.space.names:
                advice = did_you_mean(name, self.space.names)
                raise InvalidInput(f"{self.path}: shared: {name!r} is not a parameter. {advice}")

    @cached_property
    def sheet(self) -> Sheet | None:
        """The sheet as it was when first asked for; None if the study has a storage."""
        if not self.keys.sheet:
            return None
        sheet = self.sheet_with(None)
        for note in sheet.notes:
            logger.warning("%s", note)
        return sheet

    def sheet_with(self, content: bytes | None) -> Sheet:
        """The sheet as it would be with this `content`, or else as it is now. Its notes are not logged."""
        keys = self.keys
        strict = {name: kind for name, kind in self.kinds.items() if name not in self._loose}
        sheet = read_sheet(
            self.path.parent / str(keys.sheet),
            self.space,
            self.outcomes,
            kinds=strict,
            layout=sheet_layout(keys),
            keep_outside=keys.keep_outside,
            block=keys.block,
            run_name=keys.run_name,
            details=keys.details,
            content=content,
        )
        begun = (each for each in sheet.experiments if each.state != "pending" or each.is_running)
        return replace(sheet, experiments=tuple(begun)) if lists_candidates(keys) else sheet

    @property
    def pending_cells(self) -> dict[str, str]:
        """What a new row needs besides its setting, to count as a pending experiment."""
        return dict.fromkeys(self.outcomes[:1], RUNNING) if lists_candidates(self.keys) else {}

    @cached_property
    def storage(self) -> Path | str | None:
        """The SQLite file, or the URL of another database."""
        name = sqlite_file(self.keys.storage or "")
        return self.path.parent / Path(name).expanduser() if name else self.keys.storage

    def read(self) -> Study:
        """The study, for reading only. If its storage does not hold it yet, it is not created."""
        storage = self.storage
        if storage and is_stored(storage, self.keys.name):
            return self._study(storage)
        return self._informed(self._study(None))

    def open(self, **options: Any) -> Study:
        """The study, with its data. `options` are further keywords of `Study`, such as `model`.

        If the file's space was edited, the stored one stays in force until trials are asked for.
        """
        return self._informed(self._study(self.storage, **options))

    def _informed(self, study: Study) -> Study:
        """With the related campaigns, each under the name of its file: a sheet, or another study file."""
        for index, name in enumerate(self.keys.learn_from):
            with at_key(self.path, "learn_from", index):
                refuse_address(name)
                path = self.path.parent / name
                if path.suffix.lower() != ".toml":
                    layout = Layout(encoding=self.keys.encoding, decimal=self.keys.decimal)
                    study.learn_from(read_campaign(path, self.space, self.outcomes, layout), name)
                    continue
                other = StudyFile(path)
                other.keys = other.keys.model_copy(update={"learn_from": []})  # only its own trials count
                with other.read() as old:
                    study.learn_from(old, name)
        return study

    def _study(self, storage: Path | str | None, **options: Any) -> Study:
        keys = self.keys
        goal: Preference | list[Maximize | Minimize]
        if keys.preference:
            goal = Preference(outcomes=keys.preference.outcomes, challenge=keys.preference.challenge)
        else:
            with at_key(self.path):
                goal = [Maximize(**each.model_dump()) for each in keys.maximize]
                goal += [Minimize(**each.model_dump()) for each in keys.minimize]
        earlier = {name: each.earlier for name, each in keys.parameters.items() if each.earlier is not None}
        with at_key(self.path):
            study = Study(
                FileSpace(self.space, str(self.path), earlier, tuple(keys.shared)),
                goal,
                constraints=keys.outcome_constraints,
                outcomes=None if keys.outcomes is None else self.kinds_in_force(),
                steps=keys.steps,
                resumable=keys.resumable,
                cost=keys.cost,
                stand_ins=keys.stand_ins,
                across=keys.across,
                tolerances=keys.tolerances,
                # Nothing but the sheet is kept, so the same sheet must bring the same seed.
                seed=0 if keys.sheet and keys.seed is None else keys.seed,
                repeats=keys.repeats,
                storage=storage,
                name=keys.name,
                **options,
            )
        if keys.worthwhile is not None:
            with at_key(self.path, "worthwhile"):
                checked_worthwhile(keys.worthwhile, study.goal)
        if self.sheet:
            self.sheet.tell(study)
        return study

    def import_function(self, reference: str) -> Callable[..., Any]:
        """The function that "module:function" names. The module may lie beside the study file."""
        return import_function(reference, self.path.parent)

    def _kinds(self) -> dict[str, Kind]:
        declared: dict[str, Kind] = {}
        for name, keys in (self.keys.outcomes or {}).items():
            with at_key(self.path, "outcomes", name):
                declared[name] = Binary() if keys.binary else Bounded(keys.low, keys.high)
        with at_key(self.path, "outcome_constraints"):
            return all_kinds(declared, self.keys.outcome_constraints)

    def kinds_in_force(self) -> dict[str, Kind]:
        """A loose bound that a reading in the sheet breaks was wrong, and is dropped."""
        kinds = dict(self.kinds)
        for name in self._loose:
            rows = self.sheet.experiments if self.sheet else ()
            readings = {each.outcomes[name] for each in rows if name in each.outcomes}
            bounds = vars(kinds.pop(name))
            if held := {end: bound for end, bound in bounds.items() if _holds(end, bound, readings)}:
                kinds[name] = Bounded(**held)
        return kinds

    def _measured_outcomes(self) -> list[str]:
        """Every name that the goal reads or declares, and that is neither a parameter nor computed."""
        keys = self.keys
        names, computed = [], []
        for direction, objectives in (("maximize", keys.maximize), ("minimize", keys.minimize)):
            for index, objective in enumerate(objectives):
                if objective.of is None:
                    names.append(objective.name)
                    continue
                computed.append(objective.name)
                with at_key(self.path, direction, index, "of"):
                    names += Expression(objective.of).names
        for index, constraint in enumerate(keys.outcome_constraints):
            with at_key(self.path, "outcome_constraints", index):
                names += Expression(constraint).names
        if keys.preference:
            names += keys.preference.outcomes or []
        names += [*(keys.outcomes or {}), *keys.stand_ins.values()]
        if keys.cost:
            with at_key(self.path, "cost"):  # A sheet has no clock, so its durations are a column.
                names += [name for name in Expression(keys.cost).names if keys.sheet or name != DURATION]
        return [name for name in dict.fromkeys(names) if name not in (*self.space.names, *computed)]


def _holds(end: str, bound: float | None, readings: set[float | Censored]) -> bool:
    """Whether there is a `bound` at this `end`, "low" or "high", and no reading breaks it."""
    if bound is None:
        return False
    limits = {each for each in readings if isinstance(each, Censored)}
    kind = Bounded(**{end: bound})
    return not any(kind.misfit(each) for each in (list(readings - limits), *limits))


def import_function(reference: str, folder: Path) -> Callable[..., Any]:
    """The function that "module:function" names. The module may lie in `folder`."""
    module_name, _, name = reference.partition(":")
    if not (module_name and name):
        raise InvalidInput(
            f'render must name a module and a function, as in "draw:picture", not {reference!r}.'
        )
    sys.path.insert(0, str(folder.resolve()))
    try:
        module = importlib.import_module(module_name.removesuffix(".py"))
    except ImportError as error:
        raise InvalidInput(
            f"render: {error}. Put the module in {folder.resolve()}, or install it."
        ) from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if callable(value)]
        raise InvalidInput(f"render: {module_name} has no function {name!r}. {did_you_mean(name, functions)}")
    return function


def read_campaign(path: Path, space: Space, outcomes: Sequence[str], layout: Layout) -> "pd.DataFrame":
    """The sheet's parameters and `outcomes`, of which it needs the first. Other columns are left blank."""
    import pandas as pd

    table, *_ = read_tables(path, outcomes[:1], layout, text_choices(space))
    found = [name for name in (*space.names, *outcomes) if positions(name, table.header)]
    readers = {
        name: _reader(table.column(name), space.parameters[name]) for name in found if name in space.names
    }
    rows, remarks = experiments_in(table, readers, [name for name in found if name in outcomes], {})
    for note in table.notes:
        logger.warning("%s", note)
    for remark in (*remarks, *_unmatched(table, space, found, rows)):
        logger.warning("%s: %s", table.grid.title, remark)
    blanks = dict.fromkeys([*table.header, *found])
    return pd.DataFrame([blanks | row.params | row.outcomes for row in rows], dtype=object)


def _unmatched(table: Table, space: Space, found: Sequence[str], rows: Sequence[Experiment]) -> Iterator[str]:
    """A campaign may have had other parameters and choices, but a misspelling looks just the same."""
    spare = [name for name in table.header if not positions(name, found)]
    for name, parameter in space.parameters.items():
        if name not in found:
            for other in closest(name, spare):
                yield f"there is no column {name!r}, and its {other!r} is not used."
        elif parameter.options:
            cells = dict(zip(table.row_numbers, table.column(name).cells, strict=True))
            unread = dict.fromkeys(cells[each.row] for each in rows if each.params[name] is None)
            if unknown := format_list([repr(cell) for cell in unread if cell != ""]):
                yield f"{name!r} has choices that this study lacks: {unknown}. Correct any that is misspelt."


def _reader(column: Column, parameter: Parameter) -> Reader:
    """A campaign's settings may be blank, or lie anywhere."""
    if not parameter.options:
        return partial(read_descriptor, column)
    read = setting_reader(column, parameter, keep_outside=True)

    def choice(cell: Cell) -> Any:
        try:
            return read(cell)
        except BadCell:  # one that the study does not have; a number may lie between its levels
            if column.is_numeric and column.doubt(cell):
                raise
            return column.number(cell)

    return choice
