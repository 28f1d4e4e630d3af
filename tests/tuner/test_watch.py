"""The watch over approved settings of simulated Spark and MapReduce jobs, whose failures have real texts."""

import json
import shutil

import pytest
from msgspec.structs import replace

from tests.standin import DAY, HOUR, Fate
from tests.standin.production import COMMANDS
from troika_agent.account import user_name
from troika_tuner import store

each_job = pytest.mark.parametrize("name", COMMANDS)
tagged_or_not = pytest.mark.parametrize("run_id", [None, "2027-01-01"])


def stored_runs(site, name):
    with store.opened(site.state) as opened:
        return opened.production_runs(name)


def other_job_is_still_watched(site, name):
    other = next(other for other in COMMANDS if other != name)
    for _ in range(3):
        site.run(other)
    site.look()
    return site.states(other) == ["good"]


@each_job
@tagged_or_not
def test_three_good_runs_promote_and_two_do_not(watched, name, run_id):
    for _ in range(3):
        assert (watched.states(name), watched.release(name, attempt=2)) == (["watched"], None)
        watched.run(name, run_id=run_id)
        watched.look()
    assert (watched.states(name), watched.alerts()) == (["good"], [])
    assert watched.release(name, attempt=2)


@each_job
@tagged_or_not
@pytest.mark.parametrize(("failure", "cause"), [("heap", "heap"), ("container", "memory")])
def test_one_memory_failure_rolls_back_at_the_next_look(watched, name, run_id, failure, cause):
    failed = watched.run(name, Fate(failure=failure), run_id=run_id)
    watched.look(0)
    (alert,) = watched.alerts()
    assert (watched.release(name), failed in alert, cause in alert) == (None, True, True)
    assert other_job_is_still_watched(watched, name)


@each_job
def test_a_memory_failure_rolls_back_promoted_settings_too(watched, name):
    for _ in range(3):
        watched.run(name)
    watched.look()
    watched.run(name, Fate(failure="heap"))
    watched.look()
    assert watched.states(name) == ["rolled back"]


@each_job
@tagged_or_not
@pytest.mark.parametrize("failure", ["error", "killed"])
def test_any_failure_alerts_and_a_second_in_a_row_rolls_back(watched, name, run_id, failure):
    for count, state in ((1, "watched"), (2, "rolled back")):
        failed = watched.run(name, Fate(failure=failure), run_id=run_id)
        watched.look()
        assert (watched.states(name), len(watched.alerts()), failed in watched.alerts()[-1]) == ([state], count, True)


def test_a_failure_starts_the_count_of_good_runs_again(watched):
    for failure in ("", "", "error", "", ""):
        watched.run("cluster", Fate(failure=failure))
    watched.look()
    assert watched.states("cluster") == ["watched"]
    watched.run("cluster")
    watched.look()
    assert watched.states("cluster") == ["good"]


@each_job
def test_a_run_that_hangs_withdraws_the_settings_and_is_not_killed(watched, name):
    hung = watched.start(name, Fate(slowness=500))
    watched.look(HOUR)
    assert (watched.release(name), hung in watched.alerts()[0]) == (None, True)
    assert [app["id"] for app in watched.cluster.running()] == [hung]


def test_settings_return_when_a_long_run_proves_to_have_had_a_larger_input(watched):
    watched.start("client", Fate(input_scale=12))
    watched.look(200)
    assert watched.release("client") is None
    watched.look(HOUR)
    assert watched.release("client")


@each_job
def test_a_slow_run_that_was_killed_counts_as_slow(watched, name):
    slow = watched.start(name, Fate(slowness=500))
    watched.cluster.now += 3000
    watched.cluster.kill(slow)
    watched.look()
    assert watched.states(name) == ["rolled back"]


def test_every_run_between_two_looks_is_read(watched):
    for failure in ["heap"] * 4 + [""] * 10:
        watched.run("client", Fate(failure=failure))
    watched.look()
    assert (watched.states("client"), len(stored_runs(watched, "client"))) == (["rolled back"], 2 + 14)


@pytest.mark.parametrize("status", [503, 401])
@pytest.mark.parametrize("name", ["client", "sort"])
def test_runs_whose_histories_are_out_of_reach_promote_nothing_and_are_judged_later(watched, name, status):
    watched.cluster.history_status = status
    for failure in ("", "", "", "heap" if name == "client" else ""):
        watched.run(name, Fate(failure=failure))
        watched.look()
    assert (watched.states(name), len(watched.alerts())) == (["watched"], 1)
    assert "cannot be read" in watched.alerts(name)[0]
    # YARN alone shows this failure, and the history that could rule out memory is missing.
    watched.run("cluster", Fate(failure="heap"))
    watched.look()
    assert watched.states("cluster") == ["rolled back"]
    watched.cluster.history_status = None
    watched.look()
    assert watched.states(name) == ["rolled back" if name == "client" else "good"]


def test_a_run_that_the_resource_manager_forgets_during_an_outage_is_still_judged(watched):
    watched.cluster.history_status = 503
    failed = watched.run("client", Fate(failure="heap"))
    watched.look()
    del watched.cluster.apps[failed]
    watched.cluster.history_status = None
    watched.look()
    assert watched.states("client") == ["rolled back"]


def test_runs_that_leave_no_history_promote_nothing_and_say_so(watched):
    for _ in range(4):
        watched.run(
            "client", command=COMMANDS["client"].replace("{settings}", "{settings} --conf spark.eventLog.dir=/x")
        )
        watched.look()
    assert (watched.states("client"), len(watched.alerts())) == (["watched"], 1)
    assert "no history" in watched.alerts()[0]


@each_job
def test_a_run_that_yarns_acls_hide_is_judged(watched, name):
    watched.run(name, Fate(is_hidden=True))
    watched.run(name, Fate(failure="heap", is_hidden=True))
    watched.look()
    watched.look()
    assert [seen.outcome for seen in stored_runs(watched, name)[2:]] == ["succeeded", "failed"]
    assert watched.states(name) == ["rolled back"]


def test_a_match_that_never_matches_is_reported_once(untuned, troika):
    untuned.configure(names=["client"], daemon="window = '12:00-12:01'")
    untuned.restart()
    for _ in range(4):
        untuned.look(DAY)
    (alert,) = untuned.alerts("client")
    assert alert.startswith("No run of it has been seen")
    assert troika("status", "--json").json["jobs"][0]["problems"] == [alert]


def test_a_problem_alerts_once_while_it_stands_and_again_when_it_returns(watched):
    for count in (1, 2):
        watched.cluster.is_down = True
        for _ in range(5):
            watched.look(HOUR / 2)
        assert ["No job can be watched" in alert for alert in watched.alerts()] == [True] * count
        watched.cluster.is_down = False
        watched.look()


def test_one_jobs_login_stops_no_other_job(watched):
    watched.configure({"client": "user = 'ada'"})
    watched.restart()
    watched.cluster.refused_user = "ada"
    assert other_job_is_still_watched(watched, "client")
    assert [alert[:21] for alert in watched.alerts("client")] == ["It cannot be watched."]


def test_an_empty_configuration_is_not_taken_on_reload(watched):
    (watched.folder / "troika.toml").write_text("")
    with store.opened(watched.state) as opened:
        watched.daemon.reload(opened, watched.cluster.now)
    assert other_job_is_still_watched(watched, "client")
    assert "has no jobs" in watched.alerts()[0]


def test_the_owner_wins_by_changing_a_managed_setting(watched):
    managed = next(
        iter(watched.release("client").changes.keys() & {"spark.executor.instances", "spark.executor.cores"})
    )
    option = {"spark.executor.instances": "--num-executors", "spark.executor.cores": "--executor-cores"}[managed]
    watched.run("client", command=COMMANDS["client"].replace(f"{option} 2", f"{option} 7"))
    watched.look()
    assert watched.release("client") is None
    assert f"its owner changed {managed} to 7" in watched.alerts("client")[0]


@each_job
@pytest.mark.parametrize(
    "fate",
    [Fate(queue_seconds=600), Fate(input_scale=6), Fate(slowness=5, is_preempted=True)],
    ids=["queue wait", "larger input", "preemption"],
)
def test_what_the_settings_did_not_cause_does_not_roll_them_back(watched, name, fate):
    for _ in range(2):
        watched.run(name, fate)
        watched.look()
    assert (watched.states(name), watched.alerts()) == (["watched"], [])


@each_job
def test_a_run_that_waits_in_the_queue_is_not_taken_for_a_hung_one(watched, name):
    watched.start(name, Fate(queue_seconds=2 * HOUR))
    watched.look(HOUR)
    assert (bool(watched.release(name)), watched.alerts()) == (True, [])


@each_job
def test_runs_under_one_run_id_count_apart(watched, name):
    for _ in range(3):
        watched.run(name, run_id="2027-01-01")
        watched.cluster.now += HOUR
    watched.look()
    assert watched.states(name) == ["good"]


@each_job
def test_another_users_job_of_the_same_name_counts_for_nothing(watched, name):
    for fate in (Fate(slowness=9), Fate(failure="heap"), Fate(failure="killed"), Fate(failure="killed"), *[Fate()] * 3):
        watched.run(name, fate, user="bob")
    watched.look()
    assert (watched.states(name), watched.alerts()) == (["watched"], [])


def test_another_users_fast_runs_are_not_what_the_job_is_measured_against(untuned):
    untuned.configure(names=["client"])
    untuned.restart()
    untuned.run("client")
    for _ in range(6):
        untuned.run("client", Fate(slowness=0.05), user="bob")
    untuned.work()
    for _ in range(3):
        untuned.run("client")
    untuned.look()
    assert untuned.states("client") == ["good"]
    assert {seen.user for seen in stored_runs(untuned, "client")} == {user_name(), "bob"}


def test_a_job_that_is_tuned_for_cost_is_judged_by_its_cost(watched):
    for _ in range(3):
        watched.run("sort", Fate(slowness=8))
        watched.cluster.apps[next(reversed(watched.cluster.apps))]["held_mb"] = 3072
    watched.look()
    before, *_, after = stored_runs(watched, "sort")
    assert after.seconds > 1.5 * before.seconds
    assert watched.states("sort") == ["good"]
    watched.run("client", Fate(slowness=8))
    watched.look()
    assert watched.states("client") == ["rolled back"]


def test_settings_that_were_proven_in_money_are_judged_in_money(watched):
    """The run holds little memory, for eight times as long on the same vcores."""
    with store.opened(watched.state) as opened:
        opened.put(replace(opened.tunings("sort")[-1], vcore_weight=0.9))
    watched.run("sort", Fate(slowness=8))
    watched.cluster.apps[next(reversed(watched.cluster.apps))]["held_mb"] = 3072
    watched.look()
    assert watched.states("sort") == ["rolled back"]
    assert "times as much as before the change" in str(watched.alerts("sort"))


def restore(site, backup):
    (site.state / store.FILE_NAME).unlink()
    shutil.copy(backup, site.state / store.FILE_NAME)
    site.restart()


@pytest.mark.parametrize("command", [("publish",), ("rollback", "client"), None])
def test_settings_that_a_restored_store_never_had_are_withdrawn(untuned, troika, command):
    untuned.configure(names=["client"])
    untuned.restart()
    untuned.cycle()
    troika("backup", "before.db")
    untuned.work()
    assert troika("settings", "client").out
    restore(untuned, untuned.folder / "before.db")
    if command:
        assert troika(*command).status == 0
    else:
        untuned.cycle()
    assert troika("settings", "client").out == ""


def test_a_restore_does_not_bring_back_settings_that_were_rolled_back(watched, troika):
    troika("backup", "before.db")
    troika("rollback", "client")
    restore(watched, watched.folder / "before.db")
    watched.look()
    assert (watched.states("client"), troika("settings", "client").out) == (["rolled back"], "")


def test_a_removed_job_loses_its_published_settings(watched):
    watched.configure(names=["cluster", "sort"], top="publish = 'shared'")
    watched.restart()
    watched.look()
    for folder in (watched.state / "published", watched.folder / "shared"):
        files = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
        assert [bool(files[name]["settings"] or files[name]["releases"]) for name in COMMANDS] == [False, True, True]


def test_settings_are_not_approved_automatically_while_the_jobs_runs_cannot_be_read(untuned):
    untuned.configure(names=["client"])
    untuned.restart()
    untuned.work(until=untuned.cluster.running)
    untuned.cluster.history_status = 503
    untuned.start("client")
    untuned.work()
    assert (untuned.states("client"), untuned.trials("client")[-1].role) == ([], "confirm present")
    untuned.cluster.history_status = None
    untuned.look()
    assert untuned.states("client") == ["watched"]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("client", "--executor-cores 2", "--executor-cores 7 --num-executors 7"),
        ("cluster", "--executor-cores 2", "--executor-cores 7 --num-executors 7"),
        ("sort", "mb=4096", "mb=7168"),
    ],
)
def test_under_the_wrapper_the_owner_wins_at_once_in_any_mode(watched, name, old, new):
    watched.run_wrapped(name, Fate(), command=COMMANDS[name].replace(old, new))
    watched.look()
    assert (stored_runs(watched, name)[-1].release, watched.release(name)) == (0, None)
    assert "its owner changed" in watched.alerts(name)[0]


def test_under_the_wrapper_a_command_that_never_reaches_the_cluster_is_a_failure(watched):
    for state in ("watched", "rolled back"):
        watched.run_wrapped("client")
        watched.look()
        watched.look()
        assert watched.states("client") == [state]
    assert ["before it had started any application" in alert for alert in watched.alerts()] == [True, True]


def test_the_wrappers_exit_status_decides_what_the_history_cannot(watched):
    failed = watched.run_wrapped("client", Fate(failure="after writing"))
    watched.run_wrapped("client", Fate(has_nothing_to_write=True))
    watched.look()
    assert [seen.outcome for seen in stored_runs(watched, "client")[2:]] == ["failed", "succeeded"]
    (alert,) = watched.alerts()
    assert f"the command of {failed} ended with status 1" in alert


def test_a_log_folder_that_may_not_be_read_is_a_problem_and_its_runs_wait(watched):
    (watched.folder / "spark-defaults.conf").write_text("spark.eventLog.dir hdfs://nn/spark-logs\n")
    watched.restart()
    watched.cluster.history_status = 503
    watched.run("client", Fate(failure="heap"))
    watched.look()
    watched.look()
    assert ["NameNode" in alert and "refused" in alert for alert in watched.alerts()] == [True]
    watched.cluster.history_status = None
    watched.look()
    assert watched.states("client") == ["rolled back"]


@pytest.mark.parametrize("memory_mb", [6144, None])
def test_a_stranger_is_not_taken_for_the_owner_of_a_job_that_has_not_run_yet(untuned, memory_mb):
    untuned.configure(names=["sort"])
    untuned.restart()
    untuned.work()
    (troikas_mb,) = untuned.release("sort").changes.values()
    for _ in range(3):
        untuned.run("sort", user="ada", command=COMMANDS["sort"].replace("4096", str(memory_mb or troikas_mb)))
        untuned.look()
    assert (untuned.states("sort"), ["match_user" in alert for alert in untuned.alerts()]) == (["watched"], [True])
    untuned.run("sort")
    untuned.look()
    untuned.run("sort", Fate(failure="heap"), user="ada", command=COMMANDS["sort"].replace("4096", str(troikas_mb)))
    untuned.look()
    assert untuned.states("sort") == ["watched"]
