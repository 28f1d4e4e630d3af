"""Fits a query's model to its runs.

Tez's own costs are fitted to how tasks differ. Whatever else a vertex's tasks took is its operators', so that with
nothing changed each vertex has the work that it had.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, geometric_mean

import numpy as np

from troika_sim import settings as s
from troika_sim.cluster import Cluster
from troika_sim.engines.tez import costs as c
from troika_sim.engines.tez import joins, profile
from troika_sim.engines.tez.details import details, input_size
from troika_sim.engines.tez.lower import SessionModel, TezModel, grant_seconds, usual_headroom_mb
from troika_sim.engines.tez.plan import Plan
from troika_sim.engines.tez.task_time import RunTime, VertexTime, split_time
from troika_sim.engines.tez.usage import inputs_ready
from troika_sim.kernel import build
from troika_sim.kernel.loop import simulate
from troika_sim.run import Application
from troika_sim.sizing import granted_mb
from troika_sim.stats.contention import concurrency
from troika_sim.stats.fitting import Floats, fit, recentre

# These are judgements.
_TASK_NOISE = 0.15
"""Of the log of a task's CPU."""
_TINY_SECONDS = 0.5
"""Added to each task's, so that tiny ones do not decide."""
_INDEPENDENT_TASKS = 30
"""A vertex with more tasks counts for no more than so many."""
_LEAST_OPERATOR_SHARE = 0.1
_STARVED_SECONDS = 5.0
"""Tasks that waited so long after the last container came could get no more."""
_PACES = (0.6, 1.6)
_REPLAYS, _FEW_TASKS = 8, 200
_REPLAYED_TASKS = 20_000
"""Later runs are not replayed once so many tasks have been."""


@dataclass(frozen=True)
class _Measured:
    """One vertex in one run."""

    time: VertexTime
    quantities: Floats
    data: Floats
    """Each task's, as a share of all that the vertex has in its plan."""


_Vertices = dict[tuple[int, int], list[_Measured]]
"""By the index of a plan and the number of a vertex in it."""


def _scale(run: Application, first: Application) -> float:
    return input_size(run) / input_size(first) if input_size(run) and input_size(first) else 1.0


def _measure(plan: Plan, run: Application, time: RunTime, scale: float, nodes: int) -> dict[int, _Measured]:
    """`run` has the plan's shape, though its vertices may have other numbers."""
    numbers = {vertex.label: number for number, vertex in plan.vertices.items()}
    own, found = profile.read_plan([run], plan.slots, 1.0), {}
    for flow in own.flows(own.settings, own.slots, 1.0):
        number, vertex_time = numbers[flow.vertex.label], time.vertices[flow.number]
        rows = c.quantities(flow, nodes) + np.outer(vertex_time.is_first, c.once_a_container(flow))
        rows += np.outer(vertex_time.is_cold, c.when_cold(flow))
        records, usual = flow.vertex.records, plan.vertices[number].records
        found[number] = _Measured(vertex_time, rows, flow.shares * (records / usual if records and usual else scale))
    return found


def _operator_seconds(runs: Sequence[_Measured], costs: Floats) -> float:
    total = sum(run.time.cpu_seconds.sum() for run in runs)
    of_tez = sum((run.quantities @ costs).sum() for run in runs)
    return float(max(_LEAST_OPERATOR_SHARE * total, total - of_tez) / sum(run.data.sum() for run in runs))


def _fit_costs(vertices: _Vertices, others: Sequence[Floats]) -> Floats:
    def residuals(costs: Floats) -> Floats:
        found = []
        for runs in vertices.values():
            operator_seconds = _operator_seconds(runs, costs)
            for run in runs:
                modelled = run.quantities @ costs + operator_seconds * run.data
                noise = _TASK_NOISE * math.sqrt(max(1, len(modelled) / _INDEPENDENT_TASKS))
                found.append(np.log((modelled + _TINY_SECONDS) / (run.time.cpu_seconds + _TINY_SECONDS)) / noise)
        return np.concatenate(found)

    return fit(residuals, recentre(c.PRIORS, (), others))


def _with_times(plan: Plan, index: int, vertices: _Vertices, costs: Floats) -> Plan:
    timed = {}
    for number, vertex in plan.vertices.items():
        runs = vertices[index, number]
        operator_seconds = _operator_seconds(runs, costs)
        modelled = sum((run.quantities @ costs + operator_seconds * run.data).sum() for run in runs)
        timed[number] = replace(
            vertex,
            operator_seconds=operator_seconds,
            pace=float(sum(run.time.cpu_seconds.sum() for run in runs) / modelled),
            wait_ratio=fmean(run.time.wait_ratio for run in runs),
            side_share=fmean(run.time.side_share for run in runs),
            link_share=min(run.time.link_share for run in runs),
        )
    return replace(plan, vertices=timed)


def _granted_mb(runs: Sequence[Application], cluster: Cluster) -> float:
    """The most that a run's containers held, if in any run tasks that were ready had to wait for one."""
    peak_mb, is_starved = 0.0, False
    for run in runs:
        times, held = concurrency(np.array([(held.start, held.end) for held in details(run).containers.values()]))
        full_at, ready = times[held.argmax()], inputs_ready(run)
        waited = (task.start - max(full_at, ready.get(task.stage, 0.0)) for task in run.tasks)
        is_starved |= max(waited) > _STARVED_SECONDS + _longest_jvm_start(run)
        peak_mb = max(peak_mb, held.max() * granted_mb(cluster.scheduler, run.all_settings[s.TEZ_CONTAINER_MB]))
    return float(peak_mb) if is_starved else math.inf


def _longest_jvm_start(run: Application) -> float:
    firsts: dict[str, float] = {}
    for task in run.tasks:
        firsts[task.executor] = min(task.start, firsts.get(task.executor, math.inf))
    return max(firsts[name] - held.start for name, held in details(run).containers.items())


def _session(runs: Sequence[Application], times: Sequence[RunTime], cluster: Cluster) -> SessionModel:
    first, settings = runs[0], runs[0].all_settings
    size_mb, usual_mb = settings[s.TEZ_CONTAINER_MB], usual_headroom_mb(settings, cluster)
    slots = profile.likely_slots(first, int(usual_mb // size_mb))
    containers = details(first).containers.values()
    warm_share = fmean(held.was_warm for held in containers)
    jvm_seconds = fmean([time.jvm_start_seconds for time in times if time.jvm_start_seconds] or [c.JVM_START_SECONDS])
    if warm_share:
        lead_seconds = min(task.start for task in first.tasks) - cluster.scheduler.heartbeat_seconds / 2
    else:
        lead_seconds = min(held.start for held in containers) - grant_seconds(settings, cluster)
        lead_seconds -= jvm_seconds * c.JVM_SIDE_THREADS  # The kernel runs those threads before the JVM's own.
    return SessionModel(
        cluster_mb=cluster.memory_mb,
        headroom_mb=usual_mb if slots == usual_mb // size_mb else (slots + 0.5) * size_mb,
        granted_mb=_granted_mb(runs, cluster),
        warm_share=warm_share,
        jvm_start_seconds=jvm_seconds,
        has_reused=any(not vertex.is_first.all() for time in times for vertex in time.vertices.values()),
        lead_seconds=max(0.0, lead_seconds),
        closing_seconds=max(0.0, first.seconds - max(task.end for task in first.tasks)),
    )


def _replay_ratio(model: TezModel, runs: Sequence[Application], cluster: Cluster) -> float:
    """The runs' seconds over the simulator's."""
    ratios, replayed = [], 0
    for run in runs:
        settings, scale = run.all_settings, _scale(run, runs[0])
        if replayed > _REPLAYED_TASKS or model.failure(settings, cluster, scale):
            continue
        queue = cluster.queue(settings[s.TEZ_QUEUE])
        (site, rows), load = build.site(cluster, [queue]), model.lower(settings, cluster, scale)
        load.applications["queue"], replayed = rows[queue.path], replayed + len(load.tasks)
        seconds = simulate(site, load, _REPLAYS if len(load.tasks) < _FEW_TASKS else 1).seconds.mean()
        if 0 < seconds < math.inf and run.seconds:
            ratios.append(run.seconds / seconds)
    return geometric_mean(ratios or [1.0])


def calibrate(runs: Sequence[Application], cluster: Cluster, others: Sequence[Floats]) -> TezModel:
    times = [split_time(run, cluster, profile.finished_tasks(run)) for run in runs]
    session = _session(runs, times, cluster)
    by_shape: dict[object, list[int]] = {}
    for position, run in enumerate(runs):
        by_shape.setdefault(profile.shape_of(run), []).append(position)
    plans, thresholds = [], []
    vertices: _Vertices = {}
    for index, positions in enumerate(by_shape.values()):
        alike = [runs[position] for position in positions]
        plan = profile.read_plan(alike, session.slots(alike[0].all_settings, cluster), _scale(alike[0], runs[0]))
        plans.append(plan)
        for position, run in zip(positions, alike, strict=True):
            thresholds.append((joins.threshold(run.all_settings), index))
            measured = _measure(plan, run, times[position], _scale(run, alike[0]), len(cluster.nodes))
            for number, vertex in measured.items():
                vertices.setdefault((index, number), []).append(vertex)
    costs = _fit_costs(vertices, others)
    timed = tuple(_with_times(plan, index, vertices, costs) for index, plan in enumerate(plans))
    model = TezModel(plans=timed, thresholds=tuple(thresholds), costs=costs, session=session)
    for _ in range(2):
        model = replace(model, pace=float(np.clip(model.pace * _replay_ratio(model, runs, cluster), *_PACES)))
    return model
