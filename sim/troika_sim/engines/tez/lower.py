"""A Hive query's model, and the tasks that it makes of some settings."""

import math
from dataclasses import dataclass
from typing import Any

from troika_sim import settings as s
from troika_sim.cluster import Cluster
from troika_sim.engines.task_limit import refuse_too_many
from troika_sim.engines.tez import costs as c
from troika_sim.engines.tez import joins
from troika_sim.engines.tez.containers import am_container, refusal, task_container
from troika_sim.engines.tez.plan import Flow, Plan
from troika_sim.errors import TooLargeError
from troika_sim.kernel import build
from troika_sim.kernel import tables as t
from troika_sim.kernel.tables import NONE, Workload
from troika_sim.settings import Settings
from troika_sim.sizing import granted_mb, misfit
from troika_sim.stats.fitting import Floats
from troika_sim.values import MB

_START = 0
"""The kernel's first stage. The vertices follow it, and then one that ends the DAG."""
_AT_ONCE = 0
"""An edge that only feeds its child, which is not counted as waiting for it."""
_WARM_HEARTBEAT_SECONDS = 0.05
"""The kernel has no containers before a DAG starts, so those that a session held come as soon as it can grant them."""
_IDLE_FACTOR = 1.5  # An idle container goes after a time between release-timeout-min and twice that.
_DISK_SHARE = 0.4
"""Of a task's traffic, what the page cache lets through. A judgement."""
_VARIATION = 0.05


def usual_headroom_mb(settings: Settings, cluster: Cluster) -> float:
    """What YARN tells a new ApplicationMaster that it may have: its queue's guaranteed share, less its own."""
    am_mb = granted_mb(cluster.scheduler, settings[s.TEZ_AM_MB])
    queue = cluster.queue(settings[s.TEZ_QUEUE])
    return max(0.0, min(queue.share, queue.user_share) * cluster.memory_mb - am_mb)


def grant_seconds(settings: Settings, cluster: Cluster) -> float:
    """From asking for a container to launching it, as the kernel has that on average."""
    return 1.5 * settings[s.TEZ_HEARTBEAT_MS] / 1000 + cluster.scheduler.heartbeat_seconds / 2


@dataclass(frozen=True, kw_only=True)
class SessionModel:
    """What the first run had of its session."""

    cluster_mb: float = 1.0
    headroom_mb: float | None = None
    """From which Hive works out how many splits it wants. It grows with the cluster, as does the next."""
    granted_mb: float = math.inf
    """All that its containers got, where tasks waited for more."""
    warm_share: float = 0.0
    """Of its containers, those that the session held already."""
    jvm_start_seconds: float = c.JVM_START_SECONDS
    has_reused: bool = True
    """Whether any run had a container run two tasks of one vertex, which shows what its first one costs beyond that."""
    lead_seconds: float = 0.0
    closing_seconds: float = 0.0

    def slots(self, settings: Settings, cluster: Cluster) -> int:
        if self.headroom_mb is None:
            return int(usual_headroom_mb(settings, cluster) // settings[s.TEZ_CONTAINER_MB])
        return int(self.headroom_mb * cluster.memory_mb / self.cluster_mb // settings[s.TEZ_CONTAINER_MB])

    def cold_share(self, settings: Settings) -> float:
        """Of its containers, those that start for it and are then reused. With no reuse, each task pays for its own."""
        return 1 - self.warm_share if settings[s.CONTAINER_REUSE] else 0.0

    def most_containers(self, settings: Settings, cluster: Cluster) -> int:
        size_mb = granted_mb(cluster.scheduler, settings[s.TEZ_CONTAINER_MB])
        return max(1, int(min(1.0, self.granted_mb / self.cluster_mb) * cluster.memory_mb / size_mb + 1e-6))


def _edges(flows: list[Flow], settings: Settings, containers: int) -> tuple[list[build.Edge], list[int]]:
    """The kernel's edges, and for each vertex the stage that its tasks may start before the end of."""
    position = {flow.number: index for index, flow in enumerate(flows, 1)}
    edges, sources, end = [], [], len(flows) + 1
    # Tez would preempt maps that held every container while they waited for a reducer. The kernel cannot.
    has_room = 2 * sum(len(flow.shares) for flow in flows if flow.vertex.scan and flow.inputs) <= containers
    for stage, flow in enumerate(flows, 1):
        parents = sorted({position[edge.producer] for edge in flow.inputs})
        source = max(parents, key=lambda parent: flows[parent - 1].output_bytes, default=NONE)
        first, last = settings[s.MIN_SRC_FRACTION], max(settings[s.MIN_SRC_FRACTION], settings[s.MAX_SRC_FRACTION])
        # Its tasks are scheduled evenly between the two fractions.
        fraction = first + (last - first) * (1 - 1 / len(flow.shares)) / 2
        for parent in parents:
            after = max(1, math.ceil(fraction * len(flows[parent - 1].shares))) if parent == source else NONE
            # The maps of a map join start at once, and wait in their containers for its table.
            is_at_once = parent == source and flow.vertex.scan and (has_room or not flows[parent - 1].inputs)
            edges.append((parent, stage, _AT_ONCE if is_at_once else after, 1))
        edges += [(_START, stage, NONE, 0), (stage, end, NONE, 0)]
        sources.append(source)
    return edges, sources


@dataclass(frozen=True, kw_only=True)
class TezModel:
    plans: tuple[Plan, ...]
    """One for each shape of DAG that the runs had, the first run's first."""
    thresholds: tuple[tuple[float, int], ...]
    """Each map-join threshold that a run had, with the index of its plan."""
    costs: Floats
    session: SessionModel
    pace: float = 1.0
    """Of all tasks' work, so that the runs are replayed in their own time."""

    def _nearest_plan(self, settings: Settings) -> Plan:
        wanted = math.log1p(joins.threshold(settings))
        return self.plans[min(self.thresholds, key=lambda seen: abs(math.log1p(seen[0]) - wanted))[1]]

    def _plan(self, settings: Settings, scale: float) -> Plan:
        plan, threshold = self._nearest_plan(settings), joins.threshold(settings)
        # Between two thresholds that gave one plan, it is that plan.
        alike = [seen for seen, index in self.thresholds if self.plans[index] is plan]
        return plan if min(alike) <= threshold <= max(alike) else joins.replan(plan, settings, scale / plan.scale)

    def flows(self, settings: Settings, cluster: Cluster, scale: float) -> list[Flow]:
        plan = self._plan(settings, scale)
        return list(plan.flows(settings, self.session.slots(settings, cluster), scale / plan.scale))

    def failure(self, settings: Settings, cluster: Cluster, scale: float) -> str | None:
        task, queue = task_container(settings), settings[s.TEZ_QUEUE]
        if reason := refusal(settings) or misfit(cluster, queue, [am_container(settings)], [task]):
            return reason
        had = task_container(self.plans[0].settings)
        if task.heap_mb >= task.request_mb and task.request_mb - task.heap_mb < had.request_mb - had.heap_mb:
            return f"a heap of {task.heap_mb} MB does not fit in a container of {task.request_mb} MB"
        try:
            flows = self.flows(settings, cluster, scale)
        except TooLargeError:
            return None  # Lowering it says so.
        is_as_run = scale <= 1 and task.heap_mb >= had.heap_mb and self._plan(settings, scale) is self.plans[0]
        for flow in flows:
            label = flow.vertex.label
            if flow.sorts and settings[s.TEZ_SORT_MB] / len(flow.outputs) >= task.heap_mb:
                return f"the sort buffer of {settings[s.TEZ_SORT_MB]} MB does not fit in a heap of {task.heap_mb} MB"
            if flow.sorts and flow.buffers.sort_mb < 1:
                return f"Tez scales the sort buffer of {label} down to 0 MB, in a heap of {task.heap_mb} MB"
            if flow.hash_mb > task.heap_mb and not is_as_run:
                return f"the map join in {label} needs about {flow.hash_mb:,.0f} MB, and its heap is {task.heap_mb} MB"
        return None

    def _pool(self, settings: Settings, cluster: Cluster, flows: list[Flow]) -> dict[str, Any]:
        session, task = self.session, task_container(settings)
        most = session.most_containers(settings, cluster)
        cold_share = session.cold_share(settings)
        idle_ms = settings[s.CONTAINER_IDLE_MS] if settings[s.CONTAINER_REUSE] else 0
        return {
            "memory_mb": granted_mb(cluster.scheduler, task.request_mb),
            "vcores": task.vcores,
            "reusable": 1,
            "initial": min(most, sum(len(flow.shares) for flow in flows if flow.vertex.scan)),
            "most": most,
            "start_side_cpu": cold_share * session.jvm_start_seconds * c.JVM_SIDE_THREADS,
            # Tez assigns a task as it launches a container, so the task waits for that JVM even if others are free.
            "warm_cpu": cold_share * session.jvm_start_seconds,
            "idle_seconds": math.inf if idle_ms < 0 else _IDLE_FACTOR * idle_ms / 1000,
        }

    def _fill(self, work: Floats, flow: Flow, settings: Settings, cluster: Cluster) -> None:
        """A task first fetches, or with no reuse starts its JVM, and then computes."""
        vertex, pace = flow.vertex, self.pace * flow.vertex.pace
        own_work = vertex.operator_seconds * flow.growth * flow.shares
        seconds = pace * (c.quantities(flow, len(cluster.nodes)) @ self.costs + own_work)
        if not settings[s.CONTAINER_REUSE]:
            seconds += pace * ((c.when_cold(flow) + c.once_a_container(flow)) @ self.costs)
            work[:, 1, t.CPU] = self.session.jvm_start_seconds
            work[:, 1, t.SIDE_CPU] = self.session.jvm_start_seconds * c.JVM_SIDE_THREADS
            work[:, 1, t.WAIT] = self.session.jvm_start_seconds + grant_seconds(settings, cluster) / 2
        work[:, 0, t.FETCH] = flow.shares * flow.fetched_bytes
        computing = work[:, 2]
        computing[:, t.CPU], computing[:, t.SIDE_CPU] = seconds * (1 - vertex.side_share), seconds * vertex.side_share
        computing[:, t.WAIT] = seconds * (1 + vertex.wait_ratio) if vertex.wait_ratio else 0.0
        read_bytes = vertex.scan.size_bytes * flow.growth if vertex.scan else flow.fetched_bytes
        written_bytes = flow.output_bytes * vertex.output.packed_share + vertex.written_bytes * flow.growth
        if vertex.link_share:
            computing[:, t.INPUT] = flow.shares * read_bytes
        else:
            computing[:, t.READ] = _DISK_SHARE * flow.shares * read_bytes
        computing[:, t.WRITE] = _DISK_SHARE * flow.shares * written_bytes

    def lower(self, settings: Settings, cluster: Cluster, scale: float) -> Workload:
        flows, session = self.flows(settings, cluster, scale), self.session
        refuse_too_many(sum(len(flow.shares) for flow in flows))
        edges, sources = _edges(flows, settings, session.most_containers(settings, cluster))
        stages: list[dict[str, Any]] = [{"lead_wait": session.lead_seconds}]
        for flow, source in zip(flows, sources, strict=True):
            costs = self.costs * self.pace * flow.vertex.pace
            stages.append(
                {
                    "count": len(flow.shares),
                    "source": source,
                    "cold_cpu": session.cold_share(settings) * c.when_cold(flow) @ costs,
                    "warm_cpu": c.once_a_container(flow) @ costs if settings[s.CONTAINER_REUSE] else 0.0,
                    "variation": _VARIATION,
                }
            )
        stages.append({"lead_wait": session.closing_seconds})
        am = {
            "am_mb": granted_mb(cluster.scheduler, settings[s.TEZ_AM_MB]),
            "am_heartbeat": _WARM_HEARTBEAT_SECONDS if session.warm_share else settings[s.TEZ_HEARTBEAT_MS] / 1000,
        }
        load = build.application(am, [self._pool(settings, cluster, flows)], stages, edges)
        load.stages["waiting"][[child for _, child, after, _ in edges if after == _AT_ONCE]] = -1
        for flow, first in zip(flows, load.stages["first"][1:], strict=False):
            rows = slice(first, first + len(flow.shares))
            self._fill(load.work[rows], flow, settings, cluster)
            load.tasks["output_bytes"][rows] = flow.shares * flow.output_bytes + 1
            load.tasks["store_share"][rows] = flow.vertex.link_share
        return load

    def coordinates(self, settings: Settings, scale: float) -> list[float]:
        """The divisors are judgements of how far a setting can move before the simulator's error is another."""
        plan = self._plan(settings, scale)
        slots = int(plan.slots * plan.settings[s.TEZ_CONTAINER_MB] / settings[s.TEZ_CONTAINER_MB])
        maps, reducers = plan.task_counts(settings, slots, scale / plan.scale)
        return [
            math.log2(max(1, maps)) / 1.5,
            math.log2(max(1, reducers)) / 2,
            math.log2(settings[s.TEZ_CONTAINER_MB]) / 2.5,
            math.log2(settings[s.TEZ_SORT_MB]) / 4,
            math.log2(settings[s.TEZ_PARALLEL_COPIES]) / 5,
            math.log2(1 + joins.threshold(settings)) / 10,
            1.5 * sum(edge.is_broadcast for edge in plan.edges),
            settings[s.MIN_SRC_FRACTION] / 2,
            float(settings[s.CONTAINER_REUSE]),
            0.7 * settings[s.TEZ_COMPRESS],
            math.log2(scale) / 2,
        ]

    def facts(self, settings: Settings, cluster: Cluster, scale: float) -> dict[str, float]:
        flows = self.flows(settings, cluster, scale)
        return {
            "map joins": sum(edge.is_broadcast for flow in flows for edge in flow.inputs),
            "maps": sum(len(flow.shares) for flow in flows if flow.vertex.scan),
            "reducers": sum(len(flow.shares) for flow in flows if not flow.vertex.scan),
            "MB shuffled": sum(flow.fetched_bytes for flow in flows) / MB,
            "spills in the largest task": max(c.spills(flow).max() for flow in flows),
            "MB held by a container": granted_mb(cluster.scheduler, settings[s.TEZ_CONTAINER_MB]),
        }

    def unseen(self, settings: Settings, cluster: Cluster) -> tuple[str, float] | None:
        """The deviations are judgements."""
        plan = self._plan(settings, 1.0)
        if all(plan is not seen for seen in self.plans):
            return "whether Hive changes a join at this threshold, and what the join then costs", 0.2
        if settings[s.TEZ_COMPRESS] != plan.settings[s.TEZ_COMPRESS]:
            return "how well this query's shuffle data compresses", 0.06
        if settings[s.REDUCER_BYTES] < plan.settings[s.REDUCER_BYTES] and plan.has_unknown_estimate:
            return "how large Hive's optimizer takes the input of a single reducer to be", 0.08
        is_new = self.coordinates(settings, 1.0)[:2] != self.coordinates(plan.settings, 1.0)[:2]
        if settings[s.CONTAINER_REUSE] != plan.settings[s.CONTAINER_REUSE] or (is_new and not self.session.has_reused):
            return "what a task costs in a new container, against one that is reused", 0.08
        return None
