"""The parts of the default that a user can swap."""

from dataclasses import dataclass
from typing import Any, Self

from nextbest.acquisition import Acquisition, Custom
from nextbest.search import Search
from nextbest.space import Design
from nextbest.strategy.stopping import CurveForecast, Stopping
from nextbest.support.errors import InvalidInput


@dataclass(frozen=True)
class Settings:
    """What `Study`'s keywords said about the search."""

    acquisition: Acquisition | None
    design: Design
    search: Search
    repeats: bool
    stopping: Stopping = CurveForecast()  # noqa: RUF009

    @classmethod
    def of(
        cls, acquisition: Any, initial: Any, search: Any, repeats: bool, stopping: Stopping | None = None
    ) -> Self:
        """Settings from the forms that users give them in."""
        design, stopping = _design(initial), stopping or CurveForecast()
        return cls(as_acquisition(acquisition), design, Search.of(search), bool(repeats), stopping)


def as_acquisition(acquisition: Any) -> Acquisition | None:
    """What a user gave as an acquisition."""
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
