"""Score the setting that a user would take, on random problems of the kinds that mislead a search.

The score is log₂(1 + regret), with regret capped at 15, at half of the budget and at its end. The setting is
our recommendation, or a peer's best measured result.
"""

import argparse
import math
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.real.searchers import SEARCHERS, Nextbest
from benchmarks.real.tables import table

WORST = 15


def kinds_in(folder: Path) -> Any:
    sys.path.insert(0, str(folder))
    return import_module("kinds")


def score(problem: Any, searcher: Callable[[Any, int], Any], seed: int) -> float:
    """Each problem has its own luck, for the design and for the noise."""
    own_seed = zlib.crc32(f"{problem.name} {seed}".encode())
    rng, search = np.random.default_rng([own_seed, 1]), searcher(problem, own_seed)
    results, regrets = [], []
    with threadpool_limits(1):
        for count in range(1, problem.budget + 1):
            (setting,) = search.ask(1)
            search.tell([loss := problem.measure(setting, rng)])
            results += [] if math.isnan(loss) else [(loss, setting)]
            if count in (problem.budget // 2, problem.budget):
                regrets.append(problem.regret([_pick(search, results)])[0] if results else WORST)
    return float(np.log2(1 + np.minimum(regrets, WORST)).mean())


def _pick(search: Any, results: list[tuple[float, Any]]) -> Any:
    if isinstance(search, Nextbest):
        return dict(search.study.recommend().params)
    return min(results, key=lambda each: each[0])[1]


def _of_kind(folder: Path, searcher: str, kind: str, seed: int) -> float:
    return score(kinds_in(folder).problem(kind, seed), SEARCHERS[searcher], seed)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kinds", description=__doc__)
    parser.add_argument("kinds", type=Path, help="the folder with kinds.py")
    parser.add_argument("--searcher", choices=SEARCHERS, nargs="+", default=["nextbest"])
    parser.add_argument("--only", nargs="+", help="some of the kinds")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    kinds, columns = options.only or kinds_in(options.kinds).KINDS, []
    jobs = [(kind, options.first_seed + seed) for kind in kinds for seed in range(options.seeds)]
    with ProcessPoolExecutor() as pool:
        for searcher in options.searcher:
            found = pool.map(partial(_of_kind, options.kinds, searcher), *zip(*jobs, strict=True))
            scores = np.reshape(list(found), (len(kinds), -1))
            rows = [*scores, scores.mean(axis=0)]
            columns.append([f"{row.mean():.2f} ± {row.std() / len(row) ** 0.5:.2f}" for row in rows])
    print(table([["Kind", *options.searcher], *map(list, zip([*kinds, "All"], *columns, strict=True))]))


if __name__ == "__main__":
    main()
