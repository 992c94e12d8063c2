import math
import pickle
from itertools import permutations

import numpy as np
import optuna
import pytest
from optuna.study import StudyDirection
from optuna.trial import TrialState, create_trial

from nextbest import InvalidInput
from nextbest.integrations.optuna import NextbestSampler
from nextbest.integrations.optuna.mirror import excesses, final_values


def numbered(trials):
    for number, trial in enumerate(trials):
        trial.number = number
    return trials


def ran(*reports, final=None):
    """A trial that completed if it has a `final` value, and was otherwise pruned."""
    state = TrialState.PRUNED if final is None else TrialState.COMPLETE
    return create_trial(state=state, value=final, intermediate_values=dict(enumerate(reports)))


def losses(*trials):
    values = final_values(numbered(trials), StudyDirection.MINIMIZE)
    return [values.get(trial.number, [None])[0] for trial in trials]


@pytest.mark.parametrize(("direction", "sign"), [(StudyDirection.MINIMIZE, 1), (StudyDirection.MAXIMIZE, -1)])
def test_a_pruned_trial_never_outranks_one_that_beat_it_however_the_curves_cross(direction, sign):
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(60, 5)).cumsum(axis=1).tolist()
    ends = rng.integers(1, 6, size=60)
    trials = numbered(
        [
            ran(*curve[:end], final=curve[4] + 50 * sign if end == 5 else None)
            for curve, end in zip(curves, ends, strict=True)
        ]
    )
    values = final_values(trials, direction)
    compared = 0
    for pruned, other in permutations([trials[number] for number in values], 2):
        step = pruned.last_step
        lead = sign * (pruned.intermediate_values[step] - other.intermediate_values.get(step, math.nan))
        if pruned.state == TrialState.PRUNED and lead > 0:
            assert sign * values[other.number][0] <= sign * values[pruned.number][0]
            compared += 1
    assert compared > 300


@pytest.mark.parametrize(("scale", "shift"), [(0.1, 0), (1, 0), (3, 20), (1, -20)])
def test_reports_on_any_scale_give_back_the_final_values(scale, shift):
    trials = [ran(scale * final + shift, final=final if final in (1, 4) else None) for final in (1, 4, 2, 9)]
    assert losses(*trials) == pytest.approx([1, 4, 2, 9])


@pytest.mark.parametrize(
    "reports", [(), (math.nan,), (3, math.nan), (math.inf,), (-math.inf,), (0,), (3, 3, 3)]
)
def test_a_pruned_trial_with_no_usable_report_or_none_ahead_of_it_has_no_value(reports):
    assert losses(ran(1, 1, final=5), ran(*reports)) == [5, None]


def test_a_trial_that_recovered_from_nan_is_not_compared_at_that_step():
    assert losses(ran(math.nan, final=0), ran(1, final=10), ran(2, final=20), ran(3)) == [0, 10, 20, 30]


def test_a_pruned_trial_that_ties_gets_the_same_value():
    assert losses(ran(1), ran(1, final=5)) == [5, 5]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([-math.inf, -1, 3, math.inf, math.nan], {0: -3, 1: -1, 2: 3, 3: 3, 4: 3}),
        ([-math.inf, 0, math.inf], {0: -1, 1: 0, 2: 1}),
        ([None, 2, None], {1: 2, 2: -2}),
    ],
)
def test_constraints_become_finite_and_keep_their_side(given, expected):
    attributes = [{} if value is None else {"constraints": [value]} for value in given]
    trials = numbered([create_trial(value=0, system_attrs=each) for each in attributes])
    assert excesses(trials, "0") == expected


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
