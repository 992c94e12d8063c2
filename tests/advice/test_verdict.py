import numpy as np
import pytest

from nextbest import Maximize, Minimize, Real, Study
from nextbest.advice.estimates import Estimate
from nextbest.advice.validation import Validation, judge
from nextbest.gp.noise import error_factors


def verdict(function, count, seed=0):
    rng = np.random.default_rng(seed)
    study = Study(dict.fromkeys("abcd", Real(0, 1)), Maximize("y"), seed=0)
    for point in rng.random((count, 4)):
        study.tell(dict(zip("abcd", point, strict=True)), function(point, rng))
    return judge(study.cross_validate()["y"])


def test_noise_is_seldom_taken_for_a_pattern():
    judged = [verdict(lambda _, rng: rng.normal(), 20, seed) for seed in range(10)]
    assert sum(each.is_useful for each in judged) <= 1
    assert all(each.is_useful or "no better than a guess" in each.text for each in judged)


def test_a_smooth_function_is_predicted_well():
    judged = verdict(lambda point, rng: point[0] + point[1] ** 2 + 0.02 * rng.normal(), 20)
    assert judged.is_useful
    assert "predicts unseen results well" in judged.text


def test_too_few_or_equal_results_prove_nothing():
    assert "Too few" in verdict(lambda point, _: point[0], 4).text
    assert not verdict(lambda point, _: 7.5, 10).is_useful


def test_one_diverged_run_does_not_condemn_the_model():
    study = Study({"x": Real(0, 1)}, Minimize("loss"), seed=0)
    for x in np.random.default_rng(0).random(20):
        study.tell({"x": 0.8 * x}, 0.1 + x**2)
    study.tell({"x": 1}, 1e30)
    judged = judge(study.cross_validate()["loss"])
    assert judged.is_useful
    assert "leaves out 1 result" in judged.text


def test_passes_and_fails_are_judged_by_their_chances():
    """Even the true chances leave most of the variance of this outcome, so R² would condemn them."""
    rng = np.random.default_rng(0)
    passed = (rng.random(400) < (chances := rng.choice([0.3, 0.7], 400))).astype(float)
    judged = judge(validated(passed, chances, is_chance=True))
    assert judged.is_useful
    assert "Brier skill 0.1" in judged.text
    assert not judge(validated(passed, rng.permutation(chances), is_chance=True)).is_useful


def test_a_forecast_beyond_a_limit_is_no_miss():
    truth = np.arange(20.0)
    validation = validated(np.maximum(truth, 12), truth, censoring=-1 * (truth < 12))
    assert validation.r_squared == 1
    assert "20 of 20" in judge(validation).text
    assert validated(np.maximum(truth, 12), truth + 5, censoring=-1 * (truth < 12)).inside(0.9).sum() == 9


def test_ranges_that_miss_too_often_are_called_out():
    truth = np.arange(40.0)
    assert judge(validated(truth, truth + 2 * (truth % 2))).is_overconfident
    assert not judge(validated(truth, truth + 2 * (truth % 8 == 0))).is_overconfident


def validated(observed, mean, censoring=None, is_chance=False):
    estimate = Estimate(mean, np.ones(len(mean)), lambda level, noise: (mean - 1, mean + 1), is_chance)
    return Validation((), observed, estimate, np.zeros(len(mean)) if censoring is None else censoring)


def test_a_long_study_is_checked_on_a_sample_that_keeps_its_trials(monkeypatch):
    monkeypatch.setattr("nextbest.advice.validation.ENOUGH_PREDICTED", 10)
    study = Study({"x": Real(0, 1)}, Maximize("y"), seed=0)
    for x in np.linspace(0, 1, 40):
        study.tell({"x": x}, 3 * x)
    found = study.cross_validate()["y"]
    assert found.observed.tolist() == [trial.outcomes["y"] for trial in found.trials]
    assert len(found.trials) == 12 and found.predicted.mean == pytest.approx(found.observed, abs=0.02)


def test_errors_between_designed_levels_are_of_about_the_usual_size():
    """The noise differs from level to level, so nothing is known of it in between."""
    x = np.repeat([0, 0.25, 0.5, 0.75, 1], 12)[:, None]
    squares = (np.random.default_rng(0).normal(size=60) * np.where(x[:, 0] == 1, 10, 1)) ** 2
    between, noisy = error_factors(x, squares)(np.array([[0.125], [1.0]]))
    assert 1 < between < 3 < noisy
