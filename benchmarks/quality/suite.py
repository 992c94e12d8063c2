"""The two halves of the benchmark. They share no function and no table: tune on one, report on the other.

The peers' curves are recorded for these very tasks. After changing one, delete its curves and record again.
"""

from collections.abc import Collection
from pathlib import Path

from benchmarks.quality import tables
from benchmarks.quality.functions import Variant, mixed, on_box
from benchmarks.quality.tables import on_table
from benchmarks.quality.task import Task
from nextbest import problems

FAMILIES = ("continuous", "noisy", "high", "mixed", "batch", "tables")


def tuning(data: Path) -> list[Task]:
    return [
        # Smooth.
        on_box("continuous", Variant(problems.branin()), 40),
        on_box("continuous", Variant(problems.hartmann3()), 50),
        on_box("continuous", Variant(problems.sphere(8)), 80),
        # Ill-conditioned.
        on_box("continuous", Variant(problems.goldstein_price()), 40),
        on_box("continuous", Variant(problems.ellipsoid(4), rotated=True), 60),
        on_box("continuous", Variant(problems.rosenbrock(2)), 40),
        on_box("continuous", Variant(problems.rosenbrock(4)), 60),
        on_box("continuous", Variant(problems.dixon_price(6)), 70),
        on_box("continuous", Variant(problems.different_powers(10), rotated=True), 100),
        # Multimodal.
        on_box("continuous", Variant(problems.rastrigin(3), rotated=True), 50),
        on_box("continuous", Variant(problems.ackley(5)), 70),
        # Plateaus and kinks.
        on_box("continuous", Variant(problems.shekel()), 60),
        on_box("continuous", Variant(problems.sharp_ridge(3), rotated=True), 50),
        on_box("noisy", Variant(problems.branin()), 40, sd=5),
        on_box("noisy", Variant(problems.rosenbrock(2)), 40, sd=1),
        on_box("noisy", Variant(problems.hartmann3()), 50, sd=0.25),
        on_box("noisy", Variant(problems.sphere(6)), 70, sd=5),
        on_box("high", Variant(problems.rastrigin(20)), 100),
        on_box("high", Variant(problems.rosenbrock(6), among=40), 100),
        on_box("high", Variant(problems.hartmann3(), among=100), 100),
        mixed(Variant(problems.hartmann3()), 40, choices=[8]),
        mixed(Variant(problems.rosenbrock(5)), 50, integers=[12], choices=[4, 4]),
        mixed(Variant(problems.different_powers(6), rotated=True), 60, integers=[7], choices=[3, 4, 5, 6]),
        on_box("batch", Variant(problems.branin()), 40, batch=5),
        on_box("batch", Variant(problems.ackley(4)), 60, batch=5),
        on_box("batch", Variant(problems.rosenbrock(6), rotated=True), 70, batch=5),
        on_table(tables.crossed_barrel, data),
        on_table(tables.hpo_nmt, data),
        on_table(tables.edboplus_suzuki_b1, data, batch=5),
    ]


def reporting(data: Path) -> list[Task]:
    return [
        # Smooth.
        on_box("continuous", Variant(problems.six_hump_camel()), 40),
        on_box("continuous", Variant(problems.hartmann6()), 70),
        on_box("continuous", Variant(problems.trid(10)), 100),
        # Ill-conditioned.
        on_box("continuous", Variant(problems.beale()), 40),
        on_box("continuous", Variant(problems.bent_cigar(3), rotated=True), 50),
        on_box("continuous", Variant(problems.zakharov(4)), 60),
        on_box("continuous", Variant(problems.powell(8), rotated=True), 80),
        # Multimodal.
        on_box("continuous", Variant(problems.griewank(3), rotated=True), 50),
        on_box("continuous", Variant(problems.levy(5)), 70),
        # Plateaus and kinks.
        on_box("continuous", Variant(problems.michalewicz(4)), 60),
        on_box("continuous", Variant(problems.step_ellipsoid(4), rotated=True), 60),
        on_box("continuous", Variant(problems.attractive_sector(3), rotated=True), 50),
        on_box("noisy", Variant(problems.six_hump_camel()), 40, sd=0.5),
        on_box("noisy", Variant(problems.styblinski_tang(3)), 50, sd=8),
        on_box("noisy", Variant(problems.hartmann6()), 70, sd=0.1),
        on_box("high", Variant(problems.levy(20)), 100),
        on_box("high", Variant(problems.hartmann6(), among=40), 100),
        on_box("high", Variant(problems.styblinski_tang(4), among=100), 100),
        mixed(Variant(problems.styblinski_tang(3)), 40, integers=[15], choices=[6]),
        mixed(Variant(problems.hartmann6()), 50, integers=[10], choices=[4, 5]),
        mixed(Variant(problems.trid(6)), 60, choices=[3, 4, 4, 5, 6]),
        on_box("batch", Variant(problems.six_hump_camel()), 40, batch=5),
        on_box("batch", Variant(problems.levy(4), rotated=True), 60, batch=5),
        on_box("batch", Variant(problems.hartmann6()), 70, batch=5),
        on_table(tables.direct_arylation, data, batch=5),
        on_table(tables.p3ht, data),
        on_table(tables.olympus_hplc, data),
    ]


HALVES = {"tuning": tuning, "reporting": reporting}
SEEDS = {"tuning": 5, "reporting": 10}


def select(half: str, families: Collection[str] = FAMILIES, data: Path | None = None) -> list[Task]:
    """The tasks of some families in one half. The tables are left out unless there is `data`."""
    wanted = set(families) - ({"tables"} if data is None else set())
    if not wanted:
        raise SystemExit("The tables need a folder of data: give --data.")
    return [task for task in HALVES[half](Path(data or "")) if task.family in wanted]
