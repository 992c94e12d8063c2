"""Bayesian optimisation: what to try next when each evaluation is expensive."""

import logging
from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from nextbest.history import (
        Above as Above,
        Below as Below,
        Binary as Binary,
        Bounded as Bounded,
        Comparison as Comparison,
        Maximize as Maximize,
        Minimize as Minimize,
        Preference as Preference,
        Trial as Trial,
    )
    from nextbest.search.maximiser import Search as Search
    from nextbest.space import (
        Categorical as Categorical,
        Design as Design,
        Integer as Integer,
        Mixture as Mixture,
        Molecule as Molecule,
        Ordinal as Ordinal,
        Real as Real,
        Space as Space,
    )
    from nextbest.strategy import RandomSearch as RandomSearch, TrustRegion as TrustRegion
    from nextbest.study import Study as Study
    from nextbest.study.recipes import StopWhenUnlikely as StopWhenUnlikely, minimize as minimize
    from nextbest.support.errors import (
        InvalidInput as InvalidInput,
        MissingExtra as MissingExtra,
        ModelError as ModelError,
        NextbestError as NextbestError,
        NoFeasiblePoint as NoFeasiblePoint,
        NotReady as NotReady,
        RunError as RunError,
        SpaceExhausted as SpaceExhausted,
        StorageError as StorageError,
    )
else:
    # Imports take most of a command's time, so each name is loaded when it is first used.
    _PACKAGES = [
        "acquisition",
        "comparison",
        "gp",
        "integrations",
        "plot",
        "problems",
        "report",
        "sheets",
        "strategy",
        "studyfile",
        "surrogates",
        "testing",
        "web",
    ]
    __getattr__, __dir__, _names = lazy_loader.attach(
        __name__,
        submodules=_PACKAGES,
        submod_attrs={
            "history": [
                "Above",
                "Below",
                "Binary",
                "Bounded",
                "Comparison",
                "Maximize",
                "Minimize",
                "Preference",
                "Trial",
            ],
            "search.maximiser": ["Search"],
            "space": ["Categorical", "Design", "Integer", "Mixture", "Molecule", "Ordinal", "Real", "Space"],
            "strategy": ["RandomSearch", "TrustRegion"],
            "study": ["Study"],
            "study.recipes": ["StopWhenUnlikely", "minimize"],
            "support.errors": [
                "InvalidInput",
                "MissingExtra",
                "ModelError",
                "NextbestError",
                "NoFeasiblePoint",
                "NotReady",
                "RunError",
                "SpaceExhausted",
                "StorageError",
            ],
        },
    )
    # Some packages need an extra, so `from nextbest import *` must not load them.
    __all__ = [name for name in _names if name not in _PACKAGES]

logging.getLogger(__name__).addHandler(logging.NullHandler())
