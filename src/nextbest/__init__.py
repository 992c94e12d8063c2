"""Bayesian optimisation: what to try next when each evaluation is dear."""

import logging
from typing import TYPE_CHECKING

from nextbest.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nextbest.history import (
        Above,
        Below,
        Binary,
        Bounded,
        Comparison,
        Maximize,
        Minimize,
        Preference,
        Trial,
    )
    from nextbest.search import Search
    from nextbest.space import Categorical, Design, Integer, Mixture, Molecule, Ordinal, Real, Space
    from nextbest.strategy import RandomSearch, TrustRegion
    from nextbest.study import Study
    from nextbest.study.one_call import minimize
    from nextbest.study.stopping import StopWhenUnlikely
    from nextbest.support.errors import (
        InvalidInput,
        MissingExtra,
        ModelError,
        NextbestError,
        NoFeasiblePoint,
        NotReady,
        RunError,
        SpaceExhausted,
        StorageError,
    )
else:
    __getattr__, __dir__ = lazy_exports(
        __name__, ".support.errors .space .history .search .strategy .study .study.stopping .study.one_call"
    )

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "Above",
    "Below",
    "Binary",
    "Bounded",
    "Categorical",
    "Comparison",
    "Design",
    "Integer",
    "InvalidInput",
    "Maximize",
    "Minimize",
    "MissingExtra",
    "Mixture",
    "ModelError",
    "Molecule",
    "NextbestError",
    "NoFeasiblePoint",
    "NotReady",
    "Ordinal",
    "Preference",
    "RandomSearch",
    "Real",
    "RunError",
    "Search",
    "Space",
    "SpaceExhausted",
    "StopWhenUnlikely",
    "StorageError",
    "Study",
    "Trial",
    "TrustRegion",
    "minimize",
]
