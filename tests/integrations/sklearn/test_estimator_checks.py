"""The checks that scikit-learn ships for estimators."""

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from nextbest import Real
from nextbest.integrations.sklearn import BayesSearchCV, GPRegressor

SETTINGS = {"n_iter": 2, "cv": 2, "error_score": "raise", "random_state": 0}


def expected_failures(estimator):
    if not isinstance(getattr(estimator, "estimator", None), Ridge):
        return {}
    return {
        "check_supervised_y_2d": "A search passes a column y on as it is, and Ridge takes it without a "
        "warning. scikit-learn expects the same failure of RandomizedSearchCV."
    }


# scikit-learn casts an infinite y to integers just before refusing it.
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast:RuntimeWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        GPRegressor(),
        BayesSearchCV(Ridge(), {"alpha": Real(0.1, 1, log=True)}, **SETTINGS),
        BayesSearchCV(LogisticRegression(), {"C": [0.1, 1.0]}, **SETTINGS),
    ],
    expected_failed_checks=expected_failures,
    xfail_strict=True,
)
def test_estimator(estimator, check):
    check(estimator)
