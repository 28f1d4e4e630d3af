"""Why a job should be tuned, for the first time or again."""

from statistics import median
from typing import NamedTuple

from troika_tuner.config import Job, digests
from troika_tuner.observations import comparable
from troika_tuner.records.observation import Hardware, Observation, differ
from troika_tuner.records.tuning import Tuning
from troika_tuner.rollout import published
from troika_tuner.store import Store
from troika_tuner.trials import inputs
from troika_tuner.trials.local_commands import evaluate_variables
from troika_tuner.tuning.loop import TuningLoop

_DATA_DRIFT = 1.4
_STEADY_RUNS = 3
_FAMILIAR_RUNS = 14
"""Two weeks of a nightly job."""
_SAME_INPUT = 1.1
_RETRY_SECONDS = 7 * 86400


class Reason(NamedTuple):
    """To tune a job on its scheduled runs."""

    clause: str
    is_same_job: bool
    """Its earlier runs on the owner's settings still show what those do."""


def reason_to_tune(loop: TuningLoop, job: Job, now: float) -> str | None:
    """None if the job is as it was when it was last tuned."""
    tunings = loop.store.tunings(job.name)
    if not tunings:
        return "it has never been tuned"
    last = tunings[-1]
    if last.verdict is None:
        return "its tuning is unfinished"
    if last.fingerprint != digests.fingerprint(job):
        return "its code or rules have changed"
    if last.verdict.is_abandoned:
        return None
    if last.verdict.is_failure:
        if job.rules.allow_writes and last.write_rules != digests.write_rules(job):
            return "its rules have changed"
        return "its last tuning failed a week ago" if now - last.started > _RETRY_SECONDS else None
    if not loop.access.hardware.is_like(last.hardware):
        return "the cluster's hardware has changed"
    if any(release.state == "watched" for release in published.active(loop.store.releases(job.name))[-1:]):
        return None
    return _data_drift(loop, job, last)


def reason_to_experiment(store: Store, job: Job, hardware: Hardware | None) -> Reason | None:
    """For a job that is tuned on its scheduled runs, and has no unfinished tuning."""
    tunings = store.tunings(job.name)
    if not tunings:
        return Reason("it has never been tuned", is_same_job=True)
    last = tunings[-1]
    took_trials = not last.is_scheduled
    if last.fingerprint != digests.fingerprint(job):
        return Reason("its code or rules have changed", is_same_job=took_trials)
    if owner_has_intervened(store, last):
        return Reason("its owner has changed its settings", is_same_job=took_trials)
    resumed_after = store.job_state(job.name).resumed_after_release
    lost = [release for release in store.releases(job.name) if release.tuning == last.id and release.rolled_back_by]
    if last.verdict and last.verdict.is_abandoned:
        return None
    if any(release.id <= resumed_after and not release.experiment for release in lost):
        return Reason("its owner has let it go on", is_same_job=True)
    if hardware and not hardware.is_like(last.hardware):
        return Reason("the cluster's hardware has changed", is_same_job=took_trials)
    runs = _runs_since(store, job, last)
    clause = _drift_in(store, job, runs) if len(runs) >= 2 * _STEADY_RUNS else None
    return Reason(clause, is_same_job=took_trials) if clause else None


def owner_has_intervened(store: Store, tuning: Tuning) -> bool:
    return any(
        release.tuning == tuning.id and release.rolled_back_by == "owner" for release in store.releases(tuning.job)
    )


def _runs_since(store: Store, job: Job, last: Tuning) -> list[Observation]:
    """Those on the same settings as the latest."""
    runs = comparable.own_runs(store, job, most=-1, since=0 if last.is_scheduled else last.started)
    runs = [seen for seen in runs if seen.is_clean and seen.id > last.after_run]
    return [seen for seen in runs if seen.release == runs[-1].release]


def _drift_in(store: Store, job: Job, runs: list[Observation]) -> str | None:
    """An input that the job has had before, as on its weekends, is no drift. Nor is the time that goes with it."""
    first, latest = runs[:_STEADY_RUNS], runs[-_STEADY_RUNS:]
    size_then, size_now = (median(seen.input_size for seen in some) for some in (first, latest))
    if differ(size_then, size_now, _DATA_DRIFT):
        before = (seen for seen in comparable.own_runs(store, job, most=-1) if seen.id <= first[-1].id)
        sizes = [seen.input_size for seen in before if seen.input_size][-_FAMILIAR_RUNS:]
        is_familiar = min(sizes) / _SAME_INPUT <= size_now <= max(sizes) * _SAME_INPUT
        return None if is_familiar else f"its input is {size_now / size_then:.1f} times what it was"
    seconds_then, seconds_now = (median(seen.seconds for seen in some) for some in (first, latest))
    if differ(seconds_then, seconds_now, _DATA_DRIFT):
        return f"its time is {seconds_now / seconds_then:.1f} times what it was"
    return None


def _data_drift(loop: TuningLoop, job: Job, last: Tuning) -> str | None:
    """By the job's production runs where there are enough, as several are steadier than one night's input."""
    runs = _runs_since(loop.store, job, last)
    if len(runs) >= 2 * _STEADY_RUNS:
        return _drift_in(loop.store, job, runs)
    if job.rules.inputs and last.input_bytes:
        connection = loop.access.connect(job.login)
        size = inputs.size_bytes(job, connection.fs, evaluate_variables(loop.config, job, connection))
        if differ(size, last.input_bytes, _DATA_DRIFT):
            return f"its input is {size / last.input_bytes:.1f} times what it was"
    return None
