"""scikit-learn's `evaluate_candidates`, which expects all candidates at once, called batch by batch."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from sklearn.exceptions import FitFailedWarning

# What scikit-learn records of one candidate on one fold: its scores, its times and any "fit_error".
Fold: TypeAlias = Mapping[str, Any]
# Until the search ends, the results hold only those records, under this key.
FOLDS = "folds"


class Evaluator:
    """Evaluates every batch on the same `count` folds, and keeps a row for every candidate."""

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
            if self._error_score == "raise" or f"All the {fits} fits failed" not in str(error):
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


def _failed_like(fold: Fold, error_score: float) -> Fold:
    """The record of a fit that failed, with the same scorers as `fold`. Its time is not known."""
    scores = {
        key: dict.fromkeys(fold[key], error_score) if isinstance(fold[key], dict) else error_score
        for key in ("test_scores", "train_scores")
        if key in fold
    }
    return {**fold, **scores, "fit_time": math.nan, "score_time": 0.0}
