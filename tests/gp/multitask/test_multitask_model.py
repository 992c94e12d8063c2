"""What a fitted multi-task model learns, and how it takes awkward or wrong input."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest

from nextbest.gp import GP, LBFGS, ConstantMean, Fixed, Gaussian, LinearMean, MultiTaskGP, ZeroMean
from nextbest.gp.parts import flat
from nextbest.support.errors import InvalidInput


def causes(x):
    """Three smooth functions, each of an input of its own."""
    return np.sin(x * [6, 4, 8] + [0, 1, 2])


MIXING = np.random.default_rng(2).standard_normal((3, 12))
NEW = np.random.default_rng(1).random((200, 3))


def data(size, noise=0.01, mixing=MIXING):
    rng = np.random.default_rng(0)
    x = rng.random((size, 3))
    return x, causes(x) @ mixing + noise * rng.standard_normal((size, mixing.shape[1]))


def error(predicted, mixing=MIXING):
    return np.sqrt(np.mean((predicted - causes(NEW) @ mixing) ** 2))


def independently(x, y):
    seen = ~np.isnan(y.T)
    return np.array(
        [GP().fit(x[rows], task[rows]).predict(NEW).mean for task, rows in zip(y.T, seen, strict=True)]
    ).T


def test_it_finds_the_causes_and_beats_independent_models():
    x, y = data(30)
    posterior = MultiTaskGP().fit(x, y)
    assert posterior.channels == 3
    assert error(posterior.predict(NEW).mean) < 0.5 * error(independently(x, y))
    assert "rank=3) for 12 tasks fitted to 30 points" in repr(posterior)


def test_unrelated_tasks_each_keep_a_component():
    x, y = data(30, mixing=np.eye(3))
    posterior = MultiTaskGP().fit(x, y)
    assert posterior.channels == 3
    assert error(posterior.predict(NEW).mean, np.eye(3)) < 0.03
    np.testing.assert_allclose(posterior.task_correlations, np.eye(3), atol=0.2)


def test_correlations_and_each_tasks_noise_are_learnt():
    noise = np.array([0.04, 0.06, 0.1, 0.2])
    posterior = MultiTaskGP().fit(*data(80, noise, np.outer([1, 0, 0], [1, -2, 3, 1])))
    np.testing.assert_allclose(posterior.task_correlations[0], [1, -1, 1, 1], atol=0.02)
    np.testing.assert_allclose(np.sqrt(posterior.noise_variance), noise, rtol=0.3)
    extra = posterior.predict(NEW, noise=True).variance - posterior.predict(NEW).variance
    np.testing.assert_allclose(extra[0], posterior.noise_variance)


def test_other_tasks_fill_in_for_missing_cells():
    x, y = data(30)
    y[np.random.default_rng(0).random(y.shape) < 0.15] = np.nan
    y[8:, 0] = np.nan
    posterior = MultiTaskGP().fit(x, y)
    assert np.abs(posterior.predict(x).mean - causes(x) @ MIXING).max() < 0.1
    assert error(posterior.predict(NEW).mean) < 0.5 * error(independently(x, y))


def test_tasks_that_are_never_measured_together_still_inform_each_other():
    mixing = np.outer([1, 1, 0], [1, -2])
    x, y = data(48, mixing=mixing)
    y[:40, 1], y[40:, 0] = np.nan, np.nan
    posterior = MultiTaskGP().fit(x, y)
    assert posterior.task_correlations[0, 1] < -0.9
    assert error(posterior.predict(NEW).mean, mixing) < 0.5 * error(independently(x, y), mixing)


def test_a_posterior_survives_pickling():
    posterior = MultiTaskGP().fit(*data(15))
    restored = pickle.loads(pickle.dumps(posterior))
    np.testing.assert_allclose(restored.predict(NEW, noise=True).std, posterior.predict(NEW, noise=True).std)


def test_units_do_not_matter():
    x, y = data(25, 0.05)
    unit = 10.0 ** np.linspace(-12, 9, y.shape[1])
    model = MultiTaskGP(optimizer=LBFGS(evaluations=10))
    plain, scaled = model.fit(x, y), model.fit(1e3 * x, (y + 1e4) * unit)
    np.testing.assert_allclose(
        scaled.predict(1e3 * NEW).mean / unit - 1e4, plain.predict(NEW).mean, atol=1e-4
    )
    np.testing.assert_allclose(scaled.leave_one_out().std / unit, plain.leave_one_out().std, rtol=1e-3)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("size", [1, 2, 3, 6, 25])
def test_few_points_and_constant_tasks(size, shared):
    x, y = data(size, 0.0)
    y[:, 0], y[:, 5] = 0.1, 0.0
    posterior = MultiTaskGP(shared=shared).fit(x, y)
    prediction = posterior.predict(NEW)
    np.testing.assert_allclose(prediction.mean[:, [0, 5]], [[0.1, 0.0]] * len(NEW), atol=1e-3)
    np.testing.assert_allclose(posterior.predict(x).mean, y, atol=0.3)
    assert (prediction.std[:, 1] > 0).all()
    assert np.isfinite([*posterior.task_correlations, *posterior.leave_one_out().std]).all()


@pytest.mark.parametrize("noise", [None, 0.0])
@pytest.mark.parametrize("missing", [False, True])
def test_noise_free_repeats_and_worlds_on_top_of_them(noise, missing):
    x, y = data(20, 0.0)
    x, y = np.vstack([x, x[:5], x[:5] + 1e-9]), np.vstack([y, y[:5], y[:5]])
    truth = y.copy()
    y[::4, 2] = np.nan if missing else y[::4, 2]
    posterior = MultiTaskGP().fit(x, y, noise)
    normals = np.random.default_rng(0).standard_normal((8, 4, posterior.channels))
    values, draw = posterior.worlds(x[[0, 20, 25]], normals)
    assert np.abs(values - truth[0]).max() < 0.01
    assert np.abs(draw(x) - truth).max() < 0.01


def test_one_task_is_like_a_gp():
    x, y = data(30, 0.05)
    alone = MultiTaskGP().fit(x, y[:, :1]).predict(NEW).mean[:, 0]
    np.testing.assert_allclose(alone, GP().fit(x, y[:, 0]).predict(NEW).mean, atol=0.05)


def test_each_task_has_a_mean_of_its_own():
    x, y = data(30)
    slopes = 5 * np.random.default_rng(0).standard_normal((3, 12))
    far = np.full((1, 3), 30.0)
    posterior = MultiTaskGP(LinearMean(), rank=3).fit(x, y + x @ slopes)
    assert np.corrcoef(posterior.predict(far).mean, far @ slopes)[0, 1] > 0.9
    assert not MultiTaskGP(ZeroMean()).fit(x, y + 3).predict(1e9 * far).mean.any()


def test_noise_may_be_fixed_or_known():
    x, y = data(20)
    each = np.linspace(0.01, 0.1, 12)
    fixed = MultiTaskGP(likelihood=Gaussian(Fixed(each))).fit(x, y)
    for posterior in fixed, MultiTaskGP().fit(x, y, each):
        np.testing.assert_allclose(posterior.noise_variance, each**2)


def test_given_loadings_and_restarts():
    x, y = data(25)
    fixed = MultiTaskGP(loadings=Fixed(MIXING)).fit(x, y)
    np.testing.assert_array_equal(fixed.hyperparameters["loadings"], MIXING)
    for posterior in fixed, fixed.model.fit(x, y), MultiTaskGP(restarts=1, priors=False).fit(x, y):
        assert error(posterior.predict(NEW).mean) < 0.1


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("rank", [2, 3, 5])
def test_a_refit_from_any_rank_predicts_like_a_full_fit(rank, shared):
    x, y = data(40)
    earlier = MultiTaskGP(rank=rank, shared=shared).fit(x[:37], y[:37]).hyperparameters
    stored = json.loads(json.dumps(flat(*earlier.values()).tolist()))
    cold, warm, reread = (MultiTaskGP(shared=shared).fit(x, y, start=s) for s in (None, earlier, stored))
    assert warm.channels == 3
    assert warm.log_marginal_likelihood == reread.log_marginal_likelihood
    assert error(warm.predict(NEW).mean) < 1.5 * error(cold.predict(NEW).mean)


def test_a_start_that_does_not_fit_is_ignored():
    x, y = data(15)
    cold, started = (MultiTaskGP().fit(x, y, start=start) for start in (None, [1.0, 2.0]))
    assert cold.log_marginal_likelihood == started.log_marginal_likelihood


def test_a_large_table_needs_no_matrix_over_its_cells():
    mixing = np.random.default_rng(0).standard_normal((3, 100))
    x, y = data(1000, 0.1, mixing)
    tracemalloc.start()
    mean = MultiTaskGP(optimizer=LBFGS(evaluations=3)).fit(x, y).predict(NEW).mean
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6
    assert error(mean, mixing) < 0.05


X, Y = data(10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultiTaskGP().fit(X, Y[:, 0]), "For a single output use GP"),
        (lambda: MultiTaskGP().fit(X, Y[:5]), r"shape \(10, tasks\)"),
        (lambda: MultiTaskGP().fit(X, np.where(np.arange(12) == 4, np.nan, Y)), "Column 4"),
        (lambda: MultiTaskGP().fit(X, np.where(np.arange(12) == 4, np.inf, Y)), "infinity"),
        (lambda: MultiTaskGP().fit(X, Y, noise=[0.1, 0.2]), "noise must be"),
        (lambda: MultiTaskGP().fit(X, np.zeros((10, 2000))), "1,000 tasks"),
        (
            lambda: MultiTaskGP().fit(np.zeros((4500, 1)), np.where(np.tri(4500, 18, -4000), np.nan, 1)),
            "at most 197",
        ),
        (lambda: MultiTaskGP().fit(X, Y, start=MultiTaskGP()), "start must"),
        (lambda: MultiTaskGP(rank=0), "rank must be"),
        (lambda: MultiTaskGP(loadings=np.ones((2, 5))).fit(X, Y), "loadings must have shape"),
        (lambda: MultiTaskGP(likelihood=Gaussian(Fixed([0.1, 0.2]))).fit(X, Y), "one for each task"),
        (lambda: MultiTaskGP(ConstantMean([0.1, 0.2])).fit(X, Y), "one for each task"),
        (lambda: MultiTaskGP().fit(X, Y).predict(np.zeros((2, 5))), r"shape \(n, 3\)"),
    ],
)
def test_wrong_input_is_named(call, message):
    with pytest.raises(InvalidInput, match=message):
        call()


def test_a_constant_task_costs_the_others_nothing():
    x = np.random.default_rng(0).random((9, 3))
    alone = MultiTaskGP().fit(x, x).predict(NEW)
    beside = MultiTaskGP().fit(x, np.column_stack([x, np.full(9, 3.0)])).predict(NEW)
    assert beside.std[:, :3].mean() < 2 * alone.std.mean()


@pytest.mark.parametrize("shared", [True, False])
def test_a_curve_that_decays_to_almost_nothing(shared):
    def curves(x):
        return np.exp(-(1 + x) * np.linspace(0, 25, 26) ** 2)

    x, new = np.linspace(0, 1, 12)[:, None], np.array([[0.33], [0.71]])
    prediction = MultiTaskGP(shared=shared).fit(x, curves(x)).predict(new)
    assert prediction.mean == pytest.approx(curves(new), abs=0.02)
    assert np.isfinite(prediction.variance).all()


def test_unrelated_tasks_are_kept_apart_in_a_refit_too():
    def waves(x):
        return np.sin(x * [5, 4, 6])

    x = np.random.default_rng(0).random((40, 3))
    posterior = MultiTaskGP().fit(x[:-1], waves(x[:-1]))
    posterior = MultiTaskGP().fit(x, waves(x), start=posterior.hyperparameters)
    np.testing.assert_array_equal(posterior.task_correlations, np.eye(3))


@pytest.mark.parametrize("irregular", ["noise", "gaps"])
def test_a_wide_table_of_irregular_cells(irregular):
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((3, 60))
    x, y = data(120, 0.0, mixing)
    known = rng.uniform(0.05, 0.15, y.shape)
    known[:3] = 30.0 if irregular == "noise" else 0.1
    y = rng.normal(y, known)
    given = (y, known) if irregular == "noise" else (np.where(rng.random(y.shape) < 0.3, np.nan, y),)
    prediction = MultiTaskGP().fit(x, *given).predict(NEW)
    assert error(prediction.mean, mixing) < 0.05  # half the noise
    assert np.mean(np.abs(prediction.mean - causes(NEW) @ mixing) < 1.645 * prediction.std) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_component_under_the_noise_does_not_give_each_task_its_own(seed):
    rng = np.random.default_rng(seed)
    x, times = rng.random((80, 1)), np.linspace(0, 1, 60)
    y = np.sin(4 * x) * times + 0.035 * np.cos(3 * x) * np.cos(9 * times) + 0.1 * rng.normal(size=(80, 60))
    assert MultiTaskGP(shared=True).fit(x, y).channels < 10
