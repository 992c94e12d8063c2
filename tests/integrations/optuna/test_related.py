"""Earlier Optuna studies as related campaigns."""

import pickle

import optuna
import pytest

from nextbest import InvalidInput
from nextbest.integrations.optuna import NextbestSampler


def loss(trial, kinds=("p", "q", "r")):
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    return (x - 0.8) ** 2 + (y - 0.2) ** 2 + (trial.suggest_categorical("kind", kinds) != "q")


def searched(function, sampler, count, **options):
    study = optuna.create_study(sampler=sampler, **options)
    study.optimize(function, n_trials=count)
    return study


def test_the_first_trial_after_the_space_is_known_follows_the_earlier_study():
    random = optuna.samplers.RandomSampler(0)
    old = searched(lambda trial: -loss(trial, ("z", "p", "q")), random, 50, direction="maximize")
    sampler = pickle.loads(pickle.dumps(NextbestSampler(seed=0, learn_from=[old])))
    assert searched(loss, sampler, 2).trials[1].value < 0.15


def test_an_earlier_study_of_no_use_is_named(caplog):
    old = searched(lambda trial: trial.suggest_float("w", 0, 1), None, 3, study_name="other")
    searched(loss, NextbestSampler(seed=0, learn_from=old), 2)
    assert "Nothing is learnt from the study 'other'" in caplog.text
    with pytest.raises(InvalidInput, match="takes an Optuna study"):
        NextbestSampler(learn_from="other")
