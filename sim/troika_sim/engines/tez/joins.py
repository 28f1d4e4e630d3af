"""What becomes of a plan when another threshold turns a shuffle join into a map join, or one back."""

from dataclasses import replace

from msgspec import structs

from troika_sim import settings as s
from troika_sim.engines.tez.details import Edge
from troika_sim.engines.tez.plan import Output, Plan, VertexModel, is_shuffle_join
from troika_sim.settings import Settings

# These three are judgements, made with the recorded joins in view.
_KEPT_SHARE = 0.25
"""Of the time of a shuffle join's operators, once they are a map join's. That is vectorised."""
_SCAN_SHARE = 0.8
"""Of the time of a map's operators, what is not its join's and what follows that."""
_SHUFFLED_ROW_BYTES = 22
"""A key and a few columns, for the larger side of a map join, which no run has shuffled."""


def threshold(settings: Settings) -> float:
    return max(0, settings[s.MAP_JOIN_BYTES]) if settings[s.MAP_JOIN] else 0


def _sides(plan: Plan, number: int) -> list[Edge]:
    """The inputs of a shuffle join, the largest last. None of any other vertex."""
    if not is_shuffle_join(plan.inputs(number)):
        return []
    shuffled = [edge for edge in plan.inputs(number) if not edge.is_broadcast]
    shuffled.sort(key=lambda edge: plan.vertices[edge.producer].output.size_bytes)
    return shuffled if len(plan.outputs(shuffled[-1].producer)) == 1 else []


def small_sides(plan: Plan) -> dict[int, list[Output]]:
    """For each shuffle join, what a map join would broadcast."""
    joins = {number: sides for number in plan.order if (sides := _sides(plan, number))}
    return {number: [plan.vertices[edge.producer].output for edge in sides[:-1]] for number, sides in joins.items()}


def needed_bytes(plan: Plan, sides: list[Output]) -> float:
    """The least threshold that converts a join. Its run showed that to be above the one that it had."""
    return max(sum(side.table_bytes for side in sides), 1.5 * threshold(plan.settings))


def _as_map_join(plan: Plan, number: int) -> Plan:
    """The join, and all that followed it in its vertex, runs in the tasks of its larger side."""
    *small, large = _sides(plan, number)
    join, host = plan.vertices[number], plan.vertices[large.producer]
    seconds = host.operator_seconds * host.pace + _KEPT_SHARE * join.operator_seconds * join.pace
    merged = replace(host, output=join.output, written_bytes=join.written_bytes, operator_seconds=seconds / host.pace)
    edges = []
    for edge in plan.edges:
        if edge in small:
            edges.append(Edge(producer=edge.producer, consumer=large.producer, is_broadcast=True, is_sorted=False))
        elif edge.consumer == number and edge != large:
            edges.append(structs.replace(edge, consumer=large.producer))
        elif edge != large:
            edges.append(structs.replace(edge, producer=large.producer) if edge.producer == number else edge)
    vertices = {key: vertex for key, vertex in plan.vertices.items() if key != number} | {large.producer: merged}
    return replace(plan, vertices=vertices, edges=tuple(edges))


def _as_shuffle_join(plan: Plan, side: Edge) -> Plan:
    host, small, number = plan.vertices[side.consumer], plan.vertices[side.producer], max(plan.vertices) + 1
    shuffled = Output(size_bytes=host.records * _SHUFFLED_ROW_BYTES, records=host.records)
    join = VertexModel(
        label="a shuffle join",
        estimate_bytes=shuffled.estimate_bytes + small.output.estimate_bytes,
        records=host.records + small.output.records,
        output=host.output,
        written_bytes=host.written_bytes,
        operator_seconds=(1 - _SCAN_SHARE) * host.operator_seconds / _KEPT_SHARE,
        pace=host.pace,
    )
    scan = replace(host, output=shuffled, written_bytes=0.0, operator_seconds=_SCAN_SHARE * host.operator_seconds)
    kept = (edge for edge in plan.edges if edge != side)
    edges = [structs.replace(edge, producer=number) if edge.producer == side.consumer else edge for edge in kept]
    edges += [Edge(producer=producer, consumer=number) for producer in (side.producer, side.consumer)]
    return replace(plan, vertices=plan.vertices | {side.consumer: scan, number: join}, edges=tuple(edges))


def replan(plan: Plan, settings: Settings, scale: float) -> Plan:
    """The plan itself where no join changes."""
    had, has = threshold(plan.settings), threshold(settings)
    if has > had:
        for number in small_sides(plan):
            sides = small_sides(plan).get(number)
            if sides and scale * needed_bytes(plan, sides) <= has:
                plan = _as_map_join(plan, number)
    elif has < had:
        for side in [edge for edge in plan.edges if edge.is_broadcast]:
            small = plan.vertices[side.producer]
            # A Bloom filter for a semi-join is broadcast too, as one record.
            is_table = small.output.records > len(small.shares)
            if side in plan.edges and is_table and scale * min(small.output.table_bytes, 0.7 * had) > has:
                plan = _as_shuffle_join(plan, side)
    return plan
