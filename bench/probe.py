"""The probe's time: on the mini-Hadoop's own workers, and on up to 100 containers that run only sshd.

A hundred NodeManagers do not fit one machine, so there a stand-in on the edge node lists the workers.
"""

import contextlib
import json
import time
from statistics import median

from bench.search import table
from integration import mini
from integration.tools import wait_for

_LINK_MBIT = 50
_SSHD = (
    f"tc qdisc replace dev eth0 root tbf rate {_LINK_MBIT}mbit burst 64kb latency 50ms; install -d -m 1777 /data/dfs;"
    " install -D -o etl /shared/id_ed25519.pub /home/etl/.ssh/authorized_keys; mkdir -p /run/sshd;"
    " exec /usr/sbin/sshd -D -h /shared/worker1.key"
)


def timed(cluster, options=""):
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        found = cluster.json(f"troika-agent probe {options}")
        seconds.append(time.perf_counter() - started)
    return f"{median(seconds):.1f}", found["nodes"]


def span(nodes, key):
    values = [node[key] for node in nodes if node["sources"].get(key) == "measured"]
    return f"{min(values):g} to {max(values):g} ({len(values)})" if values else "-"


def listed_by_stand_in(cluster, addresses):
    sizes = {"usedMemoryMB": 0, "availMemoryMB": 1024, "usedVirtualCores": 0, "availableVirtualCores": 1}
    nodes = [{"nodeHostName": address, "rack": f"/{at // 20}"} | sizes for at, address in enumerate(addresses)]
    cluster.shell("mkdir -p rm/ws/v1/cluster many; cp /etc/hadoop/conf/* many/")
    cluster.write("rm/ws/v1/cluster/nodes", json.dumps({"nodes": {"node": nodes}}))
    cluster.write("rm/ws/v1/cluster/info", json.dumps({"clusterInfo": {"hadoopVersion": "3.4.2"}}))
    address = "<property><name>yarn.resourcemanager.webapp.address</name><value>127.0.0.1:8088</value></property>"
    cluster.shell(f"sed -i 's|</configuration>|{address}&|' many/yarn-site.xml")


def rows(engine, cluster, held):
    def row(name, seconds, nodes):
        return name, seconds, *(span(nodes, key) for key in ("cores", "memory_mb", "network_mbit_s", "disk_write_mb_s"))

    yield row("2 real", *timed(cluster))
    cluster.root("pkill -f NodeManager", "worker2")
    wait_for(lambda: cluster.rest(8088, "/ws/v1/cluster/metrics")["clusterMetrics"]["activeNodes"] == 1)
    yield row("1 real", *timed(cluster))

    cluster.shell("sed -n 's/^worker1[^ ]*/172.29.83.*/p' /shared/known_hosts >>.ssh/known_hosts; mkdir rm")
    serve = ["python3", "-m", "http.server", "-b", "127.0.0.1", "-d", f"{mini.HOME}/rm", "8088"]
    cluster.container("edge").exec_run(serve, user="etl", detach=True)
    addresses, network = [], engine.client.networks.get(f"{mini.PROJECT}_mini")
    for count in (10, 100):
        while len(addresses) < count:
            options = {"cap_add": ["NET_ADMIN"], "nano_cpus": 5 * 10**8, "mem_limit": "256m", "network": network.name}
            volumes = [f"{mini.PROJECT}_shared:/shared:ro"]
            worker = engine.client.containers.run(
                "troika-mini-hadoop", [_SSHD], entrypoint=["bash", "-c"], volumes=volumes, detach=True, **options
            )
            held.callback(worker.remove, force=True)
            worker.reload()
            addresses.append(worker.attrs["NetworkSettings"]["Networks"][network.name]["IPAddress"])
        listed_by_stand_in(cluster, addresses)
        yield row(f"{count} with sshd", *timed(cluster, "--conf many"))


if __name__ == "__main__":
    with mini.built() as engine, engine.cluster() as cluster, contextlib.ExitStack() as held:
        heads = ["Workers", "Seconds", "Cores", "Memory, MB", "Link, Mbit/s", "Disk writes, MB/s"]
        table(heads, rows(engine, cluster, held))
