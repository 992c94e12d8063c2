"""Results that trip optimisers up, all under default settings and over several seeds.

To "find" is to reach the optimum about as fast as on clean data.
"""

import itertools
import math
import warnings
from functools import cache

import numpy as np
import pytest

from nextbest import Maximize, Minimize, Real, Study
from nextbest.acquisition import EI, PI, UCB, MaxValueEntropy, Thompson, Uncertainty

SEEDS = range(5)
SQUARE = {"x": Real(0, 1), "z": Real(0, 1)}
LINE = {"x": Real(0, 1)}
BUDGET = 24

each_seed = pytest.mark.parametrize("seed", SEEDS)


def bowl(p):
    """From 0 at (0.3, 0.65) to about 1, and not quite a quadratic."""
    x, z = p["x"] - 0.3, p["z"] - 0.65
    return x**2 + math.sin(1.3 * z) ** 2 + 0.4 * x * z


def scattered(count, seed):
    return [dict(zip(SQUARE, row, strict=True)) for row in np.random.default_rng(seed).random((count, 2))]


def new_study(seed, space=SQUARE):
    return Study(space, Minimize("y"), seed=seed)


def told(seed, rows, values, space=SQUARE):
    study = new_study(seed, space)
    for params, value in zip(rows, values, strict=True):
        study.tell(params, value)
    return study


def regret(trials):
    return min(bowl(trial.params) for trial in trials if trial.state == "done")


@cache
def clean_regret(budget):
    """The median regret with clean data, or 1e-5 if it is less. Random search is left at about 1e-2."""
    return max(np.median([regret(new_study(seed).run(bowl, budget).trials) for seed in SEEDS]), 1e-5)


def assert_finds(regrets, budget=BUDGET):
    assert np.median(regrets) <= 10 * clean_regret(budget), regrets
    assert max(regrets) <= 200 * clean_regret(budget), regrets


def closest_pair(rows):
    return min(math.dist(a.values(), b.values()) for a, b in itertools.combinations(rows, 2))


@each_seed
@pytest.mark.parametrize("count", [1, 6])
def test_equal_results_give_finite_predictions_and_spread_out_points(seed, count):
    rows = scattered(count, seed)
    study = told(seed, rows, [7.5] * count)
    estimate = study.predict(scattered(20, 99))["y"]
    assert estimate.mean == pytest.approx(7.5, rel=0.05)
    assert np.isfinite([estimate.std, *estimate.interval(0.9)]).all()
    assert study.recommend().mean["y"] == pytest.approx(7.5, rel=0.05)
    asked = [trial.params for trial in study.ask(5)]
    assert closest_pair(asked) > 0.1
    assert min(math.dist(a.values(), b.values()) for a in asked for b in rows) > 0.05


@each_seed
@pytest.mark.parametrize("centre", [0.0, 0.4])
def test_forty_points_within_a_billionth_as_float32(seed, centre):
    rng = np.random.default_rng(seed)
    rows = [dict(zip(SQUARE, row, strict=True)) for row in (centre + 1e-9 * rng.random((40, 2))).astype("f4")]
    study = told(seed, rows, (1 + 1e-3 * rng.random(40)).astype("f4"))
    for trial in study.ask(2):
        assert all(0 <= value <= 1 for value in trial.params.values())


@each_seed
@pytest.mark.parametrize("others", [0, 5])
def test_replicates_are_kept_and_teach_the_noise(seed, others):
    xs = [0.5] * 3 + np.random.default_rng(seed).random(others).tolist()
    values = [1.2, 1.9, 1.4] + [1 + x for x in xs[3:]]
    study = told(seed, [{"x": x} for x in xs], values, LINE)
    assert [trial.outcomes["y"] for trial in study.trials] == values
    estimate = study.predict({"x": 0.5})["y"]
    low, high = estimate.interval(0.95)
    assert estimate.mean == pytest.approx(1.5, abs=0.15)
    assert 0.12 < (high - low) / 4 < 1.0  # the replicates' own standard deviation is 0.36


@pytest.mark.parametrize(("offset", "scale"), [(3e6, 10), (0, 1e-12), (0, 1e150)])
def test_extreme_scales(offset, scale):
    studies = [new_study(seed).run(lambda p: offset + scale * bowl(p), BUDGET) for seed in SEEDS]
    assert_finds([regret(study.trials) for study in studies])


def test_one_enormous_loss():
    regrets = []
    for seed in SEEDS:
        rows = scattered(21, seed)
        study = told(seed, rows, [0.1 + 0.35 * bowl(row) for row in rows[:20]] + [1e30])
        study.run(lambda p: 0.1 + 0.35 * bowl(p), 21 + 12)
        regrets.append(regret(study.trials))
        assert bowl(study.recommend().params) < 1e-2
    assert_finds(regrets)


@pytest.mark.parametrize(
    ("where", "reading"), [({"x": 0.75, "z": 0.25}, -0.5), ({"x": 0.3, "z": 0.65}, 1.0)], ids=["good", "bad"]
)
def test_a_wrong_reading_that_its_neighbours_contradict_is_doubted(where, reading):
    regrets = []
    for seed in SEEDS:
        angles = np.random.default_rng(seed).uniform(0, 1) + np.arange(3) * 2.1
        rows = scattered(26, seed)
        rows += [{"x": where["x"] + 0.05 * math.cos(a), "z": where["z"] + 0.05 * math.sin(a)} for a in angles]
        study = told(seed, [*rows, where], [*map(bowl, rows), reading])
        assert bowl(study.recommend().params) < 1e-2
        study.run(bowl, 30 + 10)
        regrets.append(regret(study.trials[30:]))
        assert bowl(study.recommend().params) < 1e-2
    assert_finds(regrets)


@each_seed
def test_an_isolated_reading_is_believed(seed):
    lonely = {"x": 0.9, "z": 0.1}
    rows = [row for row in scattered(80, seed) if math.dist(row.values(), lonely.values()) > 0.45][:29]
    study = told(seed, [*rows, lonely], [*map(bowl, rows), -0.5])
    assert study.predict(lonely)["y"].mean == pytest.approx(-0.5, abs=0.1)
    assert math.dist(study.recommend().params.values(), lonely.values()) < 0.2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fault", [math.nan, math.inf, -math.inf, MemoryError("out of memory")], ids=repr)
def test_a_fault_at_trial_five_is_a_failed_trial_with_its_reason(seed, fault):
    calls = itertools.count()

    def function(p):
        if next(calls) != 5:
            return bowl(p)
        if isinstance(fault, Exception):
            raise fault
        return fault

    study = new_study(seed).run(function, 9)
    assert [trial.state for trial in study.trials] == ["done"] * 5 + ["failed"] + ["done"] * 3
    assert ("out of memory" if isinstance(fault, Exception) else "NaN or infinite") in study.trials[5].error


@each_seed
def test_five_equal_exceptions_at_the_start_are_a_bug(seed):
    study = new_study(seed)
    with pytest.raises(Exception, match="learning_rate"):
        study.run(lambda p: p["learning_rate"], 20)
    assert [trial.state for trial in study.trials] == ["cancelled"] * 5


@each_seed
@pytest.mark.parametrize("space", [LINE, SQUARE], ids=["line", "square"])
def test_an_optimum_at_the_edge_of_failure(seed, space):
    def function(p):
        if p["x"] > 0.7:
            raise RuntimeError("diverged")
        return (p["x"] - 1) ** 2 + (p.get("z", 0.4) - 0.4) ** 2

    study = new_study(seed, space).run(function, 40)
    assert sum(trial.state == "failed" for trial in study.trials[20:]) <= 20 / 3
    assert 0.66 < study.best.params["x"] <= 0.7
    assert study.best.params.get("z", 0.4) == pytest.approx(0.4, abs=0.15)


def test_random_failures():
    regrets = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed + 100)
        study = new_study(seed).run(
            lambda p, rng=rng: math.nan if rng.random() < 0.1 else bowl(p), BUDGET + 3
        )
        regrets.append(regret(study.trials))
    assert_finds(regrets)


@each_seed
def test_every_observed_cell_is_used(seed):
    study = Study(LINE, [Maximize("a"), Minimize("b")], seed=seed)
    xs, missing = np.linspace(0, 1, 10), np.random.default_rng(seed).permutation(10) < 4
    for x, absent in zip(xs, missing, strict=True):
        study.tell({"x": x}, {"a": math.sin(7 * x), "b": math.nan if absent else x**2})
    assert {trial.state for trial in study.trials} == {"done"}
    checks = study.cross_validate()
    assert (len(checks["a"].trials), len(checks["b"].trials)) == (10, 6)
    assert study.predict([{"x": x} for x in xs[missing]])["a"].mean == pytest.approx(
        np.sin(7 * xs[missing]), abs=0.08
    )
    assert not study.ask().reason.startswith("first design")


@pytest.mark.parametrize("seed", range(2))
def test_three_hundred_trials_on_a_noise_free_line(seed, caplog):
    with warnings.catch_warnings(action="error"):
        study = new_study(seed, LINE).run(lambda p: (p["x"] - 0.3) ** 2, 300)
    assert len({trial.params["x"] for trial in study.trials if trial.state == "done"}) == 300
    assert study.best.outcomes["y"] < 1e-8
    assert not [record for record in caplog.records if record.levelname in ("WARNING", "ERROR")]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "acquisition",
    [None, EI(), PI(), UCB(), Thompson(features=64), MaxValueEntropy(), Uncertainty()],
    ids=repr,
)
def test_minimising_is_maximising_the_negative(seed, acquisition):
    low = Study(SQUARE, Minimize("y"), seed=seed, acquisition=acquisition).run(bowl, 10, batch=2)
    high = Study(SQUARE, Maximize("y"), seed=seed, acquisition=acquisition)
    high.run(lambda p: -bowl(p), 10, batch=2)
    assert [trial.params for trial in low.trials] == [trial.params for trial in high.trials]


@each_seed
def test_the_newest_trial_counts_at_once(seed):
    rows = [row for row in scattered(40, seed) if bowl(row) > 0.1][:12]
    study = told(seed, rows, map(bowl, rows))
    study.cancel(study.ask())
    assert study.predict({"x": 0.3, "z": 0.65})["y"].std > 0
    newest = study.tell({"x": 0.3, "z": 0.65}, -0.2)
    assert study.best == newest
    assert study.predict(newest.params)["y"].mean == pytest.approx(-0.2, abs=0.05)
    assert math.dist(study.recommend().params.values(), newest.params.values()) < 0.1


@each_seed
def test_two_hundred_results_before_the_first_ask(seed):
    rows = scattered(200, seed)
    trial = told(seed, rows, map(bowl, rows)).ask()
    assert not trial.reason.startswith("first design")
    assert bowl(trial.params) < 1e-3
