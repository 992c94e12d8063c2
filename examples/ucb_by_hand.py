"""The job of ucb.py without a Study: fit, score and maximise, on plain arrays."""

import numpy as np
from matplotlib.figure import Figure

from nextbest.acquisition import UCB, maximize
from nextbest.gp import GP

BOUNDS = [(0, 1)] * 3
OPTIMUM = np.tan(1)


def truth(x):
    return np.sin(x[..., 0]) / (np.cos(x[..., 1]) + np.sinh(x[..., 2]))


def optimise(seed, rounds=35):
    """The points tried, (20 + rounds, 3)."""
    rng = np.random.default_rng(seed)
    x = rng.random((20, 3))
    y = truth(x) + rng.uniform(0, 0.1, 20)
    for _ in range(rounds):
        posterior = GP().fit(x, y)
        point = maximize(UCB(beta=0.1)(posterior, seed=rng), BOUNDS, seed=rng)
        x, y = np.vstack([x, point]), np.append(y, truth(point) + rng.uniform(0, 0.1))
    return x


def regret(x):
    """After each of the points x: (n, 3), how far the best of them so far is from the optimum."""
    return OPTIMUM - np.maximum.accumulate(truth(x))


def main(seeds=3, rounds=35, plot="ucb_by_hand.png"):
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Evaluations", "ylabel": "Regret", "yscale": "log"})
    counts, final = np.arange(1, 21 + rounds), []
    for seed in range(seeds):
        guided = regret(optimise(seed, rounds))
        blind = regret(np.random.default_rng(seed).random((20 + rounds, 3)))
        print(f"Seed {seed}: regret {guided[-1]:.2g} by UCB, {blind[-1]:.2g} at random")
        axes.step(counts, np.maximum(guided, 1e-8), "C0", where="post")
        axes.step(counts, blind, "C1", where="post")
        final.append(guided[-1])
    axes.legend(["UCB", "Random"], frameon=False)
    figure.savefig(plot)
    return final


if __name__ == "__main__":
    main()
