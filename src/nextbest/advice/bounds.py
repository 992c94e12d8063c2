"""Advice on the space itself: the bounds of a range that hold the recommendation back."""

from dataclasses import dataclass

import numpy as np

from nextbest.acquisition.belief import Belief
from nextbest.advice.gains import DRAWS, drawn_objectives
from nextbest.numerics.arrays import Array, Rng
from nextbest.space import Region
from nextbest.support.formatting import format_roughly, format_value

# A setting is at a bound if it is within this share of the range.
AT_BOUND = 0.02
# The model is asked about a setting this share of the range further out.
BEYOND = 0.25


@dataclass(frozen=True)
class Bound:
    """The recommendation lies at this `value`, which ends the range of the parameter `name`.

    At the value `beyond` it, the model expects the objective to be better by `gain`.
    """

    name: str
    value: float
    beyond: float
    gain: float

    def __str__(self) -> str:
        end = "upper" if self.beyond > self.value else "lower"
        return (
            f"This setting is at the {end} bound of {self.name}, {format_value(self.value)}, where the "
            f"result still improves. If you can widen its range, {format_roughly(self.beyond)} may gain "
            f"about {format_roughly(self.gain)}."
        )


def binding_bounds(belief: Belief, region: Region, pick: Array, least: float, rng: Rng) -> tuple[Bound, ...]:
    """Those of `pick` (P,) beyond which the one objective is expected to gain `least` or more."""
    space, axes = region.space, region.coding.axes
    is_range = region.relaxed & ~axes.listed & ~axes.periodic & region.coding.active_at(pick[None])[0]
    columns = np.flatnonzero(is_range & (np.abs(pick - 0.5) > 0.5 - AT_BOUND))
    is_upper, own = pick[columns] > 0.5, (np.arange(len(columns)), columns)
    moved = np.tile(pick, (len(columns), 1))
    moved[own] = np.where(is_upper, 1 + BEYOND, -BEYOND)
    amounts = axes.snap(axes.amounts(moved))
    values, beyond = np.where(is_upper, axes.top[columns], axes.low[columns]), amounts[own]
    # An amount seldom makes sense on the other side of 0, and a constraint on parameters is no range.
    is_open = (np.sign(values) * np.sign(beyond) > 0) & (values != beyond) & region.rules.hold(amounts)
    if not is_open.any():
        return ()
    draws = drawn_objectives(belief, np.vstack([pick, axes.points(amounts[is_open])]), np.ones(DRAWS), rng)
    with np.errstate(invalid="ignore"):  # Where both break a limit, nothing is gained.
        gains = np.median(np.nan_to_num(draws[:, 1:, 0] - draws[:, :1, 0], posinf=0), axis=0)
    names = [space.names[column] for column in columns[is_open]]
    found = map(Bound, names, values[is_open].tolist(), beyond[is_open].tolist(), gains.tolist())
    return tuple(sorted((each for each in found if each.gain >= least), key=lambda each: -each.gain))
