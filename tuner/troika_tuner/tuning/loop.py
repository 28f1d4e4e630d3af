"""One tuning from start to verdict: ask the strategy, run its trials, learn, and ask again."""

import contextlib
import json
import secrets
from dataclasses import dataclass

from msgspec.structs import replace

from troika_agent.client.login import Login
from troika_agent.connection import Connection
from troika_sim.errors import InputError, TroikaError
from troika_tuner.config import Config, Job, digests
from troika_tuner.observations.cluster_access import ClusterAccess
from troika_tuner.records.trial import Trial
from troika_tuner.records.tuning import Tuning, Verdict
from troika_tuner.rollout import releases
from troika_tuner.search.strategy import Strategy, early_verdict, is_moot
from troika_tuner.store import Store
from troika_tuner.trials import inputs, places, stray_writes
from troika_tuner.trials.admission import check_connection
from troika_tuner.trials.context import TrialContext, variables_path
from troika_tuner.trials.lifecycle import Progress, advance
from troika_tuner.trials.local_commands import evaluate_variables
from troika_tuner.tuning import earlier_runs
from troika_tuner.tuning.first_prediction import first_prediction
from troika_tuner.tuning.problem import black_box_space, earlier_trials, search_problem


@dataclass(frozen=True)
class TuningLoop:
    """None of its methods waits, so that `troika tune` and the daemon can each pace them."""

    store: Store
    config: Config
    access: ClusterAccess

    def context(self, job: Job, tuning: Tuning) -> TrialContext:
        return TrialContext(self.config, job, tuning, self.access.connect(job.login), self.access.cluster)

    def resumable(self, job: Job) -> Tuning | None:
        """The job's unfinished tuning, if the job is as it was then."""
        tuning = next((tuning for tuning in self.store.tunings(job.name) if tuning.verdict is None), None)
        connection = self.access.connect(job.login)
        if tuning is None or tuning.user != connection.user or not releases.is_current(self.store, job, tuning):
            return None
        return tuning if not job.rules.variables or connection.fs.status(variables_path(tuning)) else None

    def open(self, job: Job, now: float) -> TrialContext:
        """Resumes the job's tuning, or starts one. Nothing may be in flight."""
        tuning = self.resumable(job)
        if tuning and tuning.write_rules == digests.write_rules(job):
            return self.context(job, tuning)
        connection = self.access.connect(job.login)
        job.check_rules()
        job.check_files()
        black_box_space(job, {})
        check_connection(self.config, job, connection)
        for other in self.store.tunings(job.name):
            if other.verdict is None and other != tuning:
                self.finish(other, early_verdict(self.store.trials(other.id)) or Verdict(summary="The job changed."))
        self._refuse_after_stray_write(job)
        earlier_runs.catch_up(self.store, self.config, job, self.access)
        if tuning:
            earlier_runs.check_writes(self.store, job, connection, self.context(job, tuning).variables)
            return self.context(job, self.store.put(replace(tuning, write_rules=digests.write_rules(job))))
        return self.context(job, self._start(job, connection, now))

    def next_trials(self, context: TrialContext, max_runs: int) -> list[Trial] | Verdict:
        """Those that wait to run, planned now if there are none. Or the verdict, once there is one."""
        tuning = self.store.tuning(context.tuning.id)
        trials = self.store.trials(tuning.id)
        if verdict := tuning.verdict or early_verdict(trials):
            return self.finish(tuning, verdict)
        for trial in trials:
            if trial.state == "planned" and is_moot(trial, trials, max_runs):
                advance(self.store, context.connection, None, trial)
        trials = self.store.trials(tuning.id)
        if waiting := [trial for trial in trials if trial.state != "closed"]:
            return waiting
        decision = Strategy(
            trials=trials,
            earlier=earlier_trials(self.store, tuning),
            learn=lambda: search_problem(self.store, context),
            max_runs=max_runs,
            seed=tuning.seed,
            sampled=bool(context.job.rules.sample_inputs),
        ).decide()
        if isinstance(decision, Verdict):
            return self.finish(tuning, decision)
        self.store.plan(tuning.id, [_with_first_prediction(context, trial) for trial in decision])
        return [trial for trial in self.store.trials(tuning.id) if trial.state != "closed"]

    def move(self, trial: Trial, context: TrialContext | None = None) -> Progress:
        """Takes a trial as far as it can go without waiting. It is stopped if its job or tuning has gone."""
        tuning = self.store.tuning(trial.tuning)
        context = context or self._context_if_unchanged(tuning)
        connection = context.connection if context else self.connect_as(tuning)
        if tuning.verdict and trial.state == "planned":
            context = None
        progress = Progress(replace(trial, cancelling=True) if tuning.verdict else trial)
        while progress.trial.state != "closed" and not progress.waits_for:
            progress = advance(self.store, connection, context, progress.trial)
        return progress

    def cancel(self) -> None:
        """Marks what is running to be killed. Moving it on does that, and confirms it."""
        with self.store.transaction():
            for trial in self.store.in_flight():
                self.store.save(replace(trial, cancelling=trial.state == "submitted"))

    def finish(self, tuning: Tuning, verdict: Verdict) -> Verdict:
        """Nothing of it may be in flight."""
        if tuning.folder:
            self.connect_as(tuning).fs.delete(tuning.folder)
        with self.store.transaction():
            for trial in self.store.trials(tuning.id):
                if trial.state == "planned":
                    advance(self.store, self.connect_as(tuning), None, trial)
            tuning = self.store.tuning(tuning.id)
            verdict = tuning.verdict or verdict  # It may have been abandoned meanwhile.
            self.store.put(replace(tuning, verdict=verdict, needs_cleanup=False))
        return verdict

    def clear(self, tuning: Tuning) -> None:
        self.finish(tuning, Verdict(summary="The job was removed.", is_abandoned=True))

    def connect_as(self, tuning: Tuning) -> Connection:
        """As the user that the tuning began with, whose job may have changed or gone since."""
        job = self.config.jobs.get(tuning.job)
        connection = self.access.connect(job.login if job else self.config.login)
        return connection if connection.user == tuning.user else self.access.connect(Login(tuning.user))

    def _context_if_unchanged(self, tuning: Tuning) -> TrialContext | None:
        job = self.config.jobs.get(tuning.job)
        if job is None or not all(path.exists() for path in job.files):
            return None
        is_same = digests.fingerprint(job) == tuning.fingerprint and self.access.connect(job.login).user == tuning.user
        return self.context(job, tuning) if is_same else None

    def _refuse_after_stray_write(self, job: Job) -> None:
        program = digests.program(job)
        tunings = [tuning for tuning in self.store.tunings(job.name) if tuning.program == program]
        for trial in (trial for tuning in tunings for trial in self.store.trials(tuning.id)):
            if (seen := trial.observation) and seen.outcome == "wrote elsewhere":
                # A trial from an early store does not list its targets, and then any allowance may be for them.
                is_allowed = job.rules.allow_writes and not stray_writes.not_allowed(job, seen.stray_writes)
                if not is_allowed:
                    raise InputError(
                        f"{job.where}: in an earlier trial, {trial.cause}. Change its command or files first. If a"
                        " trial may write there, list it under allow_writes."
                    )

    def _start(self, job: Job, connection: Connection, now: float) -> Tuning:
        variables = evaluate_variables(self.config, job, connection)
        earlier_runs.check_writes(self.store, job, connection, variables)
        size = inputs.size_bytes(job, connection.fs, variables)
        sample = inputs.size_bytes(job, connection.fs, variables, on_sample=True)
        if job.rules.sample_inputs and not 0 < sample <= size:
            raise InputError(f"{job.where}.sample_inputs must hold some data, and no more than inputs.")
        program, staging = digests.program(job), places.staging(self.config, connection.fs)
        tuning = Tuning(
            job=job.name,
            fingerprint=digests.fingerprint(job, program),
            program=program,
            user=connection.user,
            folder=f"{staging}/troika-{self.store.installation}-{secrets.token_hex(3)}",
            seed=len(self.store.tunings(job.name)),
            started=now,
            base=releases.changes_in_force(self.store, job),
            hardware=self.access.hardware,
            input_bytes=size,
            full_scale=size / sample if sample else 1.0,
            vcore_weight=0.0 if job.is_black_box else self.config.prices.vcore_weight,
            write_rules=digests.write_rules(job),
        )
        tuning = self.store.put(tuning)
        if variables:
            connection.fs.make_folder(tuning.folder)
            connection.fs.write(variables_path(tuning), json.dumps(variables).encode())
        return tuning


def leftovers(store: Store, config: Config) -> list[Tuning]:
    """Those that were abandoned, or whose job has been renamed or removed. Their folders may hold variables."""
    uncleared = (tuning for tuning in store.uncleared_tunings() if not tuning.is_scheduled)
    return [tuning for tuning in uncleared if tuning.verdict or tuning.job not in config.jobs]


def _with_first_prediction(context: TrialContext, trial: Trial) -> Trial:
    """A baseline has no run to be predicted from. An input too large to simulate must not stop it."""
    if trial.role == "baseline":
        with contextlib.suppress(TroikaError):
            first = first_prediction(context.admission, context.variables, trial.on_sample)
            if first and not first.fails:
                return replace(trial, predicted_seconds=first.seconds, predicted_gb_seconds=first.memory_gb_seconds)
    return trial
