"""What storage costs, and how busy `run` keeps its workers. Use a quiet machine.

python -m benchmarks.storage open       a study of 10,000 trials, against Optuna's
python -m benchmarks.storage tell       as the study grows
python -m benchmarks.storage workers    32 workers that sleep for about 2 s, over 500 trials
"""

import argparse
import sqlite3
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from nextbest import Minimize, Real, Study
from nextbest.storage import open_log

SPACE = {f"x{index}": Real(0, 1) for index in range(6)}
TRIALS = 10_000


def loss(params) -> float:
    x = np.array(list(params.values()))
    return float(np.sum((x - 0.3) ** 2 - 0.1 * np.cos(12 * x)))


def settings(count: int) -> list[dict[str, float]]:
    return [
        dict(zip(SPACE, row, strict=True)) for row in np.random.default_rng(0).random((count, 6)).tolist()
    ]


def timed(action: Callable[[], object], repeats: int) -> str:
    """The median time by the clock, and by the processor."""
    durations = []
    for _ in range(repeats):
        wall, processor = time.perf_counter(), time.process_time()
        action()
        durations.append((time.perf_counter() - wall, time.process_time() - processor))
    return "{:,.1f} ms (CPU {:,.1f} ms)".format(*1e3 * np.median(durations, axis=0))


def write_study(path: Path, count: int) -> None:
    """The events of a run of `count` trials: those of a real trial, warm start and all, with other values."""
    template = path.with_suffix(".template")
    Study(SPACE, Minimize("loss"), seed=0, storage=template).run(loss, 12)
    created, *_, asked, started, told = open_log(template, None, create=False).read(0)
    events = [created]
    for number, params in enumerate(settings(count)):
        events += [
            asked | {"trials": [asked["trials"][0] | {"params": params}]},
            started | {"trial": number},
            told | {"trial": number, "outcomes": {"loss": loss(params)}},
        ]
    log = open_log(path, None, create=True)
    with log.transaction(0):
        log.append(0, events)


def write_optuna_study(path: Path, count: int) -> None:
    """Optuna writes the first trial. The others are its rows with other values, which saves minutes."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(storage=f"sqlite:///{path}", study_name="study")
    study.optimize(lambda trial: loss({name: trial.suggest_float(name, 0, 1) for name in SPACE}), 1)
    with closing(sqlite3.connect(path)) as database, database:
        database.row_factory = sqlite3.Row

        def copied(table: str, key: str, changes: Callable[[dict], dict]) -> None:
            for row in database.execute(f"SELECT * FROM {table} WHERE trial_id = 1").fetchall():
                values = dict(row) | {key: None} | changes(dict(row))
                database.execute(
                    f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", [*values.values()]
                )

        def add(number: int, params: dict[str, float]) -> None:
            own = {"trial_id": number + 1}
            copied("trials", "trial_id", lambda row: own | {"number": number})
            copied("trial_params", "param_id", lambda row: own | {"param_value": params[row["param_name"]]})
            copied("trial_values", "trial_value_id", lambda row: own | {"value": loss(params)})

        for number, params in enumerate(settings(count - 1), 1):
            add(number, params)


def opening(folder: Path) -> None:
    import optuna

    ours, theirs = folder / "nextbest.db", f"sqlite:///{folder / 'optuna.db'}"
    write_study(ours, TRIALS)
    write_optuna_study(folder / "optuna.db", TRIALS)
    readers = {
        "nextbest": lambda: Study.load(ours).trials,
        "Optuna": lambda: optuna.load_study(study_name="study", storage=theirs).get_trials(deepcopy=False),
    }
    for name, read in readers.items():
        print(f"{name}: {len(read()):,} trials opened and read in {timed(read, 3)}")


def telling(folder: Path) -> None:
    for count in (100, 1_000, TRIALS):
        write_study(path := folder / f"{count}.db", count)
        tell = partial(Study.load(path).tell, settings(1)[0], 1.0)
        print(f"{count:>6,} trials: tell takes {timed(tell, 200)}")


def keeping_busy(folder: Path, workers: int = 32, budget: int = 500) -> None:
    durations, spans = np.random.default_rng(0).uniform(1.5, 2.5, budget), []

    def simulated(trial) -> float:
        start = time.perf_counter()
        time.sleep(durations[trial.id])
        spans.append((start, time.perf_counter()))
        return loss(trial.params)

    study = Study(SPACE, Minimize("loss"), seed=0, storage=folder / "study.db")
    with ThreadPoolExecutor(workers) as threads:
        begun, processor = time.perf_counter(), time.process_time()
        study.run(simulated, budget, workers=workers, executor=threads, pass_trial=True, progress=False)
        wall, processor = time.perf_counter() - begun, time.process_time() - processor
    busy = sum(end - start for start, end in spans) / (workers * wall)
    print(f"{workers} workers, {len(spans)} trials: {busy:.1%} busy over {wall:.1f} s; CPU {processor:.1f} s")


def main() -> None:
    parts = {"open": opening, "tell": telling, "workers": keeping_busy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    with tempfile.TemporaryDirectory() as folder:
        parts[parser.parse_args().part](Path(folder))


if __name__ == "__main__":
    main()
