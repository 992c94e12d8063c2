"""The parts of the default that a user can swap."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nextbest.acquisition import Acquisition, Custom
from nextbest.errors import InvalidInput
from nextbest.gp import Averaged, Independent, PreferenceGP, Surrogate
from nextbest.gp.fitting import Process
from nextbest.history import Goal
from nextbest.numerics.arrays import to_device
from nextbest.search import Search
from nextbest.space import Design


@dataclass(frozen=True)
class Settings:
    """What `Study`'s keywords said. `models` maps outcome names to models, and None to that of the rest."""

    models: Mapping[str | None, Any]
    acquisition: Acquisition | None
    design: Design
    search: Search
    repeats: bool
    device: str | None

    @classmethod
    def of(
        cls, model: Any, acquisition: Any, initial: Any, search: Any, repeats: bool, device: str | None
    ) -> Self:
        """Settings from the forms that users give them in."""
        if not isinstance(search, Search | None):
            raise InvalidInput(f"search must be a Search(restarts=, samples=), not {search!r}.")
        to_device(np.zeros(1), device)
        named = model if isinstance(model, Mapping) else {None: model}
        models = {name: _model(each) for name, each in named.items() if each is not None}
        return cls(
            models, _acquisition(acquisition), _design(initial), search or Search(), bool(repeats), device
        )

    def check_against(self, goal: Goal) -> None:
        """Refuse a model of measurements for comparisons, and the reverse."""
        for name, model in self.models.items():
            if goal.subjective and not isinstance(model, PreferenceGP):
                raise InvalidInput("Comparisons need model=PreferenceGP(...), not a model of measurements.")
            if goal.preference is None and isinstance(model, PreferenceGP):
                raise InvalidInput("PreferenceGP models comparisons. For measurements, use model=GP(...).")
            if name in goal.computed:
                raise InvalidInput(
                    f"{name!r} is computed, so it has no model. Name an outcome that it reads."
                )

    def model_of(self, name: str) -> Any:
        """The user's model of an outcome, or None for the default."""
        return self.models.get(name, self.models.get(None))


def _model(model: Any) -> Any:
    return model if isinstance(model, Process | Averaged | Independent | Surrogate) else Surrogate(model)


def _acquisition(acquisition: Any) -> Acquisition | None:
    if isinstance(acquisition, Acquisition | None):
        return acquisition
    if isinstance(acquisition, type) or not callable(acquisition):
        raise InvalidInput(
            "acquisition must be an instance such as EI() or UCB(beta=2), or a function (mean, std, best); "
            f"not {acquisition!r}."
        )
    return Custom(acquisition)


def _design(initial: Any) -> Design:
    match initial:
        case Design():
            return initial
        case str(kind):
            return Design(kind=kind)
        case (str(kind), size) | (size, str(kind)):
            return Design(size, kind)
        case _:
            return Design(initial)
