import optuna
import pytest

from nextbest import InvalidInput
from nextbest.integrations.optuna import NextbestPruner, NextbestSampler


def objective(trial):
    x = trial.suggest_float("x", 0, 1)
    for epoch in range(20):
        trial.report(loss := (x - 0.3) ** 2 + 1 / (epoch + 1), epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


def test_pruned_trials_lead_the_sampler_to_the_optimum():
    study = optuna.create_study(sampler=NextbestSampler(seed=0), pruner=NextbestPruner(20))
    study.optimize(objective, n_trials=11)
    assert sum(len(trial.intermediate_values) for trial in study.trials) <= 4 * 20
    assert study.best_params["x"] == pytest.approx(0.3, abs=0.05)


def test_it_needs_our_sampler():
    with pytest.raises(InvalidInput, match="NextbestSampler"):
        optuna.create_study(pruner=NextbestPruner(20)).optimize(objective, n_trials=1)
