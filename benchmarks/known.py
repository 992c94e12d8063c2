"""Angles with optima at the seam, and the time of a suggestion with many campaigns or molecules."""

import argparse
import itertools
import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nextbest import Minimize, Molecule, Real, Study

# Four angles count as solved within this of the least loss, in this many trials.
SOLVED, BUDGET = 0.05, 40


def angles(seeds: int) -> None:
    def loss(params: dict[str, float], best: np.ndarray) -> float:
        turns = np.radians(np.array([*params.values()]) - best)
        return float(np.sum(1 - np.cos(turns)) + 0.5 * np.sum(1 - np.cos(np.diff(turns))))

    for label, centre in (("at the seam", 0), ("mid-range", 180)):
        losses = []
        for seed in range(seeds):
            best = centre + np.random.default_rng(seed).uniform(-10, 10, 4)
            study = Study({name: Real(0, 360, periodic=True) for name in "abcd"}, Minimize("y"), seed=seed)
            losses.append(study.run(lambda p, best=best: loss(p, best), BUDGET).best.outcomes["y"])
        print(f"{label}: {np.sum(np.less(losses, SOLVED))} of {seeds} solved, median {np.median(losses):.4f}")


def campaigns(_: int) -> None:
    names, rng = list("abcdef"), np.random.default_rng(0)
    study = Study({name: Real(0, 1) for name in names}, Minimize("y"), seed=0)
    for _ in range(50):
        x = rng.random((200, 6))
        losses = np.abs(x - rng.normal(0.3, 0.1, 6)).sum(axis=1)
        study.learn_from(pd.DataFrame(x, columns=names).assign(y=losses))
    _timed(study, lambda p: sum(abs(each - 0.3) for each in p.values()), 25)


def molecules(_: int) -> None:
    links = ("C", "CO", "CN", "C(F)", "C(C)", "CS", "C(=O)", "C=C", "C(O)", "c1ccc(cc1)")
    smiles, start = ["".join(parts) for parts in itertools.product(links, repeat=5)], time.process_time()
    study = Study({"m": Molecule(smiles)}, Minimize("y"), seed=0)
    print(f"reading {len(smiles):,} molecules: {time.process_time() - start:.1f} s")
    _timed(
        study, lambda p: p["m"].count("F") - p["m"].count("N") + 0.01 * len(p["m"]), 3, told=smiles[::2500]
    )


def _timed(study: Study, loss, count: int, told=()) -> None:
    for each in told:
        study.tell({"m": each}, loss({"m": each}))
    seconds = []
    for _ in range(count):
        start = time.process_time()
        trial = study.ask()
        seconds.append(time.process_time() - start)
        study.tell(trial, loss(trial.params))
    print(
        f"first {seconds[0]:.2f} s; then median {np.median(seconds[1:]):.3f}, most {max(seconds[1:]):.3f} s"
    )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (angles, campaigns, molecules)}
    parser = argparse.ArgumentParser("python -m benchmarks.known", description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    with threadpool_limits(1):
        jobs[options.job](options.seeds)
