"""Tez's history reader: a session's simple log, or a DAG's protobuf log."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from troika_agent.files import read_bytes
from troika_agent.fs.schemes import is_in_store
from troika_agent.history.hive_queries import TAG_KEY
from troika_agent.history.session_reader import SessionReader
from troika_agent.history.tez import configuration, logs, sequence_file
from troika_agent.history.tez.events import SIMPLE_START
from troika_agent.history.tez.files import ClusterFiles, HostFiles, nearby_folders
from troika_sim.errors import CutOffError, InputError

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from troika_agent.client.yarn import ApplicationReport
    from troika_agent.conf.sitefiles import Site
    from troika_agent.connection import Connection
    from troika_agent.fs.base import FileStatus, FileSystem
    from troika_sim.run import Application

_SEARCHED_LOGS = 100
"""A query's name is inside its log, so a search by name reads only so many of the newest."""
_SEARCHED_DAYS = 8
"""As long as Hive keeps its hook files by default, and today."""
_CUSTOM_QUEUES = "hive.server2.tez.sessions.custom.queue.allowed"
_APPLICATION_NUMBERS = re.compile(r"_(\d+_\d+)")


def _site(connection: Connection, product: str) -> Site:
    """The site files with the product's own beside them, or else the one that its clients read on this host."""
    from troika_agent.conf.sitefiles import Site

    site = Site(dict(connection.site.properties))
    folders = filter(
        None, (str(connection.conf), os.environ.get(f"{product.upper()}_CONF_DIR"), f"/etc/{product}/conf")
    )
    paths = (Path(folder, f"{product}-site.xml") for folder in folders)
    if path := next((path for path in paths if os.access(path, os.F_OK)), None):
        site.load(read_bytes(path), path)
    return site


class TezReader(SessionReader):
    engine = "tez"
    yarn_type = "TEZ"
    file_kind = "Tez log"

    def recognises(self, path: Path) -> bool:
        if path.is_dir():
            return False
        if self.reads_in_place(path.name):
            return True
        with path.open("rb") as file:
            is_simple = file.read(len(SIMPLE_START)) == SIMPLE_START
            file.seek(0)
            return is_simple or sequence_file.holds_messages(file)

    def read(self, path: Path) -> Application:
        first, *others = self.read_all(path)
        if others:
            advice = f"Give it back a name that starts with {logs.SIMPLE_PREFIX}"
            raise InputError(f"{path}: holds {1 + len(others)} DAGs, where one was expected. {advice}.")
        return first

    def holds_several(self, name: str) -> bool:
        return name.startswith(logs.SIMPLE_PREFIX)

    def read_all(self, path: Path) -> list[Application]:
        try:
            return logs.read_log(HostFiles(), str(path.absolute()))
        except InputError as error:
            raise type(error)(str(error).replace(str(path.absolute()), str(path), 1)) from None

    def reads_in_place(self, name: str) -> bool:
        return self.holds_several(name) or bool(logs.DAG_FILE.fullmatch(name))

    def read_in_place(self, fs: FileSystem, uri: str) -> list[Application]:
        return logs.read_log(ClusterFiles(fs), uri)

    def surroundings(self, path: Path) -> list[str]:
        return nearby_folders(logs.base_of(str(path.absolute()))) if self.reads_in_place(path.name) else []

    def is_side_file(self, name: str) -> bool:
        return bool(logs.SIDE_FILE.fullmatch(name))

    def log_folders(self, connection: Connection) -> list[str]:
        site = _site(connection, "tez")
        named = (site.get(key) for key in (configuration.PROTO_FOLDER, configuration.SIMPLE_FOLDER))
        return [folder for folder in dict.fromkeys(named) if folder]

    def recent_logs(self, connection: Connection, log_folders: Sequence[str] = ()) -> Iterator[FileStatus]:
        fs = connection.fs
        for folder in dict.fromkeys((*log_folders, *self.log_folders(connection))):
            days = fs.entries(f"{folder.rstrip('/')}/{logs.DAG_FOLDER}")[-_SEARCHED_DAYS:]
            for place in [day.uri for day in days] or [folder]:
                yield from (entry for entry in fs.entries(place) if self.reads_in_place(entry.name))

    def session(
        self, connection: Connection, application_id: str, log_folders: Sequence[str] = ()
    ) -> list[Application]:
        """The DAGs of a YARN application that have a history so far, in their order. A DAG's id gives only that one."""
        numbers = _APPLICATION_NUMBERS.findall(application_id)[:1]
        found: list[Application] = []
        for entry in self.recent_logs(connection, log_folders):
            is_another_dag = application_id.startswith("dag_") and entry.name.startswith("dag_")
            is_another_dag &= not entry.name.startswith(f"{application_id}_")
            if _APPLICATION_NUMBERS.findall(entry.name)[:1] == numbers and not is_another_dag:
                with contextlib.suppress(CutOffError):
                    found += self.read_in_place(connection.fs, entry.uri)
        wanted = (dag for dag in found if application_id in (dag.id, dag.session))
        return sorted(wanted, key=lambda dag: dag.started_ms)

    def is_run_id(self, text: str) -> bool:
        return text.startswith("dag_")

    def trial_problem(self, connection: Connection) -> str | None:
        site = _site(connection, "hive")
        if not self.log_folders(connection):
            return f"tez-site.xml sets no {configuration.PROTO_FOLDER}, so a trial would leave no history"
        if not (hook_folder := site.get(configuration.HOOK_FOLDER)):
            return f"hive-site.xml sets no {configuration.HOOK_FOLDER}, so nothing would show all that a trial writes"
        if is_in_store(hook_folder):
            return f"{configuration.HOOK_FOLDER} is in an object store, which shows a hook file only once it is closed"
        fs = connection.fs
        latest = [entry for day in fs.entries(hook_folder)[-1:] for entry in fs.entries(day.uri)][-1:]
        if any(not fs.permits(entry.uri, "r--") for entry in latest):
            return f"{connection.user} may not read {latest[0].uri}, so nothing would show all that a trial writes"
        if site.get(_CUSTOM_QUEUES).lower() in ("false", "ignore"):
            return f"{_CUSTOM_QUEUES} is not true, so a trial would not get a Tez session of its own"
        return None

    def tables_written(self, connection: Connection, tag: str, since: float) -> list[str] | None:
        root = _site(connection, "hive").get(configuration.HOOK_FOLDER)
        records = logs.hook_records_since(ClusterFiles(connection.fs), root, since) if root else ()
        tagged = [record for record in records if tag in record.conf.get(TAG_KEY, "").split(",")]
        return [table for record in tagged for table in record.tables_written] if tagged else None

    def fetch(
        self, connection: Connection, application_id: str, report: ApplicationReport | None, log_folders: Sequence[str]
    ) -> Application | None:
        """Of a session, its last DAG."""
        return next(reversed(self.session(connection, application_id, log_folders)), None)

    def find(self, connection: Connection, pattern: str, most: int) -> list[Application]:
        from troika_agent.history.hdfslogs import skipping_refusal

        found: list[Application] = []
        for entry in sorted(self.recent_logs(connection), key=lambda entry: -entry.modified_ms)[:_SEARCHED_LOGS]:
            with skipping_refusal([]), contextlib.suppress(InputError):
                dags = self.read_in_place(connection.fs, entry.uri)
                found += [dag for dag in dags if dag.status == "succeeded" and fnmatch.fnmatchcase(dag.name, pattern)]
            if len(found) >= most:
                break
        return sorted(found, key=lambda dag: dag.started_ms)[-most:]
