"""Trials and production runs of Hive on Tez, with faults that a real HiveServer2 does not produce on demand."""

from dataclasses import replace

import pytest

from tests import standin
from tests.agent import tezlog
from tests.agent.tezlog import START_MS, Query, Session
from troika_agent.conf.sitefiles import site_xml
from troika_agent.history.hive_queries import SHARED_KEY, TROIKA_TAGS_KEY
from troika_agent.history.local import read_history
from troika_sim import settings as s
from troika_tuner import store
from troika_tuner.records import tags
from troika_tuner.rollout import wrapping

TRIALS = 'command = "run.sh {settings} {trial}"\nengine = "tez"\nrepeatable = true\ncleanup = "true"\n'
HOOK = {"hive.hook.proto.base-directory": "/history/hive"}
WHITELIST = {
    "hive.security.authorization.enabled": "true",
    "hive.security.authorization.sqlstd.confwhitelist": r"hive\..*|tez\.runtime\..*",
}


class HiveCluster(standin.Cluster):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.now, self.modified, self.closed = folder, START_MS / 1000, {}, ""

    def _new_id(self):
        return super()._new_id().replace("_1_", f"_{START_MS}_")

    def yarn(self, method, path, query, body):
        if path == "/info":
            return {"clusterInfo": {"id": START_MS, "hadoopVersion": "3.4.2"}}
        assert "dag_" not in path
        return super().yarn(method, path, query, body)

    def _refusal(self, method, path, query):
        return 403 if self.closed and self.closed in path else super()._refusal(method, path, query)

    def _status(self, path, suffix):
        return super()._status(path, suffix) | {"modificationTime": round(1000 * self.modified.get(path, 1))}

    def log(self, session, hooked=None):
        """`hooked` has the statements that the hook saw, where those are others."""
        session.proto(self.folder / "history/tez")
        (hooked or session).hook(self.folder / "history/hive")
        for path in self.folder.rglob("*"):
            name, data = f"/{path.relative_to(self.folder)}", path.read_bytes() if path.is_file() else None
            if name not in self.files or self.files[name] != data:
                self.files[name], self.modified[name] = data, self.now

    def run_trials(self, queries, statements=None, conf=None):
        """Each takes a trial's flags. YARN and the client call every trial a success."""

        def behaviour(flags):
            def session(make):
                given = (replace(query, conf=flags | query.conf) for query in make(flags))
                return Session(*given, serial=self.applications_so_far + 1, conf=(conf or {}) | HOOK)

            self.log(session(queries), session(statements or queries))
            self.flags.append(flags)
            return 100, 0

        self.behaviour, self.flags = behaviour, []


@pytest.fixture
def hive(tmp_path):
    (tmp_path / "hdfs").mkdir()
    (tmp_path / "tez-site.xml").write_bytes(site_xml({"tez.history.logging.proto-base-dir": "/history/tez"}))
    (tmp_path / "hive-site.xml").write_bytes(site_xml(HOOK))
    cluster = HiveCluster(tmp_path / "hdfs")
    with standin.in_process(cluster) as address:
        yield standin.Site(tmp_path, address, cluster)


def configure(site, rules):
    (site.folder / "troika.toml").write_text(f"[daemon]\ntimezone = 'UTC'\nwindow = '07:00-23:00'\n[jobs.job]\n{rules}")
    site.restart()


def trials(site, count):
    configure(site, TRIALS)
    site.work(until=lambda: sum(trial.state == "closed" for trial in site.trials()) >= count)
    return site.trials()[:count]


def writing(rows):
    *others, last = tezlog.join()
    return Query(vertices=[*others, replace(last, counters=last.counters | {"RECORDS_OUT_0": rows})])


def test_a_trial_is_judged_by_its_dag_and_not_by_its_session(hive):
    hive.cluster.run_trials(lambda _: [Query(failure="java.lang.OutOfMemoryError: Java heap space")])
    (baseline,) = trials(hive, 1)
    assert (baseline.outcome, baseline.observation.is_memory_failure) == ("failed", True)
    assert baseline.cause.startswith("dag_")


def test_a_statement_with_no_dag_may_touch_only_the_trials_table(hive):
    def statements(flags):
        own = f"default.{flags['hive.query.tag'].replace('-', '_')}"
        anothers = Query(tables_written=("default.theirs",), conf={"hive.query.tag": "nightly"})
        return [Query(tables_written=(own,)), Query(tables_written=("default.orders",)), anothers]

    hive.cluster.run_trials(lambda _: [Query()], statements)
    (baseline,) = trials(hive, 1)
    assert (baseline.outcome, baseline.observation.stray_writes) == ("wrote elsewhere", ("default.orders",))


def test_a_trial_that_the_hook_missed_is_taken_to_have_written_elsewhere(hive):
    hive.cluster.run_trials(lambda _: [Query()], lambda _: [Query(conf={"hive.query.tag": ""})])
    assert trials(hive, 1)[0].outcome == "wrote elsewhere"


def test_each_querys_rows_are_counted_and_no_refused_setting_is_tried(hive):
    hive.cluster.run_trials(lambda _: [writing(24 if hive.cluster.flags else 25), Query()], conf=WHITELIST)
    baseline, second = trials(hive, 2)
    assert baseline.outcome == "succeeded"
    assert (second.outcome, second.cause) == ("mismatch", "it wrote 24 records, and the baseline 25")
    assert second.changes
    assert not {s.GROUP_MIN, s.GROUP_MAX} & hive.cluster.flags[1].keys()


@pytest.mark.parametrize(
    ("file", "properties", "cause"),
    [
        ("tez-site.xml", {}, "leave no history"),
        ("hive-site.xml", {}, "all that a trial writes"),
        ("hive-site.xml", {"hive.hook.proto.base-directory": "s3a://logs/hive"}, "only once it is closed"),
        ("hive-site.xml", HOOK | {"hive.server2.tez.sessions.custom.queue.allowed": "ignore"}, "session of its own"),
    ],
)
def test_no_trial_starts_that_could_not_be_judged_or_would_share_a_session(hive, troika, file, properties, cause):
    (hive.folder / file).write_bytes(site_xml(properties))
    configure(hive, TRIALS)
    troika("tune", "job").refused(cause)
    assert hive.cluster.launched == []


def test_no_trial_starts_where_the_hook_file_may_not_be_read(hive, troika):
    hive.cluster.log(Session(Query(), conf=HOOK))
    hive.cluster.closed = tezlog.HOOK_FILE
    configure(hive, TRIALS)
    troika("tune", "job").refused("may not read")
    assert hive.cluster.launched == []


@pytest.mark.parametrize("rules", ["match = 'orders'", ""])
def test_an_earlier_querys_write_elsewhere_stops_the_first_trial(hive, troika, rules):
    hive.cluster.log(Session(Query(name="orders", tables_written=("default.audit", "default.orders")), conf=HOOK))
    configure(hive, TRIALS.replace("run.sh", "beeline --hiveconf hive.query.name=orders") + rules)
    troika("tune", "job").refused("its earlier run dag_", "default.audit")
    assert hive.cluster.launched == []


def test_check_finds_a_scheduled_query_by_its_name(hive, troika):
    hive.cluster.log(Session(Query(name="orders"), conf=HOOK))
    configure(hive, "match = 'orders'\ntune = 'scheduled'")
    assert "run by etl" in troika("check").out


def observed(site, job="job"):
    site.cluster.now += 3600
    site.work()
    with store.opened(site.state) as opened:
        return opened.production_runs(job)


def test_a_query_is_seen_through_its_history_in_a_session_that_is_older_than_the_last_look(hive):
    configure(hive, 'match = "orders"')
    session_id = hive.cluster.add(10**7, name="orders")
    assert observed(hive) == observed(hive) == []
    tagged = Query(conf={"tez.task.troika.tags": tags.of_run("job", "1", 1, 0).text}, failure="java.io.IOException")
    merge = Query(name="orders", serial=0)
    hive.cluster.log(Session(Query(name="orders"), merge, Query(name="another"), tagged, conf=HOOK))
    runs = [(seen.outcome, [name[-1] for name in seen.application_ids]) for seen in observed(hive)]
    assert runs == [("succeeded", ["1", "2"]), ("failed", ["4"])]
    assert len(observed(hive)) == 2
    assert [(app["id"], "timeouts" in app) for app in hive.cluster.running()] == [(session_id, False)]


def test_an_unfinished_query_is_judged_only_when_its_session_has_ended(hive):
    configure(hive, 'match = "orders"')
    session_id, session = hive.cluster.add(10**7), Session(Query(name="orders"), conf=HOOK)
    session.dags[0].pop()
    hive.cluster.log(session)
    assert observed(hive) == observed(hive) == []
    hive.cluster.kill(session_id)
    assert [seen.outcome for seen in observed(hive)] == ["killed"]


def test_closed_histories_blind_only_the_hive_job_and_lose_none_of_its_runs(hive):
    configure(hive, 'match = "orders"\nengine = "tez"\n[jobs.script]\nmatch = "script"')
    observed(hive)
    hive.cluster.log(Session(Query(name="orders"), conf=HOOK))
    hive.cluster.add(60, name="script", kind="SHELL")
    hive.cluster.closed = "/history/tez"
    assert (observed(hive), len(observed(hive, "script"))) == ([], 1)
    with store.opened(hive.state) as opened:
        assert [(incident.job, incident.kind) for incident in opened.incidents()] == [("job", "connection")]
    hive.cluster.closed = ""
    assert len(observed(hive)) == 1


def test_another_users_closed_log_hides_no_other_query(hive):
    configure(hive, 'match = "orders"\nengine = "tez"')
    observed(hive)
    hive.cluster.log(Session(Query(name="theirs"), Query(name="orders"), conf=HOOK))
    hive.cluster.closed = f"dag_{START_MS}_0001_1_1"
    assert [seen.outcome for seen in observed(hive)] == ["succeeded"]


def test_the_queries_of_one_run_id_are_one_run_and_each_ones_hazards_count(hive):
    configure(hive, 'tune = "scheduled"\nengine = "tez"')
    tagged = {TROIKA_TAGS_KEY: tags.of_run("job", "1", 1, 0).text}
    hive.cluster.log(Session(Query(conf=tagged), Query(f"{tezlog.JOIN} limit 5", conf=tagged), conf=HOOK))
    assert [len(seen.application_ids) for seen in observed(hive)] == [2]
    with store.opened(hive.state) as opened:
        (experiment,) = opened.releases("job")
    assert not {s.REDUCER_BYTES, s.GROUP_MIN, s.GROUP_MAX} & experiment.changes.keys()


def test_a_wrapped_script_is_one_run_however_long_its_next_query_stays_unseen(hive):
    configure(hive, 'tune = "scheduled"\nengine = "tez"')
    hive.cluster.now -= 2 * 3600
    observed(hive)
    wrapped = wrapping.wrap(hive.folder / "troika.toml", "job", "", ["beeline", "-f", "two.sql"], "1", 1)
    query = Query(conf={TROIKA_TAGS_KEY: f"{wrapped.run_tag.text},{wrapped.command_tag}"})
    hive.cluster.now += 2 * 3600
    hive.cluster.log(Session(query, conf=HOOK))
    assert observed(hive) == observed(hive) == []
    hive.cluster.log(Session(query, query, conf=HOOK))
    wrapped.leave_status(0)
    assert [len(seen.application_ids) for seen in observed(hive)] == [2]


@pytest.mark.parametrize("is_by_statements", [False, True])
def test_a_query_that_takes_set_statements_gets_no_container_size_even_as_its_sessions_first(hive, is_by_statements):
    configure(hive, 'match = "orders"\ntune = "scheduled"\nobjective = "cost"')
    conf = HOOK | {s.TEZ_CONTAINER_MB: "4096"}
    hive.cluster.log(Session(Query(name="orders", conf={SHARED_KEY: "true"} if is_by_statements else {}), conf=conf))
    observed(hive)
    with store.opened(hive.state) as opened:
        assert any(s.TEZ_CONTAINER_MB in release.changes for release in opened.releases("job")) != is_by_statements


def test_a_session_that_a_tagged_command_opened_is_its_own(tmp_path):
    tagged = {TROIKA_TAGS_KEY: tags.of_command()}
    session = Session(Query(), Query(), Query(conf={TROIKA_TAGS_KEY: tags.of_command()}), conf=tagged)
    session.hook(tmp_path / "hive")
    assert [read_history(path).details.is_shared for path in session.proto(tmp_path / "tez")] == [False, False, True]


def test_logs_that_were_copied_find_the_hooks_folder_beside_them(hive, troika):
    hive.cluster.log(Session(Query(), Query(name="second"), conf={"hive.hook.proto.base-directory": "/elsewhere/hive"}))
    assert "HiveProtoLoggingHook" not in troika("history", "hdfs:///history/tez", "--gains", 0).err


def test_a_sessions_id_names_all_its_queries_and_a_dags_id_one(hive, troika):
    hive.cluster.log(Session(Query(name="first"), Query(name="second"), conf=HOOK))

    def names(argument):
        return [(run["name"], run["user"]) for run in troika("history", argument, "--json", "--gains", 0).json["runs"]]

    both = [("first", "etl"), ("second", "etl")]
    assert names(f"application_{START_MS}_0001") == names("hdfs:///history/tez") == both
    assert names(f"dag_{START_MS}_0001_2") == both[1:]
    assert len(troika("init", "-o", "new.toml", "--json").json["jobs"]) == 2
