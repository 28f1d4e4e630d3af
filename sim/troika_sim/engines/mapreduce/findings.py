"""What a MapReduce job's history shows to be wrong with it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from troika_sim import settings as s
from troika_sim.engines import findings as f
from troika_sim.engines.findings import Cost, Finding, counted, format_bytes
from troika_sim.engines.mapreduce.containers import map_container, reduce_container
from troika_sim.engines.mapreduce.details import MAP, REDUCE, has_conf
from troika_sim.engines.mapreduce.memory import task_floor
from troika_sim.engines.memory_rule import HEAVY_GC
from troika_sim.run import Application
from troika_sim.settings import Settings
from troika_sim.sizing import Container, granted_to
from troika_sim.values import MB

_RECORD_METADATA_BYTES = 16  # MapOutputBuffer.METASIZE.
_LARGEST_SORT_MB = 2047  # MapOutputBuffer.init.
_RESPILLED_SHARE = 0.5
"""Of the maps' output records."""
_MANY_FILES = 20
_IDLE_SHARE = 0.25
"""Of all the memory that the tasks held."""
_LEAST_IDLE_SECONDS = 60.0
"""For the mean reducer."""
_LATE_START = 0.9


@dataclass(frozen=True, kw_only=True)
class _Phase:
    """The maps, or the reducers."""

    stage: int
    container_of: Callable[[Settings], Container]
    container_setting: str
    heap_setting: str


_PHASES = (
    _Phase(stage=MAP, container_of=map_container, container_setting=s.MAP_MB, heap_setting=s.MAP_HEAP),
    _Phase(stage=REDUCE, container_of=reduce_container, container_setting=s.REDUCE_MB, heap_setting=s.REDUCE_HEAP),
)


class _Tasks:
    """One phase of one run."""

    def __init__(self, application: Application, settings: Settings, phase: _Phase) -> None:
        self.application, self.settings, self.phase = application, settings, phase
        self.finished = application.finished(phase.stage)
        self.container = phase.container_of(settings)
        self.role = self.container.role

    @property
    def granted_mb(self) -> int:
        return granted_to(self.application, self.container)

    def resize(
        self, finding: Finding, heap_mb: int, container_mb: int | None = None, more: Settings | None = None
    ) -> Finding:
        """By default the container keeps its room outside the heap, and at least Hadoop's usual share of it."""
        if container_mb is None:
            outside_mb = self.container.request_mb - self.container.heap_mb
            container_mb = f.round_up_mb(max(heap_mb + outside_mb, heap_mb / self.settings[s.HEAP_RATIO]))
        changes = {**(more or {}), self.phase.container_setting: container_mb, self.phase.heap_setting: heap_mb}
        return f.with_settings(self.application, finding, changes, container_mb)


def findings(application: Application, other_runs: Sequence[Application], start_seconds: float) -> list[Finding]:
    """`start_seconds` is what a task's JVM takes to start."""
    settings = application.all_settings
    maps, reducers = phases = [_Tasks(application, settings, phase) for phase in _PHASES]
    maps_end = max((task.end for task in maps.finished), default=0.0)
    skews = [f.stage_skew(maps.finished, "the maps"), f.stage_skew(reducers.finished, "the reducers", maps_end)]
    found = [finding for tasks in phases for finding in (*_out_of_heap(tasks), *_over_container(tasks))]
    found += [*f.retries(application), *f.skew(application, skews, _skew_remedy)]
    spill = _spill(maps)
    found += [*spill, *_gc(maps), *_gc(reducers), *_small_files(maps, start_seconds)]
    if application.status == "succeeded":
        found += _idle_reducers(maps, reducers, maps_end)
        # Maps that spill have a better use for their heap.
        found += [*([] if spill else _unused_heap(maps, other_runs)), *_unused_heap(reducers, other_runs)]
    if has_conf(application):
        return found
    return [_without_sizes(finding) if finding.settings else finding for finding in found]


def _without_sizes(finding: Finding) -> Finding:
    evidence = f"{finding.evidence} With no _conf.xml, these settings are taken to be Hadoop's defaults."
    return replace(finding, evidence=evidence, settings={})


def _out_of_heap(tasks: _Tasks) -> list[Finding]:
    attempts = [task for task in f.failed_with(tasks.application, "heap") if task.stage == tasks.phase.stage]
    if not attempts:
        return []
    heap_mb, sort_mb = tasks.container.heap_mb, tasks.settings[s.SORT_MB]
    evidence = f"{counted(len(attempts), f'{tasks.role} attempt')} ran out of a heap of {heap_mb:,} MB."
    remedy = "Double the heap. If that fails too, look in the code for records or values that are held whole."
    if tasks.phase.stage == REDUCE:
        remedy += f" If it fails in the shuffle, lower {s.SHUFFLE_INPUT_BUFFER}."
    elif tasks.settings[s.REDUCES] and sort_mb > heap_mb / 2:
        evidence += f" The sort buffer alone takes {sort_mb:,} MB."
        remedy = f"Raise the heap to twice the sort buffer or more, or lower {s.SORT_MB}."
        heap_mb = max(heap_mb, sort_mb)
    cost = f.failure_cost(tasks.application, attempts)
    finding = Finding(kind="out of memory", evidence=evidence, cost=cost, remedy=remedy)
    return [tasks.resize(finding, f.round_up_mb(2 * heap_mb))]


def _over_container(tasks: _Tasks) -> list[Finding]:
    attempts = [task for task in f.failed_with(tasks.application, "container") if task.stage == tasks.phase.stage]
    if not attempts:
        return []
    failures, heap_mb = [task.failure for task in attempts if task.failure], tasks.container.heap_mb
    verb = "was" if len(attempts) == 1 else "were"
    killed = f.describe_kill(tasks.granted_mb, failures)
    finding = Finding(
        kind="out of memory",
        evidence=f"{counted(len(attempts), f'{tasks.role} attempt')} {verb} {killed}. The heap is {heap_mb:,} MB.",
        cost=f.failure_cost(tasks.application, attempts),
        remedy="Enlarge the container and keep the heap. A streaming script or a native library lives outside it.",
    )
    container_mb = f.next_container_mb(max(tasks.granted_mb, heap_mb), heap_mb, failures)
    return [tasks.resize(finding, heap_mb, container_mb)]


def _skew_remedy(skew: f.Skew) -> str:
    if skew.stage == MAP:
        return f"The input is split unevenly. Lower {s.SPLIT_MAX}, or write it as splittable files of like size."
    return (
        "A few keys have most of the records, so more reducers will not help."
        " In the code, add a combiner, salt those keys, or use a partitioner that spreads them."
    )


def _spill(maps: _Tasks) -> list[Finding]:
    """A map always writes its output once. It writes it again, to merge it, only if the sort buffer was too small."""
    respilling = [task for task in maps.finished if task.spilled_records > task.emitted_records > 0]
    emitted = sum(task.emitted_records for task in maps.finished)
    respilled = sum(task.spilled_records - task.emitted_records for task in respilling)
    seconds = sum(task.end - (task.map_end or task.start) for task in respilling)
    if respilled <= _RESPILLED_SHARE * emitted or not f.matters(seconds, f.task_seconds(maps.application.tasks)):
        return []
    settings = maps.settings
    largest_bytes = max(task.emitted_bytes + _RECORD_METADATA_BYTES * task.emitted_records for task in respilling)
    needed_mb = math.ceil(largest_bytes / MB / settings[s.SPILL_PERCENT]) + 1
    evidence = (
        f"The maps wrote each record to disk {1 + respilled / emitted:.1f} times. One's output takes up to"
        f" {format_bytes(largest_bytes)} of a sort buffer that spills at"
        f" {settings[s.SORT_MB] * settings[s.SPILL_PERCENT]:,.0f} MB."
    )
    cost = Cost(seconds, "task-seconds", "at most")
    if not settings[s.SORT_MB] < needed_mb <= _LARGEST_SORT_MB:
        remedy = f"Use smaller splits ({s.SPLIT_MAX}) or a combiner, and merge in fewer passes ({s.SORT_FACTOR})."
        return [Finding(kind="spill", evidence=evidence, cost=cost, remedy=remedy)]
    remedy = "Enlarge the sort buffer to hold a map's output, and the heap by as much. Or use smaller splits."
    heap_mb = maps.container.heap_mb + needed_mb - settings[s.SORT_MB]
    finding = Finding(kind="spill", evidence=evidence, cost=cost, remedy=remedy)
    return [maps.resize(finding, heap_mb, more={s.SORT_MB: needed_mb})]


def _gc(tasks: _Tasks) -> list[Finding]:
    seconds, all_seconds = sum(task.gc_seconds for task in tasks.finished), f.task_seconds(tasks.finished)
    if seconds < max(f.LEAST_SECONDS, HEAVY_GC * all_seconds):
        return []
    heap_mb = tasks.container.heap_mb
    finding = Finding(
        kind="GC",
        evidence=(
            f"Garbage collection took {seconds / max(seconds, all_seconds):.0%} of the {tasks.role}s' time,"
            f" in heaps of {heap_mb:,} MB."
        ),
        cost=Cost(seconds, "task-seconds", "measured"),
        remedy="Give them more heap, or reuse objects in the code.",
    )
    return [tasks.resize(finding, f.round_up_mb(1.5 * heap_mb))]


def _small_files(maps: _Tasks, start_seconds: float) -> list[Finding]:
    """Where each is a map of its own."""
    files, count = maps.application.input_file_count, len(maps.finished)
    size = sum(task.input_bytes for task in maps.finished)
    if count < _MANY_FILES or not count / 2 <= files <= count * 2 or not 0 < size < files * f.SMALL_FILE_BYTES:
        return []
    needed = math.ceil(size / maps.settings[s.BLOCK_BYTES])
    seconds = min((count - needed) * start_seconds, f.task_seconds(maps.finished))
    if not f.matters(seconds, f.task_seconds(maps.application.tasks)):
        return []
    evidence = f"It read {files:,} files of {format_bytes(size / files)} on average, and started {count:,} maps for it."
    remedy = "Compact the input into files of about a block, or read it with CombineFileInputFormat."
    cost = Cost(seconds, "task-seconds", "estimated")
    return [Finding(kind="small files", evidence=evidence, cost=cost, remedy=remedy)]


def _idle_reducers(maps: _Tasks, reducers: _Tasks, maps_end: float) -> list[Finding]:
    """They fetch while they wait, so not all of the wait is lost."""
    seconds = sum(max(0.0, maps_end - task.start) for task in reducers.finished)
    if seconds <= _LEAST_IDLE_SECONDS * len(reducers.finished) or maps.settings[s.SLOW_START] >= _LATE_START:
        return []
    held = sum(tasks.granted_mb * f.task_seconds(tasks.finished) for tasks in (maps, reducers))
    if seconds * reducers.granted_mb < _IDLE_SHARE * held:
        return []
    finding = Finding(
        kind="idle reducers",
        evidence=(
            f"{counted(len(reducers.finished), 'reducer')} started {seconds / len(reducers.finished):,.0f} s"
            " before the last map ended, on average."
        ),
        cost=Cost(seconds * reducers.granted_mb / 1024, "GB-seconds", "at most"),
        remedy="Start the reducers later, which also leaves their containers to the maps.",
    )
    return [f.with_settings(maps.application, finding, {s.SLOW_START: _LATE_START}, 0)]


def _unused_heap(tasks: _Tasks, other_runs: Sequence[Application]) -> list[Finding]:
    """Never below what the rule for cutting memory permits, given all of the job's runs."""
    request_mb = tasks.container.request_mb
    if request_mb <= f.LEAST_UNUSED_MB or not tasks.finished:
        return []
    floor = task_floor(tasks.phase.stage, tasks.settings, [tasks.application, *other_runs])
    # A peak counts only the pages of a sort buffer that were written to.
    sort_mb = tasks.settings[s.SORT_MB] if tasks.phase.stage == MAP and tasks.settings[s.REDUCES] else 0
    heap_mb = f.round_up_mb(floor.heap_mb + sort_mb)
    needed_mb = max(floor.container_mb, heap_mb + floor.outside_heap_mb, heap_mb / tasks.settings[s.HEAP_RATIO])
    container_mb = granted_to(tasks.application, Container(tasks.role, f.round_up_mb(needed_mb)))
    unused_mb = tasks.granted_mb - container_mb
    if unused_mb < max(f.LEAST_UNUSED_MB, request_mb / 3) or heap_mb > tasks.container.heap_mb:
        return []
    finding = Finding(
        kind="unused heap",
        evidence=(
            f"A {tasks.role} has a heap of {tasks.container.heap_mb:,} MB in a container of {tasks.granted_mb:,} MB,"
            f" and its processes used at most {floor.peak_mb:,.0f} MB."
        ),
        cost=Cost(unused_mb / 1024 * f.task_seconds(tasks.finished), "GB-seconds", "measured"),
        remedy=f"Give the {tasks.role}s a smaller heap and container.",
    )
    if tasks.application.query:
        shared = "All the jobs of a Hive query share these, so take sizes from troika recommend --objective cost."
        return [replace(finding, remedy=f"{finding.remedy} {shared}")]
    return [tasks.resize(finding, heap_mb, container_mb)]
