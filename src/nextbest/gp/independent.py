"""Several outputs, each with a model of its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nextbest.gp.exact import GP
from nextbest.gp.inputs import checked_inputs, checked_start, checked_table
from nextbest.gp.parts import Fixed
from nextbest.gp.posterior import Estimator, Posterior, Prediction
from nextbest.gp.surrogate import as_estimator
from nextbest.numerics.arrays import Array, Seed, fetched, returned


@dataclass(frozen=True)
class Independent(Estimator):
    """Fits `model`, a GP or any surrogate, to each column of y, on the rows where that column is not NaN."""

    model: Any = field(default_factory=GP)

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", as_estimator(self.model))

    def fit(self, x: Any, y: Any, noise: Any = None, *, start: Any = None) -> "IndependentPosterior":
        """Fit to x: (n, d) and y: (n, tasks). `noise` and `start` are as for `MultiTaskGP`."""
        x = checked_inputs(x)
        y, known = checked_table(y, noise, len(x))
        each = np.array_split(checked_start(start), y.shape[1])
        starts = [Fixed(values) if isinstance(start, Fixed) else values for values in each]
        parts = [
            self.model.fit(x[seen], y[seen, task], known[seen, task], start=starts[task])
            for task, seen in enumerate(~np.isnan(y.T))
        ]
        return IndependentPosterior(x, tuple(parts))


@dataclass(frozen=True, eq=False)
class IndependentPosterior:
    """One posterior for each output, in `parts`. Its methods are theirs, with outputs on the last axis."""

    x: Array = field(repr=False)
    parts: tuple[Posterior, ...]

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """Each part's hyperparameters, under its column number."""
        return {
            f"{task}.{path}": value
            for task, part in enumerate(self.parts)
            for path, value in part.hyperparameters.items()
        }

    @property
    def noise_variance(self) -> Array:
        """The variance of a new measurement of each output."""
        return np.array([part.noise_variance for part in self.parts])

    @property
    def channels(self) -> int:
        """How many standard normals `worlds` needs for each point."""
        return len(self.parts)

    def predict(self, x: Any, *, noise: bool = False) -> Prediction:
        """Means and variances (m, tasks)."""
        each = [part.predict(x, noise=noise) for part in self.parts]
        return Prediction(
            _stacked([one.mean for one in each], x), _stacked([one.variance for one in each], x)
        )

    def sample(self, x: Any, count: int = 1, *, seed: Seed = None) -> Array:
        """Joint draws (count, m, tasks)."""
        rng = np.random.default_rng(seed)
        return _stacked([part.sample(x, count, seed=rng) for part in self.parts], x)

    def paths(self, count: int = 1, *, seed: Seed = None, features: int = 1024) -> Callable[[Any], Array]:
        """Whole random functions, from x: (m, d) to (count, m, tasks)."""
        rng = np.random.default_rng(seed)
        each = [part.paths(count, seed=rng, features=features) for part in self.parts]
        return lambda x: _stacked([path(x) for path in each], x)

    def worlds(self, baseline: Array, normals: Array) -> tuple[Array, Callable[[Array], Array]]:
        """As `Posterior.worlds`, for `normals` (s, b + 1, tasks)."""
        each = [part.worlds(baseline, normals[:, :, [task]]) for task, part in enumerate(self.parts)]
        values = np.stack([values for values, _ in each], axis=-1)
        return values, lambda x: np.stack([draw(x) for _, draw in each], axis=-1)


def _stacked(outputs: list[Array], x: Any) -> Array:
    return returned(np.stack(fetched(*outputs), axis=-1), x)
