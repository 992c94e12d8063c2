"""The rows of the timing table. A peer appears only where it has the feature."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from benchmarks.timing import interfaces, jobs, start
from benchmarks.timing.measure import OURS, Job, Row

# Small, usual and ten times that. The peers' first designs end at ten points.
SIZES = (15, 50, 500)


def among(*names: str) -> dict[str, str]:
    return {name: name for name in (OURS, *names)}


def variant(name: str) -> dict[str, str]:
    return {OURS: f"nextbest_variants:{name}", "botorch": f"botorch_variants:{name}"}


def rows(
    feature: str, job: Job, adapters: Mapping[str, str], sizes: Sequence[int] = SIZES, **options: Any
) -> list[Row]:
    return [Row(feature, size, job, adapters, **options) for size in sizes]


BOTH = among("optuna-gp", "botorch")
ALL = among("optuna-gp", "botorch", "egobox")
COMPOSITE = partial(jobs.composite, batch=3)
KRONECKER = variant("Composite") | {"botorch": "botorch_variants:Kronecker"}
DUELS = variant("Duels") | {"botorch": "botorch-pairwise"}
OPTUNA = among("optuna-gp")
TWO, THREE = (partial(jobs.trade_off, objectives=count) for count in (2, 3))

ROWS = [
    *rows("Hartmann-6", jobs.hartmann, ALL, (20, 100, 300), patience=2),
    *rows("Beside the compiled port", jobs.hartmann, among("botorch-rust"), (25, 50, 100, 300)),
    *rows("Hartmann-6", jobs.hartmann, BOTH, (1000,), patience=10),
    *rows("Ackley-20", jobs.ackley, ALL, (200,), patience=2),
    *rows("Process start (quality: MB)", start.first_suggestion, ALL, (20,), steps=1, patience=3),
    *rows("2 objectives", TWO, BOTH, (60,), patience=2),
    *rows("3 objectives", THREE, BOTH, (60,), patience=4),
    *rows("Mixed, 10 parameters", jobs.mixed_space, BOTH, (100,), patience=2),
    *rows("Composite loop, a batch of 3", COMPOSITE, variant("Composite"), (20,), steps=20, patience=60),
    *rows("Against Kronecker, a batch of 3", COMPOSITE, KRONECKER, (20,), steps=1, warm_up=False),
    *rows("EI, through Study", jobs.hartmann, BOTH),
    *rows("PI", jobs.hartmann, variant("PI")),
    *rows("UCB", jobs.hartmann, variant("UCB")),
    *rows("Thompson", jobs.hartmann, variant("Thompson")),
    *rows("Max-value entropy", jobs.hartmann, variant("MaxValueEntropy")),
    *rows("Batch of 5", partial(jobs.hartmann, batch=5), BOTH),
    *rows("Noise", partial(jobs.hartmann, sd=0.1), BOTH),
    *rows("Mixed, 10 parameters", jobs.mixed_space, BOTH, (20, 500)),
    *rows("Linear constraint", jobs.capped, variant("Capped")),
    *rows("Outcome constraints", jobs.limited, BOTH),
    *rows("Failures (Optuna ignores them)", jobs.failing, OPTUNA, (20, 50, 500)),
    *rows("2 objectives", TWO, BOTH, (15, 600)),
    *rows("Composite of 20 outputs", jobs.composite, variant("Composite"), (15, 50)),
    *rows("Composite of 20 outputs", jobs.composite, {OURS: variant("Composite")[OURS]}, (500,), steps=3),
    *rows("Preferences", jobs.duels, DUELS, (10, 30, 300)),
    *rows("User's kernel", jobs.hartmann, variant("OwnKernel")),
    *rows("Predict 1,000", partial(jobs.after_each_result, read=jobs.prediction_error), among("botorch")),
    *rows("Recommend", partial(jobs.after_each_result, read=jobs.recommendation_regret), among("botorch")),
    *rows("All plots", partial(jobs.after_each_result, read=interfaces.draw_plots), among(), steps=1),
    *rows("Arrays", jobs.hartmann, among("botorch") | {OURS: "nextbest_arrays:Arrays"}),
    *rows("Optuna sampler", jobs.hartmann, OPTUNA | {OURS: "nextbest_optuna:Sampler"}),
    *rows("Stored Study", interfaces.stored, OPTUNA),
    *rows("HTTP (Optuna: stored)", interfaces.over_http, OPTUNA),
    *rows("Command line", interfaces.command_line, OPTUNA, (15, 50, 300), steps=1),
]
