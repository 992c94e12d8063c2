"""The user's program as a function of a trial."""

import json
import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from re import Pattern
from typing import Any

from nextbest import Trial
from nextbest.cli.arguments import fill
from nextbest.cli.processes import Processes
from nextbest.cli.results import TrialFailed, by_convention, by_patterns, lines_of
from nextbest.studyfile import StudyFile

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

    def __call__(self, trial: Trial) -> dict[str, Any]:
        out, err = self._attempts[trial.id] = self._new_logs(trial)
        variables = {"NEXTBEST_TRIAL": str(trial.id), "NEXTBEST_PARAMS": json.dumps(trial.params)}
        arguments = fill(self.command, self.file.space.names, trial.params)
        status = self.processes.run(arguments, variables, out, err, self.timeout)
        if status:
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise TrialFailed(": ".join([f"The program {ending}", *self.last_lines(trial)[1][-1:]]))
        if self.patterns:
            return by_patterns(lines_of(err, out), self.patterns, self.file.kinds)
        printed, keys = by_convention(lines_of(out), self.file.outcomes, self.file.kinds), self.file.keys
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
