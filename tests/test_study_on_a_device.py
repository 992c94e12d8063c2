"""Studies on a GPU, or a stand-in for one. The oracle is the same study in NumPy."""

import numpy as np
import pytest

from nextbest import Categorical, InvalidInput, Minimize, Preference, Real, Study

LINE = {"x": Real(10, 30)}
TRIED = np.linspace(10, 30, 8)
GRID = [{"x": x} for x in (11.0, 17.0, 26.0)]


def curve(x):
    return np.sin(x / np.arange(2, 5)) + 0.1 * np.sin(50 * x * np.arange(1, 4))


def one_objective(device):
    study = Study(LINE, Minimize("y"), seed=0, device=device)
    for x in TRIED:
        study.tell({"x": x}, curve(x)[0])
    return study, "y"


def a_misreading_among_many(device):
    study = Study(LINE, Minimize("y"), seed=0, device=device)
    for index, x in enumerate(np.linspace(10, 30, 25)):
        study.tell({"x": x}, curve(x)[0] + 5 * (index == 12))
    return study, "y"


def a_vector(device):
    study = Study(LINE, Minimize("z", of="sum(y)"), seed=0, device=device)
    for x in TRIED:
        study.tell({"x": x}, {"y": curve(x)})
    return study, "y"


def across_cases(device, worst=None):
    space = LINE | {"case": Categorical([0, 1])}
    study = Study(space, Minimize("y", worst=worst), across="case", seed=0, device=device)
    for x, case in zip(TRIED, [0, 1] * 4, strict=True):
        study.tell({"x": x, "case": case}, curve(x)[0] + case)
    return study, "y"


def the_worst_case(device):
    return across_cases(device, worst=0)


def within_a_tolerance(device):
    study = Study(LINE, Minimize("y"), tolerances={"x": 1}, seed=0, device=device)
    for x in TRIED:
        study.tell({"x": x}, curve(x)[0])
    return study, "y"


def preferences(device):
    study = Study(LINE, Preference(), seed=0, device=device)
    for _ in range(4):
        better, worse = sorted(study.ask(2), key=lambda trial: abs(trial.params["x"] - 16))
        study.prefer(better, over=worse)
    return study, "utility"


def preferences_over_outcomes(device):
    study = Study(LINE, Preference(outcomes=["a", "b"]), seed=0, device=device)
    for x in TRIED:
        study.tell({"x": x}, dict(zip("ab", curve(x), strict=False)))
    for _ in range(2):
        better, worse = sorted(study.ask_comparison(), key=lambda trial: trial.outcomes["a"])
        study.prefer(better, over=worse)
    return study, "a"


@pytest.mark.parametrize(
    "make",
    [
        *(one_objective, a_misreading_among_many, a_vector, preferences, preferences_over_outcomes),
        *(across_cases, the_worst_case, within_a_tolerance),
    ],
)
def test_a_study_agrees_with_numpy(gpu, make):
    answers = []
    for device in None, "cuda":
        study, outcome = make(device)
        estimate = study.predict(GRID)[outcome]
        chosen = [each.params["x"] for each in (*study.ask(2), study.recommend())]
        answers.append(np.concatenate([estimate.mean, estimate.std, chosen], axis=None))
    assert gpu.syncs
    np.testing.assert_allclose(*answers, rtol=1e-3, atol=1e-4)


def test_results_may_be_any_nest_of_tensors(gpu):
    torch = pytest.importorskip("torch")
    half, two = gpu.tensor(0.5, requires_grad=True), gpu.tensor(2.0, dtype=torch.bfloat16)
    study = Study(LINE, [Minimize("a"), Minimize("b")])
    assert study.tell({"x": 10}, (half, two)).outcomes == {"a": 0.5, "b": 2.0}
    trial = study.tell(
        {"x": 11}, {"a": half, "b": [two], "c": [(half, 1), gpu.tensor([3, 4])]}, noise={"a": half}
    )
    assert np.array_equal(trial.outcomes["c"], [[0.5, 1], [3, 4]])
    for wrong in [half, "1"], [half, gpu.tensor([1, 2])], [half, gpu.tensor(1j)]:
        with pytest.raises(InvalidInput, match="must be a number"):
            study.tell({"x": 12}, wrong)
