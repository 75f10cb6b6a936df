"""The replies that trials share: those of this run, and those that earlier runs left in the cache.

A reply is encrypted with the hash of its request, which is not stored. So it is kept exactly as it came, and only
someone who can make the same request can read it.
"""

import contextlib
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from gate.model.base import Json, Model

FILE = "replies.db"
MOST_BYTES = 256 * 2**20
_NONCE = 12
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS replies (
    name BLOB PRIMARY KEY, case_id TEXT, round INTEGER, at REAL, elapsed_s REAL, sealed BLOB);
CREATE INDEX IF NOT EXISTS by_round ON replies (case_id, round, at, elapsed_s);
CREATE TABLE IF NOT EXISTS key_variables (project BLOB, name TEXT, PRIMARY KEY (project, name));
CREATE TABLE IF NOT EXISTS versions (model TEXT, kind TEXT, value TEXT, at REAL, PRIMARY KEY (model, kind, value));
CREATE TABLE IF NOT EXISTS model_changes (at REAL PRIMARY KEY);
"""
_ADD = "INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?, ?)"
_ADD_CHANGE = "INSERT OR IGNORE INTO model_changes VALUES (?)"
_FORGET = "DELETE FROM replies WHERE case_id = ? AND round = ?"
_FORGET_BEFORE = "DELETE FROM replies WHERE (case_id, round) IN (SELECT case_id, round FROM replies WHERE at < ?)"


class Reply(Model):
    id: str = Field(default_factory=lambda: os.urandom(8).hex())
    status: int
    headers: list[tuple[str, str]]
    body: bytes = Field(b"", exclude=True)
    timing: list[tuple[float, int]] = []  # of its head and each piece: seconds since the request, and bytes so far
    overlapped: bool = False  # another call of its trial was under way meanwhile
    keys: list[str] = []  # the variables that held the key which paid for it
    drawn: list[str] = []  # the times and ids in its request
    events: list[Json] | None = None  # a stream with each text in one piece, where there are any of those
    broken: str | None = None  # how it broke off. Only a replay plays such a one

    @property
    def seconds(self) -> float:
        return self.timing[-1][0] if self.timing else 0


class Key(NamedTuple):
    case: str  # empty outside a trial
    round: int
    hash: bytes  # of these two, the request and its occurrence

    @classmethod
    def of_anyone(cls, request: str) -> "Key":
        """For a reply that is the same in every case and round. Such replies expire by the day they came."""
        return cls("", int(time.time() // 86_400), sha256(request.encode(errors="surrogatepass")).digest())

    @property
    def name(self) -> bytes:
        return sha256(self.hash).digest()[:16]


class _Database:
    """One that cannot be read or written only costs calls. With no file it is a temporary one."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    @property
    def exists(self) -> bool:
        return bool(self._connection or (self.file and self.file.is_file() and not self.file.is_symlink()))

    def run(self, statement: str, *values: object, create: bool = False) -> list[Any]:
        if not (create or self.exists):
            return []
        with self._lock:
            try:
                return (self._connection or self._connect()).execute(statement, values).fetchall()
            except (OSError, sqlite3.OperationalError):
                return []
            except sqlite3.DatabaseError:  # it is damaged, so the next reply begins a new one
                self.close()
                with contextlib.suppress(OSError):
                    os.unlink(self.file or "")
                return []

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(self.file or "", isolation_level=None, check_same_thread=False)
        self._connection.executescript(_SCHEMA)
        return self._connection


class Replies:
    """Safe for any thread, and beside other runs. What a run has once read stays the same for that run."""

    def __init__(self, cache: Path | None, project: str = "") -> None:
        self._project = os.fsencode(project)
        self._own = _Database(None)
        self._cache = _Database(cache / "trials" / FILE) if cache else None
        self.is_outdated = False  # a model has changed, and the cache cannot tell which replies are its own

    def key_variables(self) -> set[str]:
        """The names of those whose values have paid for replies in the cache, for this project alone.

        Another project's agent may take the same variable, and do without a model when that is empty.
        """
        query = "SELECT name FROM key_variables WHERE project = ?"
        return {name for (name,) in self._cache.run(query, self._project)} if self._cache else set()

    def expire(self, cases: Iterable[str], max_age: timedelta) -> None:
        """A round goes as a whole, since its later replies cannot be reached without its first."""
        if not max_age:
            self._close_cache()
        elif self._cache:
            # Another suite may share the cache and allow a greater age.
            ours, now, generous = {"", *cases}, time.time(), max(max_age, timedelta(days=30))
            for table in ("versions", "model_changes"):
                self._cache.run(f"DELETE FROM {table} WHERE at < ?", now - generous.total_seconds())
            self._heed_changes(self._cache)
            for case, round, at in self._cache.run("SELECT case_id, round, min(at) FROM replies GROUP BY 1, 2"):
                if now - at > (max_age if case in ours else generous).total_seconds():
                    self._cache.run(_FORGET, case, round)

    def trusted_age(self, max_age: timedelta) -> timedelta:
        """Nothing in the cache counts that is from before a model last changed."""
        changes = self._own.run("SELECT at FROM model_changes")
        return min([max_age, *(timedelta(seconds=time.time() - at) for (at,) in changes)])

    def versions(self, model: str, kind: str) -> set[str]:
        query = "SELECT value FROM versions WHERE model = ? AND kind = ?"
        return {value for (value,) in self._cache.run(query, model, kind)} if self._cache else set()

    def add_version(self, model: str, kind: str, value: str) -> None:
        if self._cache:
            statement = "INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?)"
            self._cache.run(statement, model, kind, value, time.time(), create=True)

    def adopt(self, run_folder: Path) -> None:
        """A shard's, or those of a run that was cut short. They never reach the cache, as anyone can make a folder."""
        with contextlib.closing(_Database(run_folder / FILE)) as theirs:
            for row in theirs.run("SELECT * FROM replies"):
                self._own.run(_ADD, *row, create=True)
            self._heed_changes(theirs)

    def get(self, key: Key) -> Reply | None:
        for database in self._databases:
            for row in database.run("SELECT * FROM replies WHERE name = ?", key.name):
                if (reply := _opened(row[-1], key)) is None:
                    database.run("DELETE FROM replies WHERE name = ?", key.name)
                    continue
                if database is not self._own:
                    self._own.run(_ADD, *row, create=True)
                return reply
        return None

    def add(self, key: Key, reply: Reply, elapsed_s: float = 0, *, lasting: bool = True) -> None:
        """`elapsed_s` is its trial's time with models so far. Later runs get it only if it is `lasting`."""
        row = (key.name, key.case, key.round, time.time(), elapsed_s, _sealed(reply, key))
        self._own.run(_ADD, *row, create=True)
        if self._cache and lasting:
            self._cache.run(_ADD, *row, create=True)
            for name in reply.keys:
                self._cache.run("INSERT OR IGNORE INTO key_variables VALUES (?, ?)", self._project, name)

    def forget(self, case: str, round: int) -> None:
        for database in self._databases:
            database.run(_FORGET, case, round)

    def longest_s(self, case: str, round: int) -> float:
        """The most time that a trial of this round spent on the replies on record."""
        query = "SELECT max(elapsed_s) FROM replies WHERE case_id = ? AND round = ?"
        return max((row[0] or 0 for each in self._databases for row in each.run(query, case, round)), default=0)

    def recorded_at(self, case: str) -> dict[int, float]:
        """For each round on record, when its first reply came."""
        query = "SELECT round, min(at) FROM replies WHERE case_id = ? GROUP BY 1"
        return dict(row for database in self._databases for row in database.run(query, case))

    def rounds_on_record(self, case: str) -> set[int]:
        return set(self.recorded_at(case))

    def rounds_used(self, case: str) -> int:
        """One more than the highest round that has a reply, of this run or an earlier one."""
        return max(self.rounds_on_record(case), default=-1) + 1

    def save(self, run_folder: Path) -> None:
        """Those that this run used, for `--resume` and `gate replay`."""
        (run_folder / FILE).unlink(missing_ok=True)
        self._own.run("VACUUM INTO ?", str(run_folder / FILE))

    def close(self) -> None:
        """Past its size, the cache loses its oldest rounds."""
        cache = self._cache
        if cache and self.is_outdated:  # only now, when the last trial that played an old reply has been stored
            cache.run(_ADD_CHANGE, time.time())
            cache.run("DELETE FROM versions")
        if cache and cache.file and cache.exists and cache.file.stat().st_size > MOST_BYTES:
            kept = 0
            query = "SELECT case_id, round, sum(length(sealed)) FROM replies GROUP BY 1, 2 ORDER BY min(at) DESC"
            for case, round, size in cache.run(query):
                if (kept := kept + size) > MOST_BYTES / 2:
                    cache.run(_FORGET, case, round)
        self._close_cache()
        self._own.close()

    @property
    def _databases(self) -> list[_Database]:
        return [self._own, self._cache] if self._cache else [self._own]

    def _heed_changes(self, other: _Database) -> None:
        """They travel in a shard's folder, since the job that merges shards has the cache as it was before."""
        for (at,) in other.run("SELECT at FROM model_changes WHERE typeof(at) = 'real'"):
            self._own.run(_ADD_CHANGE, at, create=True)
            if self._cache:
                self._cache.run(_FORGET_BEFORE, at)

    def _close_cache(self) -> None:
        if self._cache:
            self._cache.close()
            self._cache = None


def _sealed(reply: Reply, key: Key) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    nonce, content = os.urandom(_NONCE), reply.model_dump_json().encode() + b"\n" + reply.body
    return nonce + AESGCM(key.hash).encrypt(nonce, zlib.compress(content, 1), None)


def _opened(sealed: bytes, key: Key) -> Reply | None:
    """None for a damaged one."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        content = zlib.decompress(AESGCM(key.hash).decrypt(sealed[:_NONCE], sealed[_NONCE:], None))
        head, _, body = content.partition(b"\n")
        return Reply.model_validate_json(head).model_copy(update={"body": body})
    except (InvalidTag, TypeError, ValueError, zlib.error):
        return None
