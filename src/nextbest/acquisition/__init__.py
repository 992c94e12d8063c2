"""Acquisitions: how much a point is worth trying. They serve a `Study`, and work on arrays too."""

from typing import TYPE_CHECKING

from nextbest.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nextbest.acquisition.base import Acquisition, BatchAcquisition
    from nextbest.acquisition.belief import Belief
    from nextbest.acquisition.entropy import JointEntropy, PredictiveEntropy
    from nextbest.acquisition.eubo import EUBO
    from nextbest.acquisition.improvement import EI, PI
    from nextbest.acquisition.knowledge import KnowledgeGradient
    from nextbest.acquisition.lookahead import contenders, if_feasible
    from nextbest.acquisition.pointwise import UCB, Custom, MaxValueEntropy, Pointwise, Uncertainty
    from nextbest.acquisition.predictive import Predictive
    from nextbest.acquisition.thompson import Thompson
    from nextbest.search import Score, maximize
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        "..search .predictive .belief .base .improvement .pointwise .eubo "
        ".lookahead .thompson .knowledge .entropy",
    )

__all__ = [
    "EI",
    "EUBO",
    "PI",
    "UCB",
    "Acquisition",
    "BatchAcquisition",
    "Belief",
    "Custom",
    "JointEntropy",
    "KnowledgeGradient",
    "MaxValueEntropy",
    "Pointwise",
    "Predictive",
    "PredictiveEntropy",
    "Score",
    "Thompson",
    "Uncertainty",
    "contenders",
    "if_feasible",
    "maximize",
]
