"""Serving a study whose data are in a sheet, which people may sort and edit at the same time."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from nextbest import Study, Trial
from nextbest.front.briefing import naming_of
from nextbest.front.messages import Replaced
from nextbest.front.record import keep
from nextbest.history.kinds import Binary, Censored, Kind
from nextbest.history.trials import YOUR_OWN, Block, is_blank, plain_data, record, same_setting
from nextbest.sheets import Experiment, Sheet
from nextbest.sheets.cells import CANCELLED, FAILED, fold
from nextbest.sheets.grids import read_bytes
from nextbest.sheets.writing import derived_values, edited
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput
from nextbest.support.files import write_file
from nextbest.web.desk import Once, Source
from nextbest.web.receipts import Row, read_rows, receipts_of, with_keys


class SheetSource(Source):
    """The study of a sheet, as the files were at one moment. A change is written to the sheet, and read back.

    Rows can be sorted or deleted at any time, so a trial is known by its row's key and not by its id.
    """

    sheet: Sheet
    # The sheet as the last change wrote it.
    _written: Sheet | None = None
    # Whether reading that sheet would give the study as it now is, so that the study can be used again.
    _is_in_step = False
    _kinds: Mapping[str, Kind]

    def __init__(self, path: Path, earlier: "SheetSource | None" = None) -> None:
        self._description = read_bytes(path)
        file = StudyFile(path)
        if not file.keys.sheet:
            raise InvalidInput(f"{path} no longer names a sheet. Start the server again.")
        written, study = earlier._reusable(self._description) if earlier else (None, None)
        # The page shows the sheet's notes, so they are not logged at every reading.
        self.sheet = file.sheet = written or file.sheet_with(None)
        self._file, self.naming, self._kinds = file, naming_of(file), file.kinds_in_force()
        self.study = study if study is not None and earlier and earlier._kinds == self._kinds else file.open()
        self._trials, self._moved = self.study.trials, dict[int, Mapping[str, Any]]()
        self._is_outdated, self.worthwhile = False, file.keys.worthwhile
        if earlier and written:
            self._rows: list[Row] = earlier._rows
        else:
            rows = list(read_rows(self.sheet, range(len(self._trials))))
            self._rows = with_keys(rows, earlier._rows if earlier else self._stored_rows())
        self._keys = {number: row.key for number, row in enumerate(self._rows)}
        self._by_key = dict(zip(self._keys.values(), self._trials, strict=True))
        # A sheet has no history, so this is only what the server has seen.
        self._versions: dict[str, list[Trial]] = earlier._versions if earlier else {}
        if earlier:
            self._note_changes(earlier)

    def latest(self) -> Source:
        return self if self._is_current() else SheetSource(self._file.path, self)

    def change(self, action: Callable[[], Any], once: Once | None) -> Any:
        grid = self.sheet.table.grid
        with receipts_of(grid.path, create=once is not None) as receipts, self.study.transaction():
            # Another server may have written while this one waited for the receipts.
            if not self._is_current():
                raise InvalidInput(
                    f"{grid.path} has changed since it was read. Nothing was written: try again."
                )
            receipts.resolve(self._rows)
            if once and (answer := receipts.answer(once)) is not None:
                return answer
            self._trials, self._moved = self.study.trials, {}
            answer = plain_data(action())
            trials = list(self.study.trials)
            for number, params in self._moved.items():
                trials[number] = replace(trials[number], params=params)
            changed = [each for each in trials if each is not self._before(each)]
            written = self._edited_sheet(changed)
            rows = self._rows_in(written, changed) if written else self._rows
            with receipts.around_write(once, answer, self._rows, rows) if once else nullcontext():
                if written:
                    write_file(grid.path, written.table.grid.content, expected=grid.content)
            self._written, self._rows, self._is_outdated = written, rows, bool(changed)
            self._is_in_step = written is not None and all(
                self._is_as_read(each, written.experiments[each.id]) for each in changed
            )
        if suggested := [
            each for each in changed if each.id >= len(self._trials) and each.reason != YOUR_OWN
        ]:
            keep(self._file, self.study, suggested)
        return answer

    def key(self, trial: Trial) -> str:
        # A trial that is about to become a row has no cells yet to make its key from.
        return self._keys.get(trial.id) or self._keys.setdefault(trial.id, secrets.token_hex(6))

    def find(self, key: str) -> Trial | None:
        return self._by_key.get(key)

    def located(self, number: int, seen: Replaced | None) -> Trial:
        if seen and seen.key:
            if (found := self.find(seen.key)) is None:
                raise InvalidInput(
                    "That row is no longer in the sheet, or its settings were changed there. "
                    "Nothing was written."
                )
            return self.study.trials[found.id]
        trial = super().located(number, seen)
        if seen and seen.has_other_params(trial):
            raise InvalidInput(
                f"Trial {trial.id} has other settings than when it was read, as happens when a sheet's rows "
                "are moved or edited. Nothing was recorded. Look at it again."
            )
        return trial

    def record(self, trial: Trial) -> dict[str, Any]:
        return record(trial) | {"key": self.key(trial)}

    def block(self, trial: Trial) -> Block | None:
        # A row may have been given its block in advance, but a trial has one only with its result.
        rows = self.sheet.experiments
        return rows[trial.id].block if trial.block is None and trial.id < len(rows) else trial.block

    def versions(self, trial: Trial) -> Sequence[Trial]:
        return [*self._versions.get(self.key(trial), ()), trial]

    def move(self, trial: Trial, params: Mapping[str, Any]) -> Trial:
        self._moved[trial.id] = params
        return replace(trial, params=params)

    def _is_current(self) -> bool:
        grid = self.sheet.table.grid
        is_same = (read_bytes(self._file.path), read_bytes(grid.path)) == (self._description, grid.content)
        return is_same and not self._is_outdated

    def _stored_rows(self) -> list[Row]:
        with receipts_of(self.sheet.table.grid.path) as receipts:
            return receipts.rows()

    def _reusable(self, description: bytes) -> tuple[Sheet | None, Study | None]:
        """The sheet and perhaps the study, if the files are as the last change left them."""
        grid = self._written and self._written.table.grid
        if not grid or (description, read_bytes(grid.path)) != (self._description, grid.content):
            return None, None
        return self._written, self.study if self._is_in_step else None

    def _note_changes(self, earlier: "SheetSource") -> None:
        for key, before in earlier._by_key.items():
            now = self._by_key.get(key, before)
            if now is before:
                continue
            if now.params != before.params or (before.state != "pending" and _entry(before) != _entry(now)):
                self._versions.setdefault(key, []).append(before)
            elif (
                now.state == CANCELLED and key in self._versions and earlier._held(before) != self._held(now)
            ):
                # Restoring what the row had before would undo this edit of its cells.
                del self._versions[key]

    def _before(self, trial: Trial) -> Trial:
        """The trial as it was before the present change. A new one had nothing."""
        return self._trials[trial.id] if trial.id < len(self._trials) else Trial(trial.id, {})

    def _edited_sheet(self, changed: Sequence[Trial]) -> Sheet | None:
        """The sheet with the `changed` trials in it, unless it would be misread. None if it is the same."""
        known, table, names = self.sheet.experiments, self.sheet.table, self.study.space.names
        cells = {each.id: self._cells(self._before(each), each) for each in changed}
        # Columns that follow from the settings are filled in, as by `nextbest next`.
        if placed := [each for each in changed if each.params != self._before(each).params]:
            derived = derived_values(self.sheet, names, [each.params for each in placed])
            for trial, values in zip(placed, derived, strict=True):
                cells[trial.id].update(values)
        if not any(cells.values()):
            return None
        changes = {known[number].row: each for number, each in cells.items() if number < len(known)}
        additions = [each for number, each in cells.items() if number >= len(known)]
        written = self._file.sheet_with(edited(table, changes, additions, [*names, *self.sheet.outcomes]))
        meant = {each.id: each for each in changed}
        if len(written.experiments) != len(known) + len(additions) or not all(
            self._agree(meant[number], read) if number in meant else read == known[number]
            for number, read in enumerate(written.experiments)
        ):
            raise InvalidInput(f"{table.grid.path} cannot hold this as it is meant. Nothing was written.")
        return written

    def _rows_in(self, written: Sheet, changed: Sequence[Trial]) -> list[Row]:
        """The rows once the `changed` trials are `written`. Each keeps its key, whatever has changed."""
        rows = dict(enumerate(self._rows))
        for trial, row in zip(changed, read_rows(written, [each.id for each in changed]), strict=True):
            rows[trial.id] = row._replace(key=self.key(trial))
        return list(rows.values())

    def _is_as_read(self, trial: Trial, row: Experiment) -> bool:
        """Whether a trial has kept its setting, and has a result and nothing that its row lacks."""
        held = _entry(trial), trial.params, trial.block, trial.duration
        return held == (("done", row.outcomes), self._before(trial).params, row.block, None)

    def _cells(self, before: Trial, after: Trial) -> dict[str, object]:
        """The cells of a row that must change, by their columns' names."""
        names, outcomes = self.study.space.names, self.sheet.outcomes
        cells: dict[str, object] = {
            name: after.params.get(name)
            for name in names
            if after.params.get(name) != before.params.get(name)
        }
        told = {name for name, value in after.outcomes.items() if not is_blank(value)}
        if extra := {*told, *after.notes} - {*outcomes, *self.study.goal.computed}:
            raise InvalidInput(f"The sheet keeps only the outcomes of its goal, so not {min(extra)!r}.")
        if after.noise or any(getattr(value, "shape", ()) for value in after.outcomes.values()):
            raise InvalidInput("A cell of a sheet holds one number, so neither a list nor a known noise.")
        if after.block != before.block:
            if not self.sheet.block:
                raise InvalidInput(
                    'The sheet has no blocks. Name their column in the study file: block = "Day".'
                )
            cells[self.sheet.block] = after.block
        (_, old), (state, new) = _entry(before), _entry(after)
        if state == "done":
            cells |= {
                name: self._cell(name, new.get(name)) for name in outcomes if old.get(name) != new.get(name)
            }
        if state == "pending" and (before.state != state or not before.params):
            cells |= self._file.pending_cells
        if state != before.state:
            held = self._held(before)
            cells = {name: None for name in outcomes if held[name] in (FAILED, CANCELLED)} | cells
            if state in (FAILED, CANCELLED):
                # One cell is enough for the word, so it replaces a measurement only if no cell is free.
                cells[min(outcomes, key=lambda name: held[name] not in ("", FAILED, CANCELLED))] = state
        return cells

    def _held(self, trial: Trial) -> dict[str, str]:
        """The words in a trial's cells of outcomes. A trial that is new has none."""
        table = self.sheet.table
        if trial.id >= len(self._trials) or self.sheet.experiments[trial.id].worksheet:
            return dict.fromkeys(self.sheet.outcomes, "")
        row = table.rows[table.row_numbers.index(self.sheet.experiments[trial.id].row)]
        return {name: fold(row[table.column(name).index]).rstrip(".") for name in self.sheet.outcomes}

    def _cell(self, name: str, reading: Any) -> object:
        """A reading, written as the rest of its column is."""
        table = self.sheet.table
        if isinstance(reading, Censored):
            return str(reading).replace(".", table.decimal or ".")
        is_binary = isinstance(self.study.goal.kinds.get(name), Binary)
        if is_binary and reading is not None and not table.column(name).is_numeric:
            return "pass" if reading else "fail"
        return reading

    def _agree(self, meant: Trial, read: Experiment) -> bool:
        """Whether a row reads as the trial. It may have more: numbers that the word 'failed' had hidden."""
        state, readings = _entry(meant)
        return (
            state == read.state
            and all(
                readings[name] == read.outcomes.get(name) for name in readings.keys() & self.sheet.outcomes
            )
            and same_setting(self.study.space, meant.params, read.params)
        )


def _entry(trial: Trial) -> tuple[str, dict[str, Any]]:
    """What a row says of a trial: its state, and the readings that count."""
    readings = trial.readings if trial.state == "done" else {}
    return trial.state, {name: value for name, value in readings.items() if not is_blank(value)}
