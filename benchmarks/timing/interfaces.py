"""The default suggestion on Hartmann-6 through a storage, HTTP and the command line; and the plots."""

import os
from contextlib import redirect_stderr
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np

from benchmarks import peers
from benchmarks.peers.nextbest import Nextbest
from benchmarks.timing import start
from benchmarks.timing.jobs import CUBE, HARTMANN, loop, random_points
from benchmarks.timing.measure import OURS, Steps
from nextbest import Study


def stored(adapter: str, size: int, seed: int) -> Steps:
    """Each library keeps its study in a SQLite file."""
    with TemporaryDirectory() as folder:
        optimiser = peers.load(adapter)(CUBE, seed, storage=Path(folder, "study.db"))
        yield from loop(optimiser, random_points(CUBE, size, seed), HARTMANN, HARTMANN.regret)


def over_http(adapter: str, size: int, seed: int) -> Steps:
    """A stored study, served on loopback. Optuna has no such server, so it uses its file directly."""
    if adapter != OURS:
        yield from stored(adapter, size, seed)
        return
    import httpx

    with TemporaryDirectory() as folder:
        optimiser, x = Nextbest(CUBE, seed, storage=Path(folder, "study.db")), random_points(CUBE, size, seed)
        optimiser.tell(x, HARTMANN(x))
        address, token = served(optimiser.study).split("#token=")
        headers, least = {"Authorization": f"Bearer {token}"}, HARTMANN.regret(x).min()
        with httpx.Client(base_url=address, headers=headers, timeout=60, trust_env=False) as client:
            while True:
                yield least
                (trial,) = client.post("api/ask", json={"count": 1}).raise_for_status().json()
                point = optimiser.point(trial["params"])
                client.post(
                    "api/tell", json={"id": trial["id"], "result": HARTMANN(point)}
                ).raise_for_status()
                least = min(least, HARTMANN.regret(point))


def served(study: Study) -> str:
    """The link to a new server, which lasts as long as this process."""
    from nextbest.web import serve

    reading, writing = os.pipe()
    with os.fdopen(reading) as messages, os.fdopen(writing, "w") as sink, redirect_stderr(sink):
        Thread(target=serve, args=[study], kwargs={"port": 0}, daemon=True).start()
        return messages.readline().removeprefix("Open ").strip()


def command_line(adapter: str, size: int, seed: int) -> Steps:
    """`nextbest next` on a sheet. A peer starts a process for its first suggestion on the same rows."""
    if adapter != OURS:
        yield from (None for _ in start.first_suggestion(adapter, size, seed))
        return
    with TemporaryDirectory() as folder:
        sheet, x = Path(folder, "runs.csv"), random_points(CUBE, size, seed)
        np.savetxt(sheet, np.column_stack([x, HARTMANN(x)]), "%.6f", ",", header="a,b,c,d,e,f,y", comments="")
        inputs = [f"--inputs={name}" for name in "abcdef"]
        start.python("-m", "nextbest", "init", str(sheet), "--minimize", "y", *inputs)
        while True:
            yield None
            start.python("-m", "nextbest", "next", str(sheet.with_suffix(".toml")))


def draw_plots(optimiser: Nextbest) -> None:
    """Every plot of the report, as SVG."""
    from nextbest.plot import figures

    for plot in figures(optimiser.study).values():
        plot.svg()
