"""Where a job's production runs are seen: at the ResourceManager, or in folders of histories."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from troika_agent.account import user_name
from troika_agent.client.login import Login
from troika_agent.client.rest import RefusedError
from troika_agent.client.yarn import ApplicationReport
from troika_agent.history import remote, sessions
from troika_agent.history.hdfslogs import skipping_refusal
from troika_agent.history.reader import Source
from troika_sim.errors import InputError, TroikaError
from troika_sim.run import Application
from troika_tuner.analysis.lookup import Lookup
from troika_tuner.config import Config, Job
from troika_tuner.observations import cluster_listing, history_reports
from troika_tuner.observations.cluster_access import ClusterAccess
from troika_tuner.records.observation import Hardware
from troika_tuner.records.state import IndexedHistory
from troika_tuner.store import Store
from troika_tuner.trials import inputs

_SILENT_SECONDS = 86400
"""An unfinished history that has not grown for so long has lost its driver. A judgement."""


class RunSource(Protocol):
    @property
    def user(self) -> str:
        """Whom Troika reads as."""

    @property
    def hardware(self) -> Hardware | None: ...

    def now(self) -> float: ...

    def recent(self, since: float) -> Sequence[ApplicationReport]:
        """At least those that were submitted from then on."""

    def report(self, application_id: str) -> ApplicationReport | None: ...

    def history(self, application_id: str) -> Application | None: ...

    def input_bytes(self, job: Job) -> float | None:
        """Of today's `inputs`, where they can be sized."""


@dataclass(frozen=True)
class ClusterSource:
    config: Config = field(compare=False)
    access: ClusterAccess
    login: Login
    has_sessions: bool | None
    """Whether its jobs run in sessions. None where their engine is not known yet."""

    @classmethod
    def of_job(cls, store: Store, config: Config, access: ClusterAccess, job: Job) -> "ClusterSource":
        """Jobs of other engines get another source, so that trouble with Tez's histories does not hide their runs."""
        job = job.with_engine(store.job_state(job.name).engine)
        return cls(config, access, job.login, cluster_listing.runs_in_sessions(job))

    @property
    def user(self) -> str:
        return self.access.connect(self.login).user

    @property
    def hardware(self) -> Hardware:
        return self.access.hardware

    def now(self) -> float:
        return self.access.connect(self.login).yarn.now()

    def recent(self, since: float) -> Sequence[ApplicationReport]:
        reports = cluster_listing.recent(self.access.connect(self.login), since, self.has_sessions)
        self.access.refresh(self.login)
        return reports

    def report(self, application_id: str) -> ApplicationReport | None:
        if sessions.reader_of_run(application_id) is None:
            return self.access.connect(self.login).yarn.application(application_id)
        try:
            dag = self.history(application_id)
        except InputError:
            return None  # It is damaged, which the judge takes for no history.
        return cluster_listing.dag_report(self.access.connect(self.login), dag) if dag else None

    def history(self, application_id: str) -> Application | None:
        return remote.fetch(self.access.connect(self.login), application_id)

    def input_bytes(self, job: Job) -> float | None:
        return inputs.todays_bytes(self.config, job, self.access.connect(self.login))


@dataclass(frozen=True, eq=False)
class FolderSource:
    """One look at the places in `history`. The store's index spares reading a file that has not changed."""

    config: Config
    store: Store
    look_time: float
    _found: dict[str, tuple[IndexedHistory, Source]] = field(default_factory=dict)
    hardware = None

    @property
    def user(self) -> str:
        return user_name()

    def now(self) -> float:
        return self.look_time

    def recent(self, since: float) -> Sequence[ApplicationReport]:
        """All of them, as a history may arrive long after its run."""
        known, index = self.store.history_index(), {}
        refusals: list[RefusedError] = []
        try:
            for source in self._sources():
                key = hashlib.sha256(repr(source.stamp or source.where).encode()).hexdigest()[:24]
                with skipping_refusal(refusals):
                    if entry := (known.get(key) if source.stamp else None) or self._index(source):
                        index[key] = entry
                        self._keep_latest_attempt(entry, source)
        except TroikaError:
            self.store.replace_history_index(known | index)  # The next look goes on from here.
            raise
        if refusals and not index:
            raise refusals[0]
        if index != known:
            self.store.replace_history_index(index)
        return [self._report(entry) for entry, _ in self._found.values()]

    def report(self, application_id: str) -> ApplicationReport | None:
        return self._report(self._found[application_id][0]) if application_id in self._found else None

    def history(self, application_id: str) -> Application | None:
        return self._found[application_id][1].read() if application_id in self._found else None

    def input_bytes(self, job: Job) -> float | None:
        return None

    def _sources(self) -> Iterator[Source]:
        lookup = Lookup(self.config.cluster if self.config.cluster.exists() else None)
        for place in self.config.history:
            if "://" not in place and not os.access(place, os.R_OK | os.X_OK):
                raise InputError(f"{self.config.path}: history has {place}, which is missing or may not be listed.")
            yield from lookup.sources(place, allow_empty=True)

    def _index(self, source: Source) -> IndexedHistory | None:
        try:
            history = source.read()
        except InputError:
            return None  # It is damaged, another user's, or no history at all.
        return history_reports.index_entry(history, self.look_time)

    def _keep_latest_attempt(self, entry: IndexedHistory, source: Source) -> None:
        other = self._found.get(entry.id)
        if other is None or (entry.started_ms, entry.is_finished) > (other[0].started_ms, other[0].is_finished):
            self._found[entry.id] = entry, source

    def _report(self, entry: IndexedHistory) -> ApplicationReport:
        has_ended = entry.is_finished or self.look_time - entry.indexed > _SILENT_SECONDS
        return history_reports.of_entry(entry, has_ended)
