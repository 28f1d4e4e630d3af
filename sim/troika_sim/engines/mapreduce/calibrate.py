"""Fits a MapReduce model: each run's tasks are replayed where and when they ran, until their phases take as long."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from troika_sim import settings as s
from troika_sim.cluster import Cluster, Node, Scheduler
from troika_sim.engines import store_reads
from troika_sim.engines.mapreduce import costs as c
from troika_sim.engines.mapreduce import dataflow as d
from troika_sim.engines.mapreduce import limits, splits, volumes
from troika_sim.engines.mapreduce.details import MAP, REDUCE, details, input_size
from troika_sim.engines.mapreduce.lower import Input, MapReduceModel, frame
from troika_sim.engines.mapreduce.volumes import Volumes, map_columns
from troika_sim.errors import InputError
from troika_sim.kernel import build
from troika_sim.kernel import tables as t
from troika_sim.kernel.loop import simulate
from troika_sim.kernel.tables import NONE, Site, Workload
from troika_sim.run import Application, InputFile, Task
from troika_sim.settings import DEFAULTS
from troika_sim.stats.contention import service_seconds
from troika_sim.stats.fitting import Floats, fit, recentre

_REPLAYED_TASKS = 1500
"""Over all runs, which caps the time of a fit. Of a large run only some nodes are replayed."""
_STAND_INS = 32
_HEAD_START = 2.0
"""The replay's ApplicationMaster needs a heartbeat to start."""
_UNLIMITED = 1e9
_UNLIMITED_MB = 2**40

# The rest are judgements, made with the recorded jobs in view.
_INDEPENDENT_TASKS = 3
"""A run's tasks meet the same disturbances, so however many they are, they count as this many measurements."""
_CPU_NOISE, _DURATION_NOISE = 0.06, 0.035
"""Of the logarithms."""
_CPU_FLOOR, _DURATION_FLOOR = 0.2, 2
"""Seconds added to both sides of a ratio, so that very short figures do not decide a fit."""
_LEAST_VARIATION, _USUAL_VARIATION, _MOST_VARIATION = 0.02, 0.05, 0.5


@dataclass(frozen=True)
class Replay:
    """One run's tasks on some of its nodes."""

    tasks: list[Task]
    quantities: Floats
    site: Site
    load: Workload
    rows: slice | list[int]
    """Where `tasks` are in `load`."""
    counted: Floats
    """Each task's CPU counter."""
    durations: Floats
    """From each task's start to the end of each phase. NaN where the history does not say."""
    weights: Floats

    def simulate_durations(self, costs: Floats, expected: Floats) -> Floats:
        """Each task gets the CPU that it counted and not `expected`, so its time shows what no counter does."""
        side, quantities = c.side_share(costs), self.quantities.copy()
        cpu_factors = np.where(np.isnan(self.counted), 1.0, self.counted / expected)
        quantities[:, :, : c.COUNTED] *= cpu_factors[:, None, None]
        self.load.pools["start_cpu"][:2] = costs[c.JVM_START] * (1 - side)
        self.load.pools["start_side_cpu"][:2] = costs[c.JVM_START] * side
        self.load.work[self.rows] = c.phases(quantities, costs)
        tasks = simulate(self.site, self.load).tasks
        return (tasks["ends"] - tasks["pinned_start"][:, None])[self.rows]

    def residuals(self, costs: Floats) -> Floats:
        expected = c.counted_seconds(self.quantities, costs)
        counted = np.log((expected + _CPU_FLOOR) / (self.counted + _CPU_FLOOR)) / _CPU_NOISE
        simulated = self.simulate_durations(costs, expected)
        timed = np.log((simulated + _DURATION_FLOOR) / (self.durations + _DURATION_FLOOR)) / _DURATION_NOISE
        misfits = np.column_stack([counted, timed]) * self.weights[:, None]
        return np.where(np.isnan(misfits), 0.0, misfits).ravel()


def replay(application: Application, data: Volumes, cluster: Cluster, most_tasks: int = _REPLAYED_TASKS) -> Replay:
    maps, reducers = application.finished(MAP), application.finished(REDUCE)
    settings = {**application.all_settings, s.REDUCES: len(reducers)}
    hosts = _sampled_hosts(maps + reducers, most_tasks)
    replayed_maps = [index for index, task in enumerate(maps) if task.host in hosts]
    replayed_reducers = [index for index, task in enumerate(reducers) if task.host in hosts]

    rules, columns = data.rules(settings, len(cluster.nodes)), map_columns(application)
    columns[:, d.WEIGHT] *= data.per_size[d.WEIGHT]
    quantities, results = d.map_side(columns, rules)
    outputs, written = results[:, d.OUT_BYTES] + 1, float(sum(task.output_bytes for task in reducers))
    shares = volumes.reduce_shares(application)[replayed_reducers]
    reducing = d.reduce_side(shares, np.sort(outputs), results[:, d.OUT_RECORDS].sum(), written, 1.0, rules)

    # The other nodes' maps become a few stand-ins on one boundless node, there only to be fetched from.
    others = sorted(set(range(len(maps))) - set(replayed_maps), key=lambda index: maps[index].end)
    stand_ins = np.array_split(others, min(len(others), _STAND_INS)) if others else []
    nodes = [_node(cluster, host) for host in hosts]
    if others:
        nodes.append(Node("", _UNLIMITED, network_mbit_s=_UNLIMITED, yarn_memory_mb=_UNLIMITED_MB))
    sample = Cluster(tuple(nodes), Scheduler(max_mb=2**31), law="constant")

    tasks = [maps[index] for index in replayed_maps] + [reducers[index] for index in replayed_reducers]
    first_reducer = len(replayed_maps) + len(stand_ins)
    rows = [*range(len(replayed_maps)), *range(first_reducer, first_reducer + len(replayed_reducers))]
    load = frame(settings, sample, np.ones(len(c.PRIORS)), first_reducer, len(replayed_reducers))
    load.stages["speculates"], load.pools["feeder"] = 0, NONE
    load.tasks["pinned_node"] = len(hosts)
    load.tasks["pinned_node"][rows] = [hosts[task.host] for task in tasks]
    load.tasks["pinned_start"][rows] = [task.start + _HEAD_START for task in tasks]
    for row, index in enumerate(replayed_maps):
        task = maps[index]
        if task.preferred:
            source = task.host if task.host in task.preferred else task.preferred[0]
            load.tasks["near"][row, 0] = hosts.get(source, len(nodes) - 1)
        load.tasks["near_share"][row], load.tasks["output_bytes"][row] = 1.0, outputs[index]
    load.tasks["store_share"][: len(replayed_maps)] = data.store_share
    for row, group in enumerate(stand_ins, len(replayed_maps)):
        load.work[row, 0, t.WAIT], load.tasks["output_bytes"][row] = maps[group[-1]].end, outputs[group].sum()

    counts = {MAP: len(replayed_maps), REDUCE: len(replayed_reducers)}
    return Replay(
        tasks=tasks,
        quantities=np.concatenate([quantities[replayed_maps], reducing]),
        site=build.site(sample, [])[0],
        load=build.join([load, *_lost_attempts(application, hosts, sample)], ()),
        rows=rows if stand_ins else slice(len(rows)),
        counted=np.array([task.cpu_seconds or np.nan for task in tasks]),
        durations=np.array([_phase_ends(task) for task in tasks]) - np.array([[task.start] for task in tasks]),
        weights=np.array([min(1.0, _INDEPENDENT_TASKS / counts[task.stage]) ** 0.5 for task in tasks]),
    )


def _lost_attempts(application: Application, hosts: dict[str, int], sample: Cluster) -> list[Workload]:
    """Killed and failed attempts have no counters, but took their share of the cores while they lasted."""
    lost = [task for task in application.tasks if not task.succeeded and task.host in hosts]
    if not lost:
        return []
    kinds = {task.stage for task in lost}
    cores = {host: sample.nodes[index].cores for host, index in hosts.items()}
    rivals = [task for task in application.tasks if task.succeeded and task.stage in kinds and task.host in hosts]
    pool = {"memory_mb": 1024, "stage": 1}
    load = build.application({"am_heartbeat": 1}, [pool], [{}, {"count": len(lost)}], [(0, 1, NONE, 0)])
    load.tasks["pinned_node"] = [hosts[task.host] for task in lost]
    load.tasks["pinned_start"] = [task.start + _HEAD_START for task in lost]
    speeds = [sample.nodes[hosts[task.host]].speed for task in lost]
    load.work[:, 0, t.CPU] = service_seconds(lost + rivals, cores)[: len(lost)] * speeds
    return [load]


def _node(cluster: Cluster, host: str) -> Node:
    return replace(cluster.nodes[cluster.position(host) or 0], yarn_memory_mb=_UNLIMITED_MB)


def _sampled_hosts(tasks: list[Task], most_tasks: int) -> dict[str, int]:
    """Those of the last reducer and the last map first, so that both kinds are seen."""
    by_host: dict[str, int] = {}
    for task in sorted(tasks, key=lambda task: -task.end):
        by_host[task.host] = by_host.get(task.host, 0) + 1
    last_map = max((task for task in tasks if task.stage == MAP), key=lambda task: task.end)
    hosts = dict.fromkeys([next(iter(by_host)), last_map.host])
    taken = sum(by_host[host] for host in hosts)
    for host in sorted(by_host):
        if host not in hosts and taken + by_host[host] <= most_tasks:
            hosts[host], taken = None, taken + by_host[host]
    return {host: index for index, host in enumerate(hosts)}


def _phase_ends(task: Task) -> list[float]:
    ends = (task.map_end, None) if task.stage == MAP else (task.shuffle_end, task.merge_end)
    return [*(end if end is not None and task.start < end <= task.end else np.nan for end in ends), task.end]


def _input(applications: Sequence[Application]) -> Input:
    first = applications[0]
    input_format = details(first).input_format
    sizes = np.sort(map_columns(first)[:, d.WEIGHT])[::-1]
    copies = max(len(task.preferred) for task in first.finished(MAP)) or first.settings.get(s.REPLICATION, 3)
    if input_format not in ("files", "old files") or not any(task.input_bytes for task in first.finished(MAP)):
        return Input((), input_format, copies, sizes, {})
    same = [app for app in applications if abs(input_size(app) / sizes.sum() - 1) < 0.005]
    listed = next((app.input_files for app in same if app.input_files), None)
    if listed:
        return Input(listed, input_format, copies, sizes, {})
    # Splits that follow the blocks show the most. Failing those, the finest do.
    untouched = {key: DEFAULTS[key] for key in (s.SPLIT_MIN, s.SPLIT_MAX, s.MAPS_HINT)}.items()
    clearest = max(same, key=lambda app: (untouched <= app.all_settings.items(), len(app.finished(MAP))))
    files = tuple(splits.infer_files(clearest, clearest.all_settings))
    found = Input(files, input_format, copies, sizes, {})
    keys = [found.split_key(app.all_settings) for app in same]
    for application, key in zip(reversed(same), reversed(keys), strict=True):
        maps = application.finished(MAP)
        if not all(task.preferred for task in maps):
            continue
        if key[-1] <= files[0].block_bytes or not _explains(found, key, maps):
            found.seen[key] = [InputFile(m.input_bytes, m.input_bytes + 1, (m.preferred,), False) for m in maps]
    return replace(found, inferred_from=frozenset(keys))


def _explains(given: Input, key: tuple[float, ...], maps: list[Task]) -> bool:
    """Whether cutting the inferred files gives about these maps' sizes."""
    cuts = [splits.cut(file.size_bytes, key[-1]) if file.splittable else [file.size_bytes] for file in given.files]
    sizes, seen = np.sort(np.concatenate(cuts)), sorted(task.input_bytes for task in maps)
    return len(sizes) == len(seen) and np.allclose(sizes, seen, rtol=0, atol=0.25 * seen[-1])


def calibrate(applications: Sequence[Application], cluster: Cluster, others: Sequence[Floats] = ()) -> MapReduceModel:
    """`applications` all succeeded, on `cluster`. `others` has the costs of the cluster's other jobs."""
    if not all(application.finished(MAP) for application in applications):
        raise InputError("A run with no map tasks shows nothing to simulate. Pass a run that had input.")
    data = volumes.measure(applications)
    priors, maps = recentre(c.PRIORS, c.OF_THE_JOB, others), applications[0].finished(MAP)
    if store_reads.is_from_store(maps):
        link_share = min(store_reads.link_share(app.finished(MAP), cluster) for app in applications)
        data = replace(data, store_share=link_share)
        stream_seconds = sum(task.input_bytes for task in maps) / len(maps) / store_reads.BYTES_S
        priors[c.MAP_WAIT] = priors[c.MAP_WAIT]._replace(median=priors[c.MAP_WAIT].median + stream_seconds)
    replays = [replay(app, data, cluster, _REPLAYED_TASKS // len(applications)) for app in applications]
    costs = fit(lambda values: np.concatenate([run.residuals(values) for run in replays]), priors)
    return MapReduceModel(
        _input(applications),
        data,
        limits.measure(applications),
        costs,
        start_seconds=float(np.median([details(app).ready for app in applications])),
        end_seconds=float(np.median([_closing_seconds(app) for app in applications])),
        variation=_variation(replays, costs),
    )


def _closing_seconds(application: Application) -> float:
    return max(0.0, application.seconds - max(task.end for task in application.tasks if task.succeeded))


def _variation(replays: list[Replay], costs: Floats) -> float:
    """How much like tasks of one run differ in CPU."""
    deviations = []
    for run in replays:
        ratios = np.log(run.counted / c.counted_seconds(run.quantities, costs))
        for stage in (MAP, REDUCE):
            of_stage = ratios[[task.stage == stage for task in run.tasks]]
            measured = of_stage[np.isfinite(of_stage)]
            if len(measured) > 1:
                deviations.extend(measured - measured.mean())
    return float(np.clip(np.std(deviations), _LEAST_VARIATION, _MOST_VARIATION)) if deviations else _USUAL_VARIATION
