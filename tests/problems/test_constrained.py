import numpy as np
import pytest
from scipy.optimize import minimize

from nextbest import problems


@pytest.mark.parametrize(
    ("problem", "published"),
    [(problems.gramacy(), 0.5998), (problems.gardner(), 0.25324), (problems.tension_spring(), 0.012665)],
)
def test_the_optimum_is_the_least_feasible_value(problem, published):
    assert problem.optimum == pytest.approx(published, rel=1e-4)
    assert problem.regret(problem.minimizer) == 0

    x = np.random.default_rng(0).uniform(*problem.bounds.T, (20_000, problem.dimension))
    regrets = problem.regret(x)
    assert np.array_equal(np.isinf(regrets), problem.constraints(x).max(axis=-1) > 0)
    feasible = {"type": "ineq", "fun": lambda point: -problem.constraints(point)}
    searches = [
        minimize(problem, start, method="SLSQP", bounds=problem.bounds, constraints=feasible, tol=1e-12)
        for start in x[regrets.argsort()[:5]]
    ]
    assert min(search.fun for search in searches if search.success) == pytest.approx(
        problem.optimum, abs=1e-8
    )
