import pickle

import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult

from nextbest import InvalidInput, RunError, minimize


def bowl(x):
    return ((x - [1, -20]) ** 2 / [1, 100]).sum()


@pytest.mark.parametrize("bounds", [[(0, 3), (-50, 0)], Bounds([0, -50], [3, 0])], ids=type)
def test_it_answers_as_scipy_does(bounds):
    result = pickle.loads(pickle.dumps(minimize(bowl, bounds, budget=18, seed=0)))
    assert isinstance(result, OptimizeResult)
    assert (result.success, result.nfev, result.fun) == (True, 18, bowl(result.x))
    assert result.x == pytest.approx([1, -20], rel=0.05)


def test_a_function_that_never_gives_a_number():
    result = minimize(lambda x: np.nan, [(0, 1)], budget=3)
    assert not result.success
    assert np.isnan([*result.x, result.fun]).all()


@pytest.mark.parametrize(
    "arguments",
    [{"function": 3}, {"bounds": [(1, 0)]}, {"budget": -1}, {"budget": 10**6}],
)
def test_wrong_arguments(arguments):
    with pytest.raises(InvalidInput):
        minimize(**{"function": bowl, "bounds": [(0, 3), (-50, 0)], **arguments})


def test_a_function_that_gives_an_array():
    with pytest.raises(RunError, match="must be one number"):
        minimize(lambda x: x, [(0, 3), (-50, 0)])
