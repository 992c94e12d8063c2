import copy
import math
import pickle

import numpy as np
import pytest
from scipy import stats

from nextbest import (
    Categorical,
    InvalidInput,
    Maximize,
    Minimize,
    NotReady,
    Preference,
    Real,
    Space,
    Study,
)
from nextbest.gp import GP, Fixed, Gaussian, Matern, ZeroMean

LINE = {"x": Real(10, 30)}
XS = np.linspace(10, 30, 9)
NEW = np.array([[11.0], [19.0], [29.5]])
MODEL = GP(ZeroMean(), Matern(lengthscales=Fixed(6.0), scale=Fixed(2.0)), Gaussian(Fixed(0.3)))


def told(objective, function, xs=XS, **options):
    study = Study(LINE, objective, seed=0, **options)
    for x in xs:
        study.tell({"x": x}, function(x))
    return study


def test_best_and_pareto_against_their_definitions():
    results = np.random.default_rng(0).integers(0, 6, (40, 3)).tolist()
    one = Study(LINE, Minimize("a"), constraints=["c < 3"])
    two = Study(LINE, [Minimize("a"), Maximize("b")], constraints=["c < 3"])
    for study in (one, two):
        for row in [*results, [-1, math.nan, math.nan]]:
            study.tell({"x": 10}, dict(zip("abc", row, strict=True)))
    feasible = {number: (-a, b) for number, (a, b, c) in enumerate(results) if c < 3}
    front = {
        number
        for number, own in feasible.items()
        if not any(other != own and min(np.subtract(other, own)) >= 0 for other in feasible.values())
    }
    assert {trial.id for trial in two.pareto} == front
    assert one.best.id == max(feasible, key=lambda number: feasible[number][0])


@pytest.mark.parametrize(
    ("goal", "call"), [([Minimize("a"), Maximize("b")], "pareto"), (Preference(), "ranking")]
)
def test_best_names_the_right_call(goal, call):
    with pytest.raises(InvalidInput, match=call):
        _ = Study(LINE, goal).best


def test_before_any_result():
    study = Study(LINE, Minimize("y"))
    assert (study.best, study.pareto) == (None, [])
    for call in (study.recommend, study.cross_validate, lambda: study.predict(NEW)):
        with pytest.raises(NotReady):
            call()


def test_a_model_of_your_own_is_used_as_given_in_your_units():
    estimate = told(Minimize("y"), math.sin, model=MODEL).predict(NEW)["y"]
    posterior = MODEL.fit(XS[:, None], np.sin(XS))
    assert estimate.mean == pytest.approx(posterior.predict(NEW).mean)
    assert estimate.variance == pytest.approx(posterior.predict(NEW).variance)
    for noise in (False, True):
        expected = posterior.predict(NEW, noise=noise).interval(0.8)
        np.testing.assert_allclose(estimate.interval(0.8, noise=noise), expected)


def test_every_form_of_settings():
    study = told(Minimize("y"), lambda x: (x - 17) ** 2)
    listed = study.predict([{"x": x} for x in XS])["y"]
    for rows in (XS[:, None], study.trials, study.to_frame()):
        assert study.predict(rows)["y"].mean == pytest.approx(listed.mean)
    for row in ({"x": XS[0]}, study.trials[0]):
        single = study.predict(row)["y"]
        assert {type(each) for each in (single.mean, single.std, *single.interval())} == {float}
        assert single.mean == pytest.approx(49, abs=1)
    assert study.predict([])["y"].interval()[0].shape == (0,)


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
@pytest.mark.parametrize("direction", [Minimize, Maximize])
def test_default_estimates_are_in_your_units(scale, direction):
    noise = np.random.default_rng(0).normal(0, 0.2, 120)
    xs, errors = np.linspace(10, 30, 120), iter(noise)
    study = told(direction("y"), lambda x: scale * (5 + math.sin(x / 3) + next(errors)), xs)
    estimate, truth = study.predict(xs[:, None])["y"], 5 + np.sin(xs / 3)
    low, high = np.divide(estimate.interval(0.9), scale)
    assert estimate.mean / scale == pytest.approx(truth, abs=0.3)
    assert 0.02 < np.median(estimate.std / scale) < 0.1
    repeats = truth + np.random.default_rng(1).normal(0, 0.2, (50, 120))
    assert 0.82 < np.mean((low < repeats) & (repeats < high)) < 0.97


def test_a_computed_objective_against_its_exact_law():
    study = told(Minimize("z", of="exp(y) + x"), lambda x: {"y": math.sin(x)}, model=MODEL)
    z, y = (study.predict(NEW)[name] for name in "zy")
    law = stats.lognorm(y.std, loc=NEW[:, 0], scale=np.exp(y.mean))
    assert z.mean == pytest.approx(law.mean(), abs=0.01)
    assert z.std == pytest.approx(law.std(), rel=0.03)
    np.testing.assert_allclose(z.interval(0.8, noise=False), law.interval(0.8), atol=0.02)
    np.testing.assert_allclose(z.interval(0.8), np.exp(y.interval(0.8)) + NEW[:, 0], atol=0.15)
    assert study.predict([])["z"].mean.shape == (0,)


def test_a_known_cost_is_computed_not_modelled():
    study = told([Maximize("y"), Minimize("cost", of="3 * x")], math.sin)
    cost = study.predict(NEW)["cost"]
    np.testing.assert_allclose([cost.mean, *cost.interval()], [3 * NEW[:, 0]] * 3)
    assert not cost.std.any()


def test_a_matrix_outcome_keeps_its_shape():
    study = told(Maximize("z", of=lambda o: o["y"].sum(axis=(-1, -2))), lambda x: {"y": x * np.eye(2, 3)})
    assert study.predict(NEW)["y"].mean == pytest.approx(NEW[:, :, None] * np.eye(2, 3), abs=0.1)
    assert study.ask().params["x"] > 28


@pytest.mark.parametrize(
    ("goal", "function"),
    [
        (Minimize("y"), lambda p: {"y": math.sin(p["x"]), "seconds": p["x"]}),
        ([Minimize("y"), Maximize("z")], lambda p: {"y": math.sin(p["x"]), "z": p["x"]}),
        (Minimize("z", of="sum(y**2)"), lambda p: {"y": np.sin(p["x"] / np.arange(2, 5))}),
    ],
    ids=["one", "two", "vector"],
)
def test_questions_never_change_suggestions(goal, function):
    def pry(study, event):
        if any(trial.state == "done" for trial in study.trials):
            _ = dict(study.predict(NEW)), dict(study.recommend().mean), study.pareto

    curious = Study(LINE, goal, seed=0, initial=3, callbacks=pry).run(function, 5)
    dict(curious.cross_validate())
    plain = Study(LINE, goal, seed=0, initial=3).run(function, 6)
    assert curious.run(function, 6).trials == plain.trials


def test_a_recommendation_is_not_fooled_by_a_lucky_reading():
    def misses(seed):
        errors = iter(np.random.default_rng(seed).normal(0, 0.3, 60))
        study = told(Minimize("y"), lambda x: ((x - 17) / 8) ** 2 + next(errors), np.linspace(10, 30, 60))
        study.tell({"x": 25}, -0.9)
        recommendation = study.recommend()
        assert study.best.params == {"x": 25}
        assert recommendation.mean["y"] == pytest.approx(0, abs=0.3)  # the noise of one reading
        return abs(recommendation.params["x"] - 17)

    assert np.mean([misses(seed) for seed in range(8)]) < 1.6


def test_a_computed_objective_is_as_uncertain_as_what_it_reads():
    study = told(Minimize("cost", of=lambda outcomes: 2 * outcomes["y"]), lambda x: {"y": np.sin(x / 5)})
    prediction = study.predict([{"x": 11.0}, {"x": 21.0}])
    assert prediction["cost"].std == pytest.approx(2 * prediction["y"].std, rel=0.05)


def test_a_recommendation_keeps_clear_of_a_constraint():
    xs = np.linspace(10, 30, 13)
    study = told(Maximize("y"), lambda x: {"y": x, "c": x**2}, xs, constraints=["c <= 441"])
    assert 20 < study.recommend().params["x"] <= 21.01
    hopeless = told(Maximize("y"), lambda x: {"y": x, "c": x**2}, constraints=["c <= 0"]).recommend()
    assert (hopeless.params["x"], hopeless.reason[:23]) == (10, "the nearest to feasible")


def test_a_compromise_lies_between_the_objectives_and_within_thresholds():
    def both(x):
        return {"a": (x - 10) ** 2, "b": (x - 30) ** 2}

    assert told([Minimize("a"), Minimize("b")], both).recommend().params == {"x": 20}
    assert told([Minimize("a", threshold=30), Minimize("b")], both).recommend().params["x"] < 16


@pytest.mark.parametrize(
    "goal", [Maximize("y"), [Maximize("y"), Minimize("cost", of="x")]], ids=["one", "two"]
)
@pytest.mark.parametrize(
    "space", [Space({"x": Real(12, 24, step=4)}), Space(LINE, candidates={"x": [12, 16, 20, 24]})], ids=repr
)
def test_a_recommendation_is_a_setting_that_can_be_made(goal, space):
    study = Study(space, goal)
    for x in (10.5, 13, 17, 21, 29):
        study.tell({"x": x}, x)
    assert study.recommend().params["x"] in (12, 16, 20, 24)


def test_a_recommendation_within_a_context():
    study = Study({**LINE, "site": Categorical(["A", "B"])}, Minimize("y"), seed=0)

    def function(p):
        return (p["x"] - {"A": 14, "B": 25}[p["site"]]) ** 2 + 50 * (p["site"] == "B")

    study.run(function, 9, fixed={"site": "A"}).run(function, 18, fixed={"site": "B"})
    with pytest.raises(InvalidInput, match=r"fixed=\{'site'"):
        study.recommend()
    assert study.recommend({"site": "B"}).params == {"x": pytest.approx(25, abs=1), "site": "B"}
    assert study.recommend({}).params == {"x": pytest.approx(14, abs=1), "site": "A"}


def test_cross_validation_against_leaving_each_setting_out_by_hand():
    xs = np.append(XS, XS[4])
    check = told(Minimize("y"), math.sin, xs, model=MODEL).cross_validate()["y"]
    for row in (0, 4):
        rest = xs[xs != xs[row]]
        expected = MODEL.fit(rest[:, None], np.sin(rest)).predict(xs[[row], None])
        assert check.predicted.mean[row] == pytest.approx(expected.mean[0])
        assert check.predicted.std[row] == pytest.approx(expected.std[0])
    assert check.r_squared == pytest.approx(
        1 - np.mean((check.predicted.mean - np.sin(xs)) ** 2) / np.sin(xs).var()
    )


def test_cross_validation_does_not_flatter_pure_noise():
    scores = []
    for seed in range(8):
        study, rng = (
            Study({name: Real(0, 1) for name in "abcdef"}, Minimize("y")),
            np.random.default_rng(seed),
        )
        for row in rng.random((14, 6)):
            study.tell(dict(zip("abcdef", row, strict=True)), rng.normal())
        scores.append(study.cross_validate()["y"].r_squared)
    assert np.median(scores) < 0


def test_a_lone_result_cannot_be_cross_validated():
    check = told(Minimize("y"), math.sin, [12]).cross_validate()["y"]
    assert np.isnan(check.predicted.mean).all()
    assert check.r_squared == 0


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_goes_on_as_the_original(duplicate):
    study = told(Minimize("y"), lambda x: {"y": math.sin(x), "c": x}, constraints=["c <= 25"])
    recommendation = study.recommend()
    assert duplicate(recommendation) == recommendation
    twin = duplicate(study)
    assert twin.ask() == study.ask()


def test_trials_with_a_choice_that_was_dropped_still_count():
    study = Study({**LINE, "site": Categorical(["A", "B"])}, Maximize("y"), seed=0).run(lambda p: p["x"], 6)
    study.change_space({**LINE, "site": Categorical(["A", "C"])})
    assert study.predict(study.trials)["y"].mean == pytest.approx(study.to_frame()["y"].tolist(), abs=0.5)
    assert study.recommend().params["site"] != "B"


def test_the_chance_of_meeting_a_limit_is_that_of_a_new_measurement():
    study = Study(LINE, Maximize("y"), constraints=["y <= 1"], model=MODEL)
    for x in XS:
        study.tell({"x": x}, (x - 10) / 10)
    estimate = study.predict({"x": 19.0})["y"]
    expected = stats.norm.cdf(1, estimate.mean, (estimate.interval(0.9)[1] - estimate.mean) / 1.645)
    assert study.chance_feasible({"x": 19.0}) == pytest.approx(expected, abs=0.05)
    assert 0.2 < expected < 0.8
