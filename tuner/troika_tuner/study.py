"""From the RUN arguments and cluster file that a user names, to a calibrated predictor."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from troika_agent.clusterfile import Described, read_cluster
from troika_agent.history.local import histories, read_history
from troika_agent.scheduler import read_scheduler, site_of, stock_node
from troika_sim.cluster import Cluster
from troika_sim.errors import InputError
from troika_sim.grouping import job_name, runs_of
from troika_sim.inference import as_it_was, hosts_of, inferred_cluster
from troika_sim.run import Application, Run

APPLICATION_ID = re.compile(r"(application|job)_\d+_\d+")


@dataclass
class Study:
    """A job's usable runs, the cluster that they ran on and the one to predict for."""

    runs: list[Run]
    cluster: Cluster
    ran_on: Cluster
    notes: list[str] = field(default_factory=list)


def read_applications(arguments: Sequence[str], cluster_file: Path | None) -> list[Application]:
    applications = []
    for argument in arguments:
        if APPLICATION_ID.fullmatch(argument) and not Path(argument).exists():
            from troika_tuner.lookup import application_by_id

            applications.append(application_by_id(argument, cluster_file))
            continue
        paths = list(histories(Path(argument)))
        found = [(path, read_history(path)) for path in paths if len(paths) == 1 or not _is_clutter(path)]
        if not found:
            raise InputError(f"{argument}: holds no .jhist file or Spark event log.")
        for path, application in found:
            if application.status == "incomplete":
                raise InputError(f"{path}: the history is incomplete: it is cut off, or the job is still running.")
            if application.engine == "mapreduce" and application.status == "succeeded" and len(application.settings) <= 2:
                raise InputError(f"{path}: its _conf.xml is not beside it, so its settings are unknown. Copy that file too.")
        applications += [application for _, application in found]
    return applications


def _is_clutter(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".txt", ".toml", ".xml", ".jsonl", ".csv", ".log", ".properties", ".db")


def usable_runs(applications: Sequence[Application], notes: list[str]) -> list[Run]:
    """The successful runs, which must all be of one job."""
    runs = runs_of(applications)
    succeeded = [run for run in runs if run.status == "succeeded"]
    if not succeeded:
        first = runs[0].applications[-1]
        raise InputError(f"{first.id} {runs[0].status}, and only a successful run shows all of a job's work. Pass one.")
    notes += [f"Left out {run.applications[0].id}: it {run.status}." for run in runs if run.status != "succeeded"]
    first_steps = _steps(succeeded[0])
    for run in succeeded:
        if _steps(run) != first_steps:
            names = [" + ".join(app.name for app in one.applications) for one in (succeeded[0], run)]
            raise InputError(f"{run.applications[0].id} is a run of {names[1]}, not of {names[0]}. Pass runs of one job.")
    if len(first_steps) > 1:
        notes.append(f"Each run is taken as {len(first_steps)} steps: {', '.join(name for _, name in first_steps)}.")
    return succeeded


def _steps(run: Run) -> list[tuple[str, str]]:
    return [(application.engine, job_name(application)) for application in run.applications]


def study(arguments: Sequence[str], cluster_file: Path | None, ran_on_file: Path | None = None) -> Study:
    notes: list[str] = []
    runs = usable_runs(read_applications(arguments, cluster_file), notes)
    applications = [application for run in runs for application in run.applications]
    site = site_of(applications[0].yarn)

    def inferred(why: str) -> Cluster:
        node, count = stock_node(site), len(hosts_of(applications))
        scheduler = read_scheduler(site, None, node.yarn_memory_mb * count, count)
        cluster, sentence = inferred_cluster(applications, scheduler, node)
        notes.append(f"{why}, assumed from the history: {sentence}.")
        return cluster

    def past(described: Described) -> Cluster:
        if ran_on_file:
            return read_cluster(ran_on_file, site).cluster
        cluster = described.probed or described.cluster
        hosts = hosts_of(applications)
        if any(cluster.position(host) is None for host in hosts):
            return inferred(f"The runs' hosts are not all in {cluster_file}. Where they ran is")
        if described.probed:
            return described.probed
        cluster, corrections = as_it_was(cluster, applications)
        notes.extend(corrections)
        return cluster

    if cluster_file is None:
        cluster = read_cluster(ran_on_file, site).cluster if ran_on_file else inferred("With no --cluster")
        return Study(runs, cluster, cluster, notes)
    described = read_cluster(cluster_file, site)
    return Study(runs, described.cluster, past(described), notes)
