"""A Gaussian process as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nextbest.gp import GP, SparseGP
from nextbest.support.errors import InvalidInput


class GPRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Regression by a `GP` or a `SparseGP`; by default `GP()`. Neither X nor y needs scaling.

    After `fit`, `posterior_` is the fitted model, with its hyperparameters, samples and paths.
    """

    def __init__(self, model: GP | SparseGP | None = None) -> None:
        self.model = model

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X: (n, d) and y: (n,)."""
        if not isinstance(self.model, GP | SparseGP | None):
            raise InvalidInput(f"model must be an instance such as GP() or SparseGP(), not {self.model!r}.")
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        self.posterior_ = (self.model or GP()).fit(X, y)
        return self

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """The mean (m,) at X: (m, d), and if asked the noise-free function's std (m,) or covariance."""
        if return_std and return_cov:
            raise InvalidInput("Ask for return_std or for return_cov, not for both.")
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        prediction = self.posterior_.predict(X, covariance=return_cov)
        if return_cov:
            return prediction.mean, prediction.covariance
        return (prediction.mean, prediction.std) if return_std else prediction.mean
