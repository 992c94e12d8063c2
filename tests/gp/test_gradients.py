import numpy as np
import pytest

from nextbest import Categorical, InvalidInput, Minimize, Real, Study
from nextbest.gp import GP, RBF, Fixed, Gaussian, LinearMean, Poisson, ZeroMean
from nextbest.gp.approximate import ApproximateFit
from nextbest.gp.observations import Observations
from nextbest.testing import check_gradient, nudged

X = np.array([[0.0], [0.4], [1.0]])
Y, SLOPES = np.sin(5 * X[:, 0]), 5 * np.cos(5 * X)


def test_against_the_dense_formula_with_derivatives_of_the_kernel():
    length, noise, new = 0.3, 0.05, np.linspace(0, 1, 7)[:, None]
    model = GP(ZeroMean(), RBF(lengthscales=Fixed(length), scale=Fixed(1.0)), Gaussian(Fixed(noise)))
    posterior = model.fit(X, Y, gradients=SLOPES)

    def blocks(a):
        gap = (a - X.T) / length
        k = np.exp(-0.5 * gap**2)
        return np.hstack([k, k * gap / length]), np.hstack([-k * gap / length, k * (1 - gap**2) / length**2])

    whole, cross = np.vstack(blocks(X)) + noise**2 * np.eye(6), blocks(new)[0]
    told = np.append(Y, SLOPES)
    found, gain = posterior.predict(new), np.linalg.solve(whole, cross.T).T
    np.testing.assert_allclose(found.mean, gain @ told, atol=1e-3)
    np.testing.assert_allclose(found.variance, 1 - np.vecdot(gain, cross), atol=1e-3)
    evidence = -0.5 * (told @ np.linalg.solve(whole, told) + np.linalg.slogdet(2 * np.pi * whole)[1])
    assert posterior.log_marginal_likelihood == pytest.approx(evidence, abs=1e-2)


def test_the_gradient_of_the_evidence():
    steps = ApproximateFit(
        GP(LinearMean()), Observations.of(X, Y, [np.nan, 0.1, np.nan], None, np.where(X > 0, SLOPES, np.nan))
    )
    model = nudged(GP(LinearMean()), X, Y)
    check_gradient(lambda moved: steps.loss(moved)[0], model, steps.loss(model)[1], tolerance=2e-3, step=1e-3)


@pytest.mark.parametrize("model", [None, GP()])
def test_a_study_uses_derivatives_in_the_users_units(model):
    space = {"c": Categorical(["a", "b", "c"]), "rate": Real(1, 100, log=True), "t": Real(-4, 4)}

    def error(told):
        study = Study(space, Minimize("y"), model=model, seed=0)
        for rate, t in [(1, -4), (100, -2), (10, 0), (3, 4), (50, 3)]:
            result = {"y": np.log(rate) ** 2 + t**2, "dy/drate": 2 * np.log(rate) / rate, "dy/dt": 2 * t}
            study.tell({"c": "a", "rate": rate, "t": t}, {name: result[name] for name in told})
        found = study.predict([{"c": "a", "rate": 20, "t": 0.5}, {"c": "a", "rate": 5, "t": -1}])["y"].mean
        study.ask(2)
        return np.abs(found - np.log([20, 5]) ** 2 - [0.25, 1]).max()

    assert error(["y", "dy/drate", "dy/dt"]) < 0.3 < error(["y"]) / 3


def test_wrong_gradients_are_named():
    with pytest.raises(InvalidInput, match="shape of x"):
        GP().fit(X, Y, gradients=Y)
    with pytest.raises(InvalidInput, match="Gaussian likelihood"):
        GP(likelihood=Poisson()).fit(X, [1, 2, 3], gradients=SLOPES)


def test_derivatives_do_no_harm_to_runs_in_steps():
    def train(p):
        for step in range(1, 9):
            yield {"y": (p["x"] - 1) ** 2 + 1 / step, "dy/dx": 2 * (p["x"] - 1)}

    study = Study({"x": Real(-3, 3)}, Minimize("y"), steps=8, seed=0).run(train, 9, progress=False)
    assert study.recommend().params["x"] == pytest.approx(1, abs=0.3)
