"""Forecasts of related campaigns, against the models that they come from and finite differences."""

import numpy as np
import pandas as pd
import pytest

from nextbest import Categorical, Maximize, Real, Study
from nextbest.numerics.special import normal_scores, rank_correlation
from nextbest.surrogates import campaigns
from nextbest.surrogates.automatic import Automatic
from nextbest.surrogates.base import Dataset
from nextbest.surrogates.dome import Dome

SPACE = {"a": Real(0, 1), "b": Real(0, 1), "c": Categorical(["p", "q", "r"])}


def table(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.random(count), "b": rng.random(count), "c": rng.choice(["p", "q"], count)})
    return frame.assign(y=np.sin(5 * frame.a + seed) - (frame.b - 0.5) ** 2 + 0.3 * (frame.c == "p"))


def informed(*tables):
    study = Study(SPACE, Maximize("y"))
    for each in tables:
        study.learn_from(each)
    history = study._session.history
    return (
        history,
        campaigns.forecasts_of(history, "y", 1),
        history.space.region().sample(30, np.random.default_rng(0)),
    )


def test_ranks_agree_with_scipy():
    stats, values = pytest.importorskip("scipy.stats"), np.array([3.0, 1, 3, 1e9, -2])
    np.testing.assert_allclose(normal_scores(values), stats.norm.ppf((stats.rankdata(values) - 0.5) / 5))
    assert (rank_correlation(values, -(values**3)), rank_correlation(values, 0 * values)) == pytest.approx(
        (-1, 0)
    )


def test_the_batched_forecasts_are_the_means_of_the_campaigns_own_models():
    tables = [table(20, 0), table(12, 1)]
    history, forecasts, points = informed(*tables)
    space = history.space
    for each, found in zip(tables, forecasts(points).T, strict=True):
        blank, tried = np.zeros(len(each)), space.encode(each.to_dict("records"))
        scores = normal_scores(each.y.to_numpy())
        data = Dataset("y", space, np.arange(len(each)), tried, scores, blank + np.nan, blank)
        own = Automatic(members=1, spread=1.0).fit(data, None)[0]
        np.testing.assert_allclose(found, own.means(points)[0], atol=1e-5)


def test_a_campaign_is_flat_along_what_it_lacks_or_never_varied():
    _, forecasts, points = informed(table(20, 0).drop(columns=["b", "c"]), table(20, 1).assign(b=0.9, c="z"))
    moved = np.column_stack([points[:, 0], points[::-1, 1:]])
    np.testing.assert_allclose(forecasts(points), forecasts(moved), atol=1e-9)
    assert (forecasts(points).std(axis=0) > 0.5).all()


def test_a_forecast_on_fewer_points_is_nearly_the_same(monkeypatch):
    _, whole, points = informed(table(80, 0))
    monkeypatch.setattr(campaigns, "MOST_POINTS", 1)
    thinned = informed(table(80, 0))[1]
    assert thinned.weights.shape == (1, campaigns.FEWEST_POINTS)
    assert np.corrcoef(whole(points).T, thinned(points).T)[0, 1] > 0.98


def test_the_gradient_of_the_model_passes_through_the_forecasts():
    history, forecasts, points = informed(table(15, 0), table(10, 1))
    blank, values = np.zeros(8), np.sin(5 * points[:8, 0])
    data = Dataset(
        "y", history.space, np.arange(8), points[:8], values, blank + np.nan, blank, forecasts=forecasts
    )
    outcome, at = Automatic().fit(data, None)[0], points[8:12]
    assert outcome.transform(at).shape[1] > history.space.features(at).shape[1]
    moments = outcome.posterior.latent.moments(outcome.transform(at))
    gradient = outcome.transform.pullback(at, moments.pullback(np.ones((4, 4)), np.ones((4, 4))))
    for column, step in enumerate(1e-5 * np.eye(3)[:2]):
        high, low = (np.sum(outcome.moments(at + each), axis=(0, 1)) for each in (step, -step))
        np.testing.assert_allclose(gradient[:, column], (high - low) / 2e-5, rtol=1e-3, atol=1e-4)


def test_a_dome_has_its_spread_and_the_slopes_of_its_values():
    rng = np.random.default_rng(0)
    x, dome = rng.uniform(-0.5, 0.5, (20_000, 4)), Dome(np.array([True, True, False, True]))
    assert (dome(x).mean(), dome(x).std()) == pytest.approx((0, 0.7), abs=0.02)
    assert dome(0 * x[:1]) > dome(x).max()
    x = x[:5]
    slopes = [(dome(x + step) - dome(x - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(dome.linearise(x).by_inputs(np.ones(5)), np.transpose(slopes), atol=1e-7)
