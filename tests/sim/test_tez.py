"""The model of Hive on Tez: Tez's own rules, and what advice may do."""

import math

import pytest

from bench import recordings
from tests.agent.tezlog import JOIN, Query, Session, join
from troika_agent.history.local import read_all
from troika_sim import engines
from troika_sim import settings as s
from troika_sim.cluster import Cluster, Node, Scheduler
from troika_sim.engines.tez import counts
from troika_sim.engines.tez.containers import buffers
from troika_sim.engines.tez.details import Edge
from troika_sim.predict.predictor import learn
from troika_sim.run import Run
from troika_sim.values import MB
from troika_tuner.search.dimensions import allowed_space

CLUSTER = Cluster((Node("w1", 4, yarn_memory_mb=5120),), Scheduler(min_mb=256, step_mb=256))
ROOMY = {s.TEZ_CONTAINER_MB: "4096", "yarn.nodemanager.resource.memory-mb": "17408"}
ROOMY_CLUSTER = Cluster((Node("w1", 4, yarn_memory_mb=17408),), CLUSTER.scheduler)
HEAP_FAILURE = "java.lang.OutOfMemoryError: Java heap space"


def with_defaults(changes):
    return {**s.DEFAULTS, s.REDUCES: 0, **changes}


@pytest.fixture
def dags(tmp_path):
    return lambda *queries, **options: read_all(Session(*queries, **options).simple(tmp_path))


@pytest.fixture
def predictor(dags):
    return learn([Run(tuple(dags()))], CLUSTER)


def facts(predictor, changes):
    return predictor.job.steps[0].model.facts(predictor.job.settings(changes)[0], CLUSTER, 1.0)


@pytest.mark.parametrize(("wanted", "groups"), [(1, 1), (3, 4), (5, 6), (18, 24), (40, 24)])
def test_whole_splits_are_packed_so_groups_outnumber_those_wanted(wanted, groups):
    scan = counts.Scan(size_bytes=152 * MB, files=24)
    assert math.ceil(scan.tasks(with_defaults({s.SPLIT_COUNT: wanted}), 2, 1.0)) == groups


@pytest.mark.parametrize(("estimated", "real", "tasks"), [(6, 5.5, 6), (9, 0.5, 2), (1, 0.1, 2), (3, 0.1, 6)])
def test_auto_parallelism_plans_twice_as_many_and_merges_only_from_four(estimated, real, tasks):
    settings = with_defaults({s.AUTO_REDUCERS: True, s.REDUCER_BYTES: 100})
    assert counts.reducers(settings, 100 * estimated, 100 * real) == tasks


@pytest.mark.parametrize(("size_mb", "asked_mb", "granted_mb"), [(2048, 400, 159), (1024, 2, 0), (1024, 4, 1)])
def test_a_joins_sort_buffer_is_scaled_down_as_in_real_runs(size_mb, asked_mb, granted_mb):
    settings = with_defaults({s.TEZ_CONTAINER_MB: size_mb, s.TEZ_SORT_MB: asked_mb, s.FETCH_BUFFER: 0.7})
    edge = Edge(producer=0, consumer=1)
    assert int(buffers(settings, [edge, edge], [edge]).sort_mb) == granted_mb


def test_with_nothing_changed_it_replays_the_run(predictor):
    assert predictor.simulator.run(predictor.job.settings({})).seconds == pytest.approx(110.2, rel=0.02)
    assert (facts(predictor, {})["maps"], facts(predictor, {})["reducers"]) == (9, 2)


@pytest.mark.parametrize("label", ["regions-00", "regions-01", "regions-05", "baskets-02", "top-orders-03"])
def test_it_replays_a_real_run_with_the_settings_that_its_hook_file_has(label):
    (recording,) = (run for run in recordings.hive() if run.label == label)
    predictor = learn([recording.measured], recording.cluster)
    assert recording.changes.items() <= recording.measured.applications[0].settings.items()
    assert predictor.simulator.run(predictor.job.settings({})).seconds == pytest.approx(recording.seconds, rel=0.05)


def test_more_tasks_put_out_more_only_where_they_meet_the_same_keys():
    def growth(label):
        (recording,) = (run for run in recordings.hive() if run.label == label)
        vertices = learn([recording.measured], recording.cluster).job.steps[0].model.plans[0].vertices.values()
        return next(vertex.output.growth(4, 1.0) for vertex in vertices if vertex.label == "Map 1")

    # In regions-02 and baskets-03, with four maps, they put out 3.86 and 1.00 times as many rows.
    assert (growth("regions-00"), growth("baskets-00")) == pytest.approx((3.86, 1.0), rel=0.05)


def test_each_mechanism_moves_the_time_its_own_way(predictor):
    present = predictor.predict({}).seconds
    assert predictor.predict({s.REDUCER_BYTES: 50_000_000}).seconds < 0.8 * present
    assert predictor.predict({s.GROUP_MIN: 2000 * MB, s.GROUP_MAX: 2000 * MB}).seconds > 1.5 * present
    assert predictor.predict({s.CONTAINER_REUSE: False}).seconds > 1.05 * present
    assert predictor.predict({s.TEZ_CONTAINER_MB: 2048}).seconds > 1.2 * present


def test_a_higher_threshold_makes_a_map_join_and_says_that_no_run_showed_it(predictor):
    converted = {s.MAP_JOIN_BYTES: 200 * MB}
    assert (facts(predictor, converted)["map joins"], facts(predictor, converted)["reducers"]) == (1, 1)
    assert predictor.predict(converted).seconds < 0.7 * predictor.predict({}).seconds
    assert predictor.predict(converted).unseen and not predictor.predict({}).unseen


def as_map_join():
    sales, customers, _, total = join()
    sales.broadcast, total.after = ("Map 4",), ("Map 1",)
    sales.counters |= {"OUTPUT_RECORDS": 25, "OUTPUT_BYTES": 500}
    return Query(conf={s.MAP_JOIN_BYTES: str(200 * MB)}, vertices=[customers, sales, total])


def test_a_run_with_a_map_join_replaces_the_guess_and_can_be_undone(dags):
    shuffled, mapped = Run(tuple(dags())), Run(tuple(dags(as_map_join(), serial=2)))
    found = learn([shuffled, mapped], CLUSTER).predict({s.MAP_JOIN_BYTES: 200 * MB})
    assert found.seconds == pytest.approx(mapped.seconds, rel=0.05) and not found.unseen
    assert facts(learn([mapped], CLUSTER), {s.MAP_JOIN: False})["reducers"] > 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({s.TEZ_SORT_MB: 2}, "Reducer 2 down to 0 MB"),
        ({s.TEZ_SORT_MB: 400, s.TEZ_CONTAINER_MB: 256}, "does not fit in a heap"),
        ({s.TEZ_HEAP: 2048}, "does not fit in a container"),
        ({s.MAP_JOIN_BYTES: 200 * MB, s.TEZ_HEAP: 24, s.TEZ_SORT_MB: 10}, "the map join in Map 1"),
        ({s.GROUP_MAX: MB}, "Tez refuses"),
        ({s.TEZ_CONTAINER_MB: 6000}, "fits on no node"),
    ],
)
def test_it_foresees_a_failure(predictor, changes, words):
    assert words in predictor.predict(changes).fails


def searched(runs, cluster=ROOMY_CLUSTER, allow=(), failed=()):
    space = allowed_space(learn([Run((runs[0],))], cluster, unfitted=[Run((run,)) for run in failed]), allow, ())
    return [level for dimension in space.dimensions for level in dimension.levels if level and space.permits(level)]


def sizes(levels):
    return [level[s.TEZ_CONTAINER_MB] for level in levels if s.TEZ_CONTAINER_MB in level]


def test_counts_need_allow_where_the_answer_may_follow_them(dags):
    partitioning = {s.GROUP_MIN, s.REDUCER_BYTES, s.MAP_JOIN_BYTES, s.TEZ_CONTAINER_MB}
    assert partitioning <= set().union(*searched(dags(conf=ROOMY)))
    random = dags(Query(JOIN.replace("amount", "rand()")), conf=ROOMY)
    assert partitioning.isdisjoint(set().union(*searched(random)))
    assert partitioning & set().union(*searched(random, allow=[s.REDUCER_BYTES])) == {s.REDUCER_BYTES}


def test_a_shared_session_keeps_its_containers_and_its_application_master(dags):
    conf = ROOMY | {s.CONTAINER_REUSE: "false"}
    of_session = {s.TEZ_CONTAINER_MB, s.TEZ_HEAP, s.CONTAINER_REUSE}
    assert of_session <= set().union(*searched(dags(conf=conf)))
    assert of_session.isdisjoint(set().union(*searched(dags(Query(), Query(), conf=conf))))


def test_memory_is_cut_only_on_evidence(dags):
    cuts = [level for level in searched(dags(Query(heap_mb=800), conf=ROOMY)) if level.get(s.TEZ_HEAP)]
    assert min(sizes(cuts)) == 2048
    assert all(cut[s.TEZ_HEAP] >= 1000 and cut[s.TEZ_CONTAINER_MB] - cut[s.TEZ_HEAP] >= 820 for cut in cuts)
    assert not sizes(searched(dags(Query(heap_mb=0), conf=ROOMY)))
    pressed = searched(dags(conf=ROOMY), failed=dags(Query(failure=HEAP_FAILURE), conf=ROOMY, serial=2))
    assert min(sizes(pressed)) > 4096 and not any(s.MAP_JOIN_BYTES in level for level in pressed)


def kinds(application):
    return {finding.kind: finding for finding in engines.named("tez").findings(application, ())}


def test_findings_name_what_is_wrong_and_what_to_try(dags):
    assert kinds(dags()[0]) == {}
    assert kinds(dags(Query(failure=HEAP_FAILURE))[0])["out of memory"].settings == {s.TEZ_CONTAINER_MB: "2048"}
    assert kinds(dags(conf=ROOMY)[0])["unused heap"].settings == {s.TEZ_CONTAINER_MB: "1280", s.TEZ_HEAP: "-Xmx460m"}
    assert kinds(dags(Query(), Query(), conf=ROOMY)[0])["unused heap"].settings == {}
    query = Query()
    query.vertices[0].files = 5000
    query.vertices[0].counters["SPILLED_RECORDS"] = 2_000_000
    assert kinds(dags(query)[0]).keys() == {"spill", "small files"}


def test_every_offline_command_takes_a_query(troika, tmp_path):
    for serial in (1, 2, 3):
        Session(serial=serial).proto(tmp_path / "logs")
    advice = troika("recommend", "logs", "--json").json
    assert advice["seconds"] < 0.7 * advice["baseline_seconds"] and "--hiveconf" in advice["flags"]
    assert troika("predict", "logs", "--set", f"{s.TEZ_SORT_MB}=2", "--json").json["predictions"][0]["fails"]
    assert troika("backtest", "logs").status == 0
    assert troika("history", "logs", "--json").json["jobs"][0]["could_save"] > 0
    assert troika("report", "logs", "-o", "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert "hive-query-" in page and "hunter2" not in page


def test_a_table_that_one_plan_scans_twice_is_no_larger_an_input():
    runs = {run.label: run.measured.applications[0] for run in recordings.hive()}
    twice, merged = runs["big-days-00"], runs["big-days-02"]
    assert [sum(bool(vertex.table) for vertex in dag.details.vertices) for dag in (twice, merged)] == [2, 1]
    assert engines.named("tez").input_size(twice) == engines.named("tez").input_size(merged)


@pytest.mark.parametrize("label", ["kinds-02", "kinds-03", "kinds-06"])
def test_an_aggregate_of_a_join_gets_reducers_by_the_square_of_their_bytes_as_in_real_runs(label):
    runs = {run.label: run for run in recordings.hive()}
    predictor, real = learn([runs["kinds-00"].measured], runs["kinds-00"].cluster), runs[label]
    flows = predictor.job.steps[0].model.flows(predictor.job.settings(real.changes)[0], real.cluster, 1.0)
    planned = real.measured.applications[0].details.vertices[-2].planned_tasks
    assert len(flows[-2].shares) == pytest.approx(planned, rel=0.35)


def test_a_larger_container_is_no_way_to_fewer_tasks():
    recording = next(run for run in recordings.hive() if run.label == "kinds-07")
    space = allowed_space(learn([recording.measured], recording.cluster), (), ())
    assert [space.permits({s.TEZ_CONTAINER_MB: size_mb}) for size_mb in (2048, 4096)] == [True, False]
    assert not space.permits({s.TEZ_CONTAINER_MB: 4096, s.MAP_JOIN_BYTES: 28 * MB})
