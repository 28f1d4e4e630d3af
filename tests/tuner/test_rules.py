"""Rules, which opt in many jobs at once: as cron drives the daemon, and as the wrapper starts the jobs."""

import random
import shlex
import shutil
import time
from pathlib import PurePosixPath

import pytest

from tests.standin import DAY, Fate, jobs
from troika_tuner import store
from troika_tuner.daemon.cycle import Daemon
from troika_tuner.daemon.metrics import Metrics
from troika_tuner.daemon.setup import Setup
from troika_tuner.records.found_job import qualified_name
from troika_tuner.rollout import wrapping

RULE = "[rules.all]\ntune = 'scheduled'\nobjective = 'cost'\n"


class Fleet:
    def __init__(self, troika, folder, monkeypatch):
        self.troika, self.folder, self.monkeypatch, self.count, self.now = troika, folder, monkeypatch, 0, time.time()
        monkeypatch.setattr(time, "time", lambda: self.now)
        (folder / "logs").mkdir()
        self.configure()

    def configure(self, rules=RULE + "match = '*'", top=""):
        alerts = "[daemon]\nalert_command = 'echo \"$TROIKA_JOB\" >>alerts'"
        (self.folder / "troika.toml").write_text(f"history = ['logs']\n{top}\n{alerts}\n{rules}\n")

    def command(self, name, user="etl", options="", config=None, executors=4):
        self.monkeypatch.setenv("HADOOP_USER_NAME", user)
        words = shlex.split(
            f"spark-submit --num-executors {executors} --executor-cores 2 --executor-memory 3g {options}"
        )
        words += ["--name", name, "job.py", "/warehouse/out"]
        job = wrapping.find_job(config, words)
        return wrapping.wrap(config, job, "", words, str(self.count), 1).command if job else words

    def is_experiment(self, name, **more):
        return any("logStageExecutorMetrics" in word for word in self.command(name, **more))

    def run(self, name, user="etl", fate=None, times=1, is_wrapped=True, **more):
        for _ in range(times):
            self.count += 1
            *options, _, output = self.command(name, user if is_wrapped else "nobody", **more)[1:]
            ran = jobs.spark([*options, name, output], fate or Fate(), f"application_1_{self.count:04}", user, self.now)
            for path, data in ran.files.items():
                (self.folder / "logs" / PurePosixPath(path).name).write_bytes(data)
            self.now += 1800

    def look(self):
        done = self.troika("daemon", "--once")
        assert done.status == 0, done.err

    @property
    def states(self):
        return {job["job"]: job["state"] for job in self.troika("status", "--json").json["jobs"]}

    @property
    def preview(self):
        return {job["job"]: job["left_out"] for job in self.troika("rules", "--json").json["jobs"]}


@pytest.fixture
def fleet(troika, tmp_path, monkeypatch):
    return Fleet(troika, tmp_path, monkeypatch)


@pytest.fixture
def experimenting(fleet):
    fleet.run("orders", times=3)
    fleet.look()
    assert fleet.is_experiment("orders")
    return fleet


def test_the_preview_says_what_each_rule_takes_and_why_not_and_changes_nothing(fleet, troika):
    fleet.run("retired", times=3)
    fleet.now += 5 * DAY
    for day in (1, 2, 3):
        fleet.run(f"orders 2027-03-0{day}")
    for name in ("billing", "named", "load password=hunter2", "bell\a"):
        fleet.run(name, times=3)
    fleet.run("once")
    fleet.run("queued", "bob", times=3, options="--queue root.batch")
    fleet.run("elsewhere", "bob", times=3)
    fleet.configure(
        f"{RULE}match_user = 'etl'\nexclude = ['bill*']\n[jobs.mine]\nmatch = 'nam*'\n"
        "[rules.batch]\ntune = 'scheduled'\nmatch_queue = 'batch'\n[rules.too]\ntune = 'scheduled'\nmatch = 'billing'"
    )
    assert fleet.preview == {
        "etl/orders #": None,
        "bob/queued": None,
        "etl/billing": "rules.all excludes it",
        "etl/named": "it is jobs.mine",
        "etl/once": "it has had fewer than 3 runs",
        "etl/retired": "it no longer runs",
        "etl/load password=<redacted>": "its name holds a secret",
        "etl/bell\a": "its name has control characters, or is over 200 characters long",
    }
    assert "rules.all opts in 1 job," in troika("rules").out
    assert not (fleet.folder / ".troika").exists()
    fleet.configure(
        f"{RULE}match_user = 'etl'\nmatch = ['ord*', 'nam*']\nmax_experiments = 0\n[jobs.mine]\nmatch = 'nam*'"
    )
    fleet.look()
    assert fleet.states == {"mine": "observed", "etl/orders #": "not tuned"}


def test_a_found_job_is_tuned_to_the_end_and_then_the_next_costliest_is(fleet, troika):
    fleet.configure(RULE + "match = '*'\nmax_experiments = 1\nmax_runs = 6")
    for _ in range(3):
        fleet.run("small", executors=2)
        fleet.run("large", executors=8)
    fleet.look()
    for _ in range(8):
        if fleet.states["etl/large"] == "tuning":
            assert not fleet.is_experiment("small", executors=2)
            fleet.run("large", executors=8)
            fleet.look()
    fleet.look()
    assert fleet.states == {"etl/large": "approved", "etl/small": "tuning"}
    assert troika("settings", "etl/large", "--json").json
    assert troika("report", "--json").json["jobs"] == troika("report", "etl/large", "--json").json["jobs"] + [
        "etl/small"
    ]
    command = fleet.command("large", "nobody", executors=8)

    def start(attempt):
        return wrapping.wrap(None, "etl/large", "", command, "today", attempt)

    assert start(attempt=2).release
    start(attempt=1).leave_status(1)
    assert (bool(start(attempt=1).release), start(attempt=2).release) == (True, None)
    assert troika("rollback", "etl/large").status == 0
    assert (troika("settings", "etl/large", "--json").json, fleet.states["etl/large"]) == ({}, "stopped")
    assert troika("resume", "etl/large").status == 0


def test_two_users_jobs_of_one_hostile_name_stay_apart(fleet):
    name = '../../x "<b>$(id) *[a]'
    for user in ("ann", "bob"):
        fleet.run(name, user, times=3)
    fleet.look()
    fleet.run(name, "ann", Fate(failure="heap"))
    fleet.look()
    assert (fleet.folder / "alerts").read_text() == f"ann/{name}\n"
    samples = [sample for metric in Metrics(Daemon(Setup.read(None))).collect() for sample in metric.samples]
    rollbacks = {sample.labels["name"]: sample.value for sample in samples if sample.name == "troika_rollbacks_total"}
    assert rollbacks == {f"ann/{name}": 1, f"bob/{name}": 0}
    assert fleet.is_experiment(name, user="carl", options="--proxy-user bob")
    assert not fleet.is_experiment(name, user="bob", options="--proxy-user carl")
    assert {path.parent.name for path in fleet.folder.rglob("*.json")} == {"published"}


def test_no_two_users_and_names_share_a_jobs_name():
    rng = random.Random(0)
    pairs = {tuple("".join(rng.choices("a/%2F", k=rng.randint(1, 4))) for _ in range(2)) for _ in range(5000)}
    assert len({qualified_name(*pair) for pair in pairs}) == len(pairs)


@pytest.mark.parametrize("rules", ["", RULE + "match = '*'\nexclude = 'etl/orders'"], ids=["removed", "excluded"])
def test_a_job_that_leaves_its_rule_loses_its_experiment_at_once_and_on_hosts_with_the_old_file(experimenting, rules):
    fleet, daemon = experimenting, Daemon(Setup.read(None))
    stale = shutil.copy(fleet.folder / "troika.toml", fleet.folder / "stale.toml")
    fleet.configure(rules)
    assert not fleet.is_experiment("orders")
    with store.opened(fleet.folder / ".troika") as opened:
        daemon.reload(opened, fleet.now)
        assert "ithdrew the experiment of etl/orders" in daemon.cycle(opened, fleet.now).sentence
    assert (fleet.is_experiment("orders", config=stale), fleet.states) == (False, {})


@pytest.mark.parametrize("words", [["pause"], ["abandon", "etl/orders"], ["rollback", "etl/orders"]])
def test_an_operator_withdraws_its_experiment(experimenting, troika, words):
    assert troika(*words).status == 0
    assert not experimenting.is_experiment("orders")
    experimenting.look()
    assert not experimenting.is_experiment("orders")


def test_a_host_with_only_the_published_folder_finds_the_job(fleet, tmp_path):
    fleet.configure(top=f"publish = '{tmp_path}/shared'")
    fleet.run("orders_20270301", times=3)
    fleet.look()
    copy = shutil.copy(tmp_path / "troika.toml", tmp_path / "shared/troika.toml")
    assert fleet.is_experiment("orders_20270302", config=copy)
    assert not fleet.is_experiment("orders_backfill", config=copy)


@pytest.mark.parametrize("command", [["pause"], ["resume"], ["publish"], ["rollback", "etl/orders"]])
def test_a_host_with_no_store_changes_nothing(fleet, troika, tmp_path, command):
    fleet.configure(top=f"publish = '{tmp_path}/shared'")
    fleet.run("orders", times=3)
    fleet.look()
    (other := tmp_path / "other").mkdir()
    shutil.copy(fleet.folder / "troika.toml", other)
    troika(*command, "--config", other / "troika.toml").refused("the daemon's host")
    assert (fleet.is_experiment("orders", config=other / "troika.toml"), (other / ".troika").exists()) == (True, False)


def test_a_command_for_another_queue_is_left_alone_and_an_idle_exclusion_is_named(fleet, troika):
    fleet.configure(RULE + "match_queue = 'batch'\nexclude = ['etl', 'etl/books']")
    for name in ("orders", "books"):
        fleet.run(name, times=3, options="--queue batch")
    fleet.look()
    assert [fleet.is_experiment("orders", options=f"--queue {queue}") for queue in ("batch", "prod")] == [True, False]
    warnings = troika("rules").err
    assert ("'etl'" in warnings, "books" in warnings) == (True, False)


def test_a_job_outlives_its_histories_and_a_damaged_list_of_found_jobs(experimenting, troika):
    for path in (experimenting.folder / "logs").iterdir():
        path.unlink()
    for mend in (["daemon", "--once"], ["publish"]):
        (experimenting.folder / ".troika/published/found-jobs.jsonl").write_text('{"user": ')
        assert not experimenting.is_experiment("orders")
        assert troika(*mend).status == 0
        assert experimenting.is_experiment("orders")


@pytest.mark.parametrize("was_wrapped", [False, True])
def test_a_job_that_is_not_started_through_the_wrapper_gives_up_its_turn(fleet, troika, was_wrapped):
    fleet.configure(RULE + "match = '*'\nmax_experiments = 1")
    fleet.run("large", times=3, executors=8)
    fleet.run("small", times=3, executors=2)
    fleet.look()
    if was_wrapped:
        fleet.run("large", executors=8)
        fleet.look()
        fleet.now += 3 * DAY
        fleet.run("small", executors=2)
    fleet.run("large", executors=8, is_wrapped=False)
    fleet.look()
    assert fleet.is_experiment("small", executors=2)
    assert "its runs have no tag" in troika("status").out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[rules.a]\nmatch = '*'", 'needs tune = "scheduled"'),
        (RULE, "needs match, match_user or match_queue"),
        (RULE + "match = '*'\nallow = ['spark.sql.shuffle.partitions']", "a rule takes no allow"),
        (RULE + "match = '*'\nexlude = 'a'", "Did you mean exclude?"),
        (RULE + "match = '*'\npin = ['spark.executor.memroy']", "rules.all.pin"),
        (RULE + "match = 3", "rules.all: match"),
        ("[rules]\nmatch = '*'", "Give each rule a name"),
        ("", "has no rule"),
    ],
)
def test_a_mistake_in_a_rule_is_named(fleet, troika, text, words):
    fleet.configure(text)
    troika("rules").refused(words)


def test_a_rule_needs_history(troika, tmp_path):
    (tmp_path / "troika.toml").write_text(RULE + "match = '*'")
    troika("rules").refused("Add history")
