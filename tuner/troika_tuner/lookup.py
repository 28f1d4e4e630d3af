"""Reads the histories that an argument names: a path here or on HDFS, an application id, or a server's URL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from troika_agent.clusterfile import read_cluster
from troika_agent.history.local import APPLICATION_ID, histories, read_or_name
from troika_agent.secrets import masked
from troika_sim.errors import InputError, TroikaError
from troika_sim.run import Application

if TYPE_CHECKING:
    from troika_agent.connection import Connection
    from troika_agent.rest import Service

Found = tuple[str, Application | TroikaError]
"""Where a history is, and what it holds or why it cannot be read."""
_AT_ONCE = 4


def _tried(where: str, read: Callable[[], Application]) -> Found:
    try:
        return where, read()
    except TroikaError as error:
        return where, error


def _fetched(readers: Iterable[tuple[str, Callable[[], Application]]]) -> Iterator[Found]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        yield from pool.map(lambda reader: _tried(*reader), readers)


class Lookup:
    """It loads and contacts nothing remote until an argument needs it."""

    def __init__(self, cluster_file: Path | None) -> None:
        self._cluster_file = cluster_file or next(Path().glob("cluster.toml"), None)

    @cached_property
    def _known(self) -> "Connection | None":
        from troika_agent.connection import Connection

        if self._cluster_file and (described := read_cluster(self._cluster_file)).conf:
            return described.connect()
        return Connection.from_conf(Path(conf)) if (conf := os.environ.get("HADOOP_CONF_DIR")) else None

    def connection(self, given: str) -> "Connection":
        if self._known is None:
            raise InputError(
                f"{given}: no cluster to ask. Pass a --cluster file that names conf, or set HADOOP_CONF_DIR."
            )
        return self._known

    def read(self, argument: str) -> Iterator[Found]:
        try:
            if "://" in argument:
                yield from self._by_url(argument)
            elif APPLICATION_ID.fullmatch(argument) and not Path(argument).exists():
                yield argument, self._by_id(argument)
            elif paths := list(histories(Path(argument))):
                yield from (_tried(str(path), partial(read_or_name, path)) for path in paths)
            else:
                raise InputError(f"{argument}: holds no .jhist file or Spark event log.")
        except TroikaError as error:
            yield masked(argument), error

    def _by_id(self, given: str) -> Application:
        from troika_agent.history import remote
        from troika_agent.measure.inputs import with_input_files

        connection = self.connection(given)
        if application := remote.fetch(connection, given.replace("job_", "application_")):
            return with_input_files(connection.hdfs, application)
        raise InputError(f"{given}: the cluster has no history for it, on HDFS or on a history server.")

    def _by_url(self, url: str) -> Iterator[Found]:
        from troika_agent.hdfs import refuse_unsupported
        from troika_agent.history import hdfslogs
        from troika_agent.identity import Identity, Login
        from troika_agent.rest import Service

        scheme, _, rest = url.partition("://")
        if scheme in ("http", "https"):
            address = f"{scheme}://{urlsplit(f'//{rest}').netloc.rpartition('@')[2]}"
            own = self._known and self._known.history_server
            identity, ca = (own.identity, own.ca) if own else (Identity(Login(), False), None)
            return _on_server(Service("history server", [address], "the URL", identity, ca))
        refuse_unsupported(scheme)
        hdfs = self.connection(url).hdfs
        if logs := list(hdfslogs.logs(hdfs, url)):
            return _fetched((f"hdfs://{log.entry.path}", partial(hdfslogs.read, hdfs, log)) for log in logs)
        raise InputError(f"{url}: holds no .jhist file or Spark event log.")


def _on_server(server: "Service") -> Iterator[Found]:
    """Nothing in a URL says whether it is MapReduce's or Spark's."""
    from troika_agent.history import jobhistory, sparkhistory
    from troika_agent.rest import RefusedError

    try:
        return ((server.urls[0], found) for found in jobhistory.all_from_server(server))
    except RefusedError as error:
        if error.status in (401, 403):
            raise
    attempts = sparkhistory.attempts(server)
    return _fetched((server.urls[0] + own.path, partial(sparkhistory.read, server, own)) for own in attempts)
