import pytest
from matplotlib.figure import Figure

from nextbest import Minimize, Real, Study, plot


@pytest.fixture
def study():
    study = Study({"x": Real(0, 1)}, Minimize("y"), steps=4, stopping=lambda trial, _: trial.id == 1)
    for x, curve in ((0.1, [9, 8, 7, 6]), (0.2, [1]), (0.3, [7, 6, 5, 4])):
        trial = study.add({"x": x})
        for step, value in enumerate(curve, 1):
            study.report(trial, step, value)
    return study


def test_curves_are_drawn_by_how_they_ended(study):
    ax = plot.curves(study, ax=Figure().subplots())
    ends = {each.get_label(): [line[-1, 1] for line in each.get_segments()] for each in ax.collections}
    assert ends == {"Stopped": [1], "Finished": [6, 4], "Best": [4]}
    assert {"curves", "spending"} <= plot.figures(study).keys()


def test_a_stopped_trial_adds_to_the_cost_and_never_to_the_best(study):
    ax = plot.spending(study, ax=Figure().subplots())
    assert ax.lines[-1].get_xydata().tolist() == [[1, 6], [1.25, 6], [2.25, 4]]
