"""Related campaigns, which a study learns from and which are not its trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array
from nextbest.space import Space
from nextbest.space.parameters import Range
from nextbest.space.scalars import is_number

# Only the ranks of results are used, which need at least this many different values.
FEWEST_RESULTS = 2
# A setting counts as at most this many ranges beyond the bounds, so that one typo cannot spoil the fit.
FARTHEST = 10


@dataclass(frozen=True, eq=False)
class Campaign:
    """The `columns` of its settings and results by name, with None for a blank. Models keep `fits` here."""

    name: str
    columns: Mapping[str, Sequence[Any]]
    fits: dict[Any, Any] = field(default_factory=dict, repr=False)

    def results(self, outcome: str) -> Array:
        """(n,) with NaN for a blank, or empty if it has none that differ."""
        values = np.array([each if is_number(each) else np.nan for each in self.columns.get(outcome, ())])
        return values if len(np.unique(values[~np.isnan(values)])) >= FEWEST_RESULTS else np.empty(0)

    def shares(self, space: Space) -> Array:
        """(P,) whether it varied each parameter, and had a value that means something in `space`."""

        def is_shared(name: str) -> bool:
            parameter, cells = space.parameters[name], list(self.columns.get(name, ()))
            amounts = parameter.amounts(cells)
            if isinstance(parameter, Range) and name not in space.coding.conditions:
                amounts = amounts[~np.isnan(amounts)]
            return len(np.unique(amounts)) > 1  # all that are unknown count as one

        return np.array([is_shared(name) for name in space.names])

    def points(self, space: Space) -> Array:
        """(n, P) its settings, with a substitute for any value that `space` cannot hold."""
        names = [name for name in space.names if name in self.columns]
        rows = zip(*(self.columns[name] for name in names), strict=True)
        points = space.encode([dict(zip(names, row, strict=True)) for row in rows])
        return np.where(space.coding.axes.categorical, points, points.clip(-FARTHEST, 1 + FARTHEST))

    def __reduce__(self) -> tuple[Any, ...]:
        return Campaign, (self.name, self.columns)
