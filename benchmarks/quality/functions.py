"""Tasks made from test functions. Every seed has its own shift, rotation and noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.peers import Choices, Domain, Interval, Levels
from benchmarks.quality.task import Instance, Task
from nextbest.problems import Problem

# Their several basins are what these are for, and a long shift would push most out of the box.
SHORT_SHIFT = {
    "branin",
    "six_hump_camel",
    "hartmann3",
    "hartmann6",
    "shekel",
    "michalewicz",
    "styblinski_tang",
}
SHORT_REACH = 0.15


@dataclass(frozen=True)
class Variant:
    """A test function, and what is done to it after the shift."""

    problem: Problem
    rotated: bool = False
    among: int = 0  # The dimension to embed it in.

    @property
    def name(self) -> str:
        name = f"{self.problem.name} {self.problem.dimension}d"
        return name + " rotated" * self.rotated + f" in {self.among}d" * bool(self.among)

    def draw(self, seed: int) -> Problem:
        problem = self.problem
        problem = problem.shifted(seed, SHORT_REACH) if problem.name in SHORT_SHIFT else problem.shifted(seed)
        problem = problem.rotated(seed) if self.rotated else problem
        return problem.embedded(self.among, seed) if self.among else problem


def on_box(family: str, variant: Variant, budget: int, *, batch: int = 1, sd: float = 0) -> Task:
    def instance(seed: int) -> Instance:
        problem = variant.draw(seed)
        return Instance(Domain.box(problem.bounds, noisy=sd > 0), problem.noisy(sd, seed), problem.regret)

    return Task(family, variant.name, instance, budget, batch)


def mixed(
    variant: Variant, budget: int, *, integers: Sequence[int] = (), choices: Sequence[int] = ()
) -> Task:
    """The first inputs become integers and choices with the given numbers of values; the rest stay real.

    The values lie on an even grid through the minimiser, so the optimum stays known. Choices are shuffled.
    """
    inputs = [Levels(range(count)) for count in integers]
    inputs += [Choices([f"choice {index}" for index in range(count)]) for count in choices]

    def instance(seed: int) -> Instance:
        problem = variant.draw(seed)
        generator = np.random.default_rng([seed, len(inputs), *choices])
        grids = []
        for kind, (low, high), best in zip(inputs, problem.bounds, problem.minimizer, strict=False):
            step = (high - low) / len(kind.values)
            grid = low + (best - low) % step + step * np.arange(len(kind.values))
            grids.append(generator.permutation(grid) if isinstance(kind, Choices) else grid)
        reals = [Interval(*bounds) for bounds in problem.bounds[len(inputs) :].tolist()]
        return Instance(Domain(inputs + reals), on_grids(problem, grids), on_grids(problem.regret, grids))

    return Task("mixed", variant.name, instance, budget)


def on_grids(
    function: Callable[[np.ndarray], np.ndarray], grids: Sequence[np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    """`function` of points (n, d) whose first columns are indices into `grids`."""

    def looked_up(x: np.ndarray) -> np.ndarray:
        values = [grid[x[:, column].astype(int)] for column, grid in enumerate(grids)]
        return function(np.column_stack([*values, x[:, len(grids) :]]))

    return looked_up
