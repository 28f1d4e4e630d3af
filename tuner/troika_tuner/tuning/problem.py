"""What a tuning has to go on: its own trials, the job's comparable runs, and the cluster's other jobs."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from troika_agent.history.properties import digest
from troika_sim import settings as s
from troika_sim.cluster import Cluster
from troika_sim.errors import InputError
from troika_sim.predict.job_model import JobModel, calibrate, with_implied_settings
from troika_sim.predict.predictor import MAX_CORRECTING_RUNS, Predictor, learn
from troika_sim.run import Run
from troika_sim.settings import Settings
from troika_sim.space import Space
from troika_tuner.config import Job
from troika_tuner.observations import comparable
from troika_tuner.records.observation import Hardware, Observation, differ
from troika_tuner.records.trial import Trial, usable
from troika_tuner.records.tuning import Tuning
from troika_tuner.search.blackbox import BlackBox, TimedRun, declared_space
from troika_tuner.search.objective import Objective
from troika_tuner.search.recommend import Permissions
from troika_tuner.search.strategy import SearchProblem
from troika_tuner.store import Store
from troika_tuner.store.database import KEPT_HISTORIES
from troika_tuner.trials.context import TrialContext
from troika_tuner.trials.lifecycle import LIMIT_TIMES_BASELINE

_OTHER_JOBS = 3
_OTHER_CODE = 1.25
"""A production run that is this far outside its predicted range is taken to be of other code."""


def permissions(job: Job, also_pinned: Iterable[str] = ()) -> Permissions:
    return Permissions(job.allow, {*job.pin, *also_pinned}, job.bounds)


def black_box_space(job: Job, base: Settings) -> Space:
    unpinned = {key: declared for key, declared in job.rules.declare.items() if key not in job.pin}
    try:
        return declared_space(unpinned, base).where(job.is_within_bounds)
    except InputError as error:
        raise InputError(f"{job.where}.declare: {error}") from None


def earlier_trials(store: Store, tuning: Tuning) -> list[Trial]:
    """Those of the job's other tunings of the same program."""
    others = [other for other in store.tunings(tuning.job) if other.program == tuning.program and other.id != tuning.id]
    return [trial for other in others for trial in store.trials(other.id)]


def production_runs(store: Store, job: Job, program: str, hardware: Hardware | None) -> list[Observation]:
    """The job's own that are not known to be of other code or hardware, the latest first."""
    recent = reversed(comparable.own_runs(store, job, KEPT_HISTORIES))
    return [seen for seen in recent if comparable.is_comparable(seen, program, hardware)]


def kept_runs(store: Store, observations: Iterable[Observation | None], like: Run | None = None) -> list[Run]:
    """The histories that the store still has, of those with the same steps as `like`, or else as the first."""
    return with_same_steps(list(filter(None, map(store.run, observations))), like)


def with_same_steps(runs: list[Run], like: Run | None = None) -> list[Run]:
    first = like or next(iter(runs), None)
    return [run for run in runs if first and _engines(run) == _engines(first)]


def black_box_problem(space: Space, trials: Sequence[Trial], objective: Objective) -> SearchProblem:
    went_wrong = [trial.changes for trial in trials if trial.went_wrong]
    predictor = BlackBox(space, _timed_runs(usable(trials)))
    return SearchProblem(predictor, replace(space, permits=lambda changes: changes not in went_wrong), objective)


def search_problem(store: Store, context: TrialContext) -> SearchProblem:
    job, all_trials = context.job, store.trials(context.tuning.id)
    trials = usable(all_trials)
    scale, vcore_weight = context.tuning.full_scale, context.tuning.vcore_weight
    objective = Objective(job.rules.objective, job.deadline_seconds, scale=scale, vcore_weight=vcore_weight)
    if job.is_black_box:
        return black_box_problem(black_box_space(job, context.tuning.base), all_trials, objective)
    went_wrong = [trial.changes for trial in all_trials if trial.went_wrong]
    baseline = store.run(trials[0].observation)
    assert baseline
    simulator = _learn(store, context, all_trials, baseline)
    overridden = [key for trial in trials for key in trial.overridden]
    allowed = permissions(job, [*overridden, *_heaps_with_unknown_options(context, baseline)]).space(simulator)

    def permits(changes: Settings) -> bool:
        if not changes:
            return True
        if changes in went_wrong or not allowed.permits(changes):
            return False
        return not context.admission.misfit(context.admission.requests(changes, baseline))

    present = simulator.predict({}, scale)
    half_queue_mb = context.cluster.queue(job.rules.queue).share * context.cluster.memory_mb / 2
    objective = replace(
        objective,
        most_mb=max(present.peak_mb, half_queue_mb),
        most_seconds=max(LIMIT_TIMES_BASELINE * present.seconds, present.high),
    )
    return SearchProblem(simulator, replace(allowed, permits=permits), objective)


def _learn(store: Store, context: TrialContext, trials: Sequence[Trial], baseline: Run) -> Predictor:
    tuning, cluster = context.tuning, context.admission.cluster_beside_launcher()
    earlier = [
        trial
        for trial in earlier_trials(store, tuning)
        if trial.observation and comparable.is_comparable(trial.observation, tuning.program, tuning.hardware)
    ]
    later = [trial.observation for trial in (*usable(earlier), *usable(trials)[1:]) if trial.succeeded]
    production = production_runs(store, context.job, tuning.program, tuning.hardware)
    succeeded = kept_runs(store, (seen for seen in production if seen.is_clean), baseline)
    everything = [*(trial.observation for trial in (*earlier, *trials)), *production]
    return learn(
        [
            baseline,
            *consistent_with(baseline, succeeded, context.cluster),
            *kept_runs(store, later[-MAX_CORRECTING_RUNS:], baseline),
        ],
        cluster,
        # A failure is learnt as a run that would have reached the time limit, which steers the search away from it.
        too_slow=[(trial.effective, LIMIT_TIMES_BASELINE * baseline.seconds) for trial in trials if trial.went_wrong],
        unfitted=kept_runs(store, (seen for seen in everything if seen and seen.is_memory_failure), baseline),
        others=_other_jobs(store, context),
    )


def consistent_with(baseline: Run, runs: list[Run], cluster: Cluster) -> list[Run]:
    """Code can change where no digest sees it, as in a jar on HDFS. Then the baseline does not predict the old runs."""
    if not runs:
        return []
    predictor, kept = learn([baseline], cluster), []
    for run in map(with_implied_settings, runs):
        settings = run.applications[predictor.job.main].all_settings
        expected = predictor.predict(settings, predictor.job.scale_of(run))
        if math.isfinite(expected.seconds) and not differ(
            run.seconds, expected.seconds, _OTHER_CODE * expected.high / expected.seconds
        ):
            kept.append(run)
    return kept


def _engines(run: Run) -> list[str]:
    return [application.engine for application in run.applications]


def _other_jobs(store: Store, context: TrialContext) -> list[JobModel]:
    """One run of each, from a tuning on the same hardware."""
    models: list[JobModel] = []
    for name in sorted(context.config.jobs.keys() - {context.job.name}):
        tunings = [tuning for tuning in store.tunings(name) if tuning.hardware == context.tuning.hardware]
        trials = [trial for tuning in tunings[-1:] for trial in store.trials(tuning.id) if trial.succeeded]
        run = store.run(trials[0].observation) if trials else None
        if run and run.applications[0].engine in context.job.engines:
            with contextlib.suppress(InputError):
                models.append(calibrate([with_implied_settings(run)], context.cluster))
        if len(models) == _OTHER_JOBS:
            break
    return models


def _heaps_with_unknown_options(context: TrialContext, baseline: Run) -> set[str]:
    """Their other Java options come from somewhere that Troika cannot read, so that a flag would lose them."""
    job, keys = context.job, set()
    for application in baseline.applications:
        step = application.action
        for key in application.java_options if step in job.steps else ():
            known = job.dialect(step).other_java_options(job.steps[step], key, context.connection.site.get)
            if digest(" ".join(known.split())) != application.java_options[key]:
                keys.add(s.scoped(step, key))
    return keys


def _timed_runs(trials: Sequence[Trial]) -> list[TimedRun]:
    """Of those on the baseline's input. One that went wrong is as bad as the limit that it had."""
    baseline = trials[0]
    at_limit = (LIMIT_TIMES_BASELINE * baseline.seconds, LIMIT_TIMES_BASELINE * baseline.memory_gb_seconds)
    return [
        TimedRun(trial.changes, trial.seconds, trial.memory_gb_seconds)
        if trial.succeeded
        else TimedRun(trial.changes, *at_limit)
        for trial in trials
        if trial.on_sample == baseline.on_sample
    ]
