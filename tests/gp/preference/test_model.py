import tracemalloc

import numpy as np
import pytest
from scipy import stats

from nextbest.gp import BFGS, RBF, DomeMean, Fixed, Gaussian, Learnt, Logit, PreferenceGP, Probit
from nextbest.gp.preference.model import MAX_ITEMS
from nextbest.support.errors import InvalidInput

CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
LINE = np.linspace(0, 1, 9)[:, None]


def judged(utilities, count, rng, noise=0.0):
    """`count` random pairs, winner first, by a judge who sees each utility with some noise."""
    first = rng.integers(len(utilities), size=count)
    pairs = np.stack([first, (first + rng.integers(1, len(utilities), count)) % len(utilities)], axis=1)
    seen = utilities[pairs] + noise * rng.standard_normal(pairs.shape)
    return np.where(seen[:, :1] > seen[:, 1:], pairs, pairs[:, ::-1])


def mean_tau(model, seeds, wrong=0):
    """Kendall's tau on fresh points, after 100 comparisons of 50 items under a linear utility."""
    weights, taus = np.sqrt([1, 2, 3, 4]), []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        x, fresh = rng.random((50, 4)), rng.random((1000, 4))
        pairs = judged(x @ weights, 100, rng, noise=0.1)
        pairs[:wrong] = pairs[:wrong, ::-1]
        taus.append(stats.kendalltau(model.fit(x, pairs).predict(fresh).mean, fresh @ weights).statistic)
    return np.mean(taus)


def test_a_linear_utility_is_ranked_well():
    assert mean_tau(PreferenceGP(), 20) >= 0.93


def test_allowing_for_mistakes_pays_when_one_answer_in_ten_is_wrong():
    trusting = PreferenceGP(likelihood=Logit(mistakes=Fixed(0)))
    assert mean_tau(PreferenceGP(), 10, wrong=10) > max(0.85, mean_tau(trusting, 10, wrong=10) + 0.02)


@pytest.mark.parametrize("pairs", [[], None, np.empty((0, 2), dtype=int)])
def test_no_answers_give_the_prior(pairs):
    posterior = PreferenceGP(kernel=RBF(scale=2.0)).fit(CORNERS, pairs)
    np.testing.assert_allclose(posterior.predict(CORNERS).mean, 0)
    np.testing.assert_allclose(posterior.predict(CORNERS).std, 2)
    np.testing.assert_allclose(posterior.paths(2000, seed=0, features=64)(CORNERS).std(axis=0), 2, rtol=0.1)
    np.testing.assert_allclose(posterior.probability(CORNERS[:2], CORNERS[2:]), 0.5)
    assert posterior.agreement().shape == (0,)


def test_one_item_in_25_comparisons_is_the_same_as_25_copies_of_it():
    others = np.random.default_rng(0).random((25, 2))
    rows = np.arange(25)
    once = PreferenceGP().fit(np.vstack([others, [[0.5, 0.5]]]), np.stack([0 * rows + 25, rows], axis=1))
    copies = PreferenceGP().fit(
        np.vstack([others, np.full((25, 2), 0.5)]), np.stack([rows + 25, rows], axis=1)
    )
    np.testing.assert_allclose(copies.predict(others).mean, once.predict(others).mean, atol=1e-3)
    assert (once.probability(np.full((25, 2), 0.5), others) > 0.5).all()


def test_a_cycle_is_about_equal_and_above_what_it_beats():
    pairs = [[0, 1], [1, 2], [2, 0], [0, 3], [1, 3], [2, 3]]
    posterior = PreferenceGP().fit(CORNERS, pairs)
    utility = posterior.predict(CORNERS).mean
    assert np.ptp(utility[:3]) < 0.5 * (utility[:3].min() - utility[3])
    np.testing.assert_allclose(posterior.probability(CORNERS[:3], CORNERS[[1, 2, 0]]), 0.5, atol=0.25)


def test_five_wins_and_two_losses_leave_honest_uncertainty():
    posterior = PreferenceGP().fit(CORNERS[:2], 5 * [[0, 1]] + 2 * [[1, 0]])
    a, b = CORNERS[:1], CORNERS[1:2]
    assert posterior.probability(a, b)[0] == pytest.approx(stats.beta(6, 3).sf(0.5), abs=0.08)
    assert posterior.probability(a, b, noise=True)[0] == pytest.approx(6 / 9, abs=0.08)


def test_one_flipped_answer_in_twelve_seldom_moves_the_favourite():
    moves = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, grid = rng.random((12, 2)), rng.random((500, 2))
        pairs = judged(-np.sum((x - rng.uniform(0.2, 0.8, 2)) ** 2, axis=1), 12, rng)
        fits = [
            PreferenceGP(DomeMean()).fit(x, answers, bounds=(0, 1))
            for answers in (pairs, np.vstack([pairs[:1, ::-1], pairs[1:]]))
        ]
        before, after = (grid[fit.predict(grid).mean.argmax()] for fit in fits)
        moves.append(np.abs(after - before).max())
    assert np.mean(np.less(moves, 0.2)) >= 0.75


def test_a_gross_mistake_is_set_aside_and_shows_in_the_agreement():
    pairs = judged(LINE[:, 0], 30, np.random.default_rng(0))
    posterior = PreferenceGP().fit(LINE, [*pairs, [0, 8]])
    assert (np.diff(posterior.predict(LINE).mean) > 0).all()
    assert posterior.agreement()[-1] < 0.15
    assert posterior.agreement()[:-1].min() > 0.5


def test_agreement_is_close_to_refitting_without_each_answer():
    model = PreferenceGP(
        kernel=RBF(lengthscales=Fixed(0.4), scale=Fixed(1.5)), likelihood=Probit(mistakes=Fixed(0.02))
    )
    pairs = judged(np.sin(5 * LINE[:, 0]), 20, np.random.default_rng(0), noise=0.7)
    refits = [
        model.fit(LINE, np.delete(pairs, row, 0)).probability(LINE[[winner]], LINE[[loser]], noise=True)[0]
        for row, (winner, loser) in enumerate(pairs)
    ]
    np.testing.assert_allclose(model.fit(LINE, pairs).agreement(), refits, atol=0.05)


def test_a_tie_draws_two_items_together():
    def gap(posterior):
        prediction, sign = posterior.predict(LINE[[0, 8]], covariance=True), np.array([1, -1])
        return abs(sign @ prediction.mean), sign @ prediction.covariance @ sign

    assert np.less(
        gap(PreferenceGP().fit(LINE, [[8, 4]], [[0, 8]])), gap(PreferenceGP().fit(LINE, [[8, 4]]))
    ).all()
    assert gap(PreferenceGP().fit(LINE, [], [[0, 8]]))[1] < 0.5 * gap(PreferenceGP().fit(LINE, []))[1]


def test_the_threshold_and_the_rate_of_mistakes_are_recovered():
    rng = np.random.default_rng(0)
    both = judged(np.zeros(9), 2000, rng)
    seen = 8 * (LINE[both[:, 0], 0] - LINE[both[:, 1], 0]) + rng.standard_normal(2000)
    answers = np.where(
        rng.random(2000) < 3 * 0.04, rng.integers(-1, 2, 2000), np.sign(seen) * (abs(seen) > 1.2)
    )
    pairs = np.vstack([both[answers > 0], both[answers < 0, ::-1]])
    values = PreferenceGP(likelihood=Probit()).fit(LINE, pairs, both[answers == 0]).hyperparameters
    assert values["likelihood.threshold"] == pytest.approx(1.2, rel=0.15)
    assert values["likelihood.mistakes"] == pytest.approx(0.04, rel=0.25)


@pytest.mark.parametrize(("kind", "noise"), [(Probit, stats.norm), (Logit, stats.logistic)])
@pytest.mark.parametrize("count", [6, 30])
def test_probabilities_match_the_share_of_paths(kind, noise, count):
    pairs = judged(LINE[:, 0], count, np.random.default_rng(0), noise=0.5)
    posterior = PreferenceGP(likelihood=kind(Fixed(0.3), Fixed(0.05))).fit(LINE, pairs)
    a, b = np.array([[0.1], [0.6], [0.9]]), np.array([[0.3], [0.5], [0.2]])
    paths = posterior.paths(4000, seed=0, features=256)
    gaps = paths(a) - paths(b)
    np.testing.assert_allclose(posterior.probability(a, b), np.mean(gaps > 0, axis=0), atol=0.03)
    said = 0.05 + 0.85 * noise.cdf(gaps - 0.3).mean(axis=0)
    np.testing.assert_allclose(posterior.probability(a, b, noise=True), said, atol=0.03)
    np.testing.assert_array_equal(posterior.probability(a, a), 0.5)


def test_units_and_items_never_compared_do_not_matter():
    rng = np.random.default_rng(0)
    x = rng.random((15, 2))
    pairs, stretch, model = judged(x[:10, 0] - x[:10, 1] ** 2, 20, rng), [1e-5, 1e4], PreferenceGP(DomeMean())
    plain = model.fit(x[:10], pairs, bounds=(0, 1)).predict(x)
    scaled = model.fit(x * stretch + 3, pairs, bounds=np.outer(stretch, [0, 1]) + 3).predict(x * stretch + 3)
    np.testing.assert_allclose(scaled.mean, plain.mean, atol=1e-3)


def test_refits_from_a_start_follow_fresh_fits_through_a_first_tie():
    pairs = judged(LINE[:, 0], 12, np.random.default_rng(0), noise=0.2)
    posterior = PreferenceGP().fit(LINE, [])
    for count, ties in [(1, None), (11, None), (12, [[3, 4]])]:
        fresh = PreferenceGP().fit(LINE, pairs[:count], ties).predict(LINE).mean
        np.testing.assert_allclose(
            posterior.model.fit(LINE, pairs[:count], ties).predict(LINE).mean, fresh, atol=0.1
        )
        posterior = PreferenceGP(optimizer=BFGS()).fit(
            LINE, pairs[:count], ties, start=posterior.hyperparameters
        )
        np.testing.assert_allclose(posterior.predict(LINE).mean, fresh, atol=0.1, rtol=0.1)


def test_many_comparisons_need_no_matrix_of_their_size():
    rng = np.random.default_rng(0)
    x = rng.random((100, 2))
    utility = np.sin(5 * x[:, 0]) * x[:, 1]
    pairs = judged(utility, 3000, rng, noise=0.1)
    tracemalloc.start()
    posterior = PreferenceGP().fit(x, pairs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 10
    assert stats.kendalltau(posterior.predict(x).mean, utility).statistic > 0.95


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: PreferenceGP().fit(LINE, [[0, 1], [2, 2]]), r"pairs\[1\] compares row 2 with itself"),
        (lambda: PreferenceGP().fit(LINE, [], [[4, 4]]), r"ties\[0\] compares row 4 with itself"),
        (lambda: PreferenceGP().fit(LINE, [0, 1]), r"shape \(k, 2\)"),
        (lambda: PreferenceGP().fit(LINE, [[0, 9]]), "holds 9.*from 0 to 8"),
        (lambda: PreferenceGP().fit(LINE, [[0, -1]]), "holds -1"),
        (lambda: PreferenceGP().fit(LINE, [[0.5, 1]]), "holds 0.5"),
        (lambda: PreferenceGP().fit(LINE, [[np.nan, 1]]), "holds nan"),
        (lambda: PreferenceGP().fit(LINE, [["a", "b"]]), "array of numbers"),
        (lambda: PreferenceGP().fit(LINE, [], bounds=(1, 0)), r"\(low, high\)"),
        (
            lambda: PreferenceGP().fit(np.ones((MAX_ITEMS + 2, 1)), np.arange(MAX_ITEMS + 2).reshape(-1, 2)),
            "at most",
        ),
        (lambda: PreferenceGP(likelihood=Gaussian()), r"Logit\(\) or Probit\(\)"),
        (lambda: PreferenceGP(likelihood=Logit(Fixed(0))).fit(LINE, [], [[0, 1]]), "Ties cannot happen"),
        (lambda: PreferenceGP(likelihood=Logit(mistakes=Fixed(0.6))).fit(LINE, []), "at most 0.3"),
        (lambda: PreferenceGP(likelihood=Logit(mistakes=Learnt(bounds=(0.1, 0.9)))), "at most 0.3"),
        (lambda: PreferenceGP().fit(LINE, []).probability(LINE, LINE[:2]), "9 rows and b has 2"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InvalidInput, match=message):
        mistake()


def test_hyperparameters_come_from_some_of_many_answers_and_the_posterior_from_all(monkeypatch):
    monkeypatch.setattr("nextbest.gp.preference.model.LEARNING_ANSWERS", 11)
    x = np.random.default_rng(0).random((62, 2))
    pairs = np.argsort(-x.sum(axis=1)).reshape(2, -1).T
    whole, some = (PreferenceGP().fit(x, each, bounds=(0, 1)) for each in (pairs, pairs[::3]))
    np.testing.assert_allclose(whole.model.kernel.right.lengthscales, some.model.kernel.right.lengthscales)
    assert len(whole.agreement()) == 31
    assert whole.probability([[1, 1]], [[0, 0]]) > some.probability([[1, 1]], [[0, 0]])
