import numpy as np
import pytest

from nextbest import (
    Categorical,
    InvalidInput,
    Maximize,
    Minimize,
    Real,
    Study,
    TrustRegion,
    minimize,
    problems,
)
from nextbest.gp.conditioning import SPARSE_FROM

SQUARE = {"x": Real(0, 1), "z": Real(0, 1)}


def regret(problem, budget, seed, **options):
    return minimize(problem, problem.bounds, budget=budget, seed=seed, **options).fun - problem.optimum


def test_it_converges_down_a_narrow_rotated_valley():
    regrets = [regret(problems.ellipsoid(3).shifted(seed).rotated(seed), 60, seed) for seed in range(9)]
    assert np.median(regrets) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_a_converged_run_moves_on_to_another_peak(seed):
    def wells(p):
        x = np.array([p["x"], p["z"]])
        return -np.exp(-np.sum((x - 0.25) ** 2) / 0.05) - 1.5 * np.exp(-np.sum((x - 0.8) ** 2) / 0.01)

    study = Study(SQUARE, Minimize("y"), seed=seed)
    for x, z in 0.25 + 0.05 * np.random.default_rng(seed).standard_normal((15, 2)):
        study.tell({"x": x, "z": z}, wells({"x": x, "z": z}))
    assert study.run(wells, 90).best.outcomes["y"] < -1.45


def test_a_discounted_best_result_is_checked_and_believed_if_it_holds():
    def spiked(p):
        return p["x"] + p["z"] - 3 * np.exp(-((p["x"] - 0.6) ** 2 + (p["z"] - 0.6) ** 2) / 0.02**2)

    study = Study(SQUARE, Minimize("y"), seed=0)
    for x, z in [*np.ndindex(7, 7), (3.6, 3.6)]:
        study.tell(params := {"x": x / 6, "z": z / 6}, spiked(params))
    assert study.recommend().params["x"] < 0.1
    study.run(spiked, 62)
    assert any("repeat of trial 49" in trial.reason for trial in study.trials)
    assert study.recommend().params["x"] == pytest.approx(0.6, abs=0.02)


def test_a_large_study_turns_sparse_and_still_improves():
    study = Study(SQUARE, Minimize("y"), seed=0)
    rng = np.random.default_rng(0)
    for x, z in rng.random((SPARSE_FROM, 2)):
        study.tell({"x": x, "z": z}, (x - 0.3) ** 2 + np.sin(z - 0.6) ** 2 + 0.01 * rng.standard_normal())
    # Once a trial under way leaves nothing to hope for, later ones fill gaps.
    assert list(study.ask(3)[0].params.values()) == pytest.approx([0.3, 0.6], abs=0.1)
    assert list(study.recommend().params.values()) == pytest.approx([0.3, 0.6], abs=0.03)
    assert len(study._fitted.outcome("y").posterior.latent.support) < SPARSE_FROM / 2


@pytest.mark.parametrize("sign", [1, -1], ids=["alike", "opposed"])
def test_a_related_task_teaches_a_new_one(sign):
    def wave(x):
        return np.sin(11 * x) + x

    study = Study({"x": Real(0, 1), "task": Categorical(["old", "new"])}, Maximize("y"), seed=0)
    for x in np.linspace(0, 1, 25):
        study.tell({"x": x, "task": "old"}, wave(x))
    for x in (0.05, 0.3, 0.5, 0.6, 0.85):
        study.tell({"x": x, "task": "new"}, 0.5 + sign * 0.8 * wave(x))
    grid = np.linspace(0, 1, 1001)
    best = grid[(sign * wave(grid)).argmax()]
    assert study.recommend(fixed={"task": "new"}).params["x"] == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize("batch", [1, 4])
def test_a_trust_region_closes_in_and_then_restarts(batch):
    study = Study(SQUARE, Minimize("y"), seed=0, strategy=TrustRegion(smallest=0.05, failures=2))
    study.run(lambda p: abs(p["x"] - 0.3) + abs(p["z"] - 0.7), 120, batch=batch)
    restart = next(trial.id for trial in study.trials if "restart" in trial.reason)
    last = study.trials[restart - 1].params
    assert study.best.outcomes["y"] < 0.03
    assert abs(last["x"] - 0.3) < 0.2
    assert abs(last["z"] - 0.7) < 0.2


def test_a_trust_region_refuses_impossible_sizes():
    with pytest.raises(InvalidInput, match="smallest < length"):
        TrustRegion(length=0.1, smallest=0.2)
