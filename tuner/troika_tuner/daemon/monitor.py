"""One look, at any hour: reads every job's production runs, rules on its settings, and publishes them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from troika_sim.engines.findings import counted
from troika_tuner.config import Job
from troika_tuner.daemon import alerts
from troika_tuner.daemon.isolation import problem_in
from troika_tuner.daemon.setup import Setup
from troika_tuner.daemon.watch import Watch
from troika_tuner.observations import comparable
from troika_tuner.records import tags
from troika_tuner.records.audit import IncidentKind
from troika_tuner.rollout import discovery, exit_statuses, experiments, published, recurrence, releases, turns
from troika_tuner.rollout.matching import Listing
from troika_tuner.rollout.production_runs import Reading, RunReader, listing_start
from troika_tuner.rollout.publishing import Publisher
from troika_tuner.rollout.run_sources import ClusterSource, FolderSource, RunSource
from troika_tuner.store import Store
from troika_tuner.tuning.scheduled import ScheduledTuning

_BLINDING: set[IncidentKind] = {"connection", "unreadable runs", "no runs"}
"""While one of these is open, nothing could roll new settings back."""


@dataclass
class Look:
    """Each step for each job stands alone, and what goes wrong in it becomes an incident."""

    store: Store
    setup: Setup
    """Afterwards it has the jobs that rules have found."""
    now: float
    news: list[str] = field(default_factory=list)
    """What it did, each as the start of a sentence in lower case."""
    _readings: dict[str, Reading] = field(default_factory=dict)
    _uncollected: str | None = None
    """Why the exit statuses in a bucket could not be fetched."""

    def run(self, paused: bool) -> None:
        self._take_found_jobs()
        self._uncollected = problem_in(partial(self._publisher().collect_exit_statuses, self.now))
        self._read_all()
        store, config, publisher = self.store, self.setup.config, self._publisher()
        for name in publisher.names():
            if job := config.jobs.get(name):
                problem = problem_in(partial(self._rule, job, paused))
                self._set(name, "watch", problem and f"Its settings cannot be judged. {problem}")
            else:
                problem_in(partial(self._withdraw, name))
            self._publish(publisher, name)
        self._set("", "publishing", problem_in(publisher.publish_found_jobs) or self._uncollected)
        # Searching takes time, so every rollback has been published before it.
        for job, has_turn in turns.in_turn(store, config):
            problem = problem_in(partial(self._experiment, job, must_wait=paused or not has_turn))
            self._set(job.name, "tuning", problem and f"It cannot be tuned. {problem}")
            if problem:
                problem_in(partial(experiments.end, store, job.name))
            self._publish(publisher, job.name)
        exit_statuses.remove_old(config, self.now)
        for incident in store.incidents():
            if incident.job and incident.job not in config.jobs and incident.kind != "publishing":
                store.close_incident(incident.job, incident.kind)
        if problem := alerts.deliver(store, config):
            self.news.append(f"could not send an alert, and will retry, as {problem}")

    def _set(self, job: str, kind: IncidentKind, problem: str | None) -> None:
        if alerts.set_incident(self.store, job, kind, problem, self.now) and problem:
            self.news.append(f"raised an alert{f' for {job}' if job else ''}: {problem.rstrip('.')}")

    def _publisher(self) -> Publisher:
        config, access = self.setup.config, self.setup.access
        return Publisher(self.store, config, (lambda: access.connect(config.login).fs) if access else None)

    def _publish(self, publisher: Publisher, name: str) -> None:
        self._set(name, "publishing", problem_in(partial(publisher.publish, name, self.now)))

    def _take_found_jobs(self) -> None:
        self.setup = replace(self.setup, config=self.setup.config.with_found(self.store.found_jobs()))

    def _discover(self, listing: Listing) -> list[Job]:
        """Gives the jobs that are now read from `history`."""
        new = discovery.discover(self.store, self.setup.config, listing, self.now)
        self._take_found_jobs()
        jobs = self.setup.config.jobs
        with self.store.transaction():
            for found in new:
                self.store.log(self.now, "daemon", "opt in", found.job, f"By rules.{jobs[found.job].rule}.")
        if new:
            self.news.append(f"found {counted(len(new), 'job')} by its rules")
        return [job for job in jobs.values() if self._source(job) is self._folders]

    @cached_property
    def _folders(self) -> FolderSource:
        return FolderSource(self.setup.config, self.store, self.now)

    def _source(self, job: Job) -> RunSource:
        config, access = self.setup.config, self.setup.access
        if access is None or (config.history and not job.takes_trials):
            return self._folders
        return ClusterSource.of_job(self.store, config, access, job)

    def _read_all(self) -> None:
        """One listing serves all the jobs of a source. If no source gives one, the fault is not any job's."""
        by_source: dict[RunSource, list[Job]] = {self._folders: []} if self.setup.config.rules else {}
        for job in self.setup.config.jobs.values():
            by_source.setdefault(self._source(job), []).append(job)
        problems = {source: problem_in(partial(self._read_jobs, source, jobs)) for source, jobs in by_source.items()}
        if problems and all(problems.values()):
            self._set("", "connection", f"No job can be watched. {next(iter(problems.values()))}")
            return
        self._set("", "connection", None)
        for source, jobs in by_source.items():
            for job in jobs:
                self._set(job.name, "connection", problems[source] and f"It cannot be watched. {problems[source]}")
        if count := sum(reading.stored for reading in self._readings.values()):
            self.news.insert(0, f"read {counted(count, 'production run')}")

    def _read_jobs(self, source: RunSource, jobs: Sequence[Job]) -> None:
        source_now = source.now()
        listing = Listing(source.recent(listing_start(self.store, jobs, source_now)))
        if self.setup.config.rules and source is self._folders:
            jobs = self._discover(listing)
        statuses = exit_statuses.by_job(self.setup.config)
        for job in jobs:
            its_statuses = statuses.get(tags.job_digest(job.name), ())
            reader = RunReader(self.store, job, source, source_now, its_statuses, bool(self._uncollected))
            if problem := problem_in(partial(self._read_job, reader, listing)):
                self._set(job.name, "unreadable runs", f"Its runs cannot be read. {problem}")

    def _read_job(self, reader: RunReader, listing: Listing) -> None:
        store, job = self.store, reader.job
        reading = self._readings[job.name] = reader.read(listing)
        latest = comparable.own_runs(store, job, recurrence.RECENT_STARTS)[-1:]
        unknown = [f"A run cannot be judged: {seen.cause}." for seen in latest if seen.outcome == "unknown"]
        # Runs that are still awaited do not show that the problem has gone.
        if reading.problem or unknown or not reading.awaited:
            self._set(job.name, "unreadable runs", reading.problem or next(iter(unknown), None))
        self._set(job.name, "no runs", None if reading.running or reading.awaited else self._silence(job, reader.now))
        if reading.stored or any(incident.kind == "several users" for incident in store.incidents(job.name)):
            self._set(job.name, "several users", self._ambiguity(job))

    def _silence(self, job: Job, source_now: float) -> str | None:
        store = self.store
        starts = [seen.started for seen in store.production_runs(job.name, recurrence.RECENT_STARTS)]
        current = published.in_force(job, store.releases(job.name))
        if not starts:
            watched_since = store.job_state(job.name).first_look
            if job.rules.match is None:
                watched_since = current.approved if current else source_now
            if source_now - watched_since > recurrence.DAILY_SECONDS:
                return (
                    "No run of it has been seen. Set match to the name that YARN shows for it, or pass --run-id to"
                    " troika settings."
                )
        elif current or job.is_scheduled:
            silent_seconds = source_now - max(starts[-1], store.job_state(job.name).last_stored)
            if recurrence.is_overdue(starts, silent_seconds):
                days = silent_seconds / 86400
                return f"No run of it has been seen for {days:.0f} days, so its settings are not being watched."
        return None

    def _ambiguity(self, job: Job) -> str | None:
        recent = self.store.production_runs(job.name, comparable.RECENT_RUNS)
        users = sorted({seen.user for seen in recent if seen.user})
        if not users or comparable.production_users(self.store, job, recent):
            return None
        return f"Its match selects runs of {', '.join(users)}. Set match_user to the user whose job it is."

    def _is_seen(self, job: Job) -> bool:
        return job.name in self._readings and not {found.kind for found in self.store.incidents(job.name)} & _BLINDING

    def _rule(self, job: Job, paused: bool) -> None:
        store = self.store
        self.news += Watch(store, job, self._source(job), self._readings.get(job.name), self.now).run()
        if not job.is_scheduled:
            experiments.end(store, job.name)
            self._set(job.name, "experiments", None)
        may_approve = job.rules.approve == "auto" and not paused and self._is_seen(job)
        proposal = releases.proposal(store, job) if may_approve else None
        if proposal and releases.is_current(store, job, proposal):
            releases.approve(store, job, "daemon", self.now)
            self.news.append(f'approved the settings of {job.name}, as it has approve = "auto"')

    def _withdraw(self, name: str) -> None:
        if experiments.end(self.store, name):
            self.store.log(self.now, "daemon", "withdraw", name, "Its experiment.")
            self.news.append(f"withdrew the experiment of {name}")

    def _experiment(self, job: Job, must_wait: bool) -> None:
        stop = experiments.reason_to_stop(self.store, job.name)
        advice = f"To go on, run troika resume {shlex.quote(job.name)}."
        self._set(job.name, "experiments", stop and f"It gets no more experiments, as {stop}. {advice}")
        is_judged = all(incident.kind != "watch" for incident in self.store.incidents(job.name))
        if stop or must_wait or not self._is_seen(job) or not is_judged:
            self._withdraw(job.name)
            return
        source = self._source(job)
        tuning = ScheduledTuning(
            store=self.store,
            config=self.setup.config,
            job=job,
            cluster=source.access.cluster if isinstance(source, ClusterSource) else None,
            hardware=source.hardware,
            now=self.now,
        )
        self.news += filter(None, [tuning.step()])
