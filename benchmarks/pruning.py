"""The Optuna sampler against TPE when trials are pruned.

    python -m benchmarks.pruning [--seeds 10] [--first-seed 0]

A trial reports a curve that lies below, at or above its final value. Except in the middle case the curves
are noisy and cross, so pruners make mistakes. Odd seeds maximise the negative, reports and all. Regret is
that of the best completed trial.
"""

import argparse
from itertools import product

import numpy as np
import optuna
from threadpoolctl import threadpool_limits

from nextbest import problems
from nextbest.integrations.optuna import NextbestSampler

TRIALS, STEPS = 50, 9
PROBLEMS = {
    "Branin": problems.branin(),
    "Hartmann-6": problems.hartmann6(),
    "Levy-4": problems.levy(4),
    "Rosenbrock-3": problems.rosenbrock(3),
}
PRUNERS = {
    "default": optuna.pruners.MedianPruner,
    "Hyperband": lambda: optuna.pruners.HyperbandPruner(max_resource=STEPS),
}
# A report as a multiple of the final loss, given how much of the way the trial has still to go.
CURVES = {"below": lambda left: 1 - left, "equal": lambda left: 1, "above": lambda left: 1 + 3 * left}
NOISE = 0.05


def log_regret(sampler, pruner, curve, problem, seed):
    """The log₁₀ of one study's regret."""
    sign, problem, rng = (-1) ** seed, problem.shifted(seed), np.random.default_rng(seed)

    def objective(trial):
        x = [trial.suggest_float(f"x{index}", *ends) for index, ends in enumerate(problem.bounds.tolist())]
        loss = 1 + float(problem(x)) - problem.optimum
        pace = np.interp(x[0], problem.bounds[0], [0.8, 1.25])  # like a learning rate
        for step in range(1, STEPS + 1):
            left = (1 - step / STEPS) ** pace
            trial.report(sign * loss * curve(left) ** rng.normal(1, NOISE), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return sign * loss

    study = optuna.create_study(
        direction="minimize" if sign > 0 else "maximize",
        sampler=sampler(seed=seed),
        pruner=pruner(),
        study_name=str(seed),  # decides Hyperband's brackets
    )
    study.optimize(objective, n_trials=TRIALS)
    return np.log10(max(sign * study.best_value - 1, 1e-6))


def mean_and_error(differences):
    return f"{differences.mean():+.2f} ± {differences.std(ddof=1) / differences.size**0.5:.2f}"


def main(seeds):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"log₁₀ of our regret over TPE's after {TRIALS} trials: mean ± standard error, {len(seeds)} seeds")
    print(f"\n| Pruner | Reports | {' | '.join(PROBLEMS)} | All | Runs no worse |")
    print("|---" * (len(PROBLEMS) + 4) + "|")
    for pruner, curve in product(PRUNERS, CURVES):
        ours, theirs = (
            np.array(
                [
                    [log_regret(sampler, PRUNERS[pruner], CURVES[curve], problem, seed) for seed in seeds]
                    for problem in PROBLEMS.values()
                ]
            )
            for sampler in (NextbestSampler, optuna.samplers.TPESampler)
        )
        cells = " | ".join(map(mean_and_error, [*(ours - theirs), ours - theirs]))
        print(f"| {pruner} | {curve} | {cells} | {np.sum(ours <= theirs)} of {ours.size} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        main(range(arguments.first_seed, arguments.first_seed + arguments.seeds))
