"""A tall, thin peak beside a lower, broad one: which the tolerance calls for, and who finds that.

Regret is that of the recommendation's true mean within the tolerance, as a share of the best such mean.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.real.tables import table
from nextbest import Maximize, Real, Study

# Evaluations, by dimension.
BUDGETS = {1: 30, 2: 60}
# BoTorch's first design and number of perturbations, which are ours.
DESIGN, PERTURBATIONS = 5, 32


class Peaks:
    """Odd seeds have a tolerance that the thin peak cannot bear, and even ones a tolerance that it can."""

    def __init__(self, seed: int, dimension: int) -> None:
        rng = np.random.default_rng([seed, dimension])
        self.dimension, self.centres = dimension, rng.uniform(0.2, 0.8, (2, dimension))
        self.centres[:, 0] = rng.permutation([rng.uniform(0.15, 0.3), rng.uniform(0.65, 0.8)])
        self.heights = np.array([rng.uniform(1.3, 1.6), 1.0])
        self.widths = np.array([rng.uniform(0.03, 0.05) * dimension, rng.uniform(0.2, 0.3)])
        self.tolerance = self.widths[0] * (
            rng.uniform(2, 3) / dimension**0.5 if seed % 2 else rng.uniform(0.2, 0.4)
        )
        self._errors = self.tolerance * rng.uniform(-1, 1, (4000, dimension))
        self.means = np.array([*map(self.in_use, self.centres)])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        distances = np.square(x[..., None, :] - self.centres).sum(axis=-1)
        return (self.heights * np.exp(-distances / self.widths**2)).max(axis=-1)

    def in_use(self, x: np.ndarray) -> float:
        return float(self(x + self._errors).mean())


def ours(problem: Peaks, seed: int) -> np.ndarray:
    space = {f"x{index}": Real(0, 1) for index in range(problem.dimension)}
    study = Study(space, Maximize("y"), tolerances=dict.fromkeys(space, problem.tolerance), seed=seed)
    study.run(
        lambda setting: problem(np.array([*setting.values()])), BUDGETS[problem.dimension], progress=False
    )
    return np.array([*study.recommend().params.values()])


def botorch(problem: Peaks, seed: int) -> np.ndarray:
    """As in its tutorial on input perturbations: noisy EI of an expectation. It picks the best mean."""
    import torch
    from botorch.acquisition import qLogNoisyExpectedImprovement
    from botorch.acquisition.risk_measures import Expectation
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.models.transforms.input import InputPerturbation
    from botorch.optim import optimize_acqf
    from botorch.sampling import SobolQMCNormalSampler
    from gpytorch import ExactMarginalLogLikelihood

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    sobol = torch.quasirandom.SobolEngine(problem.dimension, scramble=True, seed=seed)
    errors = problem.tolerance * (2 * sobol.draw(PERTURBATIONS, dtype=torch.double) - 1)
    x, bounds = (
        sobol.draw(DESIGN, dtype=torch.double),
        torch.tensor([[0.0], [1.0]]).double().expand(2, problem.dimension),
    )
    while True:
        model = SingleTaskGP(
            x, torch.tensor(problem(x.numpy()))[:, None], input_transform=InputPerturbation(errors)
        )
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        if len(x) == BUDGETS[problem.dimension]:
            options = torch.cat([x, sobol.draw(512, dtype=torch.double)])
            return options[model.posterior(options[:, None]).mean.mean(dim=(1, 2)).argmax()].numpy()
        sampler = SobolQMCNormalSampler(torch.Size([128]))
        score = qLogNoisyExpectedImprovement(
            model, x, sampler, Expectation(PERTURBATIONS), prune_baseline=True
        )
        x = torch.cat([x, optimize_acqf(score, bounds, 1, num_restarts=5, raw_samples=128)[0]])


METHODS = {"nextbest": ours, "botorch": botorch}


def judged(method: str, dimension: int, seed: int) -> list[float]:
    """Whether the pick is on the right peak, its regret, and the CPU seconds."""
    problem, began = Peaks(seed, dimension), time.process_time()
    with threadpool_limits(1):
        pick = METHODS[method](problem, seed)
    seconds, nearest = time.process_time() - began, np.abs(problem.centres - pick)[:, 0].argmin()
    return [
        nearest == problem.means.argmax(),
        max(1 - problem.in_use(pick) / problem.means.max(), 0),
        seconds,
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.robust.tolerances", description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["nextbest"])
    parser.add_argument("--dimensions", type=int, nargs="+", choices=BUDGETS, default=[*BUDGETS])
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    lines = [["Dimensions", "Method", "Right where thin is", "Where broad is", "Regret", "Median CPU s"]]
    with ProcessPoolExecutor() as pool:
        for dimension in options.dimensions:
            for method in options.methods:
                seeds = options.first_seed + np.arange(options.seeds)
                right, regrets, seconds = np.transpose(
                    [*pool.map(partial(judged, method, dimension), seeds.tolist())]
                )
                counts = (
                    f"{right[seeds % 2 == odd].sum():.0f} of {np.sum(seeds % 2 == odd)}" for odd in (0, 1)
                )
                regret = f"{regrets.mean():.3f} ± {regrets.std() / len(seeds) ** 0.5:.3f}"
                lines.append([str(dimension), method, *counts, regret, f"{np.median(seconds):.2f}"])
    print(table(lines))


if __name__ == "__main__":
    main()
