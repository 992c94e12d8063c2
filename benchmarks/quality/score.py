"""Our curves against a peer's, on the seeds that both have."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.quality.curves import Curves
from benchmarks.quality.task import Task

# Closer than this to the optimum counts as solved, so that further digits win nothing.
FLOOR = 1e-4
# Here one lucky hit would swamp a ratio of final regrets, so a run is scored by its mean regret.
AVERAGED = ("noisy", "tables")


@dataclass(frozen=True)
class Score:
    """Our regret over the peer's, the share of runs that we win, and each pair of runs' budget share."""

    ratio: float
    won: float
    shares: Sequence[float]

    @property
    def budget_share(self) -> float:
        return float(np.median(self.shares))


def score_task(task: Task, ours: Curves, theirs: Curves) -> Score | None:
    """None if no seed has both curves."""
    shared = [run for run in ours if run[0] == task.key and run in theirs]
    if not shared:
        return None
    our, their = (np.maximum([curves[run] for run in shared], FLOOR) for curves in (ours, theirs))
    if task.family in AVERAGED:
        our_result, their_result = our.mean(axis=1), their.mean(axis=1)
        ratio = our_result.mean() / their_result.mean()
    else:
        our_result, their_result = our[:, -1], their[:, -1]
        ratio = geometric_mean(our_result / their_result)
    won = np.mean((1 + np.sign(their_result - our_result)) / 2)
    return Score(float(ratio), float(won), list(map(budget_share, our, their[:, -1])))


def budget_share(regrets: np.ndarray, target: float) -> float:
    """The part of the budget after which `regrets` stay at or below `target`; infinite if they end above."""
    stays = np.maximum.accumulate(regrets[::-1])[::-1] <= target
    return (int(stays.argmax()) + 1) / len(regrets) if stays.any() else np.inf


def combine(scores: Sequence[Score]) -> Score:
    """Ratios and wins weigh each score equally; budget shares are pooled."""
    return Score(
        geometric_mean(score.ratio for score in scores),
        fmean(score.won for score in scores),
        [share for score in scores for share in score.shares],
    )
