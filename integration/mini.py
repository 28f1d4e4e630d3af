"""Starts the dockerized mini-Hadoop with compose, and drives it as an operator on its edge node would."""

import contextlib
import io
import json
import shlex
import shutil
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import PurePosixPath

from deploy import prepare
from integration.engine import NoEngineError, engine
from integration.tools import job_toml, wait_for

PROJECT = "troika-test"
HOME = "/home/etl"
WORKERS = ("worker1", "worker2")
ENDED = ("FINISHED", "FAILED", "KILLED")
_TRIALS = """\
import json, sqlite3
print(json.dumps([json.loads(r) for r, in sqlite3.connect(".troika/troika.db").execute("SELECT record FROM trials")]))
"""


@dataclass
class Engine:
    client: object
    env: dict
    program: list

    def compose(self, *arguments, **env):
        command = [*self.program, "--project-name", PROJECT, *arguments]
        done = subprocess.run(command, cwd=prepare.FOLDER, env=self.env | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]

    @contextlib.contextmanager
    def cluster(self, flavour="plain", overlay=None, **env):
        if overlay:
            env["COMPOSE_FILE"] = f"compose.yaml:compose.{overlay}.yaml"
        self.compose("down", "--volumes")
        try:
            self.compose("up", "--detach", FLAVOUR=flavour, **env)
            cluster = Mini(self.client, flavour == "secure")
            wait_for(cluster.is_up, 240)
            yield cluster
        finally:
            self.compose("down", "--volumes")


@contextlib.contextmanager
def built():
    with engine() as (client, env):
        programs = (own for own in (["docker", "compose"], ["docker-compose"]) if shutil.which(own[0]))
        working = (own for own in programs if not subprocess.run([*own, "version"], capture_output=True).returncode)
        if (program := next(working, None)) is None:
            raise NoEngineError("there is neither docker compose nor docker-compose")
        prepare.image()
        prepare.edge()
        found = Engine(client, env, program)
        found.compose("build")
        yield found


@dataclass
class Mini:
    client: object
    secure: bool

    def container(self, node):
        labels = [f"com.docker.compose.project={PROJECT}", f"com.docker.compose.service={node}"]
        (found,) = self.client.containers.list(filters={"label": labels})
        return found

    def attempt(self, script, node="edge", user="etl"):
        folder = HOME if user == "etl" else "/"
        status, (out, err) = self.container(node).exec_run(
            ["bash", "-c", script], user=user, workdir=folder, demux=True
        )
        return status, (out or b"").decode(), (err or b"").decode()

    def shell(self, script, node="edge", user="etl", status=0):
        """What it printed, or for a failure that is expected, its error."""
        found, out, err = self.attempt(script, node, user)
        assert found == status, out[-2000:] + err[-3000:]
        assert "Traceback" not in err, err
        return err if status else out

    def root(self, script, node):
        return self.shell(script, node, "root")

    def json(self, command):
        return json.loads(self.shell(f"{command} --json"))

    def write(self, path, data, node="edge"):
        data, packed, target = data.encode() if isinstance(data, str) else data, io.BytesIO(), PurePosixPath(HOME, path)
        member = tarfile.TarInfo(target.name)
        member.size, member.uid, member.mode = len(data), int(self.shell("id -u", node)), 0o700
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.addfile(member, io.BytesIO(data))
        self.container(node).put_archive(str(target.parent), packed.getvalue())

    def write_job(self, command, keep_store=False, **rules):
        if not keep_store:
            self.shell("rm -rf .troika")
        self.write("troika.toml", job_toml(command, **{"queue": "tuning", **rules}))

    def start(self, command):
        """In the background, with Ctrl-C as on a terminal."""
        self.shell("rm -f status out err pid")
        script = f"(echo $BASHPID >pid; exec {command} >out 2>err); echo $? >status.new; mv status.new status"
        self.container("edge").exec_run(["bash", "-c", script], user="etl", workdir=HOME, detach=True)
        wait_for(lambda: not self.attempt("test -s pid")[0])

    def finish(self, signal=None, seconds=150):
        """The status and the errors of what was started."""
        if signal:
            self.shell(f"kill -{signal} $(cat pid)")
        wait_for(lambda: not self.attempt("test -e status")[0], seconds)
        return int(self.shell("cat status")), self.shell("cat err")

    def trials(self):
        status, out, _ = self.attempt(f"test -s .troika/troika.db && python3 -c {shlex.quote(_TRIALS)}")
        return [] if status else json.loads(out)

    def first_trial(self, env="", meanwhile=lambda: None):
        """Tunes until the baseline has been judged."""
        self.start(f"env {env} troika tune job")
        meanwhile()
        wait_for(lambda: any(t["outcome"] for t in self.trials()) or not self.attempt("test -e status")[0], 300)
        self.attempt("kill -INT $(cat pid)")
        _, err = self.finish()
        assert self.trials(), err
        return self.trials()[0]

    def rest(self, port, path, host="master"):
        """As the cluster's administrator."""
        url = f"https://{host}.mini.test:{port + 2}" if self.secure else f"http://{host}.mini.test:{port}"
        options = "--cacert /shared/ca.pem --negotiate -u : --location-trusted" * self.secure
        status, out, _ = self.attempt(
            f"curl -sf -H 'Accept: application/json' {options} '{url}{path}'", "master", "root"
        )
        return json.loads(out) if not status and out.startswith("{") else {}

    def applications(self, host="master"):
        found = (self.rest(8088, "/ws/v1/cluster/apps", host).get("apps") or {}).get("app", [])
        return sorted(found, key=lambda app: app["startedTime"])

    def running_job(self, host="master"):
        running = (app for app in self.applications(host) if app["state"] == "RUNNING")
        return next((app for app in running if app["applicationType"] != "TROIKA"), None)

    def is_up(self):
        nodes = self.rest(8088, "/ws/v1/cluster/metrics").get("clusterMetrics", {}).get("activeNodes")
        return nodes == len(WORKERS) and self.rest(19888, "/ws/v1/history/info")
