"""Optimising from a simulated person's comparisons, against BoTorch's PairwiseGP with EUBO.

python -m benchmarks.preferences --data DIR    # a linear utility, then 40 answers of which 10% are wrong
python -m benchmarks.preferences --modes       # each way of asking, against random pairs

The modes run on the utilities that the defaults were chosen on, which the comparison with BoTorch leaves out.
"""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.contest import contest, parser, wanted
from benchmarks.peers import Domain
from benchmarks.peers.nextbest_variants import Duels
from benchmarks.quality import compare
from benchmarks.quality.functions import Variant, mixed, on_box
from benchmarks.quality.tables import Table, on_table
from benchmarks.quality.task import Instance, Task
from benchmarks.timing.table import heading, line
from nextbest import Preference, RandomSearch, Real, Study, Trial, problems
from nextbest.acquisition import Thompson

QUERIES = 40
WRONG = 0.1
# One point of a win rate, or a third of the gap between the two best. A regret of 0 would swamp a ratio.
CANDY_FLOOR = 1.0

# With preferences over outcomes, experiments and answers alternate.
ROUNDS, ROUND_TRIALS = 5, 6

LINEAR_WEIGHTS = np.sqrt([1, 2, 3, 4])
LINEAR_MARKS = (10, 20, 30)
LINEAR_SEEDS = 5

# The factory, and the options in a question.
MODES = {
    "random pairs": (partial(Duels, strategy=RandomSearch()), 2),
    "EUBO": (Duels, 2),
    "challenge": (partial(Duels, objective=Preference(challenge=True)), 2),
    "Thompson": (partial(Duels, acquisition=Thompson()), 2),
    "best of three": (Duels, 3),
}


def judged(task: Task, floor: float = 0.0) -> Task:
    """A task whose only result is the option that a person picks. It is scored at the recommendation."""

    def instance(seed: int) -> Instance:
        truth, rng = task.instance(seed), np.random.default_rng([seed, QUERIES])

        def places(x: np.ndarray) -> np.ndarray:
            order = np.argsort(truth.regret(x))
            if rng.random() < WRONG:
                order = np.roll(order, rng.integers(1, len(x)))
            return np.argsort(order)

        return Instance(
            replace(truth.domain, noisy=True), places, lambda x: np.maximum(truth.regret(x), floor)
        )

    return Task("preferences", task.name, instance, 2 * QUERIES, batch=2)


def candy(data: Path) -> Table:
    """FiveThirtyEight (CC BY 4.0): the win rates of 85 sweets in people's pairwise votes."""
    frame = pd.read_csv(data / "candy" / "candy-data.csv", index_col="competitorname")
    return Table(frame.drop(columns="winpercent"), frame["winpercent"], real=("sugarpercent", "pricepercent"))


def on_boxes(*variants: Variant) -> list[Task]:
    return [judged(on_box("", variant, QUERIES)) for variant in variants]


def reporting_tasks(data: Path | None) -> list[Task]:
    tasks = on_boxes(*map(Variant, [problems.hartmann3(), problems.hartmann6(), problems.sphere(4)]))
    return [*tasks, judged(on_table(candy, data), CANDY_FLOOR)] if data else tasks


def tuning_tasks() -> list[Task]:
    plain = [problems.branin(), problems.levy(3), problems.styblinski_tang(3), problems.ackley(5)]
    turned = [problems.rosenbrock(3), problems.different_powers(7)]
    return [
        *on_boxes(*map(Variant, plain), *(Variant(problem, rotated=True) for problem in turned)),
        judged(mixed(Variant(problems.sharp_ridge(4)), QUERIES, integers=(7,), choices=(4,))),
    ]


def linear_run(factory: Callable, seed: int) -> list[float]:
    """The loop's CPU seconds; and at each mark the regret of the best option shown, after a first pair."""
    optimiser, rng = (
        factory(Domain.box([(0, 1)] * len(LINEAR_WEIGHTS)), seed),
        np.random.default_rng([seed, 4]),
    )
    regrets, began = [], time.process_time()
    for _ in range(1 + LINEAR_MARKS[-1]):
        x = optimiser.ask(2)
        optimiser.tell(x, -rng.normal(x @ LINEAR_WEIGHTS, 0.1))
        regrets.append(((1 - x) @ LINEAR_WEIGHTS).min())
    seconds = time.process_time() - began
    return [
        seconds,
        *np.minimum.accumulate(regrets)[list(LINEAR_MARKS)],
        (1 - optimiser.recommend()) @ LINEAR_WEIGHTS,
    ]


def linear_utility(seeds: int) -> None:
    factories = {
        "nextbest": Duels,
        "botorch": peers.load("botorch-pairwise"),
        "random pairs": MODES["random pairs"][0],
    }
    with threadpool_limits(1):
        runs = np.array([[linear_run(each, seed) for each in factories.values()] for seed in range(seeds)])
    marks = [f"Regret at {mark}" for mark in LINEAR_MARKS]
    print(heading([f"Linear utility, mean of {seeds} seeds", "CPU s", *marks, "Of the recommendation"]))
    for name, means in zip(factories, runs.mean(axis=0), strict=True):
        print(line([name, *(f"{mean:.3g}" for mean in means)]))
    print(f"\nThe loop is {np.median(runs[:, 1, 0] / runs[:, 0, 0]):.1f}x faster (median).\n", flush=True)


def mode_row(name: str, seeds: int, jobs: int) -> str:
    factory, options = MODES[name]
    tasks = [replace(task, budget=options * QUERIES, batch=options) for task in tuning_tasks()]
    results = compare.run(tasks, factory, seeds, jobs)
    regrets = [geometric_mean(results.curves[task.key, seed][-1] for seed in range(seeds)) for task in tasks]
    numbers = [geometric_mean(regrets), *regrets, np.mean(list(results.seconds.values()))]
    return line([name, *(f"{number:.3g}" for number in numbers)])


def outcomes_run(seed: int, choose: Callable[[Study, np.random.Generator], Sequence[Trial]]) -> float:
    """The recommendation's regret, for a person who wants three outcomes near those of a secret setting."""
    problem, rng = problems.dtlz2(4, 3), np.random.default_rng([seed, QUERIES])
    ideal, names = problem([*rng.random(2), 0.5, 0.5]), ["a", "b", "c"]
    study = Study(dict.fromkeys("wxyz", Real(0, 1)), Preference(outcomes=names), seed=seed)

    def outcomes(params: Mapping[str, float]) -> np.ndarray:
        return problem(list(params.values()))

    def regret(option: Any) -> float:
        return float(np.linalg.norm(outcomes(option.params) - ideal))

    for _ in range(ROUNDS):
        for trial in study.ask(ROUND_TRIALS):
            study.tell(trial, dict(zip(names, outcomes(trial.params), strict=True)))
        for _ in range(QUERIES // ROUNDS):
            study.prefer(*sorted(choose(study, rng), key=regret, reverse=bool(rng.random() < WRONG)))
    return regret(study.recommend())


def over_outcomes(seeds: int) -> None:
    def at_random(study: Study, rng: np.random.Generator) -> list[Trial]:
        return [study.trials[row] for row in rng.choice(len(study.trials), 2, replace=False)]

    ours, random = (
        geometric_mean(outcomes_run(seed, choose) for seed in range(seeds))
        for choose in (lambda study, _: study.ask_comparison(), at_random)
    )
    print(f"\nOver outcomes, the geometric mean regret is {ours:.3g}, and {random:.3g} with random pairs.")


def main() -> None:
    arguments = parser(__doc__, seeds=10)
    arguments.add_argument("--modes", action="store_true")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    if options.modes:
        print(heading(["Geometric mean regret", "All", *(task.name for task in tuning_tasks()), "CPU s"]))
        for name in MODES:
            if wanted(name, options):
                print(mode_row(name, options.seeds, options.jobs), flush=True)
        if wanted("over outcomes", options):
            over_outcomes(options.seeds)
        return
    if wanted("linear utility", options) and not options.record:
        linear_utility(min(options.seeds, LINEAR_SEEDS))
    contest("preferences", reporting_tasks(options.data), Duels, options)


if __name__ == "__main__":
    main()
