"""Which format a database has, and what is stored of kinds of outcome."""

import json
import shutil
from pathlib import Path

import pytest

from nextbest import Above, Below, Binary, Bounded, InvalidInput, Maximize, Real, StorageError, Study
from nextbest.gp import SparseGP
from nextbest.storage import is_stored, open_log
from nextbest.studyfile import StudyFile
from tests.storage import make_format_2, make_format_3


def opened(database, **keywords):
    return Study({"x": Real(0, 1)}, Maximize("y"), storage=database, **keywords)


def version(database):
    log = open_log(database, "any", create=True)
    return log._use(log._query("SELECT version FROM nextbest_format"))[0]


def fixture(number, path):
    return shutil.copy(Path(__file__).with_name(f"format-{number}.db"), path)


@pytest.mark.parametrize(
    "change",
    [
        lambda database: opened(database).tell({"x": 0}, Above(1)),
        lambda database: opened(database, outcomes={"y": Binary()}),
        lambda database: opened(database, name="other", constraints="ok == 1"),
    ],
)
def test_the_format_rises_only_with_what_needs_it(database, change):
    opened(database).tell({"x": 0}, True)
    assert version(database) == 1
    change(database)
    assert version(database) == 2


def test_the_format_does_not_rise_if_its_event_is_not_stored(database, monkeypatch):
    study = opened(database)
    monkeypatch.setattr("nextbest.storage.sql._WRITE", "INSERT INTO nowhere VALUES (?, ?, ?, ?)")
    with pytest.raises(StorageError):
        study.tell({"x": 0}, Above(1))
    assert version(database) == 1


def test_an_open_study_stops_at_an_event_of_a_newer_format(database):
    study, log = opened(database), open_log(database, None, create=False)
    with log.transaction(1):
        log.append(1, [{"type": "undone", "format": 4}])
    with pytest.raises(StorageError, match="Upgrade nextbest"):
        study.ask()


def test_format_1_is_not_changed_by_reading_and_can_take_a_limit(sqlite):
    before = fixture(1, sqlite).read_bytes()
    keywords = {"name": "spectra", "callables": {"peak": lambda values: values["y"].max(axis=-1)}}
    study = Study.load(sqlite, **keywords)
    study.to_frame()
    assert sqlite.read_bytes() == before
    study.tell(4, {"y": [1, 1, 1], "cost": Below(1)})
    assert (version(sqlite), Study.load(sqlite, **keywords).trials) == (2, study.trials)


@pytest.mark.parametrize(
    "make", [make_format_2.write, lambda path: fixture(2, path)], ids=["script", "fixture"]
)
def test_format_2(sqlite, make):
    make(sqlite)
    study = Study.load(sqlite, name="kinds")
    assert study.goal.kinds == {"yield": Bounded(0, 100), "stable": Binary()}
    assert study.best.readings == {"yield": Above(90), "impurity": Below(0.05), "stable": 1}
    assert [trial.feasible for trial in study.trials] == [True, False, False]
    assert study.ask().id == 3
    assert Study.load(sqlite, name="declared later").goal.kinds == {"sticks": Binary()}
    known = Study.load(sqlite, name="known")
    assert (list(known.agreement()), known.best.params) == (["old"], {"heat": 50, "stir": 300})
    assert [answer.winner for answer in Study.load(sqlite, name="retracted").comparisons] == [2]
    trials = Study.load(sqlite, name="steps").trials
    assert [(each.state, each.curve, each.cost, each.duration) for each in trials] == [
        ("done", {1: 5, 2: 6}, 30, 2),
        ("stopped", {1: 1}, 20, 1),
    ]
    assert [trial.block for trial in Study.load(sqlite, name="blocks").trials] == ["Tuesday", 2]


@pytest.mark.parametrize(
    "make", [make_format_3.write, lambda path: fixture(3, path)], ids=["script", "fixture"]
)
def test_format_3(sqlite, make):
    make(sqlite)
    study = Study.load(sqlite, name="corrected")
    assert (version(sqlite), study.once("first", pytest.fail, "tell 61.5")) == (3, {"id": 0})
    assert [(each.state, each.replaced_by) for each in study.trials] == [("cancelled", 1), ("done", None)]
    assert (study.best.params, study.best.outcomes, study.best.block) == (
        {"heat": 55},
        {"yield": 61.5},
        "Mon",
    )
    (trial,) = Study.load(sqlite, name="steps").trials
    assert (trial.curve, trial.curve.report(1).readings["impurity"]) == ({1: Below(5), 2: 6}, 0.5)
    cases, limits = (Study.load(sqlite, name=name) for name in ("cases", "limits"))
    assert (cases.goal.across, cases.goal.objectives[0].worst) == (("substrate",), 0.5)
    assert (limits.goal.objectives, dict(limits.goal.tolerances)) == ((), {"heat": 3})
    assert [(each.outcomes, each.feasible) for each in limits.trials] == [({"yield": 40}, False)]
    resumed = Study.load(sqlite, name="resumed")
    (trial,) = resumed.trials
    assert (resumed.goal.steps, resumed.goal.resumable, trial.state) == (4, True, "pending")
    assert trial.curves == {"yield": {2: 6, 3: 7}, "cost": {2: 1, 3: 2}}


def test_a_setting_that_was_corrected_in_format_2_still_counts_once(sqlite):
    with opened(sqlite) as study:
        study.tell({"x": 0.1}, 1)
        new = study.add({"x": 0.2}, by_hand=True)
        study.cancel(0, "trial 1 has its corrected settings", correct=True)
        study.tell(new, 1)
    study = Study.load(sqlite)
    study.tell(0, 5, correct=True)
    assert [(each.state, each.outcomes["y"]) for each in study.trials] == [("cancelled", 1), ("done", 5)]


def test_kinds_can_change_if_the_results_fit(database):
    first = opened(database, constraints="z >= 0")
    assert not first.tell({"x": 0}, {"y": 5, "z": Below(1)}).feasible
    with pytest.raises(InvalidInput, match=r"result 5\.0 of trial 0 for 'y' is outside"):
        opened(database, constraints="z >= 0", outcomes={"y": Bounded(0, 1)})
    assert Study.load(database).goal.kinds == {}

    kinds = {"z": Bounded(0, None)}
    opened(database, constraints="z >= 0", outcomes=kinds)
    for study in (first, Study.load(database), opened(database, constraints="z >= 0")):
        assert (study.goal.kinds, study.trials[0].feasible) == (kinds, True)
    opened(database, constraints="z >= 0", outcomes={})
    assert first.goal.kinds == {}


def test_a_model_must_suit_the_stored_kinds(sqlite):
    opened(sqlite, constraints="stable == 1")
    with pytest.raises(InvalidInput, match="'stable' passes or fails"):
        Study.load(sqlite, model=SparseGP())


@pytest.mark.parametrize("has_another", [False, True])
def test_reading_a_study_file_creates_no_study(database, tmp_path, has_another):
    if has_another:
        opened(database, name="another").tell({"x": 0}, 1)
    path = tmp_path / "study.toml"
    path.write_text(f'storage = {json.dumps(str(database))}\nmaximize = "y"\nparameters.x.levels = [0, 1]')
    assert StudyFile(path).read().trials == ()
    assert not is_stored(database, None)
    StudyFile(path).open().ask()
    assert len(StudyFile(path).read().trials) == 1
