"""What `MultiTaskGP` gains over one `GP` for each output, and what it and `SparseGP` cost.

python -m benchmarks.multitask --data DIR

DIR holds jura/jura.csv (Goovaerts 1997) and reizman_suzuki/*.csv (Reizman et al. 2016).
"""

import argparse
import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from nextbest.gp import GP, Fixed, Independent, Matern, MultiTaskGP, SparseGP, Tasks
from nextbest.numerics.arrays import Array
from nextbest.problems import hartmann6

TIMES = np.linspace(0, 1, 30)


def hartmann_slices(x: Array) -> Array:
    """Hartmann-6 at 20 values of its last input."""
    last = np.broadcast_to(np.linspace(0, 1, 20)[:, None], (len(x), 20, 1))
    return -hartmann6()(np.concatenate([np.repeat(x[:, None], 20, axis=1), last], axis=2))


def moving_peak(x: Array, times: Array = TIMES) -> Array:
    height, place, width, drift = x.T[:, :, None]
    return (0.5 + height) * np.exp(
        -0.5 * ((times - 0.2 - 0.6 * place) / (0.08 + 0.15 * width)) ** 2
    ) + 0.3 * drift * times


def damped_wave(x: Array) -> Array:
    damping, frequency, phase = x.T[:, :, None]
    return np.exp(-(0.5 + 3 * damping) * TIMES) * np.cos((4 + 8 * frequency) * TIMES + 2 * phase)


def unrelated(x: Array) -> Array:
    """Twelve random smooth functions, each of about half of five inputs."""
    rng = np.random.default_rng(0)
    frequencies = rng.normal(0, 3, (12, 5, 8)) * (rng.random((12, 5, 1)) < 0.5)
    return np.cos(x @ frequencies + rng.uniform(0, 2 * np.pi, (12, 1, 8))).sum(axis=2).T / 2


def mixed(x: Array) -> Array:
    return unrelated(x)[:, :3] @ np.random.default_rng(1).normal(0, 0.6, (3, 12))


# The function, its number of inputs, and the sd of its noise.
CASES: dict[str, tuple[Callable[[Array], Array], int, float]] = {
    "20 slices of Hartmann-6": (hartmann_slices, 5, 1e-3),
    "12 noisy mixtures of 3 causes": (mixed, 5, 0.2),
    "a noisy moving peak": (moving_peak, 4, 0.1),
    "a moving peak": (moving_peak, 4, 1e-3),
    "a damped wave": (damped_wave, 3, 0.0),
    "12 unrelated outputs": (unrelated, 5, 0.01),
}


def rmse(predicted: Array, truth: Array) -> float:
    return float(np.sqrt(np.mean((predicted - truth) ** 2)))


def measured(case: str, size: int, seed: int) -> tuple[Array, Array]:
    function, dimension, noise = CASES[case]
    rng = np.random.default_rng(seed)
    x = rng.random((size, dimension))
    return x, rng.normal(function(x), noise)


def functions(seeds: int) -> None:
    print(f"At n = 40, mean of {seeds} seeds: the held-out RMSE of independent GPs and of MultiTaskGP,")
    print("and the share of true values within the 90% ranges of each")
    for case, (function, dimension, _) in CASES.items():
        new = np.random.default_rng(seeds).random((500, dimension))
        truth, figures = function(new), []
        for seed in range(seeds):
            fits = [
                model.fit(*measured(case, 40, seed)).predict(new) for model in (Independent(), MultiTaskGP())
            ]
            covered = [np.mean(np.abs(fit.mean - truth) < 1.645 * fit.std) for fit in fits]
            figures.append([*(rmse(fit.mean, truth) for fit in fits), *covered])
        print(f"  {case:<32}", *(f"{figure:.4f}" for figure in np.mean(figures, axis=0)))


def irregular_curves() -> None:
    print(
        "A noisy moving peak of 100 cells: CPU seconds, held-out RMSE, the 90% ranges' cover, peak MB so far"
    )
    times, rng = np.linspace(0, 1, 100), np.random.default_rng(0)
    new = rng.random((200, 4))
    for size in 30, 100, 1000:
        x = rng.random((size, 4))
        known = rng.uniform(0.02, 0.08, (size, 100))
        y = rng.normal(moving_peak(x, times), known)
        gappy = np.where(rng.random(y.shape) < 0.3, np.nan, y)
        for name, data in {"complete": (y,), "known noise": (y, known), "30% missing": (gappy,)}.items():
            began = time.process_time()
            fit = MultiTaskGP().fit(x, *data).predict(new)
            errors, seconds = fit.mean - moving_peak(new, times), time.process_time() - began
            cover, memory = (
                np.mean(np.abs(errors) < 1.645 * fit.std),
                resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
            )
            label = f"{size} rows, {name}"
            print(
                f"  {label:<32} {seconds:.1f} {rmse(errors, 0 * errors):.4f} {cover:.2f} {memory / 1e3:.0f}"
            )


def jura(data: Path) -> None:
    frame = pd.read_csv(data / "jura" / "jura.csv")
    x, y = frame[["X", "Y"]].to_numpy(), frame[["Cd", "Ni", "Zn"]].to_numpy(copy=True)
    truth = y[-100:, 0].copy()
    y[-100:, 0] = np.nan
    alone = GP().fit(x[:-100], y[:-100, 0]).predict(x[-100:]).mean
    print("Jura, cadmium at the last 100 sites: mean absolute error, RMSE")
    for name, predicted in {
        "GP": alone,
        "MultiTaskGP": MultiTaskGP().fit(x, y).predict(x[-100:]).mean[:, 0],
        "shared=True": MultiTaskGP(shared=True).fit(x, y).predict(x[-100:]).mean[:, 0],
    }.items():
        print(f"  {name:<32} {np.abs(predicted - truth).mean():.3f} {rmse(predicted, truth):.3f}")


def reizman(data: Path, seeds: int) -> None:
    files = sorted((data / "reizman_suzuki").glob("*.csv"))
    frame = pd.concat([pd.read_csv(file, skiprows=[1]).assign(task=task) for task, file in enumerate(files)])
    x = pd.get_dummies(frame[["t_res", "temperature", "catalyst_loading", "catalyst"]]).to_numpy(float)
    y, tasks = frame["yld"].to_numpy(), np.eye(len(files))[frame["task"]]
    both, table = np.hstack([x, tasks]), np.where(tasks, y[:, None], np.nan)
    kernel = Tasks().on(range(x.shape[1], both.shape[1])) * Matern().on(range(x.shape[1]))
    print(f"Reizman, RMSE of task 4's yield, mean of {seeds} splits: GP, GP with Tasks, MultiTaskGP")
    for size in 5, 20:
        errors = []
        for seed in range(seeds):
            own, new = np.split(np.random.default_rng(seed).permutation(np.flatnonzero(tasks[:, -1])), [size])
            rows = np.concatenate([np.flatnonzero(tasks[:, -1] == 0), own])
            predictions = [
                GP().fit(x[own], y[own]).predict(x[new]).mean,
                GP(kernel=kernel).fit(both[rows], y[rows]).predict(both[new]).mean,
                MultiTaskGP().fit(x[rows], table[rows]).predict(x[new]).mean[:, -1],
            ]
            errors.append([rmse(predicted, y[new]) for predicted in predictions])
        print(f"  {f'{size} runs of its own':<32}", *(f"{error:.1f}" for error in np.mean(errors, axis=0)))


def costs() -> None:
    print("CPU seconds")
    x, y = measured("20 slices of Hartmann-6", 80, 0)
    start = MultiTaskGP().fit(x[:20], y[:20]).hyperparameters
    began, sizes = time.process_time(), range(23, 81, 3)
    for size in sizes:
        start = MultiTaskGP().fit(x[:size], y[:size], start=start).hyperparameters
    print(f"  {'a refit, 23 to 80 × 20':<32} {(time.process_time() - began) / len(sizes):.3f}")

    rng = np.random.default_rng(0)
    x = rng.random((1000, 5))
    y = rng.normal(unrelated(x)[:, :6] @ rng.standard_normal((6, 100)), 0.1)
    began = time.process_time()
    MultiTaskGP().fit(x, y).predict(x)
    print(f"  {'fit and predict, 1,000 × 100':<32} {time.process_time() - began:.1f}")
    print(f"  {'peak memory so far, MB':<32} {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f}")


def sparse() -> None:
    def function(x: Array) -> Array:
        return unrelated(x[:, :5])[:, 0] + np.sum((x[:, 5:] - 0.4) ** 2, axis=1) * x[:, 0]

    print("SparseGP, n = 20,000 and d = 10: CPU seconds cold and warm; RMSE, RMSE with the")
    print("hyperparameters of a GP on 2,000 points, and that GP's RMSE")
    rng = np.random.default_rng(0)
    x, new = rng.random((20_000, 10)), rng.random((2000, 10))
    for noise in 0.0, 0.1:
        y, began = rng.normal(function(x), noise), time.process_time()
        start, middle = SparseGP().fit(x[:-10], y[:-10]).hyperparameters, time.process_time()
        posterior, ended = SparseGP().fit(x, y, start=start), time.process_time()
        exact, informed = GP().fit(x[:2000], y[:2000], start=start), SparseGP()
        for path, value in exact.hyperparameters.items():
            informed = informed.with_hyperparameter(path, Fixed(value))
        errors = [
            rmse(fit.predict(new).mean, function(new)) for fit in (posterior, informed.fit(x, y), exact)
        ]
        print(
            f"  {f'noise {noise}':<32} {middle - began:.2f} {ended - middle:.2f}",
            *(f"{e:.4f}" for e in errors),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data; without it they are left out")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    irregular_curves()
    costs()
    functions(arguments.seeds)
    if arguments.data:
        jura(arguments.data)
        reizman(arguments.data, arguments.seeds)
    sparse()


if __name__ == "__main__":
    main()
