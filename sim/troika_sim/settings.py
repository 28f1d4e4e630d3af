"""The catalogue: the one place that knows each setting, and the only settings that Troika stores."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from troika_sim.errors import InputError, suggestion
from troika_sim.values import MB, Kind, Value, parse, spell

Settings = Mapping[str, Any]
"""Catalogued names with their parsed values. The catalogue says which type each has."""

_INT_MAX = 2**31 - 1
_LONG_MAX = 2**63 - 1


class Risk(Enum):
    """When changing a setting could change a job's answer or its durability, and so needs the owner's `allow`."""

    NEVER = "never"
    ALWAYS = "always"
    TURNED_ON = "when turned on"
    PARTITIONING = "where the answer may follow the partitioning"


@dataclass(frozen=True)
class Setting:
    name: str
    kind: Kind
    default: Value | None
    """Hadoop 3's, Spark 3.5's, or that of Hive 4 on Tez. None means unset."""
    low: float = -math.inf
    high: float = math.inf
    old_names: tuple[str, ...] = ()
    risk: Risk = Risk.NEVER
    choices: tuple[str, ...] = ()
    applies: str = "next job"


CATALOGUE: dict[str, Setting] = {}
DEFAULTS: dict[str, Any] = {}
NEW_NAMES: dict[str, str] = {}


def add(name: str, kind: Kind, default: Value | None, *limits: float, old: str = "", **more: Any) -> str:
    """Puts a setting in the catalogue. `limits` are its lowest and highest values, and `old` its former names."""
    low, high = limits or (-math.inf, math.inf)
    CATALOGUE[name] = Setting(name, kind, default, low, high, tuple(old.split()), **more)
    DEFAULTS[name] = default
    NEW_NAMES.update(dict.fromkeys(old.split(), name))
    return name


_CODEC = "org.apache.hadoop.io.compress."
ZLIB, SNAPPY = _CODEC + "DefaultCodec", _CODEC + "SnappyCodec"
_CODECS = (
    ZLIB,
    SNAPPY,
    *(_CODEC + f"{name}Codec" for name in ("Deflate", "Gzip", "BZip2", "Lz4", "ZStandard")),
    "com.hadoop.compression.lzo.LzoCodec",
)

# fmt: off
REDUCES = add("mapreduce.job.reduces", Kind.INTEGER, 1, 0, 100_000, old="mapred.reduce.tasks", risk=Risk.ALWAYS)
MAPS_HINT = add("mapreduce.job.maps", Kind.INTEGER, 2, 0, _INT_MAX, old="mapred.map.tasks", risk=Risk.PARTITIONING)
QUEUE = add("mapreduce.job.queuename", Kind.TEXT, "default", old="mapred.job.queue.name")
MAP_MB = add("mapreduce.map.memory.mb", Kind.INTEGER, -1, -1, _INT_MAX, old="mapred.job.map.memory.mb")
REDUCE_MB = add("mapreduce.reduce.memory.mb", Kind.INTEGER, -1, -1, _INT_MAX, old="mapred.job.reduce.memory.mb")
MAP_HEAP = add("mapreduce.map.java.opts", Kind.HEAP, None, 1, _INT_MAX, old="mapred.map.child.java.opts")
REDUCE_HEAP = add("mapreduce.reduce.java.opts", Kind.HEAP, None, 1, _INT_MAX, old="mapred.reduce.child.java.opts")
CHILD_HEAP = add("mapred.child.java.opts", Kind.HEAP, None, 1, _INT_MAX)
HEAP_RATIO = add("mapreduce.job.heap.memory-mb.ratio", Kind.NUMBER, 0.8, 0.01, 1)
MAP_VCORES = add("mapreduce.map.cpu.vcores", Kind.INTEGER, 1, 1, _INT_MAX)
REDUCE_VCORES = add("mapreduce.reduce.cpu.vcores", Kind.INTEGER, 1, 1, _INT_MAX)
MR_AM_MB = add("yarn.app.mapreduce.am.resource.mb", Kind.INTEGER, 1536, 1, _INT_MAX)
AM_HEARTBEAT_MS = add("yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms", Kind.INTEGER, 1000, 10, 600_000)
RAMP_UP = add("yarn.app.mapreduce.am.job.reduce.rampup.limit", Kind.NUMBER, 0.5, 0, 1)
MAP_LIMIT = add("mapreduce.job.running.map.limit", Kind.INTEGER, 0, -1, _INT_MAX)
REDUCE_LIMIT = add("mapreduce.job.running.reduce.limit", Kind.INTEGER, 0, -1, _INT_MAX)
SLOW_START = add("mapreduce.job.reduce.slowstart.completedmaps", Kind.NUMBER, 0.05, 0, 1,
                 old="mapred.reduce.slowstart.completed.maps")
MAP_SPECULATION = add("mapreduce.map.speculative", Kind.FLAG, True,
                      old="mapred.map.tasks.speculative.execution", risk=Risk.TURNED_ON)
REDUCE_SPECULATION = add("mapreduce.reduce.speculative", Kind.FLAG, True,
                         old="mapred.reduce.tasks.speculative.execution", risk=Risk.TURNED_ON)
SPLIT_MIN = add("mapreduce.input.fileinputformat.split.minsize", Kind.INTEGER, 0, 0, _LONG_MAX,
                old="mapred.min.split.size", risk=Risk.PARTITIONING)
SPLIT_MAX = add("mapreduce.input.fileinputformat.split.maxsize", Kind.INTEGER, _LONG_MAX, 1, _LONG_MAX,
                old="mapred.max.split.size", risk=Risk.PARTITIONING)
SORT_MB = add("mapreduce.task.io.sort.mb", Kind.INTEGER, 100, 1, _INT_MAX, old="io.sort.mb")
SORT_FACTOR = add("mapreduce.task.io.sort.factor", Kind.INTEGER, 10, 2, _INT_MAX, old="io.sort.factor")
SPILL_PERCENT = add("mapreduce.map.sort.spill.percent", Kind.NUMBER, 0.8, 0.01, 1, old="io.sort.spill.percent")
COMBINE_SPILLS = add("mapreduce.map.combine.minspills", Kind.INTEGER, 3, 0, _INT_MAX,
                     old="min.num.spills.for.combine")
COMPRESS = add("mapreduce.map.output.compress", Kind.FLAG, False, old="mapred.compress.map.output")
CODEC = add("mapreduce.map.output.compress.codec", Kind.TEXT, ZLIB,
            old="mapred.map.output.compression.codec", choices=_CODECS)
PARALLEL_COPIES = add("mapreduce.reduce.shuffle.parallelcopies", Kind.INTEGER, 5, 1, _INT_MAX,
               old="mapred.reduce.parallel.copies")
SHUFFLE_INPUT_BUFFER = add("mapreduce.reduce.shuffle.input.buffer.percent", Kind.NUMBER, 0.7, 0.01, 1,
                    old="mapred.job.shuffle.input.buffer.percent")
SHUFFLE_MERGE_PERCENT = add("mapreduce.reduce.shuffle.merge.percent", Kind.NUMBER, 0.66, 0.01, 1,
                  old="mapred.job.shuffle.merge.percent")
SHUFFLE_MEMORY_LIMIT = add("mapreduce.reduce.shuffle.memory.limit.percent", Kind.NUMBER, 0.25, 0, 1)
REDUCE_INPUT_BUFFER = add("mapreduce.reduce.input.buffer.percent", Kind.NUMBER, 0.0, 0, 1,
                 old="mapred.job.reduce.input.buffer.percent")
BLOCK_BYTES = add("dfs.blocksize", Kind.BYTES, 128 * MB, MB, _LONG_MAX, old="dfs.block.size", applies="data rewrite")
REPLICATION = add("dfs.replication", Kind.INTEGER, 3, 1, 512, risk=Risk.ALWAYS)

SPARK_QUEUE = add("spark.yarn.queue", Kind.TEXT, "default")
DEPLOY_MODE = add("spark.submit.deployMode", Kind.TEXT, "client", choices=("client", "cluster"))
EXECUTORS = add("spark.executor.instances", Kind.INTEGER, 2, 1, 100_000)
EXECUTOR_CORES = add("spark.executor.cores", Kind.INTEGER, 1, 1, 1024)
TASK_CPUS = add("spark.task.cpus", Kind.INTEGER, 1, 1, 1024)
EXECUTOR_MB = add("spark.executor.memory", Kind.SPARK_MB, 1024, 1, _INT_MAX)
EXECUTOR_OVERHEAD_MB = add("spark.executor.memoryOverhead", Kind.SPARK_MB, None, 0, _INT_MAX,
                           old="spark.yarn.executor.memoryOverhead")
OVERHEAD_FACTOR = add("spark.executor.memoryOverheadFactor", Kind.NUMBER, 0.1, 0.001, 100,
                      old="spark.yarn.executor.memoryOverheadFactor")
MIN_OVERHEAD_MB = add("spark.executor.minMemoryOverhead", Kind.SPARK_MB, 384, 1, _INT_MAX)
PYTHON_MB = add("spark.executor.pyspark.memory", Kind.SPARK_MB, None, 0, _INT_MAX)
OFF_HEAP = add("spark.memory.offHeap.enabled", Kind.FLAG, False)
OFF_HEAP_BYTES = add("spark.memory.offHeap.size", Kind.SPARK_BYTES, 0, 0, _LONG_MAX)
DRIVER_MB = add("spark.driver.memory", Kind.SPARK_MB, 1024, 1, _INT_MAX)
DRIVER_OVERHEAD_MB = add("spark.driver.memoryOverhead", Kind.SPARK_MB, None, 0, _INT_MAX,
                         old="spark.yarn.driver.memoryOverhead")
DRIVER_OVERHEAD_FACTOR = add("spark.driver.memoryOverheadFactor", Kind.NUMBER, 0.1, 0.001, 100)
SPARK_AM_MB = add("spark.yarn.am.memory", Kind.SPARK_MB, 512, 1, _INT_MAX)
MEMORY_FRACTION = add("spark.memory.fraction", Kind.NUMBER, 0.6, 0.01, 1)
STORAGE_FRACTION = add("spark.memory.storageFraction", Kind.NUMBER, 0.5, 0, 0.99)
PARALLELISM = add("spark.default.parallelism", Kind.INTEGER, None, 1, 1_000_000, risk=Risk.PARTITIONING)
SHUFFLE_PARTITIONS = add("spark.sql.shuffle.partitions", Kind.INTEGER, 200, 1, 1_000_000, risk=Risk.PARTITIONING)
ADAPTIVE = add("spark.sql.adaptive.enabled", Kind.FLAG, True, risk=Risk.PARTITIONING)
COALESCE = add("spark.sql.adaptive.coalescePartitions.enabled", Kind.FLAG, True, risk=Risk.PARTITIONING)
PARALLELISM_FIRST = add("spark.sql.adaptive.coalescePartitions.parallelismFirst", Kind.FLAG, True,
                        risk=Risk.PARTITIONING)
ADVISORY_BYTES = add("spark.sql.adaptive.advisoryPartitionSizeInBytes", Kind.SPARK_BYTES, 64 * MB, 1, _LONG_MAX,
                     risk=Risk.PARTITIONING)
PARTITION_BYTES = add("spark.sql.files.maxPartitionBytes", Kind.SPARK_BYTES, 128 * MB, 1, _LONG_MAX,
                      risk=Risk.PARTITIONING)
OPEN_COST_BYTES = add("spark.sql.files.openCostInBytes", Kind.SPARK_BYTES, 4 * MB, 0, _LONG_MAX,
                      risk=Risk.PARTITIONING)
BROADCAST_BYTES = add("spark.sql.autoBroadcastJoinThreshold", Kind.SPARK_BYTES, 10 * MB, -1, _LONG_MAX,
                      risk=Risk.PARTITIONING)
LOCALITY_WAIT = add("spark.locality.wait", Kind.DURATION, 3.0, 0, 1e6)
SCHEDULING = add("spark.scheduler.mode", Kind.TEXT, "FIFO", choices=("FIFO", "FAIR"))
SHUFFLE_TRACKING = add("spark.dynamicAllocation.shuffleTracking.enabled", Kind.FLAG, False)  # On from Spark 3.4.
SHUFFLE_COMPRESS = add("spark.shuffle.compress", Kind.FLAG, True)
DYNAMIC = add("spark.dynamicAllocation.enabled", Kind.FLAG, False)
MIN_EXECUTORS = add("spark.dynamicAllocation.minExecutors", Kind.INTEGER, 0, 0, _INT_MAX)
INITIAL_EXECUTORS = add("spark.dynamicAllocation.initialExecutors", Kind.INTEGER, None, 0, _INT_MAX)
MAX_EXECUTORS = add("spark.dynamicAllocation.maxExecutors", Kind.INTEGER, _INT_MAX, 1, _INT_MAX)
SHUFFLE_SERVICE = add("spark.shuffle.service.enabled", Kind.FLAG, False)
ALLOCATION_RATIO = add("spark.dynamicAllocation.executorAllocationRatio", Kind.NUMBER, 1.0, 0.001, 1)
BACKLOG_SECONDS = add("spark.dynamicAllocation.schedulerBacklogTimeout", Kind.SECONDS, 1.0, 0.001, 1e9)
IDLE_SECONDS = add("spark.dynamicAllocation.executorIdleTimeout", Kind.SECONDS, 60.0, 0, 1e9)
INITIAL_PARTITIONS = add("spark.sql.adaptive.coalescePartitions.initialPartitionNum", Kind.INTEGER, None, 1, 1_000_000,
                         risk=Risk.PARTITIONING)
ADAPTIVE_BROADCAST_BYTES = add("spark.sql.adaptive.autoBroadcastJoinThreshold", Kind.SPARK_BYTES, None, -1, _LONG_MAX,
                               risk=Risk.PARTITIONING)
SKEW_JOIN = add("spark.sql.adaptive.skewJoin.enabled", Kind.FLAG, True, risk=Risk.PARTITIONING)
SKEW_BYTES = add("spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", Kind.SPARK_BYTES, 256 * MB, 0,
                 _LONG_MAX, risk=Risk.PARTITIONING)
FORCE_SKEW_JOIN = add("spark.sql.adaptive.forceOptimizeSkewedJoin", Kind.FLAG, False, risk=Risk.PARTITIONING)
SPARK_CODEC = add("spark.io.compression.codec", Kind.TEXT, "lz4", choices=("lz4", "lzf", "snappy", "zstd"))
SHUFFLE_BUFFER_KB = add("spark.shuffle.file.buffer", Kind.SPARK_KB, 32, 1, _INT_MAX // 1024)
IN_FLIGHT_MB = add("spark.reducer.maxSizeInFlight", Kind.SPARK_MB, 48, 1, _INT_MAX)
COLLECTOR = add("spark.executor.extraJavaOptions", Kind.COLLECTOR, None)
PARQUET_BATCH = add("spark.sql.parquet.columnarReaderBatchSize", Kind.INTEGER, 4096, 1, _INT_MAX)
ORC_BATCH = add("spark.sql.orc.columnarReaderBatchSize", Kind.INTEGER, 4096, 1, _INT_MAX)
ARROW_BATCH = add("spark.sql.execution.arrow.maxRecordsPerBatch", Kind.INTEGER, 10_000, -_INT_MAX, _INT_MAX,
                  risk=Risk.ALWAYS)
KRYO = "org.apache.spark.serializer.KryoSerializer"
SERIALIZER = add("spark.serializer", Kind.TEXT, "org.apache.spark.serializer.JavaSerializer", risk=Risk.ALWAYS)
DEFAULT_JAVA_OPTIONS = "spark.executor.defaultJavaOptions"
"""Spark puts these before COLLECTOR's. They are read for their collector, and never stored."""

TEZ_QUEUE = add("tez.queue.name", Kind.TEXT, "default")
TEZ_CONTAINER_MB = add("hive.tez.container.size", Kind.INTEGER, 1024, 1, _INT_MAX)
TEZ_VCORES = add("hive.tez.cpu.vcores", Kind.INTEGER, 1, 1, _INT_MAX)
TEZ_HEAP = add("hive.tez.java.opts", Kind.HEAP, None, 1, _INT_MAX)
TEZ_HEAP_FRACTION = add("tez.container.max.java.heap.fraction", Kind.NUMBER, 0.8, 0.01, 0.99)
TEZ_AM_MB = add("tez.am.resource.memory.mb", Kind.INTEGER, 1536, 1, _INT_MAX)
TEZ_HEARTBEAT_MS = add("tez.am.am-rm.heartbeat.interval-ms.max", Kind.INTEGER, 1000, 10, 600_000)
CONTAINER_REUSE = add("tez.am.container.reuse.enabled", Kind.FLAG, True)
CONTAINER_IDLE_MS = add("tez.am.container.idle.release-timeout-min.millis", Kind.INTEGER, 5000, -1, _LONG_MAX)
GROUP_MIN = add("tez.grouping.min-size", Kind.INTEGER, 50 * MB, 1, _LONG_MAX,
                old="tez.am.grouping.min-size", risk=Risk.PARTITIONING)
GROUP_MAX = add("tez.grouping.max-size", Kind.INTEGER, 1024 * MB, 1, _LONG_MAX,
                old="tez.am.grouping.max-size", risk=Risk.PARTITIONING)
SPLIT_WAVES = add("tez.grouping.split-waves", Kind.NUMBER, 1.7, 0.01, 1000,
                  old="tez.am.grouping.split-waves", risk=Risk.PARTITIONING)
SPLIT_COUNT = add("tez.grouping.split-count", Kind.INTEGER, 0, 0, _INT_MAX, risk=Risk.PARTITIONING)
REDUCER_BYTES = add("hive.exec.reducers.bytes.per.reducer", Kind.INTEGER, 256_000_000, 1, _LONG_MAX,
                    risk=Risk.PARTITIONING)
MAX_REDUCERS = add("hive.exec.reducers.max", Kind.INTEGER, 1009, 1, _INT_MAX, risk=Risk.PARTITIONING)
AUTO_REDUCERS = add("hive.tez.auto.reducer.parallelism", Kind.FLAG, False, risk=Risk.PARTITIONING)
MAX_PARTITION_FACTOR = add("hive.tez.max.partition.factor", Kind.NUMBER, 2.0, 0.01, 1000, risk=Risk.PARTITIONING)
MIN_PARTITION_FACTOR = add("hive.tez.min.partition.factor", Kind.NUMBER, 0.25, 0, 1000, risk=Risk.PARTITIONING)
MAP_JOIN = add("hive.auto.convert.join", Kind.FLAG, True, risk=Risk.PARTITIONING)
MAP_JOIN_BYTES = add("hive.auto.convert.join.noconditionaltask.size", Kind.INTEGER, 10_000_000, -1, _LONG_MAX,
                     risk=Risk.PARTITIONING)
MIN_SRC_FRACTION = add("tez.shuffle-vertex-manager.min-src-fraction", Kind.NUMBER, 0.25, 0, 1)
MAX_SRC_FRACTION = add("tez.shuffle-vertex-manager.max-src-fraction", Kind.NUMBER, 0.75, 0, 1)
TEZ_SORT_MB = add("tez.runtime.io.sort.mb", Kind.INTEGER, 100, 1, _INT_MAX)
FETCH_BUFFER = add("tez.runtime.shuffle.fetch.buffer.percent", Kind.NUMBER, 0.9, 0.01, 1)
TEZ_PARALLEL_COPIES = add("tez.runtime.shuffle.parallel.copies", Kind.INTEGER, 20, 1, _INT_MAX)
TEZ_COMPRESS = add("tez.runtime.compress", Kind.FLAG, False)
TEZ_CODEC = add("tez.runtime.compress.codec", Kind.TEXT, ZLIB, choices=_CODECS)
# fmt: on


def scoped(step: str, key: str) -> str:
    """The name of a setting for one step of a workflow."""
    return f"{step}:{key}" if step else key


def bare(key: str) -> str:
    return key.rpartition(":")[2]


def step_of(key: str) -> str:
    return key.rpartition(":")[0]


def for_step(changes: Settings, step: str) -> Settings:
    """Those for every step, and over them those for this step."""
    if ":" not in "".join(changes):  # A search asks this of every candidate, and most jobs have one step.
        return changes
    for_all = {key: value for key, value in changes.items() if not step_of(key)}
    return for_all | {bare(key): value for key, value in changes.items() if step_of(key) == step}


_ALSO_ALLOWED_BY = {
    SPLIT_MIN: SPLIT_MAX,
    SPLIT_MAX: SPLIT_MIN,
    GROUP_MIN: GROUP_MAX,
    GROUP_MAX: GROUP_MIN,
    MIN_EXECUTORS: MAX_EXECUTORS,
    INITIAL_EXECUTORS: MAX_EXECUTORS,
    INITIAL_PARTITIONS: SHUFFLE_PARTITIONS,
}


def permitting(key: str) -> set[str]:
    """The names under which an owner can allow this setting. Some are one decision with another."""
    names = (bare(key), _ALSO_ALLOWED_BY.get(bare(key), bare(key)))
    return {scoped(step, name) for step in ("", step_of(key)) for name in names}


def present_name(key: str) -> str:
    return scoped(step_of(key), lookup(key).name)


def lookup(key: str) -> Setting:
    """The setting that a user means by this name, old or new, and for any step."""
    key = bare(key)
    if setting := CATALOGUE.get(NEW_NAMES.get(key, key)):
        return setting
    raise InputError(f"{key} is not a setting that Troika knows.{suggestion(key, [*CATALOGUE, *NEW_NAMES])}")


def checked(given: Mapping[str, object]) -> Settings:
    """Parses what a user typed, refusing unknown names and values that cannot be right."""
    settings = {}
    for key, raw in given.items():
        setting = lookup(key)
        try:
            value = parse(setting.kind, str(raw).removesuffix(".0") if isinstance(raw, float) else str(raw))
        except ValueError:
            # Java options may hold secrets, so they are not echoed.
            shown = "" if setting.kind in (Kind.HEAP, Kind.COLLECTOR) else f", not {raw!r}"
            raise InputError(f"{key} must be {setting.kind.value}{shown}.") from None
        if isinstance(value, str):
            if setting.choices and value not in setting.choices:
                hint = suggestion(value, setting.choices) or f" Choose from {', '.join(setting.choices)}."
                raise InputError(f"{key} cannot be {value}.{hint}")
        elif value == 0 and (setting.low > 0 or setting.name in (MAP_MB, REDUCE_MB)):
            raise InputError(f"{key} must be above zero, not {raw}.")
        elif not setting.low <= value <= setting.high:
            raise InputError(f"{key} must be from {setting.low} to {setting.high}, not {raw}.")
        settings[present_name(key)] = value
    return settings


def bounded(key: str, low: object, high: object) -> tuple[str, tuple[float, float]]:
    """Parses the range that an owner keeps a setting within."""
    name = present_name(key)
    ends = checked({key: low})[name], checked({key: high})[name]
    if isinstance(ends[0], str | bool) or ends[0] > ends[1]:
        raise InputError(f"{key} needs a low number and then a high one. To keep it as it is, pin it.")
    return name, ends


def catalogued(properties: Mapping[str, str]) -> Settings:
    """The usable catalogued settings among a job's properties. Of Java options only the heap or collector is kept."""
    settings = {}
    for key, text in properties.items():
        if setting := CATALOGUE.get(NEW_NAMES.get(key, key)):
            with contextlib.suppress(ValueError):
                value = parse(setting.kind, text)
                if isinstance(value, str) or setting.low <= value <= setting.high:
                    settings[setting.name] = value
    return settings


def spelt(settings: Settings) -> dict[str, str]:
    """Each value as Hadoop or Spark takes it."""
    return {
        name: value if isinstance(value, str) else spell(lookup(name).kind, value) for name, value in settings.items()
    }
