"""Optuna's sampler and pruner interfaces."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from nextbest import InvalidInput, Minimize, Real, Study
from nextbest.integrations.optuna.mirror import Mirror, Related
from nextbest.support.errors import did_you_mean

logger = logging.getLogger(__name__)

STUDY_OPTIONS = ("model", "acquisition", "initial", "search", "strategy", "repeats", "device")


class NextbestSampler(BaseSampler):
    """Suggests an Optuna study's trials with nextbest: `optuna.create_study(sampler=NextbestSampler())`.

    `n_startup_trials` is the size of the first design. `independent_sampler`, by default a random one,
    chooses a parameter until a completed trial has shown it. Constraints come from `trial.set_constraint`
    or from `constraints_func`, and hold at 0 or below. `learn_from` are related Optuna studies,
    as for `Study.learn_from`. `options` are these keywords of `Study`: `model`,
    `acquisition`, `initial`, `search`, `strategy`, `repeats` and `device`.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        n_startup_trials: int | None = None,
        independent_sampler: BaseSampler | None = None,
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
        learn_from: optuna.Study | Sequence[optuna.Study] = (),
        **options: Any,
    ) -> None:
        for name in options.keys() - STUDY_OPTIONS:
            raise InvalidInput(f"NextbestSampler has no option {name!r}. {did_you_mean(name, STUDY_OPTIONS)}")
        self._options = {"seed": seed, "initial": n_startup_trials, **options}
        # A wrong option is refused now, not from inside the user's objective.
        Study({"x": Real(0, 1)}, Minimize("y"), **self._options)
        related = learn_from if isinstance(learn_from, list | tuple) else [learn_from]
        self._related = [Related.of(each) for each in related]
        self._independent = independent_sampler or RandomSampler(seed)
        # Optuna gives a sampler no public way to store constraints, except through one of its own.
        self._recorder = TPESampler(constraints_func=constraints_func) if constraints_func else None
        self._followed: tuple[object, Mirror] | None = None
        # A NextbestPruner inside another pruner is known only once it is called.
        self._steps: int | None = None
        self._reported: set[str] = set()
        self._lock = threading.Lock()

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        with self._lock:
            outline = self._mirror_of(study).outline
            for name in sorted(outline.left_out - self._reported):
                logger.warning(
                    "%r is left to %s: no single parameter decides which trials use it, or its range is "
                    "too wide for floating point.",
                    name,
                    self._independent,
                )
            self._reported |= outline.left_out
        return dict(outline.distributions)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            params = self._mirror_of(study).suggest(trial, search_space)
        if params is None:  # Optuna needs a trial even when every point has been tried
            return {
                name: self.sample_independent(study, trial, name, distribution)
                for name, distribution in search_space.items()
            }
        return {name: value for name, value in params.items() if name in search_space}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        self._independent.before_trial(study, trial)

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if self._recorder:
            self._recorder.after_trial(study, trial, state, values)
        self._independent.after_trial(study, trial, state, values)

    def reseed_rng(self) -> None:
        self._independent.reseed_rng()

    def has_stopped(self, study: optuna.Study, trial: FrozenTrial, steps: int) -> bool:
        """Whether the reports of a running `trial`, which has `steps` in all, show that it is hopeless."""
        with self._lock:
            self._steps = steps
            return self._mirror_of(study).has_stopped(trial.number)

    def _mirror_of(self, study: optuna.Study) -> Mirror:
        # Hyperband hands samplers a subclass that shows one bracket; the model should see every trial.
        trials = optuna.Study.get_trials(study, deepcopy=False)
        steps = study.pruner.steps if isinstance(study.pruner, NextbestPruner) else self._steps
        # Names alone do not tell studies in memory apart.
        identity = study.study_name, trials[0].datetime_start, steps
        if self._followed is None or self._followed[0] != identity:
            self._followed = (
                identity,
                Mirror(study.directions, {**self._options, "steps": steps}, self._related),
            )
        mirror = self._followed[1]
        mirror.follow(trials)
        return mirror

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


class NextbestPruner(BasePruner):
    """Prunes by the model of a `NextbestSampler`, which then learns from the curves of pruned trials.

    A trial that runs to its end reports `steps` times, under any step numbers. An enqueued trial is
    never pruned.
    """

    def __init__(self, steps: int) -> None:
        self.steps = Study({"x": Real(0, 1)}, Minimize("y"), steps=steps).goal.steps

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if (has_stopped := getattr(study.sampler, "has_stopped", None)) is None:
            raise InvalidInput("NextbestPruner needs the study to have sampler=NextbestSampler().")
        is_enqueued = "fixed_params" in trial.system_attrs
        return bool(has_stopped(study, trial, self.steps)) and not is_enqueued
