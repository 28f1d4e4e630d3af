"""Histories that are named by an application id or a server's URL rather than by a path."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from troika_agent.clusterfile import read_cluster
from troika_agent.connection import Connection, default_user
from troika_agent.history import remote
from troika_agent.rest import Service
from troika_sim.errors import InputError
from troika_sim.run import Application


def application_by_id(given: str, cluster_file: Path | None) -> Application:
    cluster_file = cluster_file or next(Path().glob("cluster.toml"), None)
    conf = (read_cluster(cluster_file).conf if cluster_file else None) or os.environ.get("HADOOP_CONF_DIR")
    if not conf:
        raise InputError(f"{given}: no cluster to ask. Pass a --cluster file that names conf, or set HADOOP_CONF_DIR.")
    connection = Connection.from_conf(Path(conf))
    application = remote.fetch(connection, given.replace("job_", "application_"))
    if application is None:
        raise InputError(f"{given}: the cluster has no MapReduce history for it. For Spark, pass the event log.")
    return remote.with_input_files(connection.hdfs, application)


def applications_on(url: str) -> list[Application]:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise InputError(
            f"{parts.scheme}:// paths are not supported yet. Copy the files here, or name the JobHistory server."
        )
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return remote.all_from_server(Service("JobHistory server", [address], "the URL", default_user()))
