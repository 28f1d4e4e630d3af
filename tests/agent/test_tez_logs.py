"""Tez's two logs and Hive's hook file: whole, open, cut off and damaged."""

import shutil

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.agent.tezlog import JOIN, Query, Session, scan
from troika_agent.fs.local import LocalFiles
from troika_agent.history import hive_queries
from troika_agent.history.local import read_all, read_history
from troika_agent.history.tez import determinism
from troika_agent.history.tez.reader import TezReader
from troika_sim import settings as s
from troika_sim.errors import InputError
from troika_sim.grouping import jobs_of, runs_of

TAG = "troika-run-0123456789ab-0123456789ab-1-0"
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def two_queries():
    later = {s.GROUP_MIN: "8000000", s.TEZ_AM_MB: "4096", "hive.query.tag": TAG}
    return Session(Query(conf={s.TEZ_SORT_MB: "200"}), Query(conf=later, tables_written=("db.totals",)))


def test_both_logs_give_the_same_runs(tmp_path):
    session = two_queries()
    first, second = read_all(session.simple(tmp_path / "simple"))
    assert [first, second] == list(map(read_history, session.proto(tmp_path / "proto")))
    assert (first.id, first.yarn_id) == ("dag_1800000000000_0001_1", "application_1800000000000_0001")
    assert (first.status, first.seconds, first.task_count, first.settings[s.TEZ_QUEUE]) == (
        "succeeded",
        110.2,
        11,
        "etl",
    )
    assert len(runs_of([first, second])) == 2


def test_a_later_query_has_its_own_settings_only_from_the_hook(tmp_path):
    session = two_queries()
    paths = session.proto(tmp_path / "tez")
    first, second = map(read_history, paths)
    assert first.details.has_own_settings and not second.details.has_own_settings
    assert s.GROUP_MIN not in second.settings and second.troika_tags == ()

    session.hook(tmp_path / "hive")
    second = read_history(paths[1])
    assert second.details.has_own_settings and (second.user, second.written) == ("etl", ("db.totals",))
    # The running ApplicationMaster keeps its size.
    assert (second.settings[s.GROUP_MIN], second.settings[s.TEZ_AM_MB], second.troika_tags) == (8000000, 1024, (TAG,))


def test_on_a_cluster_the_hook_is_found_where_the_session_says(tmp_path):
    session = Session(
        Query(), Query(conf={s.GROUP_MIN: "123"}), conf={"hive.hook.proto.base-directory": str(tmp_path / "h")}
    )
    path = session.proto(tmp_path / "a/b/tez")[1]
    session.hook(tmp_path / "h")
    (found,) = TezReader().read_in_place(LocalFiles(), f"file://{path}")
    assert found.settings[s.GROUP_MIN] == 123 and found.details.has_settings


@pytest.mark.parametrize(
    ("session", "shared"),
    [
        (Session(), [False]),
        (Session(Query(), Query()), [True, True]),
        (Session(conf={"hive.server2.tez.default.queues": "etl"}), [True]),
    ],
)
def test_a_session_is_shared_if_it_ran_another_query_or_is_a_pools(session, shared, tmp_path):
    assert [dag.details.is_shared for dag in read_all(session.simple(tmp_path / "simple"))] == shared
    assert [read_history(path).details.is_shared for path in session.proto(tmp_path / "proto")] == shared


def test_hive_takes_an_unset_container_from_mapreduce(tmp_path):
    conf = {s.TEZ_CONTAINER_MB: "-1", s.TEZ_HEAP: "-Xmx9g", s.MAP_MB: "3000", s.MAP_HEAP: "-Xmx2g -Dkey=hunter2"}
    found = read_history(Session(conf=conf).simple(tmp_path))
    assert (found.settings[s.TEZ_CONTAINER_MB], found.settings[s.TEZ_HEAP]) == (3000, 2048)
    assert found.java_options[s.TEZ_HEAP]


def test_settings_that_the_server_refuses_are_fixed(tmp_path):
    conf = {
        "hive.conf.restricted.list": "hive.security.authenticator.manager, hive.tez.java.opts",
        "hive.security.authorization.enabled": "true",
        "hive.security.authorization.sqlstd.confwhitelist": r"hive\..*|tez\.runtime\..*",
        "hive.security.authorization.sqlstd.confwhitelist.append": r"tez\.grouping\.max-size",
    }
    fixed = set(read_history(Session(conf=conf).simple(tmp_path)).fixed)
    assert {s.TEZ_HEAP, s.GROUP_MIN} <= fixed and fixed.isdisjoint({s.GROUP_MAX, s.TEZ_SORT_MB, s.TEZ_CONTAINER_MB})


def test_queries_that_differ_in_literals_are_one_job_and_no_text_is_kept(tmp_path):
    other_day = "-- hunter2\n" + JOIN.replace("'2027-01-14'", "'hunter2'").upper()
    unnamed = (Query(), Query(other_day, "select hunter2 (Stage-1)"), Query(JOIN.replace("sum", "max")))
    dags = read_all(Session(*unnamed, Query(name=f"nightly {TAG}")).simple(tmp_path))
    assert [len(job.runs) for job in jobs_of(runs_of(dags))] == [2, 1, 1]
    assert (dags[3].name, dags[3].troika_tags) == ("nightly", (TAG,))
    kept = msgspec.json.encode(dags).lower()
    assert not any(word in kept for word in (b"hunter2", b"region", b"sales"))


def test_the_dags_of_one_query_are_one_run_but_not_its_second_execution(tmp_path):
    failed = Query(failure="java.lang.OutOfMemoryError: Java heap space at hunter2")
    dags = read_all(Session(failed, Query(serial=0), Query(serial=0)).simple(tmp_path))
    assert [(run.status, len(run.applications)) for run in runs_of(dags)] == [("failed", 1), ("succeeded", 2)]
    assert (dags[0].troubles, dags[0].error, dags[0].task_count) == (("heap",), "OutOfMemoryError", 10)


@pytest.mark.parametrize(
    ("text", "written", "is_unknown"),
    [
        (JOIN, (), False),
        (f"insert overwrite directory '/out/a' {JOIN}", ("/out/a",), False),
        (f"insert into totals {JOIN}", (), True),
        ("", (), True),
    ],
)
def test_it_says_where_a_query_wrote_or_that_it_cannot(text, written, is_unknown, tmp_path):
    found = read_history(Session(Query(text)).simple(tmp_path))
    assert (found.written, found.has_unknown_output) == (written, is_unknown)


@pytest.mark.parametrize(
    ("text", "hazards"),
    [
        (
            "insert overwrite table t partition (d) select upper(a), count(*) from sales where b in (1, 2) group by a",
            (),
        ),
        ("select 'rand() limit' from `sales` /* rand() */", ()),
        ("select rand() from sales", ("function",)),
        ("select db.count(a), collect_list(a) from sales", ("function",)),
        ("select a from sales tablesample(1 percent) s limit 5", ("function", "limit", "sample")),
        ("select a from sales sort by a", ("row order",)),
        ("select a from sales_view", ("view",)),
        ("from sales map a using 'sort' as b", ("user code",)),
    ],
)
def test_only_a_query_that_is_known_to_be_deterministic_has_no_hazard(text, hazards):
    assert determinism.hazards(hive_queries.words_of(text), ["sales"]) == hazards


@pytest.mark.parametrize(
    ("text", "tables_read", "is_view"),
    [
        ("select a from shop.sales t", ["shop.sales"], False),
        ("select a from recent t", ["shop.recent", "shop.sales"], True),
        ("select a from rpt.sales t", ["rpt.sales", "raw.sales"], True),
        ("select a from rpt.sales t join raw.sales", ["rpt.sales", "raw.sales"], False),
    ],
)
def test_the_hook_shows_a_view_whose_alias_or_name_is_its_tables(text, tables_read, is_view):
    assert determinism.hazards(hive_queries.words_of(text), ["t"], tables_read) == ("view",) * is_view


@given(st.text(), st.text("abc ;-/*(1"), st.integers(0))
def test_no_literal_changes_a_querys_name(noise, literal, number):
    hive_queries.query_name(noise, noise)
    names = {
        hive_queries.query_name("", f"select 1 from t where a in ({values})")
        for values in (f"'{literal}'", f"{number}, -2")
    }
    assert len(names) == 1


@pytest.fixture
def logs(tmp_path):
    session = Session()
    return [session.simple(tmp_path / "simple"), *session.proto(tmp_path / "proto")]


@in_one_folder
@given(which=st.integers(0, 1), share=st.floats(0, 0.99))
def test_a_cut_off_log_gives_what_it_holds_or_says_so(logs, which, share):
    path, whole = logs[which], logs[which].read_bytes()
    path.write_bytes(whole[: 1 + int(share * len(whole))])
    try:
        found = read_history(path)
        assert found.status == "incomplete" and found.task_count <= 11
    except InputError as error:
        assert "holds no DAG" in str(error) and share < 0.3
    finally:
        path.write_bytes(whole)


@in_one_folder
@given(which=st.integers(0, 1), share=st.floats(0, 0.999), junk=st.binary(min_size=1, max_size=6))
def test_a_damaged_log_is_read_or_named(logs, which, share, junk):
    path, whole = logs[which], logs[which].read_bytes()
    at = int(share * len(whole))
    path.write_bytes(whole[:at] + junk + whole[at + len(junk) :])
    try:
        assert read_history(path).task_count <= 11
    except InputError as error:
        assert str(path) in str(error) and "hunter2" not in str(error)
    finally:
        path.write_bytes(whole)


def test_a_damaged_hook_or_session_file_costs_only_the_settings(tmp_path):
    session = two_queries()
    paths, hook = session.proto(tmp_path), session.hook(tmp_path / "query_data")
    hook.write_bytes(hook.read_bytes()[:-20] + bytes(20))
    assert [read_history(path).user for path in paths] == ["etl", "hive"]
    shutil.rmtree(tmp_path / "app_data")
    found = read_history(paths[1])
    assert found.task_count == 11 and not found.details.has_settings


def test_history_lists_each_query_under_its_yarn_application(troika, tmp_path):
    two_queries().simple(tmp_path / "logs")
    other = Session(serial=2)
    other.proto(tmp_path / "logs/tez")
    hook = other.hook(tmp_path / "logs/hive")
    found = troika("history", "logs", "--json", "--gains", 0).json
    assert sorted((run["id"][-4:], run["dag"][-1], run["engine"]) for run in found["runs"]) == [
        ("0001", "1", "tez"),
        ("0001", "2", "tez"),
        ("0002", "1", "tez"),
    ]
    assert found["skipped"] == [] and [bool(run["warnings"]) for run in found["runs"]].count(True) == 1
    troika("history", hook).refused("holds no DAG", "dag_data")


def test_a_cached_history_is_read_anew_once_the_hook_file_is_copied_to_it(troika, tmp_path):
    session = Session(*[Query(vertices=[scan("Map 1", "sales", 1, 1, 1, 1, files=1)])] * 21)
    session.proto(tmp_path / "logs/tez")

    def warned():
        return sum(bool(run["warnings"]) for run in troika("history", "logs", "--json", "--gains", 0).json["runs"])

    assert warned() == 20
    session.hook(tmp_path / "logs/hive")
    assert warned() == 0
