"""The jobs that bench/record.py runs on the sandbox, with their data and the settings drawn for them."""

import random
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from troika_sim import settings as s
from troika_sim.values import MB

JOBS_FOLDER = Path(__file__).with_name("jobs")
EXAMPLE = "hadoop jar $HADOOP_HOME/examples.jar"
SPARK = (
    "$SPARK_HOME/bin/spark-submit --master yarn --deploy-mode cluster"
    ' --conf "spark.yarn.jars=local:$SPARK_HOME/jars/*" --conf spark.pyspark.python=$PYSPARK_PYTHON'
    " --conf spark.eventLog.enabled=true --conf spark.eventLog.dir=hdfs:///spark --conf spark.ui.enabled=false"
    " --conf spark.yarn.maxAppAttempts=1 --conf spark.yarn.appMasterEnv.SPARK_LOCAL_IP=127.0.0.1"
    " --conf spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1"
    " --conf spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"
)


@dataclass(frozen=True)
class Workload:
    command: str
    block_mb: int = 128
    """Of its input, which the split sizes are drawn around."""
    reducers: bool = True

    @property
    def spark(self) -> bool:
        return self.command.startswith(SPARK)


WORKLOADS = {
    "long-records": Workload(f"{EXAMPLE} sort {{settings}} -r {{reduces}} /data/blobs {{output}}"),
    "short-records": Workload(f"{EXAMPLE} secondarysort {{settings}} /data/pairs {{output}}", 16),
    "small-files": Workload(f"{EXAMPLE} wordmean {{settings}} /data/notes {{output}}", 2),
    "map-only": Workload(
        "mapred streaming {settings} -numReduceTasks 0 -mapper 'cut -d a -f 2-' -input /data/text -output {output}",
        64,
        reducers=False,
    ),
    "skewed": Workload(
        "mapred streaming {settings} -mapper cat -reducer 'cut -c 1-30' -input /data/events -output {output}", 64
    ),
    "grep": Workload(f"{EXAMPLE} grep {{settings}} /data/text {{output}} 'q[a-m][a-z]*'", 64),
    "star": Workload(f"{SPARK} {{settings}} {JOBS_FOLDER}/star.py /data/tables {{output}}"),
    "kmeans": Workload(f"{SPARK} {{settings}} {JOBS_FOLDER}/kmeans.py /data/tables {{output}}"),
}

MIXES = (("short-records", "skewed"), ("small-files", "map-only"), ("long-records", "star"))
"""Started together, the second in the other queue."""
SPARES = ("star",)
"""Run once more, as one of their draws fails."""
TRIPLED = {"skewed": "/data/events", "long-records": "/data/blobs"}
"""Run with their input named three times."""


def drawn(name: str, number: int) -> dict[str, object]:
    """Seeded settings for a job's nth run. Every fifth run has the defaults."""
    if number % 5 == 0:
        return {}
    job, choose = WORKLOADS[name], random.Random(f"{name}-{number}").choice
    if job.spark:
        return {
            s.EXECUTORS: choose([1, 2, 3, 4]),
            s.EXECUTOR_CORES: choose([1, 2, 4]),
            s.EXECUTOR_MB: choose(["512m", "768m", "1g"]),
            s.SHUFFLE_PARTITIONS: choose([2, 8, 32, 200]),
            s.ADAPTIVE: choose(["true", "false"]),
            s.BROADCAST_BYTES: choose(["-1", "10m", "64m"]),
            s.PARTITION_BYTES: choose(["4m", "16m", "128m"]),
        }
    block = job.block_mb * MB
    settings = {s.MAP_MB: choose([768, 1024, 1536, 2048])}
    settings |= choose([{}, {s.SPLIT_MAX: block // 2}, {s.SPLIT_MIN: 2 * block}, {s.SPLIT_MIN: 4 * block}])
    if not job.reducers:
        return settings | choose([{}, {s.MAPS_HINT: 24}])
    return (
        settings
        | {
            s.REDUCES: choose([1, 2, 4, 6, 8]),
            s.REDUCE_MB: choose([768, 1024, 2048]),
            s.SORT_MB: choose([10, 25, 50, 100, 200]),
            s.SORT_FACTOR: choose([4, 10, 50]),
            s.SLOW_START: choose([0.05, 0.5, 1.0]),
        }
        | choose([{}] * 4 + [{s.COMPRESS: "true", s.CODEC: codec} for codec in (s.SNAPPY, s.SNAPPY, s.ZLIB)])
    )


def shell(command: str) -> None:
    subprocess.run(command, shell=True, check=True, capture_output=True)


def make_data() -> None:
    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(rng.choice(letters, rng.integers(3, 10))) for _ in range(50_000)], dtype=object)

    def lines(count: int) -> str:
        return "".join(" ".join(row) + "\n" for row in words[rng.integers(0, len(words), (count, 12))])

    with tempfile.TemporaryDirectory() as work:
        data = {name: Path(work, name) for name in ("pairs", "notes", "text", "events")}
        for folder in data.values():
            folder.mkdir()
        pairs = rng.integers(0, 100_000, (7_000_000, 2)).tolist()
        (data["pairs"] / "all").write_text("".join(f"{a} {b}\n" for a, b in pairs))
        for index in range(24):
            (data["notes"] / f"{index}").write_text(lines(int(rng.integers(2_000, 20_000))))
        page = lines(1_000_000)
        for index, copies in enumerate((5, 3, 2)):
            (data["text"] / f"{index}").write_text(page * copies)
        # Half of all events have the same key.
        keys = words[rng.zipf(1.7, 1_000_000) % len(words)]
        events = "".join(f"{key}\t{line}\n" for key, line in zip(keys, page.splitlines(), strict=True))
        for index in range(2):
            (data["events"] / f"{index}").write_text(events * 2)
        shell("hdfs dfs -mkdir -p /data /spark")
        for name, block in (("pairs", "16m"), ("notes", "128m"), ("text", "64m"), ("events", "64m")):
            shell(f"hdfs dfs -Ddfs.blocksize={block} -put {data[name]} /data/")
    sizes = f"-Dmapreduce.randomwriter.totalbytes={1200 * MB} -Dmapreduce.randomwriter.bytespermap={400 * MB}"
    shell(f"{EXAMPLE} randomwriter {sizes} /data/blobs")
    shell(f"{SPARK} {JOBS_FOLDER}/tables.py /data/tables")
