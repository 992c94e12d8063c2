"""Run several methods on one problem with several seeds, and see which gets there first."""

import inspect
import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nextbest.history import Maximize, Minimize, Preference
from nextbest.numerics.arrays import Array
from nextbest.support.scalars import checked_count
from nextbest.space import Parameter, Space
from nextbest.study import Study
from nextbest.support.errors import InvalidInput, did_you_mean
from nextbest.history.trials import ENDED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["Runs", "compare"]

Function = Callable[[Mapping[str, Any]], Any]

# A log scale cannot show a regret of 0, so plots stop at this share of the largest.
REGRET_FLOOR = 1e-8
# `compare` sets the first three, and runs that shared a storage would resume each other.
NOT_OF_A_METHOD = ("space", "objective", "seed", "storage", "name")


@dataclass(frozen=True, eq=False)
class Runs:
    """What `compare` returns. Each field but `objective` and `optimum` is a mapping by method.

    `studies` are the studies, `seconds` (seeds,) their CPU times, and `best` (seeds, budget) the best value
    so far. `best` is infinitely bad until a run has a feasible result.
    """

    objective: Minimize | Maximize
    optimum: float | None
    studies: Mapping[str, Sequence[Study]]
    best: Mapping[str, Array]
    seconds: Mapping[str, Array]

    @property
    def regret(self) -> dict[str, Array]:
        """By method, (seeds, budget): how far `best` falls short of the optimum."""
        if self.optimum is None:
            raise InvalidInput(
                "Regret is measured from the optimum. Give compare(..., optimum=), or read .best."
            )
        sign = self.objective.sign
        return {name: np.maximum(sign * (self.optimum - best), 0) for name, best in self.best.items()}

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Each method's median and quartiles over the seeds: of log regret, if the optimum is known."""
        from nextbest.plot.results import draw_bands

        label, bands = self._quartiles()
        if self.optimum is None:
            return draw_bands(bands, label, ax)
        largest = max(band[np.isfinite(band)].max(initial=0) for band in bands.values()) or 1.0
        floored = {name: np.maximum(band, REGRET_FLOOR * largest) for name, band in bands.items()}
        ax = draw_bands(floored, label, ax)
        ax.set_yscale("log")
        return ax

    def __repr__(self) -> str:
        label, bands = self._quartiles()
        width = max(map(len, [*bands, label]))
        lines = [f"{label:{width}}  {'median':>10}  {'quartiles':^24}  CPU s a run"]
        for name, band in bands.items():
            low, middle, high = band[:, -1]
            figures = f"{middle:10.4g}  {low:10.4g} to {high:<10.4g}  {self.seconds[name].mean():.2f}"
            lines.append(f"{name:{width}}  {figures}")
        return "\n".join(lines)

    def _quartiles(self) -> tuple[str, dict[str, Array]]:
        """What is shown, and by method its quartiles (3, budget) over the seeds."""
        if self.optimum is None:
            label, curves = f"Best {self.objective.name}", self.best
        else:
            label, curves = "Regret", self.regret
        bands = {}
        for name, curve in curves.items():
            # Quartiles are rounded outwards to a run, since interpolating towards infinity gives NaN.
            low, below = np.quantile(curve, [0.25, 0.5], axis=0, method="lower")
            above, high = np.quantile(curve, [0.5, 0.75], axis=0, method="higher")
            bands[name] = np.array([low, (below + above) / 2, high])
        return label, bands


def compare(
    function: Function,
    space: Space | Mapping[str, Parameter],
    objective: Minimize | Maximize | Preference,
    methods: Mapping[str, Mapping[str, Any]],
    *,
    budget: int,
    seeds: int | Iterable[int] = 5,
    start: int | None = None,
    batch: int = 1,
    optimum: float | None = None,
    truth: Callable[[Mapping[str, Any]], float] | None = None,
) -> Runs:
    """Run `function` for `budget` evaluations with each of `methods`, a name for some keywords of `Study`.

    With `start`, each run begins with that many random points, which are the same for every method. If
    results are noisy, `truth(params)` gives the objective without noise, and runs are scored by it.

    With `Preference()`, `function` gives a simulated person's utility, and the option with the higher one is
    preferred. `budget` counts questions, and a run is scored by the utility of its favourite after each.
    """
    subjective = isinstance(objective, Preference) and not objective.outcomes
    if not (subjective or isinstance(objective, Minimize | Maximize)):
        raise InvalidInput(
            f"compare follows one objective, such as Minimize(...), or Preference(); not {objective!r}."
        )
    if subjective and batch != 1:
        raise InvalidInput("Questions are asked one at a time, so leave batch= out.")
    _check_methods(methods)
    checked_count("budget", budget)
    if start is not None and checked_count("start", start) > budget:
        raise InvalidInput(f"start ({start}) is part of the budget ({budget}), so it cannot be larger.")
    listed = list(seeds if isinstance(seeds, Iterable) else range(checked_count("seeds", seeds)))
    if not listed:
        raise InvalidInput("seeds is empty. Give how many, or list them.")

    def run(study: Study) -> tuple[Array, float]:
        began = time.process_time()
        if subjective:
            return _favourites(study, function, budget, truth), time.process_time() - began
        if start:
            study.run(function, start, batch=start, progress=False)
        study.run(function, budget, batch=batch, progress=False)
        seconds = time.process_time() - began
        return _best_so_far(study, budget, truth), seconds

    shared: dict[str, Any] = {"initial": ("random", start)} if start else {}
    # All are made before any is run, so that a wrong keyword wastes no evaluation.
    studies = {
        name: [Study(space, objective, seed=seed, **{**shared, **keywords}) for seed in listed]
        for name, keywords in methods.items()
    }
    best, seconds = {}, {}
    for name, some in studies.items():
        best[name], seconds[name] = map(np.array, zip(*map(run, some), strict=True))
    return Runs(
        Maximize("utility") if isinstance(objective, Preference) else objective,
        optimum,
        studies,
        best,
        seconds,
    )


def _favourites(study: Study, utility: Function, budget: int, truth: Function | None) -> Array:
    """(budget,) the true utility of the first in the ranking, after each answer."""
    reached = []
    for _ in range(budget):
        loser, winner = sorted(study.ask_comparison(), key=lambda option: utility(option.params))
        study.prefer(winner, over=loser)
        reached.append((truth or utility)(study.ranking()[0].trial.params))
    return np.array(reached, dtype=float)


def _check_methods(methods: object) -> None:
    listed = list(methods.values()) if isinstance(methods, Mapping) else []
    if not listed or not all(isinstance(each, Mapping) for each in listed):
        example = {"default": {}, "short start": {"initial": 3}}
        raise InvalidInput(f"methods must map names to keywords of Study, as in {example}; not {methods!r}.")
    known = [name for name in inspect.signature(Study).parameters if name not in NOT_OF_A_METHOD]
    for keyword in itertools.chain(*listed):
        if keyword not in known:
            raise InvalidInput(f"A method cannot set {keyword!r}. {did_you_mean(keyword, known)}")


def _best_so_far(study: Study, budget: int, truth: Function | None) -> Array:
    """(budget,) A run that ended early keeps its last value."""
    (objective,) = study.goal.objectives
    gains = np.full(budget, -np.inf)
    for index, trial in enumerate(each for each in study.trials if each.state in ENDED):
        if trial.counts:
            value = truth(trial.params) if truth else trial.outcomes.get(objective.name, np.nan)
            gains[index] = np.fmax(objective.sign * value, -np.inf)
    return objective.sign * np.maximum.accumulate(gains)
