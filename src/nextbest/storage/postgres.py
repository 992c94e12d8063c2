"""A log in PostgreSQL, which many machines can share."""

import json
import os
import re
import secrets
import threading
import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sql

from nextbest.errors import InvalidInput, StorageError
from nextbest.extras import needs_extra
from nextbest.storage.sql import LOCK_SECONDS, SqlLog, connect

# The advisory locks of writers are (this, a hash of the study's name). It spells "next".
WRITERS = 0x6E657874
# Long enough for a restart, a failover or a reboot.
OUTAGE_SECONDS = 300
# A run that has lost its connection finds out within this time, and takes its lock again.
PING_SECONDS = 1
# So it counts as dead only when its lock has been free for this long, which allows for TCP's back-off.
GRACE_SECONDS = 20

# Both ends notice within about two minutes that the other's machine has gone.
_IDLE, _INTERVAL, _PROBES = 60, 10, 6
_CLIENT_SETTINGS = {
    "connect_timeout": "30",
    "keepalives_idle": str(_IDLE),
    "keepalives_interval": str(_INTERVAL),
    "keepalives_count": str(_PROBES),
    # Milliseconds. Without it, a query to a machine that has gone is sent again for a quarter of an hour.
    "tcp_user_timeout": "10000",
}
_SERVER_SETTINGS = {
    "tcp_keepalives_idle": _IDLE,
    "tcp_keepalives_interval": _INTERVAL,
    "tcp_keepalives_count": _PROBES,
    "lock_timeout": f"{LOCK_SECONDS}s",
    "statement_timeout": 0,
    "idle_session_timeout": 0,
    "idle_in_transaction_session_timeout": 0,
}
# Older servers lack some of these settings.
_CONFIGURE = sql.text(
    "SELECT set_config(name, value, false) FROM json_each_text(CAST(:settings AS json)) AS ours(name, value) "
    "WHERE current_setting(name, true) IS NOT NULL"
)
# Every other level waits for the server's own disk at least.
_COMMIT_DURABLY = sql.text(
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
_END_HOLDER = sql.text(
    "SELECT pg_terminate_backend(pid) FROM pg_locks "
    "WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (:token, :process, 2)"
)

# Only the two places for a password take the signs that separate a URL's parts. One that a slip has put
# anywhere else would pass for a name, and so reach our messages and the driver's.
_URL = re.compile(
    r"""
    [\w+]+://
    (?: [^:/@?&=;]* (?: : (?![^@]*password=) [^@?]* )? @ )?
    (?: \[[\w:.%]+\] | [^:/@?&=;\s]* ) (?: :\d+ )?
    (?: /[^:/@?&=;]* )?
    (?: \? (?: (?: (?:ssl)?password=[^&@]* | \w+=(?: (?!(?i:password|pwd)\s*[=:]) [^&@?;] )* ) (?:&|$) )* )?
    """,
    re.VERBOSE,
)


class PostgresLog(SqlLog):
    """A run is alive while its connection holds the advisory lock of its number."""

    def __init__(self, address: str) -> None:
        with needs_extra("postgres"):
            import psycopg
        options = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        if not (_URL.fullmatch(address) and options.issuperset((url := sql.make_url(address)).query)):
            raise InvalidInput(
                "The storage URL must read postgresql://user:password@host:port/database?option=value, with "
                "libpq's options. In a password, write @ as %40, ? as %3F and & as %26; or leave the "
                "password to PGPASSWORD or ~/.pgpass."
            )
        self._url = url.set(drivername="postgresql+psycopg", query=_CLIENT_SETTINGS | dict(url.query))
        # Each connection holds the advisory lock (this, its process's id), by which the next one finds it.
        self._token = secrets.randbits(31)
        # Our runs, with the id of their process; and since when the locks of others have been free.
        self._runs: dict[int, int] = {}
        self._missing: dict[int, float] = {}
        super().__init__(_without_password(url.set(query={})), OUTAGE_SECONDS)

    def join(self, run: int) -> None:
        with self._guards[os.getpid()]:
            self._patiently(lambda connection: _call(connection, sql.func.pg_advisory_lock, run))
            self._runs[run] = os.getpid()
        threading.Thread(target=self._stay, args=(run,), name="nextbest lock", daemon=True).start()

    def leave(self, run: int) -> None:
        with self._guards[os.getpid()], suppress(StorageError):  # A lost connection has lost its locks.
            self._runs.pop(run, None)
            self._use(lambda connection: _call(connection, sql.func.pg_advisory_unlock, run))

    def is_alive(self, run: int) -> bool | None:
        probe = sql.func.pg_try_advisory_xact_lock_shared
        if run in self._runs or not self._patiently(lambda connection: _call(connection, probe, run)):
            self._missing.pop(run, None)
            return True
        now = time.monotonic()
        return None if now - self._missing.setdefault(run, now) < GRACE_SECONDS else False

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may end up in a file, so the password stays behind."""
        return _reopen, (_without_password(self._url), self.name)

    def _stay(self, run: int) -> None:
        """Keep a connection, and so the lock, however long the run's own thread is busy with a trial."""
        while True:
            time.sleep(PING_SECONDS)
            with self._guards[os.getpid()], suppress(StorageError):
                if run not in self._runs:
                    return
                self._use(lambda connection: connection.exec_driver_sql("SELECT 1"))

    def _connect(self) -> sql.Connection:
        connection, process = connect(self._url), os.getpid()
        connection.execute(_CONFIGURE, {"settings": json.dumps(_SERVER_SETTINGS)})
        connection.execute(_COMMIT_DURABLY)
        # The server may not know that the last connection is lost, and would keep its locks and transaction.
        connection.execute(_END_HOLDER, {"token": self._token, "process": process})
        connection.execute(sql.select(sql.func.pg_advisory_lock(self._token, process)))
        for run in [run for run, owner in self._runs.items() if owner == process]:
            _call(connection, sql.func.pg_advisory_lock, run)
        # Others may have been cut off as we were, so their time to come back starts now.
        self._missing.clear()
        return connection

    def _begin(self, connection: sql.Connection) -> None:
        # Whatever the server's default, a read after the lock must see what was committed while we waited.
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(WRITERS, sql.func.hashtext(self.name))))

    def _require_ours(self, tables: list[str]) -> None:
        """A server's database is meant to be shared."""

    def _explain(self, error: Any) -> str:
        return " ".join(str(error).split())


def _without_password(url: sql.URL) -> str:
    query = {name: value for name, value in url.query.items() if "password" not in name.lower()}
    return str(sql.URL.create("postgresql", url.username, None, url.host, url.port, url.database, query))


def _call(connection: sql.Connection, function: Any, run: int) -> Any:
    return connection.scalar(sql.select(function(sql.cast(run, sql.BigInteger))))


def _reopen(address: str, name: str) -> PostgresLog:
    return PostgresLog(address).open(name, create=False)
