"""Input from an object store, which comes over a node's link and never touches its disks."""

from collections.abc import Sequence

from troika_sim.cluster import Cluster
from troika_sim.run import Task

BYTES_S = 80e6
"""Of one stream. A judgement, which is only where a fit starts."""
_BUSIEST_LINK = 0.5
"""A judgement, so that a link of unknown speed is not taken for the bottleneck."""


def is_from_store(tasks: Sequence[Task]) -> bool:
    """Most of their input."""
    return 2 * sum(task.input_bytes for task in tasks if task.reads_store) > sum(task.input_bytes for task in tasks)


def link_share(tasks: Sequence[Task], cluster: Cluster) -> float:
    """The share of these tasks' input that is charged to links: all, unless they read more than those could carry.

    The links are then faster than the cluster's description says.
    """
    nodes = (cluster.nodes[cluster.position(host) or 0] for host in {task.host for task in tasks})
    needed = sum(task.input_bytes for task in tasks) * 8e-6 / sum(node.network_mbit_s for node in nodes)
    seconds = max(1e-3, max(task.end for task in tasks) - min(task.start for task in tasks))
    return 1.0 if needed <= seconds else _BUSIEST_LINK * seconds / needed
