from xml.etree import ElementTree

import numpy as np

from nextbest import Categorical, Maximize, Minimize, Preference, Real, Study

LINE = {"x": Real(0, 1)}


def tables(study):
    summary = ElementTree.fromstring(study._repr_html_())
    return [[[cell.text for cell in row] for row in table.iter("tr")] for table in summary.iter("table")]


def test_it_shows_the_best_feasible_trial_and_the_latest():
    study = Study(LINE, Minimize("y"), constraints=["heat <= 1"])
    assert tables(study) == []
    study.tell({"x": 0.25}, {"y": 3, "heat": 0})
    study.tell({"x": 0.5}, {"y": 1, "heat": 2, "curve": np.arange(9)})
    study.add({"x": 0.75})
    best, latest = tables(study)
    assert best == [["Trial", "State", "y", "heat", "x"], ["0", "done", "3", "0", "0.25"]]
    assert [row[:2] for row in latest[1:]] == [["2", "pending"], ["1", "infeasible"], ["0", "done"]]
    assert "[0, 1, 2, 3, …]" in latest[2]


def test_hostile_names_stay_text():
    study = Study({"<b>x</b>": Categorical(["<script>", "&"])}, [Maximize("<i>"), Minimize("z")])
    study.tell({"<b>x</b>": "<script>"}, {"<i>": 1, "z": 2})
    assert tables(study)[0] == [
        ["Trial", "State", "<i>", "z", "<b>x</b>"],
        ["0", "done", "1", "2", "<script>"],
    ]


def test_a_preference_study_shows_its_ranking():
    study = Study(LINE, Preference())
    study.prefer({"x": 0.75}, over={"x": 0.25})
    (ranking,) = tables(study)
    assert [row[-1] for row in ranking] == ["x", "0.75", "0.25"]


def test_a_large_study_stays_small():
    study = Study({f"x{index}": Real(0, 1) for index in range(30)}, Minimize("y"), initial=("random", 20))
    study.ask(20)
    assert np.shape(tables(study)) == (1, 6, 15)
