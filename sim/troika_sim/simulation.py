"""Simulates a job under some settings, alone or beside other jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from troika_sim.calibrate import Job
from troika_sim.cluster import Cluster, Queue
from troika_sim.kernel import build
from troika_sim.kernel.loop import simulate
from troika_sim.kernel.tables import Site, Workload
from troika_sim.settings import Settings

_CONTAINER_DRAWS = 240
"""A small job depends on its luck, and is simulated several times: up to about this many containers in all."""
_TASKS_A_CONTAINER = 4
"""So many tasks of a reusable pool count as one."""
_MOST_DRAWS = 16
_RACE_SECONDS = 2.0


@dataclass(frozen=True)
class Simulated:
    seconds: float = np.inf
    spread: float = 0.0
    """Of log seconds, over the draws."""
    memory_gb_seconds: float = 0.0
    peak_mb: float = 0.0
    fails: str | None = None


Edit = Callable[[Site, Workload], None]


@dataclass(frozen=True)
class Simulator:
    job: Job
    cluster: Cluster
    beside: tuple[Job, ...] = ()
    """Jobs that share the cluster, with their first runs' settings."""
    head_start: float = 0.0
    """Seconds from this job's submission to theirs. Negative if they come first."""
    _sites: dict[tuple[Queue, ...], tuple[Site, dict[str, int]]] = field(default_factory=dict)

    def failure(self, settings: Sequence[Settings], scale: float) -> str | None:
        for step, own in zip(self.job.steps, settings, strict=True):
            if reason := step.model.failure(own, self.cluster, scale):
                return reason
        return None

    def lower(self, settings: Sequence[Settings], scale: float) -> tuple[Site, Workload]:
        parts: list[Workload] = []
        queues, order = [], []
        others = ((job, job.settings({}), 1.0, self.head_start) for job in self.beside)
        for job, own, growth, delay in [(self.job, settings, scale, -self.head_start), *others]:
            first = len(parts)
            for step, model, step_settings in zip(job.steps, job.models(own), own, strict=True):
                order += [(first + before, len(parts)) for before in step.after]
                parts.append(model.lower(step_settings, self.cluster, growth))
                parts[-1].applications["gap"] = step.gap_seconds + (0.0 if step.after else max(0.0, delay))
                queues.append(self.cluster.queue(step_settings[model.queue_setting]))
        if (key := tuple(queues)) not in self._sites:
            self._sites[key] = build.site(self.cluster, queues)
        site, rows = self._sites[key]
        load = build.joined(parts, order)
        # Of jobs that are submitted together, either may get its master first, and with it the containers.
        load.applications["jitter"] = _RACE_SECONDS * bool(self.beside and not self.head_start)
        load.applications["queue"] = [rows[queue.path] for queue in queues]
        return site, load

    def run(self, settings: Sequence[Settings], scale: float = 1.0, edit: Edit | None = None) -> Simulated:
        """`settings` has each step's. `edit` may change the tables first, to ask what if."""
        if reason := self.failure(settings, scale):
            return Simulated(fails=reason)
        site, load = self.lower(settings, scale)
        if edit:
            site = Site(*(table.copy() for table in site))
            edit(site, load)
        size = max(1, len(load.tasks) // (_TASKS_A_CONTAINER if load.pools["reusable"].all() else 1))
        outcome = simulate(site, load, min(_MOST_DRAWS, max(1, _CONTAINER_DRAWS // size)))
        own = len(self.job.steps)
        seconds = outcome.seconds[:, :own].max(axis=1) - outcome.starts[:, :own].min(axis=1)
        if not np.isfinite(seconds).all():
            return Simulated(fails="the job never ends: its master leaves no node or queue room for its tasks")
        logs = np.log(seconds)
        mean = float(logs.sum()) / len(logs)
        spread = float((logs - mean) @ (logs - mean) / len(logs)) ** 0.5
        memory = float(outcome.memory_mb_seconds[:, :own].sum()) / len(logs) / 1024
        return Simulated(float(np.exp(mean)), spread, memory, float(outcome.peak_mb.max()))
