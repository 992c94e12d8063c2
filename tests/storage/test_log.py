"""What every storage must do, in memory, in SQLite and in PostgreSQL."""

import copy
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nextbest import InvalidInput, Maximize, Minimize, Preference, Real, Space, StorageError, Study
from nextbest.history.ledger import Ledger
from nextbest.storage import open_log
from tests.storage.programs import SPACE, loss, opened

SETTING = {"x": 0.25, "y": 0.5, "kind": None}


def again(study, storage):
    """The study as another program would find it."""
    return pickle.loads(pickle.dumps(study)) if storage is None else Study.load(storage)


def test_a_writer_sees_what_it_missed(storage):
    log = open_log(storage, None, create=True)
    with log.transaction(0):
        log.append(0, [{"n": 0}, {"n": 1}])
    assert log.read(2) == log.read(2) == []
    with log.transaction(1) as missed:
        log.append(2, [{"saw": missed}])
    assert log.read(2) == [{"saw": [{"n": 1}]}]


def test_a_transaction_that_raises_writes_nothing_and_lets_go_of_the_lock(storage):
    study = opened(storage)
    with pytest.raises(ZeroDivisionError), study.transaction():
        study.tell(SETTING, 1.0)
        study.change_space(SPACE | {"x": Real(0, 5)})
        assert len(study.trials) == 1
        study.tell(SETTING, 1 / 0)
    assert (study.trials, study.space) == ((), Space(SPACE))
    (study if storage is None else Study.load(storage)).tell(SETTING, 2.0)
    assert [trial.outcomes for trial in study.trials] == [{"loss": 2.0}]


def test_a_change_that_fails_halfway_spoils_its_transaction(storage):
    study = Study(SPACE, Preference(), storage=storage)
    with pytest.raises(InvalidInput, match="none of it was stored"), study.transaction():  # noqa: SIM117
        with pytest.raises(InvalidInput, match="given twice"):
            study.prefer(SETTING, over=SETTING)
    assert study.trials == ()


def test_a_run_is_alive_from_joining_to_leaving(storage):
    log = open_log(storage, None, create=True)
    other = log if storage is None else open_log(storage, None, create=True)
    log.join(7)
    assert [log.is_alive(7), other.is_alive(7), other.is_alive(7), other.is_alive(8)] == [1, 1, 1, 0]
    log.leave(7)
    assert [log.is_alive(7), other.is_alive(7)] == [False, False]


def test_results_come_back_to_the_last_digit(storage):
    study, text = opened(storage), "'); DROP TABLE x; -- %s :name \0 \ud800 é"
    study.tell(SETTING, {"loss": 0.1 + 0.2, text: [5e-324, np.nan]}, noise={"loss": 1 / 3})
    study.fail(study.ask(), text)
    study.cancel(study.ask())
    study.add({**SETTING, "kind": True})
    done, failed, cancelled, pending = again(study, storage).trials
    assert (done.params, done.outcomes["loss"], done.noise) == (SETTING, 0.1 + 0.2, {"loss": 1 / 3})
    np.testing.assert_array_equal(done.outcomes[text], [5e-324, np.nan])
    assert (failed.error, cancelled.state, pending.state) == (text, "cancelled", "pending")
    assert pending.params["kind"] is True


def test_the_same_result_is_ignored_and_another_needs_a_correction(storage):
    study = opened(storage)
    trial = study.ask()
    other = study if storage is None else Study.load(storage)
    study.tell(trial, 1.0)
    other.tell(trial, 1.0)
    with pytest.raises(InvalidInput, match="correct=True"):
        other.tell(trial, 2.0)
    assert [each.outcomes for each in study.trials] == [{"loss": 1.0}]
    other.tell(trial, 2.0, correct=True)
    assert [each.outcomes for each in study.trials] == [{"loss": 2.0}]


def test_a_preference_study_goes_on_as_if_never_closed(storage):
    def answer(study, count):
        for _ in range(count):
            study.prefer(*sorted(study.ask(2), key=lambda trial: loss(trial.params)))
        return study

    whole = answer(Study(SPACE, Preference(), seed=0), 7)
    resumed = answer(again(answer(Study(SPACE, Preference(), seed=0, storage=storage), 5), storage), 2)
    assert (resumed.trials, resumed.comparisons) == (whole.trials, whole.comparisons)


def test_threads_share_one_study(storage):
    study = opened(storage)
    with ThreadPoolExecutor(4) as threads:
        told = list(threads.map(lambda value: study.tell(SETTING, value).id, range(12)))
    assert [again(study, storage).trials[number].outcomes["loss"] for number in told] == list(range(12))


def test_a_closed_study_can_be_used_again(storage):
    with opened(storage) as study:
        study.tell(SETTING, 1.0)
    study.tell(SETTING, 2.0)
    assert len(again(study, storage).trials) == 2


def test_ctrl_c_halfway_through_an_event_doubles_nothing(storage, monkeypatch):
    study, apply = opened(storage), Ledger.apply
    study.tell(SETTING, 1.0)

    def interrupted(ledger, event):
        monkeypatch.undo()
        apply(ledger, event)
        raise KeyboardInterrupt

    monkeypatch.setattr(Ledger, "apply", interrupted)
    with pytest.raises(KeyboardInterrupt):
        study.tell(SETTING, 2.0)
    assert [trial.outcomes for trial in study.trials] == [{"loss": 1.0}]


def test_ctrl_c_halfway_through_a_query_leaves_no_lock_behind(database):
    study, other = opened(database), opened(database)
    log = study._session.log
    query = log._query

    def interrupted(statement, *values):
        def run(connection):
            cursor = connection.execute(log._marked(statement), values)
            signal.raise_signal(signal.SIGINT)
            return [row[0] for row in cursor]

        return run if "max(" in statement else query(statement, *values)

    log._query = interrupted
    with pytest.raises(KeyboardInterrupt):
        study.tell(SETTING, 1.0)
    other.tell(SETTING, 2.0)
    assert [trial.outcomes["loss"] for trial in study.trials] == [1, 2]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_wider_bounds_keep_everything(database):
    before = opened(database).run(loss, 3).trials
    wider = SPACE | {"x": Real(-1, 2)}
    assert Study(wider, Minimize("loss"), storage=database).trials == before
    assert Study.load(database).space == Space(wider)


def test_another_goal_or_other_parameters_are_refused(database):
    opened(database)
    with pytest.raises(InvalidInput, match="minimize 'loss', not to maximize 'loss'"):
        Study(SPACE, Maximize("loss"), storage=database)
    with pytest.raises(InvalidInput, match=r"parameters are \['x', 'y', 'kind'\], not \['z'\]"):
        Study({"z": Real(0, 1)}, Minimize("loss"), storage=database)
    assert Study.load(database).space == Space(SPACE)


def test_studies_are_told_apart_by_name(database):
    opened(database, name="it's one").tell(SETTING, 1.0)
    assert len(Study.load(database).trials) == 1
    opened(database, name="two")
    assert Study.load(database, name="two").trials == ()
    with pytest.raises(StorageError, match=r"several studies.*'two'"):
        Study.load(database)
    with pytest.raises(StorageError, match="Did you mean 'two'"):
        Study.load(database, name="twoo")


def test_functions_are_asked_for_by_name(database):
    def small(params):
        return params["x"] < 0.5

    goal = Minimize("miss", of=lambda values: abs(values["ph"] - 7))
    Study(Space(SPACE, [small]), goal, storage=database).tell(SETTING, {"ph": 5.0})
    with pytest.raises(InvalidInput, match=r"callables=\{'small'"):
        Study.load(database)
    with pytest.raises(InvalidInput, match="dict from names"):
        Study.load(database, callables=[small])
    with pytest.raises(InvalidInput, match="takes no space="):
        Study.load(database, space=Space(SPACE, [small]))
    with pytest.raises(InvalidInput, match="'miss'"):
        Study.load(database, callables={"small": small})
    assert Study.load(database, callables={"small": small, "miss": goal.of}).best.outcomes["miss"] == 2


def test_a_pickled_stored_study_is_the_same_study(database, monkeypatch, server_password):
    monkeypatch.setenv("PGPASSWORD", server_password)
    study = opened(database)
    pickle.loads(pickle.dumps(study)).tell(SETTING, 1.0)
    assert len(study.trials) == 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda study: pickle.loads(pickle.dumps(study))])
def test_a_copy_of_a_study_in_memory_goes_its_own_way(duplicate):
    study = Study(SPACE, Minimize("cost", of="2 * loss"), constraints=["loss <= 1", "x <= 0.9"], seed=0)
    study.run(loss, 4).change_space(SPACE | {"y": Real(0, 2)})
    study.run(loss, 7).recommend()
    twin = duplicate(study).run(loss, 9)
    assert len(study.trials) == 7
    assert study.run(loss, 9).trials == twin.trials


def test_a_study_in_memory_never_writes_out_its_space(monkeypatch):
    monkeypatch.delattr(Space, "to_json")
    study = opened(None).run(loss, 2)
    study.change_space(SPACE | {"x": Real(2, 3)})
    assert study.ask().params["x"] >= 2
