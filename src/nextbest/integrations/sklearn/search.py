"""Cross-validated search, with a study in place of random draws."""

import math
import warnings
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import RandomizedSearchCV
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from nextbest import Maximize, SpaceExhausted, Study, Trial
from nextbest.integrations.sklearn.distributions import Grids, own_settings
from nextbest.integrations.sklearn.evaluator import FOLDS, Evaluator, Fold
from nextbest.integrations.sklearn.scores import Spread, scores_of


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
        spread = Spread()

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
                    noise = spread.standard_error(scores) if self.fold_noise else None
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
