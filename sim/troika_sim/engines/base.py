"""What the rest of Troika asks of an engine, and of its model of one application.

Reading histories needs an engine but no simulator. So a record imports NumPy and Numba only in the methods that use
them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from troika_sim.settings import bare
from troika_sim.stats.simulator_error import USUAL_ERROR, SimulatorError

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from msgspec import Struct

    from troika_sim.cluster import Cluster
    from troika_sim.engines.findings import Finding
    from troika_sim.kernel.tables import Workload
    from troika_sim.run import Application, InputFile, Task
    from troika_sim.settings import Settings
    from troika_sim.sizing import Container
    from troika_sim.space import Space
    from troika_sim.stats.fitting import Floats


class Model(Protocol):
    """Work, never contended durations. `settings` always holds every catalogued setting."""

    @property
    def costs(self) -> Floats: ...

    def failure(self, settings: Settings, cluster: Cluster, scale: float) -> str | None:
        """Why the application would fail."""

    def lower(self, settings: Settings, cluster: Cluster, scale: float) -> Workload:
        """The kernel's tables for `scale` times the first run's input."""

    def coordinates(self, settings: Settings, scale: float) -> list[float]:
        """Where these settings lie, in units of a change that could surprise the model."""

    def facts(self, settings: Settings, cluster: Cluster, scale: float) -> dict[str, float]:
        """Counts that explain to a person what the settings do, each by its name."""

    def unseen(self, settings: Settings, cluster: Cluster) -> tuple[str, float] | None:
        """A mechanism that these settings use and no run has shown, with the std that it adds to log seconds."""


M = TypeVar("M", bound=Model)


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """A guess at what a job's code does, for a job that has not run."""

    record_bytes: float
    record_seconds: float
    shuffled: float
    """Bytes for each byte of input, as is `written`."""
    shuffled_record_bytes: float
    written: float
    shuffles: int
    am_start_seconds: float = 3.0
    closing_seconds: float = 0.3
    variation: float = 0.1


class LinkSeen(NamedTuple):
    """The fastest that a node is known to have received, and whether a shuffle waited on that."""

    mbit_s: float = 0.0
    was_bottleneck: bool = False


@dataclass(frozen=True)
class Restriction:
    """A setting that changes only if the job's owner lists it under `allow`."""

    setting: str
    cause: str
    """In plain words, with no value from the job's code or data."""


class Engine(ABC, Generic[M]):
    """All that is known of one engine. `settings` always holds every catalogued setting."""

    name: ClassVar[str]
    details_type: ClassVar[type[Struct]]
    """Of `Application.details`. It is stored, so it holds no name, path or other text of the user's."""
    simulator_error: ClassVar[SimulatorError] = USUAL_ERROR

    # Settings

    setting_prefixes: ClassVar[tuple[str, ...]]
    queue_setting: ClassVar[str]
    shape_settings: ClassVar[tuple[str, ...]] = ()
    """What is safe, and what is a gain, depends on the owner's values of these, even where advice leaves them."""
    companions: ClassVar[Mapping[str, str]] = {}
    """Settings that advice may add to keep something as it is, each with its reason. They need no `allow`."""

    def has_setting(self, key: str) -> bool:
        """`key` is a present name, for any step."""
        return bare(key).startswith(self.setting_prefixes)

    def refusal(self, settings: Settings) -> str | None:
        """Why the engine would not accept this combination, on any cluster."""
        return None

    def derived(self, settings: Settings) -> Settings:
        """The values that the engine works out for settings that are unset."""
        return {}

    # Containers and memory

    @abstractmethod
    def containers(self, settings: Settings) -> tuple[Container, list[Container]]:
        """The ApplicationMaster, and each kind of worker. The kind that starts first comes first."""

    def most_workers(self, settings: Settings) -> int:
        """How many it may hold at once. One, where no setting limits them, so that only their size is compared."""
        return 1

    def most_asked(self, settings: Settings) -> list[float]:
        """For each kind of worker, the MB and the vcores of the ApplicationMaster and as many as it may have."""
        (am, workers), count = self.containers(settings), self.most_workers(settings)
        asked: list[float] = []
        for worker in workers:
            asked += [am.request_mb + count * worker.request_mb, am.vcores + count * worker.vcores]
        return asked

    def client_mb(self, settings: Settings) -> int:
        """What a driver takes on the submitting side, beyond a plain client."""
        return 0

    @abstractmethod
    def held_mb_seconds(self, application: Application) -> float:
        """As YARN would count it: containers as they were rounded, the ApplicationMaster's included."""

    def held_vcore_seconds(self, application: Application) -> float:
        """Of the same containers. Zero where that is not known."""
        return 0.0

    @abstractmethod
    def used_mb_seconds(self, application: Application) -> float:
        """The part of what was held that the ApplicationMaster and the successful tasks needed."""

    def memory_findings(self, present: Settings, evidence: Sequence[Application]) -> list[str]:
        """Sentences on what the runs showed of memory, and what that keeps a search from cutting."""
        return []

    def memory_demands(self, application: Application) -> dict[str, float]:
        """Each figure by which this run limits a cut in memory.

        Of a job's runs on the same containers, those that are highest in one of them stand for all as evidence.
        """
        tasks = application.tasks
        return {
            "trouble": len({"heap", "container"} & set(application.troubles)),
            "task peak": max((task.peak_memory_mb for task in tasks), default=0.0),
            "spill": sum(task.spilled_bytes for task in tasks),
            "GC": sum(task.gc_seconds for task in tasks) / max(1e-3, sum(task.seconds for task in tasks)),
        }

    # One run

    @abstractmethod
    def input_size(self, application: Application) -> float:
        """In a unit that is the same for every run of one job: bytes, where the history has them. Zero if unknown."""

    def why_unusable(self, application: Application) -> str | None:
        """Why no model can be made of this run though it succeeded, and what to do about that."""
        return None

    def caveats(self, application: Application) -> list[str]:
        """Why this run's figures or advice cannot be taken as they stand, each as a clause."""
        return []

    def findings(self, application: Application, other_runs: Sequence[Application]) -> list[Finding]:
        """What is wrong with this run, however it ended. `other_runs` of its job may show that it needs its memory."""
        return []

    def complete(self, application: Application) -> Application:
        """Adds the settings that only its tasks reveal."""
        return application

    def stage_label(self, stage: int) -> str:
        return f"stage {stage}"

    # What can change its answer

    def order_dependence(self, application: Application, other_runs: Sequence[Application]) -> str | None:
        """Why its answer may follow how its rows are divided among tasks. None only where it is known not to."""
        return "nothing shows that the job's answer is the same however its input is divided"

    def repartitioning_settings(self, application: Application, other_runs: Sequence[Application]) -> dict[str, str]:
        """Those that the catalogue calls safe and that would change this job's partitions, each with how."""
        return {}

    def partition_holds(self, application: Application, other_runs: Sequence[Application]) -> Settings:
        """The companions that keep its partitions as they are, when its workers change."""
        return {}

    def changes_workers(self, application: Application, changes: Settings) -> bool:
        """Whether these changes may give it more or fewer workers, or cores."""
        return False

    def off_limits(self, settings: Settings) -> set[str]:
        """Settings that no `allow` opens, for an application that runs with these."""
        return set()

    # Its model

    @abstractmethod
    def calibrate(self, applications: Sequence[Application], cluster: Cluster, others: Sequence[Floats]) -> M:
        """`applications` all succeeded, on `cluster`. `others` has the costs of the cluster's other jobs."""

    @abstractmethod
    def cold_model(self, kind: JobKind, files: Sequence[InputFile], settings: Settings) -> M:
        """For a job that has not run."""

    @abstractmethod
    def space(self, model: M, present: Settings, cluster: Cluster, evidence: Sequence[Application]) -> Space:
        """All that could be searched. `evidence` has every run that was given, the failed ones too."""

    # Steps that read one another's output

    def reads_output_of(self, reader: Application, writer: Application) -> bool:
        """Whether the writer's settings decide how the reader's input is divided into files."""
        return False

    def with_writer(self, model: M, writer_settings: Settings) -> M:
        """The model once the step whose output it reads has these settings."""
        return model

    # What a run shows of its cluster

    least_task_start_seconds: ClassVar[float] = 0.0
    usual_task_start_seconds: ClassVar[float] = 0.1
    """CPU that a task spends before its counters start."""

    def hosts(self, application: Application) -> set[str]:
        """The workers that it is known to have used."""
        return {task.host for task in application.tasks if task.succeeded}

    def nodes_reached(self, application: Application) -> float:
        """How many nodes it would have been spread over, had the cluster as many."""
        return 0.0

    @abstractmethod
    def workers_at_once(self, application: Application) -> dict[str, float]:
        """For each host, the most containers of the first kind of worker that it held at one time."""

    def cores_reserved(self, application: Application) -> float:
        """The most that its workers asked of one host, if that says what the host has. Otherwise zero."""
        return 0.0

    def computing_tasks(self, application: Application) -> Sequence[Task]:
        """Those that were at work from their start to their end."""
        return application.tasks

    def link_seen(self, application: Application) -> LinkSeen:
        return LinkSeen()

    # What-if questions about a cluster

    def input_files(self, model: M) -> Sequence[InputFile]:
        """Those whose blocks decide its tasks."""
        return ()

    def with_blocks(self, model: M, block_bytes: int | None, copies: int | None) -> M:
        """The model once its input has this block size, or this many replicas."""
        return model

    def shortfall(self, model: M, settings: Settings, cluster: Cluster) -> str | None:
        """A sentence, if it would get fewer workers than these settings ask for."""
        return None

    def workers_asked(self, changes: Settings) -> int:
        """How many workers these changes ask for. Zero if they name no number."""
        return 0

    def scale_workers(self, settings: Settings, growth: float) -> Settings:
        """The changes with which it uses a cluster `growth` times as large."""
        return {}

    def fill_cores(self, settings: Settings, cores: int) -> Settings:
        """The changes, which need `allow`, with which every stage can use so many cores."""
        return {}
