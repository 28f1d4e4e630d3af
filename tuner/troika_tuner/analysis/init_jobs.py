"""Finds the jobs that a first troika.toml lists."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from troika_agent.connection import Connection
from troika_agent.fs.schemes import is_in_store
from troika_agent.history import remote, sessions
from troika_agent.history.mapreduce import jobhistory
from troika_agent.secrets import mask_secrets
from troika_sim.errors import TroikaError
from troika_sim.job_names import job_name, job_pattern
from troika_sim.run import Application
from troika_tuner.analysis import waste
from troika_tuner.analysis.lookup import Found, Lookup
from troika_tuner.records import tags

MOST_JOBS = 20
_RECENT_DAYS = 7
"""As long as the JobHistory server keeps a job by default."""


class ListedJob(NamedTuple):
    totals: waste.RecurringJob
    match: str
    input_paths: tuple[str, ...]


def most_wasteful(
    lookup: Lookup, arguments: Sequence[str], connection: Connection | None, say: Callable[[str], None]
) -> tuple[list[ListedJob], int]:
    """With the number of all jobs. Without arguments, the cluster's own histories are read."""
    found: Iterator[Found] = itertools.chain.from_iterable(map(lookup.read, arguments))
    if connection and not arguments:
        found = _recent(connection, lookup)
    usages, summaries = {}, {}
    for _, application in found:
        if isinstance(application, TroikaError):
            say(f"Skipped: {application}")
        elif application.name and not any(map(tags.is_trial, application.troika_tags)):
            usages[application.id] = waste.usage(application)
            summaries[application.id] = replace(application, tasks=(), details=None)
    folded = waste.fold_counters(list(usages.values()))
    by_age = sorted(zip(folded, summaries.values(), strict=True), key=lambda pair: _recency(pair[1]))
    latest = {usage.job: application for usage, application in by_age}
    ranked = waste.ranked(folded)
    listed = [
        ListedJob(job, _match(job, latest[job.key], connection), latest[job.key].input_paths)
        for job in ranked[:MOST_JOBS]
    ]
    return listed, len(ranked)


def _recency(application: Application) -> tuple[bool, int]:
    return application.task_count > 0, application.started_ms


def _match(job: waste.RecurringJob, latest: Application, connection: Connection | None) -> str:
    """The daemon sees YARN's name, which for Spark in cluster mode is not the one in the log."""
    name = latest.yarn_name or latest.name
    with contextlib.suppress(TroikaError):
        if connection and latest.yarn_name and (report := connection.yarn.application(latest.id)):
            name = mask_secrets(report.name)
    return job_pattern(latest, job.name) if name == latest.name else job_pattern(replace(latest, name=name))


def _recent(connection: Connection, lookup: Lookup) -> Iterator[Found]:
    """The JobHistory server lists jobs without their tasks, so each job's latest run is then read whole."""
    try:
        since_ms = round((time.time() - _RECENT_DAYS * 86400) * 1000)
        listed = sorted(jobhistory.all_from_server(connection.history_server, since_ms), key=lambda app: app.started_ms)
    except TroikaError as error:
        listed = []
        yield "the JobHistory server", error
    latest_ids = {(job_name(app), app.user): app.id for app in listed if app.status == "succeeded"}.values()
    for application in listed:
        yield from lookup.read(application.id) if application.id in latest_ids else [(application.id, application)]
    folders = remote.log_folders(connection)
    # A history server has the keys to a store, which this host may lack.
    if folders and not (is_in_store(folders[0]) and connection.spark_history_server):
        yield from lookup.read(connection.fs.qualify(folders[0]))
    elif connection.spark_history_server:
        yield from lookup.read(connection.spark_history_server.urls[0])
    for folder in sessions.log_folders(connection):
        yield from lookup.read(connection.fs.qualify(folder))
