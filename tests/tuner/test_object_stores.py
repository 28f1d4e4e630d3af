"""The commands and the daemon, with histories, trial output and published settings in a bucket."""

import shutil
import subprocess
import sys
import threading
import time

import pytest

from tests import buckets
from tests.engines.sparkjob import SparkJob
from troika_agent.conf.sitefiles import site_xml
from troika_tuner import store
from troika_tuner.config import bucket_copy, read_config
from troika_tuner.rollout import exit_statuses, wrapping
from troika_tuner.rollout.run_sources import FolderSource

SPARK = ["spark-submit", "--num-executors", "2", "--executor-cores", "2", "--executor-memory", "4g", "client.py"]


def add_to_site(folder, settings):
    path = folder / "core-site.xml"
    earlier = path.read_bytes() if path.exists() else site_xml({"io.file.buffer.size": "4096"})
    added = site_xml(settings).partition(b"<configuration>")[2]
    path.write_bytes(earlier.replace(b"</configuration>", added))


@pytest.fixture
def logs(bucket, tmp_path, troika, monkeypatch):
    """The URI of 24 runs, and a troika.toml that watches them."""
    for number in range(1, 25):
        bucket.put(f"logs/application_1_{number:04}", SparkJob(number=number).text().encode())
    add_to_site(tmp_path, bucket.site)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    (tmp_path / "troika.toml").write_text(f"history = ['{bucket.uri}/logs']\n[jobs.nightly]\nmatch = 'nightly'\n")
    return f"{bucket.uri}/logs"


def test_histories_in_a_bucket_are_read_once(troika, bucket, logs):
    first = troika("history", logs, "--json").json
    assert (len(first["runs"]), bucket.server.requests["GET"]) == (24, 25)  # The job's latest again, to simulate it.
    assert troika("history", logs, "--json").json["runs"] == first["runs"]
    assert bucket.server.requests["GET"] == 25
    assert troika("predict", f"{logs}/application_1_0001", "--json").json["predictions"][0]["seconds"] > 0


@pytest.mark.parametrize(
    ("site", "words"),
    [
        ({"fs.s3a.access.key": "WRONGhunter2"}, "Check fs.s3a.access.key and fs.s3a.secret.key"),
        ({"fs.s3a.endpoint": buckets.NOWHERE}, "refused or dropped the connection"),
    ],
)
def test_a_fault_is_one_error_that_shows_no_key(troika, tmp_path, logs, site, words):
    add_to_site(tmp_path, site)
    for command in (("history", logs), ("daemon", "--once")):
        answer = troika(*command)
        answer.refused(words, status=1)
        assert "hunter2" not in answer.out + answer.err
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob(".troika/*") if path.is_file())


def test_a_store_that_fails_half_way_is_one_error_and_what_was_read_is_kept(troika, bucket, tmp_path, logs):
    bucket.server.fault = lambda kind, path: kind == "GET" and path.endswith("0020") and (501, "NotImplemented")
    answer = troika("history", logs)
    assert (answer.status, answer.out, answer.err.count("is failing or overloaded (NotImplemented)")) == (1, "", 1)
    troika("daemon", "--once").refused("is failing or overloaded", status=1)
    bucket.server.fault = None
    bucket.server.requests.clear()
    with store.opened(tmp_path / ".troika") as opened:
        assert len(FolderSource(read_config(None), opened, 0).recent(0)) == 24
    assert bucket.server.requests["GET"] == 5


def test_an_archived_log_does_not_hide_the_others(troika, bucket, logs):
    bucket.server.fault = lambda kind, path: kind == "GET" and path.endswith("0003") and (403, "InvalidObjectState")
    assert "applications found: 23" in troika("check").out


@pytest.mark.parametrize("refusal", [(403, "AccessDenied"), (404, "NoSuchKey")])
def test_a_log_that_is_refused_or_has_gone_does_not_hide_the_others(troika, bucket, logs, refusal):
    bucket.server.fault = lambda kind, path: kind == "GET" and path.endswith("0003") and refusal
    assert "applications found: 23" in troika("check").out


def test_keys_that_may_list_and_not_get_are_one_error(troika, bucket, logs):
    bucket.server.fault = lambda kind, path: kind == "GET" and (403, "AccessDenied")
    troika("daemon", "--once").refused("AccessDenied", status=1)


def test_a_scheduled_run_on_another_host_gets_an_experiment_until_one_fails(troika, bucket, tmp_path, monkeypatch):
    job = SparkJob(settings={"spark.executor.memory": "8g"}, heap_peak_mb=500, started_ms=int(time.time() - 900) * 1000)
    bucket.put("logs/application_1_0001", job.text().encode())
    add_to_site(tmp_path, bucket.site)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    (worker := tmp_path / "worker").mkdir()
    for folder in (tmp_path, worker):
        (folder / "troika.toml").write_text(
            f"history = ['{bucket.uri}/logs']\npublish = '{bucket.uri}/troika'\n"
            "[jobs.nightly]\nmatch = 'nightly'\ntune = 'scheduled'\nobjective = 'cost'\n"
        )
    assert troika("daemon", "--once").status == 0
    command = ["spark-submit", "--executor-memory", "8g", "nightly.py"]
    first = wrapping.wrap(worker / "troika.toml", "nightly", "", command, "monday", 1)
    assert first.release.experiment
    first.leave_status(1)
    assert wrapping.wrap(worker / "troika.toml", "nightly", "", command, "tuesday", 1).release is None


def test_trials_write_to_a_bucket_and_are_staged_on_hdfs(untuned, bucket, troika):
    bucket.put("tmp/theirs")
    add_to_site(untuned.folder, bucket.site)
    untuned.configure(names=["client"], top=f"scratch = '{bucket.uri}/tmp'")
    untuned.restart()
    usual_fate, outputs = untuned.cluster.trial_fate, []

    def write_output(words):
        assert bucket.uri not in " ".join(words[:-1])
        outputs.append(words[-1])
        for name in ("", "_temporary/", "part-0"):
            bucket.put(f"{words[-1].removeprefix(f'{bucket.uri}/')}/{name}")
        return usual_fate(words)

    untuned.cluster.trial_fate = write_output
    untuned.work()
    trials = [trial for trial in untuned.trials("client") if trial.counts]
    assert outputs == [f"{bucket.uri}/tmp/{trial.tag}/output" for trial in trials]
    assert {(trial.outcome, trial.folder[:15]) for trial in trials} == {("succeeded", "hdfs://nn/user/")}
    assert bucket.names() == ["tmp/theirs"]


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ("scratch = 'gs://b/tmp'", "only reads gs://"),
        ("publish = 's3a://key:hunter2@b/troika'", "Keys belong in core-site.xml"),
        ("staging = 'a b'", "staging must be a plain path"),
    ],
)
def test_a_place_that_cannot_be_written_is_refused(troika, tmp_path, top, words):
    (tmp_path / "troika.toml").write_text(top)
    answer = troika("check")
    answer.refused(words)
    assert "hunter2" not in answer.err


@pytest.fixture
def worker(watched, bucket, troika, tmp_path_factory):
    """The troika.toml of a host that has only the site files, once settings have been published to a bucket."""
    add_to_site(watched.folder, bucket.site)
    watched.configure(top=f"publish = '{bucket.uri}/troika'")
    watched.restart()
    assert troika("publish").status == 0
    folder = tmp_path_factory.mktemp("worker")
    for name in ("troika.toml", "cluster.toml", "core-site.xml"):
        shutil.copy(watched.folder / name, folder)
    return folder / "troika.toml"


def test_another_host_gets_its_settings_from_the_bucket_and_leaves_its_status(watched, bucket, troika, worker):
    here = troika("settings", "client", "--json").json
    assert here == troika("settings", "client", "--json", "--config", worker).json != {}
    bucket.put("troika/exit-statuses/theirs.txt")
    before = bucket.names()
    wrapped = wrapping.wrap(worker, "client", "", SPARK, "today", 1)
    exit_statuses.leave(wrapped.config, wrapped.job, wrapped.run_tag, wrapped.command_tag, 137)
    assert len(bucket.names()) == len(before) + 1
    watched.look()
    assert [found.status for found in exit_statuses.by_job(watched.config)[wrapped.run_tag.job_digest]] == [137]
    assert bucket.names() == before


def test_a_slow_store_leaves_the_job_as_it_is(bucket, troika, worker, monkeypatch):
    monkeypatch.setattr(bucket_copy, "_MOST_SECONDS", 0.3)
    released = threading.Event()
    bucket.server.fault = lambda *_: released.wait(20) and None
    answer = troika("settings", "client", "--config", worker)
    released.set()
    assert (answer.status, answer.out, "took over 0.3 s" in answer.err) == (0, "", True)


def test_the_host_that_publishes_does_not_load_the_stores_library(watched, worker):
    script = "from troika_tuner import cli; cli.main()"
    command = [sys.executable, "-X", "importtime", "-c", script, "settings", "client"]
    done = subprocess.run(command, cwd=watched.folder, capture_output=True, text=True, check=True)
    assert "--executor" in done.stdout or "--conf" in done.stdout
    assert not [name for name in ("fsspec", "botocore", "requests") if f" {name}\n" in done.stderr]


def test_a_store_that_is_down_is_asked_once_and_loses_no_rollback(watched, bucket, troika, worker):
    bucket.server.fault = lambda *_: (501, "NotImplemented")
    troika("rollback", "client").refused("changed on this host, and not yet in", status=1)
    bucket.server.requests.clear()
    watched.look()
    assert bucket.server.requests.total() == 2  # For exit statuses, and for all the jobs' settings.
    bucket.server.fault = None
    watched.look()
    assert troika("settings", "client", "--json", "--config", worker).json == {}
