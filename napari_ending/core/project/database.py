"""The project's SQLite file. A change is on disk before the call that makes it returns."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from napari_ending.core.project.schema import FORMAT_VERSION
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import check_writable

FILE_NAME = "project.sqlite"


def new_id() -> int:
    """Random, so that ids stay distinct when a model carries them into a colleague's project."""
    return secrets.randbits(62) + 1


def holds_no_work(folder: Path) -> bool:
    """True only if nobody has the project open, and it certainly has nothing that a user made."""
    tests = [f"EXISTS (SELECT 1 FROM {name})" for name in ("labels", "regions", "cases", "checks")]
    query = f"SELECT {' OR '.join(tests)} OR (SELECT COUNT(*) FROM versions) > 1"
    address = f"{(folder / FILE_NAME).as_uri()}?mode=ro"
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(address, timeout=0, uri=True)) as connection,
    ):
        return not connection.execute(query).fetchone()[0]
    return False


class Database:
    """Threads take turns: each statement, or each transaction, has the connection to itself."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder, self._turn = folder, threading.RLock()
        self._answers: dict[str, list[Any]] = {}
        if not create and not (folder / FILE_NAME).is_file():
            raise EndingError(f"{folder} is not a project: it has no {FILE_NAME}.")
        check_writable(folder)
        with self._explained():
            self._connection = sqlite3.connect(
                folder / FILE_NAME, timeout=0, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def _prepare(self, create: bool) -> None:
        # The lock lasts until the process ends, however it ends, and keeps a second window out.
        self.rows("PRAGMA locking_mode = EXCLUSIVE")
        version = self.value("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise EndingError(
                f"The project {self.folder} has format {version}, and this napari-ending reads up "
                f"to {FORMAT_VERSION}. Upgrade napari-ending to open it."
            )
        if not version and not create:
            raise EndingError(f"{self.folder / FILE_NAME} is empty, or is not a project's file.")
        for pragma in ("journal_mode = TRUNCATE", "synchronous = FULL", "foreign_keys = ON"):
            self.rows(f"PRAGMA {pragma}")
        with self.transaction():
            # Writing finds a read-only project now, rather than at the first click.
            self.rows(f"PRAGMA user_version = {version}")

    def run(self, script: str) -> None:
        """Statements with semicolons between them, as one transaction."""
        with self.transaction():
            for statement in script.split(";"):
                self.rows(statement)

    def rows(self, sql: str, *values: Any) -> list[Any]:
        with self._turn, self._explained():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        return next((row[0] for row in self.rows(sql, *values)), None)

    def remembered(self, sql: str) -> list[Any]:
        """`rows`, for a costly query. Whoever changes what it reads must call `forget`."""
        with self._turn:
            if self._connection.in_transaction:
                return self.rows(sql)
            if sql not in self._answers:
                self._answers[sql] = self.rows(sql)
            return self._answers[sql]

    def forget(self) -> None:
        with self._turn:
            self._answers = {}

    def many(self, sql: str, rows: list[Any]) -> None:
        with self.transaction(), self._explained():
            self._connection.executemany(sql, rows)

    def setting(self, key: str) -> Any:
        return self.value("SELECT value FROM settings WHERE key = ?", key)

    def set(self, key: str, value: Any) -> None:
        self.rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the block's changes are stored, or none. An inner block joins the outer one."""
        with self._turn:
            if self._connection.in_transaction:
                yield
                return
            self.rows("BEGIN EXCLUSIVE")
            try:
                yield
                self.rows("COMMIT")
            finally:
                with self._explained():
                    self._connection.rollback()

    def copy_to(self, path: Path) -> None:
        with self._turn, self._explained(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            kind = getattr(error, "sqlite_errorname", "_").split("_")[1]
            if kind not in _CAUSES:
                raise
            raise EndingError(f"The project {self.folder} {_CAUSES[kind]}") from error


_UNWRITABLE = "cannot be written to. Copy its folder somewhere else, and open the copy."
_DAMAGED = "is damaged. Open a backup of it."
_CAUSES = {
    "BUSY": "is open in another window. Close it there first.",
    "FULL": "is on a full disk, so the last change was not saved. All before it is safe.",
    "IOERR": "is on a disk that is full or out of reach, so the last change was not saved.",
    **dict.fromkeys(["READONLY", "CANTOPEN", "PERM"], _UNWRITABLE),
    **dict.fromkeys(["CORRUPT", "NOTADB"], _DAMAGED),
}
