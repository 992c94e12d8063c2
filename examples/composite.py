"""An objective computed from 20 correlated outputs: a multi-task GP, independent GPs and random search."""

import numpy as np
from matplotlib.figure import Figure

from nextbest import Maximize, RandomSearch, Real
from nextbest.acquisition import EI
from nextbest.comparison import compare
from nextbest.gp import GP, MultiTaskGP
from nextbest.plot import correlations
from nextbest.problems import hartmann6

SPACE = {f"x{index}": Real(0, 1) for index in range(5)}
TIMES = np.linspace(0, 1, 20)
WEIGHTS = np.random.default_rng(2010).standard_normal(20)
OPTIMUM = 3.2303
METHODS = {
    "Multi-task GP": {"acquisition": EI(samples=128)},  # the default model of a vector outcome
    "Independent GPs": {"acquisition": EI(samples=128), "model": GP()},
    "Random": {"strategy": RandomSearch()},
}


def outputs(params):
    """Hartmann-6, upside down, with its last input at 20 values."""
    return -hartmann6()([[*params.values(), time] for time in TIMES])


def score(outcomes):
    y = outcomes["y"]
    return -np.cos(y**2 + WEIGHTS * y).sum(axis=-1)


def race(methods, seeds, batches=20):
    rng = np.random.default_rng(0)
    return compare(
        lambda params: {"y": outputs(params) + rng.normal(0, 0.001, 20)},
        SPACE,
        Maximize("score", of=score),
        methods,
        start=20,
        batch=3,
        budget=20 + 3 * batches,
        seeds=seeds,
        optimum=OPTIMUM,
        truth=lambda params: score({"y": outputs(params)}),
    )


def main(seeds=3, batches=20, plot="composite.png"):
    runs = race(METHODS, seeds, batches)
    print(runs)

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    runs.plot(ax=left)
    trials = runs.studies["Multi-task GP"][0].trials
    x, y = [list(each.params.values()) for each in trials], [each.outcomes["y"] for each in trials]
    correlations(MultiTaskGP().fit(x, y), ax=right)
    figure.savefig(plot)
    return runs


if __name__ == "__main__":
    main()
