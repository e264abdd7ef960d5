"""Opens the database. It refuses one that is not ours or is too new, and migrates one that is older."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_compiletime.model.errors import UserError
from pytest_compiletime.store import decoding, files

if TYPE_CHECKING:
    import sqlite_utils

DEFAULT = Path(".compiletime", "timings.db")
FORMAT = 3  # the number of the last migration
APPLICATION_ID = 0x4354494D  # "CTIM"
# How long to wait for another writer. Storing a very large run takes a good part of a minute on a busy machine.
_LOCK_TIMEOUT_SECONDS = 120
_SMALLEST_PAGE = 512  # bytes
# The newest feature that our SQL uses is iif(). Window functions came in 3.25, and the JSON functions in 3.9.
OLDEST_SQLITE = (3, 32)
_GET_ANOTHER_SQLITE = "use a Python that brings a recent SQLite of its own, as those of conda-forge and uv do"


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Give one consistent view of a database. One that does not exist reads as empty, and is not created."""
    with _as_user_errors(path, "read"), closing(_connect(path if path.exists() else None)) as db:
        db.execute("BEGIN")
        if _format_of(db, path) == FORMAT:
            yield db
            return
        # An older one is migrated in memory, so that reading never changes a file.
        with closing(_connect(None)) as copy:
            db.backup(copy)
            _migrate(copy)
            yield copy


@contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """Give one transaction on a database, which is created or migrated first. All of it lands, or none."""
    with _as_user_errors(path, "write"):
        make_folder(path)
        with closing(_connect(path)) as db:
            # The lock comes before the look at the format, so that two first writers do not both migrate.
            db.execute("BEGIN IMMEDIATE")
            if _format_of(db, path) < FORMAT:
                _migrate(db)
            yield db
            db.execute("COMMIT")


def with_utils(db: sqlite3.Connection) -> sqlite_utils.Database:
    """Return a connection wrapped by sqlite-utils, for all that is not on the way of an ordinary run."""
    # Imported only here, since it brings in NumPy and pandas where they are installed.
    import sqlite_utils

    return sqlite_utils.Database(db, execute_plugins=False, recursive_triggers=False)


def shrink(path: Path) -> None:
    """Give the room of deleted rows back to the file system."""
    with _as_user_errors(path, "write"), closing(_connect(path)) as db:
        with_utils(db).vacuum()


def check_writable(path: Path) -> None:
    """Refuse a database that a run could not be stored in. The file is left as it is."""
    files.check_writable(path, "the database")
    _check_sqlite()
    if path.exists():
        with _as_user_errors(path, "read"), closing(_connect(path)) as db:
            db.execute("BEGIN")
            _format_of(db, path)


def check_exists(path: Path) -> None:
    """Refuse a path that has no database, for a command that would have nothing to work on."""
    if not path.exists():
        raise UserError(f"there is no database {path}; record a run with pytest --compile-timing, or give --db")


def make_folder(path: Path) -> None:
    """Make a database's folder. The default one gets a file that has git ignore it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ignore = path.parent / ".gitignore"
    if path.parent.name == DEFAULT.parent.name and not ignore.exists():
        ignore.write_text("# Made by pytest-compiletime. Baseline files are for committing.\n*\n!*.json\n")


@contextmanager
def _as_user_errors(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except decoding.Invalid as error:
        raise UserError(f"the database {path} holds a damaged run ({error}); restore it, or choose another") from None
    except (sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_NOTADB":
            raise _not_ours(path) from None
        raise UserError(
            f"cannot {verb} the database {path}: {error}; what it held is unchanged. "
            "Check the disk and the permissions, or choose another path"
        ) from None


def _check_sqlite() -> None:
    """Refuse an SQLite that cannot run our SQL, since its own errors would not name the fix."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        oldest = ".".join(map(str, OLDEST_SQLITE))
        raise UserError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and pytest-compiletime needs {oldest} or later; "
            f"{_GET_ANOTHER_SQLITE}"
        )
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute("SELECT json('[]')")
        except sqlite3.OperationalError:  # they were optional before 3.38
            raise UserError(
                f"this Python's SQLite {sqlite3.sqlite_version} was built without the JSON functions, "
                f"which pytest-compiletime needs; {_GET_ANOTHER_SQLITE}"
            ) from None


def _connect(path: Path | None) -> sqlite3.Connection:
    _check_sqlite()
    target = ":memory:" if path is None else path.absolute()
    return sqlite3.connect(target, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)


def _not_ours(path: Path) -> UserError:
    return UserError(f"{path} is not a pytest-compiletime database, and is left as it is; choose another path")


def _format_of(db: sqlite3.Connection, path: Path) -> int:
    """Return the database's format, which is 0 for an empty one. The header has it, so this needs no sqlite-utils."""
    (application,) = db.execute("PRAGMA application_id").fetchone()
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID:
        has_tables = db.execute("SELECT 1 FROM sqlite_master").fetchone() is not None
        is_tiny_file = path.is_file() and 0 < path.stat().st_size < _SMALLEST_PAGE  # SQLite can take that for empty
        if application or version or has_tables or is_tiny_file:
            raise _not_ours(path)
    elif version > FORMAT:
        raise UserError(
            f"{path} is from a newer pytest-compiletime (format {version}; this one reads up to {FORMAT}), "
            "and is left as it is; upgrade pytest-compiletime, or choose another path"
        )
    return int(version)


def _migrate(db: sqlite3.Connection) -> None:
    from pytest_compiletime.store.migrations import upgrade

    upgrade(with_utils(db))
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT}")
