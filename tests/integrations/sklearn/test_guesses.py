"""A search begins with its estimator's own settings."""

import numpy as np
from scipy.stats import loguniform, randint
from sklearn.linear_model import Ridge

from nextbest import Real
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
