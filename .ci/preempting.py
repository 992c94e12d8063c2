"""Run one recipe of examples/cluster, pre-empt its jobs at random, and check what its study then holds."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg

from nextbest import Study

TRIALS, DISTURBANCES = 200, 30


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def jobs(name, states="all"):
    return slurm("squeue", "--noheader", "--array", "--name", name, "--states", states, "--format", "%i")


def disturb(name, is_over, replace):
    """Requeue or cancel a running job about once a second. Returns how often each was done."""
    done = Counter()
    while not is_over():
        time.sleep(random.uniform(0.2, 1.5))
        if done.total() < DISTURBANCES and len(running := jobs(name, "running")) > 3:
            command = random.choice([("scontrol", "requeue"), ("scontrol", "requeue"), ("scancel",)])
            done[command[-1]] += not subprocess.run([*command, random.choice(running)]).returncode
            if command == ("scancel",):
                replace()
    return done


def array():
    url, file = os.environ["NEXTBEST_TEST_POSTGRES"], Path("tune.toml")
    file.write_text(file.read_text().replace("postgresql://db.example.org/tuning", url))
    slurm("sbatch", "array.sbatch")
    done = disturb(
        "array.sbatch",
        lambda: not jobs("array.sbatch", "pending,running,completing"),
        lambda: slurm("sbatch", "--array=1", "array.sbatch"),
    )
    return url, psycopg.connect(url), done


def dask():
    driver = subprocess.Popen(
        [sys.executable, "with_dask.py"], env=os.environ | {"PYTHONPATH": str(Path.cwd())}
    )
    done = disturb("dask-worker", lambda: driver.poll() is not None, lambda: None)
    assert not driver.returncode
    return "tune.db", sqlite3.connect("tune.db"), done


def expected(trial):
    """Its curve, had it never been interrupted."""
    from train import epoch

    state = {"weight": 0.0, "speed": 0.0}
    for step in range(1, trial.curve.last_step + 1):
        state = epoch(state, **trial.params)
        yield step, (state["weight"] - 3) ** 2 + 0.1 / step


def main(recipe):
    os.chdir(shutil.copytree("examples/cluster", Path(tempfile.mkdtemp(), "cluster")))
    sys.path.insert(0, str(Path.cwd()))
    print(f"Working in {Path.cwd()}", flush=True)
    storage, database, done = {"array": array, "dask": dask}[recipe]()
    with closing(database), Study.load(storage) as study:
        rows = database.execute("SELECT CAST(event AS text) FROM nextbest_events").fetchall()
        events, trials = [json.loads(text) for (text,) in rows], study.trials
    states, kinds = Counter(trial.state for trial in trials), Counter(event["type"] for event in events)
    steps = Counter((event["trial"], event["step"]) for event in events if event["type"] == "reported")
    print(f"{recipe}: {dict(done)} left {dict(states)}, by these events: {dict(kinds)}")
    assert done.total() == DISTURBANCES
    assert states["done"] + states["stopped"] == len(trials) == TRIALS
    assert set(steps.values()) == {1}
    assert all(trial.curve == dict(expected(trial)) for trial in trials)
    assert all(trial.outcomes["loss"] == trial.curve[10] for trial in trials if trial.state == "done")


if __name__ == "__main__":
    main(sys.argv[1])
