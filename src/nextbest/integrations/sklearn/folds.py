"""Cross-validation folds, and what their scores say about a candidate."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# What scikit-learn records of one candidate on one fold: its scores, its times and any "fit_error".
Fold: TypeAlias = Mapping[str, Any]


class SameFolds:
    """A splitter that repeats its first answer, even if `splitter` shuffles anew each time."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._splits: list[Any] = []

    def split(self, *data: Any, **metadata: Any) -> list[Any]:
        self._splits = self._splits or list(self._splitter.split(*data, **metadata))
        return self._splits


class Spread:
    """The standard error of a mean score, net of what all candidates share.

    A hard fold is hard for every candidate, so that part of the spread says nothing about which is better.
    """

    def __init__(self) -> None:
        self._total: NDArray[np.float64] | float = 0.0
        self._count = 0

    def standard_error(self, scores: NDArray[np.float64]) -> float | None:
        """That of one more candidate's finite `scores` (folds,), unknown for the first or for one fold."""
        total, count = self._total, self._count
        self._total, self._count = total + scores, count + 1
        if not count or len(scores) < 2:
            return None
        return float((scores - total / count).std(ddof=1)) / math.sqrt(len(scores))


def scores_of(folds: list[Fold], refit: object) -> NDArray[np.float64]:
    """The test scores (folds,), NaN where a fit failed. Of several scorers, `refit` or else the first."""

    def score(scores: Any) -> Any:
        if not isinstance(scores, dict):
            return scores
        return scores[refit if refit in scores else next(iter(scores))]

    return np.array([math.nan if fold["fit_error"] else score(fold["test_scores"]) for fold in folds], float)


def failed_like(fold: Fold, error_score: float) -> Fold:
    """The record of a fit that failed, with the same scorers as `fold`. Its time is not known."""
    scores = {
        key: dict.fromkeys(fold[key], error_score) if isinstance(fold[key], dict) else error_score
        for key in ("test_scores", "train_scores")
        if key in fold
    }
    return {**fold, **scores, "fit_time": math.nan, "score_time": 0.0}
