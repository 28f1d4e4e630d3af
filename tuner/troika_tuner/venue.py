"""Where one job's trials run: its connection, its variables, and the checks made before each submission."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from troika_agent import launcher
from troika_agent.connection import Connection
from troika_agent.history.jobconf import digest, other_options
from troika_agent.launcher import Submission
from troika_sim import settings as s
from troika_sim.cluster import Cluster
from troika_sim.errors import InputError, TroikaError
from troika_sim.mapreduce import limits
from troika_sim.run import Application
from troika_sim.settings import DEFAULTS, NEW_NAMES, Settings
from troika_sim.sizing import granted_mb, misfit
from troika_tuner import command
from troika_tuner.config import Config, Job
from troika_tuner.trial import Trial, Tuning

_VARIABLE_SECONDS = 60
_SPACE_MARGIN = 1.2
_HEAPS = (s.MAP_HEAP, s.REDUCE_HEAP)


def run_on_edge(config: Config, job: Job, script: str, seconds: float) -> subprocess.CompletedProcess[str]:
    """Its output is never shown, as it may hold secrets. One that overruns has the status that `timeout` gives."""
    env = os.environ | job.rules.env | ({"HADOOP_USER_NAME": job.rules.user} if job.rules.user else {})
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
        return subprocess.CompletedProcess(script, launcher.TIMED_OUT, "", "")


def evaluate_variables(config: Config, job: Job) -> dict[str, str]:
    values = {}
    for name, script in job.rules.variables.items():
        done = run_on_edge(config, job, script, _VARIABLE_SECONDS)
        values[name] = done.stdout.rstrip("\n")
        if done.returncode or not values[name]:
            cause = f"ended with status {done.returncode}" if done.returncode else "printed nothing"
            raise InputError(f"{job.where}.variables.{name} {cause}. Run it by hand to see why.")
    return values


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

    @cached_property
    def variables(self) -> dict[str, str]:
        return json.loads(self.connection.hdfs.read(variables_path(self.tuning))) if self.job.rules.variables else {}

    @cached_property
    def _own_flags(self) -> dict[str, str]:
        return {NEW_NAMES.get(key, key): value for key, value in command.own_flags(self.job.command).items()}

    def output(self, trial: Trial) -> str:
        return f"{trial.folder}/output"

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
            self.config, self.job, command.for_bash(text, self._values(trial)), self.job.limit_seconds
        ).returncode

    def _java_options(self, key: str) -> str:
        sources = (self._own_flags.get(own) or self.connection.site.get(own) for own in (key, s.CHILD_HEAP))
        return other_options(next(filter(None, sources), ""))

    def unknown_java_options(self, application: Application) -> set[str]:
        """Heaps whose other options come from somewhere that Troika cannot read, so that a flag would lose them."""
        return {
            key
            for key in _HEAPS
            if digest(" ".join(self._java_options(key).split())) != application.java_options.get(key, "")
        }

    def submission(self, trial: Trial) -> Submission:
        job, texts = self.job, s.spelt(trial.changes)
        texts |= {key: f"{self._java_options(key)} {texts[key]}".strip() for key in _HEAPS if key in texts}
        # A script may bring its own conf folder, and then only flags carry the tag and the queue.
        texts |= {"mapreduce.job.tags": trial.tag, s.QUEUE: job.rules.queue}
        text = command.redirected(job.command, trial.tag, job.rules.queue)
        return Submission(
            application_id=trial.application_id,
            name=f"troika trial {trial.id} ({trial.role})",
            tag=trial.tag,
            folder=trial.folder,
            command=command.for_bash(text, self._values(trial), [f"-D{key}={value}" for key, value in texts.items()]),
            env=job.rules.env,
            files=job.files,
            queue=job.rules.queue,
            launcher_queue=job.launcher_queue,
            driver_mb=job.rules.launcher_mb,
            expiry=trial.expiry,
        )

    def settings(self, changes: Settings, baseline: Application | None) -> Settings:
        """Before the baseline has run, the site files and the command are all that is known."""
        site = self.connection.site
        known = s.catalogued(
            {key: site.get(key) for key in s.CATALOGUE.keys() & site.properties.keys()} | self._own_flags
        )
        return {**DEFAULTS, **(baseline.settings if baseline else known), **changes}

    def misfit(self, settings: Settings) -> str | None:
        master, tasks = limits.containers(settings)
        own = launcher.containers(self.job.rules.launcher_mb)
        if self.cluster.queue(self.job.launcher_queue) == self.cluster.queue(self.job.rules.queue):
            return misfit(self.cluster, self.job.rules.queue, [*own, master], tasks)
        return misfit(self.cluster, self.job.launcher_queue, own[:1], own[1:]) or misfit(
            self.cluster, self.job.rules.queue, [master], tasks
        )

    @cached_property
    def launcher_mb(self) -> list[int]:
        return [
            granted_mb(self.cluster.scheduler, own.request_mb)
            for own in launcher.containers(self.job.rules.launcher_mb)
        ]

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
        master, tasks = limits.containers(settings)
        master_mb = granted_mb(scheduler, master.request_mb)
        masters_mb = master_mb + self.launcher_mb[0] * (queue.path == launchers.path)
        if queue.path == launchers.path and masters_mb > (queue.masters_limit_mb or masters_mb):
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
                total += usage[1]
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
