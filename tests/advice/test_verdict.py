import numpy as np

from nextbest import Maximize, Minimize, Real, Study
from nextbest.advice.verdict import judge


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
