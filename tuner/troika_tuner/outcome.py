"""Judges a trial whose applications have all ended."""

import re

from msgspec.structs import replace

from troika_agent.history import jobconf, remote
from troika_agent.measure.inputs import with_input_files
from troika_agent.submit.family import Family, exit_status
from troika_agent.submit.script import TIMED_OUT
from troika_sim import settings as s
from troika_sim.run import Application, Run
from troika_tuner.trial import Outcome, Trial
from troika_tuner.venue import Venue

_HISTORY_SECONDS = 30
_READ_KINDS = ("MAPREDUCE", "SPARK")
_CLOCK_SLACK_SECONDS = 3
_LONG_WAIT = 0.25
"""A trial that spent this share of its time in the queue is not blamed for running out of it."""
_CAUSES = {"heap": "its tasks ran out of heap", "container": "its tasks outgrew their containers"}
_STATUSES = {126: "could not be staged or executed", 127: "was not found on the worker"}


def judged(
    venue: Venue, trial: Trial, family: Family, baseline: Trial | None, now: float
) -> tuple[Trial, Run | None] | None:
    """None while a history is still on its way."""
    connection, children = venue.connection, family.children
    histories = [remote.fetch(connection, child.id, venue.event_logs(trial)) for child in children]
    applications = [found for found in histories if found and found.status != "incomplete"]
    whole = {application.id for application in applications}
    missing = [child for child in children if child.id not in whole and child.state == "FINISHED"]
    if any(child.kind in _READ_KINDS and now - child.finished_ms / 1000 < _HISTORY_SECONDS for child in missing):
        return None
    if applications and trial.role == "baseline":
        applications[0] = with_input_files(connection.hdfs, applications[0])
    run = Run(tuple(applications)) if applications and len(applications) == len(children) else None
    trial = replace(trial, state="ended", job_ids=tuple(child.id for child in children))
    if run and family.launcher:
        copies = run.applications[0].settings.get(s.REPLICATION, 3)
        trial = replace(
            trial,
            seconds=run.seconds,
            overhead_seconds=max(0.0, family.launcher.finished_ms / 1000 - trial.submitted - run.seconds),
            output_records=tuple(run.output_records),
            output_bytes=copies * sum(task.output_bytes for app in applications for task in app.tasks),
            ignored=tuple(
                key
                for key, value in trial.changes.items()
                if all(app.settings.get(key) != value for app in applications)
            ),
        )
    elif children:
        started_ms = min(child.launched_ms or child.finished_ms for child in children)
        trial = replace(trial, seconds=(max(child.finished_ms for child in children) - started_ms) / 1000)
    seen = list(filter(None, histories))
    outcome, detail = (
        _stray_write(venue, trial, seen)
        or _mishap(venue, trial, family, seen)
        or (None if run else ("failed", "it left no MapReduce history or Spark event log, so it cannot be measured"))
        or _mismatch(venue, trial, baseline)
        or ("succeeded", "")
    )
    return replace(trial, outcome=outcome, detail=detail), run if outcome == "succeeded" else None


def _stray_write(venue: Venue, trial: Trial, applications: list[Application]) -> tuple[Outcome, str] | None:
    for application in applications:
        for target in filter(None, (application.output_path, *application.written)):
            path = re.sub(r"^\w+:(//[^/]*)?", "", target)
            if not f"{path}/".startswith(f"{trial.folder}/") and venue.name(trial) not in path:
                return "wrote elsewhere", f"{application.id} wrote outside {{output}}. Its history says where"
    return None


def _mishap(venue: Venue, trial: Trial, family: Family, applications: list[Application]) -> tuple[Outcome, str] | None:
    if family.launcher is None:
        return "disturbed", "the ResourceManager does not know its launcher"
    everyone = [family.launcher, *family.children]
    troubles = {trouble for app in applications for trouble in app.troubles}
    troubles |= jobconf.troubles(" ".join(app.diagnostics for app in everyone))
    status = exit_status(venue.connection, family.handle)
    succeeded = all(app.succeeded for app in everyone)
    own_fault = next((cause for trouble, cause in _CAUSES.items() if trouble in troubles), None)
    if own_fault and not succeeded:
        return "failed", own_fault
    if "preemption" in troubles or any(app.preempted_containers for app in everyone):
        return "disturbed", "it was preempted"
    if "lost node" in troubles or any(app.master_attempts > 1 for app in applications):
        return "disturbed", "it lost a node"
    # A ResourceManager that takes over has lost its count of the memory held, and grants nothing meanwhile.
    if (first := next((app.id for app in everyone if app.id), None)) and venue.connection.yarn.restarted_since(first):
        return "disturbed", "the ResourceManager restarted or failed over"
    if succeeded:
        if own_fault and trial.changes:
            return "failed", f"some of {own_fault}"
        return None if family.children else ("failed", "its command started no YARN application with the trial's tag")
    stopped = [app for app in everyone if app.state == "KILLED"]
    if status == TIMED_OUT or any(app.finished_ms / 1000 >= trial.expiry - _CLOCK_SLACK_SECONDS for app in stopped):
        limit = trial.expiry - trial.submitted
        waited = sum(((app.launched_ms or app.finished_ms) - app.submitted_ms) / 1000 for app in everyone)
        if waited > max(_LONG_WAIT * limit, 5):
            return "disturbed", "it waited in the queue until its time limit"
        return "timed out", f"it was killed at its time limit of {limit:.0f} s"
    if stopped:
        return "disturbed", "someone else killed it"
    if failed := next((child for child in family.children if not child.succeeded), None):
        return "failed", f"{failed.id} failed. Its page on the ResourceManager says why"
    cause = (
        "its launcher failed"
        if status is None
        else f"its command {_STATUSES.get(status, f'ended with status {status}')}"
    )
    if trial.on_edge:
        return "failed", f"{cause.replace('the worker', 'this host')}. Run it by hand to see why"
    return "failed", f"{cause}. See the container logs of {family.launcher.id}, starting at {family.launcher.logs}"


def _mismatch(venue: Venue, trial: Trial, baseline: Trial | None) -> tuple[Outcome, str] | None:
    if baseline and trial.output_records[-1:] != baseline.output_records[-1:]:
        return (
            "mismatch",
            f"it wrote {trial.output_records[-1]:,} records, and the baseline {baseline.output_records[-1]:,}",
        )
    if trial.role.startswith(("baseline", "confirm")) and (status := venue.hook("validate", trial)):
        return "mismatch", f"its validate command ended with status {status}"
    return None
