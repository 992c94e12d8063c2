"""Hypervolume and feasible regret at an equal budget, against Optuna's GPSampler and BoTorch.

python -m benchmarks.outcomes --data DIR

With several objectives, the regret is the share of the true front's hypervolume that is missed. BoTorch needs
the reference point that this is measured from, and is given it. Optuna and nextbest choose their own, unless
`--thresholds` gives it to nextbest too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from moocore import hypervolume

from benchmarks.contest import contest, parser
from benchmarks.peers import Domain
from benchmarks.peers.nextbest import Nextbest
from benchmarks.quality.tables import Table
from benchmarks.quality.task import Instance, Task
from benchmarks.timing.jobs import random_points, with_front, with_limits, with_objectives
from nextbest import Minimize, problems

BUDGET = 40


def front_task(family: str, name: str, make: Callable[[], Instance]) -> Task:
    """A run asks for the regret of each new point, which here is that of all the points so far."""

    def instance(seed: int) -> Instance:
        whole, seen = make(), []

        def regret(x: np.ndarray) -> np.ndarray:
            seen.extend(x)
            return np.array([whole.regret(np.array(seen))])

        return replace(whole, regret=regret)

    return Task(family, name, instance, BUDGET)


def on_objectives(problem: problems.MultiObjectiveProblem) -> Task:
    name = f"{problem.name} {problem.dimension}d, {len(problem.reference)} objectives"
    return front_task("fronts", name, lambda: with_objectives(problem))


def on_limits(problem: problems.ConstrainedProblem) -> Task:
    """Until a feasible point is found, the regret is about the objective's worst."""
    plain = with_limits(problem)
    worst = problem(random_points(plain.domain, 10_000, 0)).max() - problem.optimum
    instance = replace(plain, regret=lambda x: np.minimum(problem.regret(x), worst))
    return Task("constrained", problem.name, lambda seed: instance, BUDGET)


@cache
def yield_and_cost(data: Path) -> Instance:
    """Garrido Torres et al. 2022: 1,728 reactions. The reference is the worst yield and the worst cost."""
    frame = pd.read_csv(
        data / "edboplus_yield_cost" / "experiments_yield_and_cost.csv", index_col="new_index"
    )
    inputs, points = Table(frame.drop(columns=["yield", "cost"]), frame["yield"]).encode()
    losses = np.column_stack([-frame["yield"], frame["cost"]])
    by_point = dict(zip(map(tuple, points), losses, strict=True))
    domain = Domain(inputs, points, objectives=2, reference=losses.max(axis=0))
    whole = hypervolume(losses, domain.reference)
    return with_front(domain, lambda x: np.array([by_point[tuple(point)] for point in x]), whole)


def tasks(data: Path | None) -> list[Task]:
    fronts = [
        problems.zdt1(5),
        problems.zdt2(5),
        problems.zdt3(5),
        problems.dtlz2(5, 2),
        problems.dtlz2(5, 3),
    ]
    limited = [problems.gramacy(), problems.gardner(), problems.tension_spring()]
    tables = [front_task("tables", "edboplus_yield_cost", lambda: yield_and_cost(data))] if data else []
    return [*map(on_objectives, fronts), *map(on_limits, limited), *tables]


def with_thresholds(domain: Domain, seed: int) -> Nextbest:
    if domain.reference is None:
        return Nextbest(domain, seed)
    thresholds = zip(domain.outcomes, domain.reference.tolist(), strict=True)
    return Nextbest(domain, seed, objective=[Minimize(name, threshold=worst) for name, worst in thresholds])


def main() -> None:
    arguments = parser(__doc__, seeds=10)
    arguments.add_argument("--thresholds", action="store_true")
    options = arguments.parse_args()
    contest("outcomes", tasks(options.data), with_thresholds if options.thresholds else Nextbest, options)


if __name__ == "__main__":
    main()
