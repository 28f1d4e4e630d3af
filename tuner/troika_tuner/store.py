"""The SQLite store of tunings, trials and their runs. Every change is on disk before the call returns."""

import contextlib
import fcntl
import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from troika_sim.errors import TroikaError
from troika_sim.run import Run
from troika_tuner.trial import Trial, Tuning

FORMAT = 1
FILE_NAME = "troika.db"
_SCHEMA = (
    "CREATE TABLE installation (id TEXT NOT NULL)",
    "CREATE TABLE tunings (id INTEGER PRIMARY KEY, job TEXT NOT NULL, record TEXT NOT NULL)",
    "CREATE TABLE trials (id INTEGER PRIMARY KEY, tuning INTEGER NOT NULL REFERENCES tunings, state TEXT NOT NULL,"
    " record TEXT NOT NULL, run BLOB)",
    "CREATE INDEX trials_by_tuning ON trials (tuning)",
    "CREATE INDEX trials_by_state ON trials (state)",
    f"PRAGMA user_version = {FORMAT}",
)


class Store:
    def __init__(self, database: sqlite3.Connection, folder: Path) -> None:
        self._database, self.folder = database, folder
        self.installation: str = database.execute("SELECT id FROM installation").fetchone()[0]

    def tunings(self, job: str) -> list[Tuning]:
        rows = self._database.execute("SELECT id, record FROM tunings WHERE job = ? ORDER BY id", (job,))
        return [replace(msgspec.json.decode(record, type=Tuning), id=number) for number, record in rows]

    def tuning(self, number: int) -> Tuning:
        (record,) = self._database.execute("SELECT record FROM tunings WHERE id = ?", (number,)).fetchone()
        return replace(msgspec.json.decode(record, type=Tuning), id=number)

    def save_tuning(self, tuning: Tuning) -> Tuning:
        with self._database:
            cursor = self._database.execute(
                "INSERT INTO tunings VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record",
                (tuning.id or None, tuning.job, _text(tuning)),
            )
        return replace(tuning, id=tuning.id or cursor.lastrowid or 0)

    def trials(self, tuning: int) -> list[Trial]:
        return self._trials("tuning = ?", tuning)

    def in_flight(self) -> list[Trial]:
        """Of every job: those that may have something on the cluster."""
        return self._trials("state IN (?, ?)", "submitted", "ended")

    def _trials(self, condition: str, *values: object) -> list[Trial]:
        rows = self._database.execute(f"SELECT id, tuning, record FROM trials WHERE {condition} ORDER BY id", values)
        return [replace(msgspec.json.decode(record, type=Trial), id=own, tuning=tuning) for own, tuning, record in rows]

    def plan(self, tuning: int, trials: Sequence[Trial]) -> None:
        """All or none, so that a pair or a confirmation is never half planned."""
        with self._database:
            rows = [(tuning, trial.state, _text(trial)) for trial in trials]
            self._database.executemany("INSERT INTO trials (tuning, state, record) VALUES (?, ?, ?)", rows)

    def save(self, trial: Trial, run: Run | None = None) -> Trial:
        packed = run and zlib.compress(msgspec.json.encode(_without_free_text(run)))
        with self._database:
            self._database.execute(
                "UPDATE trials SET state = ?, record = ?, run = coalesce(?, run) WHERE id = ?",
                (trial.state, _text(trial), packed, trial.id),
            )
        return trial

    def run(self, trial: Trial) -> Run | None:
        (packed,) = self._database.execute("SELECT run FROM trials WHERE id = ?", (trial.id,)).fetchone()
        return None if packed is None else msgspec.json.decode(zlib.decompress(packed), type=Run)


def _text(record: Trial | Tuning) -> str:
    return msgspec.json.encode(record).decode()


def _without_free_text(run: Run) -> Run:
    """Names and paths come from a job's arguments, which may hold secrets."""
    return Run(
        tuple(replace(app, name="", action="", input_paths=(), output_path="", written=()) for app in run.applications)
    )


@contextlib.contextmanager
def opened(folder: Path, writing: bool = True) -> Iterator[Store]:
    """One process at a time may write, which is what keeps trials to one at a time."""
    path = folder / FILE_NAME
    with contextlib.ExitStack() as held:
        if writing:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                fcntl.flock(held.enter_context((folder / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TroikaError(f"Another troika is running trials from {folder}. Wait for it, or stop it.") from None
            path.touch(mode=0o600)
        try:
            uri = f"{path.absolute().as_uri()}?mode=rw"
            database = held.enter_context(contextlib.closing(sqlite3.connect(uri, uri=True)))
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise TroikaError(f"{path} has format {version}, and this Troika reads up to {FORMAT}. Upgrade Troika.")
            if version == 0:
                _create(database)
            yield Store(database, folder)
        except sqlite3.Error as error:
            raise TroikaError(f"{path}: {error}. A trial that is running still ends at its time limit.") from None


def _create(database: sqlite3.Connection) -> None:
    with database:
        database.execute("BEGIN")
        for statement in _SCHEMA:
            database.execute(statement)
        database.execute("INSERT INTO installation VALUES (?)", (secrets.token_hex(4),))
