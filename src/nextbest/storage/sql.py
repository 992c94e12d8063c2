"""The log in SQL, written once for every database."""

import json
import logging
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from nextbest.errors import Disconnected, NoStudy, StorageError, did_you_mean
from nextbest.history.events import FORMAT
from nextbest.retries import Result, retried
from nextbest.space import Space
from nextbest.storage.interrupts import uninterrupted
from nextbest.storage.log import Record

logger = logging.getLogger("nextbest")

DEFAULT_NAME = "default"
# Writers hold the lock for milliseconds, so one that holds it this long is stuck.
LOCK_SECONDS = 120
# How often to try a server that is down.
RETRY_SECONDS = 0.5

TABLES = sql.MetaData()
FORMATS = sql.Table("nextbest_format", TABLES, sql.Column("version", sql.Integer, nullable=False))
EVENTS = sql.Table(
    "nextbest_events",
    TABLES,
    sql.Column("study", sql.Text, primary_key=True),
    sql.Column("number", sql.Integer, primary_key=True),
    sql.Column("time", sql.Double, nullable=False),
    sql.Column("event", sql.Text, nullable=False),
)
_READ = (
    sql.select(EVENTS.c.number, EVENTS.c.event)
    .where(EVENTS.c.study == sql.bindparam("study"), EVENTS.c.number >= sql.bindparam("start"))
    .order_by(EVENTS.c.number)
)
_LAST = sql.select(sql.func.max(EVENTS.c.number)).where(EVENTS.c.study == sql.bindparam("study"))
_WRITE = EVENTS.insert()


class SqlLog(ABC):
    """One study's rows, over one connection. A subclass connects, locks, and knows which runs are alive.

    `place` names the database in messages. Once it has been reached, it is waited for through an outage
    of `outage_seconds`.
    """

    def __init__(self, place: str, outage_seconds: float = 0) -> None:
        self.place, self.name = place, DEFAULT_NAME
        self._outage_seconds, self._patience = outage_seconds, 0.0
        # By process id: a forked child must neither use nor close its parent's connection.
        self._connections: dict[int, sql.Connection] = {}
        self._guards: dict[int, threading.RLock] = defaultdict(threading.RLock)
        weakref.finalize(self, _disconnect, self._connections)
        self._in_transaction = False
        # The rows of the present transaction, once they lack only the commit.
        self._appended: list[dict[str, Any]] = []

    def open(self, name: str | None, *, create: bool) -> Self:
        """Check the format and choose the study. With `create`, make the tables if there are none."""
        try:
            if not (formatted := self._patiently(self._is_formatted)) and create:
                self._create_tables()
            self.name = name or DEFAULT_NAME
            if not create:
                self.name = self._chosen(name, self._patiently(_names) if formatted else [])
        except BaseException:
            self.close()
            raise
        return self

    def read(self, start: int) -> list[Record]:
        return self._patiently(lambda connection: self._select(connection, start))

    @contextmanager
    def transaction(self, start: int) -> Iterator[list[Record]]:
        def missed(connection: sql.Connection) -> list[Record]:
            last = connection.scalar(_LAST, {"study": self.name})
            if (length := 0 if last is None else last + 1) < start:
                raise StorageError(f"{self.place} has lost events since it was opened. Open the study again.")
            return self._select(connection, start) if length > start else []

        self._appended = []
        try:
            with self._locked():
                yield self._use(missed)
        except Disconnected as error:
            if not (self._appended and self._has_landed(self._appended[0])):
                raise Disconnected(f"{error} Nothing was stored; try again.") from None

    def append(self, start: int, records: list[Record]) -> None:
        rows = [
            {"study": self.name, "number": number, "time": time.time(), "event": _text(record)}
            for number, record in enumerate(records, start)
        ]
        # Earlier releases can go on reading a database until it holds an event that they would misread.
        if (needed := max((record.get("format", 1) for record in records), default=1)) > 1:
            raising = FORMATS.update().where(FORMATS.c.version < needed).values(version=needed)
            self._use(lambda connection: connection.execute(raising))
        if rows:
            self._use(lambda connection: connection.execute(_WRITE, rows))
        self._appended = rows

    def close(self) -> None:
        with self._guards[os.getpid()]:
            _disconnect(self._connections)

    @abstractmethod
    def _connect(self) -> sql.Connection:
        """A new connection, made by `connect`. By then, the one that it replaces can commit no more."""

    @abstractmethod
    def _begin(self, connection: sql.Connection) -> None:
        """Start a transaction, and hold other writers off until it ends."""

    @abstractmethod
    def _require_ours(self, tables: list[str]) -> None:
        """Refuse a database with these `tables` that is not safe to use."""

    @abstractmethod
    def _explain(self, error: Any) -> str:
        """The cause of a driver's `error`, and the fix."""

    def _use(self, action: Callable[[sql.Connection], Result]) -> Result:
        """`action`, once. A lost connection is made anew, but never within a transaction."""
        process, lost = os.getpid(), False
        with self._guards[process], uninterrupted():
            try:
                if process not in self._connections or self._connections[process].invalidated:
                    if self._in_transaction:
                        raise Disconnected(f"The connection to {self.place} ended within a transaction.")
                    lost = self._outage_seconds > 0
                    self._connections[process], lost = self._connect(), False
                return action(self._connections[process])
            except DBAPIError as error:
                kind = Disconnected if lost or error.connection_invalidated else StorageError
                explanation = self._explain(error.orig)
        # Raised out here so that it is not chained to the driver's error, which can hold a password.
        raise kind(f"{self.place} cannot be used: {explanation}")

    def _patiently(self, action: Callable[[sql.Connection], Result]) -> Result:
        """`action`, tried again through an outage. After a wait in vain, later calls try just once."""
        deadline, failures = time.monotonic() + self._patience, 0
        self._patience = 0
        while True:
            try:
                result = self._use(action)
            except Disconnected as error:
                if time.monotonic() >= deadline:
                    raise StorageError(str(error)) from None
                if failures == 1:
                    logger.warning("%s Waiting up to %g s for it.", error, self._outage_seconds)
                time.sleep(RETRY_SECONDS if failures else 0)
                failures += 1
            else:
                self._patience = self._outage_seconds
                return result

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """A transaction, on one connection from its beginning to its commit."""
        with self._guards[os.getpid()]:
            try:
                self._patiently(self._begin)
                with uninterrupted():
                    self._in_transaction = True
                    yield
                    self._use(lambda connection: connection.exec_driver_sql("COMMIT"))
            except BaseException:
                self._in_transaction = True
                # The driver does so only if a transaction is open: the database itself ends some that fail.
                with suppress(Disconnected):
                    self._use(sql.Connection.rollback)
                raise
            finally:
                self._in_transaction = False

    def _has_landed(self, row: dict[str, Any]) -> bool:
        """Whether a commit whose answer was lost went through. Its time tells our row from another's."""
        query = sql.select(sql.exists().where(*(EVENTS.c[name] == value for name, value in row.items())))
        try:
            return bool(self._patiently(lambda connection: connection.scalar(query)))
        except StorageError as error:
            raise StorageError(f"{error} The last change may be stored: look before you repeat it.") from None

    def _select(self, connection: sql.Connection, start: int) -> list[Record]:
        rows = connection.execute(_READ, {"study": self.name, "start": start}).all()
        if not rows:
            return []
        try:
            events: list[Record] = json.loads(f"[{','.join(row[1] for row in rows)}]")
        except (TypeError, ValueError):
            events = []
        if len(events) != rows[-1][0] - start + 1 or not all(isinstance(event, dict) for event in events):
            raise StorageError(
                f"{self.place} is damaged: events of the study {self.name!r} are missing or unreadable. "
                "Nothing was changed. Restore it from a copy."
            )
        return events

    def _is_formatted(self, connection: sql.Connection) -> bool:
        """Whether our tables are there, in a format that this release reads."""
        tables = sql.inspect(connection).get_table_names()
        self._require_ours(tables)
        if FORMATS.name not in tables:
            return False
        if (version := connection.scalar(FORMATS.select())) not in range(1, FORMAT + 1):
            raise StorageError(
                f"{self.place} has format {version}, from a newer nextbest; this one reads up to {FORMAT}. "
                "Nothing was changed. Upgrade nextbest."
            )
        return True

    @retried
    def _create_tables(self) -> None:
        """Under the default name's lock, whichever study is wanted, so that only one process creates them."""
        with self._locked():
            if not self._use(self._is_formatted):
                self._use(lambda connection: TABLES.create_all(connection, checkfirst=False))
                self._use(lambda connection: connection.execute(FORMATS.insert(), {"version": 1}))

    def _chosen(self, name: str | None, names: list[str]) -> str:
        """The study that `name` means. Without one: the default, or the only one."""
        if not names:
            raise NoStudy(f"{self.place} holds no study. Create one with Study(..., storage=...).")
        if name is None and len(names) == 1:
            return names[0]
        if (wanted := name or DEFAULT_NAME) not in names:
            problem = f"has no study called {name!r}" if name else "holds several studies: pass name="
            raise NoStudy(f"{self.place} {problem}. {did_you_mean(name or '', names)}")
        return wanted


def connect(url: sql.URL, **options: Any) -> sql.Connection:
    """A connection of its own, on which a read holds no lock afterwards and we begin transactions."""
    return sql.create_engine(url, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT", **options).connect()


def _names(connection: sql.Connection) -> list[str]:
    return sorted(connection.scalars(sql.select(EVENTS.c.study).where(EVENTS.c.number == 0)))


def _text(event: Record) -> str:
    if isinstance(event.get("space"), Space):
        event = {**event, "space": event["space"].to_json()}
    return json.dumps(event, allow_nan=False, separators=(",", ":"))


def _disconnect(connections: dict[int, sql.Connection]) -> None:
    if connection := connections.pop(os.getpid(), None):
        connection.invalidate()
