"""What told gradients are worth to the default: how many evaluations it takes to get as far without them.

python -m benchmarks.gradients
"""

import argparse

import numpy as np

from nextbest import Minimize, Real, Study
from nextbest.numerics.arrays import Array
from nextbest.problems import Problem, ellipsoid, hartmann6, rosenbrock

# A problem, and the evaluations with gradients. Runs without get `LONGER` times as many.
CASES = [(hartmann6(), 15), (ellipsoid(20).rotated(0).shifted(0), 40), (rosenbrock(20), 40)]
LONGER = 4


def regrets(problem: Problem, budget: int, seed: int, *, gradients: bool) -> Array:
    """(budget,) the least so far."""
    names, steps = [f"x{index}" for index in range(problem.dimension)], 1e-6 * np.eye(problem.dimension)

    def evaluate(params: dict[str, float]) -> dict[str, Array]:
        x = np.array([*params.values()])
        slopes = zip(names, (problem(x + steps) - problem(x - steps)) / 2e-6, strict=True)
        return {"y": problem(x)} | {f"dy/d{name}": slope for name, slope in slopes if gradients}

    space = {name: Real(*ends) for name, ends in zip(names, problem.bounds, strict=True)}
    study = Study(space, Minimize("y"), seed=seed).run(evaluate, budget, progress=False)
    return np.minimum.accumulate(problem.regret([[*trial.params.values()] for trial in study.trials]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print("Medians: the regret with gradients; that without; the evaluations that match it without")
    for problem, budget in CASES:
        reached = np.median([regrets(problem, budget, seed, gradients=True)[-1] for seed in seeds])
        plain = np.median([regrets(problem, LONGER * budget, seed, gradients=False) for seed in seeds], 0)
        needed = np.argmax(plain <= reached) + 1 if plain[-1] <= reached else f"over {len(plain)}"
        print(
            f"  {problem.name:<12} after {budget}: {reached:.2g} {plain[budget - 1]:.2g} {needed}", flush=True
        )


if __name__ == "__main__":
    main()
