import numpy as np
import pytest
from joblib import parallel_config
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from nextbest import Categorical, InvalidInput, Real
from nextbest.integrations.sklearn import BayesSearchCV
from nextbest.integrations.sklearn.search import standard_error

X, Y = load_iris(return_X_y=True)


class Hill(BaseEstimator):
    """Scores best at a = 0.01 and b = 3, plus an amount for each fold. It cannot be fitted above `limit`."""

    def __init__(self, a=0.01, b=3, limit=np.inf):
        self.a, self.b, self.limit = a, b, limit

    def fit(self, X, y):
        if self.b > self.limit:
            raise ArithmeticError("b is too large")
        return self

    def score(self, X, y):
        return X.mean() - (np.log10(self.a) + 2) ** 2 - (self.b - 3) ** 2 / 10


def searched(estimator, distributions, **settings):
    settings = {"cv": KFold(3, shuffle=True, random_state=0), "random_state": 0} | settings
    return BayesSearchCV(estimator, distributions, **settings).fit(X, Y)


def assert_same_as_a_grid_of_its_candidates(search):
    shared = ("estimator", "scoring", "refit", "cv", "error_score", "return_train_score")
    grids = [{name: [value] for name, value in each.items()} for each in search.cv_results_["params"]]
    grid = GridSearchCV(param_grid=grids, **{name: getattr(search, name) for name in shared}).fit(X, Y)
    assert search.cv_results_.keys() == grid.cv_results_.keys()
    for key, column in grid.cv_results_.items():
        if "time" not in key:
            np.testing.assert_equal(
                np.ma.array(search.cv_results_[key]).tolist(), np.ma.array(column).tolist()
            )
    assert search.best_params_ == grid.best_params_


@pytest.mark.parametrize("fold_noise", [False, True])
def test_it_finds_the_best_although_folds_differ_widely(fold_noise):
    distributions = {"a": stats.loguniform(1e-5, 10), "b": stats.uniform(0, 10)}
    search = searched(Hill(), distributions, n_iter=22, cv=3, fold_noise=fold_noise)
    assert search.best_score_ == pytest.approx(X.mean(), abs=0.01)


def test_fold_noise_doubts_a_score_that_the_folds_dispute():
    def disputed(hill, X, y):
        """The folds' own parts add up to 0, and are far larger than the hill."""
        return -((hill.b - 3) ** 2) + 1e3 * np.sin(1e4 * hill.b) * (y.mean() - 1)

    def distance(fold_noise):
        settings = {"n_iter": 12, "cv": KFold(3), "scoring": disputed, "fold_noise": fold_noise}
        return np.abs(searched(Hill(), {"b": Real(0, 10)}, **settings).cv_results_["param_b"][6:] - 3).min()

    assert distance(fold_noise=False) < 0.02 < distance(fold_noise=True)


def test_a_pipeline_with_several_grids_and_scorers():
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    grids = [
        {"model": [SVC()], "model__C": stats.loguniform(0.01, 100), "scale": [StandardScaler(), None]},
        {"model": [KNeighborsClassifier()], "model__n_neighbors": stats.randint(1, 30)},
    ]
    search = searched(
        pipeline, grids, n_iter=7, scoring=["accuracy", "f1_macro"], refit="f1_macro", return_train_score=True
    )
    assert {type(each["model"]) for each in search.cv_results_["params"]} == {SVC, KNeighborsClassifier}
    assert_same_as_a_grid_of_its_candidates(search)
    assert search.score(X, Y) > 0.9


@pytest.mark.parametrize(("refit", "best"), [("large", 10), ("small", 0), (False, 0)])
def test_it_follows_the_scorer_that_refit_names_or_else_the_first(refit, best):
    scoring = {"small": lambda hill, X, y: -hill.b, "large": lambda hill, X, y: hill.b}
    search = searched(Hill(), {"b": Real(0, 10)}, n_iter=8, scoring=scoring, refit=refit)
    assert np.abs(search.cv_results_["param_b"] - best).min() < 0.05


def test_every_candidate_meets_the_same_folds():
    search = searched(Hill(), {"limit": Real(5, 6)}, n_iter=4, cv=ShuffleSplit(3))
    assert np.ptp(search.cv_results_["split0_test_score"]) == 0


def test_groups_reach_the_splitter():
    search = BayesSearchCV(Hill(), {"b": Real(0, 1)}, n_iter=2, cv=GroupKFold(3)).fit(X, Y, groups=Y)
    assert search.n_splits_ == 3


@pytest.mark.filterwarnings("ignore:One or more of the t")
@pytest.mark.parametrize(("error_score", "batch_size"), [(np.nan, 1), (-99, 1), (np.nan, 3)])
def test_failed_candidates_keep_their_rows(error_score, batch_size):
    settings = {"n_iter": 7, "error_score": error_score, "batch_size": batch_size, "return_train_score": True}
    with pytest.warns(FitFailedWarning, match="b is too large"):
        search = searched(Hill(limit=5), {"b": Real(0, 10)}, **settings)
        assert_same_as_a_grid_of_its_candidates(search)
    assert len(search.cv_results_["params"]) == 7


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize(("error_score", "error"), [(np.nan, ValueError), ("raise", ArithmeticError)])
def test_when_everything_fails_the_cause_is_shown(error_score, error):
    with pytest.raises(error, match="b is too large"):
        searched(Hill(limit=-1), {"b": Real(0, 10)}, n_iter=2, error_score=error_score)


def test_a_small_grid_is_tried_once_with_a_warning():
    with pytest.warns(UserWarning, match="only 6 candidates"):
        search = searched(Hill(), {"a": np.array([1, 0.01]), "b": [3, 1, 3, 1.0]})
    assert len({repr(each) for each in search.cv_results_["params"]}) == 6
    assert search.best_params_ == {"a": 0.01, "b": 3}


def test_the_seed_decides_the_candidates_and_n_jobs_does_not():
    with parallel_config(backend="threading"):
        first, second, other = (
            searched(Hill(), {"b": stats.norm(3, 2)}, n_iter=6, **settings).cv_results_["params"]
            for settings in ({}, {"n_jobs": 2}, {"random_state": 1})
        )
    assert first == second != other


class Dice:
    def rvs(self, random_state):
        return random_state.randint(1, 7)


@pytest.mark.parametrize(
    ("values", "allowed"),
    [
        (stats.randint(2, 6), range(2, 6)),
        (stats.poisson(3), range(15)),
        (Dice(), range(1, 7)),
        (range(10**4), range(10**4)),
    ],
)
def test_whole_numbers_stay_whole_and_in_range(values, allowed):
    drawn = [each["b"] for each in searched(Hill(), {"b": values}, n_iter=4).cv_results_["params"]]
    assert all(type(value) is int and value in allowed for value in drawn)
    assert len(set(drawn)) == 4


def test_an_inactive_parameter_is_left_out():
    space = {"kernel": Categorical(["linear", "rbf"]), "gamma": Real(0.01, 1, when="kernel == 'rbf'")}
    candidates = searched(SVC(), space, n_iter=4).cv_results_["params"]
    assert {(each["kernel"], "gamma" in each) for each in candidates} == {("linear", False), ("rbf", True)}


@pytest.mark.parametrize(
    ("distributions", "message"),
    [
        ({"C": 1.0}, "values of 'C' are 1.0"),
        ({"C": (0.1, 10, "log-uniform")}, r"Write Real\(0.1, 10, log=True\)"),
        ({"C": []}, "not empty"),
        ({"solver": "lbfgs"}, "Give a list"),
        (["C"], "a list of dicts"),
        ([{"C": Real(1, 2, when="tol > 0")}, {}], "needs one dict"),
    ],
)
def test_mistakes_are_named(distributions, message):
    with pytest.raises(InvalidInput, match=message):
        searched(LogisticRegression(), distributions)


def test_the_standard_error_is_that_of_the_noise_and_not_of_the_folds():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 5, (300, 1)) + rng.normal(0, 3, 4) + rng.normal(0, 0.1, (300, 4))
    errors = np.array([standard_error(scores[row], list(scores[:row])) for row in range(1, 300)])
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(0.1 / 4**0.5, rel=0.1)


def test_one_fold_has_no_spread():
    first, second = np.array([0.9]), np.array([0.8])
    assert [standard_error(first, []), standard_error(second, [first])] == [None, None]
