"""A small study, and what other processes do to it."""

import os
import time

import psutil

from nextbest import Categorical, Minimize, Real, StorageError, Study
from nextbest.storage import postgres

SPACE = {"x": Real(0, 1), "y": Real(0, 1), "kind": Categorical(["a", True, None])}


def loss(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2 + 0.1 * (params["kind"] == "a")


def opened(storage, **options):
    return Study(SPACE, Minimize("loss"), seed=0, storage=storage, **options)


def exits(*processes):
    for process in processes:
        process.join(100)
    return [process.exitcode for process in processes]


def run(storage, budget, options):
    opened(storage, **options).run(loss, budget)


def ask_together(storage, barrier, rounds):
    """Each round, all ask at once, and tell once all have asked."""
    barrier.wait(100)
    study = opened(storage)
    for _ in range(rounds):
        barrier.wait(100)
        trial = study.ask()
        barrier.wait(100)
        study.tell(trial, {"loss": loss(trial.params), "process": os.getpid()})


def run_together(storage, barrier, budget, evaluations, options):
    def noted(trial):
        with evaluations.open("a") as file:
            print(trial.id, file=file)
        return loss(trial.params)

    study = opened(storage, **options)
    barrier.wait(100)
    study.run(noted, budget, pass_trial=True)
    assert [trial.state for trial in study.trials] == ["done"] * budget


def run_and_acknowledge(storage, pipe, options):
    def acknowledge(study, event):
        if event.kind == "tell" and event.trial.state == "done":
            pipe.send((event.trial.id, event.trial.outcomes["loss"]))

    postgres.GRACE_SECONDS = 0
    opened(storage, callbacks=acknowledge, **options).run(loss, 10_000)


def die_in(storage, number, batch):
    def fatal(trial):
        if trial.id == number:
            psutil.Process().kill()
        return loss(trial.params)

    postgres.GRACE_SECONDS = 0
    opened(storage).run(fatal, 4, batch=batch, pass_trial=True)


def hang(storage, begun):
    opened(storage).run(lambda params: (begun.set(), time.sleep(100)), 4)


def failing_with(code):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    return fail


def without_flock(code, program, *arguments):
    import fcntl

    fcntl.flock = failing_with(code)
    program(*arguments)


def fork_and_hang(storage, pipe):
    def forking(params):
        if not os.fork():
            pipe.send(os.getpid())
        time.sleep(100)

    opened(storage).run(forking, 1)


def fill_the_disk(storage, pipe):
    import resource

    study = opened(storage)
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (storage.stat().st_size + 9_000, hard))
    params = {"x": 0.5, "y": 0.5, "kind": "a"}
    try:
        for count in range(1_000):
            study.tell(params, {"loss": count, "curve": [0.123456789] * 100})
    except StorageError as error:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
        pipe.send((count, len(study.trials), str(error)))
    study.tell(params, -1.0)
