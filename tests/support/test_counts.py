import numpy as np
import pytest

from nextbest import InvalidInput
from nextbest.support.scalars import checked_count


@pytest.mark.parametrize("count", [0, np.int8(3), 1000])
def test_both_ends_are_allowed(count):
    checked = checked_count("size", count, 0, 1000)
    assert (checked, type(checked)) == (count, int)


@pytest.mark.parametrize("count", [-1, 1001, 2.0, True, np.True_, "2", None])
def test_anything_else_is_refused(count):
    with pytest.raises(InvalidInput, match="size must be a whole number from 0 to 1,000, not"):
        checked_count("size", count, 0, 1000)
