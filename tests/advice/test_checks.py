"""Pure error, lack of fit, offsets and interactions, against textbook sums and planted effects."""

import itertools

import numpy as np
import pytest
from scipy import stats

from nextbest import Binary, Categorical, InvalidInput, Maximize, Real, Study

CUBE = {name: Real(-1, 1) for name in "abc"}


def told(rows, results, blocks=None, space=CUBE, **options):
    study = Study(space, Maximize("y"), seed=0, **options)
    for row, result, block in zip(rows, results, blocks or [None] * len(rows), strict=True):
        study.tell(dict(zip(space, row, strict=True)), result, block=block)
    return study


@pytest.mark.parametrize("seed", range(2))
def test_pure_error_and_lack_of_fit_are_those_of_a_replicated_factorial(seed):
    x = np.repeat([*itertools.product([-1.0, 1.0], repeat=3)], 3, axis=0)
    (a, b, c), rng = x.T, np.random.default_rng(seed)
    y = 50 + 4 * a - 2 * b + 3 * a * b + rng.normal(size=24)
    found = told(x, y).checks("y")
    # In a two-level factorial, each effect's sum of squares is its contrast squared, over the runs.
    pure = y.reshape(8, 3).var(axis=1, ddof=1).mean()
    squares = [(column @ y) ** 2 / 24 for column in (a * b, a * c, b * c, a * b * c)]
    assert (found.pure_error, found.degrees) == (pytest.approx(pure**0.5), 16)
    for fit, left in zip(found.lack_of_fit, (squares, squares[3:]), strict=True):
        f = np.mean(left) / pure
        assert fit[1:] == pytest.approx((f, len(left), stats.f.sf(f, len(left), 16)))
    (pair,) = found.interactions
    assert ({pair.first, pair.second}, pair.size) == ({"a", "b"}, pytest.approx(12, abs=2.5))
    assert "with 16 degrees of freedom" in found.sentences[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_planted", [False, True])
def test_interactions_and_offsets_are_claimed_only_where_they_were_planted(is_planted, seed):
    rng, space = np.random.default_rng(seed), CUBE | {"c": Categorical(["p", "q"])}
    (a, b), c, day = rng.uniform(-1, 1, (2, 36)), rng.choice(["p", "q"], 36), np.arange(36) // 9
    y = 60 + 5 * a - 6 * b**2 + 3 * (c == "p") + rng.normal(size=36)
    y += is_planted * (6 * a * (c == "q") + 6 * (day == 2))
    found = told([*zip(a, b, c.tolist(), strict=True)], y, day.tolist(), space).checks("y")
    assert [{each.first, each.second} for each in found.interactions] == [{"a", "c"}] * is_planted
    assert [each.block for each in found.offsets if each.is_clear] == [2] * is_planted
    assert (found.degrees, found.lack_of_fit) == (0, ())


def test_passes_are_refused():
    with pytest.raises(InvalidInput, match="passes or fails"):
        told(np.eye(3), [0, 1, 1], outcomes={"y": Binary()}).checks("y")
