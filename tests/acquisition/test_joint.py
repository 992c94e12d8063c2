"""A batch whose points are optimised together."""

import numpy as np
import pytest

from nextbest import Categorical, InvalidInput, Maximize, Real, Study
from nextbest.acquisition import EI
from nextbest.gp import GP, RBF, Fixed, Gaussian, ZeroMean

MODEL = GP(ZeroMean(), RBF(lengthscales=Fixed(0.4), scale=Fixed(1.0)), Gaussian(Fixed(1e-3)))
# Between two equal results, the best single point is the middle. The best two lie on either side of it.
TRIED = np.array([[0.0], [1.0]])


def worth(batches):
    """The expected improvement over 0 of each of `batches` (m, 2), by dense formulas and sampling."""

    def kernel(a, b):
        return np.exp(-((a[..., :, None] - b[..., None, :]) ** 2) / (2 * 0.4**2))

    cross = kernel(batches, TRIED[:, 0])
    covariance = kernel(batches, batches) - cross @ np.linalg.solve(kernel(*[TRIED[:, 0]] * 2), cross.mT)
    normals = np.random.default_rng(0).normal(size=(2, 20_000))
    return (np.linalg.cholesky(covariance + 1e-9 * np.eye(2)) @ normals).max(axis=1).clip(0).mean(axis=1)


def on_arrays(acquisition, seed):
    return acquisition.suggest(MODEL.fit(TRIED, [0.0, 0.0]), [(0, 1)], 2, seed=seed)[:, 0]


def in_a_study(acquisition, seed):
    options = {"acquisition": acquisition, "model": MODEL, "initial": 2, "seed": seed}
    study = Study({"x": Real(0, 1)}, Maximize("y"), **options)
    for (x,), y in zip(TRIED, [0.0, 1e-6], strict=True):
        study.tell({"x": x}, y)
    return [trial.params["x"] for trial in study.ask(2)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("choose", [on_arrays, in_a_study])
def test_a_joint_batch_is_worth_more_than_a_greedy_one_and_nearly_the_most(choose, seed):
    joint, greedy = worth(np.array([choose(EI(samples=256, joint=each), seed) for each in (True, False)]))
    best = worth(np.array([[0.5 - half, 0.5 + half] for half in np.linspace(0.05, 0.3, 11)])).max()
    assert best - joint < (best - greedy) / 2


def test_a_joint_batch_ends_with_a_small_space_and_is_refused_across_cases():
    space, joint = {"c": Categorical([*"abcde"]), "d": Categorical([0, 1])}, EI(joint=True)
    study = Study(space, Maximize("y"), acquisition=joint, initial=2, seed=0)
    for row, setting in enumerate(study.space.sample(4, seed=0)):
        study.tell(setting, row)
    study.ask(20)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 10
    with pytest.raises(InvalidInput, match="Drop joint=True"):
        Study(space, Maximize("y"), acquisition=joint, across="d")
