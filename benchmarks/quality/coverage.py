"""How many held-out measurements of the noisy tables fall inside the 90% intervals of `Study.predict`."""

from pathlib import Path

import numpy as np

from benchmarks.peers import Domain
from benchmarks.peers.nextbest import Nextbest
from benchmarks.quality import tables

NOISY_TABLES = (tables.crossed_barrel, tables.p3ht, tables.olympus_hplc, tables.direct_arylation)
TOLD = (20, 50, 100)
LEVEL = 0.9


def coverage(table: tables.Table, told: int, seed: int) -> float:
    """Tell `told` single measurements, drawn at random, and predict all the others."""
    inputs, points = table.encode()
    values = -table.outcome.to_numpy(float)  # The adapter minimises.
    known, held_out = np.split(np.random.default_rng(seed).permutation(len(values)), [told])
    optimiser = Nextbest(Domain(inputs), seed)
    optimiser.tell(points[known], values[known])
    prediction = optimiser.study.predict([optimiser.params(point) for point in points[held_out]])
    low, high = prediction["y"].interval(LEVEL)
    return float(np.mean((low <= values[held_out]) & (values[held_out] <= high)))


def report(data: Path, seeds: int) -> str:
    lines = [f"{f'Coverage of {LEVEL:.0%}, told':<24}" + "".join(f"{told:8d}" for told in TOLD)]
    for read in NOISY_TABLES:
        table = read(data)
        means = [np.mean([coverage(table, told, seed) for seed in range(seeds)]) for told in TOLD]
        lines.append(f"{read.__name__:<24}" + "".join(f"{mean:8.1%}" for mean in means))
    return "\n".join(lines)
