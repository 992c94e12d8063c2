"""The setting at which a person asks the model, as they move its sliders."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from nextbest import Space
from nextbest.space.scalars import shown
from nextbest.support.errors import InvalidInput, NoFeasiblePoint


class Probe(BaseModel):
    """The key of a `trial`, or else the `params` last shown and what has been `typed` over them.

    One parameter may have been `moved`: by a menu, or to a slider's `position`.
    """

    trial: str = ""
    params: dict[str, Any] = {}
    typed: dict[str, Any] = {}
    moved: str = ""
    position: float | None = Field(default=None, ge=0, le=1)

    def setting(
        self, space: Space, start: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> tuple[dict[str, Any], str]:
        """The setting meant, from `start`; and what is wrong with a typed value, which is then left out.

        Typing changes nothing else, since a number or a recipe may be half typed. After a move, the other
        parameters give way to the space's constraints.
        """
        if start and not (self.params or self.typed or self.moved):
            return dict(start), ""
        params = {name: _alone(space, name).decode(np.array([0.5]))[name] for name in space.names}
        problem = ""
        for name, value in [*start.items(), *self.params.items(), *self.typed.items()]:
            try:
                if name in params:
                    params[name] = space.parameters[name].admit(value, shown(name))
            except InvalidInput as error:
                problem = str(error)
        if self.moved not in params:
            return space.check(params | dict(fixed)), problem
        if self.position is not None:
            params |= _alone(space, self.moved).decode(np.array([self.position]))
        moved, params = {self.moved: params[self.moved]}, space.check(params | dict(fixed))
        # A slider stops where the constraints allow no more, but a menu must show what was chosen.
        for held in [moved | dict(fixed), *([] if self.position is None else [fixed])]:
            with suppress(NoFeasiblePoint):
                region = space.region(held)
                (point,), feasible = region.repair(space.encode([params]))
                if feasible[0]:
                    point = np.where(abs(point) < 1e-12, 0, point)  # A mixture leaves 5e-17 for 0.
                    return region.decode(point), ""
        return params, ""


def positions_of(space: Space, params: Mapping[str, Any]) -> dict[str, float]:
    """Where each number of a setting lies on its slider, from 0 to 1."""
    return dict(zip(space.names, np.nan_to_num(space.encode([params])[0]).clip(0, 1).tolist(), strict=True))


def _alone(space: Space, name: str) -> Space:
    return Space({name: replace(space.parameters[name], when=None)})
