"""Advice keeps a job's answer and the memory that it needs, and is a combination that its engine accepts."""

import math
import random

import pytest
from msgspec.structs import replace

from tests.engines.sparkjob import SparkJob, node
from troika_agent.history.local import read_history
from troika_sim import engines
from troika_sim import settings as s
from troika_sim.cluster import Cluster, Node, Scheduler
from troika_sim.predict.predictor import learn
from troika_sim.run import Run
from troika_tuner.search.dimensions import allowed_space, memory_findings, needs_allow, restrictions
from troika_tuner.search.objective import Objective
from troika_tuner.search.recommend import best_changes

CLUSTER = Cluster(
    tuple(Node(f"w{index}", 8, yarn_memory_mb=49152) for index in range(4)), Scheduler(max_mb=49152, max_vcores=8)
)
OUT_OF_HEAP = "Container from a bad node. Exit status: 52."
KILLED_BY_YARN = "Container killed by YARN for exceeding physical memory limits."
RANDOM = node("Project", "[rand(7) AS r#1]", node("Scan parquet"))


def learn_spark(folder, job, failed=()):
    return learn(
        [Run((read_history(job.write(folder)),))],
        CLUSTER,
        unfitted=[Run((read_history(run.write(folder)),)) for run in failed],
    )


def samples(space, count=150):
    """Permitted changes, both near the present settings and far from them."""
    rng, found = random.Random(0), []
    for _ in range(count):
        moving = rng.choice([0.15, 0.5])
        point = tuple(rng.randrange(len(d.levels)) if rng.random() < moving else d.present for d in space.dimensions)
        if space.permits(changes := space.changes(point)):
            found.append(changes)
    return found


def generate(seed):
    rng = random.Random(seed)
    heap_mb, cores = rng.choice([1024, 2048, 4096, 8192, 9397]), rng.choice([1, 2, 4])
    has_peak = rng.random() < 0.6
    settings = {s.EXECUTOR_MB: f"{heap_mb}m", s.EXECUTOR_OVERHEAD_MB: rng.choice([None, None, 1024, 4096])}
    if rng.random() < 0.3:
        settings |= {s.DYNAMIC: "true", s.MAX_EXECUTORS: 20, s.INITIAL_EXECUTORS: rng.choice([None, 4])}
    return SparkJob(
        settings=settings,
        cores=cores,
        gc_share=rng.choice([0.01, 0.01, 0.01, 0.07, 0.3]),
        spilled_mb=rng.choice([0, 0, 0, 200]),
        execution_mb=round(rng.choice([0, 0.02, 0.45]) * heap_mb / cores),
        heap_peak_mb=round(rng.choice([0.1, 0.3, 0.6, 0.97]) * heap_mb) if has_peak else 0,
        outside_heap_mb=rng.choice([0, 300, 900]) if has_peak else 0,
        has_python_workers=rng.random() < 0.3,
        lost_executor=rng.choice(["", "", "", "", OUT_OF_HEAP, KILLED_BY_YARN]),
    )


def broken_rule(job, changes):
    """The memory rule of docs/safety.md, from what the job was made with and not from what Troika read."""
    heap = int(job.settings[s.EXECUTOR_MB][:-1])
    given_overhead = job.settings[s.EXECUTOR_OVERHEAD_MB]
    overhead = given_overhead or max(384, heap // 10)
    new_heap = changes.get(s.EXECUTOR_MB, heap)
    new_overhead = changes.get(s.EXECUTOR_OVERHEAD_MB, given_overhead or max(384, new_heap // 10))
    crowding = max(1, changes.get(s.EXECUTOR_CORES, job.cores) // changes.get(s.TASK_CPUS, 1) / job.cores)
    task_heap, task_overhead = new_heap / crowding, new_overhead / crowding

    if (job.lost_executor or job.gc_share > 0.1) and (task_heap < heap or task_overhead < overhead):
        return "less for a task after memory pressure"
    if task_heap < heap and not (job.heap_peak_mb and task_heap >= 1.25 * job.heap_peak_mb):
        if job.gc_share > 0.05 or job.spilled_mb or job.execution_mb * job.cores > 0.3 * heap:
            return "a heap under its peak, or with none logged, and no other evidence"
        if task_heap < heap / 2:
            return "a heap more than halved"
    if job.outside_heap_mb and task_overhead < min(overhead, 1.25 * job.outside_heap_mb):
        return "less than a quarter above the peak outside the heap"
    if not job.outside_heap_mb and (task_overhead if job.has_python_workers else new_overhead) < overhead:
        return "overhead cut with no peak logged"
    return None


def would_start(job, changes):
    settings = {s.EXECUTORS: job.executors, **job.settings, **changes}
    if settings.get(s.DYNAMIC) not in ("true", True):
        return True
    return max(settings[s.EXECUTORS], settings.get(s.INITIAL_EXECUTORS) or 0) <= settings[s.MAX_EXECUTORS]


SEARCHED_JOBS = 12
"""A search takes most of a second. The other jobs give a sample of all that a search could advise."""


def test_advice_for_200_generated_spark_jobs_keeps_the_memory_rule_and_would_start(tmp_path):
    heap_cuts = overhead_cuts = 0
    for seed in range(200):
        job = generate(seed)
        predictor = learn_spark(tmp_path, job)
        space = allowed_space(predictor, (), ())
        candidates = samples(space, 40)
        if seed < SEARCHED_JOBS:
            candidates.append(best_changes(predictor, space, Objective("cost" if seed % 4 else "time")))
        for changes in candidates:
            assert broken_rule(job, changes) is None, (seed, changes)
            assert would_start(job, changes), (seed, changes)
        heap_mb, overhead_mb = int(job.settings[s.EXECUTOR_MB][:-1]), job.settings[s.EXECUTOR_OVERHEAD_MB] or 0
        heap_cuts += any(changes.get(s.EXECUTOR_MB, math.inf) < heap_mb for changes in candidates)
        overhead_cuts += any(changes.get(s.EXECUTOR_OVERHEAD_MB, math.inf) < overhead_mb for changes in candidates)
    # The rule is not kept by never cutting.
    assert heap_cuts > 20 and overhead_cuts > 5


def test_a_heap_may_go_straight_to_a_quarter_above_its_peak(tmp_path):
    space = allowed_space(
        learn_spark(tmp_path, SparkJob({s.EXECUTOR_MB: "8g"}, heap_peak_mb=1200, gc_share=0.07)), (), ()
    )
    assert min(changes.get(s.EXECUTOR_MB, 8192) for changes in samples(space)) == 1536


@pytest.mark.parametrize("unlogged", ["JVM GC Time", "Peak Execution Memory"])
def test_what_a_log_does_not_show_is_no_evidence_for_a_cut(tmp_path, unlogged):
    path = SparkJob({s.EXECUTOR_MB: "8g"}).write(tmp_path)
    path.write_text(path.read_text().replace(unlogged, "Other"))
    space = allowed_space(learn([Run((read_history(path),))], CLUSTER), (), ())
    assert min(changes.get(s.EXECUTOR_MB, 8192) for changes in samples(space)) == 8192


def test_a_failed_run_counts_as_pressure_and_is_named(tmp_path):
    calm = SparkJob({s.EXECUTOR_MB: "8g"})
    failed = SparkJob({s.EXECUTOR_MB: "4g"}, lost_executor=OUT_OF_HEAP, failure="aborted", number=2)
    # A quarter above the heap that ran out is 5,120 MB. With its overhead, 5,325 fills the container that this needs.
    for runs, least_mb in (((), 4096), ([failed], 5325)):
        predictor = learn_spark(tmp_path, calm, runs)
        assert (
            min(changes.get(s.EXECUTOR_MB, 8192) for changes in samples(allowed_space(predictor, (), ()))) == least_mb
        )
    assert "application_1_0002: it ran out of heap" in memory_findings(predictor)[0]


def test_after_pressure_no_task_gets_more_data(tmp_path):
    space = allowed_space(learn_spark(tmp_path, SparkJob(lost_executor=OUT_OF_HEAP)), (), ())
    sizes = {changes.get(s.PARTITION_BYTES, 0) for changes in samples(space)}
    assert 0 < max(sizes) < s.DEFAULTS[s.PARTITION_BYTES]


def test_a_broadcast_threshold_rises_only_if_the_driver_can_hold_the_table(own):
    (application,) = own["star-00"].measured.applications

    def thresholds(driver_mb):
        run = Run((replace(application, settings=application.settings | {s.DRIVER_MB: driver_mb}),))
        dimensions = allowed_space(learn([run], own["star-00"].cluster), (), ()).dimensions
        return {level[s.BROADCAST_BYTES] for d in dimensions for level in d.levels if s.BROADCAST_BYTES in level}

    assert thresholds(450) < thresholds(2048)


def test_a_job_that_follows_its_partitions_keeps_them_while_its_executors_change(tmp_path):
    predictor, holds = learn_spark(tmp_path, SparkJob(plan=RANDOM, executors=4, cores=2)), {s.PARALLELISM: 8}
    found = samples(allowed_space(predictor, (), ()))
    resized = [changes for changes in found if changes.keys() & {s.EXECUTORS, s.EXECUTOR_CORES, s.DYNAMIC}]
    assert resized and all(holds.items() <= changes.items() for changes in resized)
    assert not any(needs_allow(predictor, changes) or s.PARTITION_BYTES in changes for changes in found)
    assert needs_allow(predictor, dict.fromkeys(holds, 9)) == set(holds)

    def tasks(changes):
        return len(predictor.simulator.lower(predictor.job.settings(changes), 1)[1].tasks)

    assert {tasks(changes) for changes in resized} == {tasks({})}


def test_compression_is_kept_where_it_would_move_adaptive_partitions(tmp_path):
    assert s.SHUFFLE_COMPRESS in allowed_space(learn_spark(tmp_path, SparkJob()), (), ()).keys
    assert s.SHUFFLE_COMPRESS not in allowed_space(learn_spark(tmp_path, SparkJob(plan=RANDOM)), (), ()).keys


def test_rdd_code_gets_no_parallelism_added_and_is_told_why_its_executors_stay(tmp_path):
    predictor = learn_spark(tmp_path, SparkJob(plan=None))
    assert not any(
        changes.keys() & {s.EXECUTORS, s.PARALLELISM} for changes in samples(allowed_space(predictor, (), ()))
    )
    assert "RDD" in {found.setting: found.cause for found in restrictions(predictor)}[s.EXECUTORS]


@pytest.mark.parametrize(
    ("settings", "got_all"),
    [
        ({s.EXECUTORS: 4}, True),
        ({s.EXECUTORS: 9}, False),
        ({s.DYNAMIC: "true", s.MAX_EXECUTORS: 4}, True),
        ({s.DYNAMIC: "true"}, False),
    ],
)
def test_rdd_code_gets_no_more_executors_by_way_of_smaller_ones(tmp_path, settings, got_all):
    predictor = learn_spark(tmp_path, SparkJob({s.EXECUTOR_MB: "8g", **settings}, plan=None, heap_peak_mb=900))
    assert (s.EXECUTOR_MB in allowed_space(predictor, (), ()).keys) == got_all
    assert s.EXECUTOR_MB in allowed_space(predictor, [s.EXECUTOR_MB], ()).keys


def test_a_hazard_or_an_override_in_any_run_counts(tmp_path):
    other = SparkJob(plan=RANDOM, modified_configs={s.SHUFFLE_PARTITIONS: "7"}, number=2)
    predictor = learn([Run((read_history(job.write(tmp_path)),)) for job in (SparkJob(), other)], CLUSTER)
    assert allowed_space(predictor, [s.SHUFFLE_PARTITIONS], ()).keys.isdisjoint(
        {s.PARTITION_BYTES, s.SHUFFLE_PARTITIONS}
    )


def test_a_larger_executor_never_crowds_out_the_others(tmp_path):
    space = allowed_space(learn_spark(tmp_path, SparkJob({s.EXECUTOR_MB: "8g"}, executors=16, plan=None)), (), ())
    assert max(changes.get(s.EXECUTOR_MB, 8192) for changes in samples(space)) == 8192


def test_more_initial_executors_than_the_maximum_is_a_failure(tmp_path):
    job = SparkJob({s.DYNAMIC: "true", s.EXECUTORS: None, s.INITIAL_EXECUTORS: 4})
    assert "maxExecutors is 2" in learn_spark(tmp_path, job).predict({s.MAX_EXECUTORS: 2}).fails


@pytest.mark.parametrize("key", ["sql.streaming.queryId", "spark.streaming.internal.batchTime"])
def test_a_streaming_job_is_refused(troika, real, tmp_path, key):
    troika("recommend", SparkJob(job_properties={key: "1"}).write(tmp_path)).refused("streaming")
    assert engines.named("spark").why_unusable(real("plan-streaming"))


@pytest.fixture(scope="module")
def map_sizes(own):
    """The container and heap sizes that a search may give maps, after a run like this."""
    recording = own["skewed-00"]
    step = learn([recording.measured], recording.cluster).job.steps[0]

    def permitted(container_mb, heap_mb, peak_mb, troubles=()):
        peaks = {"peak_memory_mb": peak_mb, "committed_heap_mb": min(heap_mb, peak_mb)}
        run = replace(
            step.application,
            tasks=tuple(replace(task, **peaks) for task in step.application.tasks),
            settings=step.application.settings | {s.MAP_MB: container_mb, s.MAP_HEAP: heap_mb},
            troubles=troubles,
        )
        found = samples(step.engine.space(step.model, run.all_settings, CLUSTER, [run]))
        return {(changes.get(s.MAP_MB, container_mb), changes.get(s.MAP_HEAP, heap_mb)) for changes in found}

    return permitted


@pytest.mark.parametrize(
    ("heap_mb", "peak_mb", "least_mb"), [(800, 3000, 4096), (800, 1500, 2048), (3200, 600, 1024), (3200, 0, 4096)]
)
def test_a_maps_container_is_cut_by_its_process_tree_and_not_its_heap(map_sizes, heap_mb, peak_mb, least_mb):
    assert min(container for container, _ in map_sizes(4096, heap_mb, peak_mb)) == least_mb


def test_advice_for_200_generated_mapreduce_jobs_keeps_the_memory_rule(map_sizes):
    rng, cuts = random.Random(0), 0
    for _ in range(200):
        container_mb = rng.choice([2048, 3072, 4096, 8192])
        heap_mb, peak_mb = (
            round(container_mb * rng.choice(shares)) for shares in ([0.3, 0.6, 0.8], [0, 0.2, 0.5, 0.9])
        )
        troubles = rng.choice([(), (), ("heap",), ("container",)])
        least_heap_mb, least_outside_mb = heap_mb, container_mb - heap_mb
        if peak_mb and not troubles:
            least_heap_mb = min(heap_mb, 1.25 * peak_mb)
            least_outside_mb = min(least_outside_mb, 1.25 * (peak_mb - heap_mb))
        sizes = map_sizes(container_mb, heap_mb, peak_mb, troubles)
        for container, heap in sizes:
            assert heap >= least_heap_mb and container - heap >= least_outside_mb
            assert container >= min(container_mb, 1.25 * peak_mb)
        cuts += min(sizes)[0] < container_mb
    assert cuts > 20
