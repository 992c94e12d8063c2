"""Running programs so that none, and nothing that they start, outlives its trial."""

import math
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from nextbest.cli.results import TrialFailed
from nextbest.trees import kill_trees

# Time for a program to save its work between SIGTERM and SIGKILL.
GRACE_SECONDS = 2
# How often a running program's output is looked at.
LOOK_SECONDS = 0.05


class Processes:
    """The programs that are running, from any number of threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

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

    def close(self) -> None:
        """End every program, and start no more."""
        with self._lock:
            self._closed = True
            running = list(self._running)
        _end(running)


def _end(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    """End programs with their descendants.

    The tree finds those that left the process group, and the group those whose parent has gone.
    """
    try:
        kill_trees([process.pid for process in processes if process.poll() is None], GRACE_SECONDS)
    finally:
        for process in processes:
            if sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
