"""Splits the measured durations of a DAG's tasks into computing and waiting."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from troika_sim.cluster import Cluster
from troika_sim.engines import store_reads
from troika_sim.engines.tez.costs import JVM_SIDE_THREADS
from troika_sim.engines.tez.details import details
from troika_sim.engines.tez.usage import at_work
from troika_sim.run import Application, Task
from troika_sim.stats.contention import service_seconds
from troika_sim.stats.fitting import Floats

_UNCOUNTED_CPU = 1.5
"""A task is taken to compute for up to this many times its JVM's counted CPU, as it shares cores with the
ApplicationMaster, the DataNode and the shuffle server. A judgement that errs towards computing."""
_MOST_SIDE_SHARE = 0.4


@dataclass(frozen=True, kw_only=True)
class VertexTime:
    """An array has an element for each of the vertex's successful tasks."""

    cpu_seconds: Floats
    is_cold: Floats
    """One where it was the first in a new JVM."""
    is_first: Floats
    """One where it was its container's first of this vertex."""
    wait_ratio: float
    """Seconds spent waiting, for each second of CPU."""
    side_share: float
    """Of its CPU, what the compiler, the collector and the sorter took on threads of their own."""
    link_share: float


@dataclass(frozen=True)
class RunTime:
    vertices: dict[int, VertexTime]
    jvm_start_seconds: float | None
    """None where it started no container."""


def _jvm_starts(application: Application, firsts: dict[str, Task]) -> list[Task]:
    """From each new container's launch to its first task."""
    containers = details(application).containers
    launches = ((task, containers[name]) for name, task in firsts.items() if name in containers)
    return [
        Task(-1, 0, task.host, held.start, task.start)
        for task, held in launches
        if not held.was_warm and held.start < task.start
    ]


def split_time(application: Application, cluster: Cluster, finished: dict[int, list[Task]]) -> RunTime:
    firsts: dict[str, Task] = {}
    firsts_of_vertex: dict[tuple[str, int], Task] = {}
    for task in sorted(application.tasks, key=lambda task: task.start):
        firsts.setdefault(task.executor, task)
        firsts_of_vertex.setdefault((task.executor, task.stage), task)
    warm = {name for name, held in details(application).containers.items() if held.was_warm}
    starts = _jvm_starts(application, firsts)
    spans = [*at_work(application), *starts]
    nodes = {host: cluster.nodes[cluster.position(host) or 0] for host in {span.host for span in spans}}
    served = service_seconds(spans, {host: node.cores for host, node in nodes.items()})
    served *= [nodes[span.host].speed for span in spans]
    rows = {id(task): row for row, task in enumerate(application.tasks)}

    vertices = {}
    for number, tasks in finished.items():
        own_rows = [rows[id(task)] for task in tasks]
        had = np.maximum(1e-3, served[own_rows])
        counted = np.array([task.cpu_seconds * nodes[task.host].speed for task in tasks])
        cpu_seconds = np.clip(had, counted, _UNCOUNTED_CPU * counted) + 1e-3 if counted.any() else had
        # One that started before its input was ready counted CPU outside its span.
        is_whole = np.array([spans[row].start == task.start for row, task in zip(own_rows, tasks, strict=True)])
        side_seconds = (np.maximum(0, counted - had) * is_whole).sum()
        vertices[number] = VertexTime(
            cpu_seconds=cpu_seconds,
            is_cold=np.array([firsts[task.executor] is task and task.executor not in warm for task in tasks], float),
            is_first=np.array([firsts_of_vertex[task.executor, number] is task for task in tasks], float),
            wait_ratio=float(np.maximum(0, had - cpu_seconds).sum() / cpu_seconds.sum()),
            side_share=float(min(_MOST_SIDE_SHARE, side_seconds / cpu_seconds.sum())),
            link_share=store_reads.link_share(tasks, cluster) if store_reads.is_from_store(tasks) else 0.0,
        )
    cores = {host: node.cores / min(node.cores, 1 + JVM_SIDE_THREADS) for host, node in nodes.items()}
    starting = service_seconds(spans, cores)[len(application.tasks) :] * [nodes[span.host].speed for span in starts]
    return RunTime(vertices, fmean(starting) if starts else None)
