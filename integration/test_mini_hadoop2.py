"""History, submission and the heap rules on Hadoop 2."""

import os
from pathlib import Path

import pytest

from deploy import prepare
from integration.heaps import CASES, check_heap_rules

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mini(docker_engine):
    prepare.hadoop_2(Path(os.environ.get("JAVA8_HOME") or pytest.skip("Hadoop 2 needs Java 8: set JAVA8_HOME")))
    with docker_engine.cluster("hadoop2") as cluster:
        cluster.shell("hadoop jar /opt/jobs/examples.jar teragen -Ddfs.blocksize=4m 200000 /data/rows")
        assert cluster.json("troika-agent probe --input /data/rows")["hadoop_version"] == prepare.HADOOP_2
        yield cluster


def test_files_and_the_history_server_agree(mini):
    (by_id,) = mini.json(f"troika history {mini.applications()[0]['id']}")["runs"]
    for place in ("http://master.mini.test:19888", "hdfs:///staging/history"):
        found = mini.json(f"HADOOP_USER_NAME=root troika history {place}")["runs"][0]
        assert (found["status"], found["tasks"], found["seconds"]) == ("succeeded", 2, by_id["seconds"])


@pytest.mark.parametrize("flags", CASES)
def test_the_heap_rules(mini, flags):
    check_heap_rules(mini, flags)


def test_a_whole_tuning(mini):
    command = "hadoop jar examples.jar terasort {settings} /data/rows {output}"
    mini.write_job(command, files=["/opt/jobs/examples.jar"], inputs=["/data/rows"], objective="cost", max_runs=6)
    assert mini.json("troika check")["ok"]
    result = mini.json("troika tune job")
    print(result["summary"], result["flags"])
    assert [(trial["outcome"], trial["ignored"]) for trial in result["trials"]] == [("succeeded", [])] * 6
    assert result["gain"]["ratio"] > 1.15
