"""How reliably the tutorials reach their optima: `python -m benchmarks.workloads [NAME ...] [--seeds 10]`."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from docs.tutorials import build

# The share of the seeds that must end within the tolerance.
SHARE = 0.9


class Check(NamedTuple):
    """The final regrets of so many seeds, from 0 on, each of a run as long as the tutorial's."""

    regrets: Callable[[int], list[float]]
    tolerance: float


def thompson_regrets(seeds: int) -> list[float]:
    script, _ = build.run("thompson", until="optimise")
    studies = [script.optimise(seed, script.ROUNDS) for seed in range(seeds)]
    return [study.best.outcomes["y"] - script.OPTIMUM for study in studies]


def race_regrets(page: str, method: str, seeds: int) -> list[float]:
    script, _ = build.run(page, until="race")
    runs = script.race({method: script.METHODS[method]}, seeds)
    return np.maximum(script.OPTIMUM - runs.best[method][:, -1], 0)


def by_hand_regrets(seeds: int) -> list[float]:
    # The first half of the script is only passed through, so it gets one seed.
    script, _ = build.run("ucb", until="by_hand", SEEDS=1)
    return [script.regret(script.by_hand(seed))[-1] for seed in range(seeds)]


CHECKS = {
    "thompson": Check(thompson_regrets, 0.01),
    # A score of 3.15, which is far above the second mode, 2.08.
    "composite": Check(partial(race_regrets, "composite", "Multi-task GP"), 0.08),
    "composite_independent": Check(partial(race_regrets, "composite", "Independent GPs"), 0.08),
    "ucb": Check(partial(race_regrets, "ucb", "UCB"), 1e-3),
    "ucb_by_hand": Check(by_hand_regrets, 1e-3),
    # A tenth of the noise in one judgement.
    "preferences": Check(partial(race_regrets, "preferences", "EUBO"), 0.01),
}


def main(arguments: list[str] | None = None) -> bool:
    """Print a line for each check, and return whether all passed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(CHECKS)}")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"there is no check called {unknown.pop()!r}")
    passed, width = [], max(map(len, CHECKS))
    for name in options.names or CHECKS:
        check, began = CHECKS[name], time.process_time()
        with build.in_scratch_folder(), threadpool_limits(1):
            regrets = np.array(check.regrets(options.seeds))
        seconds, hits = (time.process_time() - began) / options.seeds, (regrets <= check.tolerance).sum()
        passed.append(hits >= SHARE * options.seeds)
        tally = f"{hits} of {options.seeds} within {check.tolerance:.3g} (needs {SHARE:.0%})"
        print(f"{name:{width}} {'ok   ' if passed[-1] else 'SHORT'} {tally}, {seconds:.2f} CPU s a run")
        print(f"{'':{width}} regrets", *(f"{regret:.2g}" for regret in regrets), flush=True)
    return all(passed)


if __name__ == "__main__":
    raise SystemExit(not main())
