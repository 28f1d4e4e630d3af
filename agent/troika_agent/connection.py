"""Finds a cluster's services from its site files."""

import getpass
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from troika_agent.hdfs import Hdfs
from troika_agent.rest import Service
from troika_agent.sitefiles import Site, read_site
from troika_agent.yarn import Yarn


@dataclass(frozen=True)
class Connection:
    """One user's way to one cluster. Making it contacts nothing."""

    site: Site
    yarn: Yarn
    hdfs: Hdfs
    history_server: Service

    @property
    def services(self) -> tuple[Service, ...]:
        return self.yarn.service, self.hdfs.service, self.history_server

    @property
    def user(self) -> str:
        return self.yarn.service.user

    @staticmethod
    def from_conf(folder: Path, user: str | None = None, tries: int = 2) -> "Connection":
        site = read_site(folder)
        user = user or default_user()
        uri = site.get("fs.defaultFS", "file:///").rstrip("/")
        managers, name_nodes, history = _resource_managers(site), _name_nodes(site, uri), _history_server(site)
        return Connection(
            site,
            Yarn(Service("ResourceManager", *managers, user, tries)),
            Hdfs(Service("NameNode", *name_nodes, user, tries), uri),
            Service("JobHistory server", *history, user, tries),
        )


def default_user() -> str:
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()


def _url(secure: bool, address: str, host: str) -> str:
    """Hadoop's stock addresses have the wildcard for a host, which a client must replace."""
    address = address.replace("0.0.0.0:", f"{'localhost' if host == '0.0.0.0' else host}:")
    return f"{'https' if secure else 'http'}://{address}"


def _suffixes(site: Site, key: str) -> list[str]:
    return [f".{name.strip()}" for name in site.get(key).split(",") if name.strip()]


def _resource_managers(site: Site) -> tuple[list[str], str]:
    secure = site.get("yarn.http.policy") == "HTTPS_ONLY"
    key = "yarn.resourcemanager.webapp.https.address" if secure else "yarn.resourcemanager.webapp.address"
    paired = site.get("yarn.resourcemanager.ha.enabled").lower() == "true"
    urls = []
    for suffix in (paired and _suffixes(site, "yarn.resourcemanager.ha.rm-ids")) or [""]:
        host = site.get(f"yarn.resourcemanager.hostname{suffix}", "0.0.0.0")
        urls.append(_url(secure, site.get(key + suffix, f"{host}:{8090 if secure else 8088}"), host))
    return urls, f"{key} in yarn-site.xml"


def _name_nodes(site: Site, uri: str) -> tuple[list[str], str]:
    secure = site.get("dfs.http.policy") == "HTTPS_ONLY"
    key = "dfs.namenode.https-address" if secure else "dfs.namenode.http-address"
    service = urlsplit(uri).netloc.partition(":")[0] or "localhost"
    stock = f"0.0.0.0:{9871 if secure else 9870}"
    keys = [f"{key}.{service}{suffix}" for suffix in _suffixes(site, f"dfs.ha.namenodes.{service}")] or [key]
    return [_url(secure, site.get(name, stock), service) for name in keys], f"{key} in hdfs-site.xml"


def _history_server(site: Site) -> tuple[list[str], str]:
    secure = site.get("mapreduce.jobhistory.http.policy") == "HTTPS_ONLY"
    key = "mapreduce.jobhistory.webapp.https.address" if secure else "mapreduce.jobhistory.webapp.address"
    host = site.get("mapreduce.jobhistory.address", "0.0.0.0").partition(":")[0]
    return [_url(secure, site.get(key, f"0.0.0.0:{19890 if secure else 19888}"), host)], f"{key} in mapred-site.xml"
