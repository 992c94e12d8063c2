# %% [markdown]
# # A Gaussian process of your own
#
# Here we build a model from its parts, without a study: three kinds of noise, and then a kernel and a mean of
# our own. We fit each by maximum likelihood, and end by checking how far such a fit can be trusted.
#
# This is the job of NUBO's tutorial on custom Gaussian processes.
#
# ## The data
#
# We measure the Hartmann-6 function at 30 points of a Latin hypercube. Each measurement has noise of its own
# standard deviation, which we may or may not tell the model.

# %%
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import qmc

from nextbest.gp import GP, RBF, Gaussian, Mean, Stationary, ZeroMean, default_model
from nextbest.problems import hartmann6

POINTS, DESIGNS = 30, 20
problem = hartmann6()


def experiment(seed):
    rng = np.random.default_rng(seed)
    x = qmc.LatinHypercube(6, seed=rng).random(POINTS)
    noise = rng.uniform(0.01, 0.05, POINTS)
    return x, problem(x) + noise * rng.standard_normal(POINTS), noise


# %% [markdown]
# ## Three kinds of noise
#
# The model has a zero mean, and an RBF kernel with a scale and a lengthscale for each input. `priors=False`
# asks for plain maximum likelihood. By default the noise is learnt. The scale and the noise are standard
# deviations.

# %%
x, y, known = experiment(seed=0)
plain = GP(ZeroMean(), RBF(), priors=False)
learnt = plain.fit(x, y)
print(learnt)

# %% [markdown]
# Two lengthscales are in the thousands, on inputs that run from 0 to 1, and the noise is next to nothing.
# We [come back to that](#why-the-lengthscales-are-so-long). If you know each point's noise, give it to `fit`.
# `likelihood.noise` is then not used. If there may be more noise than you know of, `Gaussian(extra=True)`
# learns the rest, and prints it there.

# %%
told = plain.fit(x, y, noise=known)
topped_up = GP(ZeroMean(), RBF(), Gaussian(extra=True), priors=False).fit(x, y, noise=known)
print(told, topped_up, sep="\n\n")

# %% [markdown]
# ## Your own kernel and mean
#
# Each is a frozen dataclass with one method in plain NumPy. Its fields are learnt, starting from their
# defaults, and you write no gradient. A `Stationary` kernel inherits its scale and its lengthscales.


# %%
@dataclass(frozen=True)
class Cauchy(Stationary):
    def profile(self, squared_distance):
        return 1 / (1 + squared_distance)


@dataclass(frozen=True)
class Bowl(Mean):
    floor: float = -1.0
    curvature: float = 1.0

    def __call__(self, x):
        return self.floor + self.curvature * np.sum((x - 0.5) ** 2, axis=1)


own = GP(Bowl(), Cauchy(), priors=False).fit(x, y)
print(own)

# %% [markdown]
# ## Predictions
#
# A posterior gives the mean and the variance of the function at new points.

# %%
fresh = np.random.default_rng(1000).random((1000, 6))
posteriors = {"Learnt noise": learnt, "Known noise": told, "Known and extra": topped_up, "Own parts": own}
print(f"{'True values':26}", *(f"{value:7.3f}" for value in problem(fresh[:5])))
for name, posterior in posteriors.items():
    predicted = posterior.predict(fresh[:5])
    print(f"{name:17}{'mean':9}", *(f"{value:7.3f}" for value in predicted.mean))
    print(f"{'':17}{'variance':9}", *(f"{value:7.3f}" for value in predicted.variance))

# %% [markdown]
# ## Why the lengthscales are so long
#
# A lengthscale in the thousands says that its input does not matter. All six inputs of Hartmann-6 do matter,
# but 30 points are too few to show it: the other four can explain these results by themselves, with no noise.
# The likelihood then goes on rising, ever more slowly, as the two lengthscales grow, so their printed values
# say only where the optimiser stopped, or met its bound. The default priors keep clear of such extremes, and
# give up little likelihood to do so.

# %%
with_priors = GP(ZeroMean(), RBF()).fit(x, y)
print(with_priors)

# %% [markdown]
# ## Do the intervals hold?
#
# A model that has wrongly dropped two inputs is too sure of itself. To measure that, we count how often each
# model's 95% interval holds the true value at 1,000 points that it has not seen. One design can be lucky, so
# we also average over 20. The last model is the one that a `Study` uses. Besides having priors, it averages
# over samples of its hyperparameters, and learns a transform of the outputs.

# %%
MODELS = {
    "Maximum likelihood": plain,
    "The same with priors": GP(ZeroMean(), RBF()),
    "GP()": GP(),
    "default_model()": default_model(),
}


def check(model, seed):
    """The share of the true values that the intervals hold, and the root mean square error."""
    x, y, _ = experiment(seed)
    predicted, true = model.fit(x, y).predict(fresh), problem(fresh)
    low, high = predicted.interval(0.95)
    return np.mean((low <= true) & (true <= high)), np.sqrt(np.mean((predicted.mean - true) ** 2))


figure = Figure(figsize=(7, 3), layout="constrained")
axes = figure.subplots()
coverage = {}
print(f"{'':22}{'Held, this design':>18}{'Held, on average':>18}{'Error':>8}")
for name, model in MODELS.items():
    coverage[name], errors = np.transpose([check(model, seed) for seed in range(DESIGNS)])
    print(f"{name:22}{coverage[name][0]:18.0%}{coverage[name].mean():18.0%}{errors.mean():8.3f}")
    axes.plot(100 * coverage[name], [name] * DESIGNS, "o", color="#0072b2", alpha=0.5)
axes.axvline(95, color="black", linestyle=":")
axes.set(xlabel="True values within the 95% interval (%)", ylim=(len(MODELS) - 0.5, -0.5))
figure.savefig("custom-gp-coverage.png")

# %% [markdown]
# ![The coverage of each model's intervals, with a dot for each design](images/custom-gp-coverage.png)
#
# Maximum likelihood misses far more often than one time in twenty. Priors help, but one fit still treats its
# hyperparameters as known, and 30 points often miss the narrow wells of this function altogether. So on few
# points, keep the priors, and check the intervals on results that the model has not seen.
# [Gaussian processes](../gaussian-processes.md) describes the other parts, and how to average over fits.
