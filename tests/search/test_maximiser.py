import itertools

import numpy as np
import pytest
from scipy import optimize

from nextbest import (
    Categorical,
    Integer,
    InvalidInput,
    Maximize,
    ModelError,
    Real,
    Search,
    Space,
    SpaceExhausted,
    Study,
)
from nextbest.search.exclusion import Exclusion
from nextbest.search.maximiser import best_point, maximize
from nextbest.search.score import Score

each_seed = pytest.mark.parametrize("seed", range(3))


def tilted_bowl(seed, dimension):
    """A concave score of points (m, d), whose top may lie outside the unit box."""
    rng = np.random.default_rng(seed)
    top, mixing = (
        rng.uniform(-0.2, 1.2, dimension),
        np.eye(dimension) + 0.3 * rng.random((dimension, dimension)),
    )
    return lambda x: -(((x - top) @ mixing) ** 2).sum(axis=-1)


def searched(score, space, seed, exclusion=None, **options):
    near = np.empty((0, space.dimension))
    rng = np.random.default_rng(seed)
    return best_point(Score(score, **options), space.region(), rng, Search(), near, exclusion)


def unit_space(dimension, *constraints):
    return Space({name: Real(0, 1) for name in "abcdefgh"[:dimension]}, constraints)


@each_seed
@pytest.mark.parametrize("dimension", [1, 3, 8])
def test_a_box_against_lbfgsb(seed, dimension):
    score, bounds = tilted_bowl(seed, dimension), [(0, 1)] * dimension
    reference = optimize.minimize(lambda x: -score(x), np.full(dimension, 0.5), bounds=bounds)
    assert score(maximize(score, bounds, seed=seed)) == pytest.approx(-reference.fun, abs=1e-5)


@each_seed
def test_many_peaks_against_a_grid(seed):
    def score(x):
        return np.sin(14 * x[:, 0]) * np.cos(11 * x[:, 1]) - (x[:, 0] - 0.4) ** 2 - 0.5 * x[:, 1]

    grid = np.array(list(itertools.product(np.linspace(0, 1, 200), repeat=2)))
    assert (
        score(maximize(score, [(0, 1)] * 2, search=Search(16, 2048), seed=seed)[None])[0]
        >= score(grid).max() - 1e-6
    )


@each_seed
@pytest.mark.parametrize(
    ("text", "kind", "margin"),
    [
        ("a + b + c + d == 1", "eq", lambda x: x.sum() - 1),
        ("a + 2 * b + c + d <= 0.8", "ineq", lambda x: 0.8 - x.sum() - x[1]),
        ("a**2 + b**2 + c**2 + d**2 <= 0.3", "ineq", lambda x: 0.3 - x @ x),
    ],
)
def test_constraints_against_slsqp(seed, text, kind, margin):
    score = tilted_bowl(seed, 4)
    reference = optimize.minimize(
        lambda x: -score(x), np.full(4, 0.1), bounds=[(0, 1)] * 4, constraints={"type": kind, "fun": margin}
    )
    point = searched(score, unit_space(4, text), seed)
    assert (abs(margin(point)) if kind == "eq" else -margin(point)) <= 1e-9
    assert score(point) >= -reference.fun - 5e-3 * max(reference.fun, 1)


@each_seed
@pytest.mark.parametrize("constraints", [(), ("a + b + c + d <= 20",)])
def test_a_lattice_too_large_to_list_against_exhaustive_search(seed, constraints):
    space = Space({name: Integer(0, 14) for name in "abcd"}, constraints)
    everything = np.array(list(itertools.product(range(15), repeat=4)))
    allowed = everything[everything.sum(axis=1) <= (20 if constraints else 56)]
    score = tilted_bowl(seed, 4)
    assert score(searched(score, space, seed)) == pytest.approx(score(allowed / 14).max(), abs=1e-9)


@each_seed
def test_categories_that_move_the_optimum(seed):
    rng = np.random.default_rng(seed)
    tops, bonus = rng.random((8, 2)), 0.2 * rng.random((8, 8))
    space = Space({"x": Real(0, 1), "z": Real(0, 1), "a": Categorical(range(8)), "b": Categorical(range(8))})

    def score(points):
        a, b = points[:, 2:].T.astype(int)
        return bonus[a, 0] + bonus[0, b] - 0.2 * ((points[:, :2] - tops[a]) ** 2).sum(axis=1)

    assert score(searched(score, space, seed)[None])[0] == pytest.approx(
        bonus[:, 0].max() + bonus[0].max(), abs=1e-5
    )


@each_seed
def test_a_score_without_gradients(seed):
    point = searched(
        lambda x: -np.ceil(100 * np.abs(x - 0.37)).sum(axis=1), unit_space(3), seed, smooth=False
    )
    assert point == pytest.approx([0.37] * 3, abs=0.03)


def counting(score, sizes):
    return lambda points: sizes.append(len(points)) or score(points)


def test_fine_steps_are_rounded_once_and_not_polished():
    space, top = Space({"n": Integer(0, 5000), "x": Real(0, 1)}), np.array([0.31234, 0.7])

    def linearise(points):
        return -((points - top) ** 2).sum(axis=1), lambda: 2 * (top - points)

    sizes = []
    score = counting(lambda points: linearise(points)[0], sizes)
    assert searched(score, space, 0, linearise=linearise, tolerance=1e-6) == pytest.approx(top, abs=2e-3)
    assert sizes == [Search().samples, Search().restarts]


def test_a_rough_score_shortens_a_listing_but_hides_no_point():
    space, bowl, sizes = Space({"a": Integer(0, 29), "b": Integer(0, 29)}), tilted_bowl(1, 2), []
    rough, listing = Score(lambda x: np.round(bowl(x), 2)), space.region().listing(900)
    ranked = listing[np.argsort(bowl(listing))]
    assert (searched(counting(bowl, sizes), space, 0, rough=rough) == ranked[-1]).all()
    assert sum(sizes) < 300
    exclusion = Exclusion(space.features, ranked[1:], ranked[:0])
    assert (searched(bowl, space, 0, exclusion, rough=rough) == ranked[0]).all()


FOUR = Categorical(range(4))


@pytest.mark.parametrize("error", [0, 1e-15])
@pytest.mark.parametrize(
    "space",
    [
        Space({"c": FOUR, "x": Integer(0, 4)}),
        Space({"c": FOUR, "x": Integer(0, 400)}),
        Space({"c": FOUR, "x": Real(0, 1)}),
        Space({"c": FOUR, "x": Real(0, 1)}, candidates=list(itertools.product(range(4), [0.5, 1]))),
    ],
    ids=["listed", "shortlisted", "polished", "table"],
)
def test_equal_scores_give_no_favour_to_the_order_of_choices(space, error):
    def score(points):
        return 1 + points[:, 1] - error * points[:, 0]

    chosen = [searched(score, space, seed, rough=Score(score))[0] for seed in range(60)]
    assert min(map(chosen.count, range(4))) >= 7
    assert chosen[:5] == [searched(score, space, seed, rough=Score(score))[0] for seed in range(5)]


def test_a_study_favours_no_untried_choice():
    def first(seed):
        space = {"c": Categorical([*"abcdef"]), "n": Integer(1, 3)}
        study = Study(space, Maximize("y"), initial=0, seed=seed)
        for choice, n in itertools.product("ab", [1, 2, 3]):
            study.tell({"c": choice, "n": n}, n + (choice == "a"))
        suggested = study.ask().params["c"]
        study.change_space(Space(space, "c not in ['a', 'b']"))
        return suggested, study.recommend().params["c"]

    for chosen in zip(*map(first, range(24)), strict=True):
        assert set(chosen) == set("cdef")


@pytest.mark.parametrize("seed", range(6))
def test_a_climb_crosses_the_seam_of_an_angle(seed):
    space = Space({name: Real(0, 360, periodic=True) for name in "abcd"})
    top = np.array([0.02, 0.98, 0.01, 0.99])
    score, rng = Score(lambda x: np.cos(2 * np.pi * (x - top)).sum(axis=1)), np.random.default_rng(seed)
    point = best_point(score, space.region(), rng, Search(restarts=1), np.empty((0, 4)))
    assert point == pytest.approx(top, abs=1e-3)


def test_nan_is_worse_than_any_number():
    point = maximize(lambda x: np.where(x[:, 0] > 0.5, np.nan, x[:, 0]), [(0, 1)], seed=0)
    assert 0.48 < point[0] <= 0.5
    with pytest.raises(ModelError, match="NaN"):
        maximize(lambda x: np.full(len(x), np.nan), [(0, 1)])


def test_tried_points_are_passed_over_in_order_until_none_is_left():
    space, score = Space({"a": Integer(0, 2), "b": Integer(0, 2)}), tilted_bowl(0, 2)
    tried = np.empty((0, 2))
    for _ in range(9):
        tried = np.vstack([tried, searched(score, space, 0, Exclusion(space.features, tried, tried[:0]))])
    assert (np.diff(score(tried)) < 0).all()
    with pytest.raises(SpaceExhausted):
        searched(score, space, 0, Exclusion(space.features, tried, tried[:0]))


def test_a_distance_is_kept_from_a_pending_point():
    space, top = unit_space(2), np.array([[0.4, 0.6]])
    point = searched(
        lambda x: -((x - top) ** 2).sum(axis=1), space, 0, Exclusion(space.features, top[:0], top)
    )
    assert 0.01 < np.linalg.norm(point - top) < 0.15


@pytest.mark.parametrize(
    "call",
    [
        lambda: Search(restarts=0),
        lambda: Search(samples=2.5),
        lambda: maximize(lambda x: x, [(0, 1)]),
        lambda: maximize(lambda x: x[:, 0], [(1, 0)]),
        lambda: maximize(lambda x: x[:, 0], [(0, np.inf)]),
        lambda: maximize(lambda x: x[:, 0], (0, 1)),
        lambda: maximize(lambda x: x[:, 0], []),
    ],
)
def test_wrong_arguments(call):
    with pytest.raises(InvalidInput):
        call()
