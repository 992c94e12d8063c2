"""Large fits, batches and composites on a GPU, beside BoTorch on the same card and ourselves on the CPU.

python -m benchmarks.gpu [--device cuda] [--rows PATTERN] [--peers PATTERN]

Each cell is the median wall time over seeds, after a small run to warm up, and the mean of a loss that shows
whether the job was done well. Every job ends by copying its answer to the host, which waits for the device.
"""

import argparse
import re
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from botorch import acquisition as acquisitions
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood

import nextbest
from benchmarks.peers.botorch import SEARCH
from nextbest.gp import GP
from nextbest.problems import hartmann6

SEEDS = 3
# A cell gets no further seeds once it has taken this many seconds.
PATIENCE = 10
NOISE = 0.01
HELD_OUT = 20_000
WEIGHTS = np.random.default_rng(2010).standard_normal(20)

Job = Callable[[str | None, bool, int, np.random.Generator], tuple[float, float]]


def outputs(x: np.ndarray) -> np.ndarray:
    """(n, 20) Hartmann-6, upside down, with its last input at 20 values."""
    return np.column_stack([-hartmann6()(np.c_[x, np.full(len(x), t)]) for t in np.linspace(0, 1, 20)])


def score(y, weights=WEIGHTS, cos=np.cos):
    return -cos(y**2 + weights * y).sum(-1)


def botorch_model(x: np.ndarray, y: np.ndarray, device: str | None) -> SingleTaskGP:
    model = SingleTaskGP(torch.tensor(x, device=device), torch.tensor(y, device=device).reshape(len(x), -1))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def botorch_points(acquisition, x: np.ndarray, count: int, device: str | None) -> np.ndarray:
    bounds = torch.tensor([[0.0], [1.0]], dtype=torch.float64, device=device).repeat(1, x.shape[1])
    return optimize_acqf(acquisition, bounds, count, **SEARCH)[0].cpu().numpy()


def our_points(goal, x: np.ndarray, y: np.ndarray, count: int, device: str | None) -> np.ndarray:
    names = [f"x{column}" for column in range(x.shape[1])]
    study = nextbest.Study(dict.fromkeys(names, nextbest.Real(0, 1)), goal, seed=0, device=device)
    for point, result in zip(x.tolist(), y, strict=True):
        study.tell(dict(zip(names, point, strict=True)), {"y": result})
    return np.array([[trial.params[name] for name in names] for trial in study.ask(count)])


def fit(device: str | None, ours: bool, size: int, rng: np.random.Generator) -> tuple[float, float]:
    """An exact GP is fitted, and predicts new points. The loss is their root mean squared error."""
    x, new = rng.random((size, 6)), rng.random((HELD_OUT, 6))
    y, began = hartmann6()(x) + rng.normal(0, NOISE, size), time.perf_counter()
    if ours:
        mean = GP(device=device).fit(x, y).predict(new).mean
    else:
        model = botorch_model(x, y, device)
        with torch.no_grad():
            parts = [model.posterior(part) for part in torch.tensor(new, device=device).split(2000)]
            mean = torch.cat([torch.cat([part.mean, part.variance], 1) for part in parts]).cpu().numpy()[:, 0]
    return time.perf_counter() - began, float(np.sqrt(np.mean((mean - hartmann6()(new)) ** 2)))


def batch(
    count: int, device: str | None, ours: bool, size: int, rng: np.random.Generator
) -> tuple[float, float]:
    """A batch is chosen from told results. The loss is the regret of its best point."""
    x = rng.random((size, 6))
    y, began = hartmann6()(x) + rng.normal(0, NOISE, size), time.perf_counter()
    if ours:
        points = our_points(nextbest.Minimize("y"), x, y, count, device)
    else:
        model = botorch_model(x, -y, device)
        acquisition = acquisitions.qLogNoisyExpectedImprovement(model, model.train_inputs[0])
        points = botorch_points(acquisition, x, count, device)
    return time.perf_counter() - began, float(hartmann6()(points).min() + 3.32237)


def composite(device: str | None, ours: bool, size: int, rng: np.random.Generator) -> tuple[float, float]:
    """Three points for an objective that is computed from 20 outputs. The loss is as for a batch."""
    x = rng.random((size, 5))
    y, began = outputs(x) + rng.normal(0, 0.001, (size, 20)), time.perf_counter()
    if ours:
        points = our_points(nextbest.Maximize("score", of=lambda each: score(each["y"])), x, y, 3, device)
    else:
        weights = torch.tensor(WEIGHTS, device=device)
        objective = acquisitions.GenericMCObjective(lambda y, X=None: score(y, weights, torch.cos))
        model = botorch_model(x, y, device)
        acquisition = acquisitions.qLogExpectedImprovement(model, score(y).max(), objective=objective)
        points = botorch_points(acquisition, x, 3, device)
    return time.perf_counter() - began, float(3.2303 - score(outputs(points)).max())


ROWS: list[tuple[str, Job, tuple[int, ...]]] = [
    ("Fit and predict", fit, (300, 1000, 4000, 10_000)),
    ("Batch of 8", partial(batch, 8), (100, 1000, 4000)),
    ("Batch of 32", partial(batch, 32), (1000,)),
    ("Composite", composite, (50, 500)),
]


def cell(job: Job, device: str | None, ours: bool, size: int) -> str:
    runs: list[tuple[float, float]] = []
    while len(runs) < SEEDS and sum(seconds for seconds, _ in runs) < PATIENCE:
        torch.manual_seed(len(runs))
        runs.append(job(device, ours, size, np.random.default_rng([size, len(runs)])))
    seconds, losses = np.transpose(runs)
    return f"{np.median(seconds):.2f} s ({losses.mean():.3g}, {len(runs)} seeds)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", default="")
    parser.add_argument("--peers", default="")
    options = parser.parse_args()
    everyone = {"CPU": (None, True), "GPU": (options.device, True), "BoTorch": (options.device, False)}
    columns = {name: each for name, each in everyone.items() if re.search(options.peers, name)}
    print("| Job | " + " | ".join(columns) + " |")
    for name, job, sizes in ROWS:
        wanted = [size for size in sizes if re.search(options.rows, f"{name}, n = {size};")]
        for column in columns.values() if wanted else ():
            job(*column, 20, np.random.default_rng(0))
        for size in wanted:
            cells = [cell(job, *column, size) for column in columns.values()]
            print(f"| {name}, n = {size:,} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
