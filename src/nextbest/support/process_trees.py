"""Ending processes with all that they have started."""

import os
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil


def kill_trees(roots: Iterable[int], grace: float = 0) -> None:
    """Kill the processes with these ids and their descendants, `grace` seconds after asking them to end."""
    family: list[psutil.Process] = []
    for root in roots:
        with suppress(psutil.Error):
            parent = psutil.Process(root)
            family += [parent, *parent.children(recursive=True)]
    try:
        if grace:
            for member in family:
                with suppress(psutil.Error):
                    member.terminate()
            psutil.wait_procs(family, timeout=grace)
    finally:  # A second Ctrl-C cuts the grace short. The caller itself goes last.
        for member in sorted(family, key=lambda member: member.pid == os.getpid()):
            with suppress(psutil.Error):
                member.kill()


def kill_programs(leaders: Iterable[int], running: Iterable[int], grace: float) -> None:
    """End the process groups of `leaders`, and the descendants of those that are still `running`.

    Both are needed: a descendant may have left the group, and a member may have lost its parent.
    """
    try:
        kill_trees(running, grace)
    finally:
        for leader in leaders:
            if sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(leader, signal.SIGKILL)
