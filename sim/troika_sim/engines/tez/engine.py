"""The record of Hive on Tez."""

from __future__ import annotations

from typing import TYPE_CHECKING

from troika_sim import settings as s
from troika_sim.engines.base import Engine
from troika_sim.engines.tez import answer, containers, memory, usage
from troika_sim.engines.tez.details import PREFIXES, TezDetails, details, input_size

if TYPE_CHECKING:
    from collections.abc import Sequence

    from troika_sim.cluster import Cluster
    from troika_sim.engines.base import JobKind
    from troika_sim.engines.findings import Finding
    from troika_sim.engines.tez.lower import TezModel
    from troika_sim.run import Application, InputFile, Task
    from troika_sim.settings import Settings
    from troika_sim.sizing import Container
    from troika_sim.space import Space
    from troika_sim.stats.fitting import Floats

_NO_SETTINGS = (
    "its session's file is not in app_data beside dag_data, so its settings are unknown. Copy that folder too"
)
_NO_OWN_SETTINGS = (
    "no file of HiveProtoLoggingHook has this query,"
    " so its settings are taken to be those that its session started with"
)


class Tez(Engine["TezModel"]):
    name = "tez"
    details_type = TezDetails
    setting_prefixes = (*PREFIXES, s.REDUCES)
    queue_setting = s.TEZ_QUEUE

    def refusal(self, settings: Settings) -> str | None:
        return containers.refusal(settings)

    def containers(self, settings: Settings) -> tuple[Container, list[Container]]:
        return containers.am_container(settings), [containers.task_container(settings)]

    def held_mb_seconds(self, application: Application) -> float:
        return usage.held_mb_seconds(application)

    def held_vcore_seconds(self, application: Application) -> float:
        return usage.held_vcore_seconds(application)

    def used_mb_seconds(self, application: Application) -> float:
        return usage.used_mb_seconds(application)

    def memory_findings(self, present: Settings, evidence: Sequence[Application]) -> list[str]:
        return memory.findings(evidence)

    def memory_demands(self, application: Application) -> dict[str, float]:
        return super().memory_demands(application) | {"heap peak": memory.peak_heap_mb(application)}

    def input_size(self, application: Application) -> float:
        return input_size(application)

    def why_unusable(self, application: Application) -> str | None:
        found = details(application)
        if not found.has_settings:
            return _NO_SETTINGS
        if not application.task_count or {task.stage for task in application.tasks} - {
            v.number for v in found.vertices
        }:
            return "its history has no tasks, or lacks their vertices. Tez drops events when its queue of them is full"
        return None

    def caveats(self, application: Application) -> list[str]:
        found = details(application)
        if not found.has_settings:
            return [f"{_NO_SETTINGS}, as its memory is counted at Hive's default sizes"]
        return [] if found.has_own_settings else [_NO_OWN_SETTINGS]

    def findings(self, application: Application, other_runs: Sequence[Application]) -> list[Finding]:
        from troika_sim.engines.tez.findings import findings

        return findings(application, other_runs)

    def stage_label(self, stage: int) -> str:
        return f"vertex {stage}"

    def order_dependence(self, application: Application, other_runs: Sequence[Application]) -> str | None:
        return answer.order_dependence(application, other_runs)

    def repartitioning_settings(self, application: Application, other_runs: Sequence[Application]) -> dict[str, str]:
        how = "Hive works out how many splits it wants from the containers that fit"
        return {s.TEZ_CONTAINER_MB: how}

    def calibrate(self, applications: Sequence[Application], cluster: Cluster, others: Sequence[Floats]) -> TezModel:
        from troika_sim.engines.tez.calibrate import calibrate

        return calibrate(applications, cluster, others)

    def cold_model(self, kind: JobKind, files: Sequence[InputFile], settings: Settings) -> TezModel:
        from troika_sim.engines.tez.cold_start import cold_model

        return cold_model(kind, files, settings)

    def space(self, model: TezModel, present: Settings, cluster: Cluster, evidence: Sequence[Application]) -> Space:
        from troika_sim.engines.tez.space import search_space

        return search_space(model, present, cluster, evidence)

    def nodes_reached(self, application: Application) -> float:
        return len(details(application).containers) / 3

    def workers_at_once(self, application: Application) -> dict[str, float]:
        import numpy as np

        from troika_sim.stats.contention import concurrency

        spans: dict[str, list[tuple[float, float]]] = {}
        for task in application.tasks:
            if task.succeeded:
                spans.setdefault(task.host, []).append((task.start, task.end))
        return {host: concurrency(np.array(on_host))[1].max() for host, on_host in spans.items()}

    def computing_tasks(self, application: Application) -> Sequence[Task]:
        ready = usage.inputs_ready(application)
        return [task for task in application.tasks if task.start >= ready.get(task.stage, 0.0)]
