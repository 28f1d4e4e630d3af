"""The least memory that advice may leave a Tez task, by what the query's runs showed.

Tez counts the heap that a JVM has committed, which is at least what it uses. By default it counts nothing outside the
heap, so that room is never cut.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from troika_sim import settings as s
from troika_sim.engines import memory_rule
from troika_sim.engines.findings import task_seconds
from troika_sim.engines.memory_rule import MARGIN
from troika_sim.engines.tez.containers import task_container
from troika_sim.engines.tez.details import details
from troika_sim.run import Application, Task
from troika_sim.settings import Settings

_RESPILLED_SHARE = 0.5


def gc_share(application: Application) -> float:
    return sum(task.gc_seconds for task in application.tasks) / max(1e-3, task_seconds(application.tasks))


def pressure(application: Application) -> list[str]:
    return [*memory_rule.out_of_memory(application), *memory_rule.heavy_gc(gc_share(application))]


def spilling_maps(application: Application) -> list[Task]:
    """Those that wrote their output twice. A reducer's counters mix its input's spills with its output's."""
    scans = (vertex.number for vertex in details(application).vertices if vertex.table)
    maps = (task for number in scans for task in application.finished(number))
    return [task for task in maps if task.spilled_records > (1 + _RESPILLED_SHARE) * task.shuffle_write_records]


def peak_heap_mb(application: Application) -> float:
    return max((task.committed_heap_mb for task in application.tasks), default=0.0)


@dataclass(frozen=True, kw_only=True)
class Floor:
    """None of the figures is above what a task has now."""

    heap_mb: int
    outside_heap_mb: int
    peak_mb: float
    """Of the committed heap. Zero where no run counted it."""
    has_pressure: bool

    def permits(self, settings: Settings) -> bool:
        task = task_container(settings)
        return task.heap_mb >= self.heap_mb and task.request_mb - task.heap_mb >= self.outside_heap_mb

    def resize(self, present: Settings, size_mb: int) -> Settings:
        """The changes for a container of this size. A heap is set only where the one that follows would not do."""
        now = task_container(present)
        heap_mb = min(int(size_mb * now.heap_mb / now.request_mb), size_mb - self.outside_heap_mb)
        sized = {s.TEZ_CONTAINER_MB: size_mb}
        is_derived = not present[s.TEZ_HEAP] and self.permits({**present, **sized})
        return sized if is_derived else sized | {s.TEZ_HEAP: max(1, heap_mb)}


def floor(present: Settings, evidence: Sequence[Application]) -> Floor:
    now = task_container(present)
    peak_mb = max(map(peak_heap_mb, evidence), default=0.0)
    is_measured = any(app.status == "succeeded" and peak_heap_mb(app) for app in evidence)
    heap_mb = MARGIN * peak_mb if is_measured else math.inf
    pressed = [application for application in evidence if pressure(application)]
    for application in pressed:
        growth = MARGIN if memory_rule.out_of_memory(application) else 1
        heap_mb = max(heap_mb, growth * task_container(application.all_settings).heap_mb)
    return Floor(
        heap_mb=math.ceil(min(heap_mb, now.heap_mb)),
        outside_heap_mb=now.request_mb - now.heap_mb,
        peak_mb=peak_mb,
        has_pressure=bool(pressed),
    )


def is_shared(evidence: Sequence[Application]) -> bool:
    """Whether the first run, which has the present settings, had a session that is not known to be its own."""
    return any(details(app).is_shared or not details(app).has_settings for app in evidence[:1])


def findings(evidence: Sequence[Application]) -> list[str]:
    sentences = memory_rule.describe_pressure({application.id: pressure(application) for application in evidence})
    hungriest = max(evidence, key=peak_heap_mb, default=None)
    if hungriest and (peak_mb := peak_heap_mb(hungriest)):
        heap_mb = task_container(hungriest.all_settings).heap_mb
        sentences.append(f"A task's JVM committed up to {peak_mb:,.0f} MB, when its heap was {heap_mb:,} MB.")
    else:
        sentences.append("No history shows a task's heap, so its container is not cut.")
    if is_shared(evidence):
        sentences.append(
            "The query shares its Tez session, whose containers keep their sizes. So those, and the"
            " ApplicationMaster's settings, stay as they are."
        )
    return sentences
