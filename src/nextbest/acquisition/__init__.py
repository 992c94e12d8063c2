"""Acquisitions: how much a point is worth trying. They serve a `Study`, and work on arrays too."""

from nextbest.acquisition.base import Acquisition
from nextbest.acquisition.eubo import EUBO
from nextbest.acquisition.improvement import EI, PI
from nextbest.acquisition.pointwise import UCB, Custom, MaxValueEntropy, Pointwise, Uncertainty
from nextbest.acquisition.thompson import Thompson
from nextbest.search import Score, maximize

__all__ = [
    "EI",
    "EUBO",
    "PI",
    "UCB",
    "Acquisition",
    "Custom",
    "MaxValueEntropy",
    "Pointwise",
    "Score",
    "Thompson",
    "Uncertainty",
    "maximize",
]
