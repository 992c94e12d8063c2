"""Several named numbers under one multi-task model, so that each informs the others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from nextbest import gp
from nextbest.acquisition.belief import Quantity
from nextbest.acquisition.outcome import AnyPosterior, Outcome
from nextbest.gp import Prediction
from nextbest.history import History
from nextbest.history.records import Measurements
from nextbest.numerics.arrays import Array
from nextbest.surrogates.base import Derived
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

    def measured(self, history: History) -> Measurements:
        """The vector in every trial that has any of it, NaN where an entry is missing."""
        columns = [history.measured(name) for name in self.names]
        ids = np.unique(np.concatenate([column.ids for column in columns]))
        values, noise = np.full((2, len(ids), len(columns)), np.nan)
        for index, column in enumerate(columns):
            rows = np.searchsorted(ids, column.ids)
            values[rows, index], noise[rows, index] = column.values, column.noise
        return Measurements(ids, values, noise, np.zeros(len(ids), dtype=int))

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
        posterior = _Entry(vector.posterior, self.names.index(name))
        return replace(vector, posterior=cast(AnyPosterior, posterior), shape=())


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
