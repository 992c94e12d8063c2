"""Choosing the default model's form, bend and hyperparameters by evidence, cheaply when little is new."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nextbest.gp import BFGS, GP, ExactPosterior
from nextbest.numerics.arrays import Array, like, to_device, to_numpy
from nextbest.strategy.forms import Inputs, layout_of, log_prior
from nextbest.strategy.warps import Bend

# Nats against a bend, times the square of its logarithm. The best result's own slope would reward any.
BEND_PENALTY = 0.3
# Hyperparameters are learnt again, and forms compared afresh, once the results have grown by these factors.
RELEARN_GROWTH, COMPARE_GROWTH = 1.14, 1.35
# A result that misses its prediction by this many standard deviations is learnt from at once.
SURPRISE = 3.0
OPTIMIZER = BFGS(evaluations=40, tolerance=0.1, reach=1.0)


class Choice(NamedTuple):
    """A form, a bend, and the raw hyperparameters; or None for their priors' medians."""

    form: str
    bend: float = 0.0
    raw: list[float] | None = None


@dataclass(frozen=True, eq=False)
class Evidence:
    """Inputs x: (n, D), and `values` with known `noise` or NaN, of which the highest are best if `sign` is 1.

    Warps span all of them, but only the `rows` are learnt from. `bends` are those allowed.
    """

    inputs: Inputs
    x: Array
    values: Array
    noise: Array
    sign: float
    bends: tuple[float, ...]
    rows: Array | slice
    device: str | None = None

    def warp(self, bend: float) -> Bend:
        """The warp that bends and standardises the values."""
        if bend not in self._warps:
            self._warps[bend] = Bend.spanning(self.values, self.sign, bend)
        return self._warps[bend]

    def modelled(self, bend: float, rows: Array | slice) -> tuple[Array, Array, Array]:
        """Inputs, outputs and known noise as a model takes them, on the device."""
        warp, x = self.warp(bend), to_device(self.x[rows], self.device)
        noise = self.noise[rows] / (abs(warp.best - warp.worst) * warp.spread)
        return x, like(warp.forward(self.values[rows]), x), like(noise, x)

    def worth(self, bend: float) -> float:
        """What a bend adds to the log evidence: its Jacobian and its prior."""
        slopes = self.warp(bend).log_slopes(self.values[self.rows])
        return float(slopes.sum() - BEND_PENALTY * np.log1p(abs(bend)) ** 2)

    @cached_property
    def _warps(self) -> dict[float, Bend]:
        return {}


@dataclass(frozen=True, eq=False)
class Fit:
    """A `choice` applied to the learning rows of the `evidence`."""

    evidence: Evidence
    choice: Choice

    @cached_property
    def model(self) -> GP:
        """The model with the chosen values."""
        return layout_of(self.choice.form, self.evidence.inputs).bind(np.array(self.choice.raw))

    @cached_property
    def posterior(self) -> ExactPosterior:
        """The model conditioned on the learning rows."""
        return self.model.conditioned(*self.evidence.modelled(self.choice.bend, self.evidence.rows))

    @cached_property
    def misses(self) -> tuple[Array, Array]:
        """How far each learning row lies from its prediction by the others, and that prediction's sd."""
        left_out = self.posterior.leave_one_out()
        return to_numpy(self.posterior.y - left_out.mean), to_numpy(left_out.std)

    @property
    def score(self) -> float:
        """The log evidence, in the values' own units and with the priors."""
        prior = log_prior(self.choice.form, self.evidence.inputs, np.array(self.choice.raw))
        return self.posterior.log_marginal_likelihood + prior + self.evidence.worth(self.choice.bend)


def select(
    evidence: Evidence, memory: Mapping[str, Any] | None, count: int, *, eager: bool = False
) -> tuple[Fit, dict[str, Any]]:
    """The best fit that is worth finding after `count` results, and the memory to start from next time.

    An `eager` one learns from every new result.
    """
    forms = evidence.inputs.forms
    choice = _recalled(evidence, memory)
    if memory is None or choice is None:
        choice, memory = Choice(forms[0]), {"learnt": 0, "compared": 0}
    elif memory["learnt"] <= count < (memory["learnt"] + 1 if eager else RELEARN_GROWTH * memory["learnt"]):
        fit = Fit(evidence, choice)
        if not isinstance(evidence.rows, slice) or not _surprised(fit, count - memory["learnt"]):
            return fit, dict(memory)

    fit, compared = learnt(evidence, choice), memory["compared"]
    if not compared <= count < COMPARE_GROWTH * compared:
        # A warm start can be stuck, so the present form also runs afresh, with another bend.
        rivals = [Choice(form, fit.choice.bend) for form in forms if form != choice.form]
        if choice.raw is not None:
            strong = evidence.bends[len(evidence.bends) * 3 // 4]
            rivals.append(Choice(choice.form, 0.0 if fit.choice.bend else strong))
        fit = max([fit, *(learnt(evidence, rival) for rival in rivals)], key=lambda each: each.score)
        compared = count
    return fit, {**fit.choice._asdict(), "learnt": count, "compared": compared}


def learnt(evidence: Evidence, start: Choice) -> Fit:
    """The form of `start` with its hyperparameters learnt, and again if they then favour another bend."""
    fit = _optimised(evidence, start)
    if len(evidence.bends) > 1 and (bend := _best_bend(fit, every=start.raw is None)) != start.bend:
        return max(fit, _optimised(evidence, fit.choice._replace(bend=bend)), key=lambda each: each.score)
    return fit


def _optimised(evidence: Evidence, start: Choice) -> Fit:
    layout = layout_of(start.form, evidence.inputs)
    first = layout.start if start.raw is None else np.array(start.raw)
    x, y, known = evidence.modelled(start.bend, evidence.rows)
    shares = layout.bind(first).likelihood.shares(known)
    objective = layout.objective(lambda model: model.loss(x, y, *shares))
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # such steps are rejected
        raw = OPTIMIZER(objective, first, layout.low, layout.high)
    return Fit(evidence, start._replace(raw=raw.tolist()))


def _best_bend(fit: Fit, *, every: bool) -> float:
    """The best of `every` bend, or else of the fit's own and the two beside it.

    With the correlations held, the best level and scale have closed forms, so a bend costs one product.
    """
    evidence, root = fit.evidence, to_numpy(fit.posterior.latent.root)
    own = evidence.bends.index(fit.choice.bend)
    bends = evidence.bends if every else evidence.bends[max(own - 1, 0) : own + 2]
    values = evidence.values[evidence.rows]
    whitened = np.array([evidence.warp(bend).forward(values) for bend in bends]) @ root
    level = root.sum(axis=0)
    whitened -= np.outer(whitened @ level / (level @ level), level)
    misfit = 0.5 * (len(values) - 1) * np.log(np.vecdot(whitened, whitened) + 1e-300)
    return bends[np.argmax([evidence.worth(bend) for bend in bends] - misfit)]


def _recalled(evidence: Evidence, memory: Any) -> Choice | None:
    """The last choice, unless the space, the data or the release has changed so that it cannot apply."""
    if not isinstance(memory, Mapping) or not memory.keys() >= {*Choice._fields, "learnt", "compared"}:
        return None
    choice = Choice(*(memory[name] for name in Choice._fields))
    if choice.form not in evidence.inputs.forms or choice.bend not in evidence.bends:
        return None
    return choice if len(memory["raw"]) == len(layout_of(choice.form, evidence.inputs).start) else None


def _surprised(fit: Fit, fresh: int) -> bool:
    errors, stds = fit.misses
    return bool((np.abs(errors) > SURPRISE * stds)[len(errors) - fresh :].any())
