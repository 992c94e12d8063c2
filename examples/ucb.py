"""The upper confidence bound against random search, on a noisy function of three inputs."""

import math

import numpy as np
from matplotlib.figure import Figure

from nextbest import Maximize, RandomSearch, Real
from nextbest.acquisition import UCB
from nextbest.comparison import compare

SPACE = {"a": Real(0, 1), "b": Real(0, 1), "c": Real(0, 1)}
METHODS = {"UCB": {"acquisition": UCB(beta=0.1)}, "Random": {"strategy": RandomSearch()}}


def truth(params):
    return math.sin(params["a"]) / (math.cos(params["b"]) + math.sinh(params["c"]))


def race(methods, seeds, rounds=35):
    rng = np.random.default_rng(0)
    return compare(
        lambda params: truth(params) + rng.uniform(0, 0.1),
        SPACE,
        Maximize("y"),
        methods,
        start=20,
        budget=20 + rounds,
        seeds=seeds,
        optimum=math.tan(1),
        truth=truth,
    )


def main(seeds=3, rounds=35, plot="ucb.png"):
    runs = race(METHODS, seeds, rounds)
    print(runs)
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    runs.plot(ax=figure.subplots())
    figure.savefig(plot)
    return runs


if __name__ == "__main__":
    main()
