"""The tuners of bench/scheduled.py. Each keeps what it gave its runs in a folder of its own, and so can resume."""

import math
from functools import cached_property
from unittest import mock

import msgspec
import numpy as np
import tomlkit

from bench import peers
from bench.scheduled_jobs import MAX_SLOWDOWN, USUAL
from bench.scheduled_runs import Result, history_folder, history_of, save
from troika_agent.conf.clusterfile import read_cluster
from troika_sim import settings as s
from troika_sim.engines.levels import CONTAINERS_MB
from troika_sim.engines.spark.containers import slots
from troika_sim.engines.spark.details import details
from troika_sim.engines.spark.usage import registered_seconds
from troika_sim.predict.predictor import learn
from troika_sim.run import Run
from troika_sim.space import Space, single
from troika_tuner import store
from troika_tuner.config import read_config
from troika_tuner.daemon.once import look_once
from troika_tuner.daemon.setup import Setup
from troika_tuner.rollout import wrapping
from troika_tuner.search.recommend import Permissions
from troika_tuner.search.scheduled import ScheduledStrategy
from troika_tuner.tuning import scheduled

_CANDIDATES = 4000


class Given(msgspec.Struct, frozen=True):
    texts: dict[str, str]
    """What is added to the owner's settings."""
    changes: dict = {}  # msgspec copies it.
    """The same, as a peer chose them."""
    note: str = ""
    """Troika's reason."""


class Attempt(msgspec.Struct, frozen=True):
    night: int
    number: int
    given: Given
    result: Result


class Tuner:
    name: str
    has_seed = True

    def __init__(self, job, job_folder, seed):
        self.job, self.job_folder, self.seed = job, job_folder, seed
        self.label = f"{self.name}, seed {seed}" if self.has_seed else self.name
        self.folder = job_folder / f"{type(self).__name__}-{seed}"
        (self.folder / "logs").mkdir(parents=True, exist_ok=True)
        rules = {"match": job.name, "engine": job.engine, "tune": "scheduled", "objective": "cost"}
        # The first of the twelve runs is the owner's, which max_runs does not count.
        rules |= {"max_runs": 11, "max_slowdown": MAX_SLOWDOWN, "allow": list(job.allow)}
        self.config_file, self._log = self.folder / "troika.toml", self.folder / "attempts.json"
        document = {"cluster": "../../cluster.toml", "history": ["logs"], "jobs": {job.name: rules}}
        self.config_file.write_text(tomlkit.dumps(document))
        self.attempts = msgspec.json.decode(self._log.read_bytes(), type=list[Attempt]) if self._log.exists() else []

    def next_attempt(self, night):
        """Zero once the night is over."""
        done = [attempt for attempt in self.attempts if attempt.night == night]
        return 0 if len(done) == 2 or (done and done[-1].result.succeeded) else len(done) + 1

    def look(self):
        """Before each night."""

    def tell(self, night, number, given, result):
        self.attempts.append(Attempt(night, number, given, result))
        save(self._log, self.attempts)


class Troika(Tuner):
    """Through the code of `troika run` and `troika daemon --once`, with a folder of histories."""

    name = "Troika"
    strategy = ScheduledStrategy

    def look(self):
        def seeded(seed, **fields):
            return self.strategy(seed=seed + 1000 * self.seed, **fields)

        with mock.patch.object(scheduled, "ScheduledStrategy", seeded):
            sentence = look_once(Setup.read(self.config_file))
        print(f"{self.label}: {sentence}", flush=True)
        with store.opened(self.folder / ".troika") as opened:
            faults = [incident.text for incident in opened.incidents() if incident.kind in ("tuning", "watch")]
        assert not faults, faults

    def ask(self, night, number, size):
        command, dialect = self.job.command(size, {}), self.job.dialect
        self._wrapped = wrapping.wrap(self.config_file, self.job.name, "", command, f"night-{night}", number)
        owners, merged = dialect.settings_in(command), dialect.settings_in(self._wrapped.command)
        self._tags = merged.pop(dialect.tags_key)
        release = self._wrapped.release
        note = (release.experiment.role if release.experiment else "proven") if release else "owner's"
        return Given(dict(sorted(merged.items() - owners.items())), note=note)

    def tell(self, night, number, given, result):
        """It gets the history with the tags that it gave, as the run may have been another tuner's too."""
        super().tell(night, number, given, result)
        for path in history_folder(self.job_folder, result.name).iterdir():
            data = path.read_bytes()
            is_text = path.suffix != ".jhist"
            tagged = data.replace(result.tag.encode(), self._tags.encode()) if is_text else data
            (self.folder / "logs" / path.name).write_bytes(tagged)
        self._wrapped.leave_status(result.exit_status)

    def final(self):
        """What a retry would get: proven settings, or the owner's."""
        self.look()
        return self.ask(0, 2, USUAL).texts


class _WithoutSpsa(ScheduledStrategy):
    def perturb(self):
        return []


class TroikaWithoutSpsa(Troika):
    name = "Troika without SPSA"
    strategy = _WithoutSpsa

    def ask(self, night, number, size):
        given = super().ask(night, number, size)
        assert given.note != "spsa", "The search has another way to an SPSA pair than perturb."
        return given


class Peer(Tuner):
    """A retry gets the owner's settings. Troika's simulator is lent to it, to allow for each night's input."""

    def ask(self, night, number, size):
        return self._given(self.choose() if number == 1 and self._baseline else {})

    def final(self):
        return self._given(self.winner()).texts

    def _given(self, changes):
        job = read_config(self.config_file).job(self.job.name)
        return Given(job.texts("", changes, lambda _: "", self.job.command(USUAL, {})), dict(changes))

    @property
    def _baseline(self):
        return next((attempt.result for attempt in self.attempts if attempt.result.succeeded), None)

    @property
    def _tried(self):
        """From the owner's first successful run on, without retries."""
        start = [attempt.result for attempt in self.attempts].index(self._baseline)
        return [self.attempts[start], *(attempt for attempt in self.attempts[start + 1 :] if attempt.number == 1)]

    @cached_property
    def _predictor(self):
        cluster = read_cluster(self.job_folder.parent / "cluster.toml").cluster
        return learn([Run((history_of(self.job_folder, self._baseline.name),))], cluster)

    @cached_property
    def _present(self):
        return self._predictor.job.settings({})[0]

    def _against_owner(self, result):
        """Its time and its cost, over those of the owner's settings on the same input."""
        first, now = self._predictor.predict_all([({}, 1.0), ({}, result.size / self._baseline.size)])
        return (
            result.seconds / self._baseline.seconds * first.seconds / now.seconds,
            result.gb_seconds / self._baseline.gb_seconds * first.memory_gb_seconds / now.memory_gb_seconds,
        )

    def _went_well(self, attempt):
        return attempt.result.succeeded and self._against_owner(attempt.result)[0] <= MAX_SLOWDOWN


class Optuna(Peer):
    """Over the settings that Troika would search after the first run, with memory free to go down to 512 MB.

    It scores a sample of the settings that ask for no more than the owner does, and that the simulator does not know to
    fail. Its winner is its cheapest run within the time limit.
    """

    name = "Optuna GP"

    def choose(self):
        space, (_, *later) = self._space, self._tried
        unordered = np.array([not dimension.ordered for dimension in space.dimensions])
        permitted = self._permitted_sample()
        start = peers.Start(space.tops + 1, unordered, np.array(space.present), 0.0, self.seed, lambda: permitted)
        study = peers.optuna_gp(start)
        wanted = next(study)
        for attempt in later:
            wanted = study.send((np.array(space.locate(attempt.given.changes)), self._score(attempt.result)))
        # Its start-up trials are drawn from the whole box.
        distances = np.abs(space.coordinates(permitted) - space.coordinates(wanted)).sum(axis=1)
        return space.changes(tuple(permitted[distances.argmin()].tolist()))

    def _permitted_sample(self):
        """Untried points from all over the space, and ever nearer to its winner so far."""
        space, rng = self._space, np.random.default_rng([self.seed, len(self.attempts)])
        redrawn = rng.random((_CANDIDATES, len(space.tops))) < rng.random((_CANDIDATES, 1))
        points = np.where(redrawn, rng.integers(space.tops + 1, size=redrawn.shape), space.locate(self.winner()))
        tried = {space.locate(attempt.given.changes) for attempt in self._tried}
        untried = (point for point in dict.fromkeys(map(tuple, points.tolist())) if point not in tried)
        return np.array([point for point in untried if self._permits(space.changes(point))])

    def winner(self):
        sound = filter(self._went_well, self._tried)
        return min(sound, key=lambda attempt: self._score(attempt.result)).given.changes

    def _score(self, result):
        """A failure is twice the owner's cost. Lateness has a slope, as a step would not suit a Gaussian process."""
        if not result.succeeded:
            return math.log(2)
        slowdown, cost = self._against_owner(result)
        return math.log(cost) + 4 * max(0.0, math.log(slowdown / MAX_SLOWDOWN))

    @cached_property
    def _space(self):
        troikas, present = Permissions(self.job.allow).space(self._predictor), self._present
        sizes = (s.EXECUTOR_MB,) if self.job.engine == "spark" else (s.MAP_MB, s.REDUCE_MB)
        memory = [single(key, present, (mb for mb in CONTAINERS_MB if mb < present[key])) for key in sizes]
        others = troikas.without(sizes).within({s.EXECUTORS: (1, present[s.EXECUTORS])})
        return Space((*memory, *others.dimensions), completes=troikas.completes)

    def _permits(self, changes):
        job, simulator = self._predictor.job, self._predictor.simulator
        return job.asks_no_more(changes, job.most_asked({})) and not simulator.failure(job.settings(changes), 1.0)


class RuleOfThumb(Peer):
    """After each run: memory a quarter above its peak, and so many executors that their slots are 80% busy.

    After a run that fails or is too slow, it goes back to the last settings that ran well, and keeps them.
    """

    name = "Rule of thumb"
    has_seed = False

    def choose(self):
        tried = self._tried
        wrong = next((index for index, attempt in enumerate(tried) if not self._went_well(attempt)), None)
        if wrong is not None:
            return tried[wrong - 1].given.changes
        history = history_of(self.job_folder, tried[-1].result.name)
        sizes = self._spark_sizes(history) if self.job.engine == "spark" else self._mapreduce_sizes(history)
        return {key: size for key, size in sizes.items() if size < self._present[key]}

    def winner(self):
        """The last that ran well."""
        return list(filter(self._went_well, self._tried))[-1].given.changes

    def _spark_sizes(self, history):
        settings, peak_mb = history.all_settings, details(history).memory.heap_mb
        busy = sum(task.seconds for task in history.tasks) / slots(settings) / registered_seconds(history)
        return {
            s.EXECUTOR_MB: _above(peak_mb) if peak_mb else settings[s.EXECUTOR_MB],
            s.EXECUTORS: math.ceil(settings[s.EXECUTORS] * busy / 0.8),
        }

    def _mapreduce_sizes(self, history):
        stages = enumerate((s.MAP_MB, s.REDUCE_MB))
        return {key: _above(max(task.peak_memory_mb for task in history.finished(stage))) for stage, key in stages}


def _above(peak_mb):
    return max(512, 128 * math.ceil(1.25 * peak_mb / 128))
