"""A Gaussian process built by hand: three kinds of noise, then a kernel and a mean of your own."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import qmc

from nextbest.gp import GP, RBF, Gaussian, Mean, Stationary, ZeroMean
from nextbest.problems import hartmann6


@dataclass(frozen=True)
class Cauchy(Stationary):
    power: float = 1.0

    def profile(self, squared_distance):
        return (1 + squared_distance / self.power) ** -self.power


@dataclass(frozen=True)
class Bowl(Mean):
    floor: float = -1.0
    curvature: float = 1.0

    def __call__(self, x):
        return self.floor + self.curvature * np.sum((x - 0.5) ** 2, axis=1)


def main(points=30, plot="custom_gp.png"):
    problem, rng = hartmann6(), np.random.default_rng(0)
    x = qmc.LatinHypercube(6, seed=rng).random(points)
    known = rng.uniform(0.01, 0.05, points)
    y = problem(x) + known * rng.standard_normal(points)

    plain = GP(ZeroMean(), RBF(), priors=False)
    extra = GP(ZeroMean(), RBF(), Gaussian(extra=True), priors=False)
    posteriors = {
        "Noise learnt": plain.fit(x, y),
        "Noise known for each point": plain.fit(x, y, noise=known),
        "Known noise plus a learnt extra": extra.fit(x, y, noise=known),
        "Own kernel and mean": GP(Bowl(), Cauchy(), priors=False).fit(x, y),
    }

    new = rng.random((5, 6))
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "New point", "ylabel": "Hartmann-6, mean ± 2 sd"})
    for shift, (name, posterior) in enumerate(posteriors.items(), start=1):
        prediction = posterior.predict(new)
        print(f"{name}: {posterior}")
        print(f"  means      {prediction.mean.round(3)}\n  variances  {prediction.variance.round(4)}\n")
        axes.errorbar(np.arange(5) + 0.1 * shift, prediction.mean, 2 * prediction.std, fmt="o", label=name)
    axes.plot(problem(new), "k*", markersize=10, label="True value")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(plot)
    return posteriors


if __name__ == "__main__":
    main()
