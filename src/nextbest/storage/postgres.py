"""A log in PostgreSQL, which many machines can share."""

import json
import os
import re
import secrets
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from nextbest.storage.sql import FORMATS, LOCK_SECONDS, Connection, SqlLog
from nextbest.support.errors import InvalidInput, StorageError, needs_extra

# The advisory locks of writers are (this, a hash of the study's name). It is "next" in ASCII.
WRITERS = 0x6E657874
# How long to wait for a lost server. It is enough for a restart, a failover or a reboot.
OUTAGE_SECONDS = 300
# A run that has lost its connection finds out within this time, and takes its lock again.
PING_SECONDS = 1
# A run counts as dead only when its lock has been free for this long, which allows for TCP's back-off.
GRACE_SECONDS = 20

# With these three TCP settings, each end notices within about two minutes that the other's machine has gone.
# The seconds of silence before the first keepalive probe.
_IDLE = 60
# The seconds between probes.
_INTERVAL = 10
# The number of unanswered probes that end the connection.
_PROBES = 6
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
# Applies those settings, and skips any that an older server lacks.
_CONFIGURE = (
    "SELECT set_config(name, value, false) FROM json_each_text(CAST(? AS json)) AS ours(name, value) "
    "WHERE current_setting(name, true) IS NOT NULL"
)
# Makes a commit wait for the server's disk, as every level of synchronous_commit but 'off' already does.
_COMMIT_DURABLY = (
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
_END_HOLDER = (
    "SELECT pg_terminate_backend(pid) FROM pg_locks "
    "WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (?, ?, 2)"
)
_LOCK_RUN = "SELECT pg_advisory_lock(?::bigint)"

# When a typo in a URL puts a password into another part, libpq takes it for a name, which messages repeat.
# These patterns find the separators that such a typo leaves in each part.
_SIGNS_OF_A_TYPO = {
    "user": r"[?&=;]",
    "password": r"password=",
    "host": r".@|[?&=;]",
    "port": r"[^\d,]",
    "dbname": r"[:/@&=;]",
}
_PASSWORD_IN_AN_OPTION = r"(?i)(password|pwd)\s*[=:]"


class PostgresLog(SqlLog):
    """A run is alive while its connection holds the advisory lock of its number."""

    MARK = "%s"
    # It lists only our own table: in a SQL_ASCII database, the names of other tables may not be valid UTF-8.
    TABLES = f"SELECT relname FROM pg_class WHERE relname = '{FORMATS}' AND pg_table_is_visible(oid)"

    def __init__(self, address: str) -> None:
        with needs_extra("postgres"):
            import psycopg
        given = _parse(address)
        # In any other encoding some names cannot be sent, and in SQL_ASCII text comes back as bytes.
        options: dict[str, Any] = _CLIENT_SETTINGS | given | {"client_encoding": "UTF8"}
        self._open = partial(psycopg.connect, autocommit=True, **options)
        # libpq marks the options that are not to be shown: passwords, and keys of other kinds.
        hidden = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults() if option.dispchar}
        self._public = {name: value for name, value in given.items() if name not in hidden}
        # Each connection holds the advisory lock (this, its process's id), by which the next one finds it.
        self._token = secrets.randbits(31)
        # The process id of each of our runs.
        self._runs: dict[int, int] = {}
        # For each other run whose lock is free, the time at which that was first seen.
        self._missing: dict[int, float] = {}
        super().__init__(_place(given), psycopg.Error, OUTAGE_SECONDS)

    def join(self, run: int) -> None:
        with self._guards[os.getpid()]:
            self._use_through_outage(self._query(_LOCK_RUN, run))
            self._runs[run] = os.getpid()
        threading.Thread(target=self._keep_alive, args=(run,), name="nextbest lock", daemon=True).start()

    def leave(self, run: int) -> None:
        with self._guards[os.getpid()], suppress(StorageError):  # A lost connection has lost its locks.
            self._runs.pop(run, None)
            self._use(self._query("SELECT pg_advisory_unlock(?::bigint)", run))

    def is_alive(self, run: int) -> bool | None:
        probe = self._query("SELECT pg_try_advisory_xact_lock_shared(?::bigint)", run)
        if run in self._runs or not self._use_through_outage(probe)[0]:
            self._missing.pop(run, None)
            return True
        now = time.monotonic()
        return None if now - self._missing.setdefault(run, now) < GRACE_SECONDS else False

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may end up in a file, so the password stays behind."""
        return _reopen, (f"postgresql://?{urlencode(self._public, quote_via=quote)}", self.name)

    def _keep_alive(self, run: int) -> None:
        """Keep a connection, and so the lock, however long the run's own thread is busy with a trial."""
        while True:
            time.sleep(PING_SECONDS)
            with self._guards[os.getpid()], suppress(StorageError):
                if run not in self._runs:
                    return
                self._use(self._query("SELECT 1"))

    def _connect(self) -> Connection:
        connection, process = self._open(), os.getpid()
        self._query(_CONFIGURE, json.dumps(_SERVER_SETTINGS))(connection)
        connection.execute(_COMMIT_DURABLY)
        # The server may not know that the last connection is lost, and would keep its locks and transaction.
        self._query(_END_HOLDER, self._token, process)(connection)
        self._query("SELECT pg_advisory_lock(?, ?)", self._token, process)(connection)
        for run in [run for run, owner in self._runs.items() if owner == process]:
            self._query(_LOCK_RUN, run)(connection)
        # Others may have been cut off as we were, so their time to come back starts now.
        self._missing.clear()
        return connection

    def _begin(self, connection: Connection) -> None:
        # Whatever the server's default, a read after the lock must see what was committed while we waited.
        connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self._query("SELECT pg_advisory_xact_lock(?, hashtext(?))", WRITERS, self.name)(connection)

    def _is_lost(self, connection: Connection) -> bool:
        return bool(connection.closed)

    def _require_ours(self, tables: list[str]) -> None:
        """A server's database is meant to be shared."""

    def _explain(self, error: Any) -> str:
        return " ".join(str(error).split())


def _parse(address: str) -> dict[str, Any]:
    """The connection options in a URL, as libpq reads them."""
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    url = f"postgresql://{address.partition('://')[2]}"  # SQLAlchemy's URLs name a driver in the scheme.
    # The parser's errors quote the URL, so ours must not be chained to them.
    with suppress(psycopg.Error, UnicodeError):
        options = dict(conninfo_to_dict(url))
        # A sign that was escaped was meant, so look at the parts undecoded. Ports hold no signs at all.
        parts = conninfo_to_dict(url.replace("%", "%25")) | {"port": options.get("port", "")}
        signs = {name: _SIGNS_OF_A_TYPO.get(name, _PASSWORD_IN_AN_OPTION) for name in parts}
        if not any(re.search(signs[name], str(part)) for name, part in parts.items()):
            return options
    raise InvalidInput(
        "The storage URL must read postgresql://user:password@host:port/database?option=value, with "
        "libpq's options. Within a part, write @ as %40, / as %2F, & as %26, = as %3D, % as %25 and a space "
        "as %20. The password can also be left to PGPASSWORD or ~/.pgpass."
    )


def _place(options: dict[str, Any]) -> str:
    """How messages name the database."""
    parts = [
        f"{name}={options[name]}" for name in ("service", "host", "port", "dbname", "user") if name in options
    ]
    return f"PostgreSQL ({' '.join(parts) or 'the default database'})"


def _reopen(address: str, name: str) -> PostgresLog:
    return PostgresLog(address).open(name, create=False)
