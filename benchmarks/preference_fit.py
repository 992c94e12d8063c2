"""PreferenceGP against BoTorch's PairwiseGP on one thread: CPU time and Kendall's tau on fresh points."""

import time
import tracemalloc

import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models.pairwise_gp import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from botorch.models.transforms.input import Normalize
from scipy.stats import kendalltau
from threadpoolctl import threadpool_limits

from nextbest.gp import PreferenceGP

WEIGHTS = np.sqrt([1, 2, 3, 4])
# Items, comparisons and seeds.
SIZES = [(50, 100, 20), (300, 3000, 1)]


def answers(items: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random items and pairs, winner first, by a judge who sees a linear utility with noise of sd 0.1."""
    x = rng.random((items, len(WEIGHTS)))
    pairs = np.array([rng.choice(items, 2, replace=False) for _ in range(count)])
    seen = (x @ WEIGHTS)[pairs] + 0.1 * rng.standard_normal(pairs.shape)
    return x, np.where(seen[:, :1] > seen[:, 1:], pairs, pairs[:, ::-1])


def nextbest(x: np.ndarray, pairs: np.ndarray):
    posterior = PreferenceGP().fit(x, pairs)
    return lambda new: posterior.predict(new).mean


def botorch(x: np.ndarray, pairs: np.ndarray):
    model = PairwiseGP(torch.tensor(x), torch.tensor(pairs), input_transform=Normalize(d=x.shape[1]))
    fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
    return lambda new: model.posterior(torch.tensor(new)).mean.detach().numpy().ravel()


def score(fit, items: int, count: int, seed: int) -> tuple[float, float]:
    """The seconds of one fit, and its tau."""
    rng = np.random.default_rng(seed)
    data, fresh = answers(items, count, rng), rng.random((1000, len(WEIGHTS)))
    began = time.process_time()
    predict = fit(*data)
    return time.process_time() - began, kendalltau(predict(fresh), fresh @ WEIGHTS).statistic


def main() -> None:
    fits = (nextbest, botorch)
    for fit in fits:
        score(fit, 10, 10, 0)  # imports and first calls
    for items, count, seeds in SIZES:
        scores = np.array([[score(fit, items, count, seed) for fit in fits] for seed in range(seeds)])
        print(f"{count} comparisons of {items} items, {seeds} seeds")
        for fit, (seconds, tau) in zip(fits, scores.mean(axis=0), strict=True):
            print(f"  {fit.__name__:9}{seconds:8.3f} s  tau {tau:.3f}")
        tracemalloc.start()
        nextbest(*answers(items, count, np.random.default_rng(0)))
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        ratio = np.median(scores[:, 1, 0] / scores[:, 0, 0])
        print(f"  {ratio:.1f}x faster (median), allocating at most {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
