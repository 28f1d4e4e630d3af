"""Fetches a MapReduce job's history from the cluster: its files on HDFS, or failing that the JobHistory server."""

import contextlib
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import replace

from troika_agent.connection import Connection
from troika_agent.hdfs import Entry, Hdfs
from troika_agent.history import attempts, jobconf
from troika_agent.history.jhist import read_jhist
from troika_agent.rest import RefusedError, Service
from troika_agent.secrets import masked
from troika_sim import settings as s
from troika_sim.errors import InputError
from troika_sim.run import MAP, Application, InputFile, Status, Task

_JOBS = "/ws/v1/history/mapreduce/jobs"
_STATUSES: dict[str, Status] = {"SUCCEEDED": "succeeded", "KILLED": "killed"}
_WHOLE_FILE_CODECS = (".gz", ".deflate", ".snappy", ".lz4", ".lzo", ".zst")
_MAX_LISTED_FILES = 2000
_REQUESTS_AT_ONCE = 8


def fetch(cluster: Connection, application_id: str) -> Application | None:
    """None where there is no history, or none yet."""
    job_id = application_id.replace("application_", "job_")
    known = cluster.yarn.application(application_id)
    # The history server moves the files to a folder that ordinary users may not read.
    with contextlib.suppress(RefusedError):
        for folder in _folders(cluster, job_id, known.finished_ms) if known and known.ended else ():
            files = [
                entry for entry in cluster.hdfs.entries(folder) if entry.name.startswith((f"{job_id}-", f"{job_id}_"))
            ]
            history = next((entry.path for entry in files if entry.name.endswith(".jhist")), None)
            conf = next((entry.path for entry in files if entry.name.endswith("_conf.xml")), None)
            if history and conf:
                return read_jhist(cluster.hdfs.read(history), jobconf.read_conf(cluster.hdfs.read(conf), conf), history)
    return from_server(cluster.history_server, job_id)


def _folders(cluster: Connection, job_id: str, finished_ms: int) -> Iterator[str]:
    staging = "${yarn.app.mapreduce.am.staging-dir}/history"
    intermediate = cluster.site.get("mapreduce.jobhistory.intermediate-done-dir", f"{staging}/done_intermediate")
    yield f"{intermediate}/{cluster.user}"
    done, serial = cluster.site.get("mapreduce.jobhistory.done-dir", f"{staging}/done"), int(job_id.split("_")[2])
    # The folder's date is in the server's time zone.
    for days in (0, -1, 1):
        yield f"{done}/{datetime.fromtimestamp(finished_ms / 1000, UTC) + timedelta(days):%Y/%m/%d}/{serial // 1000:06}"


def all_from_server(server: Service) -> list[Application]:
    """Every job that the server lists, without its tasks."""
    jobs = (server.get(_JOBS).get("jobs") or {}).get("job", [])
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(lambda job: _summary(server, job), jobs))


def _summary(server: Service, job: Any) -> Application:
    masters = (server.get(f"{_JOBS}/{job['id']}/jobattempts")["jobAttempts"] or {}).get("jobAttempt", [])
    started_ms = min((master["startTime"] for master in masters), default=job["startTime"])
    return Application(
        id=attempts.application_id(job["id"]),
        engine="mapreduce",
        status=_STATUSES.get(job["state"], "failed"),
        started_ms=started_ms,
        seconds=max(0, job["finishTime"] - started_ms) / 1000,
        task_count=job["mapsCompleted"] + job["reducesCompleted"],
        name=masked(job["name"]),
        user=job["user"],
        queue_wait_seconds=max(0, started_ms - job["submitTime"]) / 1000,
        master_host=masters[-1]["nodeHttpAddress"].partition(":")[0] if masters else "",
        ready=max(0, job["startTime"] - started_ms) / 1000,
        master_attempts=max(1, len(masters)),
        troubles=tuple(sorted(jobconf.troubles(job.get("diagnostics", "")))),
    )


def from_server(server: Service, job_id: str) -> Application | None:
    """The same as the files give, but for where each split's blocks are. It costs two requests a task."""
    base = f"{_JOBS}/{job_id}"
    try:
        job = server.get(base)["job"]
    except RefusedError as error:
        if error.status == 404:
            return None
        raise
    application = _summary(server, job)
    properties = server.get(f"{base}/conf")["conf"]["property"]
    facts = jobconf.facts({item["name"]: jobconf.entry(item["value"], item.get("source", [])) for item in properties})
    facts["settings"] |= {s.QUEUE: job["queue"], s.REDUCES: job["reducesTotal"]}

    def tried(task: Any) -> list[tuple[Any, Task]]:
        url = f"{base}/tasks/{task['id']}/attempts"
        listed = (server.get(url)["taskAttempts"] or {}).get("taskAttempt", [])
        return [(item, _attempt(server, url, item, application.started_ms)) for item in listed if item["startTime"] > 0]

    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        found = [
            pair
            for pairs in pool.map(tried, (server.get(f"{base}/tasks")["tasks"] or {}).get("task", []))
            for pair in pairs
        ]
    troubles = jobconf.troubles(" ".join(item.get("diagnostics", "") for item, _ in found)) | set(application.troubles)
    racks = {task.host: item["rack"] for item, task in found if item.get("rack")}
    tasks = tuple(task for _, task in found)
    return replace(application, tasks=tasks, racks=racks, troubles=tuple(sorted(troubles)), **facts)


def _attempt(server: Service, url: str, item: Any, started_ms: int) -> Task:
    succeeded, groups = item["state"] == "SUCCEEDED", []
    if succeeded:
        groups = server.get(f"{url}/{item['id']}/counters")["jobTaskAttemptCounters"].get("taskAttemptCounterGroup", [])
    own = (group["counter"] for group in groups if attempts.is_hadoops(group["counterGroupName"]))
    return attempts.task(
        item["id"],
        {counter["name"]: counter["value"] for counters in own for counter in counters},
        host=item.get("nodeHttpAddress", "").partition(":")[0],
        start=(item["startTime"] - started_ms) / 1000,
        end=(max(item["startTime"], item["finishTime"]) - started_ms) / 1000,
        succeeded=succeeded,
        marks=tuple((item[key] - started_ms) / 1000 for key in ("shuffleFinishTime", "mergeFinishTime") if key in item),
    )


def with_input_files(hdfs: Hdfs, application: Application) -> Application:
    """Adds the input's files and blocks, where the NameNode still has what the run read."""
    with contextlib.suppress(RefusedError, InputError):
        entries = [entry for path in application.input_paths for entry in hdfs.entries(path)]
        files = [entry for entry in entries if not entry.is_folder and not entry.name.startswith(("_", "."))]
        read_bytes = sum(task.input_bytes for task in application.finished(MAP))
        unchanged = math.isclose(sum(entry.size_bytes for entry in files), read_bytes, rel_tol=0.02)
        if unchanged and 0 < len(files) == application.input_file_count <= _MAX_LISTED_FILES:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                return replace(application, input_files=tuple(pool.map(lambda entry: _input_file(hdfs, entry), files)))
    return application


def _input_file(hdfs: Hdfs, entry: Entry) -> InputFile:
    hosts = tuple(hdfs.block_hosts(entry.path))
    return InputFile(entry.size_bytes, entry.block_bytes, hosts, not entry.name.endswith(_WHOLE_FILE_CODECS))
