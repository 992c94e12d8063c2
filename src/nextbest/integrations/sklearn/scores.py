"""What a candidate's scores on the folds say about it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextbest.integrations.sklearn.evaluator import Fold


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


def scores_of(folds: list[Fold | None], refit: object) -> NDArray[np.float64]:
    """The test score of each fold, NaN where a fit failed. Of several scorers, `refit` or else the first."""

    def score(fold: Fold | None) -> Any:
        if fold is None or fold["fit_error"]:
            return math.nan
        scores = fold["test_scores"]
        return scores.get(refit, next(iter(scores.values()))) if isinstance(scores, dict) else scores

    return np.array([score(fold) for fold in folds], dtype=float)
