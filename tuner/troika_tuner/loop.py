"""One tuning from start to verdict: ask the strategy, run its trials, learn, and ask again."""

import contextlib
import json
import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from msgspec import structs

from troika_agent.clusterfile import Described
from troika_agent.connection import Connection
from troika_agent.identity import Login
from troika_sim import settings as s
from troika_sim.cluster import Cluster
from troika_sim.errors import InputError, TroikaError, UnreachableError
from troika_sim.predict import learn
from troika_sim.run import Run
from troika_tuner.advance import advance
from troika_tuner.config import Config, Job
from troika_tuner.search.dimensions import allowed_space
from troika_tuner.search.objective import Objective
from troika_tuner.search.strategy import Knowledge, Strategy, usable
from troika_tuner.store import Store
from troika_tuner.trial import BLAMELESS, Trial, Tuning, Verdict
from troika_tuner.venue import Venue, evaluate_variables, variables_path

_POLL_SECONDS = 1.1
"""Over a second, as the ResourceManager's memory figure must have had time to grow between two looks."""
_OUTAGE_SECONDS = 60
_CANCEL_SECONDS = 60


class Watcher(Protocol):
    def note(self, text: str) -> None: ...

    def doing(self, trial: Trial | None, text: str) -> None: ...

    def closed(self, trial: Trial) -> None: ...


@dataclass(frozen=True)
class Loop:
    store: Store
    config: Config
    described: Described
    watcher: Watcher

    @property
    def cluster(self) -> Cluster:
        """Trials run on the cluster as it is, whatever its file has been edited to ask."""
        return self.described.probed or self.described.cluster

    def tune(self, job: Job, connection: Connection, max_runs: int) -> Venue:
        """Runs or resumes the job's tuning, and returns it with its verdict."""
        self._recover()
        venue = Venue(self.config, job, self._tuning(job, connection), connection, self.cluster)
        for trial in self.store.trials(venue.tuning.id):
            if trial.state == "closed":
                self.watcher.closed(trial)
        while True:
            trials = self.store.trials(venue.tuning.id)
            if waiting := next((trial for trial in trials if trial.state != "closed"), None):
                self._run(connection, None if _is_moot(waiting, trials, max_runs) else venue, waiting)
                continue
            self.watcher.doing(None, "calibrating and searching")
            earlier = self._earlier(venue.tuning)
            decision = Strategy(trials, earlier, lambda: self.knowledge(venue), max_runs, venue.tuning.seed).decide()
            if isinstance(decision, Verdict):
                return replace(venue, tuning=self._finish(connection, venue.tuning, decision))
            self.store.plan(venue.tuning.id, [_foreseen(venue, trial) for trial in decision])

    def cancel(self) -> None:
        """Kills what is running, and waits until the ResourceManager confirms it."""
        for trial in self.store.in_flight():
            self.store.save(structs.replace(trial, cancelling=trial.state == "submitted"))
        self._recover(time.monotonic() + _CANCEL_SECONDS)

    def knowledge(self, venue: Venue) -> Knowledge:
        trials = usable(self.store.trials(venue.tuning.id))
        earlier = [trial for trial in usable(self._earlier(venue.tuning)) if trial.outcome == "succeeded"]
        runs = [run for trial in (trials[0], *earlier, *trials[1:]) if (run := self.store.run(trial))]
        runs = [run for run in runs if len(run.applications) == len(runs[0].applications)]
        # A failure is learnt as a run that would have reached the time limit, which steers the search away from it.
        bad = [trial for trial in trials if trial.outcome != "succeeded"]
        too_slow = [(trial.effective, 2 * runs[0].seconds) for trial in bad]
        predictor = learn(runs, venue.beside_launcher(), too_slow=too_slow)
        pinned = {*venue.job.pin, *(key for trial in trials for key in trial.ignored), *_unknown_heaps(venue, runs[0])}
        space = allowed_space(predictor, venue.job.allow, pinned)
        failed = [trial.changes for trial in bad]

        def permits(changes: s.Settings) -> bool:
            fits = space.permits(changes) and not venue.misfit(venue.settings(changes, runs[0].applications[0]))
            return not changes or (fits and changes not in failed)

        half_queue_mb = self.cluster.queue(venue.job.rules.queue).share * self.cluster.memory_mb / 2
        most_mb = max(predictor.predict({}).peak_mb, half_queue_mb)
        objective = Objective(venue.job.rules.objective, venue.job.deadline_seconds, most_mb)
        return Knowledge(predictor, replace(space, permits=permits), objective)

    def _connect(self, tuning: Tuning) -> Connection:
        """As the user that the tuning began with, whose job may have changed or gone since."""
        job = self.config.jobs.get(tuning.job)
        connection = self.described.connect(job.login if job else self.config.login)
        return connection if connection.user == tuning.user else self.described.connect(Login(tuning.user))

    def _earlier(self, tuning: Tuning) -> list[Trial]:
        others = [
            own for own in self.store.tunings(tuning.job) if own.program == tuning.program and own.id != tuning.id
        ]
        return [trial for own in others for trial in self.store.trials(own.id)]

    def _tuning(self, job: Job, connection: Connection) -> Tuning:
        program, hdfs = job.program(), connection.hdfs
        for tuning in self.store.tunings(job.name):
            if tuning.program == program and any(t.outcome == "wrote elsewhere" for t in self.store.trials(tuning.id)):
                self._finish(connection, tuning, tuning.verdict or Verdict(summary="Stopped.", is_failure=True))
                raise InputError(
                    f"{job.where} wrote outside {{output}} in an earlier trial. Change its command or files first."
                )
            if tuning.verdict is None:
                has_variables = not job.rules.variables or hdfs.status(variables_path(tuning))
                if (tuning.fingerprint, tuning.user) == (job.fingerprint(program), connection.user) and has_variables:
                    self.watcher.note(f"Resuming the tuning of {job.name}")
                    return tuning
                self.watcher.note(f"{job.name} has changed since its last tuning began, so a new one starts")
                self._finish(self._connect(tuning), tuning, Verdict(summary="The job changed."))
        variables = evaluate_variables(self.config, job, connection)
        folder = f"{hdfs.absolute(self.config.scratch)}/troika-{self.store.installation}-{secrets.token_hex(3)}"
        tuning = Tuning(
            job=job.name,
            fingerprint=job.fingerprint(program),
            program=program,
            user=connection.user,
            folder=folder,
            seed=len(self.store.tunings(job.name)),
            started=time.time(),
        )
        Venue(self.config, job, tuning, connection, self.cluster).input_bytes(variables)
        tuning = self.store.save_tuning(tuning)
        if variables:
            hdfs.make_folder(folder)
            hdfs.write(variables_path(tuning), json.dumps(variables).encode())
        return tuning

    def _finish(self, connection: Connection, tuning: Tuning, verdict: Verdict) -> Tuning:
        for trial in self.store.trials(tuning.id):
            if trial.state == "planned":
                advance(self.store, connection, None, trial)
        connection.hdfs.delete(tuning.folder)
        return self.store.save_tuning(structs.replace(tuning, verdict=verdict))

    def _recover(self, deadline: float = math.inf) -> None:
        """Sees through whatever an earlier process left on the cluster, for any job."""
        for trial in self.store.in_flight():
            tuning = self.store.tuning(trial.tuning)
            job, connection = self.config.jobs.get(tuning.job), self._connect(tuning)
            unchanged = (
                job
                and all(path.exists() for path in job.files)
                and job.fingerprint(job.program()) == tuning.fingerprint
            )
            venue = Venue(self.config, job, tuning, connection, self.cluster) if job and unchanged else None
            self._run(connection, venue, trial, deadline)

    def _run(self, connection: Connection, venue: Venue | None, trial: Trial, deadline: float = math.inf) -> None:
        started = answered = time.monotonic()
        while trial.state != "closed":
            try:
                step = advance(self.store, connection, venue, trial)
            except UnreachableError:
                if time.monotonic() > min(deadline, answered + _OUTAGE_SECONDS):
                    raise
                self.watcher.doing(trial, "the cluster does not answer")
                time.sleep(_POLL_SECONDS)
                trial = next(own for own in self.store.trials(trial.tuning) if own.id == trial.id)
                continue
            trial, answered = step.trial, time.monotonic()
            if venue and step.held_back and answered - started > venue.job.wait_seconds:
                raise TroikaError(
                    f"Gave up after {venue.job.rules.max_wait}, {step.doing}. Run the command again to resume."
                )
            if answered > deadline:
                raise TroikaError(f"The kill of {trial.tag} is not confirmed. It still ends at its time limit.")
            if step.doing:
                self.watcher.doing(trial, step.doing)
                time.sleep(_POLL_SECONDS)
        self.watcher.closed(trial)


def _foreseen(venue: Venue, trial: Trial) -> Trial:
    """A baseline has no run to be predicted from. An input too large to simulate must not stop it."""
    with contextlib.suppress(TroikaError):
        if trial.role == "baseline" and (first := venue.first_prediction(venue.variables)) and not first.fails:
            return structs.replace(trial, predicted_seconds=first.seconds)
    return trial


def _is_moot(trial: Trial, trials: Sequence[Trial], max_runs: int) -> bool:
    """A planned trial is, once its partner is dropped, the question is settled or the budget is spent."""
    done = [own for own in trials if own.state == "closed"]
    dropped = trial.pair is not None and any(own.pair == trial.pair and own.outcome in BLAMELESS for own in done)
    settled = any(
        own.outcome == "wrote elsewhere"
        or (own.role.startswith("confirm") and own.outcome not in ("succeeded", *BLAMELESS))
        for own in done
    )
    return trial.state == "planned" and (dropped or settled or sum(own.counts for own in done) >= max_runs)


def _unknown_heaps(venue: Venue, baseline: Run) -> set[str]:
    return {key for application in baseline.applications for key in venue.unknown_java_options(application)}
