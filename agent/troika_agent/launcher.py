"""Runs a command on the cluster through the ResourceManager's REST API, and watches and kills what it starts.

REST can only start one container, and that one must speak YARN's RPC to succeed. So the master is Hadoop's own
DistributedShell, whose one task is launcher.sh. The job's applications have no link to it but their tag.
"""

import contextlib
import io
import json
import re
import shlex
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from troika_agent.connection import Connection
from troika_agent.files import reading
from troika_agent.hdfs import Entry
from troika_agent.rest import RefusedError
from troika_agent.sitefiles import site_xml
from troika_agent.yarn import Application, lifetime
from troika_sim.errors import TroikaError
from troika_sim.settings import QUEUE
from troika_sim.sizing import Container

GRACE_SECONDS = 10
"""How long the launcher outlives the limit, to bound an application that was submitted at the last moment."""
TIMED_OUT = 124
_MASTER = Container("launcher's master", 512)
# A stock NodeManager kills a container whose virtual memory is 2.1 times its size, and a JVM reserves far more.
_MODEST_JVM = "-XX:CompressedClassSpaceSize=64m -XX:ReservedCodeCacheSize=48m -XX:+UseSerialGC"
_STOCK_CLASS_PATH = ",".join(
    ["$HADOOP_CONF_DIR"]
    + [
        f"${home}/share/hadoop/{part}{more}/*"
        for part in ("common", "hdfs", "yarn")
        for home in (f"HADOOP_{part.upper()}_HOME", "HADOOP_HOME")
        for more in ("", "/lib")
    ]
)


@dataclass(frozen=True)
class Submission:
    application_id: str
    name: str
    tag: str
    folder: str
    """A private folder on HDFS, which exists."""
    command: str
    """For bash."""
    env: Mapping[str, str]
    files: tuple[Path, ...]
    queue: str
    launcher_queue: str
    driver_mb: int
    expiry: float
    """By the ResourceManager's clock."""


@dataclass(frozen=True)
class Family:
    """A launcher and the applications that its command started."""

    launcher: Application | None
    children: list[Application]

    @property
    def live(self) -> list[Application]:
        return [app for app in (self.launcher, *self.children) if app and not app.ended]


def containers(driver_mb: int) -> list[Container]:
    return [_MASTER, Container("launcher's driver", driver_mb)]


def submit(cluster: Connection, submission: Submission) -> None:
    if submission.files:
        cluster.hdfs.write(f"{submission.folder}/files.tar", _packed(submission.files))
    script = cluster.hdfs.write(f"{submission.folder}/launcher.sh", _script(cluster, submission).encode())
    cluster.yarn.submit(_context(cluster, submission, script))


def _packed(files: tuple[Path, ...]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        for path in files:
            with reading(path):
                for part in (path, *sorted(path.rglob("*"))):
                    if not is_keytab(part):
                        archive.add(part, str(part.relative_to(path.parent)), recursive=False)
    return packed.getvalue()


def is_keytab(path: Path) -> bool:
    """By its name, or by the version number that opens MIT's format."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".keytab" or file.read(4) == b"\x05\x02\x00\x00"


def _script(cluster: Connection, submission: Submission) -> str:
    site, tag, queue = cluster.site, submission.tag, submission.queue
    others = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml", "capacity-scheduler.xml", "spark-defaults.conf")
    own = {key: found for key, found in site.properties.items() if found.source not in others and found.raw is not None}
    trial = {"mapreduce.job.tags": tag, QUEUE: queue, "mapreduce.am.max-attempts": "1"}
    env = dict(submission.env)
    env["HADOOP_USER_NAME"] = cluster.user
    heap = f"-Xmx{submission.driver_mb * 6 // 10}m {_MODEST_JVM}"
    env["HADOOP_CLIENT_OPTS"] = f"{heap} {env.get('HADOOP_CLIENT_OPTS', '')}"
    # Spark takes system properties for settings, which reaches a spark-submit inside a script.
    env["SPARK_SUBMIT_OPTS"] = f"{env.get('SPARK_SUBMIT_OPTS', '')} -Dspark.yarn.tags={tag} -Dspark.yarn.queue={queue}"
    values = {
        "managers": " ".join(cluster.yarn.service.urls),
        "name_nodes": " ".join(cluster.hdfs.service.urls),
        "user": quote(cluster.user, safe=""),
        "folder": f"/webhdfs/v1{quote(submission.folder)}",
        "launcher": submission.application_id,
        "tag": tag,
        "lifetime": json.dumps(lifetime(submission.expiry)),
        "own_lifetime": json.dumps(lifetime(submission.expiry + GRACE_SECONDS)),
        "grace": str(GRACE_SECONDS),
        "has_files": "yes" * bool(submission.files),
        "mapred_site": site_xml(
            {key: found.raw or "" for key, found in own.items()} | trial, {key for key in own if own[key].final}
        ).decode(),
        "command": "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items()) + submission.command,
    }
    assignments = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
    return assignments + Path(__file__).with_suffix(".sh").read_text()


def _context(cluster: Connection, submission: Submission, script: Entry) -> dict[str, Any]:
    class_path = cluster.site.get("yarn.application.classpath") or _STOCK_CLASS_PATH
    environment = {
        "CLASSPATH": ":".join(part.strip() for part in class_path.split(",")),
        "DISTRIBUTEDSHELLSCRIPTLOCATION": cluster.hdfs.uri + script.path,
        "DISTRIBUTEDSHELLSCRIPTTIMESTAMP": str(script.modified_ms),
        "DISTRIBUTEDSHELLSCRIPTLEN": str(script.size_bytes),
    }
    command = (
        f"{{{{JAVA_HOME}}}}/bin/java -Xmx128m -Xss512k {_MODEST_JVM} -XX:TieredStopAtLevel=1"
        " -XX:+IgnoreUnrecognizedVMOptions --add-opens=java.base/java.lang=ALL-UNNAMED"
        " org.apache.hadoop.yarn.applications.distributedshell.ApplicationMaster"
        f" --num_containers 1 --container_memory {submission.driver_mb} --container_vcores 1"
        " 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"
    )
    return {
        "application-id": submission.application_id,
        "application-name": submission.name,
        "application-type": "TROIKA",
        "queue": submission.launcher_queue,
        "max-app-attempts": 1,
        "resource": {"memory": _MASTER.request_mb, "vCores": 1},
        "application-tags": {"tag": [submission.tag]},
        "am-container-spec": {
            "commands": {"command": command},
            "environment": {"entry": [{"key": key, "value": value} for key, value in environment.items()]},
        },
    }


def family(cluster: Connection, application_id: str, tag: str) -> Family:
    tagged = cluster.yarn.tagged(tag)
    launcher = next((app for app in tagged if app.id == application_id), None)
    return Family(launcher, [app for app in tagged if app is not launcher])


def bound(cluster: Connection, found: Family, expiry: float) -> None:
    """Gives the time limit to whatever lacks it. The launcher does the same, for when Troika is dead."""
    for application in found.live:
        if not application.has_time_limit:
            # It is refused for one that is not yet saved or has just ended, and the next look settles both.
            with contextlib.suppress(RefusedError):
                cluster.yarn.limit(application.id, expiry + GRACE_SECONDS * (application is found.launcher))


def kill(cluster: Connection, found: Family) -> None:
    """The launcher goes first, so that it starts nothing more. Look again to confirm."""
    for application in found.live:
        try:
            cluster.yarn.kill(application.id)
        except RefusedError as error:
            raise TroikaError(f"{application.id} is still running, until its time limit. {error}") from None


def exit_status(cluster: Connection, folder: str) -> int | None:
    found = (re.fullmatch(r"exit-(\d+)", entry.name) for entry in cluster.hdfs.entries(folder))
    return next((int(status[1]) for status in found if status), None)
