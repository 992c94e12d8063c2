"""The checks that scikit-learn ships for estimators. None is expected to fail."""

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from nextbest import Real
from nextbest.integrations.sklearn import BayesSearchCV, GPRegressor

SETTINGS = {"n_iter": 2, "cv": 2, "error_score": "raise", "random_state": 0}


# scikit-learn casts an infinite y to integers just before refusing it.
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast:RuntimeWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        GPRegressor(),
        BayesSearchCV(Ridge(), {"alpha": Real(0.1, 1, log=True)}, **SETTINGS),
        BayesSearchCV(LogisticRegression(), {"C": [0.1, 1.0]}, **SETTINGS),
    ]
)
def test_estimator(estimator, check):
    check(estimator)
