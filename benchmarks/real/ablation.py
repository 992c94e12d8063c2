"""What each part of the default is worth, on real problems and on noise-free test functions.

Each pair of runs shares a problem and a seed. The first leaves out a random half of the parts, and the second
the other half. A regression on the pairs' differences then measures every part from every run.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.peers.nextbest import Nextbest as OnArrays
from benchmarks.quality import suite
from benchmarks.quality.score import FLOOR
from benchmarks.quality.task import run_task
from benchmarks.real.runs import corpus, run
from benchmarks.real.searchers import Nextbest
from benchmarks.real.tables import FAMILIES, table
from nextbest.gp import priors
from nextbest.strategy import Alternate, DesignThen, GlobalStep, OffPlateau, Repeating, UnlessNoisy
from nextbest.strategy.default import GLOBAL, LOCAL
from nextbest.surrogates import Automatic, automatic

NIL = [-12.0, 1e-3, 0.0]
# What to replace in order to leave out each part that is not a step: a constant, or kinds of prior.
PATCHED = {
    "The frame that follows curvature": ("nextbest.strategy.trust_region.ADAPTATION", 0.0),
    "Warps": ("nextbest.gp.warps.STRONGEST", 1e-9),
    "Simple effects": dict.fromkeys(("bowl", "slope", "choice", "square", "product"), NIL),
    "The rough part": {"rough": NIL},
}
PARTS = [
    "Local steps",
    "`UnlessNoisy`",
    "`Repeating`",
    "`OffPlateau`",
    "The margin",
    "Four members",
    *PATCHED,
]


def scored(score: Callable[..., float], kept: set[str]) -> float:
    """`score` of the default with only the `kept` parts."""
    first: Any = GLOBAL.step if "The margin" in kept else GlobalStep()
    step = Repeating(first) if "`Repeating`" in kept else first
    if "Local steps" in kept:
        step = Alternate(step, UnlessNoisy(LOCAL.step) if "`UnlessNoisy`" in kept else LOCAL.step)
    step = OffPlateau(step) if "`OffPlateau`" in kept else step
    with ExitStack() as stack:
        for change in (PATCHED[part] for part in PATCHED.keys() - kept):
            stack.enter_context(
                patch.dict(priors.USUAL, change) if isinstance(change, dict) else patch(*change)
            )
        automatic._configured.cache_clear()
        return score(strategy=DesignThen(step), model=Automatic(4 if "Four members" in kept else 1))


def on_problem(problem: Any, seed: int, **options: Any) -> float:
    regrets = run(problem, partial(Nextbest, **options), seed, 1, False)["regrets"]
    return float(np.log1p(regrets[len(regrets) // 4 :]).mean())


def on_function(task: Any, seed: int, **options: Any) -> float:
    return float(np.log10(max(run_task(task, partial(OnArrays, **options), seed).regrets[-1], FLOOR)))


def effects(score: Callable[..., float], cases: list[Any], pairs: int) -> list[str]:
    """How much each part lowers the score, with its standard error."""
    rng = np.random.default_rng(0)
    signs, differences = rng.choice([-1, 1], (pairs, len(PARTS))), []
    for seed, row in enumerate(signs):
        one = partial(score, cases[seed % len(cases)], 1000 + seed)
        halves = [{part for part, sign in zip(PARTS, row, strict=True) if sign == side} for side in (-1, 1)]
        differences.append(scored(one, halves[0]) - scored(one, halves[1]))
    gains, (misfit,), *_ = np.linalg.lstsq(signs, differences)
    return [f"{gain:+.2f} ± {(misfit / (pairs - len(PARTS)) / pairs) ** 0.5:.2f}" for gain in gains]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real.ablation", description=__doc__)
    parser.add_argument("folder", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("--pairs", type=int, default=150)
    options = parser.parse_args()
    problems = corpus(options.folder)
    with threadpool_limits(1):
        columns = [
            effects(on_problem, [p for p in problems if p.family == each], options.pairs)
            for each in FAMILIES[:3]
        ]
        columns.append(effects(on_function, suite.select("tuning", ["continuous"]), options.pairs))
    print(table([["Part", *FAMILIES[:3], "functions"], *map(list, zip(PARTS, *columns, strict=True))]))


if __name__ == "__main__":
    main()
