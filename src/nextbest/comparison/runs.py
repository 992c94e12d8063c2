"""The results of a comparison, summarised over the seeds as a table or a plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from nextbest.comparison.scoring import Scored
from nextbest.history import Objective
from nextbest.numerics.arrays import Array
from nextbest.study import Study
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A log scale cannot show a regret of 0, so plots stop at this share of the largest.
REGRET_FLOOR = 1e-8


@dataclass(frozen=True, eq=False)
class Runs:
    """What `compare` returns. `studies`, `best` and `seconds` are mappings by method.

    `best` (seeds, budget) is the score after each evaluation: the value of the `objective`, which is the
    hypervolume if there were several. Until a run has a feasible point to score, a value is infinitely bad
    and a hypervolume is 0. `seconds` (seeds,) are the CPU times, without that of scoring.
    """

    objective: Objective
    optimum: float | None
    studies: Mapping[str, Sequence[Study]]
    best: Mapping[str, Array]
    seconds: Mapping[str, Array]
    score: Scored | None = None

    @property
    def regret(self) -> dict[str, Array]:
        """By method, (seeds, budget): how far `best` falls short of the optimum."""
        if self.optimum is None:
            raise InvalidInput(
                "Regret is measured from the optimum. Give compare(..., optimum=), or read .best."
            )
        sign = self.objective.sign
        return {name: np.maximum(sign * (self.optimum - best), 0) for name, best in self.best.items()}

    def plot(self, *, average: Literal["median", "mean"] = "median", ax: "Axes | None" = None) -> "Axes":
        """Each method's "median" and quartiles over the seeds, or its "mean" and two standard errors.

        If the optimum is known, they are of the regret, whose median is on a log scale.
        """
        from nextbest.plot.results import draw_bands

        if average not in ("median", "mean"):
            raise InvalidInput(f"average is 'median' or 'mean', not {shown(average)}.")
        summary, spread = (_mean, "± 2 standard errors") if average == "mean" else (_median, "and quartiles")
        bands = {name: summary(curves) for name, curves in self._curves.items()}
        # A band of standard errors often reaches below 0, where a log scale cannot follow.
        if is_log := self.optimum is not None and average == "median":
            largest = max(band[np.isfinite(band)].max(initial=0) for band in bands.values()) or 1.0
            bands = {name: np.maximum(band, REGRET_FLOOR * largest) for name, band in bands.items()}
        is_preference = any(study.goal.preference for some in self.studies.values() for study in some)
        ax = draw_bands(bands, self._label, f"{average} {spread}", ax)
        ax.set_xlabel("Questions" if is_preference else "Evaluations")
        if is_log:
            ax.set_yscale("log")
        return ax

    def __repr__(self) -> str:
        rows = [[self._label, "median", "quartiles", "mean ± 2 se", "CPU s a run"]]
        for name, curves in self._curves.items():
            (low, median, high), (_, mean, top) = _median(curves[:, -1]), _mean(curves[:, -1])
            margin = f" ± {top - mean:.2g}" if np.isfinite(top) else ""
            figures = f"{median:.4g}", f"{low:.4g} to {high:.4g}", f"{mean:.4g}{margin}"
            rows.append([str(name), *figures, f"{self.seconds[name].mean():.2f}"])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    @property
    def _curves(self) -> Mapping[str, Array]:
        return self.best if self.optimum is None else self.regret

    @property
    def _label(self) -> str:
        if self.score == "recommendation":
            return f"{self.objective.name if self.optimum is None else 'Regret'} of the recommendation"
        return f"Best {self.objective.name}" if self.optimum is None else "Regret"


def _median(values: Array) -> Array:
    """(3, ...) the quartiles of `values` (seeds, ...)."""
    # They are rounded outwards to a run, since interpolating towards infinity gives NaN.
    low, below = np.quantile(values, [0.25, 0.5], axis=0, method="lower")
    above, high = np.quantile(values, [0.5, 0.75], axis=0, method="higher")
    return np.array([low, (below + above) / 2, high])


def _mean(values: Array) -> Array:
    """(3, ...) the mean of `values` (seeds, ...), between two standard errors either way.

    Those are NaN for one seed, and where a value is infinite.
    """
    count, mean = len(values), values.mean(axis=0)
    with np.errstate(invalid="ignore"):
        variance = np.square(values - mean).sum(axis=0) / (count - 1)
        margin = 2 * np.sqrt(variance / count)
        return np.array([mean - margin, mean, mean + margin])
