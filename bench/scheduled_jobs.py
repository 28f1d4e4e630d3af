"""The jobs of bench/scheduled.py, each with its owner's settings."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from troika_sim import settings as s
from troika_tuner import dialects

SIZES, USUAL = (0.8, 1.0, 1.2), 1.0
MAX_SLOWDOWN = 1.25
ROOT = "/scheduled-bench"
_SCRIPT = Path(__file__).with_name("scheduled_spark.py")


@dataclass(frozen=True)
class Job:
    name: str
    engine: str
    options: str
    """Its command, up to where a tuner's flags go."""
    arguments: str
    allow: tuple[str, ...] = ()

    @property
    def dialect(self):
        return dialects.of_engine(self.engine)

    @property
    def output(self):
        return f"{ROOT}/warehouse/{self.name}"

    def command(self, size, texts):
        options = shlex.split(self.options)
        arguments = self.arguments.format(input=f"{ROOT}/{size}", output=self.output)
        return [*options, *self.dialect.flags(texts, options), *shlex.split(arguments)]


def _spark(name, executors, cores, memory, more=None):
    # A plain log, in which a shared run's tags can be replaced.
    logging = {"spark.eventLog.compress": "false", "spark.eventLog.rolling.enabled": "false"}
    settings = logging | dict(dialects.of_engine("spark").metrics_settings) | (more or {})
    options = f"--name {name} --num-executors {executors} --executor-cores {cores} --executor-memory {memory}"
    options += "".join(f" --conf {key}={value}" for key, value in settings.items())
    return Job(name, "spark", f"spark-submit {options}", f"{shlex.quote(str(_SCRIPT))} {name} {{input}} {{output}}")


def _streaming(name, reducers, fields):
    """Counts the trips that have the same of these fields."""
    settings = {"mapreduce.job.name": name, s.MAP_MB: 3072, s.REDUCE_MB: 3072, s.REDUCES: reducers}
    options = "mapred streaming" + "".join(f" -D{key}={value}" for key, value in settings.items())
    arguments = f"-input {{input}}/lines -output {{output}} -mapper 'cut -d , -f {fields}' -reducer 'uniq -c'"
    return Job(name, "mapreduce", options, arguments, allow=(s.REDUCES,))


_COSTLY_CODEC = {"spark.io.compression.codec": "zstd", "spark.io.compression.zstd.level": 15, s.SHUFFLE_PARTITIONS: 4}
"""Each partition's stream takes tens of MB outside the heap, so Spark's 200 would get the executor killed."""
JOBS = (
    _spark("loyalty", 2, 2, "3g"),
    _spark("dashboards", 4, 1, "1g"),
    _spark("tariffs", 3, 2, "1536m"),
    _spark("routes", 1, 2, "3g", _COSTLY_CODEC),
    _streaming("shifts", 4, "2,3"),
)
REHEARSALS = {"spark": _spark("zones", 2, 1, "2g"), "mapreduce": _streaming("zone-lines", 1, "3")}


def make_data(cluster):
    if not cluster.hdfs.status(f"{ROOT}/{SIZES[-1]}/lines/_SUCCESS"):
        command = ["spark-submit", "--num-executors", "1", "--executor-cores", "2", _SCRIPT, "make", ROOT]
        subprocess.run([*command, *map(str, SIZES)], check=True)
