"""Reads the model's plan from a run: each vertex's data, and what Hive must have known to give it its tasks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from troika_sim import settings as s
from troika_sim.engines.findings import by_stage
from troika_sim.engines.tez import counts
from troika_sim.engines.tez.counts import Scan
from troika_sim.engines.tez.details import Vertex, details, input_size
from troika_sim.engines.tez.estimates import AggregateOfJoin
from troika_sim.engines.tez.plan import Output, Plan, VertexModel
from troika_sim.run import Application, Task
from troika_sim.settings import Settings

_DENSITIES: list[float] = np.geomspace(1e-4, 1e9, 600).tolist()
_SLOT_STEP = 1.03
_MOST_SLOTS = 100_000

Tasks = dict[int, list[Task]]


def finished_tasks(application: Application) -> Tasks:
    """The successful attempt at each task, by vertex."""
    last = {(task.stage, task.index): task for task in application.tasks if task.succeeded}
    return by_stage(last[key] for key in sorted(last))


def shape_of(application: Application) -> tuple[object, ...]:
    """The same for two runs whose vertices do the same work."""
    found = details(application)
    labels = {vertex.number: vertex.label for vertex in found.vertices}
    edges = sorted((labels[edge.producer], labels[edge.consumer], edge.is_broadcast) for edge in found.edges)
    return *sorted(labels[number] for number in finished_tasks(application) if number in labels), *edges


def _scan(vertex: Vertex, tasks: list[Task]) -> Scan:
    size_bytes = max(1, sum(task.input_bytes for task in tasks))
    if not vertex.raw_splits:
        return Scan(size_bytes=size_bytes, files=max(len(tasks), math.ceil(size_bytes / counts.BLOCK_BYTES)))
    files = vertex.files or vertex.raw_splits
    return Scan(size_bytes=size_bytes, files=files, raw_splits=vertex.raw_splits if vertex.is_columnar else 0)


def _solve(falling: Callable[[float], float], wanted: float) -> float:
    return next((density for density in _DENSITIES if falling(density) <= wanted), _DENSITIES[-1])


def _output(application: Application, vertex: Vertex, tasks: Tasks) -> Output:
    own, edges = tasks[vertex.number], details(application).edges
    size_bytes, records = sum(task.emitted_bytes for task in own), sum(task.shuffle_write_records for task in own)
    packed_bytes = sum(task.shuffle_write_bytes for task in own)
    output = Output(size_bytes=size_bytes, records=records, packed_share=packed_bytes / size_bytes if size_bytes else 1)
    consumers = [edge.consumer for edge in edges if edge.producer == vertex.number and not edge.is_broadcast]
    if not (vertex.aggregates and records and len(consumers) == 1):
        return output
    if sum(edge.consumer == consumers[0] and not edge.is_broadcast for edge in edges) > 1:
        return output
    each, rows = records / len(own), sum(task.input_records + task.shuffle_read_records for task in own) / len(own)
    # A task's rows for each possible key. What it read is a bound, as it may have filtered first.
    density = _solve(lambda x: -math.expm1(-x) / x, each / max(rows, each))
    if len(own) > 1 and (groups := sum(task.groups for task in tasks.get(consumers[0], ()))):
        density = min(density, _solve(lambda x: math.expm1(-len(own) * x) / math.expm1(-x), groups / each - 1e-9))
    keys = -each / math.expm1(-density)
    return replace(output, keys=keys, rows=density * keys * len(own))


def _vertex(application: Application, vertex: Vertex, tasks: Tasks) -> VertexModel:
    own = tasks[vertex.number]
    sizes = np.array([task.input_bytes if vertex.table else task.shuffle_read_bytes for task in own]) + 1.0
    return VertexModel(
        label=vertex.label,
        has_run=True,
        scan=_scan(vertex, own) if vertex.table else None,
        shares=sizes / sizes.sum(),
        records=sum(task.input_records + task.shuffle_read_records for task in own),
        output=_output(application, vertex, tasks),
        written_bytes=sum(task.output_bytes for task in own),
    )


def _is_fixed(plan: Plan, vertex: Vertex, application: Application) -> bool:
    """Whether Hive gave it one reducer whatever its input: for an ORDER BY, or for an aggregate with no key."""
    if vertex.planned_tasks > 1:
        return False
    shuffled = [plan.vertices[edge.producer] for edge in plan.inputs(vertex.number) if not edge.is_broadcast]
    is_doubled = plan.settings[s.AUTO_REDUCERS] and plan.settings[s.MAX_PARTITION_FACTOR] >= 2
    is_last = details(application).ends_in_one_reducer and not plan.outputs(vertex.number)
    has_no_key = all(producer.output.records <= len(producer.shares) for producer in shuffled)
    is_large = sum(producer.output.size_bytes for producer in shuffled) > 4 * plan.settings[s.REDUCER_BYTES]
    return bool(is_doubled or plan.settings[s.REDUCES] > 1 or is_last or has_no_key or is_large)


def _follows_join(plan: Plan, number: int) -> bool:
    """Whether its rows come from more than one scan."""
    while len(inputs := plan.inputs(number)) == 1 and not plan.vertices[number].scan:
        number = inputs[0].producer
    return bool(inputs)


def _aggregate_of_join(plan: Plan, number: int, tasks: Tasks) -> AggregateOfJoin | None:
    producers = [edge.producer for edge in plan.inputs(number) if not edge.is_broadcast]
    if len(producers) != 1 or not plan.vertices[producers[0]].output.keys or not _follows_join(plan, producers[0]):
        return None
    producer = plan.vertices[producers[0]]
    groups = sum(task.groups for task in tasks[number]) or producer.output.records
    row_bytes = producer.output.estimate_bytes / producer.output.records
    return AggregateOfJoin(rows=max(producer.records, groups), groups=groups, row_bytes=max(1.0, row_bytes))


def _guess(plan: Plan, number: int) -> float:
    reducer = plan.vertices[number]
    if reducer.aggregate_of_join:
        return reducer.aggregate_of_join.size_bytes(plan.settings)
    outputs = [plan.vertices[edge.producer].output for edge in plan.inputs(number) if not edge.is_broadcast]
    # A producer may have other consumers too.
    its_share = min(1.0, reducer.records / max(1.0, sum(output.records for output in outputs)))
    return its_share * sum(output.estimate_bytes for output in outputs)


def _estimate(plan: Plan, vertex: Vertex, alike: Sequence[Application]) -> float:
    """A guess, within what each run's count of reducers shows."""
    low, high = 0.0, math.inf
    for run in alike:
        same = next(other for other in details(run).vertices if other.label == vertex.label)
        scale = input_size(run) / input_size(alike[0]) if input_size(run) and input_size(alike[0]) else 1.0
        growth = plan.vertices[vertex.number].estimate_growth(plan.settings, run.all_settings, scale)
        run_low, run_high = (end / growth for end in counts.estimate_range(run.all_settings, same.planned_tasks))
        if max(low, run_low) < min(high, run_high):
            low, high = max(low, run_low), min(high, run_high)
    if low and high < math.inf:
        return (low + high) / 2
    return max(1.0, low + 1, min(_guess(plan, vertex.number), 0.75 * high))


def likely_slots(application: Application, usual: int) -> int:
    """The number that best explains its maps, and is nearest to the usual. No history has the queue's headroom."""
    tasks, settings = finished_tasks(application), application.all_settings
    scans = [(vertex, _scan(vertex, tasks[vertex.number])) for vertex in _ran(application, tasks) if vertex.table]

    def misfit(slots: int) -> tuple[float, float]:
        ratios = (math.ceil(scan.tasks(settings, slots, 1.0)) / len(tasks[vertex.number]) for vertex, scan in scans)
        return round(sum(abs(math.log(ratio)) for ratio in ratios), 1), abs(math.log((slots + 1) / (usual + 1)))

    steps = range(math.ceil(math.log(_MOST_SLOTS, _SLOT_STEP)))
    return min({usual, *(round(_SLOT_STEP**step) for step in steps)}, key=misfit)


def _ran(application: Application, tasks: Tasks) -> list[Vertex]:
    """A scan of no files has no tasks."""
    return [vertex for vertex in details(application).vertices if vertex.number in tasks]


def _corrected(model: VertexModel, settings: Settings, slots: int) -> VertexModel:
    assert model.scan
    by_rules, measured = model.scan.tasks(settings, slots, 1.0), len(model.shares)
    return model if abs(math.ceil(by_rules) - measured) <= 1 else replace(model, scan_correction=measured / by_rules)


def read_plan(alike: Sequence[Application], slots: int, scale: float) -> Plan:
    """Of the first of these runs, which all have one shape. Its vertices have no time yet."""
    application, tasks = alike[0], finished_tasks(alike[0])
    ran = _ran(application, tasks)
    plan = Plan(
        vertices={vertex.number: _vertex(application, vertex, tasks) for vertex in ran},
        edges=tuple(edge for edge in details(application).edges if edge.producer in tasks and edge.consumer in tasks),
        settings=application.all_settings,
        slots=slots,
        scale=scale,
    )
    vertices = {
        number: replace(vertex, aggregate_of_join=_aggregate_of_join(plan, number, tasks))
        for number, vertex in plan.vertices.items()
    }
    plan = replace(plan, vertices=dict(vertices))
    for vertex in ran:
        same = [other for run in alike for other in details(run).vertices if other.label == vertex.label]
        if vertex.table:
            vertices[vertex.number] = _corrected(vertices[vertex.number], plan.settings, slots)
        elif any(other.planned_tasks > 1 for other in same) or not _is_fixed(plan, vertex, application):
            vertices[vertex.number] = replace(vertices[vertex.number], estimate_bytes=_estimate(plan, vertex, alike))
    return replace(plan, vertices=vertices)
