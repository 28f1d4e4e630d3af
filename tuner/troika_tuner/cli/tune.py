"""troika tune."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from troika_agent.terminal import Json
from troika_sim.errors import InputError, TroikaError
from troika_tuner.trial import LEAST_RUNS, MOST_RUNS


def tune(
    name: Annotated[str, typer.Argument(metavar="JOB", help="A job named in troika.toml.")],
    config_file: Annotated[
        Path | None,
        typer.Option("--config", metavar="FILE", help="Default: ./troika.toml, then /etc/troika/troika.toml."),
    ] = None,
    max_runs: Annotated[
        int | None,
        typer.Option(min=LEAST_RUNS, max=MOST_RUNS, help="Real runs at most. Default: the job's max_runs, or 12."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan and its worst-case cost, and run nothing.")
    ] = False,
    json: Json = False,
) -> None:
    """Tune a job on the real cluster, now. Ctrl-C kills the trial under way, and the next call resumes."""
    from troika_agent.clusterfile import read_cluster
    from troika_agent.connection import Connection
    from troika_tuner.config import read_config

    config = read_config(config_file)
    job = config.job(name)
    job.check_tunable()
    described = read_cluster(config.cluster)
    if described.conf is None:
        raise InputError(
            f"{config.cluster}: has no conf, the folder of site files. Run troika-agent probe to write it."
        )
    connection = Connection.from_conf(described.conf, job.rules.user)
    if not dry_run:
        connection.yarn.version()
        connection.hdfs.status("/")
    for queue in (job.rules.queue, job.launcher_queue):
        described.cluster.queue(queue)
    if connection.site.get("mapreduce.framework.name") != "yarn":
        raise InputError(
            f"{described.conf}: mapreduce.framework.name is not yarn, so a job would not run on the cluster."
        )

    from troika_tuner import store
    from troika_tuner.cli import progress, tuned
    from troika_tuner.loop import Loop

    # Trials run on the cluster as it is, whatever its file has been edited to ask.
    cluster, max_runs = described.probed or described.cluster, max_runs or job.rules.max_runs
    if dry_run:
        tuned.show_plan(config, job, cluster, max_runs, json)
        return
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup a hang-up is ignored, and should stay so.
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    with store.opened(config.state) as opened:
        with progress.Progress() as watcher:
            loop = Loop(opened, config, described.conf, cluster, watcher)
            try:
                venue = loop.tune(job, connection, max_runs)
            except KeyboardInterrupt:
                watcher.note("Interrupted. Killing the trial under way, if there is one.")
                loop.cancel()
                raise TroikaError("Interrupted. Nothing is running. Run the same command to resume.") from None
        tuned.show_result(loop, venue, json)
