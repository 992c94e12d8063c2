"""What is expected of a utility before any answer. An answer holds one bit at most, so this matters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from nextbest.gp.inputs import check_one_or_each
from nextbest.gp.kernels.base import Kernel, default_scale
from nextbest.gp.kernels.stationary import Matern
from nextbest.gp.kernels.structured import Linear
from nextbest.gp.means import Mean
from nextbest.gp.parts import Fixed, Hyperparameter, Learnt, Linearised, Scales, flat, summed_like
from nextbest.gp.priors import LogNormal
from nextbest.numerics.arrays import Array, like, namespace

# The sd of each part of a utility, in units of the noise in a comparison: most answers are not guesses.
UTILITY_SPREAD = 2.0
# A few answers cannot tell lengthscales apart, so these priors are narrower than for measurements.
DETAIL_LOG_SDS = {"lengthscales": 0.6, "scale": 1.5}
# A dome starts as a small part of the utility, and grows only if the answers bear it out.
DOME_SHARE = 0.3


def utility_kernel(groups: tuple[int, ...] | None = None) -> Kernel:
    """The default kernel of a `PreferenceGP`: a linear trend plus a Matérn 5/2 part.

    Columns with the same number in `groups` share a lengthscale.
    """
    return Trend() + Detail(groups=groups)


@dataclass(frozen=True)
class Trend(Linear):
    """A linear kernel about the middle of the items, whose `scale` is about the sd of its values there."""

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {
            **super().defaults(scales),
            "scale": default_scale(scales.spread),
            "centre": Fixed(scales.middle),
            "lengthscales": Fixed(scales.span * math.sqrt(len(scales.span) / 12)),
        }


@dataclass(frozen=True)
class Detail(Matern):
    """A Matérn kernel with narrower priors."""

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return {
            name: replace(mark, prior=LogNormal(mark.value, DETAIL_LOG_SDS[name]))
            for name, mark in super().defaults(scales).items()
            if isinstance(mark, Learnt)
        }


@dataclass(frozen=True)
class DomeMean(Mean):
    """A mean that falls away from the centre, as −height ‖(x − centre) / span‖².

    It suits preferences, where too much or too little of anything is seldom liked best. The centre and the
    span are held at those of the items. A linear part in the kernel can move the top.
    """

    height: Hyperparameter = None
    centre: Hyperparameter = None
    span: Hyperparameter = None

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        dimension = len(scales.span)
        check_one_or_each("DomeMean.centre", self.centre, dimension)
        check_one_or_each("DomeMean.span", self.span, dimension)
        height = DOME_SHARE * scales.spread / math.sqrt(dimension / 180)  # the sd of ‖u‖² over a unit cube
        return {
            "height": Learnt(height, prior=LogNormal(height, 1.5)),
            "centre": Fixed(scales.middle),
            "span": Fixed(scales.span),
        }

    def __call__(self, x: Array) -> Array:
        return self.linearise(x).value

    def linearise(self, x: Array) -> Linearised:
        xp, span = namespace(x), like(self.span, x)
        offsets = (x - like(self.centre, x)) / span
        depth, slopes = xp.vecdot(offsets, offsets), offsets * (-2 * self.height / span)

        def by_hyperparameters(gradient: Array) -> Array:
            by_centre = summed_like(self.centre, -gradient @ slopes)
            by_span = summed_like(self.span, -gradient @ (slopes * offsets))
            return flat(-gradient @ depth, by_centre, by_span)

        values = -self.height * depth
        return Linearised(values, by_hyperparameters, lambda gradient: gradient[:, None] * slopes)
