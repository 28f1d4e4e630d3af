"""Follows the runs that a job's own scheduler started, until enough is known of each to record it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from troika_agent.client.yarn import ApplicationReport
from troika_agent.history import remote
from troika_sim.errors import InputError, TroikaError
from troika_sim.run import Application
from troika_tuner.config import Job
from troika_tuner.observations.judge import has_failed
from troika_tuner.records import tags
from troika_tuner.records.observation import Observation
from troika_tuner.records.state import PendingApplication
from troika_tuner.rollout import matching
from troika_tuner.rollout.exit_statuses import ExitStatus
from troika_tuner.rollout.matching import Listing
from troika_tuner.rollout.recorder import Recorder
from troika_tuner.rollout.run_sources import RunSource
from troika_tuner.rollout.running import Running, so_far
from troika_tuner.store import Store

FIRST_RUNS = 10
"""Of the runs from before Troika watched a job, and before it had any settings, only so many are read."""
_HISTORY_SECONDS = 60
"""A history is closed and moved within seconds of its application's end, and Spark's server polls every ten."""
_OUTAGE_SECONDS = 7 * 86400
"""How long a run waits for a history server that is down: as long as that keeps a history by default."""
_STEP_SECONDS = 3600
"""The longest pause between two applications of one run."""
_SCRIPT_SECONDS = 86400
"""How long a Hive script may go on unseen, as Tez's log of a query may be empty until that ends. A judgement."""
_OVERLAP_SECONDS = 60
"""Each listing reaches back this far into the last, as an application is listed only once it has been saved."""


@dataclass
class Reading:
    stored: int = 0
    running: list[Running] = field(default_factory=list)
    awaited: int = 0
    """Runs that have ended and cannot be judged yet."""
    problem: str | None = None
    """Why a history could not be read."""


def listing_start(store: Store, jobs: Sequence[Job], now: float) -> float:
    """The time from which one listing serves all these jobs."""
    return max(0.0, min([now, *(store.job_state(job.name).read_until for job in jobs)]) - _OVERLAP_SECONDS)


@dataclass(frozen=True)
class RunReader:
    """One look at one job. `now` is the source's, from before the listing."""

    store: Store
    job: Job
    source: RunSource
    now: float
    exit_statuses: Sequence[ExitStatus]
    """The job's, from after the listing."""
    are_statuses_out_of_reach: bool = False
    """Those that other hosts have left in a bucket."""

    def read(self, listing: Listing) -> Reading:
        """Every run is stored once, or stays pending until it can be."""
        state, reading = self.store.job_state(self.job.name), Reading()
        pending: list[PendingApplication] = []
        reports = {report.id: report for report in listing.of_job(self.job)}
        for waiting in state.pending:
            if waiting.id not in reports:
                reports[waiting.id] = self.source.report(waiting.id) or _forgotten(waiting)
        unseen = [report for report in reports.values() if not self.store.has_seen(self.job.name, report.id)]
        runs = matching.group_into_runs(unseen, self._recorder.usual_count) if unseen else []
        if not state.first_look and not self._recorder.releases:
            self.store.mark_seen(self.job.name, (report.id for run in runs[:-FIRST_RUNS] for report in run))
            runs = runs[-FIRST_RUNS:]
        for run in runs:
            if not self._read_run(run, reading):
                pending += map(_pending, run)
        if self._recorder.releases:
            self._store_false_starts(list(reports.values()), reading)
        self.store.update_job_state(
            self.job.name, first_look=state.first_look or self.now, read_until=self.now, pending=tuple(pending)
        )
        return reading

    def read_forgotten(self, history: Application) -> None:
        """Stores a run that only its history tells of."""
        if not self.store.has_seen(self.job.name, history.id):
            stub = PendingApplication(id=history.id, kind="", user=history.user, tags=(), submitted_ms=0)
            self._recorder.record([_forgotten(stub)], [history], exit_status=None, is_outage=False)

    def _store_false_starts(self, reports: Sequence[ApplicationReport], reading: Reading) -> None:
        """Commands that failed before they had an application, as when Spark refuses its settings."""
        started = {tags.command_tag(report.tags) for report in reports}
        for tag, found in self._exit_statuses.items():
            # The listing holds every application of a command that had ended by then.
            is_false_start = found.status and tag not in started and found.ended < self.now - _OVERLAP_SECONDS
            if is_false_start and not self.store.has_seen(self.job.name, tag):
                seen = Observation(
                    outcome="failed",
                    cause=f"its command ended with status {found.status}, before it had started any application",
                    job=self.job.name,
                    started=found.ended,
                    release=found.run_tag.release,
                )
                with self.store.transaction():
                    self.store.mark_seen(self.job.name, [tag])
                    self.store.add_production_run(seen, None)
                reading.stored += 1

    @cached_property
    def _recorder(self) -> Recorder:
        return Recorder(self.store, self.job, self.source, self.now)

    @cached_property
    def _exit_statuses(self) -> dict[str, ExitStatus]:
        """By command tag. Where a command has several, the worst."""
        statuses = sorted(self.exit_statuses, key=lambda found: found.status)
        return {found.command_tag: found for found in statuses}

    def _exit_status(self, run: Sequence[ApplicationReport]) -> int | None:
        """A failure of any of its commands, or a success of all."""
        command_tags = [tags.command_tag(report.tags) for report in run]
        statuses = [self._exit_statuses[tag].status for tag in command_tags if tag and tag in self._exit_statuses]
        is_whole = len(statuses) == len(run) >= self._recorder.usual_count
        return max(statuses) if any(statuses) or is_whole else None

    def _read_run(self, run: list[ApplicationReport], reading: Reading) -> bool:
        """False if it must wait for a later look."""
        if not all(report.ended for report in run):
            reading.running.append(so_far(run, self._recorder.attribute(run[0], ()).release, self.now))
            return False
        histories, problem = self._histories(run)
        if not self._recorder.is_another_users(run[0]):
            reading.problem = reading.problem or problem
            if self._must_wait(run, histories, is_outage=problem is not None):
                reading.awaited += 1
                return False
        self._recorder.record(run, histories, self._exit_status(run), is_outage=problem is not None)
        reading.stored += 1
        return True

    def _histories(self, run: Sequence[ApplicationReport]) -> tuple[list[Application], str | None]:
        histories: list[Application] = []
        problem = None
        for report in run:
            try:
                histories += filter(None, [self.source.history(report.id)])
            except InputError:
                continue  # It is damaged or cut off, which the judge takes for no history.
            except TroikaError as error:
                problem = f"The history of {report.id} cannot be read. {error}"
        return histories, problem

    def _must_wait(self, run: Sequence[ApplicationReport], histories: Sequence[Application], is_outage: bool) -> bool:
        """A failure is judged at once. Anything else waits for the rest of its applications and histories."""
        if any(map(has_failed, run)) or any(history.status in ("failed", "killed") for history in histories):
            return False
        exit_status = self._exit_status(run)
        if exit_status and len(histories) == len(run):
            return False
        quiet_seconds = self.now - self._ended(run, histories)
        if len(run) < self._recorder.usual_count:
            return quiet_seconds < _STEP_SECONDS
        finished = {history.id for history in histories if history.status != "incomplete"}
        if is_outage:
            return not exit_status and quiet_seconds < _OUTAGE_SECONDS
        lacks_history = any(remote.is_readable(report) and report.id not in finished for report in run)
        may_go_on = self._recorder.usual_count > 1 and tags.run_tag(run[0].tags) is not None
        if (lacks_history or may_go_on) and quiet_seconds < _HISTORY_SECONDS:
            return True
        return exit_status is None and quiet_seconds < self._status_wait_seconds(run, histories)

    def _status_wait_seconds(self, run: Sequence[ApplicationReport], histories: Sequence[Application]) -> float:
        """`troika run` leaves one only for a job that has a published file."""
        first_look = self.store.job_state(self.job.name).first_look
        was_published = self.job.is_scheduled and 0 < first_look < run[0].submitted_ms / 1000
        if tags.command_tag(run[0].tags) is None or not (self._recorder.releases or was_published):
            return -math.inf
        if self.are_statuses_out_of_reach:
            return _OUTAGE_SECONDS
        return _SCRIPT_SECONDS if any(history.query for history in histories) else _HISTORY_SECONDS

    def _ended(self, run: Sequence[ApplicationReport], histories: Sequence[Application]) -> float:
        """Where YARN hides it and no history has it, the first look that found it ended stands for it."""
        ends_ms = [report.finished_ms for report in run] + [history.ended_ms for history in histories]
        return max(ends_ms) / 1000 or self.store.job_state(self.job.name).read_until


def _pending(report: ApplicationReport) -> PendingApplication:
    troikas_tags = tuple(tag for tag in report.tags if tags.run_tag([tag]) or tags.command_tag([tag]))
    return PendingApplication(
        id=report.id, kind=report.kind, user=report.user, tags=troikas_tags, submitted_ms=report.submitted_ms
    )


def _forgotten(pending: PendingApplication) -> ApplicationReport:
    """All that can be said of an application that the ResourceManager no longer knows: it has ended."""
    return ApplicationReport(
        id=pending.id,
        kind=pending.kind,
        user=pending.user,
        tags=pending.tags,
        state="FINISHED",
        final_status="UNDEFINED",
        submitted_ms=pending.submitted_ms,
        launched_ms=0,
        finished_ms=pending.submitted_ms,
        has_time_limit=False,
    )
