import optuna
import pytest
from optuna.distributions import FloatDistribution

from nextbest.integrations.optuna.outline import Outline


def nested(trial):
    trial.suggest_float("rate", 0, 1)
    if trial.suggest_categorical("optimizer", ["adam", "sgd", "rms"]) != "adam":
        if trial.suggest_categorical("momentum", [False, True]):
            trial.suggest_float("beta", 0, 1)
        trial.suggest_float("decay", 0, 1)
    return 0


def layers(trial):
    for layer in range(trial.suggest_int("layers", 1, 3)):
        trial.suggest_int(f"units {layer}", 4, 64, log=True)
    return 0


def threshold(trial):
    return trial.suggest_float("warm-up", 0, 1) if trial.suggest_int("size", -4, 4) < -1 else 0


def trials_of(objective, count, seed=0):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    study.optimize(objective, n_trials=count)
    return study.trials


@pytest.mark.parametrize("objective", [nested, layers, threshold])
def test_it_foresees_which_parameters_new_trials_use(objective):
    outline = Outline.of(trials_of(objective, 30))
    space = outline.space()
    for trial in trials_of(objective, 30, seed=1):
        assert outline.explains(trial)
        assert outline.outward(space.check(outline.inward(trial.params, trial.number))) == trial.params


def test_a_trial_that_breaks_the_pattern_is_not_explained():
    outline = Outline.of([trial for trial in trials_of(layers, 20) if trial.params["layers"] == 2])
    assert all(outline.explains(trial) == (trial.params["layers"] == 2) for trial in trials_of(layers, 20))


def test_a_range_spans_its_last_three_uses():
    ranges = [(0, 100), (2, 5), (1, 4), (3, 6)]
    trials = trials_of(lambda trial: trial.suggest_float("x", *ranges[trial.number]), 4)
    assert Outline.of(trials).distributions == {"x": FloatDistribution(1, 6)}


def test_a_range_beyond_floating_point_is_left_out():
    trials = trials_of(lambda trial: trial.suggest_int("seed", 0, 2**62) * trial.suggest_float("x", 0, 1), 2)
    outline = Outline.of(trials)
    assert (list(outline.distributions), outline.left_out) == (["x"], {"seed"})
