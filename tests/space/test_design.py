import itertools
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from nextbest import Maximize, Study
from nextbest.space import Categorical, Design, Integer, Real, Space

KINDS = ["spread", "sobol", "halton", "lhs", "random"]
PARTS = {f"x{i}": Real(0, 1) for i in range(12)}
GRID = {"a": Integer(1, 4), "b": Integer(1, 4)}
SPACES = {
    "mixed": Space({"c": Categorical([*"abc"]), "x": Real(1e-3, 3, log=True, when="c == 'a'"), **GRID}),
    "mixture": Space({name: Real(0, 100, step=0.5) for name in "abc"}, ["a + b + c == 100"]),
    "grid": Space(GRID),
}


def design(space, count, kind="spread", seed=0, taken=(), size=None):
    return Design(kind=kind).points(space.region(), size or count, space.encode(taken), count, seed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", SPACES)
def test_one_by_one_is_the_same_as_at_once(kind, name):
    space, rows = SPACES[name], []
    for _ in range(35):
        rows += map(space.decode, design(space, 1, kind, taken=rows, size=6))
    assert rows == list(map(space.decode, design(space, 35, kind, size=6)))
    assert len(set(map(repr, rows))) == len(rows) == (16 if name == "grid" else 35)


def test_rare_levels_are_found_before_a_space_runs_out():
    assert len(design(Space({"n": Integer(1, 300, log=True)}), 400, size=5)) == 300


@pytest.mark.parametrize("seed", range(5))
def test_the_default_is_balanced(seed):
    space = Space({"n": Integer(1, 4096, log=True), "c": Categorical([*"abc"]), "x": Real(0, 1)})
    columns = space.columns(design(space, 12, seed=seed))
    assert np.sum(columns["n"] <= 64) in (6, 7)
    assert sorted(columns["c"]) == sorted("abc" * 4)
    assert sorted(np.floor(columns["x"] * 12)) == list(range(12))


def screen(*sizes, **others):
    return {f"f{index}": Categorical(range(size)) for index, size in enumerate(sizes)} | others


def unevenness(points, sizes):
    """For every two factors, the count of the commonest pair of levels less that of the rarest."""
    levels = points.astype(int).T
    return [
        np.ptp(np.bincount(levels[a] * sizes[b] + levels[b], minlength=sizes[a] * sizes[b]))
        for a, b in itertools.combinations(range(len(sizes)), 2)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "size", "count"),
    [
        ((12, 4, 3), 6, 96),
        ((8, 6), 5, 40),
        ((3, 3, 3, 3), 9, 9),
        ((4, 4, 3, 2), 10, 10),
        ((3, 2), 6, 6),
    ],
)
def test_pairs_of_levels_occur_as_evenly_as_they_can(sizes, size, count, seed):
    points = design(Space(screen(*sizes, x=Real(0, 1))), count, size=size, seed=seed)
    assert unevenness(points, sizes) == [count % (a * b) > 0 for a, b in itertools.combinations(sizes, 2)]


@pytest.mark.parametrize("seed", range(3))
def test_a_plate_of_five_factors_is_nearly_an_orthogonal_array(seed):
    sizes = (12, 4, 4, 3, 3)
    spreads = unevenness(design(Space(screen(*sizes)), 96, size=6, seed=seed), sizes)
    assert spreads[:2] == [0, 0]
    assert max(spreads) <= 2


@pytest.mark.parametrize("constraints", [(), "x < 0.9"])
def test_a_plate_asked_for_in_batches_has_every_pair_twice(constraints):
    study = Study(Space(screen(12, 4, x=Real(0, 1)), constraints), Maximize("y"), seed=0)
    trials = [trial.params for count in (8, 40, 30, 18) for trial in study.ask(count)]
    assert unevenness(study.space.encode(trials), (12, 4)) == [0]
    for ligand in range(12):
        assert np.ptp([params["x"] for params in trials if params["f0"] == ligand]) > 0.3


def test_the_default_keeps_points_further_apart_than_a_plain_hypercube():
    space = Space({name: Real(0, 1) for name in "abc"})
    ours = [pdist(design(space, 10, seed=seed)).min() for seed in range(20)]
    plain = [pdist(qmc.LatinHypercube(3, seed=seed).random(10)).min() for seed in range(20)]
    assert np.mean(ours) > 1.3 * np.mean(plain)


@pytest.mark.parametrize(("kind", "engine"), [("sobol", qmc.Sobol), ("halton", qmc.Halton)])
def test_sequences_are_scipys(kind, engine):
    np.testing.assert_allclose(design(Space(PARTS), 8, kind, seed=3), engine(12, seed=3).random(8))


def test_gaps_between_users_own_points_are_filled():
    space = Space({"x": Real(0, 1)})
    points = design(space, 2, taken=[{"x": x} for x in (0, 0.1, 0.2, 0.8, 0.9, 1)], size=10)
    assert ((points > 0.3) & (points < 0.7)).all()
    assert pdist(points)[0] > 0.1


def test_a_mixture_design_treats_parts_alike():
    space = Space(PARTS, [" + ".join(PARTS) + " == 1"])
    designs = np.array([design(space, 16, seed=seed) for seed in range(20)])
    np.testing.assert_allclose(designs.mean(axis=(0, 1)), 1 / 12, atol=0.012)
    assert min(pdist(points).min() for points in designs) > 0.12


def test_the_default_loads_nothing_heavy():
    code = (
        "import sys; from nextbest.space import *; space = Space({'x': Real(0, 1)});"
        "Design().points(space.region(), 4, space.encode([]), 6, 0);"
        "print({'scipy.stats', 'scipy.optimize', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_settings_and_samples_need_no_study():
    space = Space({"a": Real(0, 10), "b": Real(0, 10)}, "a + b <= 6")
    for settings in Design(12).settings(space, seed=0), space.sample(12, seed=0):
        assert len({each["a"] for each in settings}) == 12
        assert all(each["a"] + each["b"] <= 6 for each in settings)
    strata = [int(each["a"]) for each in Design(10, "lhs").settings({"a": Real(0, 10)}, seed=1)]
    assert sorted(strata) == list(range(10))
    assert space.sample(3, seed=0) == space.sample(3, seed=0) != space.sample(3, seed=1)
