"""Finds runs that take place inside a session: a YARN application that serves one query after another.

YARN reports only the session, and calls it a success however its queries went. So each run is known by its history.
"""

import contextlib
from collections.abc import Collection, Iterator

from troika_agent.client.rest import RefusedError
from troika_agent.connection import Connection
from troika_agent.history.hdfslogs import skipping_refusal
from troika_agent.history.readers import READERS
from troika_agent.history.session_reader import SessionReader
from troika_sim.errors import InputError
from troika_sim.run import Application


def readers() -> list[SessionReader]:
    return [reader for reader in READERS if isinstance(reader, SessionReader)]


def readers_of(engines: Collection[str]) -> list[SessionReader]:
    return [reader for reader in readers() if reader.engine in engines]


def reader_of_kind(yarn_type: str) -> SessionReader | None:
    """None where applications of this type are no sessions."""
    return next((reader for reader in readers() if reader.yarn_type == yarn_type), None)


def reader_of_run(run_id: str) -> SessionReader | None:
    """None for the id of a YARN application."""
    return next((reader for reader in readers() if reader.is_run_id(run_id)), None)


def log_folders(connection: Connection) -> list[str]:
    return [folder for reader in readers() for folder in reader.log_folders(connection)]


def runs_since(reader: SessionReader, connection: Connection, since: float) -> Iterator[Application]:
    """At least those that started or ended from then on, however old their session is."""
    logs = list(reader.recent_logs(connection))
    refusals: list[RefusedError] = []
    for log in logs:
        # A file that is still open is listed as empty, with the time at which it was created.
        if log.modified_ms >= since * 1000 or not log.size_bytes:
            with skipping_refusal(refusals), contextlib.suppress(InputError):  # It is damaged, or holds no run yet.
                yield from reader.read_in_place(connection.fs, log.uri)
    if logs and len(refusals) == len(logs):
        raise refusals[0]
