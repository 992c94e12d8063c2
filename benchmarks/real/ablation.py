"""What each part of the default is worth: on real problems, the kinds, test functions and noisy grids.

Each pair of runs shares a problem and a seed. The first leaves out a random half of the parts, and the second
the other half. A regression on the pairs' differences then measures every part from every run.
"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import kinds
from benchmarks.peers.nextbest import Nextbest as OnArrays
from benchmarks.quality import suite
from benchmarks.quality.score import FLOOR
from benchmarks.quality.task import run_task
from benchmarks.real.runs import corpus
from benchmarks.real.searchers import Nextbest
from benchmarks.real.tables import FAMILIES, table
from nextbest.gp import priors
from nextbest.strategy import Alternate, DesignThen, GlobalStep, OffPlateau, Repeating, UnlessNoisy
from nextbest.strategy.default import GLOBAL, LOCAL
from nextbest.surrogates import Automatic, automatic

NIL = [-12.0, 1e-3, 0.0]
# What to replace in order to leave out each part that is not a step: a name in nextbest, or kinds of prior.
PATCHED = {
    "The frame that follows curvature": ("strategy.trust_region.ADAPTATION", 0.0),
    "No local steps towards a known peak": ("strategy.trust_region.SAME_PEAK", 0.0),
    "Filling a gap when no gain is in sight": ("strategy.steps.NEGLIGIBLE_GAIN", 1e-300),
    "A repeat to measure the noise": ("strategy.repeating.ENOUGH_RESULTS", np.inf),
    "Repeats of contenders": ("strategy.repeating._contender", lambda *_: None),
    "Plateaus as failures": ("surrogates.ranking.PLATEAU_SHARE", np.inf),
    "Cliffs as failures": ("surrogates.ranking.CLIFF", (np.inf, np.inf)),
    "Failures towards the bounds": ("surrogates.Automatic._of_failures", partial(Automatic, 1)),
    "Warps": ("gp.warps.STRONGEST", 1e-9),
    "Simple effects": dict.fromkeys(("bowl", "slope", "choice", "square", "product"), NIL),
    "The rough part": {"rough": NIL},
    "The pick: caution": ("advice.recommendation.OBJECTIVE_CAUTION", 0.0),
    "The pick: an untried setting's risk": ("advice.recommendation.SURPRISE", 0.0),
    "The pick: a choice's own readings": ("advice.recommendation._with_readings", lambda *each: each[-1]),
}
STEPS = ["Local steps", "`UnlessNoisy`", "`Repeating`", "`OffPlateau`", "The margin"]
PARTS = [*STEPS, "Four samples", *PATCHED]


class NoisyGrid:
    """Five peaks of nearly one height on about 70 settings. Regret is in standard deviations of the noise."""

    name, budget = "grid", 50

    def __init__(self, seed: int) -> None:
        rng, dimension = np.random.default_rng(seed), 1 + seed % 2
        size, self.noise = round(70 ** (1 / dimension)), rng.uniform(0.05, 0.25)
        self.parameters = {f"x{i}": {"low": 0, "high": size, "integer": True} for i in range(dimension)}
        offsets = np.indices([size + 1] * dimension).T[..., None, :] / size - rng.random((5, dimension))
        shapes = np.exp(-0.5 * np.square(offsets).sum(axis=-1) / rng.uniform(0.08, 0.3, 5) ** 2)
        self.losses = -(rng.uniform(0.7, 1, 5) * shapes).max(axis=-1)

    def measure(self, setting: dict[str, int], rng: np.random.Generator) -> float:
        return self.losses[*setting.values()] + self.noise * rng.normal()

    def regret(self, settings: list[dict[str, int]]) -> list[float]:
        return [(self.losses[*each.values()] - self.losses.min()) / self.noise for each in settings]


def scored(score: Callable[..., float], kept: set[str]) -> float:
    """`score` of the default with only the `kept` parts."""
    first: Any = GLOBAL.step if "The margin" in kept else GlobalStep()
    step = Repeating(first) if "`Repeating`" in kept else first
    if "Local steps" in kept:
        step = Alternate(step, UnlessNoisy(LOCAL.step) if "`UnlessNoisy`" in kept else LOCAL.step)
    step = OffPlateau(step) if "`OffPlateau`" in kept else step
    with ExitStack() as stack, threadpool_limits(1):
        for change in (PATCHED[part] for part in PATCHED.keys() - kept):
            is_prior = isinstance(change, dict)
            stack.enter_context(
                patch.dict(priors.USUAL, change) if is_prior else patch(f"nextbest.{change[0]}", change[1])
            )
        automatic._configured.cache_clear()
        return score(partial(searching, DesignThen(step), 4 if "Four samples" in kept else 1))


def searching(strategy: Any, samples: int, adapter: Any, *arguments: Any) -> Any:
    """With the samples as a part of the default model, so that advice still takes its own number."""
    search = adapter(*arguments, strategy=strategy)
    asker = search.study._asker
    search.study._asker = replace(asker, choice=replace(asker.choice, automatic=Automatic(samples)))
    return search


def on_problem(problem: Any, seed: int, searcher: Callable[..., Any]) -> float:
    return kinds.score(problem, partial(searcher, Nextbest), seed)


def on_function(task: Any, seed: int, searcher: Callable[..., Any]) -> float:
    return float(np.log10(max(run_task(task, partial(searcher, OnArrays), seed).regrets[-1], FLOOR)))


@cache
def cases(real: Path, family: str) -> list[Any]:
    if family == "functions":
        return suite.select("tuning", ["continuous"])
    return [each for each in corpus(real) if each.family == family]


def difference(real: Path, folder: Path, family: str, seed: int, signs: np.ndarray) -> float:
    """The score with the parts whose `signs` are −1, less that with the others."""
    listed = cases(real, family)
    drawn = NoisyGrid if family == "grids" else partial(kinds.kinds_in(folder).problem, family)
    case = listed[seed % len(listed)] if listed else drawn(seed)
    one = partial(on_function if family == "functions" else on_problem, case, seed)
    halves = [{part for part, sign in zip(PARTS, signs, strict=True) if sign == side} for side in (-1, 1)]
    return scored(one, halves[0]) - scored(one, halves[1])


def effects(signs: np.ndarray, differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much each part lowers the score, and the standard errors."""
    gains, (misfit,), *_ = np.linalg.lstsq(signs, differences)
    return gains, np.sqrt(misfit / (len(signs) - len(PARTS)) * np.linalg.inv(signs.T @ signs).diagonal())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real.ablation", description=__doc__)
    parser.add_argument("real", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("kinds", type=Path, help="the folder with kinds.py")
    parser.add_argument("--pairs", type=int, default=60, help="of a kind; a family gets three times as many")
    options = parser.parse_args()
    names, rng, found = kinds.kinds_in(options.kinds).KINDS, np.random.default_rng(0), {}
    families = (*FAMILIES[:3], "functions", "grids")
    with ProcessPoolExecutor() as pool:
        for family in (*families, *names):
            signs = rng.choice([-1, 1], (options.pairs * (3 if family in families else 1), len(PARTS)))
            each = partial(difference, options.real, options.kinds, family)
            found[family] = signs, np.array(list(pool.map(each, 5000 + np.arange(len(signs)), signs)))
    found["kinds"] = tuple(np.concatenate([found[name][part] for name in names]) for part in (0, 1))
    gains, errors = ({name: effects(*each)[part] for name, each in found.items()} for part in (0, 1))
    heads = (f"{name}, ± {errors[name].mean():.2f}" for name in (*families, "kinds"))
    lines = [["Part", *heads, "The kind that needs it most"]]
    for row, part in enumerate(PARTS):
        most = max(names, key=lambda name: gains[name][row] / errors[name][row])
        cells = (f"{gains[name][row]:+.2f}" for name in (*families, "kinds"))
        lines.append([part, *cells, f"{most}, {gains[most][row]:+.2f} ± {errors[most][row]:.2f}"])
    print(table(lines))


if __name__ == "__main__":
    main()
