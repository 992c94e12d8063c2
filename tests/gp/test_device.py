"""Every model on a GPU, or a stand-in for one. The oracle is the same model in NumPy."""

import pickle
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nextbest.acquisition import EI, UCB, Thompson
from nextbest.gp import (
    BFGS,
    GP,
    RBF,
    Averaged,
    Constant,
    Independent,
    Kernel,
    LinearMean,
    Mean,
    MultiTaskGP,
    PreferenceGP,
    SparseGP,
    Stationary,
    Surrogate,
)
from nextbest.gp.parts import Linearised
from nextbest.numerics.arrays import to_numpy
from tests.gp.oracles import KERNELS, MEANS, WITH_SPECTRUM, data

torch = pytest.importorskip("torch")

X, Y = data(16)
NEW = data(4, seed=1)[0]
TABLE = np.column_stack([Y, np.cos(3 * X[:, 1]) - Y, X[:, 0] + Y])
GAPS = np.where(np.eye(*TABLE.shape), np.nan, TABLE)
SPARSE_TABLE = np.where(np.arange(TABLE.size).reshape(TABLE.shape) % 2, np.nan, TABLE)
PAIRS = np.column_stack([np.argsort(Y)[4:], np.argsort(Y)[:-4]])
BRIEF = BFGS(evaluations=3)  # enough to use every gradient, and too few for rounding to part two fits

MODELS = {
    "exact": (GP, Y),
    "sparse": (lambda **options: SparseGP(inducing=8, **options), Y),
    "averaged": (lambda **options: Averaged(GP(**options), samples=2), Y),
    "independent": (lambda **options: Independent(GP(**options)), GAPS),
    "shared": (lambda **options: MultiTaskGP(rank=2, shared=True, **options), GAPS),
    "separate": (lambda **options: MultiTaskGP(rank=2, shared=False, **options), TABLE),
    "cells": (lambda **options: MultiTaskGP(rank=1, **options), SPARSE_TABLE),
    "few answers": (PreferenceGP, PAIRS),
    "many answers": (PreferenceGP, np.tile(PAIRS, (2, 1))),
}
SINGULAR = "many answers"  # rounding picks the root of its precision, and so which paths a seed gives


@dataclass(frozen=True)
class Laplacian(Kernel):
    length: float = 1.0

    def __call__(self, a, b):
        return np.exp(-cdist(a, b, "cityblock") / self.length)


@dataclass(frozen=True)
class Bell(RBF):
    def profile(self, squared_distance):
        return np.exp(-0.5 * squared_distance)


@dataclass(frozen=True)
class Dot(Kernel):
    size: float = 1.0

    def __call__(self, a, b):
        return self.size * np.dot(a, b.T)

    def linearise(self, a, b):
        return Linearised(
            self(a, b), lambda by: np.array([np.vdot(by, a @ b.T)]), lambda by: self.size * np.dot(by, b)
        )

    def diagonal(self, x):
        return self.size * np.einsum("ij,ij->i", x, x)

    def random_features(self, dimension, count, rng):
        slopes = self.size**0.5 * rng.standard_normal((dimension, count))
        return lambda x: np.dot(x, slopes)


@dataclass(frozen=True)
class Spread(Mean):
    slope: float = 1.0

    def __call__(self, x):
        return self.slope * x.std(axis=1)  # a tensor has this method too, but divides by n − 1


def answers(posterior, new, *, paths=True):
    prediction = posterior.predict(new)
    found = [prediction.mean, prediction.variance]
    if paths:
        found.append(posterior.paths(2, seed=0, features=8)(new))
    if hasattr(posterior, "sample"):
        found.append(posterior.sample(new, 2, seed=0))
    if hasattr(posterior, "probability"):
        found.append(posterior.probability(new[:2], new[2:]))
    assert all(type(array) is type(new) for array in found)
    if hasattr(posterior, "leave_one_out"):
        found.append(posterior.leave_one_out().mean)
    return np.concatenate([*map(to_numpy, found), posterior.noise_variance], axis=None)


def agree(gpu, make, y, *, paths=True, **options):
    expected = answers(make(optimizer=BRIEF, **options).fit(X, y), NEW, paths=paths)
    posterior = make(optimizer=BRIEF, device="cuda", **options).fit(X, y)
    assert gpu.uploads
    for new in NEW, gpu.tensor(NEW, requires_grad=True):
        np.testing.assert_allclose(answers(posterior, new, paths=paths), expected, atol=1e-5)
    assert repr(posterior)
    return posterior


def test_cudas_rules_hold(gpu):
    tensor = gpu.tensor([1.0, 2.0])
    for wrong in np.asarray, np.exp, lambda t: np.ones(2) * t, lambda t: t + np.ones(2):
        with pytest.raises(TypeError):
            wrong(tensor)
    with pytest.raises(BufferError):
        np.from_dlpack(tensor)
    with pytest.raises(RuntimeError, match="on the same device"):
        torch.concat([tensor, torch.ones(2)])
    assert (gpu.uploads, gpu.syncs) == (1, 0)
    assert (float(tensor.sum()), (2 * tensor).cpu().numpy().tolist(), gpu.syncs) == (3, [2, 4], 2)


@pytest.mark.parametrize("name", MODELS)
def test_models(gpu, name):
    agree(gpu, *MODELS[name], paths=name != SINGULAR)


@pytest.mark.parametrize("name", MODELS)
def test_data_that_are_on_the_device_already(gpu, name):
    make, y = MODELS[name]
    model, paths = make(optimizer=BRIEF), name != SINGULAR
    actual = model.fit(gpu.tensor(X), [gpu.tensor(row) for row in y])
    np.testing.assert_allclose(
        answers(actual, NEW, paths=paths), answers(model.fit(X, y), NEW, paths=paths), atol=1e-5
    )


def test_a_surrogate_gets_numpy_arrays(gpu):
    model = Surrogate(pytest.importorskip("sklearn.linear_model").BayesianRidge())
    actual = answers(model.fit(gpu.tensor(X), gpu.tensor(Y)), gpu.tensor(NEW), paths=False)
    np.testing.assert_allclose(actual, answers(model.fit(X, Y), NEW, paths=False))


@pytest.mark.parametrize("name", KERNELS)
def test_kernels(gpu, name):
    agree(gpu, GP, Y, kernel=KERNELS[name], mean=LinearMean(), paths=name in WITH_SPECTRUM)


@pytest.mark.parametrize("name", MEANS)
def test_means(gpu, name):
    agree(gpu, *MODELS["separate"], mean=MEANS[name])


@pytest.mark.parametrize("name", ["exact", "sparse", "separate", "few answers"])
@pytest.mark.parametrize(
    "parts",
    [{"kernel": Constant() * Laplacian(), "paths": False}, {"kernel": Bell() + Dot()}, {"mean": Spread()}],
    ids=["call", "every method", "mean"],
)
def test_parts_written_in_numpy(gpu, name, parts):
    agree(gpu, *MODELS[name], **parts)


def test_a_kernel_written_for_the_device_runs_on_it(gpu):
    @dataclass(frozen=True)
    class TorchBell(Stationary):
        def profile(self, squared_distance):
            return torch.exp(-0.5 * squared_distance)

    actual = GP(kernel=TorchBell(), optimizer=BRIEF, device="cuda").fit(X, Y)
    expected = GP(kernel=RBF(), optimizer=BRIEF).fit(X, Y)
    np.testing.assert_allclose(actual.predict(NEW).mean, expected.predict(NEW).mean, atol=1e-4)


def test_a_kernel_from_a_script_can_be_sent_to_a_worker():
    @dataclass(frozen=True)
    class Local(Kernel):
        def __call__(self, a, b):
            return a @ b.T

    np.testing.assert_array_equal(pickle.loads(cloudpickle.dumps(Local()))(X, b=X), X @ X.T)


@pytest.mark.parametrize("name", ["exact", "averaged", "independent", "shared"])
@pytest.mark.parametrize("acquisition", [EI(samples=8), UCB(), Thompson(features=16)], ids=repr)
def test_acquisitions(gpu, name, acquisition):
    make, y = MODELS[name]
    objective = (lambda outputs: outputs.sum(axis=-1)) if y.ndim == 2 else None
    found = []
    for device, placed in (None, np.asarray), ("cuda", gpu.tensor):
        posterior = make(optimizer=BRIEF, device=device).fit(X, y)
        found.append(
            acquisition(posterior, objective=objective, pending=placed(NEW[:1]), seed=0)(placed(NEW[1:]))
        )
    np.testing.assert_allclose(*found, rtol=1e-4)
    if name == "exact":
        assert acquisition.suggest(posterior, gpu.tensor([[0, 1]] * 3), 2, seed=0).shape == (2, 3)


def test_more_points(gpu):
    expected = GP(optimizer=BRIEF).fit(X, Y, 0.1).condition(NEW, Y[:4])
    actual = GP(optimizer=BRIEF, device="cuda").fit(X, Y, gpu.tensor(0.1)).condition(gpu.tensor(NEW), Y[:4])
    assert gpu.holds(actual.latent.root)
    np.testing.assert_allclose(answers(actual, X[:4]), answers(expected, X[:4]), atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("where", [("cholesky", "eigh"), ("zeros",)], ids=["factorising", "starting"])
def test_running_out_of_memory_is_raised(gpu, name, where):
    make, y = MODELS[name]
    gpu.faults = dict.fromkeys(where, torch.OutOfMemoryError("CUDA out of memory"))
    with pytest.raises(torch.OutOfMemoryError):
        make(optimizer=BRIEF, device="cuda").fit(X, y).worlds(NEW, np.zeros((2, len(NEW) + 1, 9)))


def test_a_failed_decomposition_only_rejects_that_step(gpu):
    posterior = MultiTaskGP(shared=True, optimizer=BRIEF, device="cuda").fit(X, TABLE)
    gpu.faults["eigh"] = torch.linalg.LinAlgError("The algorithm failed to converge")
    assert posterior.model.loss(posterior.table)[0] == np.inf


def test_a_step_of_fitting_and_a_prediction_seldom_wait_for_the_device(gpu):
    posterior = GP(optimizer=BRIEF, device="cuda").fit(X, Y)
    shares = posterior.model.likelihood.shares(gpu.tensor(np.full(len(X), np.nan)))
    gpu.syncs = 0
    posterior.predict(NEW)
    assert gpu.syncs == 1
    posterior.model.loss(posterior.x, posterior.y, *shares)
    assert gpu.syncs <= 1 + 5
