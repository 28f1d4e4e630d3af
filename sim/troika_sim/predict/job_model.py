"""A job's model: an engine's model for each of its applications, and the order that they run in."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from troika_sim import engines
from troika_sim.cluster import Cluster
from troika_sim.engines.base import Engine, Model
from troika_sim.run import Application, Run
from troika_sim.settings import DEFAULTS, Settings, for_step

MAX_FITTED_RUNS = 12
"""The first and the latest. This caps the time of a fit. Any more still correct the simulator."""
_GRANT_SECONDS = 0.5
"""The kernel adds the wait for a node's heartbeat to every gap: on average, half of the default second."""
_SAME_INPUT = 0.005
"""Readers overshoot their splits, so the count of one input's bytes varies a little with the split size."""
_ADMISSION_SECONDS = 3.0
"""From submission to the ApplicationMaster's start on an idle cluster, as estimated. The kernel simulates any more."""


@dataclass(frozen=True)
class Step:
    application: Application
    """From the first run."""
    model: Model
    after: tuple[int, ...]
    """The steps that it waits for."""
    gap_seconds: float
    reads: int | None
    """The step that writes this one's input files."""
    evidence: tuple[Application, ...] = ()
    """From every run that was given, the failed ones too: what they show of its memory limits the search."""

    @property
    def engine(self) -> Engine[Any]:
        return engines.named(self.application.engine)


@dataclass(frozen=True)
class JobModel:
    steps: tuple[Step, ...]

    @cached_property
    def main(self) -> int:
        """The step that took longest. Of a Hive query's, among those in which Hive fixes fewest settings."""
        fixed = [len(step.application.fixed) if step.application.query else 0 for step in self.steps]
        return self._longest(index for index, count in enumerate(fixed) if count == min(fixed))

    def _longest(self, indices: Iterable[int]) -> int:
        return max(indices, key=lambda index: self.steps[index].application.seconds)

    @cached_property
    def critical_path(self) -> list[int]:
        """The steps that the first run's end waited for, in their order."""
        ends: list[float] = []
        for step in self.steps:
            free = max((ends[index] for index in step.after), default=0.0)
            ends.append(free + step.gap_seconds + step.application.seconds)
        path = [ends.index(max(ends))]
        while before := self.steps[path[0]].after:
            path.insert(0, max(before, key=ends.__getitem__))
        return path

    @cached_property
    def leads(self) -> dict[str, int]:
        """For each name that settings can be given under, the index of its longest step.

        Those on the critical path come first. A job whose steps have no names has only the empty name.
        """
        names = [step.application.action for step in self.steps] if len(self.steps) > 1 else []
        indices: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            if name:
                indices.setdefault(name, []).append(index)
        found = {name: self._longest(of_name) for name, of_name in indices.items()}

        def rank(name: str) -> tuple[bool, float]:
            return found[name] not in self.critical_path, -self.steps[found[name]].application.seconds

        return {name: found[name] for name in sorted(found, key=rank)} or {"": self.main}

    def settings(self, changes: Settings) -> list[Settings]:
        """Each step's, with these changes. Where a flag reaches several, what a lesser one's code sets stays."""
        settings: list[Settings] = []
        for index, step in enumerate(self.steps):
            application = step.application
            reaching = for_step(changes, application.action)
            if index not in self.leads.values():
                reaching = {key: value for key, value in reaching.items() if key not in application.fixed}
            settings.append({**DEFAULTS, **application.settings, **reaching})
        return settings

    def most_asked(self, changes: Settings) -> list[float]:
        """By each step in turn."""
        steps = zip(self.steps, self.settings(changes), strict=True)
        return [figure for step, settings in steps for figure in step.engine.most_asked(settings)]

    def asks_no_more(self, changes: Settings, most: Sequence[float]) -> bool:
        return all(map(operator.le, self.most_asked(changes), most))

    def coordinates(self, settings: Sequence[Settings], scale: float) -> list[float]:
        """Those of each step that takes settings, counting for as much as the step lasts."""
        longest = self.steps[self.main].application.seconds or 1.0
        coordinates = []
        for index in self.leads.values():
            step = self.steps[index]
            weight = (step.application.seconds / longest) ** 0.5
            coordinates += [x * weight for x in step.model.coordinates(settings[index], scale)]
        return coordinates

    def models(self, settings: Sequence[Settings]) -> list[Model]:
        return [
            step.model if step.reads is None else step.engine.with_writer(step.model, settings[step.reads])
            for step in self.steps
        ]

    @cached_property
    def _input_size(self) -> float:
        return input_size(self.steps[0].application)

    def scale_of(self, run: Run) -> float:
        """A run's input over the first run's."""
        first, size = self._input_size, input_size(run.applications[0])
        return size / first if first and size and abs(size / first - 1) > _SAME_INPUT else 1.0


def input_size(application: Application) -> float:
    return engines.named(application.engine).input_size(application)


def with_implied_settings(run: Run) -> Run:
    """With the settings that only its tasks reveal."""
    return Run(tuple(engines.named(application.engine).complete(application) for application in run.applications))


def ran_together(run: Run) -> bool:
    """A workflow may be put together from actions that ran apart, which show nothing of its own timing."""
    groups = {application.group for application in run.applications}
    return len(groups) == 1 and groups != {""}


def calibrate(
    runs: Sequence[Run],
    cluster: Cluster,
    order: Mapping[int, tuple[int, ...]] | None = None,
    others: Sequence[JobModel] = (),
    unfitted: Sequence[Run] = (),
) -> JobModel:
    """`runs` all succeeded on `cluster`, with the same steps. Without `order`, a step follows all that had ended.

    `unfitted` are the job's other runs, such as those that failed. They count only as evidence on memory.
    """
    every_run = [*runs, *unfitted]
    runs = [runs[0], *sorted(runs[1:], key=lambda run: -run.started_ms)][:MAX_FITTED_RUNS]
    other_steps = [step for job in others for step in job.steps]
    first, steps = runs[0].applications, []
    for index, application in enumerate(first):
        other_costs = [step.model.costs for step in other_steps if step.application.engine == application.engine]
        engine = engines.named(application.engine)
        model = engine.calibrate([run.applications[index] for run in runs], cluster, other_costs)
        ended = tuple(i for i in range(index) if first[i].ended_ms <= application.started_ms)
        after = ended if order is None else order[index]
        gaps = [_gap_seconds(run, index, after) for run in runs if not order or ran_together(run)] or [0.0]
        reads = next((i for i in reversed(after) if engine.reads_output_of(application, first[i])), None)
        gap_seconds = max(0.0, median(gaps) - (_GRANT_SECONDS if after else 0.0))
        evidence = tuple(app for run in every_run for app in _same_step(run, runs[0], index))
        steps.append(Step(application, model, after=after, gap_seconds=gap_seconds, reads=reads, evidence=evidence))
    return JobModel(tuple(steps))


def _same_step(run: Run, first: Run, index: int) -> list[Application]:
    """A run that failed may lack steps. Where it is then unclear which is which, all that might be this one count."""
    wanted = first.applications[index]
    candidates = [run.applications[index]] if len(run.applications) == len(first.applications) else run.applications
    return [
        application
        for application in candidates
        if application.engine == wanted.engine
        and (application.action == wanted.action or not application.action or not wanted.action)
    ]


def _gap_seconds(run: Run, index: int, after: tuple[int, ...]) -> float:
    applications = run.applications
    free_ms = max((applications[i].ended_ms for i in after), default=run.started_ms)
    queued_seconds = max(0.0, applications[index].queue_wait_seconds - _ADMISSION_SECONDS)
    return (applications[index].started_ms - free_ms) / 1000 - queued_seconds
