"""MapReduce's record."""

from __future__ import annotations

from typing import TYPE_CHECKING

from troika_sim import settings as s
from troika_sim.engines.base import Engine
from troika_sim.engines.mapreduce import containers, limits, memory, usage
from troika_sim.engines.mapreduce.details import MAP, REDUCE, MapReduceDetails, details, has_conf, input_size

if TYPE_CHECKING:
    from collections.abc import Sequence

    from troika_sim.cluster import Cluster
    from troika_sim.engines.base import JobKind, LinkSeen
    from troika_sim.engines.findings import Finding
    from troika_sim.engines.mapreduce.lower import MapReduceModel
    from troika_sim.run import Application, InputFile, Task
    from troika_sim.settings import Settings
    from troika_sim.sizing import Container
    from troika_sim.space import Space
    from troika_sim.stats.fitting import Floats

_NO_CONF = "its _conf.xml is not beside it, so its settings are unknown. Copy that file too"


class MapReduce(Engine["MapReduceModel"]):
    name = "mapreduce"
    details_type = MapReduceDetails
    setting_prefixes = ("mapreduce.", "mapred.", "yarn.app.mapreduce.", "dfs.")
    queue_setting = s.QUEUE
    shape_settings = (s.MAP_MB, s.REDUCE_MB)
    # Each task starts a JVM.
    least_task_start_seconds = 0.5
    usual_task_start_seconds = 1.9

    def refusal(self, settings: Settings) -> str | None:
        return limits.refusal(settings)

    def derived(self, settings: Settings) -> Settings:
        sizes = {s.MAP_MB: containers.map_container(settings), s.REDUCE_MB: containers.reduce_container(settings)}
        return {key: container.request_mb for key, container in sizes.items() if settings[key] <= 0}

    def containers(self, settings: Settings) -> tuple[Container, list[Container]]:
        return containers.am_container(settings), containers.task_containers(settings)

    def held_mb_seconds(self, application: Application) -> float:
        return usage.held_mb_seconds(application)

    def held_vcore_seconds(self, application: Application) -> float:
        return usage.held_vcore_seconds(application)

    def used_mb_seconds(self, application: Application) -> float:
        return usage.used_mb_seconds(application)

    def findings(self, application: Application, other_runs: Sequence[Application]) -> list[Finding]:
        from troika_sim.engines.mapreduce.findings import findings

        return findings(application, other_runs, self.usual_task_start_seconds)

    def memory_findings(self, present: Settings, evidence: Sequence[Application]) -> list[str]:
        return memory.findings(present, evidence)

    def memory_demands(self, application: Application) -> dict[str, float]:
        return memory.demands(application)

    def input_size(self, application: Application) -> float:
        return input_size(application)

    def why_unusable(self, application: Application) -> str | None:
        return None if has_conf(application) else _NO_CONF

    def caveats(self, application: Application) -> list[str]:
        """A JobHistory server's list has neither settings nor tasks."""
        if has_conf(application) or not application.tasks:
            return []
        return [f"{_NO_CONF}, as its memory is counted at Hadoop's default sizes"]

    def complete(self, application: Application) -> Application:
        from troika_sim.engines.mapreduce.splits import with_maps_hint

        return with_maps_hint(application)

    def stage_label(self, stage: int) -> str:
        return "map" if stage == MAP else "reduce"

    def order_dependence(self, application: Application, other_runs: Sequence[Application]) -> str | None:
        if application.settings.get(s.REDUCES) == 0:
            return "it has no reducers, so each split becomes an output file"
        return None

    def off_limits(self, settings: Settings) -> set[str]:
        """A job without reducers never gets any."""
        return set() if settings[s.REDUCES] else {s.REDUCES}

    def calibrate(
        self, applications: Sequence[Application], cluster: Cluster, others: Sequence[Floats]
    ) -> MapReduceModel:
        from troika_sim.engines.mapreduce.calibrate import calibrate

        return calibrate(applications, cluster, others)

    def cold_model(self, kind: JobKind, files: Sequence[InputFile], settings: Settings) -> MapReduceModel:
        from troika_sim.engines.mapreduce.cold_start import cold_model

        return cold_model(kind, files, settings)

    def space(
        self, model: MapReduceModel, present: Settings, cluster: Cluster, evidence: Sequence[Application]
    ) -> Space:
        from troika_sim.engines.mapreduce.space import search_space

        return search_space(model, present, cluster, evidence)

    def reads_output_of(self, reader: Application, writer: Application) -> bool:
        if writer.engine != self.name or details(reader).input_format not in ("files", "old files"):
            return False
        reducers = writer.finished(REDUCE)
        written = sum(task.output_bytes for task in reducers)
        read = sum(task.input_bytes for task in reader.finished(MAP))
        return reader.input_file_count == len(reducers) and 0.8 * written < read < 1.2 * written

    def with_writer(self, model: MapReduceModel, writer_settings: Settings) -> MapReduceModel:
        return model.reading(max(1, writer_settings[s.REDUCES]))

    def hosts(self, application: Application) -> set[str]:
        return (super().hosts(application) | {application.am_host}) - {""}

    def nodes_reached(self, application: Application) -> float:
        return len(application.finished(MAP)) / 3

    def workers_at_once(self, application: Application) -> dict[str, float]:
        from troika_sim.engines.mapreduce.placement import maps_at_once

        return maps_at_once(application)

    def computing_tasks(self, application: Application) -> Sequence[Task]:
        """A reducer may only be waiting for maps."""
        return application.finished(MAP)

    def link_seen(self, application: Application) -> LinkSeen:
        from troika_sim.engines.mapreduce.placement import link_seen

        return link_seen(application, self.usual_task_start_seconds)

    def input_files(self, model: MapReduceModel) -> Sequence[InputFile]:
        return model.input.files

    def with_blocks(self, model: MapReduceModel, block_bytes: int | None, copies: int | None) -> MapReduceModel:
        return model.rewritten(block_bytes, copies)

    def fill_cores(self, settings: Settings, cores: int) -> Settings:
        return {s.REDUCES: max(settings[s.REDUCES], cores)} if settings[s.REDUCES] else {}
