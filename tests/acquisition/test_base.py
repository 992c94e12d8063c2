"""Acquisitions on arrays."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from nextbest import InvalidInput
from nextbest.acquisition import EI, EUBO, PI, UCB, MaxValueEntropy, Thompson, maximize
from nextbest.gp import GP, Independent, MultiTaskGP

BOUNDS = np.array([[-20.0, 30.0], [1e-3, 2e-3]])
LOW, WIDTH = BOUNDS[:, 0], np.ptp(BOUNDS, axis=1)
UNIT = np.random.default_rng(0).random((10, 2))
X, Y = LOW + WIDTH * UNIT, np.sin(5 * UNIT[:, 0]) * np.cos(3 * UNIT[:, 1])
GRID = LOW + WIDTH * np.stack(np.meshgrid(*[np.linspace(0, 1, 101)] * 2), axis=-1).reshape(-1, 2)


@pytest.fixture(scope="module")
def fitted():
    return GP().fit(X, Y)


@pytest.mark.parametrize("acquisition", [EI(), PI(), UCB()], ids=type)
def test_a_suggestion_scores_as_high_as_a_fine_grid(fitted, acquisition):
    score = acquisition(fitted, seed=0)
    for point in (acquisition.suggest(fitted, BOUNDS, seed=0)[0], maximize(score, BOUNDS, seed=0)):
        assert score(point[None])[0] > score(GRID).max() - 0.1


@pytest.mark.parametrize("acquisition", [EI(), PI(), UCB(), Thompson(), MaxValueEntropy(), EUBO()], ids=type)
def test_a_batch_is_spread_within_bounds_and_repeatable(fitted, acquisition):
    batch = acquisition.suggest(fitted, BOUNDS, 3, pending=X[:1], seed=1)
    assert batch.shape == (3, 2)
    assert ((batch >= BOUNDS[:, 0]) & (batch <= BOUNDS[:, 1])).all()
    assert pdist(np.vstack([batch, X[:1]]) / WIDTH).min() > 0.01
    assert np.array_equal(batch, acquisition.suggest(fitted, BOUNDS, 3, pending=X[:1], seed=1))


@pytest.mark.parametrize("model", [MultiTaskGP(), Independent()], ids=type)
def test_a_composite_objective(model):
    unit = np.random.default_rng(1).random((25, 2))
    several = model.fit(LOW + WIDTH * unit, unit - [0.3, 0.6])
    point = EI().suggest(several, BOUNDS, objective=lambda y: -(y**2).sum(axis=-1), seed=0)[0]
    assert (point - LOW) / WIDTH == pytest.approx([0.3, 0.6], abs=0.03)
    with pytest.raises(InvalidInput, match="objective="):
        EI()(several)


@pytest.mark.parametrize("objective", [lambda y: y, lambda y: y.sum(), lambda y: y.sum(axis=0)])
def test_an_objective_of_the_wrong_shape(objective):
    several = Independent().fit(X, np.column_stack([Y, -(Y**2)]))
    with pytest.raises(InvalidInput, match="shape"):
        EI().suggest(several, BOUNDS, objective=objective)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fitted: EI()(GP()), "fitted model"),
        (lambda fitted: EI()(fitted)(X[0]), "shape"),
        (lambda fitted: EI()(fitted)(X[:, :1]), "shape"),
        (lambda fitted: EI()(fitted, pending=[[1.0]]), "shape"),
        (lambda fitted: EI().suggest(GP(), BOUNDS), "fitted model"),
        (lambda fitted: EI().suggest(fitted, BOUNDS[:1]), "2 inputs"),
        (lambda fitted: EI().suggest(fitted, BOUNDS[:, ::-1]), "bounds"),
        (lambda fitted: EI().suggest(fitted, BOUNDS, 0), "count"),
    ],
)
def test_wrong_arguments(fitted, call, message):
    with pytest.raises(InvalidInput, match=message):
        call(fitted)
