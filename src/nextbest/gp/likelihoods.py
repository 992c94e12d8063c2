"""Measurement noise."""

from collections.abc import Mapping
from dataclasses import dataclass

from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Part, Scales
from nextbest.gp.priors import LogNormal
from nextbest.numerics.arrays import Array, namespace


@dataclass(frozen=True)
class Gaussian(Part):
    """Normal noise with standard deviation `noise`, learnt unless it is `Fixed`.

    A point whose own noise is known, through `fit(..., noise=)`, has that instead; with `extra=True`
    it has both.
    """

    noise: Hyperparameter = None
    extra: bool = False

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        spread = scales.spread
        return {"noise": Learnt(0.1 * spread, (1e-5 * spread, 10 * spread), LogNormal(0.03 * spread, 3.0))}

    def shares(self, known: Array) -> tuple[Array, Array]:
        """For known sds (n,), NaN where unknown: the known variances, and 1 where `noise` applies, else 0."""
        xp = namespace(known)
        unknown = xp.isnan(known)
        applies = xp.ones_like(known) if self.extra else xp.astype(unknown, known.dtype)
        return xp.where(unknown, xp.zeros_like(known), known * known), applies
