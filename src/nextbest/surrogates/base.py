"""What a model of one outcome is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Self

import numpy as np

from nextbest.acquisition.outcome import InputTransform, Outcome
from nextbest.gp.observations import Derivatives
from nextbest.history.state import State
from nextbest.numerics.arrays import Array
from nextbest.numerics.differentiate import central
from nextbest.space import Space
from nextbest.surrogates.campaigns import CampaignMeans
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
    (n,) is 1 or −1. `limits` are what can be measured, and a `binary` outcome is 0 or 1. `gradients` (n, P)
    are told derivatives by the points, or NaN.

    High values are the good ones if `sign` is 1. An outcome is not `warpable` if sums or volumes use it.
    `context` names the parameters that are held fixed. A local step gives an input transform as `frame`.
    Related campaigns give `forecasts`. A fit that needs random numbers draws them from `seed`.

    A row may come from another source than the target. `sources` has a column (n,) for "step", which is 0 at
    the last step and 1 at the first, and for "stand-in", which is 1 for a stand-in's reading. Rows with the
    same number in `blocks` (n,), or in `batches` (n,), share an unknown offset. A model of your own gets none
    of these three, but what the default model infers from them about the target, with that uncertainty as
    `noise`.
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
    forecasts: CampaignMeans | None = None
    sources: Mapping[str, Array] = field(default_factory=dict)
    batches: Array | None = None
    seed: int = 0

    def rows(self, rows: Array) -> Self:
        """Only some of the rows."""
        columns: dict[str, Any] = {
            name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, **columns, sources={name: each[rows] for name, each in self.sources.items()})

    def derivatives(self, transform: InputTransform) -> Derivatives | None:
        """The gradients, as derivatives along the directions in which each parameter moves the inputs."""
        if self.gradients is None:
            return None
        rows, columns = np.nonzero(np.isfinite(self.gradients))
        steps = np.eye(self.space.dimension)[columns]
        directions = central(lambda t: transform(self.points[rows] + t * steps))
        moves = directions.any(axis=1)
        return Derivatives(rows[moves], directions[moves], self.gradients[rows, columns][moves])

    @property
    def labels(self) -> dict[str, Array]:
        """The columns (n,) in which rows with the same number share an offset, by the name of its prior.

        A trial's rows share its error. The kernel's rough part stands for that, except beside gradients.
        """
        trials = self.ids if self.sources and self.gradients is not None else None
        columns = {"offsets": self.blocks, "batch_offsets": self.batches, "rough": trials}
        return {name: each for name, each in columns.items() if each is not None}

    @property
    def is_target(self) -> Array:
        """(n,) whether each row is a reading of the outcome itself, at the last step."""
        return np.asarray(sum(self.sources.values(), np.zeros(len(self.ids))) == 0)

    @property
    def is_direct(self) -> bool:
        """Whether all rows are of the target, and can be compared as they are."""
        return not (self.labels or any(each.any() for each in self.sources.values()))


class Model(ABC):
    """A way to model one outcome of a study."""

    @abstractmethod
    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        """The fitted model, and a warm start for the next fit.

        `warm` is what the last fit gave, if anything. It may come from another model or another space.
        """
