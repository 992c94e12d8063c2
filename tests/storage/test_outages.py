"""A server that goes away, and connections that break at the worst moment."""

import io
import itertools
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from nextbest import Below, Minimize, RandomSearch, Real, StorageError, Study
from nextbest.cli import main
from nextbest.front.messages import Message, record_message
from nextbest.history.events import Started
from nextbest.storage import open_log
from nextbest.storage import postgres as postgres_log
from nextbest.storage import sql as sql_log

# In the request that inserts a result, whose statement was sent before.
TOLD = b'"outcomes":{"loss"'


class Line:
    """A relay on loopback in front of the test server. When it breaks, the server is not told."""

    def __init__(self, address):
        url, self._listener = urlsplit(address), socket.create_server(("127.0.0.1", 0))
        self._server = (url.hostname, url.port)
        ours = f"@127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = address.replace(f"@{url.hostname}:{url.port}", ours) + "&sslmode=disable"
        self.is_down, self._clients, self._upstream = False, [], []
        # The next request that holds these bytes breaks the line, before or after it arrives.
        self.fatal, self.arrives, self.meanwhile = None, False, lambda server: None
        threading.Thread(target=self._accept, daemon=True).start()

    def go_down(self, seconds=None, *, lingering=False):
        self.is_down = True
        _shut(self._clients + ([] if lingering else self._upstream))
        if seconds is not None:
            threading.Timer(seconds, setattr, (self, "is_down", False)).start()

    def close(self):
        _shut([self._listener, *self._clients, *self._upstream])

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                if self.is_down:
                    client.close()
                    continue
                server = socket.create_connection(self._server)
                self._clients.append(client)
                self._upstream.append(server)
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                if source in self._clients and self.fatal and self.fatal in data:
                    self.fatal, self.is_down = None, True
                    _shut([source])
                    target.sendall(data if self.arrives else b"")
                    self.meanwhile(target)
                    self.is_down = False
                    return
                target.sendall(data)


def _shut(sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def line(postgres, monkeypatch):
    for module, name in ((sql_log, "RETRY_SECONDS"), (postgres_log, "PING_SECONDS")):
        monkeypatch.setattr(module, name, 0.02)
    yield (line := Line(postgres))
    line.close()


def opened(storage, **options):
    return Study(
        {"x": Real(0, 1)}, Minimize("loss"), seed=0, strategy=RandomSearch(), storage=storage, **options
    )


def losses(storage):
    return [trial.outcomes.get("loss") for trial in Study.load(storage).trials]


def test_a_tell_waits_for_the_server(line, caplog):
    study = opened(line.url)
    line.go_down(0.2)
    study.tell({"x": 0.5}, 1.0)
    assert losses(line.url) == [1]
    assert "Waiting up to 300 s" in caplog.text


@pytest.mark.parametrize("fatal", [b"max(", TOLD, b"COMMIT\0"])
@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("overtaken", [False, True])
def test_a_tell_that_is_cut_off_anywhere_is_stored_once(line, postgres, fatal, arrives, overtaken):
    """If nobody overtakes it, its old backend lingers, with the writers' lock."""
    study, other = opened(line.url), opened(postgres)
    line.fatal, line.arrives = fatal, arrives
    line.meanwhile = lambda server: (
        overtaken and (server.shutdown(socket.SHUT_WR), other.tell({"x": 0.5}, 1.0))
    )
    assert study.tell({"x": 0.5}, 1.0).state == "done"
    assert (line.fatal, losses(postgres)) == (None, [1] * (1 + overtaken))


def test_a_transaction_never_goes_on_over_a_new_connection(line, postgres):
    study = opened(line.url)
    with pytest.raises(StorageError, match="Nothing was stored"), study.transaction():
        study.tell({"x": 0.5}, 1.0)
        line.go_down(0)
        opened(postgres).tell({"x": 0.5}, 2.0)
    assert [trial.outcomes["loss"] for trial in study.trials] == losses(postgres) == [2]


def test_a_message_that_is_cut_off_is_recorded_once(line):
    study = opened(line.url)
    line.fatal = TOLD
    record_message(study, Message(params={"x": 0.5}, result=1.0))
    assert (line.fatal, losses(line.url)) == (None, [1])


def test_a_callback_that_is_cut_off_does_not_repeat_the_tell(line):
    def callback(study, event):
        with study.transaction():
            line.go_down(0)

    with pytest.raises(StorageError, match="Trial 0 is stored"):
        opened(line.url, callbacks=callback).tell({"x": 0.5}, 1.0)
    assert losses(line.url) == [1]


def run_four(study, outage):
    """Four trials, which end together just after the `outage` begins."""
    together = threading.Barrier(4, outage)

    def function(trial):
        together.wait(60)
        return {"loss": trial.id, "curve": np.array([1, np.nan]), "path": "a/b", "dust": Below(0.05)}

    with ThreadPoolExecutor(4) as threads:
        study.run(function, 4, workers=4, executor=threads, pass_trial=True)


def test_a_run_rides_out_an_outage(line):
    run_four(opened(line.url), lambda: line.go_down(0.3))
    assert losses(line.url) == [0, 1, 2, 3]


def test_a_server_that_stays_down_leaves_a_file_that_tell_takes(line, postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(postgres_log, "OUTAGE_SECONDS", 0.5)
    with pytest.raises(StorageError, match=r"(?s)cannot be used.*nextbest-unsaved.*nextbest tell"):
        run_four(opened(line.url), line.go_down)
    (unsaved,) = tmp_path.iterdir()
    Path("s.toml").write_text(
        f"storage = '{postgres}'\nminimize = 'loss'\nparameters.x = {{low = 0, high = 1}}"
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(unsaved.read_bytes() * 2)))
    with pytest.raises(SystemExit, match="0"):
        main(["tell", "s.toml"])
    assert losses(postgres) == [0, 1, 2, 3]
    last = Study.load(postgres).trials[-1]
    np.testing.assert_array_equal(last.outcomes["curve"], [1, np.nan])
    assert (last.notes, last.outcomes["dust"], last.censored) == ({"path": "a/b"}, 0.05, {"dust": "below"})


@pytest.mark.parametrize("lingering", [False, True])
def test_a_busy_run_takes_its_lock_again_and_is_not_taken_for_dead(line, postgres, monkeypatch, lingering):
    monkeypatch.setattr(postgres_log, "GRACE_SECONDS", 60)
    busy, other = open_log(line.url, None, create=True), open_log(postgres, None, create=True)
    busy.join(7007)
    backend = busy._use(busy._query("SELECT pg_backend_pid()"))
    line.go_down(lingering=lingering)
    while not lingering and other.is_alive(7007):
        time.sleep(0.01)
    assert other.is_alive(7007) is (lingering or None)
    line.is_down = False
    holder = other._query("SELECT pid FROM pg_locks WHERE (objid, objsubid, granted) = (7007, 1, true)")
    deadline = time.monotonic() + 20
    while other._use(holder) in ([], backend):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert other.is_alive(7007)
    busy.leave(7007)


def test_the_trial_of_a_run_that_stays_missing_goes_first(postgres, monkeypatch):
    monkeypatch.setattr(postgres_log, "GRACE_SECONDS", 0.3)
    study = opened(postgres)
    study._session.record(Started(study.ask().id, run=8))
    order = itertools.count()
    study.run(lambda params: next(order), 2)
    assert losses(postgres) == [0, 1]
