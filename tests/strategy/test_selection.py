import numpy as np
import pytest

from nextbest.strategy.forms import BROAD, Inputs
from nextbest.strategy.selection import Evidence, select

SCREEN = Inputs((0, 0, 0, 0, 1, 2), (False,) * 4 + (True,) * 2, screen=True)


def chosen_form(count, results, seed):
    """The form for a screen of one reagent among four, at two settings of five levels."""
    rng = np.random.default_rng(seed)
    x = np.hstack([np.eye(4)[rng.integers(0, 4, count)], rng.integers(-2, 3, (count, 2)) / 4])
    evidence = Evidence(SCREEN, x, results(x, rng), np.full(count, np.nan), 1, (0.0,), slice(None))
    return select(evidence, None, count)[0].choice.form


def test_firm_priors_often_hold_on_a_few_noisy_results():
    def results(x, rng):
        return x[:, :4] @ rng.standard_normal(4) + 0.3 * rng.standard_normal(len(x))

    assert [chosen_form(8, results, seed) for seed in range(10)].count(BROAD) >= 3


@pytest.mark.parametrize("seed", range(3))
def test_they_give_way_to_a_clear_pattern(seed):
    assert chosen_form(30, lambda x, rng: x[:, 4] ** 2, seed) != BROAD
