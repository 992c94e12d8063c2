"""A row of the table, and how its contenders are timed."""

import multiprocessing
import resource
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

OURS = "nextbest"
WARM_UP_SIZE = 12

# A job takes an adapter's name, a size and a seed. It yields once when it is set up, and then, after each
# step, the quality reached so far, or None.
Steps = Generator[float | None, None, None]
Job = Callable[[str, int, int], Steps]


@dataclass(frozen=True)
class Row:
    """`adapters` are by contender. A peer may spend `patience` times its usual allowance on this row."""

    feature: str
    size: int
    job: Job
    adapters: Mapping[str, str]
    steps: int = 10
    patience: float = 1.0
    warm_up: bool = True

    @property
    def name(self) -> str:
        return f"{self.feature}, n = {self.size}"


@dataclass(frozen=True)
class Run:
    """The seconds of each step, and the quality after it."""

    seconds: list[float]
    qualities: list[float | None]


def cpu_time() -> float:
    """Of this process and the children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


CLOCKS = {"wall": time.perf_counter, "cpu": cpu_time}


@dataclass(frozen=True)
class Stopwatch:
    """A peer takes no further step or repeat in a row once it has spent `allowance` seconds there."""

    clock: Callable[[], float]
    threads: int = 1
    repeats: int = 1
    allowance: float = np.inf

    def run(self, steps: Steps, count: int, allowance: float = np.inf) -> Run:
        run = Run([], [])
        with closing(steps):
            next(steps)
            with threadpool_limits(self.threads):  # only now are the contender's libraries loaded
                while len(run.seconds) < count and sum(run.seconds) < allowance:
                    began = self.clock()
                    run.qualities.append(next(steps))
                    run.seconds.append(self.clock() - began)
        return run

    def warm_up(self, row: Row, contender: str) -> None:
        """Leave imports and compilation out of the times."""
        self.run(row.job(row.adapters[contender], WARM_UP_SIZE, 0), 1)

    def race(self, row: Row, contenders: Sequence[str]) -> dict[str, list[Run]]:
        """The contenders take turns, on the same data, with a seed for each repeat."""
        runs: dict[str, list[Run]] = {name: [] for name in contenders}
        allowance = self.allowance * row.patience
        for seed in range(self.repeats):
            for name, done in runs.items():
                # A repeat is begun only if it can be expected to end within the allowance.
                if not done or sum(sum(run.seconds) for run in done) * (seed + 1) / seed <= allowance:
                    steps = row.job(row.adapters[name], row.size, seed)
                    done.append(self.run(steps, row.steps, np.inf if name == OURS else allowance))
        return runs


def peak_megabytes() -> float:
    """Of this process or its largest child, on Linux. `ru_maxrss` of our own would count the parent's."""
    own = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024


def megabytes_alone(row: Row) -> float:
    """The peak memory of a new process that takes our first step of the row."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_first_step, row).result()


def _first_step(row: Row) -> float:
    Stopwatch(cpu_time).run(row.job(row.adapters[OURS], row.size, 0), 1)
    return peak_megabytes()
