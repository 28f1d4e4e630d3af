"""Which settings are searched for a job, over what ranges, and which of them need the owner's leave."""

import math
from collections.abc import Collection

from troika_sim import settings as s
from troika_sim.cluster import Cluster
from troika_sim.mapreduce import limits
from troika_sim.mapreduce.lower import MapReduceModel
from troika_sim.predict import Predictor
from troika_sim.run import Application
from troika_sim.settings import CATALOGUE, Risk, Settings
from troika_sim.sizing import Container, executor_container, granted_mb, map_container, reduce_container
from troika_sim.spark.lower import SparkModel
from troika_sim.values import MB
from troika_tuner.search.space import Dimension, Space, ladder

_CONTAINERS_MB = (512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768)
_COUNTS = tuple(sorted({round(2 ** (step / 2)) for step in range(28)}))
_LEAST_SPLIT_BYTES = 4 * MB


def _single(key: str, present: Settings, values: Collection[float], simulated: bool = True) -> Dimension:
    return ladder(key, present[key], values, lambda value: {key: value}, simulated)


def _near(values: Collection[float], present: float, times: float) -> list[float]:
    return [value for value in values if present / times <= value <= present * times]


def _container(size_key: str, heap_key: str, task: Container, present: Settings, cluster: Cluster) -> Dimension:
    """Where the owner set a heap, it keeps its share of the container. Otherwise Hadoop derives it."""
    sizes = {granted_mb(cluster.scheduler, mb) for mb in _CONTAINERS_MB if mb <= cluster.scheduler.max_mb}
    has_heap = present[heap_key] or present[s.CHILD_HEAP]
    share = min(0.8, task.heap_mb / task.request_mb) if task.heap_mb > 0.5 * task.request_mb else 0.8

    def changes(mb: int) -> Settings:
        return {size_key: mb, heap_key: int(mb * share)} if has_heap else {size_key: mb}

    return ladder(f"{task.role} memory", task.request_mb, _near(sizes, task.request_mb, 4), changes)


def _split(model: MapReduceModel, present: Settings) -> list[Dimension]:
    files = [file for file in model.input.files if file.splittable]
    if not files:
        return []
    block, largest = max(file.block_bytes for file in files), max(file.size_bytes for file in files)
    now = max(model.input.split_key(present))
    # Whole blocks, so that a split starts where a block does; and the size that leaves each file whole.
    sizes = {block * 2.0**power for power in range(-3, 7)} | {block * 3, block * 6, block * math.ceil(largest / block)}
    least = max(_LEAST_SPLIT_BYTES, now / 4) if model.input.format == "files" else min(now, block)

    def changes(size: float) -> Settings:
        wanted = {s.SPLIT_MIN: int(size)} if size > min(block, present[s.SPLIT_MAX]) else {s.SPLIT_MAX: int(size)}
        if model.input.format == "old files":
            return {s.SPLIT_MIN: int(size)}
        return wanted | ({s.SPLIT_MIN: int(size)} if present[s.SPLIT_MIN] > size else {})

    useful = [size for size in sizes if least <= size < largest + block and (size < largest or largest > now)]
    return [ladder("split size", now, useful, changes)]


def _compression(present: Settings) -> Dimension:
    """Snappy is the one fast codec that every release has."""
    snappy = {key: value for key, value in {s.COMPRESS: True, s.CODEC: s.SNAPPY}.items() if present[key] != value}
    levels: list[Settings] = [{s.COMPRESS: False} if present[s.COMPRESS] else {}, snappy]
    return Dimension("map output compression", tuple(levels + [{}] * ({} not in levels)))


def _mapreduce(model: MapReduceModel, present: Settings, cluster: Cluster) -> Space:
    dimensions = [*_split(model, present), _container(s.MAP_MB, s.MAP_HEAP, map_container(present), present, cluster)]
    if reducers := present[s.REDUCES]:
        cores = round(cluster.cores)
        counts = [count for count in (*_COUNTS, cores) if reducers / 16 <= count <= max(4 * cores, 2 * reducers)]
        roomy_shuffle = {s.MERGE_SHARE: 0.9, s.SEGMENT_SHARE: 0.4}
        dimensions += [
            _single(s.REDUCES, present, counts),
            _container(s.REDUCE_MB, s.REDUCE_HEAP, reduce_container(present), present, cluster),
            _single(s.SORT_MB, present, (25, 50, 100, 150, 200, 300, 400, 600, 900, 1300, 2000)),
            _single(s.SPILL_SHARE, present, (0.6, 0.7, 0.8, 0.9, 0.98)),
            _single(s.SORT_FACTOR, present, (10, 25, 64, 128)),
            _single(s.SLOW_START, present, (0.05, 0.3, 0.55, 0.8, 1.0)),
            _single(s.KEEP_SHARE, present, (0.0, 0.3, 0.6, 0.9)),
            Dimension("shuffle merging", ({}, {key: to for key, to in roomy_shuffle.items() if present[key] < to})),
            _compression(present),
            _single(s.FETCHERS, present, (2, 5, 10, 20), simulated=False),
        ]
    useful = tuple(dimension for dimension in dimensions if any(dimension.levels))
    return Space(useful, lambda changes: limits.is_cautious(model.memory, {**present, **changes}))


def _spark(model: SparkModel, present: Settings, cluster: Cluster) -> Space:
    stages, executor = model.plans[0].application.stages, executor_container(present)
    most = max(present[s.EXECUTORS], cluster.memory_mb // granted_mb(cluster.scheduler, 896))
    dimensions = [
        _single(s.EXECUTOR_CORES, present, [n for n in (1, 2, 3, 4, 5, 8) if n <= cluster.scheduler.max_vcores]),
        # What the job's own code keeps on the heap is not logged, so one step takes at most half of it away.
        _single(
            s.EXECUTOR_MB, present, [mb for mb in _CONTAINERS_MB if executor.heap_mb / 2 <= mb <= executor.heap_mb * 4]
        ),
        _single(s.MEMORY_SHARE, present, (0.6, 0.7)),
    ]
    if not present[s.DYNAMIC]:
        dimensions.append(_single(s.EXECUTORS, present, [n for n in (*_COUNTS, len(cluster.nodes)) if n <= most]))
    if any(stage.sql for stage in stages):
        thresholds = {plan.settings[s.BROADCAST_BYTES] for plan in model.plans}
        dimensions += [
            _single(
                s.SHUFFLE_PARTITIONS, present, [n for n in _COUNTS[1::2] if n <= 8 * present[s.SHUFFLE_PARTITIONS]]
            ),
            _single(s.PARTITION_BYTES, present, [2**power * MB for power in range(4, 10)]),
            _single(s.ADVISORY_BYTES, present, [2**power * MB for power in range(3, 9)]),
            _single(s.BROADCAST_BYTES, present, thresholds),
        ]

    def keep_overhead(changes: Settings) -> Settings:
        """Python workers live in the overhead, one for each core, and their peak is not logged."""
        new = executor_container({**present, **changes})
        needed_mb = (executor.request_mb - executor.heap_mb) * max(1, new.vcores / executor.vcores)
        short_mb = math.ceil(needed_mb) - (new.request_mb - new.heap_mb)
        if short_mb <= 0 or not any(stage.python for stage in stages):
            return changes
        beside_mb = executor_container({**present, s.EXECUTOR_OVERHEAD_MB: 0}).request_mb - executor.heap_mb
        return {**changes, s.EXECUTOR_OVERHEAD_MB: math.ceil(needed_mb) - beside_mb}

    return Space(tuple(dimension for dimension in dimensions if any(dimension.levels)), completes=keep_overhead)


def risky_settings(applications: Collection[Application]) -> set[str]:
    """Those that could change this job's answer or its durability."""
    follows_partitions = any(
        app.order_matters if app.engine == "spark" else app.settings.get(s.REDUCES) == 0 for app in applications
    )
    safe = (Risk.NEVER,) if follows_partitions else (Risk.NEVER, Risk.PARTITIONING)
    risky = {name for name, setting in CATALOGUE.items() if setting.risk not in safe}
    # Spark sizes its partitions by the cores that it has, unless its parallelism is set.
    by_cores = any(app.order_matters and s.PARALLELISM not in app.settings for app in applications)
    return risky | ({s.EXECUTORS, s.EXECUTOR_CORES} if by_cores else set())


def whole_space(predictor: Predictor) -> Space:
    """All that could be searched, whether it is allowed or not. What job code sets is left out."""
    job, simulator = predictor.job, predictor.simulator
    step, present = job.steps[job.main], job.settings({})[job.main]
    if isinstance(step.model, MapReduceModel):
        space = _mapreduce(step.model, present, simulator.cluster)
    else:
        assert isinstance(step.model, SparkModel)
        space = _spark(step.model, present, simulator.cluster)

    def permits(changes: Settings) -> bool:
        return not changes or (space.permits(changes) and not simulator.failure(job.settings(changes), 1.0))

    # A flag reaches every step, and would give reducers to one that has none.
    map_only = any(own[s.REDUCES] == 0 for own in job.settings({}))
    return Space(space.dimensions, permits, space.completes).without([*step.application.fixed, *[s.REDUCES] * map_only])


def allowed_space(predictor: Predictor, allow: Collection[str], pinned: Collection[str]) -> Space:
    risky = risky_settings([step.application for step in predictor.job.steps])
    # The two ends of the split size are one decision.
    allow = {*allow, *((s.SPLIT_MIN, s.SPLIT_MAX) if {s.SPLIT_MIN, s.SPLIT_MAX} & set(allow) else ())}
    return whole_space(predictor).without({*(risky - allow), *pinned})
