"""How time and memory grow, from a usual size to ten times that: `python -m benchmarks.growth [PATTERN]`.

Each case builds its study and gives back one call. Time is that call's CPU seconds on one thread. Memory is
the peak of what it allocates, found in a second run.
"""

import argparse
import re
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing.table import heading, line
from nextbest import Above, Categorical, Integer, Minimize, Molecule, Real, Study
from nextbest.acquisition import JointEntropy, KnowledgeGradient, PredictiveEntropy

Call = Callable[[], object]
NAMES = "abcd"
CUBE = dict.fromkeys(NAMES, Real(0, 1))
RESULTS = 40


def loss(p: Any) -> float:
    return float(sum((p[name] - 0.3) ** 2 for name in NAMES) + 0.2 * np.sin(7 * p["a"] + 3 * p["b"]))


def told(
    size: int, result: Callable = loss, more: dict | None = None, blocks: int = 0, **options: Any
) -> Study:
    """A study with `size` random results, and `more` parameters."""
    study = Study(CUBE | (more or {}), Minimize("y"), seed=0, **options)
    for row, params in enumerate(study.space.sample(size, seed=size)):
        study.tell(params, result(params), block=row % blocks if blocks else None)
    return study


def limited(size: int, **options: Any) -> Study:
    return told(size, lambda p: {"y": loss(p), "z": p["a"] + p["c"]}, constraints=["z <= 1"], **options)


def wide(parameters: int) -> Study:
    return told(RESULTS, more={f"x{index}": Real(0, 1) for index in range(parameters - len(NAMES))})


def training(study: Study, trials: int) -> None:
    for _ in range(trials):
        trial, step = study.ask(), 1
        while study.report(trial, step, loss(trial.params) + 1 / step):
            step += 1


def stepped(steps: int, trials: int) -> Call:
    """Five more trials, after some of which every second was stopped."""
    study = Study(CUBE, Minimize("y"), steps=steps, seed=0)
    for row, params in enumerate(study.space.sample(trials, seed=0)):
        trial, step = study.add(params), 1
        while study.report(trial, step, loss(params) + row % 2 + 1 / step):
            step += 1
    return partial(training, study, 5)


def whole_trial(steps: int) -> Call:
    study = Study(CUBE, Minimize("y"), steps=steps, seed=0)
    study.report(study.ask(), steps, 9.0)
    trial = study.add(dict.fromkeys(NAMES, 0.3))
    return lambda: [study.report(trial, step, 1 / step) for step in range(1, steps + 1)]


def curves(cells: int, **options: Any) -> Study:
    """A study whose objective is computed from a curve."""
    study = Study(CUBE, Minimize("e", of=lambda o: (o["y"] ** 2).mean(axis=-1)), seed=0, **options)
    times, rng = np.linspace(0, 1, cells), np.random.default_rng(0)
    for p in study.space.sample(RESULTS, seed=0):
        study.tell(p, {"y": rng.normal(loss(p) * times + np.sin(3 * p["b"] * times), 0.01)})
    return study


def pruned(steps: int, trials: int = 20) -> Call:
    import optuna

    from nextbest.integrations.optuna import NextbestPruner, NextbestSampler

    def objective(trial: optuna.Trial) -> float:
        level = loss({name: trial.suggest_float(name, 0, 1) for name in NAMES})
        for step in range(1, steps + 1):
            trial.report(level + 1 / step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return level + 1 / steps

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=NextbestSampler(seed=0), pruner=NextbestPruner(steps))
    return partial(study.optimize, objective, trials)


def related(campaigns: int, rows: int = 50) -> Call:
    table, study = told(2 * rows).to_frame(), told(10)
    frames = [table.sample(rows, random_state=seed) for seed in range(campaigns)]
    return lambda: [*map(study.learn_from, frames), study.ask()]


def library(kind: Callable[[int], Any], size: int) -> Call:
    return lambda: told(RESULTS, more={"choice": kind(size)}).ask()


def molecules(size: int) -> Molecule:
    chains = islice(product(["C", "N", "O", "C(C)", "C(=O)", "c1ccccc1"], repeat=6), size)
    return Molecule(["C".join(chain) for chain in chains])


def described(size: int) -> Categorical:
    import pandas as pd

    return Categorical(range(size), descriptors=pd.DataFrame(np.random.default_rng(0).random((size, 30))))


def sloped(p: Any) -> dict[str, float]:
    slopes = {f"dy/d{name}": (loss({**p, name: p[name] + 1e-6}) - loss(p)) / 1e-6 for name in NAMES}
    return {"y": loss(p), **slopes}


def stood_in(size: int) -> Study:
    def result(p: Any) -> dict[str, float]:
        return {"quick": loss(p) + 0.1 * p["d"]} | ({"y": loss(p)} if p["c"] < 0.4 else {})

    return told(size, result, stand_ins={"y": "quick"})


FIDELITY, GUESS = {"epochs": Integer(1, 4, fidelity=True)}, {"a": Real(0, 1, guess=0.3)}
LOOKING_AHEAD = {
    type(each).__name__: each for each in (KnowledgeGradient(), PredictiveEntropy(), JointEntropy())
}

# What is timed, by what grows → the usual size, and what builds the call at any size.
CASES: dict[str, tuple[int, Callable[[int], Call]]] = {
    "A plain ask, by results": (RESULTS, lambda n: told(n).ask),
    "A batch, by its size": (100, lambda n: partial(told(RESULTS).ask, n)),
    "One whole trial with steps, by steps": (1000, whole_trial),
    "Five trials with steps, by earlier trials": (RESULTS, partial(stepped, 30)),
    "20 trials with the Optuna pruner, by steps": (50, pruned),
    "Trials with the Optuna pruner, by their number": (20, partial(pruned, 30)),
    "Fidelities, by results": (RESULTS, lambda n: told(n, more=FIDELITY).ask),
    "A learnt cost, by results": (
        RESULTS,
        lambda n: told(n, lambda p: {"y": loss(p), "t": 1 + p["a"]}, cost="t").ask,
    ),
    "Stand-ins, by results": (RESULTS, lambda n: stood_in(n).ask),
    "worth_testing, by results": (RESULTS, lambda n: stood_in(n).worth_testing),
    "Related campaigns, by their number": (5, related),
    "Related campaigns, by their rows": (300, partial(related, 2)),
    "An ask on a curve, by its cells": (30, lambda n: curves(n).ask),
    "A guess, by results": (RESULTS, lambda n: told(n, more=GUESS).ask),
    "Molecules, by their number": (1000, partial(library, molecules)),
    "Descriptors, by choices": (5000, partial(library, described)),
    "Blocks of eight, by their number": (10, lambda n: told(8 * n, blocks=n).ask),
    "Censored results, by results": (
        RESULTS,
        lambda n: told(n, lambda p: Above(0.6) if loss(p) > 0.6 else loss(p)).ask,
    ),
    "Pass or fail, by results": (RESULTS, lambda n: told(n, lambda p: float(loss(p) > 0.6)).ask),
    "Told gradients, by results": (RESULTS, lambda n: told(n, sloped).ask),
    "decide, by results": (RESULTS, lambda n: told(n).decide),
    "decide with a window, by results": (RESULTS, lambda n: limited(n).decide),
    "decide on a curve, by its cells": (30, lambda n: curves(n).decide),
    "decide, by parameters": (5, lambda n: wide(n).decide),
    "decide, by blocks of eight": (10, lambda n: told(8 * n, blocks=n).decide),
    "cross_validate, by results": (
        RESULTS,
        lambda n: partial(lambda study: study.cross_validate()["y"], told(n)),
    ),
    "importance, by results": (RESULTS, lambda n: partial(told(n).importance, "y")),
    "importance, by parameters": (5, lambda n: partial(wide(n).importance, "y")),
    "KnowledgeGradient on a curve, by its cells": (
        30,
        lambda n: curves(n, acquisition=KnowledgeGradient()).ask,
    ),
    **{
        f"{name}, by results": (RESULTS, lambda n, rule=rule: told(n, acquisition=rule).ask)
        for name, rule in LOOKING_AHEAD.items()
    },
    **{
        f"{name}, by the size of a batch": (
            3,
            lambda n, rule=rule: partial(told(RESULTS, acquisition=rule).ask, n),
        )
        for name, rule in LOOKING_AHEAD.items()
    },
}


def seconds(call: Call) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def megabytes(call: Call) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows")
    pattern = parser.parse_args().pattern
    print(heading(["Call", "Usual size", "Seconds", "At ten times", "Ratio", "MB", "At ten times"]))
    for name, (size, case) in CASES.items():
        if re.search(pattern, name, re.IGNORECASE):
            with threadpool_limits(1):
                case(size - 1)()  # imports stay out of the figures
                small, large = (seconds(case(each)) for each in (size, 10 * size))
                memory = (f"{megabytes(case(each)):.1f}" for each in (size, 10 * size))
                figures = f"{size:,}", f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}", *memory
            print(line([name, *figures]), flush=True)


if __name__ == "__main__":
    main()
