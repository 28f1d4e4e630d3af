"""Reads a Tez log, and finds the files that go with it: its session's, and Hive's hook files."""

import contextlib
import posixpath
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from troika_agent.history.tez import configuration, plan, sequence_file
from troika_agent.history.tez.application import application_of
from troika_agent.history.tez.events import DAMAGE, naming_damage, proto_events, simple_events
from troika_agent.history.tez.files import Files
from troika_agent.history.tez.hook import HookRecord, read_hook
from troika_agent.history.tez.session import Dag, Session
from troika_sim.errors import CutOffError, InputError, TroikaError, UnreachableError
from troika_sim.run import Application

SIMPLE_PREFIX = "history.txt"
DAG_FOLDER, _APP_FOLDER = "dag_data", "app_data"
DAG_FILE = re.compile(r"dag_(\d+_\d+)_(\d+)_(\d+)")
"""The application's numbers, the DAG's, and that of the ApplicationMaster's attempt."""
_SECOND_HALF = "_1"
"""With tez.history.logging.split-dag-start, a DAG goes on in a file with this suffix."""
_HOOK_FILE = re.compile(r"hive_[0-9a-f]{8}-[0-9a-f-]{27}(?:_\w+)?")
SIDE_FILE = re.compile(rf"appattempt_\d+_\d+_\d+|{_HOOK_FILE.pattern}|{DAG_FILE.pattern}{_SECOND_HALF}")
_HOOK_DELAY_SECONDS = 300
"""For the hook's queue, and for clocks that differ. A judgement."""
_HOOK_TURN_SECONDS = 3600
"""A server looks whether the day has turned every ten minutes, by default."""
_KEPT_HOOK_FILES = 2000


class _HookFile(NamedTuple):
    stamp: tuple[int, int]
    read_at: float
    records: dict[str, HookRecord]


_hook_files: dict[str, _HookFile] = {}
"""One file has thousands of queries, each of which would otherwise read it all."""


def _day_folder(time_ms: int, days_later: int = 0) -> str:
    return f"date={datetime.fromtimestamp(time_ms / 1000, UTC) + timedelta(days_later):%Y-%m-%d}"


def _record_in(files: Files, path: str, query_id: str, submitted_ms: int) -> HookRecord | None:
    if (stamp := files.stamp(path)) is None:
        return None
    known = _hook_files.get(path)
    # An open file on HDFS grows while its stamp does not.
    may_have_grown = known and known.read_at < submitted_ms / 1000 + _HOOK_DELAY_SECONDS
    if known is None or known.stamp != stamp or (may_have_grown and query_id not in known.records):
        if len(_hook_files) >= _KEPT_HOOK_FILES:
            _hook_files.clear()
        read_at = time.time()
        with files.open(path) as stream:
            known = _hook_files[path] = _HookFile(stamp, read_at, read_hook(stream, path))
    return known.records.get(query_id)


def _hook_record(files: Files, base: str, session: Session, dag: Dag) -> HookRecord | None:
    """A server turns to the next day's folder some minutes late."""
    query_id, submitted_ms = plan.query_id(dag), dag.submitted.time_ms
    roots = files.hook_folders(base, session.conf.get(configuration.HOOK_FOLDER, "")) if query_id else []
    days = (_day_folder(submitted_ms), _day_folder(submitted_ms, -1))
    for root in roots:
        for folder in (*(f"{root}/{day}" for day in days), root):
            paths = [f"{folder}/{name}" for name in files.names(folder) if _HOOK_FILE.fullmatch(name)]
            # Each server has its own file, and one that lacks the query may be read again in case it has grown.
            for path in sorted(paths, key=lambda path: not _is_known_to_have(path, query_id)):
                with _unless_unreadable():
                    if record := _record_in(files, path, query_id, submitted_ms):
                        return record
    return None


def _is_known_to_have(path: str, query_id: str) -> bool:
    return path in _hook_files and query_id in _hook_files[path].records


def hook_records_since(files: Files, root: str, since: float) -> Iterator[HookRecord]:
    """At least those of the statements that were submitted from then on, as the files are now."""
    first_day = _day_folder(round(1000 * (since - _HOOK_TURN_SECONDS)))
    for day in (name for name in files.names(root) if name >= first_day):
        for name in filter(_HOOK_FILE.fullmatch, files.names(f"{root}/{day}")):
            with _unless_unreadable(), files.open(f"{root}/{day}/{name}") as stream:
                yield from read_hook(stream, name).values()


@contextlib.contextmanager
def _unless_unreadable() -> Iterator[None]:
    """A DAG still counts where a file beside it is damaged, or is another user's."""
    try:
        yield
    except UnreachableError:
        raise
    except TroikaError:
        pass


def _add_events(files: Files, path: str, session: Session) -> None:
    with files.open(path) as stream, naming_damage(stream, path):
        is_simple = not sequence_file.MAGIC.startswith(stream.read(len(sequence_file.MAGIC)))
        stream.seek(0)
        session.add_all(simple_events(stream) if is_simple else proto_events(stream))


def _add_session_file(files: Files, base: str, session: Session, name: str) -> None:
    """It is under the day on which the session started."""
    last_day = _day_folder(session.dags[0].submitted.time_ms)
    days = [day for day in reversed(files.names(f"{base}/{_APP_FOLDER}")) if day <= last_day]
    for path in (*(f"{base}/{_APP_FOLDER}/{day}/{name}" for day in days), f"{base}/{name}"):
        if files.stamp(path):
            with _unless_unreadable():
                _add_events(files, path, session)
            return


def base_of(path: str) -> str:
    """The folder that holds dag_data, or else the file's own."""
    folder = posixpath.dirname(path)
    above = posixpath.dirname(folder)
    return posixpath.dirname(above) if posixpath.basename(above) == DAG_FOLDER else folder


def _has_next_file(files: Files, path: str, dag: Dag, attempt: int) -> bool:
    stem, _, number = dag.id.rpartition("_")
    folder = posixpath.dirname(path)
    next_day = f"{posixpath.dirname(folder)}/{_day_folder(dag.submitted.time_ms, 1)}"
    return any(files.stamp(f"{place}/{stem}_{int(number) + 1}_{attempt}") for place in (folder, next_day))


def _applications(files: Files, path: str, session: Session) -> list[Application]:
    base, last = base_of(path), session.dags[-1]
    named = DAG_FILE.fullmatch(posixpath.basename(path))
    attempt = int(named[3]) if named else 1
    has_next_file = False
    if not session.conf:
        _, cluster_start, serial, _ = last.id.split("_")
        _add_session_file(files, base, session, f"appattempt_{cluster_start}_{serial}_{attempt:06}")
        has_next_file = _has_next_file(files, path, last, attempt)
    return [
        application_of(session, dag, _hook_record(files, base, session, dag), has_next_file or dag is not last)
        for dag in session.dags
    ]


def read_log(files: Files, path: str) -> list[Application]:
    """The DAGs of a simple log or of a file in dag_data, in their order. `path` is absolute."""
    name = posixpath.basename(path)
    if SIDE_FILE.fullmatch(name):
        raise InputError(f"{path}: holds no DAG by itself. Pass the folder that has Tez's {DAG_FOLDER} too.")
    session = Session()
    _add_events(files, path, session)
    if not session.dags:
        raise CutOffError(f"{path}: holds no DAG: its session ran none, is still open, or the file is cut off.")
    if not session.dags[-1].finished and files.stamp(path + _SECOND_HALF):
        _add_events(files, path + _SECOND_HALF, session)
    try:
        return _applications(files, path, session)
    except DAMAGE as error:
        raise InputError(f"{path}: damaged: a DAG's events do not fit together ({type(error).__name__}).") from None
