"""The user's program as a function of a trial: its arguments, its process and its logs."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from nextbest import Trial
from nextbest.cli.output import (
    Patterns,
    StepLines,
    Tail,
    by_convention,
    by_patterns,
    json_object,
    lines_of,
    steps_named,
)
from nextbest.study.reporting import STEP, Refused, Step, StepNumbers
from nextbest.studyfile import StudyFile
from nextbest.support.errors import InvalidInput, TrialFailed, closest
from nextbest.support.process_trees import kill_programs
from nextbest.support.signals import PREEMPTED

# Time for a program to save its work between SIGTERM and SIGKILL.
GRACE_SECONDS = 2
# A watchdog process, which ends our programs if we die. Each line of its input lists their process ids, and
# the system closes that input when we end, even by `kill -9`.
WATCHDOG = f"""
import collections, sys
from nextbest.support.process_trees import kill_programs
programs = [int(word) for line in collections.deque(sys.stdin, 1) for word in line.split()]
kill_programs(programs, programs, {GRACE_SECONDS})
"""
# How often a running program's output is looked at.
POLL_SECONDS = 0.05

# A failure is shown with this many of its log's last lines, which is enough for the end of a traceback.
LAST_LINES = 10
# Each of those lines is cut to this many characters.
LINE_WIDTH = 300


def _placeholders(names: Collection[str]) -> re.Pattern[str]:
    return re.compile(r"\{(" + "|".join(map(re.escape, names)) + r")\}")


def unused_names(command: Sequence[str], names: Collection[str]) -> list[str]:
    """The parameters that `command` lacks. Braces that look like a misspelling of one are refused."""
    pattern = _placeholders(names)
    used = {name for argument in command for name in pattern.findall(argument)}
    unused = [name for name in names if name not in used]
    for argument in command:
        for word in re.findall(r"\{([^{}\"]+)\}", pattern.sub("", argument)):
            for meant in closest(word, unused):
                raise InvalidInput(f"{{{word}}} in the command is no parameter. Did you mean {{{meant}}}?")
    return unused


def fill(command: Sequence[str], names: Collection[str], params: Mapping[str, object]) -> list[str]:
    """`command` with each {name} replaced by its value. Other braces stay as they are.

    An argument that names an inactive parameter is left out, and so is the option that it is the value of.
    """
    pattern = _placeholders(names)
    arguments: list[str] = []
    for previous, argument in zip(["", *command], command, strict=False):
        if all(name in params for name in pattern.findall(argument)):
            arguments.append(pattern.sub(lambda match: str(params[match[1]]), argument))
        elif pattern.fullmatch(argument) and re.fullmatch(r"--?\w[\w.-]*", previous):
            arguments.pop()
    return arguments


class Processes:
    """The programs that are running, from any number of threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False
        self._watchdog: subprocess.Popen[bytes] | None = None

    def watch(
        self,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        out: Path,
        err: Path,
        timeout: float | None,
    ) -> Generator[int | None, None, None]:
        """Run a program with no shell, until closed. Yields None now and then, and last its exit status."""
        # Windows itself would look beside the running Python before the PATH, and so leave a venv.
        program = shutil.which(arguments[0]) or arguments[0]
        is_batch = sys.platform == "win32" and program.lower().endswith((".bat", ".cmd"))
        if is_batch and (sign := re.search(r'[&|<>^%"\n]', "".join(arguments[1:]))):
            raise TrialFailed(
                f"cmd.exe would act on the {sign[0]!r} in an argument. Read NEXTBEST_PARAMS instead."
            )
        with self._lock, out.open("wb") as stdout, err.open("wb") as stderr:
            if self._closed:
                raise TrialFailed("The run was stopped.")
            self._watchdog = self._watchdog or subprocess.Popen(
                [sys.executable, "-P", "-c", WATCHDOG],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            try:
                process = subprocess.Popen(
                    [program, *arguments[1:]],
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    env={**os.environ, **variables},
                    start_new_session=True,
                )
            except OSError as error:
                raise TrialFailed(
                    f"{arguments[0]!r} cannot be started: {error.strerror}. "
                    "A script needs a first line such as #!/bin/sh, with Unix line ends."
                ) from error
            self._running.add(process)
            self._tell_watchdog()
        deadline = time.monotonic() + (timeout or math.inf)
        try:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    raise TrialFailed(f"The program was stopped after {timeout:g} s.")
                yield None
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
            yield process.returncode
        finally:
            _end([process])
            with self._lock:
                self._running.discard(process)
                self._tell_watchdog()

    def close(self) -> None:
        """End every program, and start no more."""
        with self._lock:
            self._closed = True
            running = list(self._running)
        _end(running)
        with self._lock:
            if watchdog := self._watchdog:
                self._watchdog = None
                watchdog.kill()
                watchdog.communicate()

    def _tell_watchdog(self) -> None:
        if self._watchdog and self._watchdog.stdin:
            with suppress(OSError):  # Someone has killed it, which is no reason to fail a trial.
                pids = " ".join(str(each.pid) for each in self._running)
                self._watchdog.stdin.write(f"{pids}\n".encode())


def _end(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    try:
        running = [process.pid for process in processes if process.poll() is None]
        kill_programs([process.pid for process in processes], running, GRACE_SECONDS)
    finally:
        for process in processes:
            process.wait()


@dataclass(frozen=True)
class Program:
    """Runs `command` with a trial's parameters, keeps its output in `logs`, and reads its outcomes."""

    command: Sequence[str]
    file: StudyFile
    patterns: Patterns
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
                        numbers = numbers or StepNumbers(steps, names, self._first_step(trial, line))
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

    def _first_step(self, trial: Trial, line: str) -> int:
        """The step or the epoch that an attempt's first `line` names, if it can have got there.

        Otherwise a resumable program goes on from its last step, and any other begins again.
        """
        reached, keys = trial.curve.last_step, self.file.keys
        resumes = keys.resumable and reached
        # A checkpoint may be ahead of the last line that was read.
        possible = range(1, (keys.steps or 0 if resumes else reached + 1) + 1)
        return next((each for each in steps_named(line) if each in possible), reached + 1 if resumes else 1)

    def _report(self, line: str) -> dict[str, Any]:
        """A line's result, with the step that its JSON names even where a pattern has picked the line out."""
        stated = json_object(line).get(STEP) if self.patterns and STEP not in self.file.space.names else None
        return ({} if stated is None else {STEP: stated}) | self._result(iter([line]))

    def _watch(self, trial: Trial, more: dict[str, str]) -> Generator[int | None, None, None]:
        (folder := self.logs.absolute() / str(trial.id)).mkdir(exist_ok=True)
        variables = more | {
            "NEXTBEST_TRIAL": str(trial.id),
            "NEXTBEST_PARAMS": json.dumps(trial.params),
            "NEXTBEST_FOLDER": str(folder),
            "NEXTBEST_STEP": str(trial.curve.last_step),
        }
        arguments = fill(self.command, self.file.space.names, trial.params)
        try:
            yield from self.processes.watch(arguments, variables, *self._attempts[trial.id], self.timeout)
        finally:
            with suppress(OSError):  # It goes only if it is empty.
                folder.rmdir()

    def _require_success(self, trial: Trial, status: int | None) -> None:
        if status in PREEMPTED:
            raise SystemExit(status)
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
