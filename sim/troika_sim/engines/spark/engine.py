"""Spark's record."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from msgspec import structs

from troika_sim import settings as s
from troika_sim.engines.base import Engine
from troika_sim.engines.spark import answer, caveats, containers, usage
from troika_sim.engines.spark.details import SparkDetails, details, input_size, ran_on_yarn
from troika_sim.engines.spark.driver import DriverRule, driver_demands
from troika_sim.engines.spark.memory import MemoryRule, demands
from troika_sim.stats.simulator_error import SimulatorError

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from troika_sim.cluster import Cluster
    from troika_sim.engines.base import JobKind, LinkSeen
    from troika_sim.engines.findings import Finding
    from troika_sim.engines.spark.lower import SparkModel
    from troika_sim.run import Application, InputFile
    from troika_sim.settings import Settings
    from troika_sim.sizing import Container
    from troika_sim.space import Space
    from troika_sim.stats.fitting import Floats


class Spark(Engine["SparkModel"]):
    name = "spark"
    details_type = SparkDetails
    simulator_error = SimulatorError(slope=0.05, local=0.08)
    """As `python -m bench.spark_accuracy --ranges` fits them."""
    setting_prefixes = ("spark.", "dfs.")
    queue_setting = s.SPARK_QUEUE
    shape_settings = (s.DYNAMIC, s.EXECUTORS, s.EXECUTOR_CORES, s.EXECUTOR_MB, s.TASK_CPUS)
    companions: ClassVar[Mapping[str, str]] = {
        s.EXECUTOR_OVERHEAD_MB: "Keeps the memory outside the heap that an executor's tasks may need.",
        s.ADVISORY_BYTES: "Sets the size of the pieces into which a skewed partition is split.",
        s.PARALLELISM: "Keeps the partitions as they are with today's cores, so that the answer stays the same.",
    }

    def refusal(self, settings: Settings) -> str | None:
        return containers.refusal(settings)

    def containers(self, settings: Settings) -> tuple[Container, list[Container]]:
        return containers.am_container(settings), [containers.executor_container(settings)]

    def client_mb(self, settings: Settings) -> int:
        return containers.driver_container(settings).request_mb if settings[s.DEPLOY_MODE] == "client" else 0

    def held_mb_seconds(self, application: Application) -> float:
        return usage.held_mb_seconds(application)

    def held_vcore_seconds(self, application: Application) -> float:
        return usage.held_vcore_seconds(application)

    def used_mb_seconds(self, application: Application) -> float:
        return usage.used_mb_seconds(application)

    def input_size(self, application: Application) -> float:
        return input_size(application)

    def why_unusable(self, application: Application) -> str | None:
        return caveats.why_unusable(application)

    def caveats(self, application: Application) -> list[str]:
        return caveats.caveats(application)

    def complete(self, application: Application) -> Application:
        """Outside YARN, the cluster decides how many executors a job gets."""
        from troika_sim.engines.spark.placement import granted_executors

        if ran_on_yarn(application) or application.all_settings[s.DYNAMIC]:
            return application
        settings = {**application.settings, s.EXECUTORS: max(1, granted_executors(application))}
        return structs.replace(application, settings=settings)

    def findings(self, application: Application, other_runs: Sequence[Application]) -> list[Finding]:
        from troika_sim.engines.spark.findings import findings

        return findings(application, other_runs)

    def memory_findings(self, present: Settings, evidence: Sequence[Application]) -> list[str]:
        return MemoryRule(present, evidence).findings() + DriverRule(present, evidence).findings()

    def memory_demands(self, application: Application) -> dict[str, float]:
        return demands(application) | driver_demands(application)

    def order_dependence(self, application: Application, other_runs: Sequence[Application]) -> str | None:
        return answer.order_dependence(application, other_runs)

    def repartitioning_settings(self, application: Application, other_runs: Sequence[Application]) -> dict[str, str]:
        return answer.repartitioning_settings(application, other_runs)

    def partition_holds(self, application: Application, other_runs: Sequence[Application]) -> Settings:
        return answer.partition_holds(application, other_runs)

    def changes_workers(self, application: Application, changes: Settings) -> bool:
        return answer.changes_cores(application, changes)

    def calibrate(self, applications: Sequence[Application], cluster: Cluster, others: Sequence[Floats]) -> SparkModel:
        from troika_sim.engines.spark.calibrate import calibrate

        return calibrate(applications, cluster, others)

    def cold_model(self, kind: JobKind, files: Sequence[InputFile], settings: Settings) -> SparkModel:
        from troika_sim.engines.spark.cold_start import cold_model

        return cold_model(kind, files, settings)

    def space(self, model: SparkModel, present: Settings, cluster: Cluster, evidence: Sequence[Application]) -> Space:
        from troika_sim.engines.spark.space import search_space

        return search_space(model, present, cluster, evidence)

    def hosts(self, application: Application) -> set[str]:
        """A driver in client mode is not on a worker."""
        return super().hosts(application) | {executor.host for executor in details(application).executors}

    def nodes_reached(self, application: Application) -> float:
        return len(details(application).executors)

    def workers_at_once(self, application: Application) -> dict[str, float]:
        from troika_sim.engines.spark.placement import executors_at_once

        return executors_at_once(application)

    def cores_reserved(self, application: Application) -> float:
        most = max(self.workers_at_once(application).values(), default=0)
        return float(most * application.all_settings[s.EXECUTOR_CORES])

    def link_seen(self, application: Application) -> LinkSeen:
        from troika_sim.engines.spark.placement import link_seen

        return link_seen(application)

    def most_workers(self, settings: Settings) -> int:
        return int(settings[s.MAX_EXECUTORS if settings[s.DYNAMIC] else s.EXECUTORS])

    def shortfall(self, model: SparkModel, settings: Settings, cluster: Cluster) -> str | None:
        return model.allocation(settings).shortfall(settings, cluster)

    def workers_asked(self, changes: Settings) -> int:
        return int(changes.get(s.EXECUTORS) or changes.get(s.MAX_EXECUTORS) or 0)

    def scale_workers(self, settings: Settings, growth: float) -> Settings:
        return {s.EXECUTORS: round(settings[s.EXECUTORS] * growth)}
