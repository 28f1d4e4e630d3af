"""Tuning on scheduled runs, as cron drives it: a folder of histories, troika settings and troika daemon --once."""

import math
import random
import shlex
import time
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from unittest import mock

import pytest

from tests.standin import DAY, Fate, jobs
from troika_tuner import store
from troika_tuner.config import read_config
from troika_tuner.rollout import wrapping
from troika_tuner.search.scheduled import ScheduledStrategy

COMMANDS = {
    "spark": "--num-executors 8 --executor-cores 2 --executor-memory 3g {} orders.py /warehouse/orders",
    "mapreduce": "jar orders.jar -Dmapreduce.map.memory.mb=4096 {} /warehouse/orders",
}


@dataclass
class Night:
    flags: dict
    seconds: float
    cost: float
    has_failed: bool


class Cron:
    """No cluster.toml, no site files and no ResourceManager."""

    def __init__(self, troika, folder, engine, monkeypatch):
        self.troika, self.folder, self.engine, self.nights = troika, folder, engine, []
        self.now, self.rng = time.time(), random.Random(0)
        monkeypatch.setattr(time, "time", lambda: self.now)
        (folder / "logs").mkdir()
        self.configure()

    def configure(self, rules="tune = 'scheduled'"):
        (self.folder / "troika.toml").write_text(
            "history = ['logs']\n[daemon]\nalert_command = 'echo \"$TROIKA_MESSAGE\" >>alerts'\n"
            f"[jobs.orders]\nmatch = 'ord*'\nobjective = 'cost'\n{rules}\n"
        )

    def flags(self, *options):
        return self.troika("settings", "orders", *options).out

    def run(self, fate=lambda settings: Fate(), attempt=1):
        options = ["--run-id", len(self.nights), "--attempt", attempt]
        given = self.flags(*options)
        settings = self.troika("settings", "orders", "--json", *options).json
        settings = {key: text for key, text in settings.items() if "tags" not in key and "etrics" not in key}
        befalls = fate(settings)
        befalls = replace(befalls, slowness=befalls.slowness * self.rng.gauss(1, 0.02))
        words, number = shlex.split(COMMANDS[self.engine].format(given)), f"application_1_{len(self.nights) + 1:04}"
        ran = getattr(jobs, self.engine)(words, befalls, number, "etl", self.now)
        for path, data in ran.files.items():
            (self.folder / "logs" / PurePosixPath(path).name).write_bytes(data)
        self.nights.append(Night(settings, ran.seconds, ran.seconds * ran.held_mb, bool(ran.exit_status)))
        self.now += DAY / 2
        return self.nights[-1]

    def look(self):
        done = self.troika("daemon", "--once")
        assert done.status == 0, done.err
        return done.err

    def night(self, *arguments, **options):
        ran = self.run(*arguments, **options)
        self.look()
        return ran

    def finish(self, *arguments):
        for _ in range(14):
            self.night(*arguments)
            if self.state != "tuning":
                return
        raise AssertionError("The tuning does not end.")

    @property
    def state(self):
        return self.troika("status", "--json").json["jobs"][0]["state"]

    @property
    def alerts(self):
        return (self.folder / "alerts").read_text().splitlines() if (self.folder / "alerts").exists() else []


@pytest.fixture
def cron(troika, tmp_path, monkeypatch, request):
    return Cron(troika, tmp_path, getattr(request, "param", "spark"), monkeypatch)


each_engine = pytest.mark.parametrize("cron", COMMANDS, indirect=True)


@each_engine
def test_a_generous_job_gets_cheaper_within_its_limits_and_keeps_its_settings(cron, troika):
    cron.finish()
    owners, *_, last = cron.nights
    assert (cron.state, cron.alerts) == ("approved", [])
    assert last.cost < 0.6 * owners.cost
    assert all(night.seconds < 1.3 * owners.seconds for night in cron.nights)
    assert all(night.cost / night.seconds <= 1.001 * owners.cost / owners.seconds for night in cron.nights)
    assert cron.night(attempt=2).flags == cron.night().flags == last.flags
    assert (cron.state, troika("report").status) == ("approved", 0)


def test_a_job_that_has_not_opted_in_is_only_observed(cron):
    cron.configure("engine = 'spark'")
    assert [cron.night().flags, cron.night().flags, cron.state] == [{}, {}, "observed"]


@each_engine
def test_an_experiment_goes_to_no_retry_to_no_untagged_run_and_to_none_once_the_daemon_is_gone(cron):
    cron.night()
    assert len(cron.flags("--run-id", "x").split()) > len(cron.flags("--run-id", "x", "--attempt", 2).split())
    assert cron.flags() == ""
    cron.now += 2 * DAY
    assert cron.run().flags == {}
    cron.look()
    assert cron.run().flags != {}


@pytest.mark.parametrize("how", ["pause", "abandon", "rollback", "opt out", "lost folder"])
def test_an_experiment_is_withdrawn(cron, troika, how):
    cron.night()
    if how == "opt out":
        cron.configure("tune = 'trials'")
    elif how == "lost folder":
        (cron.folder / "logs").rename(cron.folder / "moved")
        troika("daemon", "--once").refused("No job can be watched", "logs", status=1)
        (cron.folder / "moved").rename(cron.folder / "logs")
    else:
        assert troika(how, *["orders"][: how != "pause"]).status == 0
    assert cron.night().flags == {}
    assert (cron.night().flags == {}) == (how != "lost folder")


def test_a_pause_does_not_cost_a_job_its_run_with_memory_metrics(cron, troika):
    cron.configure("tune = 'scheduled'\npin = ['spark.executor.memory', 'spark.executor.instances']\nmax_runs = 6")
    with mock.patch.object(ScheduledStrategy, "search", lambda _: []):
        cron.night()
        assert "(baseline)" in troika("status").out
        troika("pause")
        troika("resume")
        cron.look()
        assert "(baseline)" in troika("status").out
        cron.night()
    assert cron.state == "no gain"


def test_a_memory_cliff_that_no_log_shows_is_met_once(cron):
    def fate(settings):
        return Fate(failure="heap" if int(settings.get("spark.executor.memory", "3072m")[:-1]) < 2000 else "")

    cron.finish(fate)
    assert sum(night.has_failed for night in cron.nights) == len(cron.alerts) == 1
    assert (cron.state, cron.nights[-1].has_failed) == ("approved", False)


def test_a_heap_that_ran_well_and_then_ran_out_does_not_return_as_the_winner(cron):
    heaps_mb = []

    def fate(settings):
        heaps_mb.append(int(settings.get("spark.executor.memory", "3072m")[:-1]))
        has_run_out = any(night.has_failed for night in cron.nights)
        return Fate(failure="heap" if not has_run_out and heaps_mb.count(heaps_mb[-1]) == 2 else "")

    cron.finish(fate)
    (failed,) = (index for index, night in enumerate(cron.nights) if night.has_failed)
    assert heaps_mb[failed] < min(heaps_mb[failed + 1 :])


def test_after_a_memory_failure_that_no_cut_explains_every_change_stops_short(cron):
    pinned = [f"spark.executor.{name}" for name in ("memory", "memoryOverhead", "cores")]
    cron.configure(f"tune = 'scheduled'\npin = {pinned}")
    cron.night()
    failed = cron.night(lambda settings: Fate(failure="heap")).flags
    assert failed
    assert failed.items().isdisjoint(cron.run().flags.items())


def test_two_failed_experiments_stop_them_until_the_owner_says_so(cron, troika):
    troika("resume", "orders").refused("have not been stopped")
    cron.finish(lambda settings: Fate(failure="error" if settings else ""))
    assert (cron.state, sum(night.has_failed for night in cron.nights)) == ("stopped", 2)
    assert (cron.night().flags, len(cron.alerts), "troika resume orders" in cron.alerts[-1]) == ({}, 3, True)
    troika("resume", "orders")
    cron.look()
    assert cron.state != "stopped"


def test_settings_that_prove_slow_are_not_kept(cron):
    cron.finish(lambda settings: Fate(slowness=2 if settings else 1))
    assert (cron.state, cron.night().flags) == ("no gain", {})
    assert "against a limit of" in cron.alerts[0]


def test_a_smaller_input_is_not_taken_for_a_gain(cron):
    owners = [cron.run() for _ in range(3)]
    cron.look()
    cron.finish(lambda settings: Fate(file_scale=0.7))
    with store.opened(cron.folder / ".troika") as opened:
        claimed = opened.tunings("orders")[0].verdict.gain.ratio
    tuned = cron.run()
    # YARN grants whole GB: 4 to each of the owner's executors, and 1 to the ApplicationMaster.
    heap_mb = int(tuned.flags["spark.executor.memory"].removesuffix("m"))
    tuned_gb = 1 + int(tuned.flags["spark.executor.instances"]) * math.ceil((heap_mb + 384) / 1024)
    assert claimed == pytest.approx(owners[-1].seconds * (1 + 8 * 4) / (tuned.seconds * tuned_gb), rel=0.1)


def test_an_owners_change_stops_the_experiments_until_they_are_resumed_from_it(cron, troika, monkeypatch):
    cron.night()
    monkeypatch.setitem(
        COMMANDS, "spark", COMMANDS["spark"].replace("3g", "3500m").replace("executors 8", "executors 7")
    )
    cron.night()
    assert "its owner changed" in cron.alerts[0]
    assert [cron.night().flags, cron.night().flags, cron.state] == [{}, {}, "stopped"]
    troika("resume", "orders")
    cron.look()
    assert [cron.night().flags == {}, cron.night().flags == {}] == [True, False]


@pytest.mark.parametrize("edit", ["adopts the heap", "changes the cores"])
def test_the_wrapper_and_the_daemon_agree_that_the_owner_has_stepped_in(cron, monkeypatch, edit):
    cron.configure("tune = 'scheduled'\npin = ['spark.executor.cores']")
    cron.finish()
    cron.now += 60
    heap = cron.nights[-1].flags["spark.executor.memory"]
    old, new = ("3g", heap) if edit == "adopts the heap" else ("cores 2", "cores 4")
    monkeypatch.setitem(COMMANDS, "spark", COMMANDS["spark"].replace(old, new))
    command = ["spark-submit", *shlex.split(COMMANDS["spark"].format(""))]
    wrapped = wrapping.wrap(cron.folder / "troika.toml", "orders", "", command, "1", 1)
    assert wrapped.release is None
    monkeypatch.setattr(cron, "flags", lambda *_: f"--conf spark.yarn.tags={wrapped.run_tag.text}")
    cron.night()
    assert (cron.state, "its owner changed" in cron.alerts[0]) == ("stopped", True)


def test_the_run_after_a_failure_gets_no_experiment_though_it_does_not_say_that_it_is_a_retry(cron):
    cron.night()
    assert cron.night(lambda settings: Fate(failure="error")).flags
    assert [cron.night().flags == {}, cron.night().flags == {}] == [True, False]


def test_an_experiment_that_hangs_is_not_given_out_again(cron):
    cron.night()
    hung = cron.run(lambda settings: Fate(slowness=12))
    log = max((cron.folder / "logs").iterdir())
    log.with_suffix(".inprogress").write_text("\n".join(log.read_text().splitlines()[:-4]) + "\n")
    log.unlink()
    cron.look()
    assert "is still running" in cron.alerts[0]
    assert hung.flags not in [cron.night().flags for _ in range(5)]


def test_a_later_tuning_does_not_repeat_an_earlier_ones_mistake(cron):
    cron.night()
    slow = cron.night(lambda settings: Fate(slowness=3)).flags
    cron.configure("tune = 'scheduled'\nmax_runs = 11")
    cron.look()
    later = [cron.night().flags for _ in range(4)]
    assert any(later)
    assert slow not in later


@pytest.mark.parametrize("cron", ["mapreduce"], indirect=True)
def test_an_input_that_the_job_has_often_had_is_no_drift(cron):
    for scale in (1, 2, 2, 1):
        cron.run(lambda settings, scale=scale: Fate(input_scale=scale))
    cron.finish()
    for scale in (1, 1, 1, 2, 2, 2):
        cron.night(lambda settings, scale=scale: Fate(input_scale=scale))
    assert cron.state == "approved"
    for _ in range(2):
        cron.night(lambda settings: Fate(input_scale=4))
    assert cron.state == "tuning"


def test_it_works_from_the_resource_manager_too(untuned):
    untuned.configure({"sort": "tune = 'scheduled'"}, ["sort"])
    untuned.restart()
    for number in range(10):
        untuned.run("sort", run_id=str(number))
        untuned.look()
    assert (untuned.states("sort")[-1], untuned.cluster.launched, untuned.alerts()) == ("good", [], [])


def test_check_needs_no_cluster_and_names_a_match_that_selects_nothing(cron, troika):
    cron.run()
    cron.configure("tune = 'scheduled'\n[jobs.typo]\nmatch = 'ordres'")
    checks = troika("check", "--json").json["checks"]
    assert [check["state"] for check in checks] == ["ok", "ok", "warning"]
    assert "Did you mean orders?" in checks[2]["detail"]


@pytest.mark.parametrize("cron", ["mapreduce"], indirect=True)
def test_a_job_that_has_drifted_is_measured_on_its_owners_settings_again(cron):
    cron.finish()
    proven = cron.nights[-1].flags
    for slowness in (1, 1, 1, 2, 2):
        assert cron.night(lambda settings, slowness=slowness: Fate(slowness=slowness)).flags == proven
    cron.night(lambda settings: Fate(slowness=2))
    assert cron.night(lambda settings: Fate(slowness=2)).flags == {}
    cron.finish(lambda settings: Fate(slowness=2))
    assert (cron.state, cron.nights[-1].flags, cron.alerts) == ("approved", proven, [])


@pytest.mark.parametrize("cron", ["mapreduce"], indirect=True)
def test_a_history_without_its_settings_starts_no_experiment(cron):
    cron.run()
    next((cron.folder / "logs").glob("*_conf.xml")).unlink()
    cron.look()
    assert [cron.night().flags == {}, cron.night().flags == {}] == [True, False]


def test_one_failure_of_another_cause_does_not_cost_the_gain(cron):
    cron.night()
    failed = cron.night(lambda settings: Fate(failure="error"))
    cron.finish()
    heaps_mb = [int(night.flags.get("spark.executor.memory", "3072m")[:-1]) for night in cron.nights]
    assert (failed.has_failed, cron.state, min(heaps_mb[2:]) > heaps_mb[1]) == (True, "approved", True)
    assert cron.nights[-1].cost < 0.7 * cron.nights[0].cost


@pytest.mark.parametrize("cron", ["mapreduce"], indirect=True)
def test_a_confirmation_goes_on_after_one_failure_of_another_cause(cron, troika):
    while "confirm winner" not in troika("status").out:
        cron.night()
    winner = cron.night(lambda settings: Fate(failure="error")).flags
    cron.finish()
    assert (cron.state, cron.night().flags, len(cron.alerts)) == ("approved", winner, 1)


def test_a_pair_finds_a_gain_that_the_simulator_cannot_see(cron, troika):
    cron.configure("tune = 'scheduled'\npin = ['spark.executor.memory', 'spark.executor.instances']")
    cron.finish(lambda settings: Fate(slowness=0.6 if settings.get("spark.shuffle.compress") == "false" else 1))
    details = [
        entry["detail"] for entry in troika("audit", "--json").json["entries"] if entry["action"] == "experiment"
    ]
    assert sum(detail.startswith("spsa") for detail in details) >= 2, details
    assert (cron.state, cron.night().flags.get("spark.shuffle.compress")) == ("approved", "false"), details


@pytest.mark.parametrize("owners_options", ["-XX:+UseG1GC", "'-XX:+UseG1GC -Dkey=1'"])
def test_a_better_collector_is_kept_unless_its_flag_would_drop_other_options(cron, monkeypatch, owners_options):
    key, parallel = "spark.executor.extraJavaOptions", "-XX:+UseParallelGC"
    monkeypatch.setitem(COMMANDS, "spark", f"--conf {key}={owners_options} {COMMANDS['spark']}")
    cron.configure("tune = 'scheduled'\npin = ['spark.executor.memory', 'spark.executor.instances']")
    cron.finish(lambda settings: Fate(gc_share=0.08, slowness=0.8 if settings.get(key) == parallel else 1))
    assert cron.night().flags.get(key) == (None if "-Dkey" in owners_options else parallel)


@pytest.mark.parametrize(
    "prices", ["price_per_vcore_hour = 0.04", "price_per_vcore_hour = 0.04\nprice_per_gb_hour = 0.005"]
)
def test_where_vcores_have_a_price_the_goal_and_its_proof_are_money(cron, prices):
    path = cron.folder / "troika.toml"
    path.write_text(f"{prices}\n{path.read_text()}")
    cron.finish()
    with store.opened(cron.folder / ".troika") as opened:
        (tuning,), (owners, *_, last) = opened.tunings("orders"), opened.production_runs("orders", 20)
    held = [(seen.memory_gb_seconds, seen.vcore_seconds) for seen in (owners, last)]
    before, after = (read_config(path).prices.cost(*amounts) for amounts in held)
    assert (cron.state, cron.alerts) == ("approved", [])
    assert after < 0.85 * before
    assert tuning.verdict.gain.ratio == pytest.approx(before / after, rel=0.08)
    assert tuning.verdict.cost_ratio == pytest.approx(owners.memory_gb_seconds / last.memory_gb_seconds, rel=0.08)
