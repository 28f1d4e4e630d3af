"""Finds a Docker engine for the tests, or starts a private one where none runs."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

import docker

from deploy import prepare

PACKAGES = (prepare.FOLDER / "packages.txt").read_text().split()
BASE = f"troika-mini-hadoop-base:{zlib.crc32(repr(PACKAGES).encode()):x}"
_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "troika/docker"
_TOOLS = ("dockerd", "debootstrap", "ip", "nsenter")


class NoEngineError(Exception):
    pass


def _answering(env):
    with contextlib.suppress(docker.errors.DockerException):
        client = docker.from_env(environment=env, timeout=600)
        client.ping()
        return client
    return None


@contextlib.contextmanager
def engine():
    """A client, and the environment in which compose reaches the same engine."""
    if client := _answering(os.environ):
        yield client, dict(os.environ)
        return
    if os.geteuid() or not all(map(shutil.which, _TOOLS)):
        raise NoEngineError(f"no Docker engine answers, and starting one takes root and {', '.join(_TOOLS)}")
    _HOME.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        # Two engines would spoil the images that they share.
        fcntl.flock(held.enter_context(_HOME.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
        work = held.enter_context(tempfile.TemporaryDirectory())
        client, env = held.enter_context(_private(Path(work)))
        if not client.images.list(BASE):
            _bootstrap(client, Path(work))
        yield client, env | {"BASE": BASE, "DOCKER_BUILDKIT": "0"}


@contextlib.contextmanager
def _private(work):
    """In a network namespace of its own, so that it touches none of this machine's links or firewall rules."""
    namespace, env = f"troika-{os.getpid()}", os.environ | {"DOCKER_HOST": f"unix://{work}/socket"}
    if subprocess.run(["ip", "netns", "add", namespace], capture_output=True).returncode:
        raise NoEngineError("no Docker engine answers, and this machine allows no network namespace to start one in")
    inside = ["nsenter", f"--net=/run/netns/{namespace}"]
    subprocess.run([*inside, "ip", "link", "set", "lo", "up"], check=True)
    options = [f"--data-root={_HOME}", f"--exec-root={work}/run", f"--pidfile={work}/pid", "-H", env["DOCKER_HOST"]]
    with (work / "log").open("w") as log:
        daemon = subprocess.Popen(
            [*inside, "dockerd", *options, "--iptables=false", "--ip-masq=false"], stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + 60
        while not (client := _answering(env)):
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise NoEngineError(f"dockerd did not start: {(work / 'log').read_text()[-300:]}")
            time.sleep(0.3)
        yield client, env
    finally:
        daemon.terminate()
        daemon.wait()
        subprocess.run(["umount", work / "run/netns/default"], capture_output=True)
        subprocess.run(["ip", "netns", "delete", namespace], check=True)


def _bootstrap(client, work):
    """A private engine can pull nothing, so the base image is made from the mirror that apt uses."""
    targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Codename: bookworm"]
    mirrors = subprocess.run(targets, capture_output=True, text=True).stdout.split()
    options = ["--variant=minbase", "--components=main,non-free", f"--include={','.join(PACKAGES)}"]
    done = subprocess.run(
        ["debootstrap", *options, "bookworm", work / "root", *mirrors[:1]], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-1000:]
    subprocess.run(["tar", "-cf", work / "root.tar", "--exclude=*.deb", "-C", work / "root", "."], check=True)
    client.api.import_image_from_file(str(work / "root.tar"), *BASE.split(":"))
