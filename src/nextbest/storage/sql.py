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
from typing import Any, ClassVar, Self, TypeAlias

from nextbest.history.events import FORMAT
from nextbest.space import Space
from nextbest.storage.log import Record
from nextbest.support.errors import Disconnected, NoStudy, Result, StorageError, did_you_mean, retried
from nextbest.support.signals import uninterrupted

logger = logging.getLogger("nextbest")

DEFAULT_NAME = "default"
# Writers hold the lock for milliseconds, so one that holds it this long is stuck.
LOCK_SECONDS = 120
# How often to try a server that is down.
RETRY_SECONDS = 0.5

# A connection of sqlite3 or psycopg, on which a read holds no lock afterwards and we begin transactions.
Connection: TypeAlias = Any

FORMATS = "nextbest_format"
_CREATE = [
    "CREATE TABLE nextbest_format (version INTEGER NOT NULL)",
    "CREATE TABLE nextbest_events (study TEXT NOT NULL, number INTEGER NOT NULL, "
    "time DOUBLE PRECISION NOT NULL, event TEXT NOT NULL, PRIMARY KEY (study, number))",
    "INSERT INTO nextbest_format VALUES (1)",
]
_VERSION = "SELECT version FROM nextbest_format"
_RAISE = "UPDATE nextbest_format SET version = ? WHERE version < ?"
_NAMES = "SELECT study FROM nextbest_events WHERE number = 0"
_READ = "SELECT number, event FROM nextbest_events WHERE study = ? AND number >= ? ORDER BY number"
_LAST = "SELECT max(number) FROM nextbest_events WHERE study = ?"
_FIND = "SELECT 1 FROM nextbest_events WHERE study = ? AND number = ? AND time = ? AND event = ?"
_WRITE = "INSERT INTO nextbest_events (study, number, time, event) VALUES (?, ?, ?, ?)"


class SqlLog(ABC):
    """One study's rows, over one connection. A subclass connects, locks, and knows which runs are alive.

    `place` names the database in messages. Once it has been reached, it is waited for through an outage
    of `outage_seconds`.
    """

    # What the driver takes for a value in a statement, and the query that lists the tables.
    MARK: ClassVar[str]
    TABLES: ClassVar[str]

    def __init__(self, place: str, driver_error: type[Exception], outage_seconds: float = 0) -> None:
        self.place, self.name, self._driver_error = place, DEFAULT_NAME, driver_error
        self._outage_seconds, self._wait_seconds = outage_seconds, 0.0
        # By process id: a forked child must neither use nor close its parent's connection.
        self._connections: dict[int, Connection] = {}
        self._guards: dict[int, threading.RLock] = defaultdict(threading.RLock)
        weakref.finalize(self, _disconnect, self._connections)
        self._in_transaction = False
        # The rows of the present transaction, once they lack only the commit.
        self._appended: list[tuple[str, int, float, str]] = []

    def open(self, name: str | None, *, create: bool) -> Self:
        """Check the format and choose the study. With `create`, make the tables if there are none."""
        try:
            if not (formatted := self._use_through_outage(self._is_formatted)) and create:
                self._create_tables()
            self.name = name or DEFAULT_NAME
            if not create:
                self.name = self._chosen(
                    name, sorted(self._use_through_outage(self._query(_NAMES))) if formatted else []
                )
        except BaseException:
            self.close()
            raise
        return self

    def read(self, start: int) -> list[Record]:
        return self._use_through_outage(lambda connection: self._select(connection, start))

    @contextmanager
    def transaction(self, start: int) -> Iterator[list[Record]]:
        def missed(connection: Connection) -> list[Record]:
            (last,) = self._query(_LAST, self.name)(connection)
            if (length := 0 if last is None else last + 1) < start:
                raise StorageError(f"{self.place} has lost events since it was opened. Open the study again.")
            return self._select(connection, start) if length > start else []

        self._appended = []
        try:
            with self._locked():
                yield self._use(missed)
        except Disconnected as error:
            if not (self._appended and self._was_committed(self._appended[0])):
                raise Disconnected(f"{error} Nothing was stored; try again.") from None

    def append(self, start: int, records: list[Record]) -> None:
        rows = [(self.name, number, time.time(), _text(each)) for number, each in enumerate(records, start)]
        # Earlier releases can go on reading a database until it holds an event that they would misread.
        if (needed := max((record.get("format", 1) for record in records), default=1)) > 1:
            self._use(self._query(_RAISE, needed, needed))
        if rows:
            self._use(lambda connection: connection.cursor().executemany(self._marked(_WRITE), rows))
        self._appended = rows

    def close(self) -> None:
        with self._guards[os.getpid()]:
            _disconnect(self._connections)

    @abstractmethod
    def _connect(self) -> Connection:
        """A new connection. By then, the one that it replaces can commit no more."""

    @abstractmethod
    def _begin(self, connection: Connection) -> None:
        """Start a transaction, and hold other writers off until it ends."""

    @abstractmethod
    def _require_ours(self, tables: list[str]) -> None:
        """Refuse a database with these `tables` that is not safe to use."""

    @abstractmethod
    def _explain(self, error: Any) -> str:
        """The cause of a driver's `error`, and the fix."""

    def _is_lost(self, connection: Connection) -> bool:
        return False

    def _marked(self, statement: str) -> str:
        return statement.replace("?", self.MARK)

    def _query(self, statement: str, *values: object) -> Callable[[Connection], list[Any]]:
        """The action that runs `statement`, with `values` at its marks, and gives any first column."""

        def run(connection: Connection) -> list[Any]:
            cursor = connection.execute(self._marked(statement), values)
            return [row[0] for row in cursor.fetchall()] if cursor.description else []

        return run

    def _use(self, action: Callable[[Connection], Result]) -> Result:
        """`action`, once. A lost connection is made anew, but never within a transaction."""
        process, connection = os.getpid(), None
        with self._guards[process], uninterrupted():
            try:
                if process not in self._connections or self._is_lost(self._connections[process]):
                    if self._in_transaction:
                        raise Disconnected(f"The connection to {self.place} ended within a transaction.")
                    self._connections[process] = self._connect()
                return action(connection := self._connections[process])
            except self._driver_error as error:
                is_lost = self._is_lost(connection) if connection else self._outage_seconds > 0
                kind, explanation = Disconnected if is_lost else StorageError, self._explain(error)
        # Raised out here so that it is not chained to the driver's error, which can hold a password.
        raise kind(f"{self.place} cannot be used: {explanation}")

    def _use_through_outage(self, action: Callable[[Connection], Result]) -> Result:
        """`action`, tried again through an outage. If that wait fails, later calls try just once."""
        deadline, failures = time.monotonic() + self._wait_seconds, 0
        self._wait_seconds = 0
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
                self._wait_seconds = self._outage_seconds
                return result

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """A transaction, on one connection from its beginning to its commit."""
        with self._guards[os.getpid()]:
            try:
                self._use_through_outage(self._begin)
                with uninterrupted():
                    self._in_transaction = True
                    yield
                    self._use(self._query("COMMIT"))
            except BaseException:
                self._in_transaction = True
                # Unlike a ROLLBACK statement, this does nothing if the database has ended the transaction.
                with suppress(Disconnected):
                    self._use(lambda connection: connection.rollback())
                raise
            finally:
                self._in_transaction = False

    def _was_committed(self, row: tuple[object, ...]) -> bool:
        """Whether a commit whose answer was lost went through. Its time tells our row from another's."""
        try:
            return bool(self._use_through_outage(self._query(_FIND, *row)))
        except StorageError as error:
            raise StorageError(f"{error} The last change may be stored: look before you repeat it.") from None

    def _select(self, connection: Connection, start: int) -> list[Record]:
        rows = connection.execute(self._marked(_READ), (self.name, start)).fetchall()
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

    def _is_formatted(self, connection: Connection) -> bool:
        """Whether our tables are there, in a format that this release reads."""
        tables = self._query(self.TABLES)(connection)
        self._require_ours(tables)
        if FORMATS not in tables:
            return False
        if (version := max(self._query(_VERSION)(connection), default=None)) not in range(1, FORMAT + 1):
            raise StorageError(
                f"{self.place} has format {version}, from a newer nextbest; this one reads up to {FORMAT}. "
                "Nothing was changed. Upgrade nextbest."
            )
        return True

    @retried
    def _create_tables(self) -> None:
        """It takes the default name's lock for every study, so that only one process creates the tables."""
        with self._locked():
            if not self._use(self._is_formatted):
                for statement in _CREATE:
                    self._use(self._query(statement))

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


def _text(event: Record) -> str:
    if isinstance(event.get("space"), Space):
        event = {**event, "space": event["space"].to_json()}
    return json.dumps(event, allow_nan=False, separators=(",", ":"))


def _disconnect(connections: dict[int, Connection]) -> None:
    if connection := connections.pop(os.getpid(), None):
        connection.close()
