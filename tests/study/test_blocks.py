import datetime

import numpy as np
import pandas as pd
import pytest

from nextbest import Binary, Categorical, InvalidInput, Maximize, Minimize, Real, StopWhenUnlikely, Study
from nextbest.advice.naming import BY_ID
from nextbest.gp import GP, MultiTaskGP
from nextbest.study.callbacks import Event

LINE = {"x": Real(0, 1)}
# Each day covers the line, but the good day has nothing near the peak at 0.3.
DAYS = {
    "Mon": (-30, [0.0, 0.2, 0.3, 0.5, 0.7, 0.9]),
    "Tue": (0, [0.1, 0.25, 0.35, 0.4, 0.6, 0.8, 1.0]),
    "Wed": (30, [0.05, 0.55, 0.65, 0.85, 0.95]),
}


def hill(x):
    return 50 - 60 * (x - 0.3) ** 2


def shifted(goal=None, result=lambda y: y, **options):
    study, rng = Study(LINE, goal or Maximize("y"), seed=0, **options), np.random.default_rng(0)
    for day, (offset, settings) in DAYS.items():
        for x in settings:
            study.tell({"x": x}, result(hill(x) + offset + 0.2 * rng.normal()), block=day)
    return study


def test_a_good_day_misleads_neither_the_advice_nor_the_verdict():
    study = shifted()
    advice = study.recommend()
    assert study.best.block == "Wed" and advice.params["x"] == pytest.approx(0.3, abs=0.11)
    assert study.cross_validate()["y"].r_squared > 0.9
    remarks = " ".join(advice.review(BY_ID).remarks)
    assert "once the offsets of blocks are taken out" in remarks and "3 blocks" in remarks


@pytest.mark.parametrize(
    ("goal", "result", "options"),
    [
        (None, lambda y: y, {"model": GP()}),
        (None, lambda y: {"y": y, "w": 2 * y}, {"model": MultiTaskGP()}),
        (Maximize("y", of="sum(v) / 3"), lambda y: {"v": [y, 2 * y]}, {}),
    ],
)
def test_other_models_get_the_results_without_their_offsets(goal, result, options):
    expected = shifted(goal, result, **options).predict([{"x": 0.3}, {"x": 0.55}, {"x": 0.9}])["y"].mean
    assert expected - expected[0] == pytest.approx(hill(np.array([0.3, 0.55, 0.9])) - 50, abs=1.5)


def test_passes_and_fails_in_blocks_need_the_default_model():
    study = shifted(result=lambda y: y > 30, outcomes={"y": Binary()}, model=GP())
    with pytest.raises(InvalidInput, match="only the default model"):
        study.recommend()


def test_exact_replicates_do_not_make_readings_of_different_days_comparable():
    study = Study({"c": Categorical(list("abc"))}, Maximize("y"), seed=0)
    for day, offset, choices in (("Mon", 0, "aabc"), ("Tue", 100, "bbc"), ("Wed", -5, "abc")):
        for choice in choices:
            study.tell({"c": choice}, offset - 10 * "abc".index(choice), block=day)
    assert study.recommend().params == {"c": "a"}
    assert study.decide().repeatability == {"y": 0}


def test_an_unknown_average_day_does_not_ask_for_repeats_for_ever():
    study = shifted()
    for reading in (80.1, 79.8, 80.0):
        study.tell({"x": 0.3}, reading, block="Wed")
    decision = study.decide(2)
    assert study.recommend().std["y"] > 2 and decision.action == "stop"
    assert decision.repeatability["y"] < 0.3


def test_a_good_day_is_no_gain_to_wait_for():
    study = shifted()
    trial = study.tell({"x": 0.75}, hill(0.75) + 90, block="Thu")
    assert StopWhenUnlikely(3, patience=5)(study, Event("tell", trial, study.space, None))


def test_a_batch_has_a_control_and_a_replicate_only_while_they_are_needed():
    study = shifted()
    control, replicate, *others = sorted(study.ask(4), key=lambda trial: "control" not in trial.reason)
    assert control.reason.startswith("a control") and replicate.reason.startswith("a replicate")
    assert control.params == replicate.params == {"x": pytest.approx(0.3, abs=0.051)}
    assert len({trial.params["x"] for trial in (control, *others)}) == 3
    for trial, error in ((control, 0.1), (replicate, -0.1)):
        study.tell(trial, hill(trial.params["x"]) + 5 + error, block="Thu")
    for x in {0.25, 0.3, 0.35} - {control.params["x"]}:
        study.tell({"x": x}, hill(x) + 5, block="Thu")
    for trial in others:
        study.cancel(trial)
    assert not any("control" in trial.reason for trial in study.ask(4))
    assert not any("control" in trial.reason for trial in shifted().ask(3))


def test_a_single_block_is_none():
    plain, blocked = (Study(LINE, Minimize("y"), seed=0) for _ in range(2))
    for x in np.linspace(0, 1, 8):
        plain.tell({"x": x}, hill(x))
        blocked.tell({"x": x}, hill(x), block="Mon")
    assert plain.ask().params == blocked.ask().params


def test_a_block_is_kept_and_changes_only_on_purpose(tmp_path):
    with Study(LINE, Maximize("y"), storage=tmp_path / "s.db") as study:
        trial = study.tell(study.ask(), 61.5, block="Tuesday")
        assert trial.block == study.tell(trial, 62, correct=True).block == "Tuesday"
        with pytest.raises(InvalidInput, match=r"is in block 'Tuesday'.*correct=True"):
            study.tell(trial, {"y": 62, "w": 1}, block="Friday")
        assert study.trials[0].outcomes == {"y": 62}
        study.tell(trial, 62, block=datetime.date(2027, 1, 2), correct=True)
        study.tell({"x": 0.5}, 1, block=np.float64(3))
        with pytest.raises(InvalidInput, match="text, a whole number or a date"):
            study.tell({"x": 0.6}, 1, block=[1])
    assert [trial.block for trial in Study.load(tmp_path / "s.db").trials] == ["2027-01-02", 3]


def test_blocks_go_through_frames():
    study, copy = (Study(LINE, Maximize("y")) for _ in range(2))
    study.tell(pd.DataFrame({"x": [0.1, 0.2], "y": [1, 2], "block": [7, np.nan]}), block=8)
    study.tell({"x": 0.3}, 3)
    copy.tell(study.to_frame())
    assert [(each.block, each.outcomes) for each in copy.trials] == [
        (7, {"y": 1}),
        (8, {"y": 2}),
        (None, {"y": 3}),
    ]


def test_a_parameter_called_block_keeps_its_column():
    study, copy = (Study({"block": Real(0, 9)}, Maximize("y")) for _ in range(2))
    study.tell({"block": 4}, 1, block="Mon")
    (trial,) = copy.tell(study.to_frame())
    assert (trial.params, trial.block) == ({"block": 4}, "Mon")
