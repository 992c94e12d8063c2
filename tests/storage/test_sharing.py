"""One stored study and several processes, some of which die."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from nextbest import RandomSearch, Study
from nextbest.study.running import dispatch
from tests.storage import programs
from tests.storage.programs import exits, loss, opened

KILLS = int(os.environ.get("NEXTBEST_TEST_KILLS", "5"))
# On Windows a killed process exits with SIGTERM's number, which multiprocessing may negate.
KILLED = [[-signal.SIGTERM], [signal.SIGTERM]] if sys.platform == "win32" else [[-signal.SIGKILL]]
QUICK = {"strategy": RandomSearch()}


def states(study):
    return [trial.state for trial in study.trials]


def closest(trials):
    kinds = programs.SPACE["kind"].choices
    return pdist(
        [[each.params["x"], each.params["y"], kinds.index(each.params["kind"])] for each in trials]
    ).min()


def test_resuming_in_a_new_process_gives_the_same_suggestions(database, start):
    opened(database).run(loss, 7)
    assert exits(start(programs.run, database, 15, {})) == [0]
    assert Study.load(database).trials == opened(None).run(loss, 15).trials


def test_sixteen_writers_and_a_reader(database, context, start):
    """The first round is the first design, and the second comes from the model."""
    barrier = context.Barrier(16)
    writers = [start(programs.ask_together, database, barrier, 2) for _ in range(16)]
    reader, seen = opened(database), []
    while any(writer.is_alive() for writer in writers):
        seen.append(states(reader).count("done"))
        time.sleep(0.02)
    assert exits(*writers) == [0] * 16
    assert seen == sorted(seen)
    trials = reader.trials
    assert sorted(trial.outcomes["process"] for trial in trials) == sorted([each.pid for each in writers] * 2)
    assert all(trial.outcomes["loss"] == loss(trial.params) for trial in trials)
    assert min(closest(trials[:16]), closest(trials[16:])) > 0.02


def test_processes_that_run_one_study_end_at_exactly_the_budget(database, context, start, tmp_path):
    barrier, evaluations = context.Barrier(5), tmp_path / "evaluations"
    runs = [start(programs.run_together, database, barrier, 23, evaluations, QUICK) for _ in range(5)]
    assert exits(*runs) == [0] * 5
    assert sorted(map(int, evaluations.read_text().split())) == list(range(23))


def test_an_ask_gets_through_though_a_rival_overtakes_every_search(sqlite):
    rival, searches = opened(sqlite, **QUICK), []

    def slow(request):
        searches.append(rival.ask(20))
        return RandomSearch()(request)

    trial = opened(sqlite, strategy=slow).ask()
    assert len(searches) <= 5
    assert all(closest([trial, other]) > 0.02 for other in searches[-1])


def test_kill_9_at_random_moments_loses_no_acknowledged_result(database, start):
    rng, acknowledged = np.random.default_rng(0), []
    for _ in range(KILLS):
        reader, writer = multiprocessing.Pipe(duplex=False)
        process = start(programs.run_and_acknowledge, database, writer, QUICK)
        writer.close()
        acknowledged.append(reader.recv())
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        assert exits(process) in KILLED
        with suppress(EOFError, BrokenPipeError), reader:
            while True:
                acknowledged.append(reader.recv())
    study = Study.load(database, **QUICK)
    study.run(loss, len(study.trials))
    assert set(states(study)) == {"done"}
    assert len(dict(acknowledged)) == len(acknowledged)
    assert all(study.trials[number].outcomes["loss"] == value for number, value in acknowledged)


def test_the_trial_of_a_dead_process_is_run_again_but_a_lab_trial_waits(database, start):
    lab = opened(database).ask()
    assert exits(start(programs.die_in, database, 2, 1)) in KILLED
    study = opened(database)
    assert states(study) == ["pending", "done", "pending"]
    assert states(study.run(loss, 4)) == ["pending", "done", "done", "done", "done"]
    assert study.tell(lab, 1.0).state == "done"


def test_a_trial_fails_when_its_process_dies_twice_and_the_rest_of_its_batch_is_not_blamed(database, start):
    for number in (1, 1, 2):
        assert exits(start(programs.die_in, database, number, 4)) in KILLED
    study = opened(database).run(loss, 4)
    assert states(study) == ["done", "failed", "done", "done"]
    assert study.trials[1].error == "its process died twice"


def test_a_slow_trial_is_left_alone_until_its_process_dies(database, context, start, monkeypatch):
    monkeypatch.setattr(dispatch, "LIVENESS_SECONDS", 0)
    begun = context.Event()
    slow = start(programs.hang, database, begun)
    assert begun.wait(100)
    study = opened(database).run(loss, 4, time_budget=0.5)
    assert states(study)[0] == "pending"
    slow.kill()
    assert states(study.run(loss, 4)) == ["done"] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGTERM")
def test_sigterm_is_not_a_death(database, context, start):
    for _ in range(3):
        begun = context.Event()
        process = start(programs.hang, database, begun)
        assert begun.wait(100)
        process.terminate()
        assert exits(process) == [128 + signal.SIGTERM]
    assert opened(database).run(loss, 4).trials == opened(None).run(loss, 4).trials


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_gets_a_connection_of_its_own(database, context):
    study = opened(database)
    trials = study.ask(2)
    child = multiprocessing.get_context("fork").Process(target=lambda: (study.tell(0, 1.0), study.close()))
    child.start()
    study.tell(trials[1], 2.0)
    assert exits(child) == [0]
    assert states(study) == ["done", "done"]
