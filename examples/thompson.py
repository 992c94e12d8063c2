"""Thompson sampling, step by step: a callback draws the random function behind each suggestion."""

import math

import numpy as np
from matplotlib.figure import Figure

from nextbest import Minimize, Real, Study
from nextbest.acquisition import Thompson
from nextbest.gp import GP, Fixed, Gaussian, Matern, ZeroMean
from nextbest.plot import slice_1d

OPTIMUM = -6.02074
FIRST = 5


def forrester(params):
    return (6 * params["x"] - 2) ** 2 * math.sin(12 * params["x"] - 4)


def optimise(rounds, seed, batch=1, callbacks=()):
    study = Study(
        {"x": Real(0, 1)},
        Minimize("y"),
        model=GP(ZeroMean(), Matern(nu=2.5), Gaussian(Fixed(1e-3))),
        acquisition=Thompson(features=500),  # each point of a batch gets a function of its own
        initial=("halton", FIRST),
        callbacks=callbacks,
        seed=seed,
    )
    study.run(forrester, budget=FIRST)
    return study.run(forrester, budget=FIRST + rounds * batch, batch=batch)


def main(rounds=6, plot="thompson.png"):
    rows = math.ceil(rounds / 3)
    figure = Figure(figsize=(12, 3.2 * rows), layout="constrained")
    x = np.linspace(0, 1, 300)

    def draw(study, event):
        if event.kind != "ask" or event.posterior is None:
            return
        step, chosen = event.trial.id - FIRST + 1, event.trial.params
        axes = slice_1d(study, at=chosen, level=0.9545, ax=figure.add_subplot(rows, 3, step))
        sampled = -event.acquisition([{"x": each} for each in x])  # an acquisition is maximised
        axes.plot(x, sampled, color="#009e73", label="Sampled function")
        axes.plot(chosen["x"], -event.acquisition(chosen)[0], "v", color="#d55e00", label="Chosen")
        axes.set(title=f"Round {step}", ylim=(-12, 18))
        axes.get_legend().remove()

    study = optimise(rounds, seed=0, callbacks=[draw])
    print(f"Best: {study.best.outcomes['y']:.4f} at x = {study.best.params['x']:.4f} (optimum {OPTIMUM:.4f})")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    figure.savefig(plot)
    return study


if __name__ == "__main__":
    main()
