"""Trust regions (TuRBO; Eriksson et al. 2019)."""

from dataclasses import dataclass

from nextbest.strategy.default import Default


@dataclass(frozen=True)
class TrustRegion(Default):
    pass
