"""The default model of one number: `gp.default_model`, set up for a study's inputs and sources."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from nextbest.acquisition.belief import is_noisy
from nextbest.acquisition.outcome import Outcome
from nextbest.gp.averaged import HUGE, Averaged, default_model
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.kernels.response import ResponseSurface
from nextbest.gp.kernels.sources import MultiSource
from nextbest.gp.likelihoods import NormalNoise
from nextbest.gp.mixture import AveragedPosterior
from nextbest.gp.noise import Robust
from nextbest.gp.observations import Derivatives
from nextbest.gp.parts import Fixed, from_prior
from nextbest.gp.priors import USUAL, usual_prior
from nextbest.gp.sampling import WarmStart
from nextbest.gp.warps import OutputWarp, ProbitLink
from nextbest.history.state import State
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count
from nextbest.surrogates.base import Dataset, Model
from nextbest.surrogates.campaigns import Related
from nextbest.surrogates.datasets import STAND_IN, repeat_exactly
from nextbest.surrogates.dome import Dome
from nextbest.surrogates.estimators import linked
from nextbest.surrogates.refitting import Hyperparameters
from nextbest.surrogates.transforms import Chain, Frame, WithSources

# The samples take a step or two once this share of the results is new.
NEW_SHARE = 0.04
# The slope of the probit's inverse near a chance of one half, over which a stand-in's readings spread.
PROBIT_SLOPE = 4.0
# A held category is a task if it has at most this many choices, since each has hyperparameters of its own.
MOST_TASKS = 12
# Sums and volumes need an outcome's own scale, so its warp only standardises it.
NO_CURVATURE = Fixed(0.0)


@dataclass(frozen=True)
class Automatic(Model):
    """A Gaussian process averaged over its hyperparameters, for every kind of evidence.

    It has `members` hyperparameter samples, a power of 2, up to `narrow_from` results. Beyond that the
    hyperparameters are better known, and the samples are halved each time that the results grow by half.
    `device` names a PyTorch device for the posterior. With a `spread` of 1, the samples differ as much as the
    results allow, which gives the truest ranges. Closer ones search better.

    A `kernel` or a `likelihood` replaces that part of `gp.default_model`. The kernel sees the setting, in
    inputs from −½ to ½, and the results are standardised.
    """

    members: int = 4
    narrow_from: int = 40
    device: str | None = None
    spread: float = 0.6
    kernel: Kernel | None = field(default=None, kw_only=True)
    likelihood: Any = field(default=None, kw_only=True)
    _dome: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if checked_count("members", self.members, most=32).bit_count() != 1:
            raise InvalidInput(f"members must be a power of 2, not {self.members}.")
        checked_count("narrow_from", self.narrow_from)
        # Building the model checks the other fields.
        replace(default_model(None, self.kernel, self.likelihood), spread=self.spread)

    def thorough(self) -> Self:
        """For advice, which is asked for less often than suggestions and must be the better calibrated."""
        return replace(self, members=16, narrow_from=110, spread=1.0)

    def _of_failures(self) -> Self:
        """For where trials fail, which is mostly towards the bounds. Few samples can draw that boundary."""
        return replace(self, members=max(self.members // 4, 1), _dome=True)

    def fit(self, data: Dataset, warm: State | None) -> tuple[Outcome, State | None]:
        related = Related.of(data.forecasts, data.points, data.sign * data.values) if data.forecasts else None
        transform = _transform(data, related)
        setting, derivatives = transform.setting, _unit_derivatives(data, transform)
        x = transform.at(data.points, data.sources, list(data.labels.values()))
        readings = len(x) + (len(derivatives.rows) if derivatives else 0)
        as_signs = data.binary and isinstance(self.likelihood, NormalNoise | None)
        model = self._model(data, transform, readings, as_signs)

        y, noise, censoring = np.clip(data.values, -HUGE, HUGE), data.noise, data.censoring
        if as_signs:
            is_number = data.sources.get(STAND_IN, 0 * y) > 0
            y, censoring = is_number * PROBIT_SLOPE * (y - 0.5), np.where(is_number, censoring, 2 * y - 1)
            noise = np.nan * y
        elif np.isnan(noise).all() and repeat_exactly(x, y):
            # Where fine detail looks like noise, a fit may never find this mode by itself.
            noise = np.zeros(len(y))
        bounds = np.where(np.arange(x.shape[1])[:, None] < len(setting.groups), [-0.5, 0.5], [0.0, 1.0])
        last, trials = Hyperparameters.of(warm), int(data.ids.max()) + 1
        start = _warm_start(last, trials, NEW_SHARE * len(x)) if last else None
        posterior = model.fit(
            x,
            y,
            noise,
            start=start,
            censoring=censoring,
            gradients=derivatives,
            bounds=bounds,
            seed=data.seed,
        )

        outliers = tuple(data.ids[posterior.outliers].tolist())
        noisy = as_signs or is_noisy(posterior.noise_variance, 1.0) or posterior.has_good_limits
        outcome = Outcome(posterior, transform, noisy=noisy, indirect=not data.is_direct, outliers=outliers)
        outcome = replace(outcome, warp=ProbitLink()) if as_signs else linked(outcome, data.limits)
        return outcome, _next_start(posterior, last, start, trials, outliers)

    def _model(self, data: Dataset, transform: WithSources, readings: int, as_signs: bool) -> Averaged:
        """A model of a neighbourhood only has to point the way, so it has just one sample."""
        halvings = max(math.ceil(math.log(readings / self.narrow_from, 1.5)), 0)
        samples, setting = 1 if data.frame else max(self.members >> halvings, 1), transform.setting
        columns = _Columns(
            tuple(setting.groups.tolist()),
            tuple(setting.numeric.tolist()),
            setting.priors,
            transform.sources,
            tuple(data.labels),
            data.gradients is not None,
        )
        warp = (
            None if as_signs else OutputWarp(None if data.warpable else NO_CURVATURE, data.sign, data.limits)
        )
        # A user's parts may hold arrays, which a cache cannot take for keys.
        is_ours = self.kernel is None and self.likelihood is None
        return (_configured if is_ours else _configured.__wrapped__)(self, samples, columns, warp)


def _transform(data: Dataset, related: Related | None) -> WithSources:
    """For the sources in `data`, with any inputs from `related` campaigns after those of the setting."""
    space, tasks, fidelities = data.space, {}, {}
    # Within a neighbourhood, the task and the fidelity never vary.
    for column, (name, parameter) in enumerate(space.parameters.items() if data.frame is None else ()):
        if name in space.full_fidelity:
            fidelities[name] = column, space.encode([space.full_fidelity])[0, column]
        elif name in data.context and not parameter.is_ordered and len(parameter.options) <= MOST_TASKS:
            tasks[name] = column, len(parameter.options)
    names = (*tasks, *fidelities) if len(tasks) + len(fidelities) < space.dimension else ()
    frame = data.frame or Frame.centred(space.features, space.names, names)
    setting = Chain((frame, related)) if related else frame
    sources = tuple(tasks.values()), tuple(fidelities.values()), tuple(data.sources)
    return WithSources(frame, setting, *sources, len(data.labels))


class _Columns(NamedTuple):
    """The inputs of the setting, as in `Inputs`, and the number of `sources` and the `labels` after them."""

    groups: tuple[int, ...]
    numeric: tuple[bool, ...]
    priors: tuple[str, ...]
    sources: int
    labels: tuple[str, ...]
    has_derivatives: bool


@lru_cache(maxsize=32)
def _configured(automatic: Automatic, samples: int, columns: _Columns, warp: OutputWarp | None) -> Averaged:
    """Without a `warp`, the readings are signs, which show only the function's size beside a noise of 1."""
    groups, numeric, priors, sources, labels, has_derivatives = columns
    model = default_model(None, automatic.kernel, automatic.likelihood).model
    kernel, likelihood = model.kernel, model.likelihood
    if isinstance(kernel, ResponseSurface):
        weights = [weight for each in priors if (weight := each.replace("relevance", "weight")) in USUAL]
        defaults: dict[str, Any] = {
            "relevance": from_prior(usual_prior(priors)),
            "weights": from_prior(usual_prior(weights)),
        }
        if not warp:
            defaults |= {name: from_prior(usual_prior(f"latent_{name}")) for name in ("scale", "bowl")}
        # Short-range detail is so steep that even a trace of it would explain away any told derivative.
        defaults |= {"rough": Fixed(0.0)} if has_derivatives else {}
        unset = {name: each for name, each in defaults.items() if getattr(kernel, name) is None}
        kernel = replace(kernel, **unset, groups=groups, numeric=numeric)
    if automatic._dome:
        model = replace(model, mean=Dome(np.pad(numeric, (0, sources + len(labels)))))
    if not warp:
        likelihood = Robust(noise=Fixed(1.0), told_level=Fixed(1.0), told_trust=Fixed(1.0), outliers=0)
    if isinstance(likelihood, Robust):
        likelihood = replace(likelihood, sources=sources, labels=len(labels))
    if sources or labels:
        kernel = MultiSource(kernel, sources, len(labels), offsets=from_prior(usual_prior(labels)))
    model = replace(model, kernel=kernel, likelihood=likelihood, device=automatic.device)
    return Averaged(model, samples, automatic.spread, warp)


def _unit_derivatives(data: Dataset, transform: WithSources) -> Derivatives | None:
    """Along directions of length 1, which a neighbourhood's transform may have stretched."""
    if not (found := data.derivatives(transform)):
        return None
    lengths = np.linalg.norm(found.directions, axis=1)
    return Derivatives(found.rows, found.directions / lengths[:, None], found.slopes / lengths)


def _warm_start(last: Hyperparameters, trials: int, awaited: float) -> WarmStart | None:
    """Each new result may cost the log posterior a nat without being a surprise."""
    if np.ndim(last.values) != 2:
        return None
    new = last.new_trials(trials)
    restart_below = np.inf if last.must_restart(trials) else last.checks[0] - new
    return WarmStart(last.values, min(new, 2) if new >= awaited else 0, restart_below)


def _next_start(
    posterior: AveragedPosterior,
    last: Hyperparameters | None,
    start: WarmStart | None,
    trials: int,
    outliers: tuple[int, ...],
) -> Hyperparameters:
    z, _, restart_below = posterior.warm_start
    updated = restarted = trials * posterior.restarted
    if last and start and not posterior.restarted:
        updated, restarted = trials if start.steps else last.updated, last.restarted
    return Hyperparameters(z.round(3), updated, restarted, (restart_below,), outliers)
