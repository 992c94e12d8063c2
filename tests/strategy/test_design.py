from collections import Counter

import numpy as np
import pandas as pd
import pytest

from nextbest import Categorical, Maximize, Mixture, Real, Space, Study


def study_of(parameters, *constraints, **options):
    return Study(Space(parameters, constraints, **options), Maximize("y"), seed=0)


def test_a_first_batch_is_a_hypercube_of_its_own_size():
    batch = study_of({name: Real(0, 24) for name in "abcd"}).ask(24)
    for name in "abcd":
        assert sorted(int(trial.params[name]) for trial in batch) == list(range(24))


@pytest.mark.parametrize("guess", [{}, {"guess": 3}])
def test_a_first_plate_has_every_pair_of_ligand_and_base(guess):
    space = {"ligand": Categorical(range(12), **guess), "base": Categorical(range(4)), "t": Real(0, 1)}
    pairs = Counter((trial.params["ligand"], trial.params["base"]) for trial in study_of(space).ask(96))
    assert len(pairs) == 48
    assert max(pairs.values()) <= 2 + len(guess)


def test_shared_batches_visit_every_choice_that_is_allowed():
    study = study_of({"solvent": Categorical(list("ABCDE")), "t": Real(0, 1)}, "solvent != 'E'")
    for worth in (100, 0, 0, 0):
        for trial in study.ask(5, shared="solvent"):
            study.tell(trial, worth + trial.params["t"])
    assert Counter(trial.params["solvent"] for trial in study.trials) == dict.fromkeys("ABCD", 5)
    assert study.ask(2, shared="solvent")[0].params["solvent"] == study.trials[0].params["solvent"]


def test_the_guess_is_tried_first_and_once():
    study = study_of({"rate": Real(1e-5, 1, log=True, guess=1e-3), "other": Real(0, 10)})
    first, *rest = [*study.ask(3), study.ask()]
    assert first.params == {"rate": 1e-3, "other": pytest.approx(5, abs=0.2)}
    assert [trial.reason for trial in (first, *rest)] == ["your guess", *["first design"] * 3]


def test_a_guess_yields_to_the_context_and_leaves_out_what_is_inactive():
    space = {
        "method": Categorical(["adam", "sgd"], guess="adam"),
        "momentum": Real(0, 1, guess=0.9, when="method == 'sgd'"),
    }
    assert study_of(space).ask().params == {"method": "adam"}
    assert study_of(space).ask(fixed={"method": "sgd"}).params == {"method": "sgd", "momentum": 0.9}


def test_a_guess_is_completed_and_repaired_to_meet_the_constraints():
    parts = {"a": Real(0, 1, guess=0.7), "b": Real(0, 1), "c": Real(0, 1)}
    params = study_of(parts, Mixture(list(parts))).ask().params
    assert (params["a"], sum(params.values())) == (0.7, pytest.approx(1))
    both = {"a": Real(0, 1, guess=0.8), "b": Real(0, 1, guess=0.6)}
    first, second = study_of(both, "a + b <= 1").ask(2)
    assert np.allclose(list(first.params.values()), [0.6, 0.4], atol=0.02)
    assert second.reason == "first design"
    table = pd.DataFrame({"a": [0, 0.7, 1], "b": [0, 0.5, 0]})
    assert study_of(both, candidates=table).ask().params == {"a": 0.7, "b": 0.5}


def test_pending_trials_count_towards_the_first_design():
    study = study_of({"a": Real(0, 1)})
    for trial in study.ask(5)[:3]:
        study.tell(trial, trial.params["a"])
    assert study.ask().reason != "first design"
