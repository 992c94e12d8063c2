# %% [markdown]
# # A composite objective over 20 outputs
#
# An experiment often gives a whole curve, from which a known formula makes the one number that matters. That
# number can be a rugged function of the inputs even if the curve is a smooth one. So we model the curve, and
# put samples of it through the formula.
#
# This is the job of BoTorch's tutorial on composite Bayesian optimisation with multi-task Gaussian processes.
#
# ## The problem
#
# There are five inputs. Output $y_t$ is the Hartmann-6 function, turned upside down, with its sixth input at
# $t / 19$ for $t = 0, \ldots, 19$. It is measured with noise of standard deviation 0.001. We maximise
# $-\sum_t \cos(y_t^2 + w_t y_t)$, with fixed random weights $w_t$.

# %%
import numpy as np
from matplotlib.figure import Figure

from nextbest import Maximize, RandomSearch, Real
from nextbest.acquisition import EI
from nextbest.comparison import compare
from nextbest.gp import GP, MultiTaskGP
from nextbest.plot import correlations, vector
from nextbest.problems import hartmann6

FIRST, BATCHES, SEEDS = 20, 20, 3
TIMES = np.linspace(0, 1, 20)
WEIGHTS = np.random.default_rng(2010).standard_normal(20)
OPTIMUM = 3.2303


def curve(params):
    return -hartmann6()([[*params.values(), time] for time in TIMES])


def score(outcomes):
    y = outcomes["y"]  # The model passes many samples at once, so the 20 outputs are the last axis.
    return -np.cos(y**2 + WEIGHTS * y).sum(axis=-1)


# %% [markdown]
# ## Three methods
#
# The experiment returns the curve as the outcome `"y"`, and `Maximize("score", of=score)` gives the study the
# formula. We compare two models of the curve with random search:
#
# - `MultiTaskGP` learns how the outputs move together. With `shared=True` it has one kernel for all, which
#   is the intrinsic coregionalisation model, solved by its Kronecker structure.
# - `GP()` fits an independent Gaussian process to each output.
#
# Each run has 20 random points, and then 20 batches of three. `EI(samples=128, joint=True)` optimises the
# three points together, for the expected improvement of the whole batch (qEI) over 128 Monte Carlo samples.

# %%
BATCH_EI = EI(samples=128, joint=True)
METHODS: dict[str, dict] = {
    "Multi-task GP": {"model": MultiTaskGP(shared=True), "acquisition": BATCH_EI},
    "Independent GPs": {"model": GP(), "acquisition": BATCH_EI},
    "Random": {"strategy": RandomSearch()},
}


def race(methods, seeds):
    rng = np.random.default_rng(0)
    return compare(
        lambda params: {"y": curve(params) + rng.normal(0, 0.001, 20)},
        {f"x{index}": Real(0, 1) for index in range(5)},
        Maximize("score", of=score),
        methods,
        start=FIRST,
        batch=3,
        budget=FIRST + 3 * BATCHES,
        seeds=seeds,
        optimum=OPTIMUM,
        truth=lambda params: {"y": curve(params)},
    )


# %% [markdown]
# [`compare`](../comparing.md) reports the *regret*, which is how far the best point so far falls short of the
# optimum, without the noise.

# %%
runs = race(METHODS, SEEDS)
print(runs)

figure = Figure(figsize=(10, 4), layout="constrained")
left, right = figure.subplots(1, 2)
runs.plot(average="mean", ax=left)
runs.plot(average="median", ax=right)
figure.savefig("composite-race.png")

# %% [markdown]
# ![The regret of the three methods: its mean, and its median on a log scale](images/composite-race.png)
#
# Both models find the peak, and the log scale on the right shows how closely. Three seeds keep this page
# quick, but give only rough standard errors. Raise `SEEDS` before you rank the two models.
#
# ## What the model has learnt
#
# On the left are the curves that one run measured. On the right are the correlations between the outputs,
# by the multi-task model of that run's results.

# %%
study = runs.studies["Multi-task GP"][0]
x = [list(trial.params.values()) for trial in study.trials]
y = [trial.outcomes["y"] for trial in study.trials]

figure = Figure(figsize=(10, 4), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[4, 3])
vector(study, "y", ax=left)
correlations(MultiTaskGP(shared=True).fit(x, y), ax=right)
figure.savefig("composite-model.png")

# %% [markdown]
# ![The measured curves, and the correlations between their 20 outputs](images/composite-model.png)
#
# The outputs fall into two groups that each move almost as one, which the multi-task model makes use of.
