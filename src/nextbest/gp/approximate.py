"""A `GP` whose readings are limits, derivatives or not normal, at its most probable hyperparameters."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.gp.evidence import Evaluation, Evidence, Sweeps, explained
from nextbest.gp.fitting import SingleOutput
from nextbest.gp.latent import Latent
from nextbest.gp.layout import Layout
from nextbest.gp.observations import Observations
from nextbest.gp.posterior import Posterior
from nextbest.gp.propagation import Sites
from nextbest.gp.quadrature import Link
from nextbest.gp.warps import IDENTITY, Warping
from nextbest.numerics.arrays import Array, like, returned, to_numpy
from nextbest.support.errors import ModelError

# The gradient of the evidence holds only where the sites have settled, so they settle closely.
SWEEPS = Sweeps(cold=60, warm=60, settled=1e-3)


class ApproximateFit:
    """The evidence as an optimiser needs it. Each evaluation starts from the best sites met so far."""

    def __init__(self, model: SingleOutput, data: Observations) -> None:
        found = explained(model, data)
        self.scales = model.scales(data.x, found.guesses if found else data.y)
        layout = Layout(model, self.scales)
        self._evidence = Evidence(layout.bind(layout.start), Warping(data), self.scales.spread, SWEEPS, found)
        self._sites: Sites | None = None
        self._highest = -math.inf

    def loss(self, model: SingleOutput) -> tuple[float, Array]:
        """Minus the log evidence at a model's values, and its gradient."""
        try:
            found = self._evaluated(model, derivatives=1)
        except ModelError:
            return math.inf, np.empty(0)
        assert found.gradient is not None
        return -float(found.evidence[0]), -found.gradient[0]

    def posterior(self, model: SingleOutput, x: Array) -> "ApproximatePosterior":
        """The posterior at a model's values, on the device of its inputs `x`."""
        evidence, values, found = self._evidence, model.flat_values()[None], self._evaluated(model)
        data = evidence.data
        arrays = data.support, data.to_support(found.weights.T), data.to_support(found.root[0])
        support, weights, root = (like(each, x) for each in arrays)
        latent = Latent(model.mean, model.kernel, support, weights, root)
        noise = evidence.modelled(values, evidence.warping.under(IDENTITY)).noise.variances
        typical = evidence.typical_noise(noise, found.variances).item()
        # The derivatives were read along whole ranges, but their density is that of the user's units.
        log_evidence = found.evidence[0] + np.log(np.linalg.norm(data.derivatives.directions, axis=1)).sum()
        return ApproximatePosterior(
            model, x, latent, float(log_evidence), data.y, evidence.link(values[0]), typical
        )

    def _evaluated(self, model: SingleOutput, derivatives: int = 0) -> Evaluation:
        found = self._evidence.at(model.flat_values()[None], self._sites, derivatives)
        if found.evidence[0] > self._highest:
            self._highest, self._sites = found.evidence[0], Sites(found.offsets, found.variances)
        return found


@dataclass(frozen=True, eq=False, repr=False)
class ApproximatePosterior(Posterior):
    """A normal approximation to the function behind the readings `y`. `expected` is in their units."""

    y: Array
    link: Link | None
    typical_noise: float

    @property
    def noise_variance(self) -> float:
        """The variance of normal noise that would be as informative as a typical reading."""
        return self.typical_noise

    def expected(self, x: Any) -> Array:
        """The expected reading (m,) at x: (m, d), such as a chance or a rate."""
        prediction = self.predict(x)
        if self.link is None:
            return prediction.mean
        nodes, weights = np.polynomial.hermite_e.hermegauss(41)
        values = to_numpy(prediction.mean)[:, None] + to_numpy(prediction.std)[:, None] * nodes
        return returned(self.link.inverse(values) @ weights / weights.sum(), x)
