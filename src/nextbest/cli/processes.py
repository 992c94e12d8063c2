"""Running programs so that none, and nothing that they start, outlives its trial."""

import math
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nextbest.cli.results import TrialFailed
from nextbest.support.process_trees import kill_programs

# Time for a program to save its work between SIGTERM and SIGKILL.
GRACE_SECONDS = 2
# Each line of its input lists our programs. The system ends that input with us, even after `kill -9`.
KEEPER = f"""
import collections, sys
from nextbest.support.process_trees import kill_programs
programs = [int(word) for line in collections.deque(sys.stdin, 1) for word in line.split()]
kill_programs(programs, programs, {GRACE_SECONDS})
"""
# How often a running program's output is looked at.
LOOK_SECONDS = 0.05


class Processes:
    """The programs that are running, from any number of threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False
        self._keeper: subprocess.Popen[bytes] | None = None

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
            self._keeper = self._keeper or subprocess.Popen(
                [sys.executable, "-P", "-c", KEEPER],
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
            self._tell_keeper()
        deadline = time.monotonic() + (timeout or math.inf)
        try:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    raise TrialFailed(f"The program was stopped after {timeout:g} s.")
                yield None
                with suppress(subprocess.TimeoutExpired):
                    process.wait(LOOK_SECONDS)
            yield process.returncode
        finally:
            _end([process])
            with self._lock:
                self._running.discard(process)
                self._tell_keeper()

    def close(self) -> None:
        """End every program, and start no more."""
        with self._lock:
            self._closed = True
            running = list(self._running)
        _end(running)
        with self._lock:
            if keeper := self._keeper:
                self._keeper = None
                keeper.kill()
                keeper.communicate()

    def _tell_keeper(self) -> None:
        if self._keeper and self._keeper.stdin:
            with suppress(OSError):  # Someone has killed it, which is no reason to fail a trial.
                self._keeper.stdin.write(" ".join([str(each.pid) for each in self._running]).encode() + b"\n")


def _end(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    try:
        running = [process.pid for process in processes if process.poll() is None]
        kill_programs([process.pid for process in processes], running, GRACE_SECONDS)
    finally:
        for process in processes:
            process.wait()
