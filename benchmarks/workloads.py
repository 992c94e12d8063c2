"""How reliably the examples reach their optima: `python -m benchmarks.workloads [NAME ...] [--seeds 10]`."""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from examples import composite, thompson, ucb, ucb_by_hand


class Check(NamedTuple):
    """`share` of the seeds must end with a regret of at most `tolerance`."""

    regrets: Callable[[int], list[float]]
    tolerance: float
    share: float


def thompson_regrets(seeds: int) -> list[float]:
    studies = [thompson.optimise(15 - thompson.FIRST, seed) for seed in range(seeds)]
    return [study.best.outcomes["y"] - thompson.OPTIMUM for study in studies]


def composite_regrets(seeds: int) -> list[float]:
    return composite.race({"default": {}}, seeds).regret["default"][:, -1]


def ucb_regrets(seeds: int) -> list[float]:
    return ucb.race({"UCB": ucb.METHODS["UCB"]}, seeds).regret["UCB"][:, -1]


def by_hand_regrets(seeds: int) -> list[float]:
    return [ucb_by_hand.regret(ucb_by_hand.optimise(seed))[-1] for seed in range(seeds)]


CHECKS = {
    "thompson": Check(thompson_regrets, 0.01, 0.8),
    "ucb": Check(ucb_regrets, 1e-3, 1.0),
    "ucb_by_hand": Check(by_hand_regrets, 1e-3, 1.0),
    "composite": Check(composite_regrets, composite.OPTIMUM - 3.15, 0.8),
}


def main(arguments: list[str] | None = None) -> bool:
    """Print a line for each check, and return whether all passed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(CHECKS)}")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"there is no check called {unknown.pop()!r}")
    passed = []
    for name in options.names or CHECKS:
        check, began = CHECKS[name], time.process_time()
        with threadpool_limits(1):
            regrets = np.array(check.regrets(options.seeds))
        seconds, hits = (time.process_time() - began) / options.seeds, (regrets <= check.tolerance).sum()
        passed.append(hits >= check.share * options.seeds)
        tally = f"{hits} of {options.seeds} within {check.tolerance:.3g} (needs {check.share:.0%})"
        print(f"{name:12} {'ok   ' if passed[-1] else 'SHORT'} {tally}, {seconds:.2f} CPU s a run")
        print(f"{'':12} regrets", *(f"{regret:.2g}" for regret in regrets), flush=True)
    return all(passed)


if __name__ == "__main__":
    raise SystemExit(not main())
