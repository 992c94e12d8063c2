"""Search spaces that trip optimisers up, all under default settings and over several seeds."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from nextbest import (
    Categorical,
    Integer,
    Maximize,
    Minimize,
    NextbestError,
    Real,
    Space,
    SpaceExhausted,
    Study,
)

each_seed = pytest.mark.parametrize("seed", range(3))


def new_study(space, seed, **options):
    return Study(space, Minimize("y"), seed=seed, **options)


def table(trials):
    return np.array([list(trial.params.values()) for trial in trials])


def fractions(count, total, **options):
    return {f"p{index}": Real(0, total, **options) for index in range(count)}


def squared_distance_to(target):
    return lambda p: float(((np.array(list(p.values())) - target) ** 2).sum())


def peak_megabytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@each_seed
def test_a_tiny_log_range(seed):
    def run(unit):
        study = new_study({"x": Real(2e-18 * unit, 5e-13 * unit, log=True)}, seed)
        return study.run(lambda p: math.log10(p["x"] / unit / 3e-15) ** 2, 12)

    tiny, ordinary = run(1), run(1e15)
    assert tiny.best.params["x"] == pytest.approx(3e-15, rel=0.05, abs=0)
    first = next(trial for trial in tiny.trials if trial.reason != "first design")
    assert ordinary.trials[first.id].params["x"] == pytest.approx(first.params["x"] * 1e15, rel=1e-4)


@each_seed
def test_an_optimum_at_the_end_of_a_log_range(seed):
    study = new_study({"x": Real(0.001, 3, log=True)}, seed)
    for _ in range(10):
        trial = study.ask()
        assert study.tell(trial.params, -math.log(trial.params["x"])).id == trial.id
    assert table(study.trials).max() == study.best.params["x"] == study.recommend().params["x"] == 3


@each_seed
def test_steps_print_as_typed(seed):
    study = new_study({"x": Real(0.3, 1.0, step=0.1)}, seed).run(lambda p: p["x"], 20)
    printed = sorted(repr(trial.params["x"]) for trial in study.trials)
    assert " ".join(printed) == "0.3 0.4 0.5 0.6 0.7 0.8 0.9 1.0"


def test_a_log_integer_is_designed_on_its_scale():
    designs = [table(new_study({"n": Integer(1, 4096, log=True)}, seed).ask(5)) for seed in range(20)]
    assert 0.42 < np.mean(np.array(designs) <= 64) < 0.62


@each_seed
def test_two_small_integers_run_out(seed):
    space, function = {"a": Integer(1, 4), "b": Integer(1, 4)}, squared_distance_to([2, 3])
    study = new_study(space, seed).run(function, 30)
    assert sorted(map(tuple, table(study.trials))) == list(itertools.product(range(1, 5), repeat=2))
    with pytest.raises(SpaceExhausted):
        study.ask()
    assert len(new_study(space, seed, repeats=True).run(function, 18).trials) == 18


@each_seed
@pytest.mark.parametrize("results", [0, 12])
def test_six_asks_and_no_tell(seed, results):
    study = new_study(fractions(2, 1), seed).run(squared_distance_to([0.3, 0.6]), results)
    assert pdist(table([study.ask() for _ in range(6)])).min() > 0.015


@each_seed
@pytest.mark.parametrize(
    "space",
    [{f"n{index}": Integer(0, 9) for index in range(12)}, {"c": Categorical(range(200)), "x": Real(0, 1)}],
    ids=["12 x 10 levels", "200 choices"],
)
def test_large_finite_spaces_are_not_enumerated(seed, space):
    study = new_study(space, seed).run(squared_distance_to(3), 12)
    assert peak_megabytes(study.ask) < 30
    assert len(np.unique(table(study.trials), axis=0)) == 13


@each_seed
def test_history_beyond_the_bounds_informs_but_is_not_suggested(seed):
    def function(p):
        return (p["t"] - 72) ** 2 / 100

    study = new_study({"t": Real(20, 200)}, seed)
    for t in (20, 35, 45, 55, 95, 110, 130, 160, 200):
        study.tell({"t": t}, function({"t": t}))
    study.change_space({"t": Real(60, 90)})
    assert study.predict({"t": 160})["y"].mean == pytest.approx(function({"t": 160}), rel=0.1)
    assert study.recommend().params["t"] == pytest.approx(72, abs=5)
    new = study.run(function, 14).trials[9:]
    assert all(60 <= trial.params["t"] <= 90 and trial.reason != "first design" for trial in new)
    assert study.best.params["t"] == pytest.approx(72, abs=1)


@pytest.mark.parametrize("relation", ["==", "<="])
def test_twelve_fractions(relation):
    parts = fractions(12, 1)
    space, designs = Space(parts, [f"{' + '.join(parts)} {relation} 1"]), []
    for seed in range(3):
        rows = table(new_study(space, seed).run(squared_distance_to(np.linspace(0, 0.3, 12)), 12).trials)
        excess = rows.sum(axis=1) - 1
        assert (np.abs(excess) if relation == "==" else excess).max() <= 1e-9
        assert rows.min() >= 0
    for seed in range(24):
        designs += [table(new_study(space, seed).ask(10))]
    shares = np.mean(designs, axis=(0, 1))
    assert shares == pytest.approx(shares.mean(), rel=0.3)


@each_seed
def test_five_stepped_parts_sum_to_a_hundred(seed):
    parts = fractions(5, 100, step=0.5)
    study = new_study(Space(parts, [f"{' + '.join(parts)} == 100"]), seed)
    rows = table(study.run(squared_distance_to([10, 20, 30, 40, 0]), 12, batch=3).trials)
    assert (rows.sum(axis=1) == 100).all()
    assert not (rows % 0.5).any()


@each_seed
def test_rounded_integers_hold_their_constraint(seed):
    study = new_study(Space({name: Integer(0, 9) for name in "abc"}, ["a + b + c <= 8"]), seed)
    rows = table(study.run(squared_distance_to([4.6, 4.6, 4.6]), 16).trials)
    assert (rows.dtype, rows.sum(axis=1).max(), sum(study.best.params.values())) == (int, 8, 8)


@each_seed
def test_a_thin_ring_in_batches(seed):
    space = Space({"x": Real(-1, 1), "z": Real(-1, 1)}, ["0.5 <= x**2 + z**2 <= 0.6"])
    study = new_study(space, seed).run(lambda p: p["x"] + p["z"], 15, batch=3)
    radii = (table(study.trials) ** 2).sum(axis=1)
    assert ((radii >= 0.5) & (radii <= 0.6)).all()
    assert study.best.outcomes["y"] == pytest.approx(-math.sqrt(1.2), abs=0.02)


@pytest.mark.parametrize("constraint", ["p0 + p1 >= 3", "p0 * p1 >= 2", "p0 + pl <= 1"])
def test_an_impossible_or_misspelt_constraint_is_named(constraint):
    with pytest.raises(NextbestError) as raised:
        new_study(Space(fractions(2, 1), ["p0 <= 0.9", constraint]), 0).ask()
    assert constraint in str(raised.value)


@each_seed
def test_a_central_bowl_is_not_sought_in_the_corners(seed):
    study = new_study(fractions(8, 1), seed, initial=6)
    chosen = table(study.run(squared_distance_to(np.linspace(0.42, 0.58, 8)), 30).trials[6:])
    assert np.mean(np.abs(chosen - 0.5) > 0.49) < 0.2
    assert study.best.outcomes["y"] < 0.1


@each_seed
def test_the_search_for_a_first_feasible_result(seed):
    def function(p):
        return {"y": p["p0"], "impurity": 100 * squared_distance_to([0.8, 0.85])(p)}

    study = new_study(fractions(2, 1), seed, constraints=["impurity <= 0.5"])
    for row in np.random.default_rng(seed).uniform(0, 0.6, (6, 2)):
        params = dict(zip(study.space.names, row, strict=True))
        study.tell(params, function(params))
    assert study.best is None
    study.run(function, 16)
    assert study.trials[6].reason.startswith("seeking feasibility")
    assert study.best.outcomes["impurity"] <= 0.5


@pytest.mark.parametrize(("seed", "objectives", "batch"), [(0, 9, 32), (1, 9, 2), (2, 1, 32)])
def test_nine_objectives_and_a_batch_of_32(seed, objectives, batch):
    targets = np.random.default_rng(seed).random((objectives, 3))
    study = Study(fractions(3, 1), [Maximize(f"f{index}") for index in range(objectives)], seed=seed)
    for trial in study.ask(12):
        study.tell(trial, [-squared_distance_to(target)(trial.params) for target in targets])
    assert pdist(table(study.ask(batch))).min() > 0.015
    assert peak_megabytes(study.ask) < 100
