"""Makes the record of one Tez task attempt from its events."""

import re
import sys
from typing import Any

from troika_agent.fs.schemes import store_bytes_read
from troika_agent.history import diagnostics
from troika_agent.history.failures import read_failure
from troika_agent.history.tez.events import Event
from troika_sim.run import Failure, FailureCause, Task, Trouble
from troika_sim.values import MB

_GROUPS = {
    "org.apache.tez.common.counters.TaskCounter",
    "org.apache.tez.common.counters.FileSystemCounter",
    "HIVE",
    "org.apache.hadoop.hive.ql.exec.tez.HiveInputCounters",
}
"""Other groups repeat these names for each edge, or are the job's own."""
ROWS_READ = re.compile(r"RECORDS_IN(?:_.*)?")
_ROWS_WRITTEN = re.compile(r"RECORDS_OUT_\d+(?:_.*)?")
_BYTES_READ = re.compile(r"(?!FILE_)[A-Z0-9]+_BYTES_READ")
_BYTES_WRITTEN = re.compile(r"(?!FILE_)[A-Z0-9]+_BYTES_WRITTEN")
_TROUBLES: dict[str, Trouble] = {"EXTERNAL_PREEMPTION": "preemption", "NODE_FAILED": "lost node"}
"""By TaskAttemptTerminationCause, as is the next."""
_CAUSES: dict[str, FailureCause] = {"INPUT_READ_ERROR": "fetch", "OUTPUT_LOST": "fetch"}


def counters_of(facts: dict[str, Any]) -> dict[str, int]:
    groups = (facts.get("counters") or {}).get("counterGroups", ())
    return {
        counter["counterName"]: max(0, int(counter["counterValue"]))
        for group in groups
        if group["counterGroupName"] in _GROUPS
        for counter in group.get("counters", ())
    }


def total(counters: dict[str, int], names: re.Pattern[str]) -> int:
    return sum(value for name, value in counters.items() if names.fullmatch(name))


def container_number(container_id: str) -> str:
    return container_id.rpartition("_")[2].lstrip("0")


def troubles(facts: dict[str, Any]) -> set[Trouble]:
    found = diagnostics.troubles(facts.get("diagnostics") or "")
    cause = facts.get("taskAttemptErrorEnum")
    return found | {_TROUBLES[cause]} if cause in _TROUBLES else found


def _failure(facts: dict[str, Any]) -> Failure | None:
    cause = _CAUSES.get(facts.get("taskAttemptErrorEnum", ""), "error") if facts["status"] == "FAILED" else None
    return read_failure(facts.get("diagnostics") or "", troubles(facts), cause)


def task(started: Event, finished: Event, origin_ms: int) -> Task:
    counters = counters_of(finished.facts)
    *_, vertex, index, _ = finished.subject.split("_")
    succeeded = finished.facts["status"] == "SUCCEEDED"
    heap, physical = counters.get("COMMITTED_HEAP_BYTES", 0), counters.get("PHYSICAL_MEMORY_BYTES", 0)
    is_shuffling = "OUTPUT_BYTES" in counters
    return Task(
        stage=int(vertex),
        index=int(index),
        host=sys.intern(started.facts["nodeId"].rpartition(":")[0]),
        start=max(0, started.time_ms - origin_ms) / 1000,
        end=max(0, max(started.time_ms, finished.time_ms) - origin_ms) / 1000,
        succeeded=succeeded,
        failure=None if succeeded else _failure(finished.facts),
        executor=container_number(started.facts["containerId"]),
        cpu_seconds=counters.get("CPU_MILLISECONDS", 0) / 1000,
        input_bytes=counters.get("INPUT_SPLIT_LENGTH_BYTES") or total(counters, _BYTES_READ),
        reads_store=2 * store_bytes_read(counters) > total(counters, _BYTES_READ),
        input_records=total(counters, ROWS_READ),
        emitted_bytes=counters.get("OUTPUT_BYTES", 0),
        shuffle_write_bytes=counters.get("OUTPUT_BYTES_PHYSICAL", 0),
        shuffle_write_records=counters.get("OUTPUT_RECORDS", 0) if is_shuffling else 0,
        shuffle_read_bytes=counters.get("SHUFFLE_BYTES", 0),
        shuffle_read_records=counters.get("REDUCE_INPUT_RECORDS", 0),
        groups=counters.get("REDUCE_INPUT_GROUPS", 0),
        output_bytes=total(counters, _BYTES_WRITTEN),
        output_records=total(counters, _ROWS_WRITTEN),
        spilled_records=counters.get("SPILLED_RECORDS", 0),
        spilled_bytes=counters.get("ADDITIONAL_SPILLS_BYTES_WRITTEN", 0),
        gc_seconds=counters.get("GC_TIME_MILLIS", 0) / 1000,
        committed_heap_mb=heap / MB,
        # Unless tez.task.resource.calculator.process-tree.class is set, this counter only repeats the heap.
        peak_memory_mb=physical / MB if physical > heap else 0.0,
    )
