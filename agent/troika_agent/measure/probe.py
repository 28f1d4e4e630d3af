"""Puts together what cluster.toml says: this machine, the ResourceManager's nodes and the inputs' sizes."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from troika_agent.clusterfile import ClusterFile, Hardware, NodeEntry
from troika_agent.connection import Connection
from troika_agent.measure import du, machine
from troika_agent.yarn import NodeReport
from troika_sim.cluster import Node
from troika_sim.errors import TroikaError


def probe_cluster(conf: Path, inputs: list[str], say: Callable[[str], None]) -> ClusterFile:
    conf = conf.absolute()
    cluster = Connection.from_conf(conf)
    say(f"Asking the ResourceManager at {cluster.yarn.service.urls[0]}")
    version, reports = cluster.yarn.version(), sorted(cluster.yarn.nodes(), key=lambda report: report.host)
    if not reports:
        raise TroikaError("The ResourceManager has no running node. Start a NodeManager, then probe again.")
    say("Sizing the inputs")
    paths = inputs or [cluster.hdfs.home] * bool(cluster.hdfs.status(cluster.hdfs.home))
    sizes = du.sizes(cluster, conf, paths) if paths else []
    measured = {}
    if any(machine.is_this_machine(report.host) for report in reports):
        say("Measuring this machine")
        measured = _this_machine(cluster)
    nodes = [_entry(report, measured if machine.is_this_machine(report.host) else {}) for report in reports]
    return ClusterFile(conf=str(conf), hadoop_version=version, nodes=nodes, inputs=sizes)


def _this_machine(cluster: Connection) -> dict[str, Any]:
    """The disk is the one that tasks spill to, where this user may write there."""
    spills = Path(
        cluster.site.get("yarn.nodemanager.local-dirs", "${hadoop.tmp.dir}/nm-local-dir")
        .split(",")[0]
        .removeprefix("file://")
    )
    read, write = machine.disk_mb_s(spills if os.access(spills, os.W_OK) else Path(tempfile.gettempdir())) or (
        None,
        None,
    )
    figures = {
        "cores": machine.cores(),
        "memory_mb": machine.memory_mb(),
        "disk_read_mb_s": read,
        "disk_write_mb_s": write,
        "network_mbit_s": machine.network_mbit_s(),
    }
    return {key: value for key, value in figures.items() if value}


def _entry(report: NodeReport, measured: dict[str, Any]) -> NodeEntry:
    stock = Node("", 1)
    by_source = {
        "assumed": {key: getattr(stock, key) for key in ("disk_read_mb_s", "disk_write_mb_s", "network_mbit_s")},
        "reported": {"cores": report.vcores, "yarn_memory_mb": report.memory_mb, "yarn_vcores": report.vcores},
        "measured": measured,
    }
    figures = {key: value for found in by_source.values() for key, value in found.items()}
    sources = {key: source for source, found in by_source.items() for key in found}
    return NodeEntry(name=report.host, rack=report.rack, probed=Hardware(**figures), sources=sources, **figures)
