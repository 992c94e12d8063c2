"""Evidence that is easy to misread: limits, simulations, shared batches, uneven noise, other campaigns."""

import numpy as np
import pandas as pd
import pytest

from nextbest import Above, Below, Binary, Bounded, Categorical, InvalidInput, Maximize, Minimize, Real, Study
from nextbest.acquisition import KnowledgeGradient
from nextbest.gp import MultiTaskGP, SparseGP, default_model
from nextbest.strategy.default import default

LINE = {"x": Real(0, 1)}


def coverage(forecast, truth, **options):
    low, high = forecast.interval(0.9, **options)
    return np.mean((low <= truth) & (truth <= high))


def test_an_outlier_is_set_aside_in_blocks_too():
    rng = np.random.default_rng(0)
    study = Study(LINE, Maximize("y"), seed=0)
    for index, x in enumerate(np.linspace(0, 1, 36)):
        typo = 30 * (index == 10)
        study.tell({"x": x}, np.sin(3 * x) + index % 3 + typo + 0.02 * rng.normal(), block=index % 3)
    assert study.predict({"x": 10 / 35})["y"].mean == pytest.approx(np.sin(3 * 10 / 35) + 1, abs=0.2)


def test_skewed_results_are_warped_in_blocks_too():
    rng, new = np.random.default_rng(0), np.linspace(0.3, 0.5, 9)
    study = Study(LINE, Minimize("y"), seed=0)
    for index, x in enumerate(rng.random(30)):
        study.tell({"x": x}, np.exp(30 * (x - 0.4) ** 2 + 0.1 * rng.normal()), block=index % 5)
    ends = study.predict(new[:, None])["y"].interval(0.9, noise=False)
    np.testing.assert_allclose(ends, [np.exp(30 * (new - 0.4) ** 2)] * 2, atol=1)


def test_a_first_step_counts_beside_a_campaign():
    def forecast(early):
        study = Study(LINE, Minimize("y"), steps=10, stopping=lambda trial, _: trial.params["x"] > 0.6)
        study.learn_from(pd.DataFrame({"x": (x := np.linspace(0, 0.5, 20)), "y": np.sin(12 * x)}))
        for x in np.linspace(0, 0.5, 10):
            trial = study.add({"x": x}, by_hand=True)
            for step in range(1, 11):
                study.report(trial, step, np.sin(12 * x) + 1 / step)
        study.report(study.add({"x": 0.9}, by_hand=True), 1, early)
        return study.predict({"x": 0.9})["y"].mean

    assert forecast(2.0) - forecast(0.0) > 1


def test_slopes_and_offsets_both_count():
    """Each day has one side of the line to itself, so only the slopes show that the step is the days'."""
    study = Study(LINE, Maximize("y"), seed=0)
    for x in np.linspace(0, 1, 8):
        result = {"y": np.sin(5 * x) + 3 * (x > 0.5), "dy/dx": 5 * np.cos(5 * x)}
        study.tell({"x": x}, result, block="late" if x > 0.5 else "early")
    new = np.linspace(0, 1, 15)
    assert np.ptp(study.predict(new[:, None])["y"].mean - np.sin(5 * new)) < 0.1


def test_a_stand_in_counts_where_blocks_hide_its_link():
    rng = np.random.default_rng(0)
    study = Study(LINE, Maximize("y"), stand_ins={"y": "early"}, seed=0)
    for index, x in enumerate(np.linspace(0, 0.5, 18)):
        shift, noise = 4 * (index % 3 - 1), 0.02 * rng.normal()
        study.tell({"x": x}, {"y": np.sin(12 * x) + shift + noise, "early": np.sin(12 * x)}, block=index % 3)
    for x, early in ((0.7, 0.8), (0.95, -0.8)):
        study.tell({"x": x}, {"early": early}, block=1)
    assert -np.diff(study.predict([{"x": 0.7}, {"x": 0.95}])["y"].mean) > 0.8


@pytest.mark.parametrize("model", [MultiTaskGP(), SparseGP()], ids=["MultiTaskGP", "SparseGP"])
class TestModelsOfPlainNumbers:
    def test_a_limit_is_heeded(self, model):
        study = Study(LINE, Maximize("y"), constraints="z <= 10.5", model=model, seed=0)
        for x in np.linspace(0, 1, 16):
            study.tell({"x": x}, {"y": x, "z": 20 * x if x < 0.5 else Above(10)})
        assert study.predict({"x": 0.9})["z"].mean > 11
        assert study.recommend().params["x"] < 0.65

    def test_passes_and_fails_are_refused(self, model):
        with pytest.raises(InvalidInput, match="passes or fails"):
            Study(LINE, Maximize("y"), outcomes={"y": Binary()}, model=model)

    def test_forecasts_keep_within_bounds(self, model):
        study = Study(LINE, Maximize("y"), outcomes={"y": Bounded(0, 100)}, model=model, seed=0)
        for x in np.linspace(0, 0.6, 8):
            study.tell({"x": x}, {"y": 160 * x})
        assert study.predict({"x": 1.0})["y"].interval(0.9, noise=False)[1] <= 100


def test_a_stand_in_may_be_a_limit():
    def forecast(reading):
        study = Study(LINE, Maximize("y"), stand_ins={"y": "early"}, seed=0)
        for x in np.linspace(0, 0.6, 10):
            study.tell({"x": x}, {"y": 100 * x, "early": 50 * x})
        study.tell({"x": 1.0}, {"early": reading})
        return study.predict({"x": 1.0})["y"].mean

    assert forecast(Above(35)) == pytest.approx(100, abs=10)
    assert forecast(Below(35)) < forecast(35) + 1 < 80


def test_exact_simulations_do_not_make_noisy_runs_look_exact():
    held = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        study = Study({"x": Real(0, 1), "z": Real(0, 1), "on": Categorical(["rig", "code"])}, Maximize("y"))

        def truth(x, z):
            return np.sin(4 * x) + np.cos(3 * z)

        for x, z in rng.random((60, 2)):
            study.tell({"x": x, "z": z, "on": "code"}, 1.3 * truth(x, z) + 1)
        for x, z in rng.random((8, 2)):
            study.tell({"x": x, "z": z, "on": "rig"}, truth(x, z) + 0.3 * rng.normal())
        new = pd.DataFrame(rng.random((30, 2)), columns=["x", "z"]).assign(on="rig")
        forecast, values = study.predict(new, {"on": "rig"})["y"], truth(new.x, new.z).to_numpy()
        held.append([coverage(forecast, values, noise=False), np.abs(forecast.mean - values).mean()])
    assert np.mean(held, axis=0)[0] > 0.75
    assert np.mean(held, axis=0)[1] < 0.2


def test_one_related_campaign_among_eight_gives_most_of_its_gain():
    space = {name: Real(0, 1) for name in "abcdef"}

    def loss(x, centre):
        return 100 - 100 * np.exp(-1.5 * np.square(np.asarray(x) - centre).sum(axis=-1))

    def explained(seed, count):
        rng, study = np.random.default_rng(seed), Study(space, Minimize("y"), seed=seed)
        centres, seen, new = rng.uniform(0.1, 0.9, (8, 6)), rng.random((8, 6)), rng.random((300, 6))
        for centre in centres[:count]:
            table = pd.DataFrame(rng.random((40, 6)), columns=list(space))
            study.learn_from(table.assign(y=loss(table, centre)))
        for x in seen:
            study.tell(dict(zip(space, x, strict=True)), loss(x, centres[0] + 0.03))
        return np.corrcoef(study.predict(new)["y"].mean, loss(new, centres[0] + 0.03))[0, 1] ** 2

    cold, alone, among = (np.mean([explained(seed, count) for seed in range(16)]) for count in (0, 1, 8))
    assert among - cold > 2 / 3 * (alone - cold) > 0


def test_three_campaigns_of_fourteen_parameters_keep_their_lead():
    space = {f"x{index}": Real(0, 1) for index in range(14)}

    def bests(seed, campaigns):
        rng, study = np.random.default_rng(seed), Study(space, Minimize("y"), seed=seed)
        centres = rng.uniform(0.15, 0.85, 14) + 0.1 * rng.normal(size=(4, 14))

        def loss(x, task):
            return 1 - np.exp(
                -np.square(np.asarray(x) - centres[task].clip(0, 1)) @ np.geomspace(6, 0.01, 14)
            )

        for task in range(1, 1 + campaigns):
            table = pd.DataFrame(rng.random((40, 14)), columns=list(space))
            study.learn_from(table.assign(y=loss(table, task)))
        study.run(lambda p: loss([*p.values()], 0), 60)
        return np.minimum.accumulate([each.outcomes["y"] for each in study.trials])

    cold, informed = (np.mean([bests(seed, count) for seed in range(8)], axis=0) for count in (0, 3))
    assert (informed[:40] < cold[:40]).all()
    assert informed[-1] < 0.003  # A cold start ends at about 0.002, and the first setting gives about 0.6.


def test_short_runs_teach_a_constraint():
    study = Study(LINE, Minimize("loss"), constraints="latency <= 5", steps=10, stopping=lambda *_: True)
    for x in (0.0, 0.1, 0.2):
        study.tell({"x": x}, {"loss": 1 - x, "latency": 1 + x})
    for x in (0.5, 0.7, 0.9):
        trial = study.add({"x": x}, by_hand=True)
        study.report(trial, 2, reading := {"loss": 2 - x, "latency": 1 + x + 60 * (x - 0.3) ** 2})
        study.tell(trial, reading)
    assert study.predict({"x": 0.8})["latency"].mean > 6


def test_few_full_runs_break_a_limit_that_each_step_reports():
    def train(p):
        for step in range(1, 21):
            yield {
                "loss": 2 - p["a"] - p["b"] + (p["c"] - 0.5) ** 2 + 1 / step,
                "latency": p["a"] ** 2 + p["b"] ** 2,
            }

    excesses = []
    for seed in range(3):
        space = {name: Real(0, 1) for name in "abc"}
        study = Study(space, Minimize("loss"), constraints="latency <= 0.5", steps=20, seed=seed)
        study.run(train, cost_budget=7)
        excesses += [each.outcomes["latency"] - 0.5 for each in study.trials[1:] if each.state == "done"]
        assert study.best.outcomes["loss"] < 1.15  # The least that is feasible is 1.05.
    assert np.mean(np.array(excesses) > 0.05) < 0.2


def test_a_shared_setting_is_not_credited_with_its_batchs_error():
    held = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        study = Study({"x": Real(0, 1), "heat": Real(0, 1)}, Maximize("y"), seed=seed)
        for _ in range(4):
            shift = rng.normal()
            for trial in study.ask(8, shared=["heat"]):
                study.tell(trial, np.sin(3 * trial.params["x"]) + shift + 0.05 * rng.normal())
        forecast = study.predict([trial.params for trial in study.trials])["y"]
        held.append(coverage(forecast, np.sin([3 * each.params["x"] for each in study.trials]), noise=False))
    assert np.mean(held) > 0.65


def test_order_and_units_do_not_move_forecasts():
    rng = np.random.default_rng(0)
    x, new = rng.random((250, 4)), rng.random((40, 4))
    y = np.sin(5 * x[:, 0]) + 3 * x[:, 1] * x[:, 2] + 0.2 * rng.normal(size=250)

    def forecast(rows, names, unit):
        study = Study({name: Real(0, unit) for name in names}, Maximize("y"), seed=0)
        for row in rows:
            study.tell(dict(zip("abcd", unit * x[row], strict=True)), unit * y[row])
        found = study.predict(pd.DataFrame(unit * new, columns=list("abcd")))["y"]
        return found.mean / unit, found.std / unit

    (mean, std), (other, _) = forecast(range(250), "abcd", 1), forecast(rng.permutation(250), "cadb", 1e3)
    assert np.max(np.abs(mean - other) / std) < 0.05


def test_ranges_hold_in_a_small_noisy_part():
    held = []
    for seed in range(10):
        rng = np.random.default_rng(seed)

        def measure(x, rng=rng):
            return (
                np.sin(3 * x[:, 0]) + x[:, 1] + np.where(x[:, 0] > 0.9, 0.4, 0.02) * rng.normal(size=len(x))
            )

        study = Study({"a": Real(0, 1), "b": Real(0, 1)}, Maximize("y"), seed=seed)
        seen = np.column_stack([np.linspace(0, 1, 100), rng.random(100)])
        for (a, b), y in zip(seen, measure(seen), strict=True):
            study.tell({"a": a, "b": b}, y)
        new = rng.random((200, 2)) * [0.1, 1] + [0.9, 0]
        held.append(coverage(study.predict(new)["y"], measure(new), noise=True))
    assert np.mean(held) > 0.75


@pytest.mark.parametrize(
    "objective",
    [[Maximize("y"), Maximize("z")], Minimize("miss", of="abs(y - 0.5)")],
    ids=["two", "computed"],
)
def test_the_knowledge_gradient_serves_any_goal(objective):
    study = Study(LINE, objective, acquisition=KnowledgeGradient(), initial=4, seed=0)
    for _ in range(9):
        x = (trial := study.ask()).params["x"]
        study.tell(trial, {"y": np.sin(2 * x), "z": 1 - x})
    assert len({trial.params["x"] for trial in study.trials}) == 9


@pytest.mark.parametrize("dimension", [3, 6, 8])
def test_an_exact_replicate_soon_rules_out_noise(dimension):
    def look(request):
        seen.append(request.models.outcome("y").noisy)
        return default(request)

    seen = []
    for seed in range(3):
        rng, space = np.random.default_rng(seed), {f"x{index}": Real(0, 1) for index in range(dimension)}
        study, waves = (
            Study(space, Minimize("y"), strategy=look, seed=seed),
            3 * rng.normal(size=(dimension, 4)),
        )

        def value(params, waves=waves):
            return float(np.sin([*params.values()] @ waves).sum())

        for row in rng.random((20, dimension)):
            study.tell(setting := dict(zip(space, row, strict=True)), value(setting))
        study.run(value, 25)
        assert not seen[-1]


def test_units_do_not_decide_when_a_fit_restarts():
    def restarts(unit):
        rng, warm = np.random.default_rng(0), None
        x = rng.random((30, 2))
        y = unit * (np.sin(4 * x).sum(axis=1) + 0.1 * rng.normal(size=30))
        for count in range(20, 30):
            posterior = default_model(samples=2).fit(x[:count], y[:count], start=warm)
            warm = posterior.warm_start
            yield posterior.restarted

    assert [*restarts(1e6)] == [*restarts(1)] == [*restarts(1e-6)]
