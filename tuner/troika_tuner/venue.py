"""Where one job's trials run: its connection, its variables, and the checks made before each submission."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from troika_agent.clusterfile import Described
from troika_agent.connection import Connection
from troika_agent.history.jobconf import digest, other_options
from troika_agent.identity import Login
from troika_agent.submit import edge, launcher
from troika_agent.submit.family import Handle
from troika_agent.submit.script import TIMED_OUT, Submission
from troika_sim import settings as s
from troika_sim import sizing
from troika_sim.cluster import Cluster
from troika_sim.errors import InputError, TroikaError
from troika_sim.initial import first_prediction
from troika_sim.predict import Prediction
from troika_sim.run import Application
from troika_sim.settings import DEFAULTS, Settings
from troika_sim.sizing import Container, granted_mb, misfit
from troika_tuner import command, firstlook, flags
from troika_tuner.config import Config, Job
from troika_tuner.trial import Trial, Tuning

_VARIABLE_SECONDS = 60
_SPACE_MARGIN = 1.2
_HEAPS = (s.MAP_HEAP, s.REDUCE_HEAP)


def run_on_edge(
    config: Config, job: Job, connection: Connection, script: str, seconds: float
) -> subprocess.CompletedProcess[str]:
    """Its output is never shown, as it may hold secrets. One that overruns has the status that `timeout` gives."""
    env = os.environ | job.rules.env | (connection.identity.environment() if job.login != Login() else {})
    try:
        return subprocess.run(
            ["bash", "-c", script],
            cwd=config.path.parent,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(script, TIMED_OUT, "", "")


def evaluate_variables(config: Config, job: Job, connection: Connection) -> dict[str, str]:
    values = {}
    for name, script in job.rules.variables.items():
        done = run_on_edge(config, job, connection, script, _VARIABLE_SECONDS)
        values[name] = done.stdout.rstrip("\n")
        if done.returncode or not values[name]:
            cause = f"ended with status {done.returncode}" if done.returncode else "printed nothing"
            raise InputError(f"{job.where}.variables.{name} {cause}. Run it by hand to see why.")
    return values


def check_connection(connection: Connection, job: Job) -> None:
    """That the cluster answers, and takes the job for who it is meant to be."""
    if job.login.keytab and not connection.identity.secure:
        raise InputError(
            f"{job.where} has a keytab, and the site files do not ask for Kerberos. Remove it, or set user."
        )
    connection.yarn.version()
    connection.hdfs.status("/")
    if connection.identity.secure and (known := connection.hdfs.known_as()) != connection.user:
        raise InputError(
            f"The cluster takes {connection.identity.principal} for {known}, not {connection.user}."
            f' Set user = "{known}" and principal in {job.where}, or use another keytab.'
        )
    if job.engine == "mapreduce" and connection.site.get("mapreduce.framework.name") != "yarn":
        raise InputError(
            f"{connection.conf}: mapreduce.framework.name is not yarn, so a job would not run on the cluster."
        )


def handle(state: Path, trial: Trial) -> Handle:
    home = state.absolute() / "edge" / trial.tag if trial.on_edge else None
    return Handle(trial.application_id, trial.tag, trial.folder, home, trial.submitted)


def variables_path(tuning: Tuning) -> str:
    """Values may be secrets, so they stay in the tuning's private folder and out of the store."""
    return f"{tuning.folder}/variables.json"


@dataclass(frozen=True)
class Venue:
    config: Config
    job: Job
    tuning: Tuning
    connection: Connection
    cluster: Cluster

    @staticmethod
    def on_paper(config: Config, job: Job, described: Described) -> "Venue":
        """For questions about a job that has no tuning."""
        blank = Tuning(job=job.name, fingerprint="", program="", user="", folder="", seed=0, started=0)
        return Venue(config, job, blank, described.connect(job.login), described.probed or described.cluster)

    @cached_property
    def variables(self) -> dict[str, str]:
        return json.loads(self.connection.hdfs.read(variables_path(self.tuning))) if self.job.rules.variables else {}

    @cached_property
    def _own_flags(self) -> dict[str, str]:
        return flags.own_flags(self.job.command)

    def output(self, trial: Trial) -> str:
        return f"{trial.folder}/output"

    def event_logs(self, trial: Trial) -> list[str]:
        """The trial's own folder, and the one that a later flag in the command would send Spark's log to."""
        return [f"{trial.folder}/events", *filter(None, [self._own_flags.get(flags.EVENT_LOG_FOLDER)])]

    def name(self, trial: Trial) -> str:
        """What {trial} stands for. It is a valid name for a table."""
        return trial.tag.replace("-", "_")

    def _values(self, trial: Trial) -> dict[str, str]:
        return self.variables | {command.OUTPUT: self.output(trial), command.TRIAL: self.name(trial)}

    def hook(self, name: str, trial: Trial) -> int:
        """The exit status of the job's setup, validate or cleanup command. Zero if it has none."""
        if not (text := getattr(self.job.rules, name)):
            return 0
        return run_on_edge(
            self.config, self.job, self.connection, command.for_bash(text, self._values(trial)), self.job.limit_seconds
        ).returncode

    def _java_options(self, key: str) -> str:
        sources = (self._own_flags.get(own) or self.connection.site.get(own) for own in (key, s.CHILD_HEAP))
        return other_options(next(filter(None, sources), ""))

    def unknown_java_options(self, application: Application) -> set[str]:
        """Heaps whose other options come from somewhere that Troika cannot read, so that a flag would lose them."""
        return {
            key
            for key in _HEAPS
            if application.engine == "mapreduce"
            and digest(" ".join(self._java_options(key).split())) != application.java_options.get(key, "")
        }

    def _flags(self, trial: Trial) -> list[str]:
        """A script may bring its own conf folder, and then only flags carry the tag and the queue."""
        texts, queue, uri = s.spelt(trial.changes), self.job.rules.queue, self.connection.hdfs.uri
        if self.job.engine == "mapreduce":
            texts |= {key: f"{self._java_options(key)} {texts[key]}".strip() for key in _HEAPS if key in texts}
            return flags.words(texts | {"mapreduce.job.tags": trial.tag, s.QUEUE: queue})
        texts |= {
            "spark.yarn.tags": trial.tag,
            s.SPARK_QUEUE: queue,
            "spark.yarn.maxAppAttempts": "1",
            "spark.yarn.submit.waitAppCompletion": "true",
            "spark.yarn.stagingDir": uri + trial.folder,
            "spark.eventLog.enabled": "true",
            flags.EVENT_LOG_FOLDER: uri + self.event_logs(trial)[0],
        }
        return flags.words(texts, {*flags.own_options(self.job.command), s.SPARK_QUEUE})

    def submit(self, trial: Trial) -> None:
        job = self.job
        lines, text = command.with_staged(flags.redirected(job.command, trial.tag, job.rules.queue), job.rules.files)
        submission = Submission(
            application_id=trial.application_id,
            name=f"troika trial {trial.id} ({trial.role})",
            tag=trial.tag,
            folder=trial.folder,
            command=lines + command.for_bash(text, self._values(trial), self._flags(trial)),
            engine=job.engine,
            env=job.rules.env,
            files=job.files,
            queue=job.rules.queue,
            launcher_queue=job.launcher_queue,
            driver_mb=self._driver_mb,
            expiry=trial.expiry,
        )
        if job.engine == "spark":
            self.connection.hdfs.make_folder(self.event_logs(trial)[0])
        if home := handle(self.config.state, trial).home:
            edge.submit(self.connection, submission, home, self.config.path.parent)
        else:
            launcher.submit(self.connection, submission)

    def settings(self, changes: Settings, baseline: Application | None) -> Settings:
        """Before the baseline has run, the site files and the command are all that is known."""
        if baseline:
            return {**DEFAULTS, **baseline.settings, **changes}
        queues = dict.fromkeys((s.QUEUE, s.SPARK_QUEUE), self.job.rules.queue)
        known = firstlook.site_settings(self.connection.site)
        return {**DEFAULTS, **known, **s.catalogued(self._own_flags), **queues, **changes}

    def first_prediction(self, variables: Mapping[str, str]) -> Prediction | None:
        """None for a job that lists no input."""
        paths = (command.as_text(template, variables) for template in self.job.rules.inputs)
        files = firstlook.input_files([own for path in paths for own in firstlook.listed(self.connection.hdfs, path)])
        if not files:
            return None
        return first_prediction(self.job.engine, files, self.settings({}, None), self.beside_launcher())

    @cached_property
    def _driver_mb(self) -> int:
        """In client mode, Spark's driver runs in the launcher's container."""
        settings = self.settings({}, None)
        is_inside = self.job.engine == "spark" and settings[s.DEPLOY_MODE] == "client"
        driver = sizing.spark_master_container({**settings, s.DEPLOY_MODE: "cluster"})
        return max(self.job.rules.launcher_mb, driver.request_mb * is_inside)

    @cached_property
    def _launcher(self) -> list[Container]:
        return [] if self.job.on_edge else launcher.containers(self._driver_mb)

    def misfit(self, settings: Settings) -> str | None:
        (master, tasks), own = sizing.containers(self.job.engine, settings), self._launcher
        if self.cluster.queue(self.job.launcher_queue) == self.cluster.queue(self.job.rules.queue):
            return misfit(self.cluster, self.job.rules.queue, [*own, master], tasks)
        return misfit(self.cluster, self.job.launcher_queue, own[:1], own[1:]) or misfit(
            self.cluster, self.job.rules.queue, [master], tasks
        )

    def check_fit(self, settings: Settings) -> None:
        if reason := self.misfit(settings):
            raise TroikaError(
                f"A trial of {self.job.name} cannot run: {reason}. Choose another queue, or lower launcher_mb."
            )

    @cached_property
    def launcher_mb(self) -> list[int]:
        return [granted_mb(self.cluster.scheduler, own.request_mb) for own in self._launcher]

    def beside_launcher(self) -> Cluster:
        """The cluster as a trial's job finds it."""
        nodes = list(self.cluster.nodes)
        for memory_mb in self.launcher_mb:
            index = max(range(len(nodes)), key=lambda at: nodes[at].yarn_memory_mb)
            nodes[index] = replace(nodes[index], yarn_memory_mb=nodes[index].yarn_memory_mb - memory_mb)
        return replace(self.cluster, nodes=tuple(nodes))

    def busy(self, settings: Settings) -> str | None:
        """Why a trial should wait."""
        yarn, scheduler = self.connection.yarn, self.cluster.scheduler
        queue, launchers = yarn.queue(self.job.rules.queue), yarn.queue(self.job.launcher_queue)
        master, tasks = sizing.containers(self.job.engine, settings)
        master_mb = granted_mb(scheduler, master.request_mb)
        masters_mb = master_mb + sum(self.launcher_mb[:1]) * (queue.path == launchers.path)
        if masters_mb > master_mb and masters_mb > (queue.masters_limit_mb or masters_mb):
            raise TroikaError(
                f"Queue {queue.path} lets masters hold {queue.masters_limit_mb} MB, and a trial's two need"
                f" {masters_mb} MB, so the job would wait for its launcher forever. Set launcher_queue in"
                f" {self.job.where}, or raise the queue's maximum-am-resource-percent."
            )
        for own in (queue, launchers):
            if own.pending_applications or own.used_mb > own.guaranteed_mb / 2:
                return f"queue {own.path} is busy"
        if queue.masters_used_mb and queue.masters_used_mb + masters_mb > (queue.masters_limit_mb or 2**62):
            return f"queue {queue.path} has no room for another master"
        needed_mb = sum(self.launcher_mb) + master_mb + max(granted_mb(scheduler, task.request_mb) for task in tasks)
        return "the cluster is full" if yarn.load().available_mb < needed_mb else None

    def input_bytes(self, variables: Mapping[str, str]) -> int:
        """With replicas. An input with wildcards is not sized."""
        total = 0
        for template in self.job.rules.inputs:
            if not set(path := command.as_text(template, variables)) & set("*?[{"):
                if (usage := self.connection.hdfs.usage(path)) is None:
                    raise InputError(f"{self.job.where}.inputs: {template} is not on HDFS.")
                total += usage.with_replicas_bytes
        return total

    def check_space(self, output_bytes: int | None) -> None:
        """Before the baseline has run, the output is taken to be as large as the input."""
        needed = self.input_bytes(self.variables) if output_bytes is None else output_bytes
        needed = round(_SPACE_MARGIN * needed) + sum(path.stat().st_size for path in self.job.files) + 2**20
        root = self.tuning.folder.rpartition("/")[0]
        if (free := self.connection.hdfs.free_bytes(root)) < needed:
            raise TroikaError(
                f"{root} has {free / 2**20:,.0f} MB free, and a trial needs {needed / 2**20:,.0f} MB. Free some space."
            )
