"""Turns a MapReduce attempt's counters into a task, for files and for the JobHistory server alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from troika_agent.fs.schemes import store_bytes_read
from troika_agent.history import diagnostics
from troika_agent.history.failures import read_failure
from troika_sim.engines.mapreduce.details import MAP, REDUCE
from troika_sim.run import Failure, Status, Task
from troika_sim.values import MB

_NORMAL_GRANT_SECONDS = 3.0
"""A heartbeat each for the ApplicationMaster to ask, a node to be chosen, and the grant to be collected."""
_FILE_SYSTEM_GROUP = "FileSystemCounter"
_HADOOP_GROUPS = ("TaskCounter", "Task$Counter", "FormatCounter", "Format$Counter", _FILE_SYSTEM_GROUP)


def is_hadoops(group: str) -> bool:
    """A job's own counters may reuse Hadoop's names."""
    return group.startswith("org.apache.hadoop.") and group.endswith(_HADOOP_GROUPS)


def application_id(job_id: str) -> str:
    return "application_" + job_id.removeprefix("job_")


def since(started_ms: int, time_ms: int | None) -> float | None:
    return None if time_ms is None else (time_ms - started_ms) / 1000


def worker_wait_seconds(tasks: Sequence[Task], ready: float) -> float:
    return max(0.0, min((task.start for task in tasks), default=0.0) - ready - _NORMAL_GRANT_SECONDS)


def error(status: Status, texts: Sequence[str]) -> str:
    """`texts` are the diagnostics of a job's failed attempts, and then the job's."""
    names = map(diagnostics.exception_name, reversed(texts))
    return next(filter(None, names), "") if status == "failed" else ""


def failure(text: str, has_failed: bool) -> Failure | None:
    """Of an attempt that did not succeed. One that was killed has none, unless its diagnostics show a trouble."""
    return read_failure(text, diagnostics.troubles(text), "error" if has_failed else None)


def task(attempt_id: str, counters: Mapping[str, int], **placement: Any) -> Task:
    kind, index = attempt_id.split("_")[3:5]
    is_map = kind == "m"

    def count(name: str) -> int:
        return counters.get(name, 0)

    def moved(direction: str) -> int:
        """By the format's own counter, or else by every file system but the local one."""
        ending = f"_BYTES_{direction}"
        remote = sum(value for name, value in counters.items() if name.endswith(ending) and name != "FILE" + ending)
        return count(f"BYTES_{direction}") or remote

    reads_store = is_map and 2 * store_bytes_read(counters) > moved("READ")
    return Task(
        stage=MAP if is_map else REDUCE,
        index=int(index),
        cpu_seconds=count("CPU_MILLISECONDS") / 1000,
        input_bytes=max(0, count("BYTES_READ") or moved("READ") - count("SPLIT_RAW_BYTES")) if is_map else 0,
        reads_store=reads_store,
        input_records=count("MAP_INPUT_RECORDS"),
        emitted_bytes=count("MAP_OUTPUT_BYTES"),
        emitted_records=count("MAP_OUTPUT_RECORDS"),
        combined_records=count("COMBINE_OUTPUT_RECORDS"),
        shuffle_write_bytes=count("MAP_OUTPUT_MATERIALIZED_BYTES"),
        shuffle_read_bytes=count("REDUCE_SHUFFLE_BYTES"),
        shuffle_read_records=count("REDUCE_INPUT_RECORDS"),
        groups=count("REDUCE_INPUT_GROUPS"),
        output_bytes=moved("WRITTEN"),
        # Only a job without reducers lacks the counter of shuffled bytes.
        output_records=count(
            "REDUCE_OUTPUT_RECORDS" if "MAP_OUTPUT_BYTES" in counters or not is_map else "MAP_OUTPUT_RECORDS"
        ),
        gc_seconds=count("GC_TIME_MILLIS") / 1000,
        committed_heap_mb=count("COMMITTED_HEAP_BYTES") / MB,
        spilled_records=count("SPILLED_RECORDS"),
        peak_memory_mb=max(
            count("PHYSICAL_MEMORY_BYTES"), count(f"{'MAP' if is_map else 'REDUCE'}_PHYSICAL_MEMORY_BYTES_MAX")
        )
        / MB,
        **placement,
    )
