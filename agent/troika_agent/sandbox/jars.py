"""Finds Java, and fetches Hadoop's jars through Maven into a cache."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from troika_sim.errors import TroikaError

HADOOP_VERSION = "3.4.2"
_HADOOP_ARTIFACTS = (
    "common",
    "hdfs",
    "hdfs-client",
    "yarn-client",
    "yarn-server-resourcemanager",
    "yarn-server-nodemanager",
    "yarn-server-timelineservice",  # The ResourceManager needs it and does not depend on it.
    "yarn-applications-distributedshell",
    "mapreduce-client-app",
    "mapreduce-client-hs",
    "mapreduce-client-jobclient",
    "mapreduce-client-shuffle",
    "mapreduce-examples",
    "streaming",
)
Artifact = tuple[str, str, str]


def hadoop(version: str) -> list[Artifact]:
    return [("org.apache.hadoop", f"hadoop-{name}", version) for name in _HADOOP_ARTIFACTS]


_DEPENDENCIES = [*hadoop(HADOOP_VERSION), ("org.ow2.asm", "asm", "9.7.1")]  # ASM is for Loopback.java.
_AGENT_SOURCE = Path(__file__).with_name("Loopback.java")
# The loopback agent needs the sockets of Java 13, and Hadoop 3.4 calls a security API that Java 23 disables.
_JAVA_VERSIONS = range(17, 23)
_INSTALL_JAVA = "Install JDK 17 (Debian: openjdk-17-jdk-headless), or point JAVA_HOME at it."


def find_java_home() -> Path:
    """The JDK that JAVA_HOME names, or else the one on PATH."""
    named = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{named}/bin" if named else None)
    if java is None:
        where = f"in JAVA_HOME ({named})" if named else "on PATH"
        also = "" if shutil.which("mvn") else " Maven (mvn) is missing too."
        raise TroikaError(f"The sandbox needs Java, and there is no java {where}. {_INSTALL_JAVA}{also}")
    answer = subprocess.run([java, "-XshowSettings:properties", "-version"], capture_output=True, text=True)
    facts = dict(re.findall(r"(java\.home|java\.specification\.version) = (.*)", answer.stderr))
    version = facts.get("java.specification.version", "of an unknown version")
    if version not in map(str, _JAVA_VERSIONS):
        raise TroikaError(f"The sandbox needs Java 17 to 22, and {java} is Java {version}. {_INSTALL_JAVA}")
    return Path(facts["java.home"])


def fetch(java_home: Path, say: Callable[[str], None]) -> Path:
    """The cached folder that holds lib/ and loopback.jar, filled on first use."""
    recipe = hashlib.sha256(repr(_DEPENDENCIES).encode() + _AGENT_SOURCE.read_bytes()).hexdigest()[:8]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "troika"
    folder = cache / f"hadoop-{HADOOP_VERSION}-{recipe}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            say(f"Fetching Hadoop {HADOOP_VERSION} with Maven (about 100 MB, once)")
            with tempfile.TemporaryDirectory(dir=cache) as work:
                _build(Path(work), java_home).rename(folder)
    return folder


def _build(work: Path, java_home: Path) -> Path:
    javac = java_home / "bin/javac"
    if not shutil.which("mvn"):
        raise TroikaError("The sandbox needs Maven, and there is no mvn on PATH. Install it (Debian: maven).")
    if not javac.exists():
        raise TroikaError(f"The sandbox needs a Java compiler, and {java_home} has none. {_INSTALL_JAVA}")
    copy_jars(_DEPENDENCIES, work / "hadoop/lib")
    compile_agent = [str(javac), "--release", "17", "-proc:none", "-cp", "hadoop/lib/*", "-d", ".", str(_AGENT_SOURCE)]
    _run(compile_agent, work, "The loopback agent did not compile")
    with zipfile.ZipFile(work / "hadoop/loopback.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Premain-Class: Loopback\nCan-Retransform-Classes: true\n")
        for compiled in work.glob("*.class"):
            jar.write(compiled, compiled.name)
    return work / "hadoop"


def copy_jars(artifacts: list[Artifact], folder: Path) -> None:
    """With all that they need at run time."""
    listed = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        for group, name, version in artifacts
    )
    with tempfile.TemporaryDirectory() as work:
        Path(work, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>troika</groupId><artifactId>sandbox</artifactId>"
            f"<version>1</version><dependencies>{listed}</dependencies></project>"
        )
        copy = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder.absolute()}"]
        _run(["mvn", "--batch-mode", "--quiet", *copy], Path(work), "Maven could not fetch Hadoop")


def _run(command: list[str], work: Path, failure: str) -> None:
    done = subprocess.run(command, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise TroikaError(f"{failure}:\n{done.stdout[:1500]}")
