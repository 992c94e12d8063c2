"""Campaigns on the noisy processes, in which each batch is run on a day that shifts its results."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.real.runs import corpus
from benchmarks.real.searchers import Nextbest
from nextbest.strategy import DesignThen, GlobalStep

# The days' standard deviation is twice the effect that is sought: the gain over random search, which is
# the unit of regret, or the whole way from a typical setting to the best.
ARMS = [
    "none",
    *(f"{size} {how}" for size in ("unit", "whole") for how in ("ignored", "declared", "uncontrolled")),
]


def campaign(problem: Any, seed: int, batch: int, arm: str) -> list[float]:
    """The true regrets of the last recommendation, and of the best setting that was tried."""
    size, _, how = arm.partition(" ")
    strategy = DesignThen(GlobalStep(margin=0.02)) if how == "uncontrolled" else None
    rng, study = np.random.default_rng([seed, 1]), Nextbest(problem, seed, strategy=strategy).study
    whole = np.median(problem.losses(problem.sample(2000, rng))) - problem.best
    shifts = 2 * {"none": 0, "unit": problem.unit, "whole": whole}[size] * rng.standard_normal(problem.budget)
    for day in range(problem.budget // batch):
        for trial in study.ask(batch):
            loss = problem.measure(trial.params, rng) + shifts[day]
            study.tell(trial, loss, block=day if how in ("declared", "uncontrolled") else None)
    regrets = problem.regret([study.recommend().params, *(trial.params for trial in study.trials)])
    return [regrets[0], regrets[1:].min()]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real.blocks", description=__doc__)
    parser.add_argument("folder", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--batch", type=int, default=5)
    parser.add_argument("--arms", choices=ARMS, nargs="+", default=ARMS, help="compared with the first")
    parser.add_argument("--save", type=Path, help="keep the campaigns in this file, and reuse those in it")
    options = parser.parse_args()
    known = json.loads(options.save.read_text()) if options.save and options.save.exists() else {}
    problems = [each for each in corpus(options.folder) if each.family == "process"]
    regrets: dict[str, list[list[float]]] = {arm: [] for arm in options.arms}
    for seed in range(options.seeds):
        for arm, rows in regrets.items():
            for problem in problems:
                if (key := f"{problem.name} {seed} {options.batch} {arm}") not in known:
                    with threadpool_limits(1):
                        known[key] = campaign(problem, seed, options.batch, arm)
                rows.append(known[key])
            if options.save:
                options.save.write_text(json.dumps(known))
    print("| Shifts | Regret of the pick | Ratio | Of the best tried | Ratio |\n|---|---|---|---|---|")
    first = np.array(regrets[options.arms[0]])
    for arm, rows in regrets.items():
        means = np.mean(rows, axis=0)
        ratios = means / first.mean(axis=0)
        errors = np.std(rows - ratios * first, axis=0) / len(rows) ** 0.5 / first.mean(axis=0)
        cells = (f"{m:.2f} | {r:.2f} ± {e:.2f}" for m, r, e in zip(means, ratios, errors, strict=True))
        print(f"| {arm} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
