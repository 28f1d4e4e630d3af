"""Tunes a job on its scheduled runs: at each look, decides what its next run is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from troika_sim import engines
from troika_sim.cluster import Cluster
from troika_sim.run import Run
from troika_sim.settings import Settings
from troika_tuner.config import Config, Job, digests
from troika_tuner.observations import comparable
from troika_tuner.records import tags
from troika_tuner.records.observation import Hardware, Observation
from troika_tuner.records.release import Experiment, Release
from troika_tuner.records.trial import Trial
from troika_tuner.records.tuning import Tuning, Verdict
from troika_tuner.rollout import experiments, published, releases
from troika_tuner.search.scheduled import ScheduledStrategy
from troika_tuner.store import Store
from troika_tuner.tuning import drift
from troika_tuner.tuning.scheduled_problem import ScheduledProblem

_OWNERS_RUNS = 10
"""So many of the latest stand for the owner's settings."""


@dataclass(frozen=True, kw_only=True)
class ScheduledTuning:
    store: Store
    config: Config
    job: Job
    cluster: Cluster | None
    hardware: Hardware | None
    now: float

    def step(self) -> str | None:
        """Gives what it did, if that is worth telling. It is called only while the job's runs can be seen."""
        tuning = self._unfinished() or self._start()
        if tuning is None:
            return None
        tried = [release for release in self._releases if release.tuning == tuning.id and release.experiment]
        if self._may_be_retried(tried):
            experiments.end(self.store, self.job.name)
            return None
        if tried and tried[-1].state == "watched" and not self._has_result(tried[-1], tried):
            experiments.renew(self.store, tried[-1], self.now)
            return None
        owners_runs = self._owners_runs(tuning)
        if not owners_runs:
            # Without settings in force, its next run is on the owner's anyway.
            has_settings = published.in_force(self.job, self._releases) is not None
            return self._hand_out(tuning, {}, Experiment(role="baseline"), []) if has_settings else None
        problem = ScheduledProblem(
            store=self.store,
            config=self.config,
            job=self.job,
            cluster=self.cluster,
            vcore_weight=tuning.vcore_weight,
            owners_runs=owners_runs,
            experiments=tried,
            earlier_mistakes=self._earlier_mistakes(tuning, owners_runs[-1]),
            runs=self._runs,
        )
        decision = self._other_side(tried, problem) or self._strategy(tuning, problem).decide()
        if not isinstance(decision, Verdict):
            return self._hand_out(tuning, decision[0].changes, self._experiment(decision, problem), owners_runs)
        has_run = any(seen.is_clean and seen.release == release.id for release in tried for seen in self._runs)
        if not has_run and self._job_with_engine.dialect("").metrics_settings:
            # Every experiment turns on the metrics that log memory peaks, and with those there may be more to try.
            return self._hand_out(tuning, {}, Experiment(role="baseline"), owners_runs)
        return self._finish(tuning, decision, owners_runs)

    @cached_property
    def _releases(self) -> list[Release]:
        return self.store.releases(self.job.name)

    @cached_property
    def _runs(self) -> list[Observation]:
        program = digests.program(self.job)
        runs = comparable.own_runs(self.store, self.job, comparable.TUNING_RUNS)
        return [seen for seen in runs if comparable.is_comparable(seen, program, self.hardware)]

    @property
    def _job_with_engine(self) -> Job:
        return self.job.with_engine(self.store.job_state(self.job.name).engine)

    def _unfinished(self) -> Tuning | None:
        """A tuning ends when its job's rules change, or its owner changes a setting."""
        for tuning in self.store.tunings(self.job.name)[-1:]:
            if tuning.verdict:
                return None
            if tuning.fingerprint != digests.fingerprint(self.job):
                self._close(tuning, Verdict(summary="The job changed."))
            elif drift.owner_has_intervened(self.store, tuning):
                self._close(tuning, Verdict(summary="Its owner changed its settings."))
            else:
                return tuning
        return None

    def _start(self) -> Tuning | None:
        reason = drift.reason_to_experiment(self.store, self.job, self.hardware)
        if reason is None or not any(seen.is_clean and seen.settings for seen in self._runs):
            return None
        tuning = Tuning(
            job=self.job.name,
            fingerprint=digests.fingerprint(self.job),
            program=digests.program(self.job),
            user=self._runs[-1].user,
            folder="",
            seed=len(self.store.tunings(self.job.name)),
            started=self.now,
            hardware=self.hardware,
            vcore_weight=self.config.prices.vcore_weight,
            is_scheduled=True,
            after_run=0 if reason.is_same_job else max(seen.id for seen in self._runs),
        )
        with self.store.transaction():
            self.store.log(self.now, "daemon", "tune", self.job.name, reason.clause)
            return self.store.put(tuning)

    def _may_be_retried(self, tried: Sequence[Release]) -> bool:
        """Its next run may be a retry that does not say so. And a run that hangs has not yet shown what went wrong."""
        rolled_back = {release.id for release in tried if release.rolled_back_by}
        pending = (tags.run_tag(application.tags) for application in self.store.job_state(self.job.name).pending)
        return any(seen.has_failed for seen in self._runs[-1:]) or any(
            tag and tag.release in rolled_back for tag in pending
        )

    def _has_result(self, release: Release, tried: Sequence[Release]) -> bool:
        """Or has been overtaken: a late run of an earlier experiment may have failed."""
        assert release.experiment
        numbers = {earlier.id for earlier in tried}
        if any(seen.has_failed and seen.release in numbers and seen.id > release.after_run for seen in self._runs):
            return True
        # A confirmation that was paused goes on under another release.
        alike = {other.id for other in tried if other.experiment and other.experiment.frozen_runs} | {release.id}
        count = sum(seen.is_clean and seen.release in alike for seen in self._runs)
        return count >= max(1, release.experiment.frozen_runs)

    def _owners_runs(self, tuning: Tuning) -> list[Observation]:
        """The latest on the same settings as the last one that a model can start from."""
        unchanged = {0, *(release.id for release in self._releases if not release.changes)}
        runs = [seen for seen in self._runs if seen.release in unchanged and seen.is_clean and seen.settings]
        runs = [seen for seen in runs if seen.id > tuning.after_run]
        while runs and not _can_start_from(self.store.run(runs[-1])):
            runs.pop()
        return [seen for seen in runs if seen.settings == runs[-1].settings][-_OWNERS_RUNS:]

    def _earlier_mistakes(self, tuning: Tuning, owners: Observation) -> list[Settings]:
        """What other tunings had rolled back, while the owner's settings were as they are now."""
        return [
            release.changes
            for release in self._releases
            if release.tuning != tuning.id
            and release.rolled_back_by == "canary"
            and all(owners.values_of(key) == values for key, values in release.owner_values.items())
        ]

    def _other_side(self, tried: Sequence[Release], problem: ScheduledProblem) -> list[Trial]:
        """Of the pair whose first side has just run well, if that is still within the limits."""
        latest = tried[-1].experiment if tried else None
        if latest is None or latest.other_side is None or problem.trials[-1].changes != tried[-1].changes:
            return []
        search = problem.search_problem
        (score,) = search.objective.evaluator(search.predictor)([latest.other_side])
        is_safe = problem.trials[-1].succeeded and search.space.permits(latest.other_side) and score < float("inf")
        return [Trial(role="spsa", changes=latest.other_side, pair=latest.pair)] if is_safe else []

    def _strategy(self, tuning: Tuning, problem: ScheduledProblem) -> ScheduledStrategy:
        confirming = (release for release in self._releases if release.experiment and release.experiment.frozen_runs)
        return ScheduledStrategy(
            trials=problem.trials,
            earlier=(),
            learn=lambda: problem.search_problem,
            max_runs=self.job.rules.max_runs + 1,  # The owner's run is not one of Troika's.
            seed=tuning.seed,
            owners_runs=problem.owners_figures,
            earlier_attempts=len({release.tuning for release in confirming} - {tuning.id}),
            most_slowdown=problem.most_slowdown,
        )

    def _experiment(self, planned: Sequence[Trial], problem: ScheduledProblem) -> Experiment:
        trial, *rest = planned
        return Experiment(
            role=trial.role,
            pair=trial.pair,
            other_side=rest[0].changes if rest else None,
            frozen_runs=trial.frozen_runs,
            predicted_slowdown=problem.predicted_slowdown(trial.changes),
        )

    def _release(self, tuning: Tuning, changes: Settings, owners_runs: Sequence[Observation]) -> Release:
        shape = engines.named(self._job_with_engine.dialect("").engine).shape_settings if changes else ()
        owner_values = {key: seen.values_of(key) for key in (*changes, *shape) for seen in owners_runs[-1:]}
        return releases.new_release(self.store, self.job, tuning, changes, owner_values, self.now)

    def _hand_out(
        self, tuning: Tuning, changes: Settings, experiment: Experiment, owners_runs: Sequence[Observation]
    ) -> str | None:
        if not experiments.begin(
            self.store, replace(self._release(tuning, changes, owners_runs), experiment=experiment)
        ):
            return None
        given = releases.as_text(changes) or "its owner's settings"
        return f"gave the next run of {self.job.name} an experiment ({experiment.role}): {given}"

    def _finish(self, tuning: Tuning, verdict: Verdict, owners_runs: Sequence[Observation]) -> str:
        """Proven settings need no approval. Without any, the owner's return."""
        with self.store.transaction():
            if not self._close(tuning, verdict):
                return f"stopped tuning {self.job.name}, as that was abandoned"
            for old in published.active(self.store.releases(self.job.name)):
                self.store.put(replace(old, state="ended", ended=self.now))
            if verdict.changes:
                self.store.put(replace(self._release(tuning, verdict.changes, owners_runs), state="good"))
                self.store.log(self.now, "daemon", "keep", self.job.name, releases.as_text(verdict.changes))
        return f"finished tuning {self.job.name}: {verdict.summary.rstrip('.')}"

    def _close(self, tuning: Tuning, verdict: Verdict) -> bool:
        """Ends it and its experiment, and leaves proven settings as they are. False if it has been abandoned."""
        with self.store.transaction():
            experiments.end(self.store, self.job.name)
            if self.store.tuning(tuning.id).verdict:
                return False
            self.store.put(replace(tuning, verdict=verdict, needs_cleanup=not tuning.is_scheduled))
            self.store.log(self.now, "daemon", "verdict", self.job.name, verdict.summary)
        return True


def _can_start_from(run: Run | None) -> bool:
    """Not from a history whose settings are unknown, that lost events, or that is of a streaming job."""
    if run is None:
        return False
    engine = engines.named(run.applications[0].engine)
    return not any(engine.caveats(app) or engine.why_unusable(app) for app in run.applications)
