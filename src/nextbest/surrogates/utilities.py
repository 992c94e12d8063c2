"""What a study expects of a person's utility over settings, before any answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nextbest.gp import BFGS, RBF, DomeMean, PreferenceGP
from nextbest.gp.parts import Fixed, Learnt, Scales
from nextbest.gp.preference.model import Detail, Trend

# The trend and the dome give a utility its broad shape. Shorter detail lets the top be placed more exactly.
FINENESS = 0.6
# A few options cannot show that lengthscales are short, so one that keeps losing among winning neighbours
# would be put down to mistakes. Each therefore has quirks of its own, as large as the noise in an answer.
# They fade beyond this many options, where they would hold the recommendation at a lucky one.
FEW_OPTIONS, QUIRK_LENGTH = 5, 0.05


@dataclass(frozen=True)
class FineDetail(Detail):
    """`Detail` that expects lengthscales of `FINENESS` times the usual."""

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return super().defaults(replace(scales, span=FINENESS * scales.span))


def utility_model(groups: tuple[int, ...], options: int, device: str | None) -> PreferenceGP:
    """For so many compared `options`, whose inputs share lengthscales by their `groups`."""
    quirks = RBF(scale=Fixed(min(FEW_OPTIONS / options, 1.0)), lengthscales=Fixed(QUIRK_LENGTH))
    kernel = Trend() + FineDetail(groups=groups) + quirks
    return PreferenceGP(DomeMean(), kernel, optimizer=BFGS(tolerance=0.1), device=device)
