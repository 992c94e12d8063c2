"""Which model serves which outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nextbest import gp
from nextbest.history import Goal
from nextbest.history.kinds import Binary
from nextbest.numerics.arrays import to_device
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.automatic import Automatic
from nextbest.surrogates.base import Dataset, Model
from nextbest.surrogates.estimators import Fitted, as_model
from nextbest.surrogates.transforms import UnitScale

if TYPE_CHECKING:
    from nextbest.gp import PreferenceGP

UTILITY = "utility"


@dataclass(frozen=True)
class ModelChoice:
    """The user's `own` models by outcome, where None stands for the rest; and their model of a `utility`."""

    own: Mapping[str | None, Model]
    utility: "PreferenceGP | None"
    automatic: Automatic

    @classmethod
    def of(cls, model: Any, goal: Goal, device: str | None) -> Self:
        """What `Study(model=, device=)` said, checked against the goal."""
        to_device(np.zeros(1), device)
        named = model if isinstance(model, Mapping) else {None: model}
        given = {name: each for name, each in named.items() if each is not None}
        own, utility = {}, None
        for name, each in given.items():
            if name in goal.computed:
                raise InvalidInput(
                    f"{name!r} is computed, so it has no model. Name an outcome that it reads."
                )
            if isinstance(each, gp.PreferenceGP):
                if goal.preference is None:
                    raise InvalidInput(
                        "PreferenceGP models comparisons. For measurements, use model=GP(...)."
                    )
                utility = each
            elif goal.subjective or (goal.preference and name == UTILITY):
                raise InvalidInput("Comparisons need model=PreferenceGP(...), not a model of measurements.")
            else:
                own[name] = as_model(each)
        choice = cls(own, utility, Automatic(device=device))
        for name in (name for name, kind in goal.kinds.items() if isinstance(kind, Binary)):
            estimator = getattr(choice.own_of(name), "estimator", None)
            if estimator and isinstance(estimator, gp.MultiTaskGP | gp.SparseGP):
                raise InvalidInput(
                    f"{name!r} passes or fails, which {type(estimator).__name__} would take for numbers. "
                    f"Give it a model of its own: model={{None: yours, {name!r}: Automatic()}}, from "
                    "nextbest.surrogates."
                )
        return choice

    def model_of(self, name: Any, data: Dataset) -> Model:
        """The user's model of an outcome, or else the default for a number or for a vector."""
        if own := self.own_of(name):
            return own
        if data.values.ndim == 1:
            return self.automatic
        return Fitted(gp.MultiTaskGP(device=self.automatic.device), UnitScale, is_own=False)

    @cached_property
    def of_failures(self) -> Model:
        """The model of where trials fail."""
        return self.automatic._of_failures()

    def thorough(self) -> Self:
        """With the default model that advice uses."""
        return replace(self, automatic=self.automatic.thorough())

    def own_of(self, name: Any) -> Model | None:
        """The user's model of an outcome, if there is one."""
        return self.own.get(name, self.own.get(None))
