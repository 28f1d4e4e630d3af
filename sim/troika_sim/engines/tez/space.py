"""Which settings are searched for a Hive query, and over what ranges."""

import math
from collections.abc import Sequence

from troika_sim import settings as s
from troika_sim.cluster import Cluster
from troika_sim.engines.levels import CONTAINERS_MB, COUNTS
from troika_sim.engines.tez import joins, memory
from troika_sim.engines.tez.containers import SORT_SHARE, hash_table_mb, refusal, task_container
from troika_sim.engines.tez.lower import TezModel
from troika_sim.engines.tez.plan import Plan
from troika_sim.run import Application
from troika_sim.settings import Settings
from troika_sim.sizing import granted_mb
from troika_sim.space import Dimension, Space, choice, ladder, single
from troika_sim.values import MB

_LEAST_GROUP_BYTES = _LEAST_REDUCER_BYTES = 4 * MB
_SORT_MB = (25, 50, 100, 200, 400, 800, 1600)
_JOIN_SHARE = 1 / 3
"""Of the heap, the most for a map join's threshold. It is the usual rule of thumb."""
_JOIN_MARGIN = 4
"""A threshold is set so far above the guess at Hive's estimate, so that Hive does convert the join."""


def _container(present: Settings, floor: memory.Floor, cluster: Cluster) -> Dimension:
    now_mb, least_mb = present[s.TEZ_CONTAINER_MB], floor.heap_mb + floor.outside_heap_mb
    sizes = {granted_mb(cluster.scheduler, mb) for mb in CONTAINERS_MB if mb <= cluster.scheduler.max_mb}
    useful = [mb for mb in sizes if max(least_mb, now_mb / 4) <= mb <= 4 * now_mb]
    return ladder("container size", now_mb, useful, lambda size_mb: floor.resize(present, size_mb))


def _split(plan: Plan, present: Settings) -> list[Dimension]:
    """Only the end that is in the way moves, and the other where it would cross that."""
    scans = [(vertex.scan.size_bytes, len(vertex.shares)) for vertex in plan.vertices.values() if vertex.scan]
    if not scans or present[s.SPLIT_COUNT]:
        return []
    total, count = max(scans)
    now = total / count

    def changes(size: int) -> Settings:
        if size > now:
            ends = {s.GROUP_MIN: size, s.GROUP_MAX: max(size, present[s.GROUP_MAX])}
        else:
            ends = {s.GROUP_MIN: min(size, present[s.GROUP_MIN]), s.GROUP_MAX: size}
        return {key: value for key, value in ends.items() if value != present[key]}

    sizes = {MB * round(2 ** (step / 2)) for step in range(30)}
    useful = [size for size in sizes if max(_LEAST_GROUP_BYTES, now / 8) <= size <= min(1.5 * total, 32 * now)]
    return [ladder("split size", now, [size for size in useful if changes(size)], changes)]


def _reducers(plan: Plan, present: Settings, cluster: Cluster) -> list[Dimension]:
    largest = max(vertex.estimate_bytes for vertex in plan.vertices.values())
    if not largest:
        return []
    most = 4 * cluster.cores
    if count := present[s.REDUCES]:
        return [single(s.REDUCES, present, [n for n in COUNTS if count / 16 <= n <= max(most, 2 * count)])]
    now = present[s.REDUCER_BYTES]
    sizes = (round(now * 2.0**power) for power in range(-6, 7))
    useful = [size for size in sizes if max(_LEAST_REDUCER_BYTES, min(now, largest / most)) <= size < 4 * largest]
    return [single(s.REDUCER_BYTES, present, useful), choice(s.AUTO_REDUCERS, present, (False, True))]


def _map_joins(plan: Plan, present: Settings) -> Dimension:
    now, most = joins.threshold(present), int(_JOIN_SHARE * task_container(present).heap_mb) * MB
    needs = [joins.needed_bytes(plan, sides) for sides in joins.small_sides(plan).values()]
    sizes = {MB * math.ceil(_JOIN_MARGIN * need / MB) for need in needs}
    sizes |= {most} if any(need <= most < _JOIN_MARGIN * need for need in needs) else set()

    def changes(size: int) -> Settings:
        return {s.MAP_JOIN_BYTES: size} | ({} if present[s.MAP_JOIN] else {s.MAP_JOIN: True})

    return ladder("map join threshold", now, [size for size in sizes if size > now], changes)


def _joins_fit(plan: Plan, changed: Settings) -> bool:
    """Hive's estimate may be as low as a side's real bytes, so every join that this would convert must fit."""
    heap_mb, threshold = task_container(changed).heap_mb, joins.threshold(changed)
    converted = (sides for sides in joins.small_sides(plan).values() if sum(x.size_bytes for x in sides) <= threshold)
    held_mb = sum(hash_table_mb(side.size_bytes, side.records) for sides in converted for side in sides)
    return threshold <= _JOIN_SHARE * heap_mb * MB and held_mb <= heap_mb / 2


def search_space(model: TezModel, present: Settings, cluster: Cluster, evidence: Sequence[Application]) -> Space:
    plan, floor = model.plans[0], memory.floor(present, evidence)
    dimensions = [*_split(plan, present), *_reducers(plan, present, cluster)]
    if any(edge.is_sorted for edge in plan.edges):
        snappy = {s.TEZ_COMPRESS: True, s.TEZ_CODEC: s.SNAPPY}
        other = {s.TEZ_COMPRESS: False} if present[s.TEZ_COMPRESS] else snappy
        dimensions += [
            single(s.TEZ_SORT_MB, present, _SORT_MB),
            Dimension("shuffle compression", ({}, other), simulated=False, ordered=False),
        ]
    if not floor.has_pressure:
        dimensions.append(_map_joins(plan, present))
    if not memory.is_shared(evidence):
        dimensions += [_container(present, floor, cluster), choice(s.CONTAINER_REUSE, present, (True,))]
    now = task_container(present)
    lacks_memory = floor.has_pressure or any(map(memory.spilling_maps, evidence[:1]))

    def permits(changes: Settings) -> bool:
        changed = {**present, **changes}
        heap_mb, sort_mb = task_container(changed).heap_mb, changed[s.TEZ_SORT_MB]
        if sort_mb / heap_mb > max(0 if floor.has_pressure else SORT_SHARE, present[s.TEZ_SORT_MB] / now.heap_mb):
            return False
        adds_joins = joins.threshold(changed) > joins.threshold(present)
        # The heap that a run committed says nothing of a larger buffer or hash table.
        if (adds_joins or sort_mb > present[s.TEZ_SORT_MB]) and heap_mb < now.heap_mb:
            return False
        if adds_joins and not _joins_fit(plan, changed):
            return False
        # A larger container must not be just a way to get fewer tasks, which depends on the queue's headroom.
        if changed[s.TEZ_CONTAINER_MB] > now.request_mb and not lacks_memory:
            as_now = {**changed, s.TEZ_CONTAINER_MB: now.request_mb, s.TEZ_HEAP: present[s.TEZ_HEAP]}
            if not adds_joins or _joins_fit(plan, as_now):
                return False
        return floor.permits(changed) and not refusal(changed)

    return Space(tuple(dimension for dimension in dimensions if any(dimension.levels)), permits)
