"""What the history of a Hive query on Tez shows to be wrong with it."""

from collections.abc import Sequence

from msgspec.structs import replace

from troika_sim import settings as s
from troika_sim.engines import findings as f
from troika_sim.engines.findings import Cost, Finding, counted, format_bytes
from troika_sim.engines.memory_rule import HEAVY_GC
from troika_sim.engines.tez import memory
from troika_sim.engines.tez.containers import SORT_SHARE, sorted_mb, task_container
from troika_sim.engines.tez.details import details
from troika_sim.engines.tez.usage import inputs_ready
from troika_sim.run import Application
from troika_sim.settings import Settings
from troika_sim.sizing import granted_to

_MANY_FILES = 100
_OPEN_SECONDS = 0.02
"""To open one file and read its footer. A judgement."""
_IDLE_SHARE = 0.25
_LEAST_IDLE_SECONDS = 60.0
_IN_A_SHARED_SESSION = " Its session is shared, and held containers keep their size, so that takes a new session."


def findings(application: Application, other_runs: Sequence[Application]) -> list[Finding]:
    finished = f.by_stage(task for task in application.tasks if task.succeeded)
    ready, labels = inputs_ready(application), {vertex.number: vertex.label for vertex in details(application).vertices}
    skews = [f.stage_skew(finished[n], labels[n], ready.get(n, 0.0)) for n in finished if n in labels]
    found = [*_out_of_heap(application), *_over_container(application), *f.retries(application)]
    spill = _spill(application)
    found += [*f.skew(application, skews, _skew_remedy), *spill, *_gc(application), *_small_files(application)]
    if application.status == "succeeded":
        found += [*_idle_reducers(application, ready), *([] if spill else _unused_heap(application, other_runs))]
    return found if details(application).has_settings else [replace(finding, settings={}) for finding in found]


def _resize(application: Application, finding: Finding, changes: Settings) -> Finding:
    if details(application).is_shared:
        finding = replace(finding, remedy=finding.remedy + _IN_A_SHARED_SESSION)
    return f.with_settings(application, finding, changes, changes[s.TEZ_CONTAINER_MB])


def _doubled(application: Application, finding: Finding) -> Finding:
    settings = application.all_settings
    changes = memory.floor(settings, ()).resize(settings, 2 * settings[s.TEZ_CONTAINER_MB])
    return _resize(application, finding, changes)


def _out_of_heap(application: Application) -> list[Finding]:
    if not (attempts := f.failed_with(application, "heap")):
        return []
    heap_mb = task_container(application.all_settings).heap_mb
    failed = {task.stage for task in attempts}
    remedy = "Double the container, and with it the heap."
    if any(edge.is_broadcast and edge.consumer in failed for edge in details(application).edges):
        remedy += f" The vertex has a map join, so a lower {s.MAP_JOIN_BYTES} or fresh statistics may do instead."
    finding = Finding(
        kind="out of memory",
        evidence=f"{counted(len(attempts), 'task attempt')} ran out of a heap of {heap_mb:,} MB.",
        cost=f.failure_cost(application, attempts),
        remedy=remedy,
    )
    return [_doubled(application, finding)]


def _over_container(application: Application) -> list[Finding]:
    if not (attempts := f.failed_with(application, "container")):
        return []
    container, failures = task_container(application.all_settings), [task.failure for task in attempts if task.failure]
    granted_mb = granted_to(application, container)
    finding = Finding(
        kind="out of memory",
        evidence=f"{counted(len(attempts), 'task attempt')} got {f.describe_kill(granted_mb, failures)}.",
        cost=f.failure_cost(application, attempts),
        remedy="Enlarge the container and keep the heap. A TRANSFORM script or a native codec lives outside it.",
    )
    size_mb = f.next_container_mb(max(granted_mb, container.heap_mb), container.heap_mb, failures)
    return [_resize(application, finding, {s.TEZ_CONTAINER_MB: size_mb, s.TEZ_HEAP: container.heap_mb})]


def _skew_remedy(skew: f.Skew) -> str:
    if skew.is_of_input_files:
        return f"The input is split unevenly. Lower {s.GROUP_MAX}, or write it as splittable files of like size."
    return (
        "A few keys have most of the rows, so more reducers will not help. Filter out null keys before a join,"
        " make it a map join, or set hive.groupby.skewindata for an aggregate."
    )


def _spill(application: Application) -> list[Finding]:
    spilling = memory.spilling_maps(application)
    seconds = f.task_seconds(spilling)
    if not f.matters(seconds, f.task_seconds(application.tasks)):
        return []
    settings = application.all_settings
    largest = max(spilling, key=lambda task: task.emitted_bytes)
    needed_mb = f.round_up_mb(sorted_mb(largest.emitted_bytes, largest.shuffle_write_records))
    size = f" of {settings[s.TEZ_SORT_MB]:,} MB" if details(application).has_settings else ""
    finding = Finding(
        kind="spill",
        evidence=(
            f"{counted(len(spilling), 'map')} wrote their output twice, as it overflowed a sort buffer{size}."
            f" The largest put out {format_bytes(largest.emitted_bytes)}."
        ),
        cost=Cost(seconds, "task-seconds", "at most"),
        remedy=f"Raise {s.TEZ_SORT_MB}, or give each map less with a lower {s.GROUP_MAX}.",
    )
    fits = settings[s.TEZ_SORT_MB] < needed_mb <= SORT_SHARE * task_container(settings).heap_mb
    if not fits or memory.pressure(application):
        return [finding]
    return [f.with_settings(application, finding, {s.TEZ_SORT_MB: needed_mb}, 0)]


def _gc(application: Application) -> list[Finding]:
    share, seconds = memory.gc_share(application), sum(task.gc_seconds for task in application.tasks)
    if share < HEAVY_GC or seconds < f.LEAST_SECONDS:
        return []
    heap_mb = task_container(application.all_settings).heap_mb
    finding = Finding(
        kind="GC",
        evidence=f"Garbage collection took {share:.0%} of task time, in a heap of {heap_mb:,} MB.",
        cost=Cost(seconds, "task-seconds", "measured"),
        remedy="Enlarge the container, and with it the heap.",
    )
    return [_doubled(application, finding)]


def _small_files(application: Application) -> list[Finding]:
    scans = [
        (vertex, sum(task.input_bytes for task in application.finished(vertex.number)))
        for vertex in details(application).vertices
        if vertex.files >= _MANY_FILES
    ]
    small = [(vertex, size) for vertex, size in scans if 0 < size < vertex.files * f.SMALL_FILE_BYTES]
    seconds = min(_OPEN_SECONDS * sum(vertex.files for vertex, _ in small), f.task_seconds(application.tasks))
    if not f.matters(seconds, f.task_seconds(application.tasks)):
        return []
    vertex, size = max(small, key=lambda scan: scan[0].files)
    return [
        Finding(
            kind="small files",
            evidence=f"{vertex.label} read {vertex.files:,} files of {format_bytes(size / vertex.files)} on average.",
            cost=Cost(seconds, "task-seconds", "estimated"),
            remedy="Compact the table, or set hive.merge.tezfiles in the query that writes it.",
        )
    ]


def _idle_reducers(application: Application, ready: dict[int, float]) -> list[Finding]:
    reducers = {vertex.number for vertex in details(application).vertices if not vertex.table}
    waits = [
        min(task.end, ready.get(task.stage, 0.0)) - task.start for task in application.tasks if task.stage in reducers
    ]
    waits = [seconds for seconds in waits if seconds > 0]
    is_long = sum(waits) >= max(_IDLE_SHARE * f.task_seconds(application.tasks), _LEAST_IDLE_SECONDS * len(waits))
    if not waits or not is_long:
        return []
    size_gb = granted_to(application, task_container(application.all_settings)) / 1024
    return [
        Finding(
            kind="idle reducers",
            evidence=f"{counted(len(waits), 'reducer')} waited {sum(waits) / len(waits):,.0f} s each for producers.",
            cost=Cost(sum(waits) * size_gb, "GB-seconds", "at most"),
            remedy=f"Start them later: raise {s.MIN_SRC_FRACTION} and {s.MAX_SRC_FRACTION} before the session starts.",
        )
    ]


def _unused_heap(application: Application, other_runs: Sequence[Application]) -> list[Finding]:
    if not details(application).has_settings:
        return []
    settings = application.all_settings
    container, floor = task_container(settings), memory.floor(settings, (application, *other_runs))
    size_mb = f.round_up_mb(floor.heap_mb + floor.outside_heap_mb)
    smaller = task_container({**settings, s.TEZ_CONTAINER_MB: size_mb})
    saved_mb = granted_to(application, container) - granted_to(application, smaller)
    heap_mb = size_mb - floor.outside_heap_mb
    if saved_mb < f.LEAST_UNUSED_MB or settings[s.TEZ_SORT_MB] > SORT_SHARE * heap_mb:
        return []
    finding = Finding(
        kind="unused heap",
        evidence=f"No task's JVM committed more than {floor.peak_mb:,.0f} MB of its heap of {container.heap_mb:,} MB.",
        cost=Cost(saved_mb / 1024 * f.task_seconds(application.tasks), "GB-seconds", "estimated"),
        remedy="Use smaller containers.",
    )
    if memory.is_shared((application, *other_runs)):
        return [replace(finding, remedy=finding.remedy + _IN_A_SHARED_SESSION)]
    return [f.with_settings(application, finding, {s.TEZ_CONTAINER_MB: size_mb, s.TEZ_HEAP: heap_mb}, size_mb)]
