"""The setting at which a person asks the model, as they move its sliders."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from nextbest import Space
from nextbest.errors import NoFeasiblePoint


class Probe(BaseModel):
    """The key of a `trial`; or `params`, of which one was `moved`, perhaps to a slider's `position`."""

    trial: str = ""
    params: dict[str, Any] = {}
    moved: str = ""
    position: float | None = Field(default=None, ge=0, le=1)

    def setting(self, space: Space, start: Mapping[str, Any], fixed: Mapping[str, Any]) -> dict[str, Any]:
        """The setting meant, from `start`. What was not moved gives way to the space's constraints."""
        params = {name: _alone(space, name).decode(np.array([0.5]))[name] for name in space.names}
        params |= {name: value for name, value in {**start, **self.params}.items() if name in params}
        if self.moved not in params:
            return dict(start) if start and not self.params else space.check(params | dict(fixed))
        if self.position is not None:
            params |= _alone(space, self.moved).decode(np.array([self.position]))
        moved, params = {self.moved: params[self.moved]}, space.check(params | dict(fixed))
        for held in (moved | dict(fixed), fixed):
            with suppress(NoFeasiblePoint):
                region = space.region(held)
                points, feasible = region.repair(space.encode([params]))
                if feasible[0]:
                    return region.decode(points[0].round(12))  # A mixture leaves 5e-17 for 0.
        return params


def positions_of(space: Space, params: Mapping[str, Any]) -> dict[str, float]:
    """Where each number of a setting lies on its slider, from 0 to 1."""
    return dict(zip(space.names, np.nan_to_num(space.encode([params])[0]).clip(0, 1).tolist(), strict=True))


def _alone(space: Space, name: str) -> Space:
    return Space({name: replace(space.parameters[name], when=None)})
