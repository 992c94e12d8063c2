"""What a model of one outcome is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Self

import numpy as np

from nextbest.acquisition.outcome import Outcome
from nextbest.history.state import State
from nextbest.numerics.arrays import Array
from nextbest.space import Space
from nextbest.surrogates.forecasts import Forecasts
from nextbest.surrogates.transforms import Frame


class Derived(Enum):
    """Modelled outcomes that no user names: a trial's success, its cost, and a vector of named numbers."""

    SUCCESS = "success"
    COST = "cost"
    JOINT = "joint"


@dataclass(frozen=True, eq=False)
class Dataset:
    """The `values` (n, ...) of the outcome `name` in the trials `ids`, at their `points` (n, P) of `space`.

    `noise` holds told standard deviations, or NaN. The truth lies above or below a value where `censoring`
    (n,) is 1 or −1. `limits` are what can be measured, and a `binary` outcome is 0 or 1.

    High values are the good ones if `sign` is 1. An outcome is not `warpable` if sums or volumes use it.
    `context` names the parameters that are held fixed. A local step gives a `frame` to see the points in.
    Results with the same number in `blocks` (n,) share an unknown offset. `gradients` (n, P) are told
    derivatives by the points, or NaN. Related campaigns give `forecasts`.
    """

    name: str
    space: Space
    ids: Array
    points: Array
    values: Array
    noise: Array
    censoring: Array
    limits: tuple[float, float] = (-np.inf, np.inf)
    binary: bool = False
    sign: float = 1.0
    warpable: bool = False
    context: tuple[str, ...] = ()
    frame: Frame | None = None
    blocks: Array | None = None
    gradients: Array | None = None
    forecasts: Forecasts | None = None

    def rows(self, rows: Array) -> Self:
        """Only some of the trials."""
        names = ("ids", "points", "values", "noise", "censoring", "blocks", "gradients")
        return replace(
            self, **{name: each[rows] for name in names if (each := getattr(self, name)) is not None}
        )


class Model(ABC):
    """A way to model one outcome of a study."""

    @abstractmethod
    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        """The fitted model, and a warm start for the next fit.

        `warm` is what the last fit gave, if anything. It may come from another model or another space.
        """


@dataclass(frozen=True)
class Where(Model):
    """The model `then` for data that pass `test`, and `otherwise` for the rest."""

    test: Callable[[Dataset], object]
    then: Model
    otherwise: Model

    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        return (self.then if self.test(data) else self.otherwise).fit(data, warm)


def is_vector(data: Dataset) -> bool:
    """Whether a measurement has more than one number."""
    return data.values.ndim > 1
