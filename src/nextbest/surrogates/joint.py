"""Several named numbers under one multi-task model, so that each informs the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from nextbest import gp
from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import AnyPosterior, Outcome
from nextbest.gp import Prediction
from nextbest.gp.warps import Clipped
from nextbest.history import History
from nextbest.numerics.arrays import Array
from nextbest.surrogates.base import Dataset, Derived
from nextbest.surrogates.choice import ModelChoice


@dataclass(frozen=True)
class Joint:
    """The outcomes that are modelled as the entries of one vector. There are none, or at least two."""

    names: tuple[str, ...]

    @classmethod
    def of(cls, history: History, choice: ModelChoice) -> "Joint":
        """Every measured number that has no model of its own, if the model of the rest is multi-task."""
        rest = choice.own.get(None)
        if not (rest and isinstance(getattr(rest, "estimator", None), gp.MultiTaskGP)):
            return cls(())
        measured = {name: history.measured(name).values for name in history.outcome_names}
        names = tuple(
            name
            for name, values in measured.items()
            if name not in choice.own and values.ndim == 1 and len(values)
        )
        return cls(names if len(names) > 1 else ())

    def key(self, name: str) -> str | Derived:
        """The modelled outcome that `name` is, or is a part of."""
        return Derived.JOINT if name in self.names else name

    def dataset(self, columns: Sequence[Dataset]) -> Dataset:
        """The vector in every trial that has any of its `columns`, NaN where an entry is missing."""
        ids, firsts = np.unique(np.concatenate([each.ids for each in columns]), return_index=True)
        values, noise = np.full((2, len(ids), len(columns)), np.nan)
        for index, column in enumerate(columns):
            rows = np.searchsorted(ids, column.ids)
            values[rows, index], noise[rows, index] = column.values, column.noise
        points = np.concatenate([each.points for each in columns])
        (low, high) = np.transpose([each.limits for each in columns])
        return Dataset(
            str(Derived.JOINT), columns[0].space, ids, points[firsts], values, noise, 0 * ids, (low, high)
        )

    def reading(self, quantity: Quantity) -> Quantity:
        """`quantity` as a function of the vector, if it reads any entry, so that its draws are joint."""
        reads = tuple(dict.fromkeys(map(self.key, quantity.reads)))
        if Derived.JOINT not in reads:
            return quantity

        def function(values: Mapping[Any, Array]) -> Array:
            entries = {name: values[Derived.JOINT][..., index] for index, name in enumerate(self.names)}
            return quantity.function({**values, **entries})

        return replace(quantity, reads=reads, function=function, line=None)

    def entry(self, vector: Outcome, name: str) -> Outcome:
        """One entry of the `vector`. It serves for predictions only."""
        index = self.names.index(name)
        low, high = (np.broadcast_to(each, len(self.names))[index] for each in vector.warp.limits)
        posterior = cast(AnyPosterior, _Entry(vector.posterior, index))
        return replace(vector, posterior=posterior, warp=Clipped((low, high)), shape=())


@dataclass(frozen=True, eq=False)
class _Entry:
    """The predictions of one output of a posterior."""

    posterior: AnyPosterior
    index: int

    @property
    def noise_variance(self) -> float:
        return float(np.asarray(self.posterior.noise_variance)[self.index])

    def predict(self, x: Any, *, noise: bool = False) -> Prediction:
        whole = self.posterior.predict(x, noise=noise)
        return Prediction(whole.mean[:, self.index], whole.variance[:, self.index])
