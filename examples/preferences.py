"""Learning from "A or B?" alone: first from random answers, then from questions chosen by EUBO."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import kendalltau

from nextbest import Preference, RandomSearch, Real, Study
from nextbest.acquisition import EUBO
from nextbest.gp import PreferenceGP
from nextbest.plot import ranking

SPACE = dict.fromkeys("abcd", Real(0, 1))
WEIGHTS = np.sqrt([1, 2, 3, 4])  # the utility is x @ WEIGHTS, which the models never see
METHODS = {"EUBO": {"acquisition": EUBO()}, "Random pairs": {"strategy": RandomSearch()}}


def favourite_first(options, rng):
    """The order in which a person, whose judgement is a little noisy, puts options: (2, 4)."""
    return np.argsort(-(options @ WEIGHTS + rng.normal(0, 0.1, 2)))


def agreement(seed):
    """Kendall's tau between the true utility and one fitted to 100 comparisons of 50 random items."""
    rng = np.random.default_rng(seed)
    items, fresh = rng.random((50, 4)), rng.random((1000, 4))
    pairs = [rng.choice(50, 2, replace=False) for _ in range(100)]
    posterior = PreferenceGP().fit(items, [pair[favourite_first(items[pair], rng)] for pair in pairs])
    return kendalltau(posterior.predict(fresh).mean, fresh @ WEIGHTS).statistic


def interview(seed, questions, **method):
    """The study, and the utility that its recommendation lacks after each answer."""
    study, rng, regrets = Study(SPACE, Preference(), seed=seed, **method), np.random.default_rng(seed), []
    for _ in range(1 + questions):
        pair = study.ask(2)
        winner, loser = favourite_first(np.array([list(each.params.values()) for each in pair]), rng)
        study.prefer(pair[winner], over=pair[loser])
        regrets.append(WEIGHTS.sum() - WEIGHTS @ list(study.recommend().params.values()))
    return study, regrets


def main(seeds=3, questions=30, plot="preferences.png"):
    tau = np.mean([agreement(seed) for seed in range(seeds)])
    print(f"Kendall's tau from 100 random comparisons: {tau:.3f}")

    figure = Figure(figsize=(12, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    final = {}
    for name, method in METHODS.items():
        studies, regrets = zip(*(interview(seed, questions, **method) for seed in range(seeds)), strict=True)
        left.plot(np.arange(1, questions + 2), np.mean(regrets, axis=0), label=name)
        final[name] = np.mean(regrets, axis=0)[-1]
        print(f"{name}: the recommendation is {final[name]:.3f} short of the optimum, {WEIGHTS.sum():.3f}")
        if name == "EUBO":
            ranking(studies[0], top=8, ax=right)
    left.set(xlabel="Answers", ylabel="Mean regret of the recommendation")
    left.legend(frameon=False)
    figure.savefig(plot)
    return tau, final


if __name__ == "__main__":
    main()
