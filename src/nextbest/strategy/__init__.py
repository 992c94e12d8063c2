"""Strategies: the whole rule from a history to suggestions."""

from nextbest.strategy.default import Default, RandomSearch
from nextbest.strategy.request import Request, Strategy, Suggestion
from nextbest.strategy.trust_region import TrustRegion

__all__ = ["Default", "RandomSearch", "Request", "Strategy", "Suggestion", "TrustRegion"]
