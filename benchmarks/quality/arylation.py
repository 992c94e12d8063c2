"""The reaction that Shields et al. (2021) gave to fifty chemists and to EDBO, in the same batches of 5."""

from pathlib import Path

import numpy as np

from benchmarks.peers import Factory
from benchmarks.quality import compare, tables

EXPERIMENTS = np.array([10, 20, 30, 50])
# Mean best yields, computed from the runs published in github.com/b-shields/EvML.
PUBLISHED = {"chemists": [79.8, 88.4, 92.9, 94.2], "EDBO": [74.1, 91.6, 97.5, 99.8]}


def report(factory: Factory, data: Path, seeds: int, jobs: int = 1) -> str:
    task = tables.on_table(tables.direct_arylation, data, batch=5)
    regrets = np.array(list(compare.run([task], factory, seeds, jobs).curves.values()))
    yields = tables.direct_arylation(data).outcome.max() - regrets[:, EXPERIMENTS // task.batch - 1]
    rows = {f"mean of {seeds} seeds": yields.mean(axis=0), "standard error": yields.std(axis=0) / seeds**0.5}
    lines = [f"{'Best yield after':<20}" + "".join(f"{count:7d}" for count in EXPERIMENTS)]
    lines += [f"{name:<20}" + "".join(f"{x:7.1f}" for x in row) for name, row in (rows | PUBLISHED).items()]
    return "\n".join(lines)
