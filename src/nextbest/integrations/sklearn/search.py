"""Cross-validated search, with a study in place of random draws."""

import math
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import RandomizedSearchCV
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from nextbest import Maximize, SpaceExhausted, Study, Trial
from nextbest.integrations.sklearn.distributions import Grids, own_settings

# What scikit-learn records of one candidate on one fold: its scores, its times and any "fit_error".
Fold: TypeAlias = Mapping[str, Any]
# Until the search ends, the results hold only those records, under this key.
FOLDS = "folds"


class BayesSearchCV(RandomizedSearchCV):  # type: ignore[misc]
    """`RandomizedSearchCV`, with each candidate chosen from the scores of those before it.

    It has the same arguments and attributes. `param_distributions` may also hold nextbest's parameters,
    such as `Real(1e-3, 10, log=True)`. Of several scorers, the search follows the one that `refit` names,
    or else the first. `batch_size` candidates are evaluated together: raise it if `n_jobs` exceeds the
    number of folds. The estimator's own settings are the guess, where they lie in range. After a fit,
    `study_` is the `Study` behind it.

    The noise of a mean score is learnt from the scores. With `fold_noise=True` it is the candidate's own
    standard error over the folds, so that the search does not pursue gains smaller than that.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RandomizedSearchCV._parameter_constraints,
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "fold_noise": ["boolean"],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        batch_size: int = 1,
        fold_noise: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            random_state=random_state,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.batch_size = batch_size
        self.fold_noise = fold_noise

    def _run_search(self, evaluate_candidates: Callable[..., Any], *, callback_ctx: Any) -> None:
        random_state = check_random_state(self.random_state)
        grids = Grids(self.param_distributions, random_state, own_settings(self.estimator))
        study = Study(grids.space(), Maximize("mean score"), seed=int(random_state.randint(2**31 - 1)))
        self.study_ = study
        evaluator = Evaluator(evaluate_candidates, self._checked_cv_orig, self.n_splits_, self.error_score)
        earlier: list[NDArray[np.float64]] = []

        rounds = math.ceil(self.n_iter / self.batch_size)
        search = callback_ctx.subcontext("search", max_subtasks=rounds).call_on_fit_task_begin(estimator=self)
        for trials in self._batches(study):
            fits = len(trials) * self.n_splits_
            task = search.subcontext("batch", max_subtasks=fits, sequential_subtasks=False)
            task.call_on_fit_task_begin(estimator=self)
            folds = evaluator.evaluate([grids.candidate(trial.params) for trial in trials], task)
            by_trial = scores_of(folds, self.refit).reshape(len(trials), -1)
            for trial, scores in zip(trials, by_trial, strict=True):
                if np.isfinite(scores).all():
                    noise = standard_error(scores, earlier) if self.fold_noise else None
                    earlier.append(scores)
                    study.tell(trial, scores.mean(), noise=noise)
                else:
                    study.fail(trial)
            task.call_on_fit_task_end(estimator=self)
        search.call_on_fit_task_end(estimator=self)
        evaluator.finish(super()._format_results)

    def _format_results(
        self, candidate_params: Any, n_splits: int, out: list[Fold], more_results: Any = None
    ) -> dict[str, Any]:
        """Hand each batch its folds' records as they are. The table is made once, when the search ends."""
        return {FOLDS: out}

    def _batches(self, study: Study) -> Iterator[list[Trial]]:
        count = 0
        while count < self.n_iter:
            try:
                trials = study.ask(min(self.batch_size, self.n_iter - count))
            except SpaceExhausted:
                message = f"The space has only {count} candidates, fewer than n_iter={self.n_iter}."
                warnings.warn(f"{message} All were tried.", UserWarning, stacklevel=1)
                return
            count += len(trials)
            yield trials


class Evaluator:
    """Calls scikit-learn's `evaluate_candidates`, which expects all candidates at once, batch by batch.

    It evaluates every batch on the same `count` folds, and keeps a row for every candidate.
    """

    def __init__(self, evaluate: Callable[..., Any], splitter: Any, count: int, error_score: Any) -> None:
        self._evaluate, self._splitter = evaluate, _SameFolds(splitter)
        self._count, self._error_score = count, error_score
        self._candidates: list[dict[str, Any]] = []
        self._folds: list[Fold | None] = []
        self._results: dict[str, Any] = {}
        self._failure = ""

    def evaluate(self, batch: list[dict[str, Any]], task: Any) -> list[Fold | None]:
        """The records, by candidate and then by fold; all None if no fit succeeded."""
        fits = len(batch) * self._count
        try:
            self._results = self._evaluate(batch, self._splitter, callback_ctx=task)
            folds: list[Fold | None] = self._results[FOLDS][-fits:]
        except ValueError as error:
            # scikit-learn gives up when every fit of a call fails, but here a call is only one batch.
            if self._error_score == "raise" or not _is_total_failure(error):
                raise
            folds, self._failure = [None] * fits, f"For {batch}: {error}"
            warnings.warn(self._failure, FitFailedWarning, stacklevel=1)
        self._candidates += batch
        self._folds += folds
        return folds

    def finish(self, tabulate: Callable[..., dict[str, Any]]) -> None:
        """Put the whole table in the dict of the last call, which scikit-learn takes as `cv_results_`."""
        if not self._results:
            raise ValueError(f"All {len(self._candidates)} candidates failed. {self._failure}")
        failed = _failed_like(self._results.pop(FOLDS)[0], self._error_score)
        self._results |= tabulate(self._candidates, self._count, [fold or failed for fold in self._folds])


class _SameFolds:
    """A splitter that repeats its first answer, even if `splitter` shuffles anew each time."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._splits: list[Any] = []

    def split(self, *data: Any, **metadata: Any) -> list[Any]:
        self._splits = self._splits or list(self._splitter.split(*data, **metadata))
        return self._splits


def _is_total_failure(error: ValueError) -> bool:
    """Whether it says that every fit failed. It has no class of its own, so its origin must tell."""
    return traceback.extract_tb(error.__traceback__)[-1].name == "_warn_or_raise_about_fit_failures"


def _failed_like(fold: Fold, error_score: float) -> Fold:
    """The record of a fit that failed, with the same scorers as `fold`. Its time is not known."""
    scores = {
        key: dict.fromkeys(fold[key], error_score) if isinstance(fold[key], dict) else error_score
        for key in ("test_scores", "train_scores")
        if key in fold
    }
    return {**fold, **scores, "fit_time": math.nan, "score_time": 0.0}


def standard_error(scores: NDArray[np.float64], earlier: list[NDArray[np.float64]]) -> float | None:
    """That of the mean of `scores` (folds,), net of what the `earlier` candidates' scores share.

    A hard fold is hard for every candidate, so that part of the spread says nothing about which is better.
    The error is unknown for the first candidate, and with one fold.
    """
    if not earlier or len(scores) < 2:
        return None
    return float((scores - np.mean(earlier, axis=0)).std(ddof=1)) / math.sqrt(len(scores))


def scores_of(folds: list[Fold | None], refit: object) -> NDArray[np.float64]:
    """The test score of each fold, NaN where a fit failed. Of several scorers, `refit` or else the first."""

    def score(fold: Fold | None) -> Any:
        if fold is None or fold["fit_error"]:
            return math.nan
        scores = fold["test_scores"]
        return scores.get(refit, next(iter(scores.values()))) if isinstance(scores, dict) else scores

    return np.array([score(fold) for fold in folds], dtype=float)
