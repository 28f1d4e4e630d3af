"""Simulates a job under some settings, alone or beside other jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from troika_sim.cluster import Cluster, Queue
from troika_sim.errors import TooLargeError
from troika_sim.kernel import build
from troika_sim.kernel.loop import simulate
from troika_sim.kernel.tables import Site, Workload
from troika_sim.predict.job_model import JobModel
from troika_sim.settings import Settings

_CONTAINER_DRAWS = 240
"""A small job's time is much a matter of chance, so it is simulated several times: about this many containers in all.
That trades speed against noise, as do the next two."""
_TASKS_A_CONTAINER = 4
"""So many tasks of a reusable pool count as one."""
_MOST_DRAWS = 16
_RACE_SECONDS = 2.0
"""How far apart jobs that are submitted together may reach the ResourceManager. An estimate."""


@dataclass(frozen=True)
class SimulatedRun:
    seconds: float = np.inf
    spread: float = 0.0
    """Of log seconds, over the draws."""
    memory_gb_seconds: float = 0.0
    vcore_seconds: float = 0.0
    peak_mb: float = 0.0
    least_seconds: float = 0.0
    """What its measured CPU needs of its slots."""
    fails: str | None = None
    is_too_large: bool = False


Edit = Callable[[Site, Workload], None]
Sites = dict[tuple[Queue, ...], tuple[Site, dict[str, int]]]


class Submission(NamedTuple):
    """A job as it is submitted."""

    job: JobModel
    settings: Sequence[Settings]
    scale: float
    delay: float


def assemble(cluster: Cluster, submissions: Sequence[Submission], sites: Sites) -> tuple[Site, Workload]:
    """The kernel's tables for jobs that share a cluster. `sites` keeps the cluster's tables for the next call."""
    parts: list[Workload] = []
    queues, order = [], []
    for job, settings, scale, delay in submissions:
        first = len(parts)
        for step, model, step_settings in zip(job.steps, job.models(settings), settings, strict=True):
            order += [(first + before, len(parts)) for before in step.after]
            parts.append(model.lower(step_settings, cluster, scale))
            parts[-1].applications["gap"] = step.gap_seconds + (0.0 if step.after else delay)
            queues.append(cluster.queue(step_settings[step.engine.queue_setting]))
    if (key := tuple(queues)) not in sites:
        sites[key] = build.site(cluster, queues)
    site, rows = sites[key]
    load = build.join(parts, order)
    load.applications["queue"] = [rows[queue.path] for queue in queues]
    return site, load


def draws(load: Workload) -> int:
    containers = len(load.tasks) // _TASKS_A_CONTAINER if load.pools["reusable"].all() else len(load.tasks)
    return min(_MOST_DRAWS, max(1, _CONTAINER_DRAWS // max(1, containers)))


@dataclass(frozen=True)
class Simulator:
    job: JobModel
    cluster: Cluster
    beside: tuple[JobModel, ...] = ()
    """Jobs that share the cluster, with their first runs' settings."""
    head_start: float = 0.0
    """Seconds from this job's submission to theirs. Negative if they come first."""
    _sites: Sites = field(default_factory=dict)

    def failure(self, settings: Sequence[Settings], scale: float) -> str | None:
        for step, step_settings in zip(self.job.steps, settings, strict=True):
            if reason := step.model.failure(step_settings, self.cluster, scale):
                return reason
        return None

    def lower(self, settings: Sequence[Settings], scale: float) -> tuple[Site, Workload]:
        submissions = [Submission(self.job, settings, scale, max(0.0, -self.head_start))]
        submissions += [Submission(job, job.settings({}), 1.0, max(0.0, self.head_start)) for job in self.beside]
        site, load = assemble(self.cluster, submissions, self._sites)
        # Of jobs that are submitted together, either may start its ApplicationMaster first, and take the containers.
        if self.beside and not self.head_start:
            load.applications["jitter"] = _RACE_SECONDS
        return site, load

    def run(self, settings: Sequence[Settings], scale: float = 1.0, edit: Edit | None = None) -> SimulatedRun:
        """`settings` has each step's. `edit` may change the tables first, to ask what if."""
        if reason := self.failure(settings, scale):
            return SimulatedRun(fails=reason)
        try:
            site, load = self.lower(settings, scale)
        except TooLargeError as error:
            return SimulatedRun(fails=str(error), is_too_large=True)
        if edit:
            site = Site(*(table.copy() for table in site))
            edit(site, load)
        outcome = simulate(site, load, draws(load))
        steps = len(self.job.steps)
        seconds = outcome.seconds[:, :steps].max(axis=1) - outcome.starts[:, :steps].min(axis=1)
        if not np.isfinite(seconds).all():
            return SimulatedRun(
                fails="the job never ends: its ApplicationMaster leaves no node or queue room for its tasks"
            )
        logs = np.log(seconds)
        mean = float(logs.sum()) / len(logs)
        spread = float((logs - mean) @ (logs - mean) / len(logs)) ** 0.5
        memory = float(outcome.memory_mb_seconds[:, :steps].sum()) / len(logs) / 1024
        return SimulatedRun(
            seconds=float(np.exp(mean)),
            spread=spread,
            memory_gb_seconds=memory,
            vcore_seconds=float(outcome.vcore_seconds[:, :steps].sum()) / len(logs),
            peak_mb=float(outcome.peak_mb.max()),
            least_seconds=float(load.applications["least_seconds"][:steps].max()),
        )
