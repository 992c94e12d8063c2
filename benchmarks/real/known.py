"""What knowledge beforehand is worth: related campaigns, guesses and molecules, beside a cold start."""

import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import nextbest
from benchmarks.real.runs import corpus, run
from benchmarks.real.searchers import Nextbest, space_of
from benchmarks.real.tables import FAMILIES, SHARES, _curves, table

# A campaign has this many results, at random settings. A guess is the best or the worst of this many.
RESULTS, SETTINGS = 40, 2000


def relatives(problem: Any, problems: list[Any], rng: np.random.Generator) -> list[Any]:
    """The other tasks of its source, in random order."""
    others = [
        each for each in problems if each.source == problem.source and each.task and each is not problem
    ]
    return [others[index] for index in rng.permutation(len(others))]


def campaigns(problems: list[Any], problem: Any, seed: int, count: int, spoil: str = "") -> Nextbest:
    rng, search = np.random.default_rng([seed, 3]), Nextbest(problem, seed)
    for other in relatives(problem, problems, rng)[:count]:
        losses = other.losses(settings := other.sample(RESULTS, rng))
        losses = {"": losses, "reversed": -losses, "shuffled": rng.permutation(losses)}[spoil]
        search.study.learn_from(pd.DataFrame(settings).assign(loss=losses))
    return search


def guessing(problems: list[Any], problem: Any, seed: int, *, good: bool) -> Nextbest:
    """With the best setting of another task, or the worst of this one."""
    rng = np.random.default_rng([seed, 3])
    source = relatives(problem, problems, rng)[0] if good else problem
    losses = source.losses(settings := source.sample(SETTINGS, rng))
    guess = settings[losses.argmin() if good else losses.argmax()]
    return _in({n: replace(each, guess=guess.get(n)) for n, each in space_of(problem).items()}, problem, seed)


def molecules(problems: list[Any], problem: Any, seed: int) -> Nextbest:
    smiles = {name: entry["choices"] for name, entry in problem.parameters.items() if entry.get("smiles")}
    return _in(space_of(problem) | {n: nextbest.Molecule(each) for n, each in smiles.items()}, problem, seed)


def _in(space: dict[str, Any], problem: Any, seed: int) -> Nextbest:
    search = Nextbest(problem, seed)
    search.study = nextbest.Study(space, nextbest.Minimize("loss"), seed=seed)
    return search


ARMS: dict[str, Callable[..., Nextbest]] = {
    "cold": lambda problems, problem, seed: Nextbest(problem, seed),
    "three": partial(campaigns, count=3),
    "fifteen": partial(campaigns, count=15),
    "shuffled": partial(campaigns, count=3, spoil="shuffled"),
    "reversed": partial(campaigns, count=3, spoil="reversed"),
    "good-guess": partial(guessing, good=True),
    "worst-guess": partial(guessing, good=False),
    "molecules": molecules,
}


def known_table(runs: dict[str, dict[str, Any]]) -> str:
    """Each arm's mean regrets; and beside the cold runs of the same problems and seeds, with errors."""
    head = ["Family", "Known", "Runs", "First third", "A quarter", "Half", "End", "Mean after a quarter"]
    lines = [[*head, "Less the cold start's", "Budget share"]]
    for family in FAMILIES:
        for arm, ours in runs.items():
            if keys := [key for key in ours if key.startswith(family) and key in runs["cold"]]:
                curves, cold = _curves(ours, keys), _curves(runs["cold"], keys)
                mean, late = curves.mean(axis=0), SHARES > 0.251
                gaps, reached = (curves - cold)[:, late].mean(axis=1), SHARES[mean <= cold[:, -1].mean()]
                figures = [mean[SHARES < 1 / 3].mean(), *mean[[9, 19, 39]], mean[late].mean()]
                gap = f"{gaps.mean():+.2f} ± {gaps.std() / len(gaps) ** 0.5:.2f}"
                share = f"{reached[0]:.2f}" if len(reached) else "not reached"
                lines.append([family, arm, str(len(keys)), *(f"{each:.2f}" for each in figures), gap, share])
    return table(lines)


def arylation(problems: list[Any], arms: list[str], seeds: int) -> str:
    """The mean best yield after 10, 20 and 30 experiments in batches of 5, as published for EDBO."""
    problem = next(replace(each, budget=30) for each in problems if each.name == "direct_arylation")
    lines = [["Known", "10", "20", "30"]]
    for arm in arms:
        runs = [run(problem, partial(ARMS[arm], problems), seed, 5, False) for seed in range(seeds)]
        yields = -(problem.best + problem.unit * np.array([each["regrets"][9::10] for each in runs]))
        lines.append([arm, *(f"{each.mean():.1f} ± {each.std() / seeds**0.5:.1f}" for each in yields.T)])
    return table(lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real.known", description=__doc__)
    parser.add_argument("folder", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("arms", choices=ARMS, nargs="+")
    parser.add_argument("--family", choices=FAMILIES, nargs="+", default=FAMILIES)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--arylation", action="store_true", help="only direct_arylation, in batches of 5")
    parser.add_argument("--save", type=Path, help="keep the runs in this file, and go on from those in it")
    options = parser.parse_args()

    problems = corpus(options.folder)
    if options.arylation:
        print(arylation(problems, options.arms, options.seeds))
        return
    runs = json.loads(options.save.read_text()) if options.save and options.save.exists() else {}
    for arm in options.arms:
        for problem in (each for each in problems if each.family in options.family):
            has_smiles = any(entry.get("smiles") for entry in problem.parameters.values())
            for seed in range(options.first_seed, options.first_seed + options.seeds):
                key = f"{problem.family} {problem.name} {seed}"
                for name in ("cold", arm) if (has_smiles if arm == "molecules" else problem.task) else ():
                    if key not in runs.setdefault(name, {}):
                        with threadpool_limits(1):
                            runs[name][key] = run(problem, partial(ARMS[name], problems), seed, 1, False)
            if options.save:
                options.save.write_text(json.dumps(runs))
    print(known_table(runs))


if __name__ == "__main__":
    main()
