"""Acquisitions: how much a point is worth trying. They serve a `Study`, and work on arrays too."""

from typing import TYPE_CHECKING

import lazy_loader

from nextbest.search.maximiser import maximize as maximize
from nextbest.search.score import Score as Score

if TYPE_CHECKING:
    from nextbest.acquisition.base import Acquisition as Acquisition, BatchAcquisition as BatchAcquisition
    from nextbest.acquisition.belief import Belief as Belief
    from nextbest.acquisition.eubo import EUBO as EUBO
    from nextbest.acquisition.improvement import EI as EI, PI as PI
    from nextbest.acquisition.lookahead import (
        JointEntropy as JointEntropy,
        KnowledgeGradient as KnowledgeGradient,
        PredictiveEntropy as PredictiveEntropy,
        contenders as contenders,
        if_feasible as if_feasible,
    )
    from nextbest.acquisition.pointwise import (
        UCB as UCB,
        Custom as Custom,
        MaxValueEntropy as MaxValueEntropy,
        Pointwise as Pointwise,
        Uncertainty as Uncertainty,
    )
    from nextbest.acquisition.predictive import Predictive as Predictive
    from nextbest.acquisition.thompson import Thompson as Thompson
else:
    # A study needs only a few of these modules, so each name is loaded when it is first used.
    __getattr__, _, __all__ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "base": ["Acquisition", "BatchAcquisition"],
            "belief": ["Belief"],
            "eubo": ["EUBO"],
            "improvement": ["EI", "PI"],
            "lookahead": [
                "JointEntropy",
                "KnowledgeGradient",
                "PredictiveEntropy",
                "contenders",
                "if_feasible",
            ],
            "pointwise": ["UCB", "Custom", "MaxValueEntropy", "Pointwise", "Uncertainty"],
            "predictive": ["Predictive"],
            "thompson": ["Thompson"],
        },
    )
    __all__ += ["Score", "maximize"]
    __dir__ = __all__.copy
