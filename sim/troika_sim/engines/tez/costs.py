"""What Tez's own work costs a task, beside the query's operators."""

import math

import numpy as np

from troika_sim.engines.tez.containers import sorted_mb
from troika_sim.engines.tez.plan import Flow, is_shuffle_join
from troika_sim.stats.fitting import Floats, Prior
from troika_sim.values import MB

_NS = 1e-9

# CPU seconds. The medians were set with the recorded queries of docs/benchmarks.md in view.
# The spreads are judgements.
_MEDIANS_AND_SPREADS = (
    (1.1, 0.3),
    (0.6, 0.3),
    (1.0, 0.4),
    (0.4, 0.4),
    (0.08, 0.5),
    (0.0005, 0.5),
    (40 * _NS, 0.4),
    (400 * _NS, 0.5),
    (400 * _NS, 0.5),
    (2000 * _NS, 0.5),
    (0.002, 0.6),
    (500 * _NS, 0.6),
)
PRIORS = tuple(Prior(median, spread, follows_machine=True) for median, spread in _MEDIANS_AND_SPREADS)
COLD, COLD_SCAN, SCAN_WARM_UP, REDUCER_WARM_UP, TASK, BUFFER_MB = range(6)
"""A container's first task; more where that loads an input format; compiling a vertex's hot code, for each kind; any
task; and allocating the sort buffer."""
COMPARISON, RESPILLED_RECORD, MERGED_RECORD, JOINED_RECORD, SEGMENT, HASHED_RECORD = range(6, len(PRIORS))
"""Sorting; writing a record once more to merge it; reading it from a merge; joining it there, which is not vectorised;
fetching from one producer; and loading a broadcast row."""
_HOT_RECORDS = 100_000
"""After about so many, the JVM has compiled a vertex's code. As in the recorded queries."""
JVM_START_SECONDS = 1.0
"""Where no run started a container."""
JVM_SIDE_THREADS = 0.6
"""How busy a starting JVM keeps other cores, with its compiler. As recorded starts slowed in company."""


def spills(flow: Flow) -> Floats:
    """How often each task fills its sort buffer."""
    held_mb = flow.shares * sorted_mb(flow.output_bytes, flow.output_records) / max(1, len(flow.outputs))
    return np.maximum(1, np.ceil(held_mb / max(1.0, flow.buffers.sort_mb))) * flow.sorts


def quantities(flow: Flow, nodes: int) -> Floats:
    """A row for each task, but for what a container pays only once."""
    rows = np.zeros((len(flow.shares), len(PRIORS)))
    rows[:, TASK], rows[:, SEGMENT] = 1, flow.producers
    if flow.sorts:
        records, filled = flow.shares * flow.output_records, spills(flow)
        rows[:, BUFFER_MB] = flow.buffers.sort_mb
        rows[:, COMPARISON] = records * np.log2(np.maximum(2, records))
        rows[:, RESPILLED_RECORD] = records * (filled > 1)
    merged = rows[:, MERGED_RECORD] = flow.shares * flow.merged_records
    rows[:, JOINED_RECORD] = merged * is_shuffle_join(flow.inputs)
    # A producer on the same node is read straight from its disk, and needs no buffer.
    remote_mb = flow.shares * flow.fetched_bytes * (1 - 1 / nodes) / MB
    rows[:, RESPILLED_RECORD] += merged * (1 - 1 / nodes) * (remote_mb > flow.buffers.fetch_mb)
    return rows


def when_cold(flow: Flow) -> Floats:
    """For a container's first task."""
    row = np.zeros(len(PRIORS))
    row[COLD], row[COLD_SCAN] = 1, flow.vertex.scan is not None
    return row


def once_a_container(flow: Flow) -> Floats:
    """For its first task of this vertex. Hive keeps a map join's hash table for the later ones."""
    row, records_a_task = np.zeros(len(PRIORS)), flow.vertex.records * flow.growth / len(flow.shares)
    row[SCAN_WARM_UP if flow.vertex.scan else REDUCER_WARM_UP] = -math.expm1(-records_a_task / _HOT_RECORDS)
    row[HASHED_RECORD] = flow.broadcast_records
    return row
