"""Where a server's study comes from, and where its changes go: the study's own storage, or a sheet."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nextbest import Study, Trial
from nextbest.advice.decision import Worthwhile
from nextbest.advice.naming import BY_ID
from nextbest.errors import InvalidInput
from nextbest.files import write_file
from nextbest.front.briefing import naming_of
from nextbest.history.kinds import Binary, Censored, Kind
from nextbest.history.records import is_blank, same_setting
from nextbest.sheets import Experiment, Sheet
from nextbest.sheets.batches import derived_values
from nextbest.sheets.cells import CANCELLED, FAILED, fold
from nextbest.sheets.grids import read_bytes
from nextbest.sheets.writing import edited
from nextbest.studyfile import StudyFile


class Source:
    """A `study` that keeps its own data, with the `naming` of its trials."""

    sheet: Sheet | None = None

    def __init__(self, study: Study, worthwhile: Worthwhile = None) -> None:
        self.study, self.naming, self.worthwhile = study, BY_ID, worthwhile

    def latest(self) -> "Source":
        """This source, or a new one if its data have changed behind the study's back."""
        return self

    def change(self, action: Callable[[], Any]) -> Any:
        """What `action()` returns, once all that it did to the study is stored."""
        return action()

    def key(self, trial: Trial) -> str:
        """What tells a trial from the others, in this source and in later ones."""
        return str(trial.id)

    def find(self, key: str) -> Trial | None:
        """The trial that has this `key`, if there still is one."""
        trials = self.study.trials
        return trials[int(key)] if re.fullmatch(r"[0-9]{1,9}", key) and int(key) < len(trials) else None

    def versions(self, trial: Trial) -> Sequence[Trial]:
        """What the trial has held, oldest first."""
        return self.study.versions(trial)

    def reason(self, trial: Trial) -> str:
        """Why the trial was suggested, or came to nothing."""
        return trial.error or trial.reason

    def move(self, trial: Trial, params: Mapping[str, Any]) -> Trial:
        """Correct a trial's settings. A stored trial's never change, so a new one takes its place."""
        study = self.study
        if trial.curve:
            raise InvalidInput(
                f"Trial {trial.id} has reported steps at its settings, so it can only be withdrawn."
            )
        moved = study.add(params, by_hand=True)
        study.cancel(trial, f"trial {moved.id} has its corrected settings", correct=True)
        if trial.state == "done":
            moved = study.tell(
                moved,
                self.result_of(trial),
                noise=dict(trial.noise) or None,
                block=trial.block,
                duration=trial.duration,
            )
        elif trial.state != "pending":
            moved = (study.fail if trial.state == FAILED else study.cancel)(moved, trial.error)
        return moved

    def result_of(self, trial: Trial) -> dict[str, Any]:
        """What the trial was last told."""
        told = {**trial.readings, **trial.notes}
        return {name: value for name, value in told.items() if name not in self.study.goal.computed}

    def worded(self, message: str) -> str:
        """A message of the study's, with trials called as they are on the page."""
        return message


class SheetSource(Source):
    """The study of a sheet, as the files were at one moment. A change is written to the sheet, and read back.

    Rows can be sorted or deleted at any time, so a trial's key is its setting and not its id.
    """

    sheet: Sheet
    # What the last change made of the sheet, and whether reading that would give the study as it now is.
    _written: Sheet | None = None
    _is_in_step = False
    _kinds: Mapping[str, Kind]

    def __init__(self, path: Path, earlier: "SheetSource | None" = None) -> None:
        self._description = read_bytes(path)
        file = StudyFile(path)
        if not file.keys.sheet:
            raise InvalidInput(f"{path} no longer names a sheet. Start the server again.")
        written, study = earlier._handed_on(self._description) if earlier else (None, None)
        # The page shows the sheet's notes, so they are not logged at every reading.
        self.sheet = file.sheet = written or file.sheet_with(None)
        self._file, self.naming, self._kinds = file, naming_of(file), file.kinds_in_force()
        self.study = study if study is not None and earlier and earlier._kinds == self._kinds else file.open()
        self._trials, self._moved = self.study.trials, dict[int, Mapping[str, Any]]()
        self._is_spent, self.worthwhile = False, file.keys.worthwhile
        repeats, self._keys = Counter[int](), []
        for trial in self._trials:
            setting = zlib.crc32(repr(trial.params).encode())
            repeats[setting] += 1
            self._keys.append(f"{setting:x}-{repeats[setting]}")
        self._by_key = dict(zip(self._keys, self._trials, strict=True))
        # A sheet has no history, so this is only what the server has seen.
        self._versions: dict[str, list[Trial]] = earlier._versions if earlier else {}
        if earlier:
            self._note_changes(earlier)

    def latest(self) -> Source:
        grid = self.sheet.table.grid
        is_same = (read_bytes(self._file.path), read_bytes(grid.path)) == (self._description, grid.content)
        return self if is_same and not self._is_spent else SheetSource(self._file.path, self)

    def change(self, action: Callable[[], Any]) -> Any:
        with self.study.transaction():
            self._trials, self._moved = self.study.trials, {}
            answer = action()
            trials = list(self.study.trials)
            for number, params in self._moved.items():
                trials[number] = replace(trials[number], params=params)
            self._is_spent = self._write(trials)
        return answer

    def key(self, trial: Trial) -> str:
        return self._keys[trial.id]

    def find(self, key: str) -> Trial | None:
        return self._by_key.get(key)

    def versions(self, trial: Trial) -> Sequence[Trial]:
        return [*self._versions.get(self.key(trial), ()), trial]

    def reason(self, trial: Trial) -> str:
        return ""

    def move(self, trial: Trial, params: Mapping[str, Any]) -> Trial:
        self._moved[trial.id] = params
        return replace(trial, params=params)

    def worded(self, message: str) -> str:
        rows = dict(enumerate(self.naming.rows))

        def row(match: re.Match[str]) -> str:
            noun = "Row" if match[1] == "T" else "row"
            return f"{noun} {rows[int(match[2])]}" if int(match[2]) in rows else match[0]

        return re.sub(r"\b([Tt])rial (\d+)\b", row, message)

    def _handed_on(self, description: bytes) -> tuple[Sheet | None, Study | None]:
        """What the files are known to give, if they are as the last change left them."""
        grid = self._written and self._written.table.grid
        if not grid or (description, read_bytes(grid.path)) != (self._description, grid.content):
            return None, None
        return self._written, self.study if self._is_in_step else None

    def _note_changes(self, earlier: "SheetSource") -> None:
        for key, before in earlier._by_key.items():
            now = self._by_key.get(key, before)
            if now is not before and before.state != "pending" and _entry(before) != _entry(now):
                self._versions.setdefault(key, []).append(before)
        for now in self._trials:
            if now.params == earlier._moved.get(now.id):
                self._versions[self.key(now)] = list(earlier.versions(earlier._trials[now.id]))

    def _write(self, trials: Sequence[Trial]) -> bool:
        """Make the sheet hold `trials`, unless it would be misread. Returns whether any has changed."""
        known, table = len(self._trials), self.sheet.table
        pairs = [(old, new) for old, new in zip(self._trials, trials, strict=False) if old is not new]
        changes = {self.sheet.experiments[new.id].row: self._cells(old, new) for old, new in pairs}
        additions = [self._cells(Trial(each.id, {}), each) for each in trials[known:]]
        # Columns that follow from the settings are filled in, as by `nextbest next`.
        moved = [(changes[self.sheet.experiments[at].row], trials[at].params) for at in self._moved]
        if rows := [*moved, *zip(additions, (each.params for each in trials[known:]), strict=True)]:
            derived = derived_values(self.sheet, self.study.space.names, [params for _, params in rows])
            for (cells, _), values in zip(rows, derived, strict=True):
                cells.update(values)
        if not (any(changes.values()) or additions):
            return bool(pairs)
        content = edited(table, changes, additions, [*self.study.space.names, *self.sheet.outcomes])
        written = self._file.sheet_with(content)
        read = written.experiments
        changed = {each.id for each in (*(after for _, after in pairs), *trials[known:])}
        if len(read) != len(trials) or not all(
            self._agree(trials[at], each) if at in changed else each == self.sheet.experiments[at]
            for at, each in enumerate(read)
        ):
            raise InvalidInput(f"{table.grid.path} cannot hold this as it is meant. Nothing was written.")
        write_file(table.grid.path, content, expected=table.grid.content)
        self._written = written
        self._is_in_step = not (additions or moved) and all(
            _is_as_read(trials[at], read[at]) for at in changed
        )
        return True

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
        if state != before.state:
            held = self._held(before)
            cells = {name: None for name in outcomes if held[name] in (FAILED, CANCELLED)} | cells
            if state in (FAILED, CANCELLED):
                # One cell is enough for the word, so a measurement gives way only if none is free.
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
        """A number beside the word 'failed' counts again once the word has gone, so there may be more."""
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


def _is_as_read(trial: Trial, row: Experiment) -> bool:
    """Whether a trial has a result, and nothing that its row lacks."""
    return _entry(trial) == ("done", row.outcomes) and (trial.block, trial.duration) == (row.block, None)


def source_of(study: Study | StudyFile) -> Source:
    if isinstance(study, Study):
        return Source(study)
    return SheetSource(study.path) if study.keys.sheet else Source(study.open(), study.keys.worthwhile)
