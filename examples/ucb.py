# %% [markdown]
# # The upper confidence bound against random search
#
# The upper confidence bound (UCB) scores a point by $\mu(x) + \sqrt{\beta}\,\sigma(x)$, from the model's mean
# and standard deviation. We race it against random search twice: through a `Study`, and by hand on arrays.
#
# This is the plain loop of fit, score and maximise with which most introductions to Bayesian optimisation
# begin, and which one would write with BoTorch's `UpperConfidenceBound`.
#
# ## The problem
#
# We maximise $\sin x_0 / (\cos x_1 + \sinh x_2)$ on the unit cube. Each measurement adds noise that is
# uniform between 0 and 0.1. Without it, the optimum is $\tan 1$, at the corner $(1, 1, 0)$. A run has 20
# random points and then 35 rounds.

# %%
import numpy as np
from matplotlib.figure import Figure

from nextbest import Maximize, RandomSearch, Real
from nextbest.acquisition import UCB, maximize
from nextbest.comparison import compare
from nextbest.gp import GP

FIRST, ROUNDS, SEEDS = 20, 35, 3
OPTIMUM = np.tan(1)


def truth(x):
    return np.sin(x[0]) / (np.cos(x[1]) + np.sinh(x[2]))


def measure(x, rng):
    return truth(x) + rng.uniform(0, 0.1)


# %% [markdown]
# ## Through a study
#
# A method is some keywords of `Study`, and [`compare`](../comparing.md) runs a study for each method and
# seed. With $\beta = 0.1$, UCB mostly trusts the mean, which suits a function with one peak. Runs are scored
# by their *regret*: how far the best point so far falls short of the optimum. That is worked out from
# `truth`, so a lucky measurement earns nothing.

# %%
METHODS: dict[str, dict] = {"UCB": {"acquisition": UCB(beta=0.1)}, "Random": {"strategy": RandomSearch()}}


def race(methods, seeds):
    rng = np.random.default_rng(0)
    return compare(
        lambda params: measure(list(params.values()), rng),
        {"x0": Real(0, 1), "x1": Real(0, 1), "x2": Real(0, 1)},
        Maximize("y"),
        methods,
        start=FIRST,
        budget=FIRST + ROUNDS,
        seeds=seeds,
        optimum=OPTIMUM,
        truth=lambda params: truth(list(params.values())),
    )


# %%
runs = race(METHODS, SEEDS)
print(runs)

figure = Figure(figsize=(7, 4), layout="constrained")
runs.plot(ax=figure.subplots())
figure.savefig("ucb-study.png")

# %% [markdown]
# ![The regret of UCB and of random search, on a log scale](images/ucb-study.png)
#
# The two methods share their first 20 points. Then UCB follows the slope into the corner. It lands exactly on
# the bounds, so its regret is 0 but for rounding, and the log scale shows that as a floor.
#
# ## By hand, on arrays
#
# The parts also work without a study. `GP().fit` gives a posterior, an acquisition turns that into a function
# of points, and `maximize` finds the peak of any such function within bounds.


# %%
def by_hand(seed):
    rng = np.random.default_rng(seed)
    x = rng.random((FIRST, 3))
    y = np.array([measure(point, rng) for point in x])
    for _ in range(ROUNDS):
        posterior = GP().fit(x, y)
        score = UCB(beta=0.1)(posterior, seed=rng)
        point = maximize(score, [(0, 1)] * 3, seed=rng)
        x, y = np.vstack([x, point]), np.append(y, measure(point, rng))
    return x


def regret(x):
    return OPTIMUM - np.maximum.accumulate([truth(point) for point in x])


# %%
figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots(subplot_kw={"xlabel": "Evaluations", "ylabel": "Regret", "yscale": "log"})
counts = np.arange(1, FIRST + ROUNDS + 1)
for seed in range(SEEDS):
    guided = regret(by_hand(seed))
    blind = regret(np.random.default_rng(seed).random((FIRST + ROUNDS, 3)))
    print(f"Seed {seed}: a regret of {guided[-1]:.2g} by UCB, and {blind[-1]:.2g} at random")
    axes.step(counts, np.maximum(guided, 1e-8), where="post", color="#0072b2")
    axes.step(counts, blind, where="post", color="#e69f00")
axes.legend(["UCB", "Random"], frameon=False)
figure.savefig("ucb-by-hand.png")

# %% [markdown]
# ![The regret of each run of the loop on arrays](images/ucb-by-hand.png)
#
# The loop is yours to change at any line. It leaves out what a study adds: named and mixed parameters,
# failed and pending trials, storage, and a default model that copes with outliers.
