"""Cases in which advice is easily wrong or too sure, all under default settings."""

import math

import numpy as np
import pandas as pd
import pytest

from nextbest import (
    Above,
    Below,
    Binary,
    Bounded,
    Categorical,
    Integer,
    Maximize,
    Minimize,
    Real,
    StopWhenUnlikely,
    Study,
)
from nextbest.strategy import GlobalStep, Repeating

SQUARE = {"x": Real(0, 1), "z": Real(0, 1)}
TUNING = {"lr": Real(1e-5, 1, log=True), "decay": Real(0, 1)}


def scattered(count, seed, names="xz"):
    return [
        dict(zip(names, row, strict=True))
        for row in np.random.default_rng(seed).random((count, len(names))).tolist()
    ]


def told(rows, function, goal=None, space=None, **options):
    study = Study(space or {name: Real(0, 1) for name in rows[0]}, goal or Minimize("y"), seed=0, **options)
    for row in rows:
        study.tell(row, function(row))
    return study


def bowl(p):
    return (p["x"] - 0.3) ** 2 + math.sin(1.3 * (p["z"] - 0.65)) ** 2


def inside(estimate, values, **options):
    low, high = estimate.interval(0.9, **options)
    return (low <= values) & (values <= high)


@pytest.mark.parametrize("seed", range(6))
def test_no_recommendation_over_a_cliff(seed):
    def loss(p):
        return (
            2.3
            if p["lr"] > 0.03
            else 0.25 + 0.1 * math.log10(0.03 / p["lr"]) + 0.05 * (p["decay"] - 0.4) ** 2
        )

    study = Study(TUNING, Minimize("y"), seed=seed).run(loss, 40)
    assert loss(study.recommend().params) < study.best.outcomes["y"] + 0.02


@pytest.mark.parametrize("seed", range(4))
def test_no_recommendation_where_trials_fail(seed):
    def loss(p):
        return math.nan if p["lr"] > 0.1 else -math.log10(p["lr"]) + (p["decay"] - 0.4) ** 2

    assert 0.03 < Study(TUNING, Minimize("y"), seed=seed).run(loss, 30).recommend().params["lr"] <= 0.1


def test_old_failures_are_not_forgotten():
    study = Study(SQUARE, Maximize("y"), seed=0)
    for count, low, high, fails in ((40, 0.8, 1, True), (200, 0, 0.1, True), (60, 0.15, 0.7, False)):
        for row in scattered(count, count):
            row["x"] = low + (high - low) * row["x"]
            study.tell(row, math.nan if fails else row["x"])
    assert 0.6 < study.recommend().params["x"] < 0.8
    assert study.ask().params["x"] < 0.82


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("success", [1, 7.5])
def test_a_single_success_counts(seed, success):
    rows = scattered(11, seed)
    study = told(rows, lambda row: success * (row is rows[4]), Maximize("y"))
    estimate = study.predict(rows[4])["y"]
    assert estimate.mean > 0.25 * success
    assert estimate.std > 1e-3
    assert math.dist(study.recommend().params.values(), rows[4].values()) < 0.1


def test_a_discounted_reading_is_named_and_not_recommended():
    rows = scattered(60, 0)
    advice = told(rows, lambda row: -3 if row is rows[7] else bowl(row)).recommend()
    assert bowl(advice.params) < 0.02
    assert [each for each in advice.cautions if "trial 7, -3, is discounted" in each]


@pytest.mark.parametrize("seed", range(6))
def test_close_readings_on_a_narrow_peak_are_believed(seed):
    rng = np.random.default_rng(seed)
    names, width, depth = "xzvw"[: rng.integers(2, 5)], rng.uniform(0.01, 0.03), rng.uniform(1, 3)
    middle, top = rng.uniform(0.15, 0.85, (2, len(names)))

    def peaked(p):
        x = [*p.values()]
        return math.dist(x, middle) ** 2 - depth * math.exp(-((math.dist(x, top) / width) ** 2))

    close = top + width * rng.uniform(-0.5, 0.5, (6, len(names)))
    study = told(scattered(100, seed, names) + [dict(zip(names, x, strict=True)) for x in close], peaked)
    assert peaked(study.recommend().params) < study.best.outcomes["y"] + 0.15 * depth


def test_the_deepest_of_many_growing_ripples_is_found():
    grid, found = np.linspace(0, 1, 10_001), []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        count, phase, end, power = rng.uniform(13, 15), rng.uniform(0, 7), seed % 2, rng.choice([0.5, 1, 2])

        def rippled(p, count=count, phase=phase, end=end, power=power):
            return abs(end - p["x"]) ** power * np.sin(2 * np.pi * count * abs(end - p["x"]) + phase)

        pick = Study({"x": Real(0, 1)}, Minimize("y"), seed=seed).run(rippled, 60).recommend().params["x"]
        found.append(abs(pick - grid[rippled({"x": grid}).argmin()]) < 0.25 / count)
    assert np.mean(found) >= 0.8


def test_an_early_pick_among_results_over_decades_is_about_as_good_as_the_best_result():
    ratios = []
    for seed in range(16):
        middle = np.random.default_rng(seed).uniform(0.2, 0.8, 2)

        def valley(p, middle=middle):
            x, z = 4 * ([*p.values()] - middle)
            return 1 + x**2 + 100 * (z - x**2) ** 2

        study = Study(SQUARE, Minimize("y"), seed=seed).run(valley, 10)
        ratios.append(valley(study.recommend().params) / study.best.outcomes["y"])
    assert np.log(ratios).mean() < math.log(1.25)


def test_a_pick_beside_a_cliff_is_as_good_as_the_best_result():
    losses = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        middle, normal, height = rng.uniform(0.3, 0.7, 3), rng.standard_normal(3), 10 ** rng.uniform(2, 4)

        def loss(p, middle=middle, normal=normal, height=height):
            offset = [*p.values()] - middle
            return height if offset @ normal > 0.1 * np.linalg.norm(normal) else offset @ offset

        study = told(scattered(24, seed, "xzw"), loss)
        advice = study.recommend()
        losses.append([loss(advice.params), study.best.outcomes["y"]])
        assert advice.mean["y"] == pytest.approx(loss(advice.params), abs=0.1)
    picked, best = np.mean(losses, axis=0)
    assert picked <= best


@pytest.mark.parametrize("seed", range(4))
def test_fine_ripples_are_not_taken_for_noise(seed):
    def rippled(p):
        return 20 * bowl(p) + 5 * math.sin(170 * p["x"]) + 5 * math.sin(230 * p["z"])

    study = Study(SQUARE, Minimize("y"), seed=seed).run(rippled, 50)
    assert rippled(study.recommend().params) <= study.best.outcomes["y"] + 0.1


def test_a_branch_with_a_decent_constant_does_not_hold_the_search():
    space = {
        "kind": Categorical(["plain", "tuned"]),
        **{name: Real(0, 1, when="kind == 'tuned'") for name in "xz"},
        "w": Real(0, 1),
    }

    def loss(p):
        return 0.3 if p["kind"] == "plain" else 0.1 + 4 * bowl(p) + 2 * (p["w"] - 0.6) ** 2

    found = [
        Study(space, Minimize("y"), seed=seed).run(loss, 40).best.outcomes["y"] < 0.13 for seed in range(10)
    ]
    assert sum(found) >= 9


@pytest.mark.parametrize("outcomes", [None, {"y": Binary()}], ids=["undeclared", "declared"])
def test_results_that_pass_or_fail_give_a_calibrated_chance(outcomes):
    misses, held = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        top, highest, steepness = rng.uniform(0.15, 0.85, 2), rng.uniform(0.5, 0.95), rng.uniform(2, 8)

        def rate(p, top=top, highest=highest, steepness=steepness):
            return highest * math.exp(-steepness * math.dist(p.values(), top) ** 2)

        study = Study(SQUARE, Maximize("y"), seed=seed, outcomes=outcomes)
        advice = study.run(lambda p, rng=rng, rate=rate: bool(rng.random() < rate(p)), 60).recommend()
        misses.append(advice.mean["y"] - rate(advice.params))
        estimate = study.predict(rows := scattered(100, 99))["y"]
        assert 0 <= estimate.interval()[0].min() < estimate.interval()[1].max() <= 1
        held.append(inside(estimate, np.array([*map(rate, rows)])).mean())
    assert np.abs(misses).mean() < 0.12
    assert np.mean(held) > 0.75


def test_a_limit_that_passes_or_fails_is_kept():
    study = Study(SQUARE, Maximize("y"), constraints=["stable == 1"], outcomes={"stable": Binary()}, seed=0)
    advice = study.run(lambda p: {"y": p["x"] - (p["z"] - 0.5) ** 2, "stable": p["x"] < 0.6}, 40).recommend()
    assert 0.4 < advice.params["x"] < 0.6
    assert 0.7 < advice.chance_feasible < 1
    assert study.predict({"x": 0.95, "z": 0.5})["stable"].mean < 0.25


@pytest.mark.parametrize("of", [None, "y + 0 * x"], ids=["plain", "computed"])
def test_no_forecast_leaves_the_bounds(of):
    study = Study(SQUARE, Maximize("z2" if of else "y", of=of), outcomes={"y": Bounded(0, 100)}, seed=0)
    study.run(lambda p: {"y": min(max(130 - 400 * bowl(p), 0), 100)}, 20)
    for estimate in study.predict(scattered(300, 1)).values():
        assert 0 <= estimate.interval(0.99)[0].min() <= estimate.mean.min()
        assert 95 < estimate.mean.max() <= estimate.interval(0.99)[1].max() <= 100
    assert study.chance_of_gain(0.1) < 0.01


@pytest.mark.parametrize(("limit", "sign"), [(Below, 1), (Above, -1)])
def test_a_reading_beyond_a_limit_is_not_taken_at_the_limit(limit, sign):
    rows = [{"x": x} for x in np.linspace(0, 1, 15)]
    study = told(rows, lambda p: limit(sign * 0.4) if p["x"] < 0.4 else sign * p["x"])
    assert sign * study.predict({"x": 0.1})["y"].mean < 0.3


def test_ranges_allow_for_noise_that_was_never_measured():
    truths, repeats = [], []
    for seed in range(24):
        rng = np.random.default_rng(seed)
        study = told(scattered(25, seed, "xzw"), lambda row, rng=rng: bowl(row) + 0.1 * rng.normal())
        best = study.best.params
        estimate = study.predict(best)["y"]
        truths.append(inside(estimate, bowl(best), noise=False))
        repeats.append(inside(estimate, bowl(best) + 0.1 * rng.normal(size=200)).mean())
    assert np.mean(repeats) > 0.72
    assert np.mean(truths) > 0.7


def test_error_bars_from_duplicates_do_no_harm():
    def regret(seed, bars):
        rng, study = np.random.default_rng(seed), Study(SQUARE, Minimize("y"), seed=seed)
        for row in scattered(40, seed):
            pair = bowl(row) + 0.1 * rng.normal(size=2)
            study.tell(row, pair.mean(), noise=pair.std(ddof=1) / 2**0.5 if bars else None)
        return bowl(study.recommend().params)

    assert np.mean([regret(seed, True) for seed in range(36)]) < 1.5 * np.mean(
        [regret(seed, False) for seed in range(36)]
    )


@pytest.mark.parametrize(
    "loud", [lambda p: p["x"] > 0.7, lambda p: 0.35 < p["z"] < 0.65], ids=["side", "middle"]
)
def test_ranges_widen_where_the_noise_does(loud):
    held = []
    for seed in range(3):
        rng = np.random.default_rng(seed)

        def measure(p, rng=rng):
            return bowl(p) + rng.normal() * (0.2 if loud(p) else 0.01)

        study, rows = told(scattered(80, seed), measure), [*filter(loud, scattered(600, 99))]
        held.append(inside(study.predict(rows)["y"], np.array([*map(measure, rows)])).mean())
    assert np.mean(held) > 0.75


def test_a_run_does_not_stop_beside_a_narrow_peak():
    def peaked(p):
        return bowl(p) - 0.5 * math.exp(-((p["x"] - 0.42) ** 2 + (p["z"] - 0.55) ** 2) / 0.06**2)

    for seed in range(4):
        study = Study(SQUARE, Minimize("y"), seed=seed, callbacks=StopWhenUnlikely(0.1)).run(peaked, 25)
        assert study.best.outcomes["y"] < -0.3 or study.chance_of_gain(0.1) > 0.01


def test_the_order_of_the_rows_makes_no_difference():
    frame = pd.DataFrame(scattered(250, 0, "xzw"))
    frame["y"] = np.sin(9 * frame["x"]) * frame["z"] + np.random.default_rng(1).normal(0, 0.2, 250)
    estimates = []
    for rows in (frame, frame.sample(frac=1, random_state=0)):
        study = Study({name: Real(0, 1) for name in "xzw"}, Minimize("y"))
        study.tell(rows)
        estimates.append(study.predict(scattered(20, 5, "xzw"))["y"].mean)
    assert estimates[0] == pytest.approx(estimates[1], abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_chance_of_meeting_a_window_is_shown_and_respected(seed):
    rng = np.random.default_rng(seed)

    def slump(p):
        return 14 * p["x"] - 3 * p["z"] + 2 * math.sin(6 * p["w"])

    def measure(p):
        return {"y": 5 - p["x"] + p["z"] + p["w"], "slump": slump(p) + rng.normal()}

    advice = told(scattered(40, seed, "xzw"), measure, constraints=["4 <= slump <= 8"]).recommend()
    truth = np.mean(np.abs(slump(advice.params) + rng.normal(size=2000) - 6) <= 2)
    assert truth > 0.6
    assert advice.chance_feasible == pytest.approx(truth, abs=0.25)
    assert any(f"{advice.chance_feasible:.0%}" in each for each in advice.cautions) == (
        advice.chance_feasible < 0.9
    )


def test_a_recommendation_beyond_the_data_says_so():
    rows = [{"x": 0.4 * row["x"], "z": row["z"]} for row in scattered(30, 0)]
    advice = told(rows, lambda p: (p["z"] - 0.5) ** 2 - 3 * p["x"]).recommend()
    assert advice.params["x"] > 0.45
    assert (advice.trials, advice.chance_feasible) == ((), 1)
    assert any("outside all that was tried in x" in each for each in advice.cautions)


def test_the_ages_of_one_mix_are_held_out_together():
    rng = np.random.default_rng(0)
    mixes = [(row, rng.normal()) for row in scattered(20, 0, "xzw")]
    study = Study({**{name: Real(0, 1) for name in "xzw"}, "age": Integer(1, 28)}, Maximize("y"))
    for row, own in mixes:
        for age in (3, 7, 28):
            study.tell({**row, "age": age}, own + 0.01 * age)
    assert study.cross_validate()["y"].r_squared < 0.2
    assert any("no better than a guess" in each for each in study.recommend().cautions)


@pytest.mark.parametrize("seed", range(3))
def test_a_compromise_is_a_listed_trade_off(seed):
    rng = np.random.default_rng(seed)
    study = told(
        scattered(30, seed),
        lambda p: {"a": p["x"] + 0.2 * rng.normal(), "b": bowl(p) + 0.2 * rng.normal()},
        [Maximize("a"), Minimize("b")],
    )
    assert study.recommend().trials[0] in study.pareto


def test_runs_that_round_to_the_recommendation_are_named():
    space = {"x": Real(0.5, 2.5, step=0.01), "kind": Categorical(["a", "b"])}
    rows = [{"x": 1.106, "kind": "a"}] * 5 + [
        {"x": x, "kind": kind} for x in (0.5, 0.8, 1.5, 2, 2.5) for kind in "ab"
    ]
    advice = told(rows, lambda p: abs(p["x"] - 1.106) ** 0.5 + (p["kind"] == "b"), space=space).recommend()
    assert (advice.params["x"], [trial.id for trial in advice.trials]) == (1.11, [0, 1, 2, 3, 4])


def test_asking_changes_no_advice():
    rng = np.random.default_rng(0)
    study = Study(SQUARE, Minimize("y"), seed=0).run(lambda p: bowl(p) + 0.05 * rng.normal(), 15)

    def advice():
        estimate = study.predict(scattered(3, 0))["y"]
        return (
            study.recommend().params,
            np.array(estimate.interval()).tolist(),
            study.cross_validate()["y"].r_squared,
        )

    before = advice()
    study.ask(2)
    assert advice() == before


def test_a_noisy_search_repeats_its_best_setting_and_a_clean_one_does_not():
    def repeats(noise, seed):
        rng = np.random.default_rng(seed)
        study = Study(SQUARE, Minimize("y"), seed=seed).run(lambda p: bowl(p) + noise * rng.normal(), 30)
        return sum("repeat" in trial.reason for trial in study.trials)

    assert all(repeats(0.1, seed) for seed in range(3))
    assert not any(repeats(0, seed) for seed in range(3))


def test_untried_combinations_of_choices_are_not_ruled_out():
    rng = np.random.default_rng(0)
    effects, quirks = rng.normal(0, 3, (3, 6)), rng.normal(0, 1, (6, 6, 6))
    study = Study({name: Categorical(range(6)) for name in "abc"}, Maximize("y"), seed=0)
    study.run(lambda p: effects[range(3), [*p.values()]].sum() + quirks[(*p.values(),)], 30)
    assert 0.05 < study.chance_of_gain(0.5) < 0.4


def with_a_slip(column, seed, count):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((count, 3)), columns=[*"xzw"])
    frame["y"] = rng.normal(80 * np.exp(-2 * ((frame - 0.6) ** 2).sum(axis=1)), 2)
    frame.loc[(frame["y"] - 60).abs().idxmin(), column] *= 10
    study = Study(SQUARE | {"w": Real(0, 1)}, Maximize("y"), seed=0)
    study.tell(frame)
    return study.recommend()


@pytest.mark.filterwarnings("ignore:.*outside")
@pytest.mark.parametrize(("column", "cautions"), [("x", 0), ("y", 1)])
def test_one_slip_does_not_discredit_the_model(column, cautions):
    found = with_a_slip(column, 0, 40).cautions
    assert len(found) == cautions and all("discounted" in each for each in found)


def test_a_recommendation_that_rests_on_a_lone_result_says_so():
    assert any("far beyond all other results" in each for each in with_a_slip("y", 0, 20).cautions)


def test_a_contender_is_repeated_only_if_that_promises_more_than_a_new_setting():
    def reason(xs, step=0.01):
        x_range = Real(0, 1, step=step)
        study, rng = (
            Study({"x": x_range}, Maximize("y"), seed=0, strategy=Repeating(GlobalStep(margin=0.5))),
            np.random.default_rng(0),
        )
        for x in xs:
            study.tell({"x": x}, 10 * abs(2 * x - 1) + rng.normal(), noise=1.0)
        return study.ask().reason

    assert reason(np.linspace(0, 1, 21)).startswith("a repeat")  # the two ends are nearly level
    assert not reason(np.linspace(0.3, 0.7, 21)).startswith("a repeat")
    assert not reason(np.linspace(0, 1, 21), step=None).startswith("a repeat")


@pytest.mark.parametrize("name", ["y", "computed"])
def test_ranges_hold_on_both_sides_where_results_crowd_at_the_bad_end(name):
    def misses(seed):
        rng, rows = np.random.default_rng(seed), scattered(400, seed, "abc")
        x = pd.DataFrame(rows).to_numpy()
        y = np.exp(x @ rng.normal(size=3) + np.sin(4 * x[:, 0])) * rng.exponential(size=len(x))
        readings, goal = iter(y), Maximize("y") if name == "y" else Maximize(name, of="2 * y")
        study = told(rows[:100], lambda row: {"y": next(readings)}, goal)
        low, high = study.predict(rows[100:])[name].interval(0.9)
        unseen = y[100:] * (1 if name == "y" else 2)
        return np.mean(unseen < low), np.mean(unseen > high)

    assert np.mean([misses(seed) for seed in range(16)], axis=0) == pytest.approx([0.05, 0.05], abs=0.04)
