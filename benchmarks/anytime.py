"""`NextbestPruner` against TPE with the median pruner, wherever the study is cut off.

    python -m benchmarks.anytime [--corpus CORPUS] [--seeds 6] [--first-seed 0] [--trials 100]

Test functions of 3 to 10 parameters are given three kinds of learning curve. With CORPUS, the folder of real
problems, every sixth task of lcbench is run too. Regret is that of the best completed trial.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import optuna
from threadpoolctl import threadpool_limits

from benchmarks.paying import curve
from benchmarks.pruning import mean_and_error
from benchmarks.real.runs import corpus
from benchmarks.real.searchers import Optuna
from nextbest import problems
from nextbest.integrations.optuna import NextbestPruner, NextbestSampler

CUTS, STEPS, NOISE = (10, 15, 30, 100), 30, 0.03
FUNCTIONS = (
    problems.hartmann3(),
    problems.levy(4),
    problems.rosenbrock(5),
    problems.hartmann6(),
    problems.ackley(8),
    problems.styblinski_tang(10),
)
# The pace of a curve, from the position of the first parameter and the share of settings that end better.
PACES = {
    "even pace": lambda position, rank: 4.0,
    "crossing": lambda position, rank: 1.5 * 8**position,
    "best start slowest": lambda position, rank: 2 + 10 * rank,
}


class Trained:
    """A test function as the last value of a falling curve, with the interface of the corpus."""

    def __init__(self, function, pace, seed):
        self.function, self.pace, self.rng = function.shifted(seed), pace, np.random.default_rng(seed)
        self.bounds, self.best = self.function.bounds, function.optimum
        self.parameters = {
            f"x{index}": {"low": low, "high": high} for index, (low, high) in enumerate(self.bounds.tolist())
        }
        self.sample = np.sort(self.function(self.rng.uniform(*self.bounds.T, (1000, len(self.bounds)))))

    def __call__(self, setting):
        x = np.array(list(setting.values()))
        final, spread = float(self.function(x)), np.median(self.sample) - self.best
        pace = self.pace(np.interp(x[0], self.bounds[0], [0, 1]), self.sample.searchsorted(final) / 1000)
        left = (np.exp(-pace * np.arange(1, STEPS + 1) / STEPS) - np.exp(-pace)) / -np.expm1(-pace)
        return (final + 2 * spread * left * self.rng.lognormal(0, NOISE, STEPS)).tolist()


def run(problem, losses_of, seed, trials, *, ours):
    """(2, cuts) the regret, and the whole trials' worth of steps that were spent."""
    search, steps = (
        Optuna(problem, seed, "TPESampler"),
        len(losses_of(Optuna(problem, 0, "TPESampler").ask(1)[0])),
    )
    sampler = NextbestSampler(seed=seed) if ours else search.study.sampler
    pruner = NextbestPruner(steps) if ours else optuna.pruners.MedianPruner()
    search.study, log = optuna.create_study(sampler=sampler, pruner=pruner), []
    for _ in range(trials):
        losses, (trial,) = losses_of(search.ask(1)[0]), search.trials
        for step, loss in enumerate(losses, 1):
            trial.report(loss, step)
            if step < steps and trial.should_prune():
                search.study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            search.tell([loss])
        log.append((loss - problem.best if step == steps else np.inf, step / steps))
    regrets, costs = np.transpose(log)
    rows = [cut - 1 for cut in CUTS if cut <= trials]
    return np.array([np.minimum.accumulate(regrets)[rows].clip(1e-4), np.cumsum(costs)[rows]])


def families(folder, seeds):
    """Each family's name, and its runs as (problem, curves, seed). Every run has a seed of its own."""
    for name, pace in PACES.items():
        cases = [(each, 100 * seed + row) for seed in seeds for row, each in enumerate(FUNCTIONS)]
        yield name, [(made := Trained(each, pace, seed), made, seed) for each, seed in cases]
    if folder:
        tasks = [each for each in corpus(folder) if each.source == "lcbench"][::6]
        cases = [(each, 100 * seed + row) for seed in seeds for row, each in enumerate(tasks)]
        yield "lcbench", [(each, partial(curve, each), seed) for each, seed in cases]


def main(folder, seeds, trials):
    cuts = [cut for cut in CUTS if cut <= trials]
    print("log₁₀ of our regret over TPE's, ± a standard error; and our steps as a share of TPE's\n")
    print(f"| Curves | Runs | {' | '.join(f'{cut} trials' for cut in cuts)} |\n{'|---' * (len(cuts) + 2)}|")
    for name, runs in families(folder, seeds):
        ours, theirs = (np.array([run(*each, trials, ours=side) for each in runs]) for side in (True, False))
        ratios, shares = np.log10(ours[:, 0] / theirs[:, 0]), ours[:, 1].sum(0) / theirs[:, 1].sum(0)
        cells = (
            f"{mean_and_error(each)} ({share:.2f})" for each, share in zip(ratios.T, shares, strict=True)
        )
        print(f"| {name} | {len(runs)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--corpus", type=Path)
    for option, default in (("--seeds", 6), ("--first-seed", 0), ("--trials", CUTS[-1])):
        parser.add_argument(option, type=int, default=default)
    given = parser.parse_args()
    with threadpool_limits(1):
        main(given.corpus, range(given.first_seed, given.first_seed + given.seeds), given.trials)
