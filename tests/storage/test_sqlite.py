"""Files that are missing, damaged, foreign, full, old or new."""

import errno
import json
import multiprocessing
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from nextbest import Comparison, InvalidInput, Real, StorageError, Study
from nextbest.storage import sqlite as sqlite_log
from nextbest.studyfile import load_study
from tests.storage import programs
from tests.storage.programs import exits, loss, opened

WINDOWS = sys.platform == "win32"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def assert_refused_untouched(path, message):
    before = path.read_bytes()
    for opening in (opened, Study.load):
        with pytest.raises(StorageError, match=message):
            opening(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.fixture
def used(sqlite):
    with opened(sqlite) as study:
        study.tell({"x": 0, "y": 0, "kind": "a"}, {"loss": 1, "curve": np.arange(3_000)})
        study.run(loss, 3)
    return sqlite


def test_a_study_is_one_file_even_while_open(tmp_path):
    path = tmp_path / ("50% of #1 é.db" if WINDOWS else "50% of #1? é.db")
    study = opened(path).run(loss, 2)
    assert list(tmp_path.iterdir()) == [path]
    assert Study.load(f"sqlite:///{path}").trials == study.trials


def test_a_study_stays_with_its_file_when_the_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with opened("study.db") as study:
        monkeypatch.chdir(tmp_path.parent)
    study.ask()
    assert len(Study.load(tmp_path / "study.db").trials) == 1


@pytest.mark.skipif(not WINDOWS, reason="only Windows has shares")
def test_a_path_in_the_form_of_a_share(sqlite):
    opened(rf"\\?\{sqlite}").run(loss, 1)
    assert len(Study.load(sqlite).trials) == 1


def test_a_run_stays_alive_when_its_function_copies_the_folder(sqlite, start, tmp_path_factory):
    def copying(params):
        shutil.copytree(sqlite.parent, tmp_path_factory.mktemp("copy") / "all", copy_function=shutil.copyfile)
        assert exits(start(programs.run, sqlite, 0, {})) == [0]
        return 1.0

    study = opened(sqlite).run(copying, 1)
    assert (study.trials[0].state, study._session.ledger.setbacks) == ("done", {})


@pytest.mark.skipif(WINDOWS, reason="Windows cannot fork")
def test_a_forked_child_does_not_keep_a_dead_run_alive(sqlite, start):
    reader, writer = multiprocessing.Pipe(duplex=False)
    run = start(programs.fork_and_hang, sqlite, writer)
    child = psutil.Process(reader.recv())
    try:
        run.kill()
        assert opened(sqlite).run(loss, 1, time_budget=20).trials[0].state == "done"
    finally:
        child.kill()


def test_loading_creates_nothing(sqlite):
    with pytest.raises(StorageError, match="does not exist"):
        Study.load(sqlite)
    assert not sqlite.exists()


def test_an_empty_file_is_not_taken_for_a_new_study(sqlite, monkeypatch):
    monkeypatch.setattr(sqlite_log, "CREATION_SECONDS", 0)
    sqlite.touch()
    assert_refused_untouched(sqlite, "is empty.*delete it")


def test_a_place_where_no_file_can_be(tmp_path):
    with pytest.raises(StorageError, match="no folder"):
        opened(tmp_path / "absent" / "study.db")
    with pytest.raises(StorageError, match="Check that it is a file"):
        opened(tmp_path)


@pytest.mark.parametrize("storage", ["", ":memory:", "a\0.db", 3, "mysql://host/db"])
def test_what_is_no_storage(storage):
    with pytest.raises(InvalidInput, match="must be a file name"):
        opened(storage)


@pytest.mark.parametrize(
    "address",
    [
        "sqlite:///tune.db?timeout=60",
        "sqlite:///tune.db?nolock",
        "sqlite:///file:tune.db?mode=rw&uri=true",
        "sqlite:///tun%65.db",
        "sqlite:tune.db",
        "sqlite3:tune.db",
        "file:tune.db",
        "file::memory:",
        "tune.db?timeout=60",
        "postgresql:tune",
        "dbname=tune",
        "host=db user=ann",
    ],
)
def test_an_address_never_becomes_the_name_of_a_new_file(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened("tune.db").close()
    Path("tune.toml").write_text(
        f"storage = {json.dumps(address)}\nminimize = 'y'\nparameters.x = {{low = 0, high = 1}}"
    )
    for opening, where in [(opened, address), (Study.load, address), (load_study, "tune.toml")]:
        with pytest.raises(InvalidInput, match="only the file's name"):
            opening(where)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["tune.db", "tune.toml"]


@pytest.mark.parametrize("name", ["lr=0.1 size=8.db", "100%25.db", "sqlite.db", "files.db", "host=a.db"])
def test_an_unusual_name_is_still_a_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened(name).close()
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.skipif(WINDOWS, reason="Windows needs no flock")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_live_run_is_told_from_a_dead_one(code, sqlite, start, context, monkeypatch):
    monkeypatch.setattr("fcntl.flock", programs.failing_with(code))
    study, begun = opened(sqlite), context.Event()

    def while_others_look(params):
        opened(sqlite).run(loss, 0)
        assert exits(start(programs.without_flock, code, programs.run, sqlite, 0, {})) == [0]
        return 1.0

    assert (study.run(while_others_look, 1).trials[0].state, study._session.ledger.setbacks) == ("done", {})
    other = start(programs.without_flock, code, programs.hang, sqlite, begun)
    assert begun.wait(100)
    assert study.run(loss, 0).trials[1].state == "pending"
    assert not study._session.ledger.setbacks
    other.kill()
    other.join()
    assert [trial.state for trial in study.run(loss, 2, time_budget=20).trials] == ["done", "done"]
    assert list(sqlite.parent.iterdir()) == [sqlite]


def test_a_file_system_with_no_locks_at_all_is_named_as_the_cause(used, monkeypatch):
    def failing(*arguments, **keywords):
        error = sqlite3.OperationalError("disk I/O error")
        error.sqlite_errorcode = sqlite3.SQLITE_IOERR_LOCK
        raise error

    monkeypatch.setattr(sqlite3, "connect", failing)
    assert_refused_untouched(used, "file system cannot lock files")


def test_a_file_cut_short_anywhere(used):
    whole = used.read_bytes()
    for size in (1, 50, 100, 512, 4096, 5000, *(len(whole) - lost for lost in (4096, 512, 1))):
        used.write_bytes(whole[:size])
        assert_refused_untouched(used, "damaged")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE nextbest_format SET version = 99", "format 99, from a newer nextbest"),
        ("DELETE FROM nextbest_events WHERE number = 2", "damaged"),
        ("UPDATE nextbest_events SET event = '{' WHERE number = 2", "damaged"),
        ("UPDATE nextbest_events SET event = '3' WHERE number = 2", "damaged"),
        ("UPDATE nextbest_events SET event = replace(event, 'outcomes', 'outcodes')", "damaged"),
        ("ALTER TABLE nextbest_format RENAME TO customers", "another program's database.*customers"),
    ],
)
def test_a_database_that_is_not_as_we_left_it(used, statement, message):
    execute(used, statement)
    assert_refused_untouched(used, message)


def test_a_file_that_is_no_database(sqlite):
    sqlite.write_text("x,loss\n" * 100)
    assert_refused_untouched(sqlite, "not a study")


def test_an_older_copy_put_in_place_of_an_open_file_is_not_written_to(used):
    older, study = used.read_bytes(), opened(used).run(loss, 4)
    used.write_bytes(older)
    with pytest.raises(StorageError, match="lost events"):
        study.ask()
    assert used.read_bytes() == older


@pytest.mark.skipif(WINDOWS, reason="Windows has no limit on the size of a process's files")
def test_a_full_disk_loses_nothing_and_the_study_goes_on_once_there_is_room(sqlite, start):
    reader, writer = multiprocessing.Pipe(duplex=False)
    assert exits(start(programs.fill_the_disk, sqlite, writer)) == [0]
    acknowledged, in_memory, message = reader.recv()
    assert 0 < acknowledged == in_memory
    assert "Earlier results are safe" in message
    assert [trial.outcomes["loss"] for trial in Study.load(sqlite).trials] == [*range(acknowledged), -1]


def test_a_result_that_does_not_fit_on_the_disk_is_in_the_error(sqlite, monkeypatch):
    monkeypatch.chdir(sqlite.parent)
    study = opened(sqlite)

    def fill(params):
        study._session.log._use(lambda connection: connection.execute("PRAGMA max_page_count = 1"))
        return {"loss": 0.125, "curve": np.zeros(5_000)}

    with pytest.raises(StorageError, match=r"(?s)Make room.*returned \{'loss': 0.125"):
        study.run(fill, 1)
    assert [trial.state for trial in opened(sqlite).run(loss, 1).trials] == ["done"]


def test_a_writer_that_never_lets_go(used, monkeypatch):
    monkeypatch.setattr(sqlite_log, "LOCK_SECONDS", 0.01)
    study = opened(used)
    with closing(sqlite3.connect(used)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StorageError, match="Another process has held it"):
            study.ask()
    assert study.ask().id == 3


def test_the_next_run_clears_away_old_lock_files_and_nothing_else(used):
    stale, notes = used.with_name("study.db-run-12"), used.with_name("study.db-run-13")
    stale.touch()
    notes.write_text("mine")
    for file in (stale, notes):
        os.utime(file, (0, 0))
    opened(used).run(loss, 3)
    assert sorted(used.parent.iterdir()) == [used, notes]


@pytest.fixture
def format_1(sqlite):
    """Written when format 1 was new. Never write it again: it stands for the files that users have."""
    return shutil.copy(Path(__file__).with_name("format-1.db"), sqlite)


def test_format_1_with_vector_outcomes_and_an_edited_space(format_1):
    study = Study.load(format_1, name="spectra", callables={"peak": lambda values: values["y"].max(axis=-1)})
    assert study.space.parameters["heat"] == Real(10, 120)
    states = ["done", "done", "failed", "cancelled", "pending", "pending"]
    assert [trial.state for trial in study.trials] == states
    first = study.trials[0]
    assert (first.params, first.noise) == ({"heat": 50, "solvent": "water"}, {"cost": 0.5})
    np.testing.assert_array_equal(first.outcomes["y"], [1, 2, 3])
    np.testing.assert_array_equal(study.trials[1].outcomes["y"], [4, np.nan, 6])
    assert (study.best, study.trials[2].error) == (first, "boiled over")
    study.run(lambda params: {"y": [0, 0, 9], "cost": 1}, 4)
    assert [trial.state for trial in study.trials[4:]] == ["pending", "done"]


def test_format_1_with_preferences(format_1):
    study = Study.load(format_1, name="coffee")
    assert study.comparisons == (Comparison(0, (1, 2)), Comparison(1, (2,), tie=True))
    assert [trial.params["grind"] for trial in study.trials[:3]] == [1, 2, 3]
    assert len(study.question) == 2
