"""Large studies: the likelihood against bare LAPACK, suggestions among thousands, batches and long runs.

python -m benchmarks.large [--rows likelihood|suggestion|batch|long] [--seeds N]

Times are CPU seconds on one thread. Each long run is 2,000 suggestions, so they take the most by far.
"""

import time
from collections.abc import Callable
from functools import partial
from statistics import fmean

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

from benchmarks.contest import contest, parser, wanted
from benchmarks.peers.nextbest import Nextbest
from benchmarks.quality.functions import Variant, on_box
from benchmarks.quality.task import Task
from benchmarks.timing import jobs
from benchmarks.timing.measure import OURS, Row, Stopwatch, megabytes_alone
from nextbest import problems
from nextbest.gp import GP

DIMENSION = 10
LIKELIHOOD_SIZE = 2000
BATCH = 100
LONG_RUN = 2000
REPEATS = 7

ACKLEY = partial(jobs.ackley, dimension=DIMENSION)
STOPWATCH = Stopwatch(time.process_time)


def seconds_of(function: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def factor_and_invert(matrix: np.ndarray) -> None:
    factor, failed = lapack.dpotrf(matrix, clean=0, overwrite_a=1)
    assert not failed
    lapack.dpotri(factor, overwrite_c=1)


def likelihood() -> None:
    x = np.random.default_rng(0).random((LIKELIHOOD_SIZE, DIMENSION))
    y = np.sin(3 * x).sum(axis=1)
    model, count = GP().fit(x[:100], y[:100]).model, len(x)
    matrix = np.asfortranarray(model.kernel(x, x) + np.eye(count))
    evaluate = partial(model.loss, x, y, np.ones(count), np.ones(count))
    assert np.isfinite(evaluate()[0])
    turns = [(seconds_of(evaluate), seconds_of(factor_and_invert, matrix.copy("F"))) for _ in range(REPEATS)]
    ours, bare = np.transpose(turns)
    print(
        f"- Likelihood and gradient at n = {count:,}: {np.median(ours):.3f} s, "
        f"**{np.median(ours / bare):.2f}x** potrf + potri ({np.median(bare):.3f} s)."
    )


def step_seconds(adapter: str, size: int, steps: int = 10, batch: int = 1) -> float:
    return fmean(STOPWATCH.run(ACKLEY(adapter, size, 0, batch=batch), steps).seconds)


def suggestions() -> None:
    small, large = (step_seconds(OURS, size) for size in (2000, 20_000))
    megabytes = megabytes_alone(Row("", 20_000, ACKLEY, {OURS: OURS}))
    print(
        f"- A suggestion at d = {DIMENSION}: {small:.3f} s at n = 2,000; {large:.3f} s at n = 20,000 "
        f"(**{large / small:.1f}x** that), in {megabytes:.0f} MB."
    )
    step_seconds("optuna-gp", 12, steps=1)
    optuna = step_seconds("optuna-gp", 1000)
    print(f"- Optuna's at n = 1,000: {optuna:.2f} s, **{optuna / large:.1f}x** ours at n = 20,000.")


def batches() -> None:
    for size in (100, 2000, 20_000):
        single, batch = step_seconds(OURS, size), step_seconds(OURS, size, steps=1, batch=BATCH)
        print(f"- A batch of {BATCH} at n = {size:,}: {batch:.2f} s, **{batch / single:.0f}x** one point.")


def long_runs() -> list[Task]:
    plain = [problems.ackley(20), problems.levy(20), problems.rosenbrock(20)]
    turned = [problems.rastrigin(20), problems.ellipsoid(20)]
    variants = [*map(Variant, plain), *(Variant(problem, rotated=True) for problem in turned)]
    return [on_box("long", variant, LONG_RUN) for variant in variants]


def main() -> None:
    options = parser(__doc__, seeds=1).parse_args()
    step_seconds(OURS, 12, steps=1)
    for part in (likelihood, suggestions, batches):
        if wanted(part.__name__, options) and not options.record:
            with threadpool_limits(1):
                part()
    contest("large", long_runs(), Nextbest, options)


if __name__ == "__main__":
    main()
