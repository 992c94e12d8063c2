"""Related campaigns, guesses and added parameters, as a user meets them."""

import pickle

import numpy as np
import pandas as pd
import pytest

from nextbest import Below, Categorical, InvalidInput, Maximize, Minimize, Preference, Real, Study
from nextbest.front.briefing import Briefing
from nextbest.strategy.guesses import guess_weight
from nextbest.studyfile import StudyFile
from nextbest.surrogates import campaigns

SPACE = {name: Real(0, 1) for name in "abcd"}
PEAK = np.array([0.8, 0.2, 0.7, 0.3])


def loss(p):
    return sum((p[name] - at) ** 2 for name, at in zip("abcd", PEAK, strict=True))


def old(seed=0, count=40):
    frame = pd.DataFrame(np.random.default_rng(seed).uniform(-0.1, 1.1, (count, 4)), columns=list("abcd"))
    return frame.assign(y=np.exp(3 * loss(frame)) + 1000)


def informed(*related, **keywords):
    study = Study(SPACE, Minimize("y"), seed=0, **keywords)
    for each in related:
        study.learn_from(each)
    return study


def test_the_first_suggestions_are_good_and_apart_and_the_third_is_a_test():
    study = informed(old())
    trials = study.ask(6)
    assert study.trials == tuple(trials)
    assert [each.reason.split()[0] for each in trials] == ["promising"] * 2 + ["a"] + ["promising"] * 3
    losses = [loss(each.params) for each in trials]
    assert max(losses[:2]) < 0.1 < 0.6 < losses[2]
    points = study.space.encode([each.params for each in trials])
    assert (np.linalg.norm(points - points[:, None], axis=2) + np.eye(6)).min() > 0.12
    assert informed(old(), initial=4).ask().reason == "first design"


def test_it_says_which_campaigns_agree_and_forecasts_by_them_all(monkeypatch):
    fits, fitted = [], campaigns._fitted
    monkeypatch.setattr(campaigns, "_fitted", lambda *given: fits.append(given) or fitted(*given))
    study, cold = informed(old()), informed()
    study.learn_from(old(1).eval("y = -y"), name="upside down")
    assert np.isnan(list(study.agreement().values())).all()
    for each in (study, cold):
        each.tell(old(2, 7).assign(y=loss))
    assert study.agreement()["campaign 1"] > 0.8 > -0.8 > study.agreement()["upside down"]
    assert "agree with campaign 1 (" in " ".join(Briefing.of(study, None).remarks)
    assert "run against upside down (-" in " ".join(Briefing.of(study, None).remarks)
    fresh = old(3)
    errors = [np.median(np.abs(each.predict(fresh)["y"].mean - loss(fresh))) for each in (study, cold)]
    assert errors[0] < 0.6 * errors[1]
    study.ask()
    assert len(fits) == 2


def test_a_campaign_that_is_the_wrong_way_round_is_let_go():
    assert informed(old().eval("y = -y")).run(loss, 14).best.outcomes["y"] < 0.1


def test_a_study_with_another_objective_and_other_parameters_is_matched():
    other = Study({**SPACE, "e": Categorical([(1, 2), None])}, Maximize("score"))
    other.tell(old().assign(score=lambda frame: -frame.y, e=[(1, 2), None] * 20).drop(columns="y"))
    assert loss(informed(other).ask().params) < 0.1


def test_neither_an_absurd_setting_nor_unfinished_rows_spoil_a_campaign():
    done, stopped = old().assign(state="done"), old(1, 60).eval("y = -y").assign(state="stopped")
    done.loc[0, "a"] = 1e300
    assert loss(informed(pd.concat([done, stopped])).ask().params) < 0.2


def test_a_campaign_is_stored_once_and_replaced_by_name(tmp_path):
    path, frame = tmp_path / "study.db", old().astype(object)
    frame.loc[:3, "y"] = [Below(1001), "failed", np.inf, None]
    study = informed(frame, frame, storage=path)
    expected = informed(frame).ask().params
    assert pickle.loads(pickle.dumps(informed(frame))).ask().params == expected
    again = informed(frame, storage=path)
    assert (list(again.agreement()), again.trials, again.best) == (["campaign 1"], (), None)
    assert again.ask().params == expected
    again.learn_from(old().eval("y = -y"), name="campaign 1")
    assert list(study.agreement()) == ["campaign 1"]
    assert loss(study.ask().params) > 0.5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (old().rename(columns=str.upper), r"nothing in common.*\['a', 'b', 'c', 'd'\].*\['A', 'B'"),
        (old().assign(a="high", b=1, c=None, d=2), "nothing in common"),
        (old().rename(columns={"y": "Y"}), r"no results that differ for \['y'\]"),
        (old().assign(y=1), "no results that differ"),
        (old()[:0], "no results"),
        ("old.csv", "a Study or a DataFrame"),
    ],
)
def test_a_campaign_of_no_use_is_refused(given, message):
    with pytest.raises(InvalidInput, match=message):
        informed(given)


def test_preferences_take_no_campaign():
    with pytest.raises(InvalidInput, match="no measured outcome"):
        Study(SPACE, Preference()).learn_from(old())


def study_file(folder, text, name="study.toml"):
    ranges = "".join(f"parameters.{name} = {{ low = -1, high = 2 }}\n" for name in "abcd")
    (folder / name).write_text(f'minimize = "y"\n{text}\n{ranges}')
    return StudyFile(folder / name)


def test_a_study_file_learns_from_sheets_and_study_files_but_reading_stores_nothing(tmp_path):
    old().drop(columns="d").assign(note="x").to_csv(tmp_path / "part.csv", index=False)
    old(1).to_csv(tmp_path / "whole.csv", index=False)
    study_file(tmp_path, 'sheet = "whole.csv"\nlearn_from = "study.toml"', "other.toml")
    study_file(tmp_path, 'storage = "s.db"').open().close()
    file = study_file(tmp_path, 'storage = "s.db"\nlearn_from = ["part.csv", "other.toml"]')
    assert file.read().agreement() == {}
    assert file.open().ask().reason == "promising in related campaigns"
    assert list(file.read().agreement()) == ["part.csv", "other.toml"]
    old().rename(columns={"y": "z"}).to_csv(tmp_path / "part.csv", index=False)
    with pytest.raises(InvalidInput, match=r"learn_from.*has no column 'y'"):
        file.open()


def guessed(*results):
    space = {
        "x": Real(0, 1, guess=0.3),
        "angle": Real(0, 360, periodic=True, guess=350),
        "kind": Categorical(["p", "q", "r"], guess="r"),
        "extra": Real(0, 1, when="kind == 'r'", guess=0.5),
    }
    study = Study(space, Minimize("y"), seed=0)
    for trial, result in zip(study.ask(len(results)), results, strict=True):
        study.tell(trial, result)
    return study.space, guess_weight(study._session.history)


def test_the_weight_of_a_guess_peaks_there_goes_round_and_has_the_right_gradient():
    space, weight = guessed(0, 1, 2)
    near, far, other = ({**space.guess, **each} for each in ({"angle": 10}, {"angle": 300}, {"kind": "p"}))
    values = weight(space.encode([space.guess, near, far, other]))
    assert 0 == values[0] > values[1] > values[2] > values[3]
    points = space.region().sample(12, np.random.default_rng(0))
    slopes = [(weight(points + step) - weight(points - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(weight.linearise(points)[1](), np.transpose(slopes), atol=1e-5)


def test_the_weight_of_a_guess_fades_with_results_and_with_a_poor_one():
    space, early = guessed(0, 1, 2)
    at = space.encode([{**space.guess, "x": 1}])
    assert guessed(*range(12))[1](at) == pytest.approx(early(at) / 4)
    assert guessed(2, 1, 0)[1](at) == pytest.approx(early(at) / 9)
    assert guessed(2, 2, 0)[1](at) == pytest.approx(early(at) / 9)
    assert guessed(np.nan, 1, 0)[1] is None


def test_a_guess_draws_suggestions_towards_it():
    def distance(**guess):
        study = Study({name: Real(0, 1, **guess) for name in "abcd"}, Minimize("y"), seed=0)
        study.tell(old(count=6).assign(y=[1, 2, 1, 2, 1, 2]))
        study.tell(dict.fromkeys("abcd", 0.9), 0.99)
        return np.mean([abs(value - 0.9) for trial in study.ask(4) for value in trial.params.values()])

    assert distance(guess=0.9) < 0.7 * distance()


def test_a_new_parameter_gets_its_earlier_value_in_every_trial_and_version(tmp_path):
    study = informed(storage=tmp_path / "s.db")
    done, pending = study.ask(2)
    study.tell(done, 1)
    study.tell(done, 2, correct=True)
    wider = {**SPACE, "stir": Categorical([(1, 2), 300]), "size": Real(0, 1, when="stir == 300")}
    study.change_space(wider, earlier={"stir": (1, 2)})
    study.tell(pending, 3)
    for each in (study, Study.load(tmp_path / "s.db"), pickle.loads(pickle.dumps(study))):
        assert [trial.params for trial in each.versions(0)] == [{**done.params, "stir": (1, 2)}] * 2
        assert each.trials[1].params == {**pending.params, "stir": (1, 2)}
        assert "stir" in each.ask().params


@pytest.mark.parametrize(
    ("name", "earlier", "message"),
    [
        ("stir", None, r"earlier=\{'stir'"),
        ("stir", {"stir": "fast"}, "must be a number"),
        ("stir", {"stirr": 1}, "Did you mean 'stir'"),
        ("stir", {"stir": 1, "a": 1}, "have their own 'a'"),
        ("seconds", {"seconds": 1}, "in the trials' results"),
    ],
)
def test_a_new_parameter_needs_a_fitting_earlier_value(name, earlier, message):
    study = informed()
    before = study.tell(study.ask(), {"y": 1, "seconds": 3})
    with pytest.raises(InvalidInput, match=message):
        study.change_space({**SPACE, name: Real(0, 5)}, earlier=earlier)
    assert (study.space.dimension, study.trials) == (4, (before,))


def test_a_study_file_adds_a_parameter_at_the_next_ask(tmp_path):
    study_file(tmp_path, 'storage = "s.db"').open().ask()
    file = study_file(tmp_path, 'storage = "s.db"\nparameters.stir = { low = 0, high = 9, earlier = 3 }')
    assert "stir" not in file.read().trials[0].params
    file.open().ask()
    assert file.read().trials[0].params["stir"] == 3
