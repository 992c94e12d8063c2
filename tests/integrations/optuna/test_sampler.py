import math
import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState

from nextbest import InvalidInput, RandomSearch
from nextbest.integrations.optuna import NextbestPruner, NextbestSampler

UNIT = {"x": FloatDistribution(0, 1), "y": FloatDistribution(0, 1)}


def bowl(trial):
    return (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + (trial.suggest_float("y", 0, 1) - 0.6) ** 2


def optimised(objective, trials, *, directions=("minimize",), pruner=None, catch=(), **options):
    sampler = NextbestSampler(seed=0, **options)
    study = optuna.create_study(directions=directions, sampler=sampler, pruner=pruner, study_name="test")
    study.optimize(objective, n_trials=trials, catch=catch)
    return study


class Watcher:
    """A strategy that draws at random, and keeps the requests that the sampler's study makes."""

    def __init__(self):
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        request.memory["asks"] = request.memory.get("asks", 0) + 1
        return RandomSearch()(request)

    @property
    def trials(self):
        return self.requests[-1].history.trials


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_the_optimum_of_every_kind_of_parameter(direction, sign):
    def objective(trial):
        rate = trial.suggest_float("learning `rate`", 1e-5, 1, log=True)
        depth = trial.suggest_int("depth", 2, 20, step=2)
        dropout = trial.suggest_float("dropout", 0, 0.5, step=0.1)
        kind = trial.suggest_categorical("kind", [None, "b", 2.5])
        trial.suggest_int("single", 3, 3)
        loss = (math.log10(rate) + 3) ** 2 + (depth - 8) ** 2 / 16 + 10 * (dropout - 0.2) ** 2
        return sign * (loss + (kind is not None))

    study = optimised(objective, 35, directions=[direction])
    assert abs(study.best_value) < 0.15


def test_one_study_lives_through_all_trials_and_changes_of_range():
    watcher = Watcher()
    study = optimised(lambda trial: trial.suggest_float("x", 0, 10), 5, strategy=watcher)
    study.optimize(lambda trial: trial.suggest_float("x", 20, 30), n_trials=6)
    assert watcher.requests[-1].memory["asks"] == 10
    told = [trial.outcomes["value0"] for trial in watcher.trials if trial.state == "done"]
    assert told == [trial.value for trial in study.trials[:-1]]
    (parameter,) = watcher.requests[-1].history.space.parameters.values()
    assert (parameter.low, parameter.high) == (20, 30)


def test_conditional_parameters_are_optimised():
    def objective(trial):
        if trial.suggest_categorical("model", ["tree", "net"]) == "tree":
            return 0.2 + (trial.suggest_float("cut", 0, 1) - 0.5) ** 2
        return (trial.suggest_float("a", 0, 1) - 0.3) ** 2 + (trial.suggest_float("b", 0, 1) - 0.6) ** 2

    assert optimised(objective, 30).best_value < 1e-3


def test_an_edited_objective_keeps_its_earlier_trials_and_models_its_new_parameter():
    def earlier(trial):
        return (trial.suggest_float("x", 0, 1) - 0.3) ** 2 + 0.1 * trial.suggest_float("dropped", 1, 2)

    watcher = Watcher()
    optimised(earlier, 8, strategy=watcher).optimize(bowl, n_trials=8)
    assert sum(trial.state == "done" for trial in watcher.trials) == 15

    study = optimised(earlier, 8)
    study.optimize(bowl, n_trials=16)
    assert study.best_value < 2e-4


def test_a_parameter_without_a_pattern_is_reported_once(caplog):
    def objective(trial):
        return trial.suggest_int("n", 0, 1) + (trial.suggest_float("odd", 0, 1) if trial.number % 3 else 0)

    optimised(objective, 20, strategy=RandomSearch(), repeats=True)
    assert caplog.text.count("'odd' is left to RandomSampler") == 1


def test_several_objectives_reach_the_front():
    def objectives(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + 4 * (y - 0.5) ** 2, x - 4 * (y - 0.5) ** 2

    study = optimised(objectives, 20, directions=["minimize", "maximize"])
    assert np.median([abs(trial.params["y"] - 0.5) for trial in study.trials[10:]]) < 0.08


@pytest.mark.filterwarnings("ignore:`constraints_func` has been deprecated")
@pytest.mark.parametrize("through_the_sampler", [False, True])
def test_constraints_are_met(through_the_sampler):
    def excess(trial):
        return 0.5 - trial.params["x"]

    def objective(trial):
        value = bowl(trial)
        if not through_the_sampler:
            trial.set_constraint("x >= 0.5", excess(trial))
        return value

    options = {"constraints_func": lambda trial: [excess(trial)]} if through_the_sampler else {}
    best = optimised(objective, 20, **options).best_trial
    assert best.params["x"] >= 0.5
    assert best.value == pytest.approx(0.04, abs=0.01)


@pytest.mark.parametrize(("met", "violated"), [(-math.inf, 1), (-math.inf, math.inf), (None, 1)])
def test_the_study_agrees_with_optuna_on_which_trials_are_feasible(met, violated):
    def objective(trial):
        if (excess := met if trial.number % 2 else violated) is not None:
            trial.set_constraint("limit", excess)
        return bowl(trial)

    watcher = Watcher()
    study = optimised(objective, 7, strategy=watcher)
    assert [trial.outcomes["value0"] for trial in watcher.trials] == [each.value for each in study.trials[:6]]
    assert [np.sign(trial.outcomes["excess0"]) for trial in watcher.trials] == 3 * [1, -1]


def test_each_ending_is_passed_on():
    def objective(trial):
        if trial.number == 1:
            raise RuntimeError("before any parameter")
        bowl(trial)
        if trial.number == 2:
            raise RuntimeError
        if trial.number in (0, 3):
            trial.report(1.0 + 2 * trial.number, step=0)
        if trial.number in (3, 4):
            raise optuna.TrialPruned
        return math.inf if trial.number == 5 else 1.0

    watcher = Watcher()
    optimised(objective, 7, catch=RuntimeError, strategy=watcher)
    endings = [trial.outcomes.get("value0", trial.state) for trial in watcher.trials]
    assert endings == [1.0, "failed", 7.0, "failed", "failed"]


def test_a_pruned_trial_is_valued_again_as_others_finish():
    watcher = Watcher()
    study = optimised(bowl, 1, strategy=watcher)

    def after(report, final=None):
        trial = study.ask(UNIT)
        trial.report(report, step=0)
        study.tell(trial, final, TrialState.PRUNED if final is None else TrialState.COMPLETE)
        study.ask(UNIT)
        return watcher.trials[1].outcomes.get("value0", watcher.trials[1].state)

    assert after(2) == "failed"
    assert after(1, final=10) > 10
    assert after(3, final=30) == 20
    assert after(0, final=50) >= 50


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_reports_that_flatter_a_pruned_trial_do_not_mislead(direction, sign):
    def objective(trial):
        cost = sign * (1 + bowl(trial))
        for step in range(1, 5):
            trial.report(cost * step / 4, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return cost

    study = optimised(objective, 20, directions=[direction], n_startup_trials=10)
    assert study.get_trials(states=[TrialState.PRUNED])
    assert sign * study.best_value < 1.001


def test_hyperband_hides_no_trial():
    def objective(trial):
        trial.report(value := bowl(trial), step=0)
        trial.should_prune()
        return value

    watcher = Watcher()
    optimised(objective, 12, pruner=optuna.pruners.HyperbandPruner(max_resource=27), strategy=watcher)
    assert [trial.state for trial in watcher.trials] == 11 * ["done"]


def test_running_trials_are_kept_apart_even_across_samplers():
    shared = {"storage": optuna.storages.InMemoryStorage(), "study_name": "shared", "load_if_exists": True}
    workers = [optuna.create_study(sampler=NextbestSampler(seed=0), **shared) for _ in range(2)]
    workers[0].optimize(bowl, n_trials=6)
    running = [worker.ask(UNIT) for worker in 2 * workers]
    points = np.array([list(trial.params.values()) for trial in running])
    assert np.linalg.norm(points[:, None] - points, axis=-1)[np.triu_indices(4, 1)].min() > 1e-3


def test_a_trial_that_ends_late_is_told():
    watcher = Watcher()
    study = optimised(bowl, 2, strategy=watcher)
    slow = study.ask(UNIT)
    study.optimize(bowl, n_trials=2)
    assert watcher.trials[2].state == "pending"
    study.tell(slow, 9.0)
    study.ask(UNIT)
    assert watcher.trials[2].outcomes["value0"] == 9.0


def test_threads():
    study = optuna.create_study(sampler=NextbestSampler(seed=0))
    study.optimize(bowl, n_trials=24, n_jobs=3)
    assert (
        len({tuple(trial.params.values()) for trial in study.get_trials(states=[TrialState.COMPLETE])}) == 24
    )
    assert study.best_value < 0.01


def test_the_rest_of_an_enqueued_trial_is_chosen_to_suit_it():
    def valley(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return (x - y) ** 2 + 0.1 * x

    study = optimised(valley, 14, n_startup_trials=12)
    study.enqueue_trial({"y": 0.8})
    study.optimize(valley, n_trials=1)
    assert study.trials[-1].params == {"x": pytest.approx(0.75, abs=0.15), "y": 0.8}


def test_a_finite_space_is_covered_before_anything_repeats():
    study = optimised(lambda trial: trial.suggest_int("a", 0, 2) * trial.suggest_int("b", 0, 2), 11)
    assert len({tuple(trial.params.values()) for trial in study.trials[:9]}) == 9


def test_a_finished_trial_can_be_sampled_for_without_losing_its_result():
    watcher = Watcher()
    study = optimised(bowl, 3, strategy=watcher, repeats=True)
    assert study.sampler.sample_relative(study, study.trials[1], UNIT).keys() == UNIT.keys()
    study.optimize(bowl, n_trials=1)
    told = [trial.outcomes["value0"] for trial in watcher.trials if trial.state == "done"]
    assert told == [trial.value for trial in study.trials[:3]]


def test_a_pickled_study_goes_on_identically():
    study = optimised(bowl, 7)
    copy = pickle.loads(pickle.dumps(study))
    assert copy.ask(UNIT).params == study.ask(UNIT).params


def test_a_sampler_forgets_one_study_for_the_next():
    watcher = Watcher()
    sampler = optimised(bowl, 6, strategy=watcher).sampler
    optuna.create_study(sampler=sampler, study_name="test").optimize(bowl, n_trials=2)
    assert len(watcher.trials) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [({"aquisition": None}, "Did you mean 'acquisition'"), ({"acquisition": "ei"}, "such as EI")],
)
def test_a_wrong_option_is_refused_at_once(options, message):
    with pytest.raises(InvalidInput, match=message):
        NextbestSampler(**options)


@pytest.mark.parametrize("extra", ["optuna", "sklearn"])
def test_a_missing_extra_says_how_to_install_it(extra):
    script = f"import sys; sys.modules['{extra}'] = None; import nextbest.integrations.{extra}"
    answer = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"[{extra}]" in answer.stderr.splitlines()[-1]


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


def learning_curve(trial):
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
    study.optimize(learning_curve, n_trials=15)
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
