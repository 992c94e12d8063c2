"""The default model of one number: the form and bend that the evidence favours, less what it doubts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nextbest.acquisition.belief import is_noisy
from nextbest.acquisition.outcome import Outcome
from nextbest.gp import Posterior, SparseGP
from nextbest.gp.inducing import learning_rows
from nextbest.history.records import Measurements
from nextbest.numerics.arrays import Array, like, to_device
from nextbest.strategy.outliers import contradicts, suspect, tamed, without
from nextbest.strategy.selection import Evidence, Fit, select
from nextbest.strategy.views import Frame

BENDS = (-10.0, -2.0, 0.0, 2.0, 10.0, 100.0, 1e3, 1e4)
# Hyperparameters are learnt from at most this many results, and as many more for each input.
LEARNING_POINTS, LEARNING_POINTS_PER_INPUT = 130, 5
# Past this many results an exact posterior costs more than a sparse one.
SPARSE_FROM = 1100
# The noise of a doubted reading, in standard deviations of the results: it has no say.
DOUBTED_NOISE = 1e3
# Standard deviations are widened by this much for each hyperparameter per result, up to a limit. Beside
# the lengthscales, about three hyperparameters are free to fit noise.
OPTIMISM, OTHER_HYPERPARAMETERS, LARGEST_OVERCONFIDENCE = 1.5, 3, 1.8


@dataclass(frozen=True, eq=False)
class Recipe:
    """Models one outcome, of which the highest values are best if `sign` is 1, as seen through `view`.

    Unless it is `bendable`, it is only standardised.
    """

    view: Frame
    sign: float
    bendable: bool
    device: str | None

    def fit(self, points: Array, measured: Measurements, memory: Any) -> tuple[Outcome, dict[str, Any]]:
        """The model of `measured` at its points (n, P), and the memory for the next fit."""
        ids, values, noise, _ = measured
        x, values = self.view(points), tamed(values, self.sign)
        known = memory if isinstance(memory, Mapping) else {}
        trusted, cleared = ~np.isin(ids, known.get("doubted", [])), known.get("cleared")
        trusted |= not trusted.any()

        def selected(start: Any) -> tuple[Fit, dict[str, Any]]:
            return select(self._evidence(x[trusted], values[trusted], noise[trusted]), start, len(ids))

        fit, memory = selected(memory)
        if redeemed := [row for row in np.flatnonzero(~trusted) if not contradicts(fit, x[row], values[row])]:
            trusted[redeemed], cleared = True, int(ids[redeemed[-1]])
            fit, memory = selected(None)
        while memory["learnt"] == len(ids) and (suspected := suspect(fit)) is not None:
            row = np.flatnonzero(trusted)[suspected]
            if ids[row] == cleared and memory["compared"] != len(ids):
                break
            if not contradicts(rest := without(fit, suspected), x[row], values[row]):
                cleared = int(ids[row])
                break
            trusted[row], fit, memory = False, rest, memory | rest.choice._asdict()

        posterior = self._posterior(fit, x, trusted)
        warp = fit.evidence.warp(fit.choice.bend)
        noisy, overconfidence = is_noisy(posterior.noise_variance, 1.0), self._overconfidence(len(ids))
        widening = overconfidence if noisy else 1.0  # without noise, more doubt only slows convergence
        outcome = Outcome(posterior, self.view, warp, (), noisy, overconfidence, widening)
        return outcome, memory | {"doubted": ids[~trusted].tolist(), "cleared": cleared}

    def _evidence(self, x: Array, values: Array, noise: Array) -> Evidence:
        rows: Array | slice = slice(None)
        if len(x) > (most := self._most_learnt):
            rows = np.union1d(
                np.argsort(-self.sign * values)[: most // 3], learning_rows(x, most - most // 3)
            )
        bends = BENDS if self.bendable and np.isnan(noise).all() and np.ptp(values) else (0.0,)
        return Evidence(self.view.inputs, x, values, noise, self.sign, bends, rows, self.device)

    def _overconfidence(self, count: int) -> float:
        """Hyperparameters fitted to few results explain some of their noise too, as a regression does."""
        fitted = sum(self.view.inputs.numeric) + OTHER_HYPERPARAMETERS
        return min(1 + OPTIMISM * fitted / min(count, self._most_learnt), LARGEST_OVERCONFIDENCE)

    @property
    def _most_learnt(self) -> int:
        return LEARNING_POINTS + LEARNING_POINTS_PER_INPUT * (max(self.view.inputs.groups) + 1)

    def _posterior(self, fit: Fit, x: Array, trusted: Array) -> Posterior:
        """The fitted model conditioned on every row, in order."""
        if isinstance(fit.evidence.rows, slice) and trusted.all():
            return fit.posterior
        _, *modelled = fit.evidence.modelled(fit.choice.bend, slice(None))
        x = to_device(x, self.device)
        y, known = like(np.zeros(len(trusted)), x), like(np.full(len(trusted), DOUBTED_NOISE), x)
        y[trusted.tolist()], known[trusted.tolist()] = modelled
        if len(trusted) < SPARSE_FROM:
            return fit.model.conditioned(x, y, known)
        sparse = SparseGP().changed(dict(fit.model.children()))
        return sparse.conditioned(x, y, fit.model.noise_variances(known))
