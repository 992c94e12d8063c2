"""What a study expects of a person's utility over settings, before any answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nextbest.gp import BFGS, RBF, DomeMean, PreferenceGP
from nextbest.gp.parts import Fixed, Learnt, Scales
from nextbest.gp.preference.model import Detail, Trend

# The range of the linear trend's sd, in units of the noise in a comparison. A few answers that point one way
# would let a steeper one dwarf all curvature, and the questions would stay in the corner that it favours.
TREND_SCALES = (1e-3, 3.0)
# The trend and the dome give a utility its broad shape. Shorter detail lets the top be placed more exactly.
FINENESS = 0.6
# A few options cannot show that lengthscales are short, so one that keeps losing among winning neighbours
# would be put down to mistakes. Each therefore has a nugget: an effect of its own, as large as the noise in
# an answer. It fades beyond this many options, where it would hold the recommendation at a lucky one.
FEW_OPTIONS = 5
# Options that are closer than this share of each range have much the same nugget.
NUGGET_LENGTHSCALE = 0.05


@dataclass(frozen=True)
class FineDetail(Detail):
    """`Detail` that expects lengthscales of `FINENESS` times the usual."""

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return super().defaults(replace(scales, span=FINENESS * scales.span))


def utility_model(groups: tuple[int, ...], options: int, device: str | None) -> PreferenceGP:
    """For so many compared `options`, whose inputs share lengthscales by their `groups`."""
    nugget = RBF(scale=Fixed(min(FEW_OPTIONS / options, 1.0)), lengthscales=Fixed(NUGGET_LENGTHSCALE))
    kernel = Trend(scale=Learnt(bounds=TREND_SCALES)) + FineDetail(groups=groups) + nugget
    return PreferenceGP(DomeMean(), kernel, optimizer=BFGS(tolerance=0.1), device=device)
