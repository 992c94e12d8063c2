# %% [markdown]
# # Learning from "A or B?"
#
# Some things, such as a taste or a look, are easier to compare than to measure. Here a model learns a
# person's *utility* from pairwise comparisons alone, and then chooses which comparisons to ask for.
#
# This is the job of BoTorch's tutorial on Bayesian optimisation with pairwise comparison data.
#
# ## A simulated person
#
# Their utility is $\sum_{i=1}^{4} \sqrt{i}\,x_i$ on $[0, 1]^4$. They judge each option with noise of standard
# deviation 0.1, so they get some close calls wrong. The models see only which option won.

# %%
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import kendalltau

from nextbest import Preference, RandomSearch, Real
from nextbest.acquisition import EUBO
from nextbest.comparison import compare
from nextbest.gp import PreferenceGP
from nextbest.plot import ranking

QUESTIONS, SEEDS = 30, 5
WEIGHTS = np.sqrt([1, 2, 3, 4])
OPTIMUM = WEIGHTS.sum()


def judge(x, rng):
    return x @ WEIGHTS + rng.normal(0, 0.1)


# %% [markdown]
# ## Fitting a utility
#
# `PreferenceGP` takes the items, and each comparison as the row of its winner and that of its loser. We give
# it 100 random comparisons among 50 random items. Comparisons say nothing of the utility's level or units, so
# we check only the order in which it puts 1,000 fresh points. Kendall's tau is 1 for the right order, and
# about 0 for a random one.


# %%
def agreement(seed):
    rng = np.random.default_rng(seed)
    items, fresh = rng.random((50, 4)), rng.random((1000, 4))
    pairs = [rng.choice(50, 2, replace=False) for _ in range(100)]
    answers = [sorted(pair, key=lambda row: -judge(items[row], rng)) for pair in pairs]
    posterior = PreferenceGP().fit(items, answers)
    return kendalltau(posterior.predict(fresh).mean, fresh @ WEIGHTS).statistic


taus = [agreement(seed) for seed in range(SEEDS)]
print(f"Kendall's tau: {np.mean(taus):.3f} on average, from {min(taus):.3f} to {max(taus):.3f}")

# %% [markdown]
# ## Choosing the questions
#
# To find the best option, most random questions are wasted. EUBO, the *expected utility of the best option*,
# asks about the pair whose winner is expected to be best. With a real person, you would call `study.ask(2)`
# and `study.prefer(winner, over=loser)`, as in [preferences](../preferences.md). With a simulated one,
# [`compare`](../comparing.md) does that. Each run starts from one random pair and asks 30 more questions,
# and its score is the true utility of the best option shown so far.

# %%
METHODS: dict[str, dict] = {"EUBO": {"acquisition": EUBO()}, "Random pairs": {"strategy": RandomSearch()}}


def race(methods, seeds):
    rng = np.random.default_rng(0)
    return compare(
        lambda params: judge(list(params.values()), rng),
        {name: Real(0, 1) for name in ("x1", "x2", "x3", "x4")},
        Preference(),
        methods,
        start=2,
        budget=1 + QUESTIONS,
        seeds=seeds,
        truth=lambda params: list(params.values()) @ WEIGHTS,
        score="best",
    )


# %%
runs = race(METHODS, SEEDS)
print(runs)
print(f"The optimum is {OPTIMUM:.4g}")

figure = Figure(figsize=(7, 4), layout="constrained")
axes = runs.plot(average="mean", ax=figure.subplots())
axes.axhline(OPTIMUM, color="black", linestyle=":")
figure.savefig("preferences-race.png")

# %% [markdown]
# ![The best utility shown, by EUBO and by random pairs](images/preferences-race.png)
#
# The bands are error bars of two standard errors over the seeds, and the dotted line is the optimum.
#
# ## The answer
#
# A real study does not know which of its options was truly best, so it recommends from its model.

# %%
study = runs.studies["EUBO"][0]
print({name: round(value, 2) for name, value in study.recommend().params.items()})

figure = Figure(figsize=(8, 3.6), layout="constrained")
ranking(study, top=8, ax=figure.subplots())
figure.savefig("preferences-ranking.png")

# %% [markdown]
# ![The eight best-liked options, with the ranges of their utilities](images/preferences-ranking.png)
