"""Averaging over hyperparameters, for when few points leave them uncertain."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nextbest.gp.exact import GP, ExactPosterior
from nextbest.gp.fitting import require_gaussian, require_part
from nextbest.gp.inputs import checked_noise
from nextbest.gp.layout import Layout
from nextbest.gp.optimizers import Loss
from nextbest.gp.parts import flat
from nextbest.gp.posterior import Estimator, Prediction
from nextbest.numerics.arrays import Array, Rng, Seed, fetched, like, returned
from nextbest.numerics.counts import checked_count
from nextbest.numerics.threads import threads_for

# Hamiltonian Monte Carlo, in coordinates that the curvature at the mode makes round. Together the steps
# cover about a quarter turn, after which a draw has forgotten the last.
LEAPFROG_STEPS, STEP_SIZE = 5, 0.3
# The least curvature, so that a direction without a prior or any evidence still has a scale.
FLATTEST = 0.1


@dataclass(frozen=True)
class Averaged(Estimator):
    """An even mixture of `samples` copies of `model`, with hyperparameters drawn from their posterior."""

    model: GP = field(default_factory=GP)
    samples: int = 8

    def __post_init__(self) -> None:
        require_part("model", self.model, GP)
        require_gaussian(self.model.likelihood)
        checked_count("samples", self.samples)

    def fit(self, x: Any, y: Any, noise: Any = None, *, start: Any = None) -> "AveragedPosterior":
        """As `GP.fit`. The draws start from the most probable values, and are the same each time."""
        mode = self.model.fit(x, y, noise, start=start)
        x, y, known = mode.x, mode.y, like(checked_noise(noise, (mode.x.shape[0],)), mode.x)
        layout = Layout(self.model, self.model.scales(x, y))
        shares = self.model.gaussian.shares(known)
        loss = layout.objective(lambda model: model.loss(x, y, *shares), priors=self.model.priors)
        with threads_for(x.shape[0]), np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            centre = layout.raw_of(flat(*mode.hyperparameters.values()))
            draws = _draws(loss, centre, layout, self.samples, np.random.default_rng(0))
            return AveragedPosterior(mode, tuple(layout.bind(raw).conditioned(x, y, known) for raw in draws))


@dataclass(frozen=True, eq=False)
class AveragedPosterior:
    """The mixture of `members`. Its `hyperparameters` are those of `mode`, the most probable fit."""

    mode: ExactPosterior
    members: tuple[ExactPosterior, ...] = field(repr=False)
    channels: int = field(default=1, init=False, repr=False)

    @property
    def x(self) -> Array:
        """The training inputs."""
        return self.mode.x

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The most probable hyperparameters."""
        return self.mode.hyperparameters

    @property
    def noise_variance(self) -> float:
        """The variance of a new measurement, averaged."""
        return float(np.mean([member.noise_variance for member in self.members]))

    def predict(self, x: Any, *, noise: bool = False) -> Prediction:
        """The mixture's mean and variance at x: (m, d)."""
        each = [member.predict(x, noise=noise) for member in self.members]
        means = np.array(fetched(*(one.mean for one in each)))
        variances = np.array(fetched(*(one.variance for one in each)))
        variance = variances.mean(axis=0) + means.var(axis=0)
        return Prediction(returned(means.mean(axis=0), x), returned(variance, x))

    def paths(self, count: int = 1, *, seed: Seed = None, features: int = 1024) -> Callable[[Any], Array]:
        """Whole random functions, each from a random member."""
        rng = np.random.default_rng(seed)
        shares = rng.multinomial(
            checked_count("count", count), np.full(len(self.members), 1 / len(self.members))
        )
        each = [
            one.paths(n, seed=rng, features=features)
            for one, n in zip(self.members, shares, strict=True)
            if n
        ]
        return lambda x: returned(np.concatenate(fetched(*(path(x) for path in each))), x)

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """As `Posterior.worlds`, with the worlds shared out among the members."""
        blocks = zip(self.members, np.array_split(normals, len(self.members)), strict=True)
        each = [member.worlds(baseline, block) for member, block in blocks if len(block)]
        values = np.concatenate([values for values, _ in each])
        return values, lambda x: np.concatenate([draw(x) for _, draw in each])


def _draws(loss: Loss, centre: Array, layout: Layout[GP], count: int, rng: Rng) -> list[Array]:
    """A chain of `count` raw vectors that starts at the mode, `centre`."""
    current = (centre, *loss(centre))
    curvature = np.array(
        [(loss(centre + 1e-3 * axis)[1] - current[2]) / 1e-3 for axis in np.eye(len(centre))]
    )
    values, vectors = np.linalg.eigh((curvature + curvature.T).reshape(len(centre), len(centre)) / 2)
    steps = STEP_SIZE * vectors / np.sqrt(np.maximum(values, FLATTEST))
    draws = []
    for _ in range(count):
        raw, value, gradient = current
        momentum = rng.standard_normal(len(centre))
        energy = value + momentum @ momentum / 2
        for _ in range(LEAPFROG_STEPS):
            momentum = momentum - gradient @ steps / 2
            raw = raw + steps @ momentum
            value, gradient = loss(np.clip(raw, layout.low, layout.high))
            momentum = momentum - gradient @ steps / 2
        within = ((layout.low <= raw) & (raw <= layout.high)).all()
        if within and rng.exponential() > value + momentum @ momentum / 2 - energy:
            current = raw, value, gradient
        draws.append(current[0])
    return draws
