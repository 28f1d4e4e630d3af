"""A DAG's vertices as the model keeps them, and how much data passes through each under some settings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from troika_sim import settings as s
from troika_sim.engines.task_limit import refuse_too_many
from troika_sim.engines.tez import counts
from troika_sim.engines.tez.containers import Buffers, buffers, hash_table_mb
from troika_sim.engines.tez.counts import Scan
from troika_sim.engines.tez.details import Edge
from troika_sim.engines.tez.estimates import AggregateOfJoin, estimated_row_bytes
from troika_sim.settings import Settings
from troika_sim.stats.fitting import Floats
from troika_sim.values import MB

_REDUCER_SETTINGS = (
    s.REDUCES,
    s.REDUCER_BYTES,
    s.MAX_REDUCERS,
    s.AUTO_REDUCERS,
    s.MAX_PARTITION_FACTOR,
    s.MIN_PARTITION_FACTOR,
)


def is_shuffle_join(inputs: Sequence[Edge]) -> bool:
    shuffled = [edge for edge in inputs if not edge.is_broadcast]
    return len(shuffled) > 1 and all(edge.is_sorted and not edge.is_of_union for edge in shuffled)


@dataclass(frozen=True, kw_only=True)
class Output:
    """What a vertex hands to others."""

    size_bytes: float = 0.0
    records: float = 0.0
    packed_share: float = 1.0
    """Bytes on disk and on the wire, for each of its own."""
    keys: float = 0.0
    """Where each task aggregates, how many keys there could be."""
    rows: float = 0.0
    """How many rows, each of a key drawn at random, would have left its tasks so many groups."""

    def growth(self, tasks: int, scale: float) -> float:
        """More tasks each meet the same keys, and so put out more in all."""
        if not self.keys:
            return scale
        return -tasks * self.keys * math.expm1(-self.rows * scale / tasks / self.keys) / self.records

    @property
    def estimate_bytes(self) -> float:
        """A guess at what Hive's optimizer takes it to be."""
        return self.records * estimated_row_bytes(self.size_bytes / self.records) if self.records else 0.0

    @property
    def table_bytes(self) -> float:
        """As a hash table, which is what Hive holds against a map join's threshold."""
        return hash_table_mb(self.size_bytes, self.records) * MB


@dataclass(frozen=True, kw_only=True)
class VertexModel:
    label: str
    has_run: bool = False
    scan: Scan | None = None
    """None for a reducer."""
    scan_correction: float = 1.0
    """Its run's tasks over those that the rules give."""
    estimate_bytes: float = 0.0
    """The optimizer's, of a reducer's input. Zero where Hive fixes its count."""
    aggregate_of_join: AggregateOfJoin | None = None
    shares: Floats = field(default_factory=lambda: np.ones(1))
    """Of its data, for each task of its run."""
    records: float = 0.0
    """That it read, broadcasts aside."""
    output: Output = Output()
    written_bytes: float = 0.0
    operator_seconds: float = 0.0
    """The CPU that its operators take, beside all that Tez does for them."""
    pace: float = 1.0
    """Below one where its tasks took less than Tez's own work usually does."""
    wait_ratio: float = 0.0
    side_share: float = 0.0
    link_share: float = 0.0
    """Of what it scans, the share that is charged to links. Zero unless that is in an object store."""

    def estimate_growth(self, before: Settings, after: Settings, scale: float) -> float:
        if aggregate := self.aggregate_of_join:
            return aggregate.copies(after, scale) / aggregate.copies(before, 1.0)
        return scale


@dataclass(frozen=True, kw_only=True)
class Flow:
    """One vertex under some settings."""

    number: int
    vertex: VertexModel
    inputs: list[Edge]
    outputs: list[Edge]
    shares: Floats
    growth: float
    """Of what it reads, over its run's."""
    output_growth: float
    fetched_bytes: float
    """Over all its tasks, as is the next."""
    merged_records: float
    producers: int
    """The tasks that each of its own fetches from."""
    broadcast_bytes: float
    """That each container loads, as is the next."""
    broadcast_records: float
    buffers: Buffers

    @property
    def hash_mb(self) -> float:
        return hash_table_mb(self.broadcast_bytes, self.broadcast_records)

    @property
    def sorts(self) -> bool:
        return any(edge.is_sorted for edge in self.outputs)

    @property
    def output_bytes(self) -> float:
        return self.vertex.output.size_bytes * self.output_growth

    @property
    def output_records(self) -> float:
        return self.vertex.output.records * self.output_growth


def _even(tasks: float) -> Floats:
    """A fraction of a task is a last one with so much less."""
    return np.minimum(1, tasks - np.arange(math.ceil(tasks - 1e-9))) / tasks


def _with_skew(measured: Floats, count: int) -> Floats:
    """What the busiest reducer had beyond the others is one key, which no count divides."""
    heavy = float(measured.max() - np.median(np.sort(measured)[:-1])) if len(measured) > 1 else 0.0
    shares = np.full(count, (1 - heavy) / count)
    shares[0] += heavy
    return shares


@dataclass(frozen=True, kw_only=True)
class Plan:
    vertices: dict[int, VertexModel]
    edges: tuple[Edge, ...]
    settings: Settings
    """Of the run that it was read from, as are the next two."""
    slots: int = 1
    scale: float = 1.0
    """Its input over the first run's."""

    def inputs(self, number: int) -> list[Edge]:
        return [edge for edge in self.edges if edge.consumer == number]

    def outputs(self, number: int) -> list[Edge]:
        return [edge for edge in self.edges if edge.producer == number]

    @cached_property
    def order(self) -> list[int]:
        """As Tez gives out containers: by distance from the scans, and then by number."""
        sorter = TopologicalSorter(
            {number: [edge.producer for edge in self.inputs(number)] for number in self.vertices}
        )
        sorter.prepare()
        order: list[int] = []
        while level := sorted(sorter.get_ready()):
            order += level
            sorter.done(*level)
        return order

    @property
    def has_unknown_estimate(self) -> bool:
        """One reducer shows only that the optimizer's estimate was below the bytes for one."""
        return any(0 < vertex.estimate_bytes < self.settings[s.REDUCER_BYTES] for vertex in self.vertices.values())

    def task_counts(self, settings: Settings, slots: int, scale: float) -> tuple[float, float]:
        """Of maps, and of the reducers that Hive plans, by the rules alone."""
        vertices = self.vertices.values()
        maps = sum(vertex.scan.tasks(settings, slots, scale) for vertex in vertices if vertex.scan)
        estimates = (self._estimate_bytes(vertex, settings, scale) for vertex in vertices if vertex.estimate_bytes)
        return maps, sum(counts.planned_reducers(settings, estimate) for estimate in estimates)

    def _estimate_bytes(self, vertex: VertexModel, settings: Settings, scale: float) -> float:
        return vertex.estimate_bytes * vertex.estimate_growth(self.settings, settings, scale)

    def _shares(self, vertex: VertexModel, settings: Settings, slots: int, scale: float, real_bytes: float) -> Floats:
        measured = len(vertex.shares)
        if vertex.scan:
            tasks = vertex.scan.tasks(settings, slots, scale)
            if vertex.has_run and scale == 1 and tasks == vertex.scan.tasks(self.settings, self.slots, 1.0):
                return vertex.shares
            refuse_too_many(tasks := max(1.0, tasks * vertex.scan_correction))
            return _even(tasks)
        is_as_run = scale == 1 and all(settings[key] == self.settings[key] for key in _REDUCER_SETTINGS)
        if (is_as_run and vertex.has_run) or not vertex.estimate_bytes:
            return vertex.shares
        refuse_too_many(count := counts.reducers(settings, self._estimate_bytes(vertex, settings, scale), real_bytes))
        return vertex.shares if count == measured else _with_skew(vertex.shares, count)

    def flows(self, settings: Settings, slots: int, scale: float) -> Iterator[Flow]:
        """Each after its producers. `scale` is of this plan's own input."""
        found: dict[int, Flow] = {}
        for number in self.order:
            vertex, inputs, outputs = self.vertices[number], self.inputs(number), self.outputs(number)
            shuffled = [found[edge.producer] for edge in inputs if not edge.is_broadcast]
            broadcast = [found[edge.producer] for edge in inputs if edge.is_broadcast]
            # A producer's counters do not say which of its consumers got what.
            fetched_bytes = sum(flow.output_bytes / len(flow.outputs) for flow in shuffled)
            records = [(flow.output_records / len(flow.outputs), flow) for flow in shuffled]
            before = sum(flow.vertex.output.records / len(flow.outputs) for flow in shuffled)
            growth = sum(count for count, _ in records) / before if before and not vertex.scan else scale
            shares = self._shares(vertex, settings, slots, scale, fetched_bytes)
            broadcast_bytes = sum(flow.output_bytes / len(flow.outputs) for flow in broadcast)
            broadcast_records = sum(flow.output_records / len(flow.outputs) for flow in broadcast)
            is_final_aggregate = any(flow.vertex.output.keys for flow in shuffled)
            found[number] = Flow(
                number=number,
                vertex=vertex,
                inputs=inputs,
                outputs=outputs,
                shares=shares,
                growth=growth,
                output_growth=vertex.output.growth(len(shares), 1.0 if is_final_aggregate else growth),
                fetched_bytes=fetched_bytes,
                merged_records=sum(count for count, flow in records if flow.sorts),
                producers=sum(len(flow.shares) for flow in shuffled),
                broadcast_bytes=broadcast_bytes,
                broadcast_records=broadcast_records,
                buffers=buffers(settings, inputs, outputs, hash_table_mb(broadcast_bytes, broadcast_records)),
            )
            yield found[number]
