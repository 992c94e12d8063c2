"""The best setting across the tasks of a source, one case at a time, beside other ways to spend the runs.

Regret is that of the setting that a user would take, where 1 is an average setting's.
"""

import argparse
import itertools
import logging
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.real.runs import corpus
from benchmarks.real.searchers import space_of
from benchmarks.real.tables import table
from nextbest import Categorical, Minimize, Study
from nextbest.space.scenarios import worst_share

MARKS = (30, 60, 120, 240)
# The best and the average setting of a continuous space are those of this many. A bandit has fewer arms.
SURVEYED, ARMS = 20_000, 60


class Cases:
    """The tasks of one source as the cases of one problem, whose aim is the mean of their `worst` share."""

    def __init__(self, folder: Path, source: str, worst: float) -> None:
        self.tasks = [each for each in corpus(folder) if each.source == source and each.task]
        self.space, self.worst = space_of(self.tasks[0]), worst
        options = [each.options for each in self.space.values()]
        grid = [dict(zip(self.space, row, strict=True)) for row in itertools.product(*options)]
        self.is_grid, self.settings = (
            bool(grid),
            grid or self.tasks[0].sample(SURVEYED, np.random.default_rng(0)),
        )
        targets = self.targets(self.settings)
        self.best, self.average = targets.min(), targets.mean()

    def loss(self, setting: dict[str, Any], case: int) -> float:
        return float(self.tasks[case].losses([setting])[0])

    def targets(self, settings: list[dict[str, Any]]) -> np.ndarray:
        return -worst_share(-np.column_stack([each.losses(settings) for each in self.tasks]), self.worst)

    def regret(self, setting: Any) -> float:
        return max(float(self.targets([dict(setting)])[0] - self.best), 0.0) / (self.average - self.best)


def one_case(problem: Cases, seed: int, marks: tuple[int, ...]) -> Iterator[Any]:
    space = problem.space | {"case": Categorical(range(len(problem.tasks)))}
    study = Study(space, Minimize("loss", worst=problem.worst), across="case", seed=seed)
    for mark in marks:
        study.run(lambda setting: problem.loss(setting, setting.pop("case")), mark, progress=False)
        yield study.recommend().params


def every_case(problem: Cases, seed: int, marks: tuple[int, ...]) -> Iterator[Any]:
    """The default search of the target itself. Its results are exact, so the best of them is taken."""
    study = Study(problem.space, Minimize("loss"), seed=seed)
    for mark in marks:
        study.run(lambda setting: problem.targets([setting])[0], mark // len(problem.tasks), progress=False)
        yield study.best.params


def bandit(problem: Cases, seed: int, marks: tuple[int, ...]) -> Iterator[Any]:
    """Bayes-UCB (Kaufmann et al. 2012) with normal arms, whose prior is all the results so far."""
    from scipy.special import ndtri

    rng = np.random.default_rng(seed)
    order = rng.permutation(len(problem.settings))[: None if problem.is_grid else ARMS]
    arms, gains = [problem.settings[row] for row in order], [[] for _ in order]
    cases = [itertools.cycle(rng.permutation(len(problem.tasks))) for _ in order]
    means, sds = np.zeros(len(arms)), np.ones(len(arms))
    for run in range(1, marks[-1] + 1):
        arm = run - 1 if run < 4 else int(np.argmax(means + ndtri(1 - 1 / run) * sds))
        gains[arm].append(-problem.loss(arms[arm], next(cases[arm])))
        pooled, counts = np.concatenate(gains), np.array([*map(len, gains)])
        own = np.array([worst_share(np.array(each or [0.0]), problem.worst) for each in gains])
        means = (worst_share(pooled, problem.worst) + counts * own) / (1 + counts)
        sds = pooled.std() / np.sqrt(1 + counts)
        if run in marks:
            yield arms[int(np.argmax(np.where(counts, means, -np.inf)))]


def smac(problem: Cases, seed: int, marks: tuple[int, ...]) -> Iterator[Any]:
    """SMAC's facade for algorithm configuration, with the tasks as instances. It aims at their mean."""
    from ConfigSpace import ConfigurationSpace, Float, Integer
    from smac import AlgorithmConfigurationFacade, Scenario
    from smac.runhistory import TrialValue

    space, count = ConfigurationSpace(seed=seed), len(problem.tasks)
    space.add(
        [
            (Integer if each.is_whole else Float)(name, each.bounds, log=each.log)
            for name, each in problem.space.items()
        ]
    )
    features = {str(case): [float(case)] for case in range(count)}
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            space,
            output_directory=Path(folder),
            deterministic=True,
            n_trials=marks[-1],
            instances=[*features],
            instance_features=features,
            seed=seed,
        )
        search = AlgorithmConfigurationFacade(
            scenario, lambda config, instance, seed: 0.0, logging_level=logging.ERROR
        )
        for run in range(1, marks[-1] + 1):
            trial = search.ask()
            search.tell(trial, TrialValue(problem.loss(dict(trial.config), int(trial.instance))), save=False)
            if run in marks:
                yield dict(search.intensifier.get_incumbent())


METHODS: dict[str, Callable[..., Iterator[Any]]] = {
    "one": one_case,
    "every": every_case,
    "bandit": bandit,
    "smac": smac,
}
cases_of = cache(Cases)


def regrets(options: argparse.Namespace, source: str, method: str, seed: int) -> list[float]:
    problem, own_seed = (
        cases_of(options.folder, source, options.worst),
        zlib.crc32(f"{source} {seed}".encode()),
    )
    with threadpool_limits(1):
        return [*map(problem.regret, METHODS[method](problem, own_seed % 2**31, tuple(options.marks)))]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.robust.cases", description=__doc__)
    parser.add_argument("folder", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("--sources", nargs="+", default=["amidation", "imidazole_arylation", "lcbench"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["one", "every", "bandit"])
    parser.add_argument("--marks", type=int, nargs="+", default=MARKS, help="the numbers of runs to judge at")
    parser.add_argument("--worst", type=float, default=1.0, help="the share of the cases that counts")
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    lines, seeds = (
        [["Source", "Method", *map(str, options.marks)]],
        options.first_seed + np.arange(options.seeds),
    )
    with ProcessPoolExecutor() as pool:
        for source, method in itertools.product(options.sources, options.methods):
            runs = np.array([*pool.map(partial(regrets, options, source, method), seeds)])
            cells = (f"{each.mean():.3f} ± {each.std() / len(each) ** 0.5:.3f}" for each in runs.T)
            lines.append([source, method, *cells])
    print(table(lines))


if __name__ == "__main__":
    main()
