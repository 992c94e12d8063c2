"""`nextbest next` on a sheet, against Optuna's start and first suggestion on the same rows.

Run as: python -m benchmarks.command_line
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from nextbest.problems import hartmann6

OPTUNA = """
import csv, optuna
space = {name: optuna.distributions.FloatDistribution(0, 1) for name in "abcdef"}
study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
study.add_trials(
    optuna.trial.create_trial(
        params={name: float(row[name]) for name in space}, distributions=space, value=float(row["y"])
    )
    for row in csv.DictReader(open("runs.csv"))
)
print(study.ask(space).params)
"""


def seconds(arguments: list[str], folder: str) -> tuple[float, float]:
    """The CPU time and the wall time of one Python process, on one thread and with bytecode caches."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    variables["OMP_NUM_THREADS"] = "1"
    used, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, env=variables, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    points = np.random.default_rng(0).random((options.rows, 6)).round(4)
    with tempfile.TemporaryDirectory() as folder:
        rows = np.column_stack([points, hartmann6()(points)])
        np.savetxt(Path(folder, "runs.csv"), rows, "%.6g", ",", header="a,b,c,d,e,f,y", comments="")
        seconds(["-m", "nextbest", "init", "runs.csv", "--minimize", "y"], folder)
        commands = (["-m", "nextbest", "next", "runs.toml"], ["-c", OPTUNA])
        # The first round fills the caches of both, and is dropped.
        rounds = [[seconds(command, folder) for command in commands] for _ in range(options.repeats + 1)][1:]
    for clock, name in enumerate(("CPU", "wall")):
        ours, theirs = ([each[side][clock] for each in rounds] for side in (0, 1))
        ratio = statistics.median(mine / other for mine, other in zip(ours, theirs, strict=True))
        print(
            f"{name:>4} seconds: nextbest {statistics.median(ours):.2f}, "
            f"Optuna {statistics.median(theirs):.2f}, median ratio {ratio:.2f}"
        )


if __name__ == "__main__":
    main()
