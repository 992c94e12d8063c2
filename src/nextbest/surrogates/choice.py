"""Which model serves which outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nextbest import gp
from nextbest.history import Goal
from nextbest.numerics.arrays import to_device
from nextbest.support.errors import InvalidInput
from nextbest.surrogates.automatic import Automatic
from nextbest.surrogates.base import Dataset, Model, is_vector
from nextbest.surrogates.gradients import gains_from_gradients
from nextbest.surrogates.transforms import Frame, UnitScale

if TYPE_CHECKING:
    from nextbest.gp import PreferenceGP

UTILITY = "utility"


@dataclass(frozen=True)
class ModelChoice:
    """The user's `own` models by outcome, where None stands for the rest; and their model of a `utility`.

    A search is `hopeful`: it follows a stand-in's line beyond the values that it was fitted to.
    """

    own: Mapping[str | None, Model]
    utility: "PreferenceGP | None"
    automatic: Automatic
    hopeful: bool = True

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
                from nextbest.surrogates.estimators import as_model

                own[name] = as_model(each)
        return cls(own, utility, Automatic(device=device))

    def default(self, data: Dataset) -> Model:
        """The model of an outcome that the user gave none for."""
        if not (is_vector(data) or gains_from_gradients(data) or data.context):
            return self.automatic
        # Most studies never need these, and a command's time is mostly that of its imports.
        from nextbest.surrogates.estimators import Fitted
        from nextbest.surrogates.tasks import RelatedTasks, task_of

        device = self.automatic.device
        if is_vector(data):
            return Fitted(gp.MultiTaskGP(device=device), UnitScale)
        if gains_from_gradients(data):
            sloped = gp.GP(
                kernel=gp.Matern() + gp.Quadratic(), optimizer=gp.BFGS(tolerance=0.3), device=device
            )
            return Fitted(sloped, Frame.centred)
        return RelatedTasks(device) if task_of(data) else self.automatic

    @cached_property
    def of_failures(self) -> Model:
        """The model of where trials fail. It only has to draw a boundary, so fewer members will do."""
        return replace(self.automatic, members=self.automatic.members // 4)

    def thorough(self) -> Self:
        """For advice, which is asked for less often than suggestions and must be the better calibrated."""
        automatic = replace(self.automatic, members=16, narrow_from=110, spread=1.0)
        return replace(self, automatic=automatic, hopeful=False)

    def own_of(self, name: Any) -> Model | None:
        """The user's model of an outcome, if there is one."""
        return self.own.get(name, self.own.get(None))
