"""Optuna's pruner interface."""

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from nextbest import InvalidInput, Minimize, Real, Study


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
