import io

import numpy as np
import pandas as pd
import pytest

from nextbest import Categorical, Integer, InvalidInput, Maximize, Minimize, Real, Study

SPACE = {
    "kind": Categorical(["a", "None", None]),
    "n": Integer(1, 9, when="kind == 'a'"),
    "state": Real(0, 1),
}
LINE = {"x": Real(0, 1)}


def test_a_study_survives_the_way_through_a_frame():
    goal = Minimize("total", of=lambda o: o["curve"].sum(axis=-1) + o["error"])
    study, copy = Study(SPACE, goal, seed=0), Study(SPACE, goal, seed=0)
    for trial in study.ask(7)[:6]:
        study.tell(trial, {"curve": [trial.id, 2], "error": trial.params["state"]})
    study.cancel(0, "a dirty flask", correct=True)
    study.fail(study.ask(), "out of memory")
    copy.tell(study.to_frame())
    assert copy.trials == study.trials
    assert [trial.error for trial in copy.trials] == [trial.error for trial in study.trials]
    assert list(study.to_frame())[3:] == ["curve", "error", "total", "trial state", "reason", "trial error"]


def test_an_empty_study_has_its_columns():
    assert list(Study(LINE, Minimize("y")).to_frame()) == ["x", "y", "state", "reason", "error"]


def test_rows_complete_pending_trials_and_keep_other_numbers():
    study = Study(LINE, Minimize("y"))
    study.add({"x": 0.5})
    frame = pd.DataFrame(
        {"x": [0.1, 0.5, 0.5, 0.9], "y": [1, 2, 3, None], "time": [4, None, 6, None], "by": "me"}
    )
    told = study.tell(frame.convert_dtypes(), noise={"y": 0.1})
    assert [(each.id, each.state) for each in told] == [(1, "done"), (0, "done"), (2, "done"), (3, "failed")]
    assert (told[0].outcomes, told[0].noise) == ({"y": 1, "time": 4}, {"y": 0.1})
    assert study.predict(frame)["y"].mean.shape == (4,)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"x": [0.1, 0.2], "y": [1, "n.d."]}, index=["A1", "A2"]), "Row A2.*n.d."),
        (pd.DataFrame({"x": [0.1, None], "y": [1, 2]}), "Row 1.*'x'"),
        (pd.DataFrame({"x": [0.1], "Y": [1]}), r"no column 'y', only \['Y'\]"),
        (pd.DataFrame({"y": [1]}), "no value for 'x'"),
        (pd.DataFrame([[0.1, 1, 2]], columns=["x", "y", "y"]), "two columns"),
        (pd.DataFrame({"x": np.zeros(100_001), "y": 1.0}), "at most 100,000"),
    ],
)
def test_all_rows_or_none(frame, message):
    study = Study(LINE, Maximize("y"))
    with pytest.raises(InvalidInput, match=message):
        study.tell(frame)
    assert study.trials == ()


def through_a_file(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(float_format="%.15g")))


@pytest.mark.parametrize("way", [pd.DataFrame.copy, through_a_file])
@pytest.mark.parametrize("name", ["x", "id"])
def test_a_study_takes_back_its_own_frame_with_the_gaps_filled(way, name):
    told = []
    study = Study({name: Real(0, 1)}, Minimize("y"), seed=0, callbacks=lambda _, event: told.append(event))
    done, timed, failed, *_ = study.ask(5)
    study.tell(done, 1 / 3)
    study.tell(timed, {"y": 2 / 3, "time": 5})
    study.fail(failed, "it burnt")
    before, frame = study.trials, way(study.to_frame())
    frame.loc[3, "y"] = 4.0
    told.clear()
    for _ in range(2):
        study.tell(frame)
    assert (study.trials[:3], study.trials[4:]) == (before[:3], before[4:])
    assert (study.trials[3].state, study.trials[3].outcomes["y"]) == ("done", 4)
    assert [event.trial.id for event in told] == [3]

    frame.loc[0, "y"] = 0.5
    with pytest.raises(InvalidInput, match="correct=True"):
        study.tell(frame)
    assert study.tell(frame, correct=True)[0].outcomes["y"] == 0.5
    assert len(study.trials) == 5


def test_rows_of_another_study_are_new_trials_and_their_ids_no_outcome():
    study, other = (Study(LINE, Minimize("y"), seed=seed).run(lambda p: p["x"], 2) for seed in (0, 1))
    other.ask()
    told = study.tell(through_a_file(other.to_frame()))
    assert [(each.id, each.state) for each in told] == [(2, "done"), (3, "done"), (4, "pending")]
    assert list(told[0].outcomes) == ["y"]


def test_a_batch_that_a_workbook_has_rounded_completes_its_trials():
    study = Study(LINE, Minimize("y"), seed=0)
    batch = through_a_file(pd.DataFrame([trial.params for trial in study.ask(6)]))
    study.tell(batch.assign(y=1.0))
    study.tell(batch.assign(y=2.0), correct=True)
    assert [trial.outcomes["y"] for trial in study.trials] == [2.0] * 6


def test_other_numbers_in_a_row_without_a_result():
    study, fresh = Study(LINE, Minimize("y")), Study(LINE, Minimize("y"))
    study.fail(study.ask(2)[0], "spilt")
    study.tell(study.to_frame().assign(well=[1, 2]), correct=True)
    fresh.tell(study.to_frame())
    for each in (study, fresh):
        assert [(trial.state, trial.error) for trial in each.trials] == [
            ("failed", "spilt"),
            ("pending", None),
        ]
        assert each.trials[0].outcomes["well"] == 1
