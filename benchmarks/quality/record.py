"""Record the peers' curves once, for every later comparison. Their times are printed but never stored."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from benchmarks import peers
from benchmarks.quality import curves
from benchmarks.quality.task import Task, run_task


def record(tasks: Sequence[Task], names: Sequence[str], seeds: int, folder: Path) -> None:
    """Run what `folder` lacks, seed by seed, so that stopping at any time leaves the tasks evenly covered."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed, name in product(range(seeds), names):
        adapter, path = peers.load(name), folder / f"{name}.json"
        installed = curves.versions_of(adapter)
        known, versions = curves.load(path) if path.exists() else ({}, installed)
        if versions != installed:
            raise SystemExit(
                f"{path} was recorded with {versions}, not {installed}. Delete it to start afresh."
            )
        for task in tasks:
            if (task.key, seed) not in known:
                run = run_task(task, adapter, seed)
                known[task.key, seed] = run.regrets
                curves.save(path, known, versions)
                print(
                    f"{name}, {task.key}, seed {seed}: {run.regrets[-1]:.4g} in {run.seconds:.1f} s",
                    flush=True,
                )
