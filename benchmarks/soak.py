"""Whether a study in PostgreSQL loses or doubles anything as its server restarts and its workers are killed.

python -m benchmarks.soak [--seed 0] [--workers 16] [--restarts 20] [--longest 10]

It starts a server of its own on loopback, and needs the postgres and web extras. The seed fixes the schedule
of restarts and kills, though not how the processes interleave. It exits with 1 if a check fails.
"""

import argparse
import logging
import multiprocessing
import os
import random
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

from nextbest import Minimize, RandomSearch, Real, StorageError, Study
from nextbest.storage.postgres import GRACE_SECONDS
from nextbest.web import serve

SPACE = {f"x{index}": Real(0, 1) for index in range(6)}
NEVER_REACHED = 100_000


class Server:
    """A throwaway PostgreSQL, with defaults that would lose results and drop idle connections."""

    def __init__(self, home: Path) -> None:
        self._home, port, password = home, free_port(), secrets.token_hex(12)
        self.url = f"postgresql://nextbest:{password}@127.0.0.1:{port}/postgres"
        self._settings = (
            f"-c listen_addresses=127.0.0.1 -c port={port} -c unix_socket_directories={home} "
            "-c synchronous_commit=off -c idle_session_timeout=500"
        )
        # The server refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        (home / "password").write_text(password)
        if self._user:
            shutil.chown(home, self._user)
        self._do(
            "initdb", "--username", "nextbest", "--pwfile", "password", "--auth", "scram-sha-256", "--no-sync"
        )

    def start(self) -> None:
        self._do("pg_ctl", "start", "--wait", "--log", "log", "--options", self._settings)

    def stop(self, mode: str) -> None:
        """The mode "immediate" is a crash."""
        self._do("pg_ctl", "stop", "--wait", "--mode", mode)

    def _do(self, name: str, *arguments: str) -> None:
        program = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
        command = [program, *arguments, "--pgdata", "data"]
        subprocess.run(command, cwd=self._home, user=self._user, stdout=subprocess.DEVNULL, check=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def opened(url: str, **options) -> Study:
    """Opening fails at once while the server is down, so this tries again."""
    while True:
        with suppress(StorageError):
            return Study(SPACE, Minimize("loss"), seed=0, strategy=RandomSearch(), storage=url, **options)
        time.sleep(0.5)


def work(url: str, diary: Path, seed: int, threads: int, ending: Path) -> None:
    """A run, which writes down each trial that it begins and each result that it finishes or has stored."""
    rng = random.Random(seed)
    logging.disable()

    def note(*words: object) -> None:
        with diary.open("a") as file:
            file.write(" ".join(map(str, words)) + "\n")

    def function(trial) -> dict[str, float]:
        note("began", trial.id, 0)
        time.sleep(rng.uniform(0.5, 8))
        # No two evaluations have the same stamp.
        note("finished", trial.id, stamp := secrets.randbits(50))
        return {"loss": trial.params["x0"], "stamp": stamp}

    def acknowledge(study: Study, event) -> bool:
        if event.kind == "tell" and event.trial.state == "done":
            note("acknowledged", event.trial.id, int(event.trial.outcomes["stamp"]))
        return ending.exists()

    executor = ThreadPoolExecutor(threads) if threads else None
    study = opened(url, callbacks=acknowledge)
    study.run(
        function, NEVER_REACHED, workers=threads or 1, executor=executor, pass_trial=True, progress=False
    )


def host(url: str, port: int, token: str) -> None:
    logging.disable(logging.WARNING)
    serve(opened(url), port=port, token=token)


def visit(port: int, token: str, ending: Path) -> tuple[list[int], Counter]:
    """A client of the API and the page. Gives the acknowledged stamps, and the replies' statuses."""
    stamps, statuses = [], Counter()
    headers = {"Authorization": f"Bearer {token}"}
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=300, trust_env=False)

    def post(path: str, body: dict):
        """After a 503, again with the same key."""
        key = {"Idempotency-Key": secrets.token_hex(8)}
        while (reply := client.post(path, json=body, headers=key)).status_code == 503:
            statuses[503] += 1
        statuses[reply.status_code] += 1
        return reply.raise_for_status().json()

    while not ending.exists():
        with suppress(httpx.ConnectError):  # The web server is still starting.
            (trial,) = post("/api/ask", {})
            # An experiment of one's own is what a repeated commit would double.
            for which in ({"id": trial["id"]}, {"params": dict.fromkeys(SPACE, 0.5)}):
                post("/api/tell", {**which, "result": {"loss": 1, "stamp": (stamp := secrets.randbits(50))}})
                stamps.append(stamp)
            post("/page/study", {})
        time.sleep(1)
    return stamps, statuses


def soak(options: argparse.Namespace, server: Server, folder: Path) -> dict[str, int]:
    """Prints what happened, and gives the number of each kind of fault."""
    rng, ending, port, token = (
        random.Random(options.seed),
        folder / "ending",
        free_port(),
        secrets.token_hex(),
    )
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["httpx", "psycopg", "nextbest.web", "nextbest.storage.postgres"])
    diaries: dict[multiprocessing.Process, Path] = {}

    def worker() -> multiprocessing.Process:
        """Half of them evaluate in the thread that calls `run`, and half on an executor."""
        diary = folder / f"{len(diaries)}.diary"
        diary.touch()
        arguments = (server.url, diary, rng.getrandbits(32), len(diaries) % 2 * 2, ending)
        diaries[process := context.Process(target=work, args=arguments, daemon=True)] = diary
        process.start()
        return process

    def pause(seconds: float) -> None:
        """Half of all pauses have a kill in them."""
        time.sleep(before := rng.uniform(0, seconds))
        if rng.random() < 0.5:
            killed.append(victim := workers.pop(rng.randrange(len(workers))))
            victim.kill()
            workers.append(worker())
        time.sleep(seconds - before)

    opened(server.url).close()
    web = context.Process(target=host, args=(server.url, port, token), daemon=True)
    web.start()
    workers, killed, downtime = [worker() for _ in range(options.workers)], [], 0.0
    with ThreadPoolExecutor(1) as thread:
        visitor = thread.submit(visit, port, token, ending)
        try:
            for restart in range(options.restarts):
                # Now and then the server stays up for long enough that the dead are buried.
                pause(GRACE_SECONDS + 5 if restart % 5 == 4 else rng.uniform(2, 8))
                server.stop(rng.choice(["fast", "immediate"]))
                pause(down := rng.uniform(0, options.longest))
                downtime += down
                server.start()
        finally:
            ending.touch()
        told, statuses = visitor.result()
    web.kill()
    for process in workers:
        process.join(120)

    # One more run takes over what the last of the killed left behind.
    study = opened(server.url)
    study.run(lambda params: {"loss": 1, "stamp": secrets.randbits(50)}, len(study.trials), progress=False)
    trials = study.trials
    stored = Counter(int(trial.outcomes["stamp"]) for trial in trials if trial.state == "done")
    acknowledged, finished, deaths, begun = set(told), set(), Counter(), Counter()
    for process, diary in diaries.items():
        entries = [
            (kind, int(trial), int(stamp))
            for kind, trial, stamp in map(str.split, diary.read_text().splitlines())
        ]
        acknowledged |= {stamp for kind, _, stamp in entries if kind == "acknowledged"}
        begun.update(trial for kind, trial, _ in entries if kind == "began")
        if process in killed:
            kept = {trial for kind, trial, stamp in entries if kind == "finished" and stamp in stored}
            deaths.update(trial for kind, trial, _ in entries if kind == "began" and trial not in kept)
        else:
            finished |= {stamp for kind, _, stamp in entries if kind == "finished"}

    print(
        f"{options.restarts} restarts, {downtime:.0f} s down, {len(killed)} kills in {deaths.total()} trials"
    )
    print(f"Trials: {dict(Counter(trial.state for trial in trials))}")
    print(f"Results acknowledged: {len(acknowledged)}, {len(told)} by the API. Replies: {dict(statuses)}")
    return {
        "acknowledged results that are missing": len(acknowledged - stored.keys()),
        "finished results of surviving workers that are missing": len(finished - stored.keys()),
        "results stored twice": sum(count > 1 for count in stored.values()),
        "trials failed without two real deaths": sum(
            trial.state != "done" and deaths[trial.id] < 2 for trial in trials
        ),
        "trials repeated though their worker lived": sum(begun[each] > 1 + deaths[each] for each in begun),
        "workers that crashed or hung": sum(process.exitcode != 0 for process in workers),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--restarts", type=int, default=20)
    parser.add_argument("--longest", type=float, default=10, help="seconds that the server may stay down")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        server = Server(Path(home))
        server.start()
        try:
            faults = soak(options, server, Path(folder))
        finally:
            with suppress(subprocess.CalledProcessError):
                server.stop("immediate")
    for fault, count in faults.items():
        print(f"{count:4} {fault}")
    sys.exit(int(any(faults.values())))


if __name__ == "__main__":
    main()
