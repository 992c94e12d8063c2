"""Whether stated shares outside a limit, and the chances of windows, come true on the noisy processes.

The limit lies halfway from a typical result to the best. Each tolerance is a twentieth of its range.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from benchmarks.real.runs import corpus
from benchmarks.real.searchers import Nextbest
from benchmarks.real.tables import table

LOOKS, RUNS, TOLERANCE = (24, 48), 300, 0.05


def judged(problem: Any, seed: int) -> list[list[float]]:
    """At each look: the stated and the true share outside; and a window's chance, its true mean and least."""
    rng, rows = np.random.default_rng([seed, *problem.name.encode()]), []
    limit = (np.median(problem.losses(problem.sample(2000, rng))) + problem.best) / 2
    ranges = {name: each for name, each in problem.parameters.items() if "low" in each}
    widths = {name: TOLERANCE * (each["high"] - each["low"]) for name, each in ranges.items()}
    study = Nextbest(
        problem, int(rng.integers(2**31)), constraints=f"loss <= {limit:.9f}", tolerances=widths
    ).study

    def within(pick: Any, ends: dict[str, Any], shares: np.ndarray) -> np.ndarray:
        lows, highs = np.array([*ends.values()], dtype=float).reshape(-1, 2).T
        settings = [{**pick, **dict(zip(ends, row, strict=True))} for row in lows + shares * (highs - lows)]
        return ndtr((limit - problem.losses(settings)) / problem.noise)

    for look in LOOKS:
        with threadpool_limits(1):
            pick = study.run(lambda setting: problem.measure(setting, rng), look, progress=False).recommend()
            window = study.decide().window
        errors = {name: (pick.params[name] - each, pick.params[name] + each) for name, each in widths.items()}
        outside = 1 - within(pick.params, errors, rng.random((RUNS, len(errors)))).mean()
        rows.append([1 - pick.chance_feasible, outside, np.nan, np.nan, np.nan])
        if window:
            shares = rng.random((RUNS, len(window.ranges)))
            inside, corners = (within(pick.params, window.ranges, each) for each in (shares, shares.round()))
            rows[-1][2:] = window.chance, inside.mean(), corners.min()
    return rows


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.robust.shares", description=__doc__)
    parser.add_argument("folder", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    problems = [each for each in corpus(options.folder) if each.family == "process"]
    with ProcessPoolExecutor() as pool:
        runs = [pool.map(partial(judged, each), range(options.seeds)) for each in problems]
        stated, outside, chance, inside, least = np.concatenate([rows for each in runs for rows in each]).T
    lines = [["Figure", "Cases", "Stated", "True", "Mean error either way"]]
    pairs = {
        "Share outside": (stated, outside),
        "Window, inside": (chance, inside),
        "Window, worst corner": (chance, least),
    }
    for name, (said, true) in pairs.items():
        means = (f"{np.nanmean(each):.1%}" for each in (said, true, abs(said - true)))
        lines.append([name, str(np.isfinite(said).sum()), *means])
    print(table(lines))


if __name__ == "__main__":
    main()
