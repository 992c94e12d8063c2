"""Cases, tolerances, and limits as the whole goal, as a user meets them."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.special import ndtr

from nextbest import (
    Binary,
    Categorical,
    Integer,
    InvalidInput,
    Maximize,
    Minimize,
    Mixture,
    Molecule,
    Preference,
    Real,
    Space,
    Study,
    TrustRegion,
)
from nextbest.acquisition import EI, UCB, KnowledgeGradient
from nextbest.gp import GP, MultiTaskGP
from nextbest.report import report_html

# Three cases want a low x, and one a high x. The first is also the easiest.
IDEALS, LEVELS = {"a": 0.1, "b": 0.3, "c": 0.3, "d": 0.9}, {"a": 10, "b": 0, "c": 0, "d": 0}
CASES = {"x": Real(0, 1), "case": Categorical([*IDEALS])}
LINE = {"x": Real(0, 1)}


def product(p):
    return 80 + LEVELS[p["case"]] - 100 * (p["x"] - IDEALS[p["case"]]) ** 2


def in_each(x):
    return np.array([product({"x": x, "case": case}) for case in IDEALS])


def surveyed(objective=None, **options):
    study = Study(CASES, objective or Maximize("y"), across="case", seed=0, **options)
    for x, case in itertools.product(np.linspace(0, 1, 7), IDEALS):
        study.tell({"x": x, "case": case}, product({"x": x, "case": case}))
    return study


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("worst", "cases"), [(None, 4), (0, 1), (0.5, 2)])
def test_the_search_finds_the_setting_for_all_cases(worst, cases, seed):
    def target(x):
        return np.sort(in_each(x))[:cases].mean()

    study = Study(CASES, Maximize("y", worst=worst), across="case", seed=seed).run(product, 28)
    pick = study.recommend()
    assert (
        pick.params.keys() == {"x"}
        and target(pick.params["x"]) > max(map(target, np.linspace(0, 1, 201))) - 0.3
    )
    assert pick.mean["y"] == pytest.approx(target(pick.params["x"]), abs=1)


def test_the_worst_of_a_loss_is_its_highest():
    study = Study(CASES, Minimize("y", worst=0), across="case", seed=0).run(lambda p: -product(p), 28)
    assert study.recommend().params["x"] == pytest.approx(0.5625, abs=0.01)  # where a and d meet


def test_predict_gives_the_mean_or_one_case():
    study, truth = surveyed(), in_each(0.45)
    mean = study.predict({"x": 0.45})["y"]
    assert mean.mean == pytest.approx(truth.mean(), abs=0.3)
    assert study.predict({"x": 0.45, "case": "d"})["y"].mean == pytest.approx(truth[3], abs=0.7)
    assert mean.interval(0.9) == pytest.approx((truth.min(), truth.max()), abs=1.5)
    assert np.ptp(mean.interval(0.9, noise=False)) < 2
    with pytest.raises(InvalidInput, match="all of the settings, or in none"):
        study.predict([{"x": 0.1}, {"x": 0.1, "case": "a"}])


def test_the_advice_names_the_case_that_is_served_badly():
    pick = pickle.loads(pickle.dumps(surveyed().recommend()))
    assert [each.forecasts["y"].mean for each in pick.cases] == pytest.approx(
        in_each(pick.params["x"]), abs=1
    )
    assert [each.values for each in pick.cases if each.fault] == [{"case": "d"}]
    assert any("case = d" in each and "another setting would give" in each for each in pick.cautions)


def test_the_case_that_is_least_known_is_run():
    study = Study(
        {"x": Categorical([0.2, 0.9]), "case": CASES["case"]},
        Maximize("y"),
        across="case",
        seed=0,
        repeats=True,
    )
    for x, case in 3 * [*itertools.product([0.2, 0.9], "abd")]:
        study.tell({"x": x, "case": case}, product({"x": x, "case": case}), noise=1)
    assert study.ask().params["case"] == "c"


def test_a_fixed_case_says_only_which_to_run_now():
    study = surveyed()
    trial = study.ask(fixed={"case": "d"})
    assert trial.params["case"] == "d" and trial.params["x"] < 0.6
    assert study.recommend().params == pytest.approx({"x": 0.4}, abs=0.03)
    assert study.recommend({"case": "d"}).params["x"] > 0.8


def test_a_small_screen_is_run_once_in_full_and_batches_hold_no_run_twice():
    space = {"x": Categorical([0.1, 0.4, 0.9]), "case": CASES["case"]}
    study = Study(space, Maximize("y"), across="case", seed=0).run(product, 20, batch=3)
    assert len(study.trials) == len({tuple(each.params.values()) for each in study.trials}) == 12
    assert study.recommend().params == {"x": 0.4} and len(study.recommend().trials) == 4


def test_under_noise_a_run_may_come_again():
    rng, space = np.random.default_rng(0), {"x": Integer(0, 3), "case": Categorical([*"ab"])}
    study = Study(space, Maximize("y"), across="case", seed=0).run(lambda p: p["x"] + 3 * rng.normal(), 16)
    assert len(study.trials) == 16


def test_a_numeric_range_of_cases():
    space = {"x": Real(0, 1), "load": Real(0, 1)}
    study = Study(space, Minimize("y"), across="load", seed=0).run(
        lambda p: (p["x"] - p["load"] ** 2) ** 2, 25
    )
    assert study.recommend().params == pytest.approx({"x": 1 / 3}, abs=0.04)
    assert [each.values["load"] for each in study.recommend().cases] == pytest.approx(
        [0.1, 0.3, 0.5, 0.7, 0.9]
    )


def test_a_limit_must_hold_in_every_case():
    def run(p):
        return {"y": p["x"], "heat": p["x"] + 0.4 * (p["case"] == "d")}

    study = Study(CASES, Maximize("y"), constraints="heat <= 0.9", across="case", seed=0).run(run, 24)
    assert 0.44 < study.recommend().params["x"] <= 0.5
    assert study.chance_feasible({"x": 0.7}) == pytest.approx(0.75, abs=0.05)
    assert study.chance_feasible({"x": 0.7, "case": "d"}) < 0.1
    assert study.decide(1.0).window.ranges["x"][1] <= 0.5


def test_a_case_that_always_fails_is_not_run_for_ever():
    study = Study(CASES, Maximize("y"), across="case", seed=0)
    study.run(lambda p: np.nan if p["case"] == "d" else product(p), 30)
    assert sum(each.state == "failed" for each in study.trials) < 10
    assert abs(study.recommend().params["x"] - 0.25) < 0.15
    assert [each.values for each in study.recommend().cases if each.fault] == [{"case": "d"}]


def peaks(p):
    return 1.5 * np.exp(-(((p["x"] - 0.2) / 0.03) ** 2)) + np.exp(-(((p["x"] - 0.7) / 0.2) ** 2))


@pytest.mark.parametrize(("tolerance", "best"), [(0.005, 0.2), (0.1, 0.7)])
def test_the_tolerance_decides_between_a_thin_peak_and_a_broad_one(tolerance, best):
    study = Study(LINE, Maximize("y"), tolerances={"x": tolerance}, seed=0)
    for x in np.linspace(0, 1, 21):
        study.tell({"x": x}, peaks({"x": x}))
    pick = study.run(peaks, 32).recommend()
    assert pick.params["x"] == pytest.approx(best, abs=0.03)
    in_use = peaks({"x": pick.params["x"] + np.linspace(-tolerance, tolerance, 999)}).mean()
    assert pick.mean["y"] == pytest.approx(in_use, abs=0.02)
    assert study.predict({"x": 0.2})["y"].mean == pytest.approx(1.5, abs=0.05)


def test_the_share_outside_the_limits_and_the_tolerance_that_costs_most():
    space = {name: Real(0, 10) for name in ("temp", "time")}
    study = Study(space, constraints="4 <= y <= 6", tolerances={"time": 2, "temp": 2}, seed=0)
    pick = study.run(lambda p: p["temp"] + 0.01 * p["time"], 16).recommend()
    assert pick.chance_feasible == pytest.approx(0.5, abs=0.03)
    temp, time = pick.tolerance_costs
    assert temp.name == "temp" and temp.chance > 0.2 > 0.05 > time.chance
    assert (
        "of runs outside the limits" in (page := report_html(study))
        and "tolerance of temp costs most" in page
    )


def test_what_a_tolerance_costs_the_objective():
    study = Study(
        {"x": Real(-1, 1), "z": Real(-1, 1)}, Minimize("y"), tolerances={"x": 0.3, "z": 0.3}, seed=0
    )
    costs = study.run(lambda p: p["x"] ** 2 + 5 * p["z"] ** 2, 20).recommend().tolerance_costs
    assert [(each.name, each.gains["y"]) for each in costs] == [
        ("z", pytest.approx(0.15, abs=0.02)),
        ("x", pytest.approx(0.03, abs=0.01)),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_limits_alone_give_the_setting_most_likely_to_meet_them(seed):
    rng, space = np.random.default_rng(seed), {"a": Real(0, 1), "b": Real(0, 1)}
    study = Study(space, constraints=["1800 <= viscosity <= 2200", "adhesion >= 7"], seed=seed)

    def truth(p):
        return np.array([500 + 3000 * p["a"] + 500 * p["b"], 9 - 12 * (p["b"] - 0.7) ** 2 - 2 * p["a"]])

    study.run(
        lambda p: dict(zip(["viscosity", "adhesion"], rng.normal(truth(p), [70, 0.4]), strict=True)), 30
    )
    pick = study.recommend()
    viscosity, adhesion = truth(pick.params)
    chance = np.ptp(ndtr((np.array([1800, 2200]) - viscosity) / 70)) * ndtr((adhesion - 7) / 0.4)
    assert chance > 0.9 and pick.chance_feasible == pytest.approx(chance, abs=0.12)
    assert study.decide().window and all(each.feasible for each in study.pareto)


def with_extras(p):
    y = product(p) - 3 * p["z"]
    return {"y": y, "w": p["x"] + p["z"], "ok": p["x"] < 0.8, "v": np.array([y, y / 2])}


FEATURES = {
    "a cost of a parameter": {"objective": [Maximize("y"), Minimize("cost", of="2 * z")]},
    "a worst share": {"objective": Maximize("y", worst=0.3), "tolerances": {"x": 0.02}},
    "two objectives": {"objective": [Maximize("y"), Minimize("w", worst=0)]},
    "a computed objective": {"objective": Maximize("score", of="y - 2 * x"), "tolerances": {"x": 0.02}},
    "a vector": {"objective": Maximize("score", of="sum(v)")},
    "a pass or a fail": {"objective": Maximize("ok"), "outcomes": {"ok": Binary()}},
    "limits alone": {"objective": None, "constraints": ["y >= 40", "ok == 1"]},
    "a cost": {"cost": "1 + x"},
    "a model": {"model": GP(), "tolerances": {"x": 0.02}},
    "a joint model": {"model": MultiTaskGP(), "constraints": "w <= 1"},
    "an acquisition": {"acquisition": UCB()},
    "a trust region": {"strategy": TrustRegion()},
}


@pytest.mark.parametrize("feature", FEATURES)
def test_cases_and_tolerances_go_with_other_features_in_batches_and_blocks(feature):
    options = {"objective": Maximize("y"), "across": "case", "seed": 0} | FEATURES[feature]
    is_quick = feature not in ("a vector", "a joint model")
    study = Study(CASES | {"z": Real(0, 1)}, **options)
    for block in range(4 if is_quick else 2):
        for trial in study.ask(4):
            result = with_extras(trial.params)
            read = ("y", "w", *study.goal.stated_names)
            study.tell(trial, {name: each for name, each in result.items() if name in read}, block=block)
    pick = study.recommend()
    assert pick.params.keys() == {"x", "z"} and pick.params["x"] < 0.8 and len(pick.cases) == 4
    assert study.decide().action in ("go on", "confirm")


def test_molecules_as_cases_and_a_table_of_candidates():
    pytest.importorskip("rdkit")
    alcohols = ["CO", "CCO", "CCCO", "CC(C)O"]
    rows = [
        {"x": x, "case": each} for x in np.linspace(0, 1, 6) for each in alcohols if (x, each) != (0.4, "CO")
    ]
    study = Study(
        Space({"x": Real(0, 1), "case": Molecule(alcohols)}, candidates=rows),
        Maximize("y"),
        across="case",
        seed=0,
    )
    study.run(lambda p: len(p["case"]) - 20 * (p["x"] - 0.4) ** 2, 14)
    assert all(dict(each.params) in rows for each in study.trials) and study.recommend().params == {"x": 0.4}


def test_they_are_stored(tmp_path):
    goals = [
        {"objective": Maximize("y", worst=0.25), "across": ["case"], "tolerances": {"x": 0.1}},
        {"constraints": "y >= 3"},
    ]
    for number, goal in enumerate(goals):
        path = tmp_path / f"{number}.db"
        with Study(CASES, **goal, storage=path).run(product, 7) as study, Study.load(path) as loaded:
            assert loaded.goal == study.goal and loaded.recommend().params == study.recommend().params


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"across": "cse"}, "Did you mean 'case'"),
        ({"across": ["case", "case"]}, "different parameters"),
        ({"across": ["case", "x"]}, "no setting to choose"),
        ({"across": "case", "steps": 5}, "hard case"),
        ({"across": "case", "objective": Preference()}, "not a Preference"),
        ({"across": "case", "acquisition": KnowledgeGradient()}, "scores single runs"),
        ({"across": "case", "constraints": "x + (case == 'a') <= 1"}, "in every case"),
        ({"across": "case", "space": CASES | {"z": Real(0, 1, when="case == 'a'")}}, "in every case"),
        ({"across": "x", "space": Space(CASES | {"z": Real(0, 1)}, Mixture(["x", "z"]))}, "in every case"),
        ({"across": "case", "space": LINE | {"case": Categorical(range(500))}}, "limit is 128"),
        ({"across": "x", "tolerances": {"x": 0.1}}, "in both"),
        ({"tolerances": {"case": 1}}, "needs a Real or an Integer"),
        ({"tolerances": {"x": -0.1}}, "cannot be negative"),
        ({"tolerances": {"x": "3"}}, "tolerance of 'x'"),
        ({"tolerances": {"x": 3}}, "wider than its range"),
        ({"tolerances": ["x"]}, "must map"),
        ({"objective": Maximize("y", worst=0.5)}, "needs across= or tolerances="),
        ({"objective": None}, "The objective must be"),
        ({"objective": None, "constraints": "x <= 0.5"}, "no aim"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(InvalidInput, match=message):
        Study(**{"space": CASES, "objective": Maximize("y")} | options)


def test_a_worst_share_is_from_0_to_1():
    with pytest.raises(InvalidInput, match="for a quarter"):
        Maximize("y", worst=25)


@pytest.mark.parametrize("limits", [(), "0.3 <= w <= 0.9"])
@pytest.mark.parametrize(
    "goal",
    [
        Maximize("y"),
        Maximize("y", worst=0.4),
        Minimize("y", worst=0),
        [Maximize("y", worst=0), Minimize("w")],
    ],
)
def test_the_score_has_the_gradient_of_its_values(goal, limits):
    study = Study(CASES, goal, constraints=limits, across="case", tolerances={"x": 0.05}, seed=0)
    for setting in study.space.sample(8, seed=0):
        result = {"y": np.exp(product(setting) / 20), "w": setting["x"] + 0.1 * (setting["case"] == "a")}
        study.tell(setting, result, noise={"y": 1, "w": 0.1})
    models, region = study._models_within(None)
    belief = models.belief(region)
    score, points = (
        EI().score(belief, belief.tried[:0], np.random.default_rng(0)),
        np.array([[0.2, 0], [0.7, 1]]),
    )
    step = np.array([1e-5, 0])
    slopes = (score(points + step) - score(points - step)) / 2e-5
    np.testing.assert_allclose(score.linearise(points)[1](), np.c_[slopes, [0, 0]], rtol=2e-3)


def test_terrible_settings_do_not_end_the_refinement_and_good_ones_get_their_cases():
    def loss(p):
        return np.expm1(12 * np.hypot(p["x"] - 0.3, p["z"] - 0.6) ** 1.5) * (1 + IDEALS[p["case"]])

    late = [
        Study(CASES | {"z": Real(0, 1)}, Minimize("y"), across="case", seed=seed)
        .run(loss, 40)
        .to_frame()[20:]
        for seed in range(3)
    ]
    assert np.median([np.hypot(each.x - 0.3, each.z - 0.6) for each in late]) < 0.2
    assert sum(each.duplicated(["x", "z"]).sum() for each in late) >= 10
