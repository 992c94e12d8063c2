# %% [markdown]
# # Thompson sampling, step by step
#
# Thompson sampling draws one function at random from the model's posterior, and evaluates where that
# function is lowest. Here we watch it at work in one dimension, with a picture of each step.
#
# This is the job of GPJax's tutorial on Bayesian optimisation.
#
# ## The problem
#
# Forrester's function, $f(x) = (6x - 2)^2 \sin(12x - 4)$ on $[0, 1]$, has a deep valley on the right, and a
# shallow one on the left in which a greedy search can get stuck.

# %%
import numpy as np
from matplotlib.figure import Figure

from nextbest import Minimize, Real, Study
from nextbest.acquisition import Thompson
from nextbest.gp import GP, Fixed, Gaussian, Matern, ZeroMean

FIRST, ROUNDS = 5, 6
MINIMIZER, OPTIMUM = 0.75725, -6.02074


def forrester(x):
    return (6 * x - 2) ** 2 * np.sin(12 * x - 4)


# %% [markdown]
# ## The study
#
# A study needs only a space and an objective, but here we choose every part. The first five points come from
# a Halton sequence. The model is a Gaussian process with a zero mean and a Matérn 5/2 kernel, and since the
# function is exact, its noise is fixed at a standard deviation of 0.001. Each sampled function is built from
# 500 random Fourier features, so it can be evaluated anywhere and minimised along its gradient.


# %%
def optimise(seed, rounds, batch=1, callbacks=()):
    study = Study(
        {"x": Real(0, 1)},
        Minimize("y"),
        initial=("halton", FIRST),
        model=GP(ZeroMean(), Matern(nu=2.5), Gaussian(Fixed(1e-3))),
        acquisition=Thompson(features=500),
        callbacks=callbacks,
        seed=seed,
    )
    study.run(lambda params: forrester(params["x"]), budget=FIRST)
    return study.run(lambda params: forrester(params["x"]), budget=FIRST + rounds * batch, batch=batch)


# %% [markdown]
# ## A picture of each step
#
# A callback hears of every suggestion. Its `event.posterior` is the fitted model, and `event.acquisition` is
# the score that the suggestion maximised. For Thompson sampling that score is the sampled function, with its
# sign turned because we minimise. Under a model of our own, both are in the function's own units.

# %%
GRID = np.linspace(0, 1, 400)[:, None]


def draw_model(axes, study, posterior):
    predicted = posterior.predict(GRID)
    mean, margin = predicted.mean, 2 * predicted.std
    data = [(trial.params["x"], trial.outcomes["y"]) for trial in study.trials if trial.state == "done"]
    axes.plot(GRID, forrester(GRID), "k--", linewidth=1, label="True function")
    axes.plot(MINIMIZER, OPTIMUM, "*", color="#e69f00", markersize=16, label="Optimum")
    axes.plot(GRID, mean, color="#0072b2", label="Mean")
    axes.fill_between(GRID[:, 0], mean - margin, mean + margin, color="#0072b2", alpha=0.15, label="± 2 sd")
    axes.plot(*np.transpose(data), "ko", markersize=5, zorder=3, label="Data")
    axes.set(xlabel="x", ylabel="y")


def draw_sample(axes, event):
    chosen = event.trial.params
    axes.plot(GRID, -event.acquisition(GRID), color="#009e73", label="Sampled function")
    axes.plot(chosen["x"], -event.acquisition(chosen)[0], "v", color="#d55e00", zorder=4, label="Chosen")


def save(figure, name):
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles[:7], labels[:7], loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(name)


steps = Figure(figsize=(9, 9), layout="constrained")


def draw_step(study, event):
    if event.kind == "ask" and event.posterior is not None:  # The first points have no model behind them.
        step = event.trial.id - FIRST + 1
        axes = steps.add_subplot((ROUNDS + 1) // 2, 2, step, title=f"Round {step}")
        draw_model(axes, study, event.posterior)
        draw_sample(axes, event)


study = optimise(seed=0, rounds=ROUNDS, callbacks=[draw_step])
save(steps, "thompson-steps.png")
print(study.to_frame()[["x", "y"]].round(4))
print(f"The optimum is {OPTIMUM:.4f} at x = {MINIMIZER:.4f}")

# %% [markdown]
# ![Six rounds: the model, the sampled function and the point that it chose](images/thompson-steps.png)
#
# The first five results all happen to lie near 0, so in round 1 the model is far too sure that the function
# is flat. The next result corrects it, and the band widens. Each sampled function passes through the data,
# and strays from the mean where the band is wide. Here none dips below the deep valley, so the search settles
# in it. The model never learns of the peak at $x = 1$, which it has no need of.
#
# ## A batch
#
# To run three evaluations at once, the study draws three functions from the same posterior, and takes the
# lowest point of each, but keeps the points of a batch 2% of the range apart. This is the second such batch.

# %%
together = Figure(figsize=(7, 4), layout="constrained")
panel = together.subplots()


def draw_batch(study, event):
    if event.kind == "ask" and event.trial.id >= FIRST + 3:
        if event.trial.id == FIRST + 3:
            draw_model(panel, study, event.posterior)
        draw_sample(panel, event)


batched = optimise(seed=0, rounds=2, batch=3, callbacks=[draw_batch])
save(together, "thompson-batch.png")

# %% [markdown]
# ![Three sampled functions, each with the point that it chose](images/thompson-batch.png)
#
# Thompson sampling is random by design, so now and then six rounds are too few to reach the bottom.
# `python -m benchmarks.workloads thompson` counts how often.
