"""A search begins with its estimator's own settings."""

import numpy as np
import pytest
from scipy.stats import loguniform, randint, uniform
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from nextbest import Categorical, Integer, Ordinal, Real
from nextbest.integrations.sklearn import BayesSearchCV


def searched(estimator, distributions):
    x = np.random.default_rng(0).random((12, 2))
    return BayesSearchCV(estimator, distributions, n_iter=2, cv=2, random_state=0).fit(x, x[:, 0])


def test_the_first_candidate_has_the_estimators_settings_exactly():
    own = {"alpha": 0.3, "max_iter": 7, "solver": "lsqr", "tol": 0.01, "fit_intercept": False}
    distributions = {
        "alpha": loguniform(1e-3, 10),
        "max_iter": randint(1, 99),
        "solver": ["svd", "cholesky", "lsqr"],
        "tol": np.array([0.1, 0.01, 1e-3, 1e-4]),
        "fit_intercept": [True, False],
    }
    search = searched(Ridge(**own), distributions)
    assert search.cv_results_["params"][0] == own
    assert search.study_.best.outcomes["mean score"] == search.best_score_


def test_a_setting_out_of_range_is_no_guess_and_a_stated_guess_stands():
    distributions = {"alpha": loguniform(2, 9), "max_iter": randint(1, 9), "tol": Real(0, 1, guess=0.25)}
    assert searched(Ridge(), distributions).study_.space.guess == {"tol": 0.25}


@pytest.mark.parametrize("shares", [uniform(0.01, 0.99), loguniform(0.01, 1), Real(0.01, 1)])
def test_a_default_of_one_sample_is_not_taken_for_all_samples(shares):
    search = searched(DecisionTreeRegressor(), {"min_samples_leaf": shares})
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert not search.study_.space.guess


@pytest.mark.parametrize("own", [1, 1.0, np.int64(1), np.float32(1), True, None, "1", "sqrt"])
@pytest.mark.parametrize(
    ("given", "held"),
    [
        (uniform(0.5, 0.5), [1.0]),
        (Real(0.5, 1), [1.0]),
        (randint(1, 3), [1]),
        (Integer(1, 2), [1]),
        (Ordinal([0.5, 1.0]), [1.0]),
        (Categorical([1, "sqrt", None]), [1, "sqrt", None]),
        ([0.5, 1.0, 1], [1.0, 1]),
        ([True, 2, "sqrt", None], [True, "sqrt", None]),
    ],
)
def test_a_setting_is_the_guess_only_if_the_search_holds_it_with_its_type(own, given, held):
    """`max_features=1` is one feature, and `max_features=1.0` is all of them."""
    search = BayesSearchCV(DecisionTreeRegressor(max_features=own), {"max_features": given}, n_iter=1)
    x = np.random.default_rng(0).random((8, 2))
    search.set_params(cv=2, refit=False).fit(x, x[:, 0])
    own = own.item() if isinstance(own, np.generic) else own
    is_held = repr(own) in map(repr, held)
    assert bool(search.study_.space.guess) == is_held
    assert not is_held or repr(search.best_params_["max_features"]) == repr(own)


@pytest.mark.parametrize(
    ("own", "given"), [(1, loguniform(0.1, 99)), (1, Real(0, 9)), (1, [0.1, 1.0, 9.0]), (1.0, [1, 10, 100])]
)
def test_a_whole_number_is_the_guess_in_either_type_where_both_mean_the_same(own, given):
    search = searched(make_pipeline(Ridge(alpha=own)), {"ridge__alpha": given})
    assert search.study_.space.guess
    assert search.cv_results_["params"][0] == {"ridge__alpha": 1}
