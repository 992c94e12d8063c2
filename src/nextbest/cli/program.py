"""The user's program as a function of a trial."""

import json
import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from re import Pattern
from typing import Any

from nextbest import Trial
from nextbest.cli.arguments import fill
from nextbest.cli.processes import Processes
from nextbest.cli.results import Tail, TrialFailed, by_convention, by_patterns, json_object, lines_of
from nextbest.cli.steps import StepLines, resumed_at
from nextbest.study.step_numbers import STEP, Refused, Step, StepNumbers
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput

# Enough for the end of a traceback.
LAST_LINES = 10
LINE_WIDTH = 300


@dataclass(frozen=True)
class Program:
    """Runs `command` with a trial's parameters, keeps its output in `logs`, and reads its outcomes."""

    command: Sequence[str]
    file: StudyFile
    patterns: dict[str, Pattern[str]]
    logs: Path
    timeout: float | None
    processes: Processes = field(default_factory=Processes)
    # By trial: the file of its latest attempt's standard output, and that of its standard error.
    _attempts: dict[int, tuple[Path, Path]] = field(default_factory=dict)

    @property
    def has_run(self) -> bool:
        return bool(self._attempts)

    def __call__(self, trial: Trial) -> dict[str, Any]:
        out, err = self._attempts[trial.id] = self._new_logs(trial)
        *_, status = self._watch(trial, {})
        self._require_success(trial, status)
        return self._result(lines_of(err, out) if self.patterns else lines_of(out))

    def steps(self, trial: Trial) -> Generator[Step, None, dict[str, Any] | Refused]:
        """The result in each line that holds one, as the program prints it. Closing this ends the program."""
        out, err = self._attempts[trial.id] = self._new_logs(trial)
        logs = [Tail(log) for log in ([err, out] if self.patterns else [out])]
        steps, series = self.file.keys.steps or 0, StepLines(self.file.outcomes, self.patterns)
        names, numbers, latest = (*self.file.space.names, *self.file.outcomes), None, None
        # Python holds its output back when that goes to a file.
        with closing(self._watch(trial, {"PYTHONUNBUFFERED": "1"})) as statuses:
            for status in statuses:
                for line in (line for log in logs for line in log.lines(ended=status is not None)):
                    try:
                        if not series.is_step(line):
                            continue
                        numbers = numbers or StepNumbers(
                            steps, names, resumed_at(line, trial.curve.last_step)
                        )
                        latest = numbers.place(self._report(line))
                    except InvalidInput as error:
                        return Refused(line, str(error))
                    if latest.number <= steps:
                        yield latest
        self._require_success(trial, status)
        if latest is None:
            example = f"'{self.file.outcomes[0]} 0.5'"
            raise TrialFailed(f"The program printed no step. Print a line such as {example} after each.")
        return self._result(iter([series.other])) if series.other else dict(latest.result)

    def _report(self, line: str) -> dict[str, Any]:
        """A line's result, with the step that its JSON names even where a pattern has picked the line out."""
        stated = json_object(line).get(STEP) if self.patterns and STEP not in self.file.space.names else None
        return ({} if stated is None else {STEP: stated}) | self._result(iter([line]))

    def _watch(self, trial: Trial, more: dict[str, str]) -> Generator[int | None, None, None]:
        variables = {"NEXTBEST_TRIAL": str(trial.id), "NEXTBEST_PARAMS": json.dumps(trial.params)} | more
        arguments = fill(self.command, self.file.space.names, trial.params)
        return self.processes.watch(arguments, variables, *self._attempts[trial.id], self.timeout)

    def _require_success(self, trial: Trial, status: int | None) -> None:
        if status:
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise TrialFailed(": ".join([f"The program {ending}", *self.last_lines(trial)[1][-1:]]))

    def _result(self, lines: Iterator[str]) -> dict[str, Any]:
        if self.patterns:
            return by_patterns(lines, self.patterns, self.file.kinds)
        printed, keys = by_convention(lines, self.file.outcomes, self.file.kinds), self.file.keys
        # A program may well print its parameters beside its results.
        ours = [*self.file.space.names, *(each.name for each in keys.maximize + keys.minimize if each.of)]
        measured = {name: value for name, value in printed.items() if name not in ours}
        return {name: math.nan if value is None else value for name, value in measured.items()}

    def last_lines(self, trial: Trial) -> tuple[Path, list[str]]:
        """The log that best explains a failure, and how it ends; no lines if the trial ran elsewhere."""
        if trial.id not in self._attempts:
            return self.logs, []
        out, err = self._attempts[trial.id]
        log = err if err.stat().st_size else out
        return log, [line[:LINE_WIDTH] for line in deque(lines_of(log), LAST_LINES)]

    def _new_logs(self, trial: Trial) -> tuple[Path, Path]:
        """Files of its own for each attempt: the program of an earlier one may still be writing."""
        out, attempts = self.logs / f"{trial.id}.out", count(2)
        while True:
            with suppress(FileExistsError):
                out.touch(exist_ok=False)
                (err := out.with_suffix(".err")).touch()
                return out, err
            out = self.logs / f"{trial.id}-{next(attempts)}.out"
