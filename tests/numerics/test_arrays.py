import numpy as np

from nextbest.numerics.arrays import fetched, to_numpy


def test_masked_values_are_nan_at_any_depth():
    row = np.ma.array([1, 2], mask=[False, True])
    np.testing.assert_array_equal(to_numpy([row, (np.ma.masked, 3)]), [[1, np.nan], [np.nan, 3]])


def test_arrays_leave_a_device_together(gpu):
    arrays = [np.arange(6.0).reshape(2, 3), np.array(7.0), np.empty((0, 2)), np.ones(2)]
    found = fetched(*map(gpu.tensor, arrays[:3]), arrays[3])
    assert gpu.syncs == 1
    for actual, expected in zip(found, arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
