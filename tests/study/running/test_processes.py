"""A function behaves in a local worker as it does alone, and a run ends when its trials have."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from nextbest import Minimize, RandomSearch, Real, Study
from nextbest.study.running import processes
from nextbest.support.process_trees import kill_trees

# Far longer than anything here takes, so that a fault fails a test and does not hang it.
FOREVER = 60

# The oracle is the same function, called by the script itself.
SCRIPT = """
import atexit, json, multiprocessing, os, pathlib, pickle, signal, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

@dataclass
class Model:
    weight: int

def double(number):
    return 2 * number

def in_a_pool():
    with multiprocessing.Pool(1) as pool:
        return pool.map(double, [1, 2])

def in_a_spawned_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(Model, 3).result() == Model(3)

def with_a_signal():
    caught = []
    previous = signal.signal(signal.SIGINT, lambda *_: caught.append(True))
    signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, previous)
    return caught

CHECKS = {
    "start method": lambda: multiprocessing.get_start_method(),
    "is the main process": lambda: multiprocessing.parent_process() is None,
    "pool": in_a_pool,
    "spawn": in_a_spawned_process,
    "pickle": lambda: pickle.loads(pickle.dumps(Model(1))).weight,
    "signal": with_a_signal,
    "environment": lambda: dict(os.environ),
    "folder": lambda: os.getcwd(),
    "arguments": lambda: [sys.argv, sys.path, sys.flags.utf8_mode, sys.modules["__main__"].__file__],
    "input": lambda: os.read(0, 2).decode(),
}

def seen():
    found = {}
    for name, check in CHECKS.items():
        try:
            found[name] = check()
        except Exception as error:
            found[name] = repr(error)
    return found

def function(params):
    atexit.register(pathlib.Path("exited").touch)
    return {"loss": 1, "seen": json.dumps(seen())}

if __name__ == "__main__":
    from nextbest import Minimize, RandomSearch, Real, Study

    os.environ["SET_BY_THE_SCRIPT"] = "1"
    os.chdir("folder")
    study = Study({"x": Real(0, 1)}, Minimize("loss"), strategy=RandomSearch()).run(function, 1, timeout=60)
    print(study.best.notes["seen"], json.dumps(seen()), sep="\\n")
"""


def quick():
    return Study({"x": Real(0, 1)}, Minimize("loss"), seed=0, strategy=RandomSearch())


def test_a_function_sees_what_it_sees_alone(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-X", "utf8", "script.py", "--epochs", "3"]
    printed = subprocess.check_output(command, cwd=tmp_path, input=b"okok", timeout=2 * FOREVER)
    in_worker, alone = map(json.loads, printed.splitlines())
    assert (alone["pool"], alone["spawn"], alone["input"]) == ([2, 4], True, "ok")
    assert in_worker == alone
    assert (tmp_path / "folder" / "exited").exists()


def test_a_data_loader_with_workers_works():
    pytest.importorskip("torch")

    def function(params):
        from torch.utils.data import DataLoader

        return sum(batch.item() for batch in DataLoader(range(4), num_workers=1))

    (trial,) = quick().run(function, 1, timeout=FOREVER).trials
    assert (trial.error, trial.outcomes) == (None, {"loss": 6})


def test_a_run_does_not_wait_for_the_idle_processes_of_joblib(tmp_path):
    """As `cross_val_score(n_jobs=2)` leaves them. A timer notes if the worker is still there much later."""
    pytest.importorskip("joblib")

    def meet(name):
        """So that both processes have started by the time the function returns."""
        (tmp_path / name).touch()
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.02)

    def function(params):
        import threading

        from joblib import Parallel, delayed

        timer = threading.Timer(
            FOREVER / 2, lambda: ((tmp_path / "waited").touch(), kill_trees([os.getpid()]))
        )
        timer.daemon = True
        timer.start()
        Parallel(2)(delayed(meet)(name) for name in ("first", "second"))
        return os.getpid()

    pid = int(quick().run(function, 1, workers=2).best.outcomes["loss"])
    while psutil.pid_exists(pid):
        time.sleep(0.02)
    assert not (tmp_path / "waited").exists()


def test_a_thread_that_the_function_leaves_neither_holds_up_the_run_nor_is_cut_short(tmp_path, monkeypatch):
    def upload():
        for _ in range(FOREVER * 10):
            time.sleep(0 if (tmp_path / "returned").exists() else 0.05)
        (tmp_path / "uploaded").touch()

    def function(params):
        import threading

        threading.Thread(target=upload).start()
        return os.getpid()

    monkeypatch.setattr(processes, "EXIT_SECONDS", 0.1)
    pid = int(quick().run(function, 1, workers=2).best.outcomes["loss"])
    assert not (tmp_path / "uploaded").exists()
    (tmp_path / "returned").touch()
    while psutil.pid_exists(pid):
        time.sleep(0.02)
    assert (tmp_path / "uploaded").exists()


def test_a_seeded_program_is_repeatable_and_no_two_trials_share_their_noise():
    def draws(workers):
        np.random.seed(0)  # noqa: NPY002
        study = quick().run(lambda params: np.random.rand(), 4, workers=workers, timeout=FOREVER)  # noqa: NPY002
        return [trial.outcomes["loss"] for trial in study.trials]

    assert draws(1) == (two := draws(2))
    assert len(set(two)) == 4
