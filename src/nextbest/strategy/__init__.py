"""Strategies: the whole rule from a history to suggestions, and the steps that ours are composed of."""

from nextbest.history.state import State
from nextbest.strategy.effort import ChooseEffort
from nextbest.strategy.repeating import Repeating
from nextbest.strategy.request import Request, Suggestion
from nextbest.strategy.steps import (
    Alternate,
    DesignThen,
    GlobalStep,
    OffPlateau,
    RandomSearch,
    Step,
    UnlessNoisy,
)
from nextbest.strategy.stopping import CurveForecast, SuccessiveHalving
from nextbest.strategy.trust_region import LocalStep, TrustRegion

__all__ = [
    "Alternate",
    "ChooseEffort",
    "CurveForecast",
    "DesignThen",
    "GlobalStep",
    "LocalStep",
    "OffPlateau",
    "RandomSearch",
    "Repeating",
    "Request",
    "State",
    "Step",
    "SuccessiveHalving",
    "Suggestion",
    "TrustRegion",
    "UnlessNoisy",
]
