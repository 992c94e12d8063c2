"""Learn the automatic model's priors from searches of real problems and of test functions.

This is empirical Bayes by expectation–maximisation: draw each problem's hyperparameters from their posterior,
give each kind the median and the spread of those draws, and repeat. Every family has the same weight, and so
has every source within one.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import exprel
from threadpoolctl import threadpool_limits

from benchmarks.peers.nextbest import Nextbest as OnArrays
from benchmarks.quality import suite
from benchmarks.quality.task import run_task
from benchmarks.real.runs import corpus, run
from benchmarks.real.searchers import Nextbest
from nextbest.gp import priors
from nextbest.surrogates import Automatic, Dataset, automatic

# The others are not learnt. No problem here has told error bars, blocks, or results that pass or fail. Most
# have no noise at all, which would teach a prior that is too sure of that. The rest are wider than the
# evidence has them, because searches then do better.
LEARNT = ("smooth", "relevance", "bowl", "slope", "square", "product")
# The logarithms of single inputs' relevance have a median of 0, since `detail` holds their level.
CENTRED = ("relevance",)
# Users' problems differ more than these do, so no prior is narrower than this.
NARROWEST = 0.3


class Example(NamedTuple):
    family: str
    source: str
    data: Dataset


def examples(folder: Path, seeds: int, without: list[str]) -> list[Example]:
    """The results of default searches, which are the kind of data that the model must serve."""
    found, searches = [], []

    def kept(make: Any) -> Any:
        return lambda *arguments: searches.append(make(*arguments)) or searches[-1]

    def add(family: str, source: str) -> None:
        study = searches.pop().study
        points = study.space.encode([trial.params for trial in study.trials])
        values = np.array([next(iter(trial.outcomes.values())) for trial in study.trials])
        ids, unknown = np.arange(len(values)), np.full(len(values), np.nan)
        data = Dataset("loss", study.space, ids, points, values, unknown, 0 * ids, sign=-1, warpable=True)
        found.append(Example(family, source, data))

    problems = [each for each in corpus(folder) if each.family != "library" and each.source not in without]
    tasks = Counter(each.source for each in problems)
    for problem in problems:
        for seed in range(1 if tasks[problem.source] > 1 else seeds):
            run(problem, kept(Nextbest), 100 + seed, 1, False)
            add(problem.family, problem.source)
    for task in suite.select("tuning", ["continuous", "noisy", "mixed"]):
        run_task(task, kept(OnArrays), 100)
        add("functions", task.key)
        # Later results crowd around one optimum, which is a local step's concern.
        found[-1] = found[-1]._replace(data=found[-1].data.rows(np.arange(task.budget * 2 // 3)))
    return found


def improved(found: list[Example]) -> dict[str, list[float]]:
    """The priors after one round."""
    runs, sources = (
        Counter(each.source for each in found),
        Counter(f for f, _ in {each[:2] for each in found}),
    )
    draws, weights = defaultdict(list), defaultdict(list)
    for family, source, data in found:
        outcome = Automatic(8, narrow_from=1000, spread=1.0).fit(data, None)[0]
        samples = [each.hyperparameters for each in outcome.posterior.members]
        is_number = np.array(outcome.transform.frame.priors) == "relevance"
        # The terms of the quadratic need one number, and its products need two.
        for kind in LEARNT[: (1, -1, None)[min(is_number.sum(), 2)]]:
            values = np.array([each[f"kernel.{kind}"] for each in samples])
            median, spread, skew = priors.USUAL[kind]
            logs = np.log(values[:, is_number] if kind == "relevance" else values).ravel()
            own = priors.unskewed((logs - median) / spread, np.asarray(skew))
            draws[kind] += own.tolist()
            weights[kind] += [1 / (len(own) * runs[source] * sources[family])] * len(own)
    learnt = dict(priors.USUAL)
    for kind in draws:
        (median, spread, skew), mean = learnt[kind], np.average(draws[kind], weights=weights[kind])
        std = np.average((np.array(draws[kind]) - mean) ** 2, weights=weights[kind]) ** 0.5
        median += spread * mean * exprel(-skew * mean) * (kind not in CENTRED)
        learnt[kind] = [round(float(median), 2), round(float(max(spread * std, NARROWEST)), 2), skew]
    return learnt


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real.priors", description=__doc__)
    parser.add_argument("folder", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("--save", type=Path, default=Path(priors.__file__).with_suffix(".json"))
    parser.add_argument("--without", nargs="*", default=[], help="sources to leave out, to validate on them")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()
    with threadpool_limits(1):
        found = examples(options.folder, options.seeds, options.without)
        for _ in range(options.rounds):
            priors.USUAL.update(improved(found))
            automatic._configured.cache_clear()
            print(priors.USUAL, flush=True)
    lines = ",\n".join(f"  {json.dumps(kind)}: {json.dumps(pair)}" for kind, pair in priors.USUAL.items())
    options.save.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
