"""Where each job stands: for `troika status`, the metrics and the report."""

from dataclasses import dataclass

from troika_sim import settings as s
from troika_tuner.config import Job
from troika_tuner.records.release import Release
from troika_tuner.rollout import experiments, published, releases, turns
from troika_tuner.store import Store


@dataclass(frozen=True)
class JobStatus:
    job: str
    state: str
    detail: str
    settings: dict[str, str]
    """Those in force."""
    problems: list[str]
    """Those that stand."""
    rule: str | None
    """The one that opts it in, where troika.toml does not name it."""


def job_status(store: Store, job: Job) -> JobStatus:
    all_releases = store.releases(job.name)
    current = published.in_force(job, all_releases)
    state, detail = _state(store, job, all_releases, current)
    latest = store.production_runs(job.name, 1)
    if current and latest and latest[0].overridden:
        detail += f" In its last run, something else overrode {', '.join(latest[0].overridden)}."
    if not latest and job.rules.match is not None and store.job_state(job.name).first_look:
        detail += " No run has matched it yet."
    if turns.is_out_of_reach(store, job):
        detail = "It gets no experiments, as its runs have no tag. Start it through troika run, under this name."
    elif job.found and state == "not tuned":
        detail = f"It waits for its turn in rules.{job.rule}, or for a run that succeeds."
    problems = [incident.text for incident in store.incidents(job.name)]
    settings = s.spelt(current.changes) if current else {}
    return JobStatus(job.name, state, detail.strip(), settings, problems, job.rule or None)


def _state(store: Store, job: Job, all_releases: list[Release], current: Release | None) -> tuple[str, str]:
    tunings = store.tunings(job.name)
    if not tunings:
        prospect = store.job_state(job.name).prospect
        gain = f"Tuning could save about {prospect.share:.0%}." if prospect and prospect.simulated else ""
        return "not tuned" if job.takes_trials or job.is_scheduled else "observed", gain
    tuning, verdict = tunings[-1], tunings[-1].verdict
    if job.is_scheduled and (stop := experiments.reason_to_stop(store, job.name)):
        return "stopped", f"It gets no experiments, as {stop}."
    if verdict is None and tuning.is_scheduled:
        return _experimenting(store, [release for release in all_releases if release.tuning == tuning.id])
    if verdict is None:
        return "tuning", f"{sum(trial.counts for trial in store.trials(tuning.id) if trial.outcome)} runs so far."
    if releases.proposal(store, job):
        return "awaits approval", f"{verdict.summary} {releases.as_text(verdict.changes)}"
    latest = next((old for old in reversed(all_releases) if not old.experiment and old.state != "ended"), None)
    if latest and latest.state == "rolled back" and latest.tuning == tuning.id:
        reasons = [entry.detail for entry in store.audit(job.name) if entry.action == "rollback"]
        return "rolled back", reasons[-1]
    if latest and latest.state != "rolled back":
        if latest.suspended_for:
            return "withheld", f"Not applied until the slow run {latest.suspended_for} ends."
        if why := published.objection(job, latest):
            return "withheld", f"Not applied: {why}."
    if current:
        settings = releases.as_text(current.changes)
        return "watched" if current.state == "watched" else "approved", f"{verdict.summary} {settings}"
    if verdict.is_abandoned:
        return "abandoned", verdict.summary
    return "failed" if verdict.is_failure else "no gain", verdict.summary


def _experimenting(store: Store, tried: list[Release]) -> tuple[str, str]:
    current = next((release for release in published.active(tried) if release.experiment), None)
    if current is None or current.experiment is None:
        waits = "It waits for its next run. That must not queue for containers, or draw a warning from troika history."
        return "tuning", "It has no experiment now." if tried or store.daemon_state().paused_by else waits
    given = releases.as_text(current.changes) or "its owner's settings"
    return "tuning", f"Experiment {len(tried)} ({current.experiment.role}): {given}"
