"""Large inputs take no more memory than their job needs, and those past a limit are refused."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

from nextbest import InvalidInput, Minimize, Real, Study
from nextbest.acquisition import EI, JointEntropy, KnowledgeGradient, PredictiveEntropy
from nextbest.advice.gains import chance_of_gain
from nextbest.search.maximiser import Search
from nextbest.strategy import GlobalStep

SPACE = {"a": Real(0, 1), "b": Real(0, 1)}
QUICK = Search(restarts=1, samples=16, steps=2)


def told(size, result=lambda a, b: np.sin(5 * a) + b, **options):
    study = Study(SPACE, Minimize("y"), seed=0, search=QUICK, **options)
    for params in study.space.sample(size, seed=0):
        study.tell(params, result(**params))
    return study


def curves(size, cells, spoil=lambda y, rng: (y, None), **options):
    """A study whose objective is least at a = 0.3."""
    study = Study(SPACE, Minimize("e", of=lambda o: (o["y"] ** 2).mean(axis=-1)), seed=0, **options)
    rng, times = np.random.default_rng(0), np.linspace(0, 1, cells)
    for p in study.space.sample(size, seed=0):
        y, noise = spoil(rng.normal((p["a"] - 0.3) * (1 + times), 0.05), rng)
        study.tell(p, {"y": y}, noise=noise)
    return study


def test_a_batch_keeps_nothing_large_for_each_of_its_points(peak_bytes):
    study = told(20, strategy=GlobalStep())
    # Each point's score holds a matrix over all before it, so together they would take over 20 MB.
    assert peak_bytes(lambda: study.ask(100)) < 8e6


def test_a_callback_gets_the_score_that_chose_a_late_point_of_a_batch():
    made, heard = [], []

    class Watched(EI):
        def score(self, belief, pending, rng):
            made.append(super().score(belief, pending, rng))
            return made[-1]

    rows = np.array([[0.9, 0.1], [0.5, 0.5]])
    told(10, acquisition=Watched(), callbacks=[lambda study, event: heard.append(event)]).ask(12)
    np.testing.assert_array_equal(heard[-1].acquisition(rows), made[11](rows))
    assert len(made) == 13


def test_a_large_batch_imagines_only_its_latest_points(monkeypatch):
    monkeypatch.setattr("nextbest.strategy.request.MOST_FANTASISED", 3)
    seen = []

    class Watched(EI):
        def score(self, belief, pending, rng):
            seen.append(len(pending))
            return super().score(belief, pending, rng)

    batch = told(10, strategy=GlobalStep(Watched())).ask(6)
    assert seen == [0, 1, 2, 3, 3, 3]
    assert len({tuple(trial.params.values()) for trial in batch}) == 6


def test_an_ask_lets_go_of_its_fits_without_a_garbage_collection():
    fits = []

    class Watched(EI):
        def score(self, belief, pending, rng):
            fits.append(weakref.ref(belief.outcomes["y"].posterior))
            return super().score(belief, pending, rng)

    study = told(10, acquisition=Watched())
    gc.disable()
    try:
        study.ask()
        assert [fit() for fit in fits] == [None]
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y, rng: (y, {"y": rng.uniform(0.04, 0.06, len(y))}),
        lambda y, rng: (np.where(rng.random(len(y)) < 0.3, np.nan, y), None),
    ],
    ids=["known noise", "gaps"],
)
def test_a_thousand_curves_of_irregular_cells(spoil):
    study = curves(1000, 100, spoil, strategy=GlobalStep(), search=QUICK)
    assert study.ask().params["a"] == pytest.approx(0.3, abs=0.05)


def test_the_chance_of_a_gain_in_a_long_curve_takes_little_memory(peak_bytes):
    peaks = []

    def measuring(request):
        belief = request.models.belief(request.region)
        peaks.append(
            peak_bytes(lambda: chance_of_gain(belief, request.region, belief.tried[0], np.array([0.1]), 0))
        )
        return [{"a": 0.5, "b": 0.5}]

    curves(12, 100, strategy=measuring).ask()
    assert peaks[0] < 80e6


def test_only_the_derivatives_of_the_best_results_are_used(monkeypatch):
    monkeypatch.setattr("nextbest.surrogates.datasets.MOST_DERIVATIVES", 10)
    study = told(40, lambda a, b: {"y": np.sin(5 * a) + b, "dy/db": 1.0})
    study.recommend()
    data = study._fitted.dataset("y")
    assert sorted(np.flatnonzero(np.isfinite(data.gradients[:, 1]))) == sorted(
        np.argsort(-data.sign * data.values)[:10]
    )


def test_too_many_steps_are_refused():
    with pytest.raises(InvalidInput, match="steps must be a whole number from 2 to 100,000"):
        told(1, steps=100_001)


def test_too_many_campaigns_are_refused_but_one_can_still_be_replaced(monkeypatch):
    monkeypatch.setattr("nextbest.study.learning.MAX_CAMPAIGNS", 2)
    study, tables = told(1), [pd.DataFrame({"a": [0, 1], "y": [0, top]}) for top in (1, 2, 3)]
    for table in tables[:2]:
        study.learn_from(table)
    with pytest.raises(InvalidInput, match="at most 2 campaigns"):
        study.learn_from(tables[2])
    study.learn_from(tables[2], name="campaign 1")


@pytest.mark.parametrize("kind", [KnowledgeGradient, PredictiveEntropy, JointEntropy])
def test_too_many_sampled_optima_are_refused(kind):
    with pytest.raises(InvalidInput, match="samples must be a whole number from 1 to 1,024"):
        kind(samples=1025)
