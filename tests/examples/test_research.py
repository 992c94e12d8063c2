import runpy
from pathlib import Path

import pytest

from nextbest.testing import check_acquisition, check_likelihood

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_new_acquisition_finds_what_its_comment_promises():
    names = runpy.run_path(EXAMPLES / "look_ahead.py")
    assert names["study"].recommend().params == pytest.approx({"x": 1, "z": 10}, rel=0.3)
    check_acquisition(names["VarianceRemoved"]())


def test_the_new_likelihood_expects_what_its_comment_promises():
    names = runpy.run_path(EXAMPLES / "own_likelihood.py")
    assert names["posterior"].expected([[0.2], [0.8]]) == pytest.approx([28, 82], rel=0.3)
    check_likelihood(names["Lifetime"](), [1, 5, 20])
