import moocore
import numpy as np
import pytest

from nextbest import problems


def random_points(problem):
    return np.random.default_rng(0).random((20_000, problem.dimension))


@pytest.mark.parametrize(
    ("problem", "best_of_the_rest"),
    [
        (problems.zdt1(4), 0),
        (problems.zdt2(4), 0),
        (problems.zdt3(4), 0),
        (problems.dtlz2(5), 0.5),
        (problems.dtlz2(5, objectives=3), 0.5),
    ],
)
def test_a_dense_front_nears_the_stated_hypervolume(problem, best_of_the_rest):
    on_front = random_points(problem)
    on_front[:, len(problem.reference) - 1 :] = best_of_the_rest
    values = problem(np.vstack([on_front, random_points(problem)]))
    assert 0.99 < moocore.hypervolume(values, ref=problem.reference) / problem.hypervolume < 1


@pytest.mark.parametrize(
    ("problem", "point", "by_hand"),
    [
        (problems.zdt1(3), [0.4, 1, 1], [0.4, 8]),
        (problems.zdt2(3), [1, 1, 1], [1, 9.9]),
        (problems.zdt3(3), [0.25, 0, 0], [0.25, 0.25]),
        (problems.dtlz2(3, objectives=3), [0, 1 / 3, 1], [1.25 * 0.75**0.5, 0.625, 0]),
    ],
)
def test_values(problem, point, by_hand):
    np.testing.assert_allclose(problem(point), by_hand)
