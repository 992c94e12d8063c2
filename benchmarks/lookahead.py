"""Look-ahead acquisitions against EI, and against BoTorch's: CPU time for a suggestion, and regret.

python -m benchmarks.lookahead time      needs BoTorch
python -m benchmarks.lookahead peers     needs BoTorch
python -m benchmarks.lookahead studies
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nextbest import Maximize, Real, Study
from nextbest.acquisition import EI, UCB, JointEntropy, KnowledgeGradient, PredictiveEntropy, maximize
from nextbest.gp import GP
from nextbest.numerics.arrays import Array
from nextbest.problems import branin, hartmann3, hartmann6

ACQUISITIONS = {"KG": KnowledgeGradient(), "PES": PredictiveEntropy(), "JES": JointEntropy()}
# A problem, the sd of its noise, and the budget.
STUDIES = [
    (hartmann3(), 0.0, 25),
    (hartmann3(), 0.3, 30),
    (branin(), 5.0, 30),
    (hartmann6(), 0.2, 50),
]


def height(problem: Any, x: Array) -> Array:
    """Minus the regret at positions x in the unit cube."""
    low, high = np.transpose(problem.bounds)
    return np.asarray(problem.optimum - problem(low + (high - low) * x))


def ours(name: str, x: Array, y: Array, seed: int) -> Array:
    return np.asarray(ACQUISITIONS[name].suggest(GP().fit(x, y), [(0, 1)] * x.shape[1], seed=seed))


def botorch(name: str, x: Array, y: Array, seed: int) -> Array:
    """With the default model, 64 fantasies or 16 optima, and our own numbers of starts."""
    import torch
    from botorch.acquisition import qKnowledgeGradient
    from botorch.acquisition.joint_entropy_search import qJointEntropySearch
    from botorch.acquisition.predictive_entropy_search import qPredictiveEntropySearch
    from botorch.acquisition.utils import get_optimal_samples
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    bounds = torch.tensor([[0.0], [1.0]], dtype=torch.float64).repeat(1, x.shape[1])
    model = SingleTaskGP(torch.tensor(x), torch.tensor(y)[:, None])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    if name == "KG":
        acquisition = qKnowledgeGradient(model)
    else:
        places, heights = get_optimal_samples(model, bounds, 16, raw_samples=384, num_restarts=6)
        acquisition = (
            qJointEntropySearch(model, places, heights)
            if name == "JES"
            else qPredictiveEntropySearch(model, places)
        )
    return np.asarray(optimize_acqf(acquisition, bounds, 1, num_restarts=6, raw_samples=384)[0].numpy())


def timed(call: Callable[[], Array]) -> tuple[Array, float]:
    began = time.process_time()
    return call(), time.process_time() - began


def times(seeds: int, names: list[str]) -> None:
    print("CPU ms to fit and suggest on noisy Hartmann-6, medians: ours, BoTorch's, and their ratio")
    for name in names:
        for size in 30, 100:
            seconds = []
            for seed in range(seeds):
                rng = np.random.default_rng(seed)
                y = rng.normal(height(hartmann6(), x := rng.random((size, 6))), 0.1)
                seconds.append([timed(partial(side, name, x, y, seed))[1] for side in (ours, botorch)])
            own, theirs = 1e3 * np.median(seconds, axis=0)
            print(f"  {name:<4} {size:>4} {own:6.0f} {theirs:6.0f} {theirs / own:6.1f}", flush=True)


def peers(seeds: int, names: list[str]) -> None:
    print("Regret at the highest mean of one GP, on noisy Hartmann-3 after 6 + 12 results: ours, BoTorch's")
    for name in names:
        regrets = [[_loop(partial(side, name), seed) for side in (ours, botorch)] for seed in range(seeds)]
        _show(name, np.array(regrets))


def _loop(suggest: Callable[[Array, Array, int], Array], seed: int) -> float:
    problem, rng = hartmann3(), np.random.default_rng(seed)
    x, errors = rng.random((6, 3)), rng.normal(0, 0.1, 18)
    for step in range(12):
        x = np.vstack([x, suggest(x, height(problem, x) + errors[: len(x)], 100 * seed + step)])
    mean = UCB(beta=0)(GP().fit(x, height(problem, x) + errors))
    return -float(height(problem, maximize(mean, [(0, 1)] * 3, seed=0)))


def studies(seeds: int, names: list[str]) -> None:
    methods = {"default": None, "EI": EI(), **{name: ACQUISITIONS[name] for name in names}}
    print("Regret of recommend(), with the default model:", ", ".join(methods))
    for case in STUDIES:
        regrets = [[_study(*case, each, seed) for each in methods.values()] for seed in range(seeds)]
        _show(f"{case[0].name}, noise {case[1]}, {case[2]} results", np.array(regrets))


def _study(problem: Any, noise: float, budget: int, acquisition: Any, seed: int) -> float:
    space, rng = (
        {f"x{index}": Real(0, 1) for index in range(len(problem.bounds))},
        np.random.default_rng(seed),
    )
    study = Study(space, Maximize("y"), acquisition=acquisition, seed=seed)
    study.run(lambda p: rng.normal(height(problem, np.array([*p.values()])), noise), budget, progress=False)
    return -float(height(problem, np.array([*study.recommend().params.values()])))


def _show(label: str, regrets: Array) -> None:
    """Geometric means, and the factor that is one standard error of each."""
    logs = np.log(np.maximum(regrets, 1e-6))
    pairs = np.exp([logs.mean(axis=0), logs.std(axis=0, ddof=1) / len(logs) ** 0.5]).T
    print(f"  {label:<36}", *(f"{mean:8.2g} (×{error:.1f})" for mean, error in pairs), flush=True)


def main() -> None:
    jobs = {"time": times, "peers": peers, "studies": studies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=ACQUISITIONS, default=list(ACQUISITIONS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    jobs[arguments.job](arguments.seeds, arguments.only)


if __name__ == "__main__":
    main()
