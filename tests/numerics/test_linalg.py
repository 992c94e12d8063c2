import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nextbest.numerics.arrays import to_numpy
from nextbest.numerics.linalg import (
    add_to_diagonal,
    cholesky,
    inverse_less_outer,
    inverse_root,
    solve_from_factor,
    squared_distances,
    symmetric_root,
)

POINTS = np.random.default_rng(0).standard_normal((6, 3))
SINGULAR = POINTS @ POINTS.T
MATRIX = SINGULAR + np.eye(6)


@pytest.fixture(params=["numpy", "array_api_strict", "torch"])
def moved(request):
    library = pytest.importorskip(request.param)
    return lambda values: library.asarray(np.array(values))


def assert_close(actual, expected):
    np.testing.assert_allclose(to_numpy(actual), expected, atol=1e-12)


def test_squared_distances_are_exactly_zero_between_equal_points(moved):
    distances = to_numpy(squared_distances(moved(POINTS), moved(POINTS)))
    assert_close(distances, cdist(POINTS, POINTS, "sqeuclidean"))
    assert not np.diag(distances).any()


def test_cholesky_reads_only_the_lower_half(moved):
    assert_close(
        cholesky(moved(np.tril(MATRIX) + np.triu(np.full((6, 6), 9.0), 1))), np.linalg.cholesky(MATRIX)
    )


@pytest.mark.parametrize("matrix", [-MATRIX, MATRIX * np.nan])
def test_cholesky_gives_none_for_what_has_no_factor(moved, matrix):
    assert cholesky(moved(matrix)) is None


def test_what_follows_from_a_factor(moved):
    inverse, vector = np.linalg.inv(MATRIX), POINTS[:, 0]
    factor = cholesky(moved(MATRIX))
    assert_close(solve_from_factor(factor, moved(vector)), inverse @ vector)
    assert_close(solve_from_factor(factor, moved(POINTS)), inverse @ POINTS)
    assert_close(inverse_root(factor) @ inverse_root(factor).T, inverse)
    assert_close(inverse_less_outer(factor, moved(vector)), np.tril(inverse - np.outer(vector, vector)))


@pytest.mark.parametrize("matrix", [MATRIX, SINGULAR])
def test_symmetric_root(moved, matrix):
    given = moved(matrix)
    root = symmetric_root(given)
    assert_close(root @ root.T, matrix)
    assert_close(given, matrix)


def test_add_to_diagonal(moved):
    matrix = moved(MATRIX)
    add_to_diagonal(matrix, moved(POINTS[:, 0]))
    assert_close(matrix, MATRIX + np.diag(POINTS[:, 0]))
