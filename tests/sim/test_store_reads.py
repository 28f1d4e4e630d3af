"""Input from an object store is charged to links and to waiting, and not to local disks."""

from dataclasses import replace

import pytest
from msgspec import structs

from tests.agent.tezlog import Query, Session, join
from tests.engines.sparkjob import SparkJob, node
from troika_agent.history.local import read_all, read_history
from troika_agent.history.mapreduce import attempts
from troika_sim.cluster import Cluster, Node, Scheduler
from troika_sim.engines.mapreduce.details import MAP
from troika_sim.engines.spark.details import details
from troika_sim.kernel import tables as t
from troika_sim.predict.predictor import learn
from troika_sim.run import Run


def seconds_on(predictor, **hardware):
    """The same model, on nodes that differ in these ways."""
    simulator = predictor.simulator
    cluster = replace(simulator.cluster, nodes=tuple(replace(one, **hardware) for one in simulator.cluster.nodes))
    return type(simulator)(predictor.job, cluster).run(predictor.job.settings({})).seconds


@pytest.mark.parametrize(("scheme", "is_store"), [("S3A", True), ("GS", True), ("ABFSS", True), ("HDFS", False)])
def test_a_maps_counters_say_where_its_input_was(scheme, is_store):
    counters = {"HDFS_BYTES_READ": 100, "FILE_BYTES_READ": 10**9} | {f"{scheme}_BYTES_READ": 10**6}
    assert attempts.task("attempt_1_0001_m_000000_0", counters, host="w", start=0, end=1).reads_store == is_store


def test_maps_that_read_a_store_follow_the_link_and_not_the_disk(own):
    recording = own["map-only-00"]
    (on_hdfs,) = recording.measured.applications
    tasks = tuple(structs.replace(task, reads_store=True, preferred=("localhost",)) for task in on_hdfs.tasks)
    hdfs, store = (learn([Run((app,))], recording.cluster) for app in (on_hdfs, structs.replace(on_hdfs, tasks=tasks)))
    usual, read_bytes = seconds_on(store), sum(task.input_bytes for task in on_hdfs.finished(MAP))
    assert usual == pytest.approx(on_hdfs.seconds, rel=0.15)
    assert seconds_on(store, disk_read_mb_s=0.1) == pytest.approx(usual)
    assert seconds_on(hdfs, disk_read_mb_s=0.1) > 2 * usual
    assert seconds_on(store, network_mbit_s=8) > max(2 * usual, read_bytes / 1e6 / len(recording.cluster.nodes))


def spark_run(folder, location, **more):
    scan = node("Scan parquet", f"[a#1] Format: Parquet, Location: InMemoryFileIndex(1 paths)[{location}], ReadSchema:")
    scan["metrics"] = [{"name": "number of output rows", "accumulatorId": 0}]
    return read_history(SparkJob(plan=node("Project", "[a#1]", scan), cpu_share=0.2, **more).write(folder))


def on_four_nodes(application):
    nodes = tuple(Node(f"w{index}", 8, yarn_memory_mb=2**16) for index in range(4))
    return learn([Run((application,))], Cluster(nodes, Scheduler(max_vcores=64)))


@pytest.mark.parametrize(("location", "is_store"), [("s3a://b/in", True), ("gs://b/in", True), ("hdfs://n/in", False)])
def test_a_spark_scan_of_a_store_follows_the_link(tmp_path, location, is_store):
    application = spark_run(tmp_path, location)
    assert [stage.reads_store for stage in details(application).stages] == [is_store, False]
    predictor = on_four_nodes(application)
    assert seconds_on(predictor) == pytest.approx(application.seconds, rel=0.1)
    work = predictor.simulator.lower(predictor.job.settings({}), 1)[1].work[:24, 0]
    assert (work[:, t.INPUT].sum(), work[:, t.READ].sum()) == (pytest.approx(24 * 2**27 * is_store), 0)
    assert (work[:, t.WAIT] > work[:, t.CPU]).all()
    assert (seconds_on(predictor, network_mbit_s=100) > 24 * 2**27 / 4 / 12.5e6) == is_store


def test_links_that_were_faster_than_described_do_not_slow_the_replay(tmp_path):
    application = spark_run(tmp_path, "s3a://b/in", task_input_mb=2048)
    assert seconds_on(on_four_nodes(application)) == pytest.approx(application.seconds, rel=0.1)


@pytest.mark.parametrize(("scheme", "is_store"), [("S3A", True), ("HDFS", False)])
def test_a_hive_scan_of_a_store_follows_the_link_and_not_the_disk(tmp_path, scheme, is_store):
    vertices = join()
    for vertex in vertices[:2]:
        vertex.counters[f"{scheme}_BYTES_READ"] = vertex.counters["INPUT_SPLIT_LENGTH_BYTES"]
    (dag,) = read_all(Session(Query(vertices=vertices)).simple(tmp_path))
    predictor = learn([Run((dag,))], Cluster((Node("w1", 4, yarn_memory_mb=5120),), Scheduler(min_mb=256, step_mb=256)))
    assert seconds_on(predictor) == pytest.approx(dag.seconds, rel=0.1)
    work = predictor.simulator.lower(predictor.job.settings({}), 1)[1].work[:9, 2]
    assert (work[:, t.INPUT].sum(), work[:, t.READ].any()) == (pytest.approx(1240 * 2**20 * is_store), not is_store)
    assert (seconds_on(predictor, network_mbit_s=40) > 1240 * 2**20 / 5e6) == is_store
