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
    assert study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert study.best_params["x"] == pytest.approx(0.3, abs=0.05)


def test_it_needs_our_sampler():
    with pytest.raises(InvalidInput, match="NextbestSampler"):
        optuna.create_study(pruner=NextbestPruner(20)).optimize(objective, n_trials=1)


def bowl(trial):
    final = sum((trial.suggest_float(name, 0, 1) - 0.3) ** 2 for name in "abcdef")
    trial.set_user_attr("final", final)
    for epoch in range(20):
        trial.report(loss := final + 1 / (epoch + 1), epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


@pytest.mark.parametrize("seed", range(3))
def test_a_short_study_has_finished_its_best_trial(seed):
    study = optuna.create_study(sampler=NextbestSampler(seed=seed), pruner=NextbestPruner(20))
    study.optimize(bowl, n_trials=15)
    assert study.best_trial.user_attrs["final"] == min(each.user_attrs["final"] for each in study.trials)
    assert study.get_trials(states=[optuna.trial.TrialState.PRUNED])


@pytest.mark.filterwarnings("ignore:PatientPruner is experimental")
def test_it_prunes_from_inside_another_pruner():
    def stalling(trial):
        x = trial.suggest_float("x", 0, 1)
        for epoch in range(20):
            trial.report(loss := abs(x - 0.3) + epoch / 1000, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    pruner = optuna.pruners.PatientPruner(NextbestPruner(20), patience=5)
    study = optuna.create_study(sampler=NextbestSampler(seed=0), pruner=pruner)
    study.optimize(stalling, n_trials=15)
    lengths = [len(each.intermediate_values) for each in study.trials]
    assert 5 < min(lengths) < 20


def test_an_enqueued_trial_is_run_in_full():
    study = optuna.create_study(sampler=NextbestSampler(seed=0), pruner=NextbestPruner(20))
    study.optimize(objective, n_trials=7)
    study.enqueue_trial({"x": 1.0})
    study.optimize(objective, n_trials=2)
    assert (study.trials[7].params, study.trials[7].state.name) == ({"x": 1.0}, "COMPLETE")
