"""Keeps what `troika history` and the report have worked out, so that the next call reads only new runs."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Sequence
from typing import TypeVar

import msgspec

from troika_agent.account import cache_folder
from troika_sim.errors import InputError

T = TypeVar("T")
_RUNS_WORTH_CACHING = 20
"""Fewer are read in a moment, and a first look at some files should leave nothing behind."""
_FORMAT = 5
"""Raise it when a kept figure is worked out anew within a release."""


class Cache:
    """It only saves time, so one that is damaged or cannot be written is done without."""

    def __init__(self, runs: int) -> None:
        self._database, self._release = sqlite3.connect(":memory:"), ""
        if runs < _RUNS_WORTH_CACHING:
            return
        from importlib.metadata import version

        self._release = version("troika-tuner")
        with contextlib.suppress(OSError, InputError, sqlite3.Error):
            path = cache_folder() / "history.db"
            path.touch(mode=0o600)
            self._database = sqlite3.connect(path)
            self._database.execute("CREATE TABLE IF NOT EXISTS known (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID")

    def _digest(self, key: object) -> bytes:
        return hashlib.sha256(repr((self._release, _FORMAT, key)).encode()).digest()[:16]

    def get(self, key: object, shape: type[T]) -> T | None:
        with contextlib.suppress(sqlite3.Error, msgspec.DecodeError):
            for (value,) in self._database.execute("SELECT value FROM known WHERE key = ?", (self._digest(key),)):
                return msgspec.json.decode(value, type=shape)
        return None

    def put(self, items: Sequence[tuple[object, object]]) -> None:
        with contextlib.suppress(sqlite3.Error, UnicodeError), self._database:
            rows = [(self._digest(key), msgspec.json.encode(value)) for key, value in items]
            self._database.executemany("INSERT OR REPLACE INTO known VALUES (?, ?)", rows)
