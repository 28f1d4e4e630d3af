"""What a tuning on scheduled runs has to go on, and the limits that each of its experiments keeps."""

import dataclasses
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from troika_sim import settings as s
from troika_sim.cluster import Cluster
from troika_sim.predict.predictor import Predictor, learn
from troika_sim.run import Run
from troika_sim.settings import Settings
from troika_sim.space import Point, Space
from troika_tuner.analysis.job_history import with_cluster
from troika_tuner.config import Config, Job
from troika_tuner.records.observation import Observation
from troika_tuner.records.release import Release
from troika_tuner.records.trial import Trial
from troika_tuner.search import scheduled
from troika_tuner.search.objective import Objective
from troika_tuner.search.strategy import SearchProblem
from troika_tuner.store import Store
from troika_tuner.tuning.problem import consistent_with, permissions, with_same_steps


class _Mistake(NamedTuple):
    trial: Trial
    before: Settings
    """The last that ran well before it."""
    point: Point
    point_before: Point
    lacked_uncut_memory: bool
    """It ran out of memory with as much for each core as before, so another of its changes made tasks need more."""


@dataclass(frozen=True, kw_only=True)
class ScheduledProblem:
    store: Store
    config: Config
    job: Job
    cluster: Cluster | None
    """None where no ResourceManager is asked."""
    vcore_weight: float
    owners_runs: Sequence[Observation]
    """Clean ones on the owner's settings, the oldest first. The store has the last one's history."""
    experiments: Sequence[Release]
    earlier_mistakes: Sequence[Settings]
    runs: Sequence[Observation]
    """The job's recent ones, on any settings."""

    @cached_property
    def predictor(self) -> Predictor:
        """Changes are from the owner's settings, and scales from the input of their last run."""
        numbers = {release.id for release in self.experiments if release.changes}
        kept = [(seen, run) for seen in self.runs if (run := self.store.run(seen))]
        tried = with_same_steps([run for seen, run in kept if seen.release in numbers and seen.is_clean])
        others = [run for seen, run in kept if seen.release not in numbers and seen.is_clean]
        earlier = [run for run in with_same_steps(others, self._baseline) if run != self._baseline]
        cluster, ran_on = self._clusters([self._baseline, *earlier, *tried])
        fitted = [self._baseline, *consistent_with(self._baseline, earlier, ran_on), *tried]
        # Any run limits what is safe: another query of the same script may depend on the order of its rows.
        unfitted = [run for _, run in kept if run not in fitted]
        return learn(fitted, cluster, ran_on=ran_on, unfitted=unfitted)

    @cached_property
    def owners_figures(self) -> list[Observation]:
        return [self._on_same_input(seen, {}) for seen in self.owners_runs]

    @cached_property
    def trials(self) -> list[Trial]:
        """The owner's last run, and then each experiment's first. Every run of a confirmation counts."""
        trials = [Trial(role="baseline", changes={}, state="closed", observation=self.owners_figures[-1])]
        for release in self.experiments:
            assert release.experiment
            runs = self._results[release.id] if release.experiment.role != "baseline" else []
            for seen in runs if release.experiment.role == "confirm winner" else runs[:1]:
                trial = Trial(
                    role=release.experiment.role,
                    changes=release.changes,
                    pair=release.experiment.pair,
                    frozen_runs=release.experiment.frozen_runs,
                    id=len(trials),
                    state="closed",
                    observation=seen,
                )
                trials.append(trial)
        pairs = [trial.pair for trial in trials]
        # One side of a pair, whose other never ran, is a run like any other.
        return [
            replace(trial, role="model", pair=None) if trial.pair is not None and pairs.count(trial.pair) < 2 else trial
            for trial in trials
        ]

    @cached_property
    def most_slowdown(self) -> float:
        deadline = self.job.deadline_seconds
        if deadline is None:
            return self.job.rules.max_slowdown
        sizes = [self._scale(seen) for seen in self.runs if seen.is_clean]
        return max(1.0, deadline / self.predictor.predict({}, max(sizes)).seconds)

    @cached_property
    def search_problem(self) -> SearchProblem:
        space = dataclasses.replace(self._allowed, permits=self._permits, trust_region=self._region)
        goal = "cost" if self.job.deadline_seconds else self.job.rules.objective
        objective = Objective(goal, most_seconds=self._most_seconds(), vcore_weight=self.vcore_weight)
        return SearchProblem(self.predictor, space, objective)

    @cached_property
    def _allowed(self) -> Space:
        overridden = [key for trial in self.trials for key in trial.overridden]
        # A flag for a heap would lose the other Java options, which only the job's own command knows.
        heaps = [key for key, digest in self._baseline.applications[0].java_options.items() if digest]
        return permissions(self.job, [*overridden, *heaps]).space(self.predictor)

    def _most_seconds(self) -> float:
        """For the top of a range. A step uses half of what is left below the limit, as ranges can be too narrow."""
        present, *others = (self.predictor.predict(trial.changes) for trial in self.trials if trial.succeeded)
        slowest = max([present, *(other for other in others if not other.fails)], key=lambda known: known.seconds)
        limit = self.most_slowdown * present.seconds
        next_step = slowest.high * math.sqrt(limit / slowest.seconds)
        return max(present.high, min(limit, next_step))

    def predicted_slowdown(self, changes: Settings) -> float:
        """At the top of its range."""
        return self.predictor.predict(changes).high / self.predictor.predict({}).seconds

    @cached_property
    def _baseline(self) -> Run:
        baseline = self.store.run(self.owners_runs[-1])
        assert baseline
        return baseline

    def _clusters(self, runs: list[Run]) -> tuple[Cluster, Cluster]:
        """The one to predict for, and the one that the runs were on."""
        if self.cluster:
            return self.cluster, self.cluster
        history = with_cluster(runs, self.config.cluster if self.config.cluster.exists() else None, None)
        return history.cluster, history.ran_on

    def _scale(self, seen: Observation) -> float:
        usual_size = self.owners_runs[-1].input_size
        return seen.input_size / usual_size if seen.input_size and usual_size else 1.0

    def _on_same_input(self, seen: Observation, changes: Settings) -> Observation:
        """Its figures, less what the simulator puts down to its input being another."""
        usual, its_own = self.predictor.predict_all([(changes, 1.0), (changes, self._scale(seen))])
        if usual.fails or its_own.fails:
            return seen
        memory_gb_seconds = seen.memory_gb_seconds or its_own.memory_gb_seconds * seen.seconds / its_own.seconds
        vcore_seconds = seen.vcore_seconds or its_own.vcore_seconds * seen.seconds / its_own.seconds
        return replace(
            seen,
            seconds=seen.seconds * usual.seconds / its_own.seconds,
            memory_gb_seconds=memory_gb_seconds * usual.memory_gb_seconds / its_own.memory_gb_seconds,
            vcore_seconds=vcore_seconds * usual.vcore_seconds / its_own.vcore_seconds,
        )

    @cached_property
    def _results(self) -> dict[int, list[Observation]]:
        return {release.id: self._results_of(release) for release in self.experiments}

    def _results_of(self, release: Release) -> list[Observation]:
        """One run that went wrong outweighs the others.

        But the winner has run well before, so its confirmation goes on after a failure that was not of memory. A second
        failure stops the job's experiments.
        """
        runs = [seen for seen in self.runs if seen.release == release.id]
        failed = [seen for seen in runs if seen.has_failed]
        is_confirming = release.experiment and release.experiment.role == "confirm winner"
        if failed and (not is_confirming or any(seen.is_memory_failure for seen in failed)):
            return [replace(failed[0], disturbance=None)]
        # A winner is judged against what the owner's settings would have taken on its input, which is better known.
        scaled_as = {} if is_confirming else release.changes
        clean = [self._on_same_input(seen, scaled_as) for seen in runs if seen.is_clean]
        if clean and not failed and release.rolled_back_by == "canary":
            return [replace(clean[0], outcome="timed out", cause=f"{clean[-1].name} was too slow")]
        return clean

    @cached_property
    def _region(self) -> tuple[Point, Point]:
        """Around the last settings that ran well."""
        usual_seconds = median(seen.seconds for seen in self.owners_figures)
        held = [
            seen.is_clean and seen.seconds <= release.experiment.predicted_slowdown * usual_seconds
            for release in self.experiments
            for seen in self._results[release.id][:1]
            if release.experiment and release.changes
        ]
        centre = self._allowed.locate([trial.changes for trial in self.trials if trial.succeeded][-1])
        return scheduled.trust_region(self._allowed, centre, scheduled.trust_radius(held))

    @cached_property
    def _mistakes(self) -> list[_Mistake]:
        mistakes = []
        good: Settings = {}
        earlier = [Trial(role="model", changes=dict(wrong)) for wrong in self.earlier_mistakes if wrong]
        for trial in (*earlier, *self.trials):
            if trial.succeeded:
                good = trial.changes
                continue
            is_cut = any(map(operator.lt, self._mb_a_core(trial.changes), self._mb_a_core(good)))
            mistake = _Mistake(
                trial=trial,
                before=good,
                point=self._allowed.locate(trial.changes),
                point_before=self._allowed.locate(good),
                lacked_uncut_memory=bool(trial.observation and trial.observation.is_memory_failure and not is_cut),
            )
            mistakes.append(mistake)
        return mistakes

    def _mb_a_core(self, changes: Settings) -> list[float]:
        _, workers = self.predictor.job.steps[0].engine.containers(self.predictor.job.settings(changes)[0])
        return [size_mb / worker.vcores for worker in workers for size_mb in (worker.heap_mb, worker.request_mb)]

    def _repeats(self, changes: Settings, point: Point, earlier: _Mistake) -> bool:
        """After a slow run every setting stops short. A failure may have had another cause, so only memory must."""
        mistake, before = earlier.trial, earlier.before
        as_far = scheduled.goes_as_far(self._allowed, point, earlier.point, earlier.point_before)
        if changes == mistake.changes or (as_far and all(as_far)):
            return True
        if mistake.outcome == "timed out" or earlier.lacked_uncut_memory:
            return any(as_far)
        sizes = (self._container_sizes(settings) for settings in (changes, mistake.changes, before))
        return any(new <= wrong < good for new, wrong, good in zip(*sizes, strict=False))

    def _container_sizes(self, changes: Settings) -> list[int]:
        am, workers = self.predictor.job.steps[0].engine.containers(self.predictor.job.settings(changes)[0])
        return [size_mb for container in (am, *workers) for size_mb in (container.heap_mb, container.request_mb)]

    def _permits(self, changes: Settings) -> bool:
        """A search asks this of thousands of candidates, so the tests that refuse most come first."""
        if not changes:
            return True
        if not self.predictor.job.asks_no_more(changes, self._most_asked):
            return False
        point = self._allowed.locate(changes)
        if not scheduled.is_within(point, *self._region) and all(changes != trial.changes for trial in self.trials):
            return False
        is_repeat = any(self._repeats(changes, point, mistake) for mistake in self._mistakes)
        return not is_repeat and self._allowed.permits(changes)

    @cached_property
    def _most_asked(self) -> tuple[float, ...]:
        """What the owner's settings ask for, or would at the top of their `bounds`."""
        present = self.predictor.job.settings({})[0]
        tops = {key: high for key, (_, high) in self.job.bounds.items() if math.isfinite(high) and key in s.CATALOGUE}
        raised = {key: high for key, high in tops.items() if high > (present[key] or 0)}
        return tuple(map(max, self.predictor.job.most_asked({}), self.predictor.job.most_asked(raised)))
