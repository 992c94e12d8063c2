"""A person's utility, learnt from their comparisons of settings or of outcomes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nextbest.acquisition.outcome import Outcome, View
from nextbest.errors import InvalidInput
from nextbest.gp import BFGS, RBF, DomeMean, PreferenceGP
from nextbest.gp.parts import Fixed, Learnt, Scales
from nextbest.gp.preference.utility import Detail, Trend
from nextbest.history import History
from nextbest.numerics.arrays import Array, Rng
from nextbest.strategy.views import UnitView, UserView

UTILITY = "utility"
# A drawn utility over outcomes is exact at this many of the measured ones, and interpolated between them.
MOST_KNOTS = 64
# The trend and the dome give a utility its broad shape. Shorter detail lets the top be placed more exactly.
FINENESS = 0.6
# A few options cannot show that lengthscales are short, so one that keeps losing among winning neighbours
# would be put down to mistakes. Each therefore has quirks of its own, as large as the noise in an answer.
# They fade beyond this many options, where they would hold the recommendation at a lucky one.
FEW_OPTIONS, QUIRK_LENGTH = 5, 0.05


@dataclass(frozen=True)
class FineDetail(Detail):
    """`Detail` that expects lengthscales of `FINENESS` times the usual."""

    def defaults(self, scales: Scales) -> Mapping[str, Learnt | Fixed]:
        return super().defaults(replace(scales, span=FINENESS * scales.span))


def answers(history: History) -> tuple[Array, Array, Array]:
    """The compared ids (n,); and as rows of that, the pairs (k, 2), winner first, and ties (t, 2)."""
    both = [(each.winner, loser, each.tie) for each in history.comparisons for loser in each.losers]
    table = np.array(both, dtype=int).reshape(-1, 3)
    ids, rows = np.unique(table[:, :2], return_inverse=True)
    rows, tied = rows.reshape(-1, 2), table[:, 2] == 1
    return ids, rows[~tied], rows[tied]


def utility_of_settings(history: History, model: Any, start: Any, device: str | None) -> Outcome:
    """The utility as an outcome of the parameters."""
    features = history.space.features
    view: View = UnitView(features) if model is None else UserView(features)
    bounds = (
        (0.0, 1.0) if model is None else np.column_stack([features.offset, features.offset + features.unit])
    )
    ids, pairs, ties = answers(history)
    quirks = RBF(scale=Fixed(min(FEW_OPTIONS / len(ids), 1.0)), lengthscales=Fixed(QUIRK_LENGTH))
    kernel = Trend() + FineDetail(groups=tuple(features.groups.tolist())) + quirks
    model = _checked(model) or PreferenceGP(DomeMean(), kernel, optimizer=BFGS(tolerance=0.1), device=device)
    return Outcome(
        model.fit(view(history.points[ids]), pairs, ties, bounds=bounds, start=start), view, noisy=True
    )


@dataclass(frozen=True, eq=False)
class OutcomeUtility:
    """The utility of outcomes, each (..., *shape). `known` (n, D) are those of the trials `ids`."""

    posterior: Any
    shapes: Mapping[str, tuple[int, ...]]
    ids: Array
    known: Array

    @classmethod
    def of(cls, history: History, model: Any, start: Any, device: str | None) -> "OutcomeUtility":
        """Fitted to the answers so far, or the prior if there are none."""
        assert history.goal.preference and history.goal.preference.outcomes
        shapes = {name: np.shape(history.example[name]) for name in history.goal.preference.outcomes}
        trials = [trial for trial in history.done if complete(trial.outcomes, shapes)]
        ids, known = (
            np.array([trial.id for trial in trials]),
            np.array([stacked(t.outcomes, shapes) for t in trials]),
        )
        compared, pairs, ties = answers(history)
        rows = np.searchsorted(ids, compared)
        model = _checked(model) or PreferenceGP(optimizer=BFGS(tolerance=0.1), device=device)
        usable = np.isin(compared, ids)  # a compared trial may since have been cancelled
        pairs, ties = (rows[some[usable[some].all(axis=1)]] for some in (pairs, ties))
        return cls(model.fit(known, pairs, ties, start=start), shapes, ids, known)

    def function(self, rng: "Rng | None") -> Callable[[Mapping[str, Array]], Array]:
        """One draw of the utility; or, without `rng`, its mean."""
        latent = self.posterior.latent
        if rng is not None:
            knots = self.known[-MOST_KNOTS:]
            _, latent = latent.imagine(knots, rng.standard_normal((1, len(knots))))

        def utility(values: Mapping[str, Array]) -> Array:
            rows = stacked(values, self.shapes)
            return np.reshape(latent.means(rows.reshape(-1, rows.shape[-1])), rows.shape[:-1])

        return utility


def complete(outcomes: Mapping[str, Any], names: Any) -> bool:
    """Whether every one of `names` was measured in full."""
    return all(np.isfinite(outcomes.get(name, np.nan)).all() for name in names)


def stacked(values: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> Array:
    """Outcomes, each (..., *shape), side by side as (..., D)."""
    columns = []
    for name, shape in shapes.items():
        array = np.asarray(values[name])
        columns.append(array.reshape(*array.shape[: array.ndim - len(shape)], math.prod(shape)))
    return np.concatenate(columns, axis=-1)


def _checked(model: Any) -> PreferenceGP | None:
    if not isinstance(model, PreferenceGP | None):
        raise InvalidInput(f"Comparisons are modelled by a PreferenceGP, not by {type(model).__name__}.")
    return model
