"""The loss of the best finished run, for a budget of so many whole runs' steps.

A search is given as NAME:BUDGET. A cell has the mean over the seeds, and in brackets that of the worst tenth.
With `--aim limit`, only runs within the task's limit on size count. With `--aim front`, the figure is the
mean, over sizes from a quarter of that limit to four times it, of the best loss within each.
"""

import argparse
import json
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.live.searches import SEARCHES, Finished
from benchmarks.live.tasks import REPORTING, TASKS
from benchmarks.real.tables import table

SIZES = {"loss": [np.inf], "limit": [1], "front": np.geomspace(0.25, 4, 9)}


def searched(name: str, aim: str, search: str, seed: int) -> list[Finished]:
    method, budget = search.split(":")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        return SEARCHES[method](TASKS[name], aim, seed, float(budget))


def loss_of(name: str, aim: str, search: str, found: list[Finished]) -> float:
    """A run that ends beyond the budget does not count. With none, the loss is that of an untrained model."""
    costs, losses, sizes = np.reshape(found, (-1, 3)).T
    counts = (costs <= float(search.split(":")[1])) & np.isfinite(losses)
    task = TASKS[name]
    limits = task.limit * np.array(SIZES[aim])
    return np.mean([losses[counts & (sizes <= each)].min(initial=task.untrained) for each in limits])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.live", description=__doc__)
    parser.add_argument("searches", nargs="+", help=f"NAME:BUDGET, with a name among {[*SEARCHES]}")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[*REPORTING])
    parser.add_argument("--aim", choices=SIZES, default="loss")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="keep the runs in this file, and reuse those in it")
    options = parser.parse_args()
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    lines, seeds = [["Search", *options.tasks]], range(options.first_seed, options.first_seed + options.seeds)
    with ProcessPoolExecutor() as pool:
        for search in options.searches:
            lines.append([search])
            for name in options.tasks:
                jobs = [(name, options.aim, search, seed) for seed in seeds]
                new = {repr(job): pool.submit(searched, *job) for job in jobs if repr(job) not in kept}
                kept |= {key: future.result() for key, future in new.items()}
                if options.keep:
                    options.keep.write_text(json.dumps(kept))
                losses = np.sort([loss_of(*job[:3], kept[repr(job)]) for job in jobs])
                error, worst = losses.std() / len(seeds) ** 0.5, losses[-max(len(seeds) // 10, 1) :].mean()
                lines[-1].append(f"{losses.mean():.4f} ± {error:.4f} ({worst:.4f})")
    print(table(lines))


if __name__ == "__main__":
    main()
