"""A hyperparameter search and a regressor for scikit-learn."""

from nextbest.support.errors import needs_extra

with needs_extra("sklearn"):
    from nextbest.integrations.sklearn.regressor import GPRegressor
    from nextbest.integrations.sklearn.search import BayesSearchCV

__all__ = ["BayesSearchCV", "GPRegressor"]
