"""A log in PostgreSQL, which many machines can share."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError

from nextbest.errors import InvalidInput, StorageError
from nextbest.extras import needs_extra
from nextbest.storage.sql import LOCK_SECONDS, SqlLog, connect

# The advisory locks of writers are (this, a hash of the study's name). It spells "next".
WRITERS = 0x6E657874

# Both ends notice within about two minutes that the other's machine has gone.
_IDLE, _INTERVAL, _PROBES = 60, 10, 6
_CLIENT_SETTINGS = {
    "connect_timeout": "30",
    "keepalives_idle": str(_IDLE),
    "keepalives_interval": str(_INTERVAL),
    "keepalives_count": str(_PROBES),
}
_SERVER_SETTINGS = {
    "tcp_keepalives_idle": _IDLE,
    "tcp_keepalives_interval": _INTERVAL,
    "tcp_keepalives_count": _PROBES,
    "lock_timeout": f"{LOCK_SECONDS}s",
}


class PostgresLog(SqlLog):
    """A run is alive while its connection holds the advisory lock of its number."""

    def __init__(self, address: str) -> None:
        with needs_extra("postgres"):
            import psycopg  # noqa: F401
        url = _parsed(address)
        self._url = url.set(drivername="postgresql+psycopg", query=_CLIENT_SETTINGS | dict(url.query))
        self._runs: set[int] = set()
        super().__init__(_without_password(url.set(query={})))

    def join(self, run: int) -> None:
        self._use(lambda connection: _call(connection, sql.func.pg_advisory_lock, run))
        self._runs.add(run)

    def leave(self, run: int) -> None:
        self._runs.discard(run)
        with suppress(StorageError):  # A lost connection has lost its locks.
            self._use(lambda connection: _call(connection, sql.func.pg_advisory_unlock, run), attempts=1)

    def is_alive(self, run: int) -> bool:
        probe = sql.func.pg_try_advisory_xact_lock_shared
        return run in self._runs or not self._use(lambda connection: _call(connection, probe, run))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may end up in a file, so the password stays behind."""
        return _reopen, (_without_password(self._url), self.name)

    def _connect(self) -> sql.Connection:
        connection = connect(self._url)
        settings = (sql.func.set_config(name, str(value), False) for name, value in _SERVER_SETTINGS.items())
        connection.execute(sql.select(*settings))
        for run in self._runs:
            _call(connection, sql.func.pg_try_advisory_lock, run)
        return connection

    def _begin(self, connection: sql.Connection) -> None:
        # Whatever the server's default, a read after the lock must see what was committed while we waited.
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        connection.execute(sql.select(sql.func.pg_advisory_xact_lock(WRITERS, sql.func.hashtext(self.name))))

    def _require_ours(self, tables: list[str]) -> None:
        """A server's database is meant to be shared."""

    def _explain(self, error: Any) -> str:
        return " ".join(str(error).split())


def _parsed(address: str) -> sql.URL:
    credentials = address.rpartition("@")[0]
    # With a stray @, the rest of a password would pass for the host, and so reach messages.
    if "@" not in credentials and "?" not in credentials:
        with suppress(ArgumentError, ValueError):
            return sql.make_url(address)
    raise InvalidInput(
        "The storage URL must read postgresql://user:password@host:port/database. In a password, "
        "write @ as %40 and ? as %3F; or leave the password to PGPASSWORD or ~/.pgpass."
    )


def _without_password(url: sql.URL) -> str:
    query = {name: value for name, value in url.query.items() if "password" not in name.lower()}
    return str(sql.URL.create("postgresql", url.username, None, url.host, url.port, url.database, query))


def _call(connection: sql.Connection, function: Any, run: int) -> Any:
    return connection.scalar(sql.select(function(sql.cast(run, sql.BigInteger))))


def _reopen(address: str, name: str) -> PostgresLog:
    return PostgresLog(address).open(name, create=False)
