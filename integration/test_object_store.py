"""A Spark job whose input, output and event logs are all on S3A. The store is moto, on loopback."""

import shutil
import subprocess

import pytest
import tomlkit

from integration.conftest import User
from integration.tools import JOBS, ORDER_LINES
from tests import buckets
from troika_agent.conf.sitefiles import SPARK_FILE, read_site, site_xml
from troika_agent.sandbox import cache, jars
from troika_tuner import store

pytestmark = pytest.mark.slow
SDK_GROUP, SDK_VERSION = "software.amazon.awssdk", "2.29.52"


def fetch_s3a(folder):
    """Three of the SDK's modules stand in for its bundle of 642 MB. Spark has the libraries that they need."""
    hadoop_aws = jars.Artifact("org.apache.hadoop", "hadoop-aws", jars.HADOOP_VERSION)
    jars.copy_jars([hadoop_aws], folder, [SDK_GROUP, "org.slf4j"])
    modules = [jars.Artifact(SDK_GROUP, name, SDK_VERSION) for name in ("s3", "apache-client", "s3-transfer-manager")]
    jars.copy_jars(modules, folder, ["io.netty", "org.slf4j", "org.apache.httpcomponents", "commons-codec"])


@pytest.fixture
def bucket(sandbox):
    """The sandbox's site files name it, and send Spark's event logs there."""
    core_site, spark_file = sandbox.home / "conf/core-site.xml", sandbox.home / "conf" / SPARK_FILE
    saved = {path: path.read_bytes() for path in (core_site, spark_file)}
    class_path = f"{cache.folder(f's3a-{jars.HADOOP_VERSION}', fetch_s3a)}/*"
    with buckets.only_on_loopback(), buckets.serving() as server, pytest.MonkeyPatch.context() as patch:
        # Spark puts these variables over the site files.
        patch.setenv("AWS_ENDPOINT_URL", server.url)
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        bucket = server.new_bucket()
        bucket.put("in/orders.csv", ORDER_LINES)
        bucket.put("logs/")
        properties = read_site(core_site.parent).properties
        core = {key: entry.raw for key, entry in properties.items() if entry.source == core_site.name}
        spark = {
            "spark.eventLog.dir": f"{bucket.uri}/logs",
            "spark.history.fs.logDirectory": f"{bucket.uri}/logs",
            "spark.driver.extraClassPath": class_path,
            "spark.executor.extraClassPath": class_path,
            "spark.executorEnv.AWS_EC2_METADATA_DISABLED": "true",
            "spark.yarn.appMasterEnv.AWS_EC2_METADATA_DISABLED": "true",
        }
        try:
            core_site.write_bytes(site_xml(core | bucket.site))
            spark_file.write_text(spark_file.read_text() + "".join(f"{key} {spark[key]}\n" for key in spark))
            yield bucket
        finally:
            for path, text in saved.items():
                path.write_bytes(text)


def job_name(bucket):
    """Another for each test, as the ResourceManager remembers earlier ones."""
    return f"orders{bucket.server.url.rpartition(':')[2]}x"


def options(bucket):
    return f"--name {job_name(bucket)} --num-executors 1 --executor-memory 3g"


def run_job(sandbox, user, bucket, number):
    """As its scheduler does."""
    shutil.copy(JOBS / "orders.py", user.folder)
    submit = f"spark-submit {options(bucket)} orders.py {bucket.uri}/in {bucket.uri}/out/{number}"
    script = f". {sandbox.home}/env.sh && {user.bin}/troika run -- {submit}"
    done = subprocess.run(["bash", "-c", script], cwd=user.folder, capture_output=True, text=True)
    assert (done.returncode, "troika:" in done.stderr) == (0, False), done.stderr[-3000:]


def check_what_is_left(user, bucket):
    """Beside the job's own data and logs, only the published settings. And no key anywhere."""
    assert [key for key in bucket.names() if not key.startswith(("in/", "out/", "logs/"))] == ["troika/job.json"]
    assert bucket.uploads() == []
    user.run("report", "-o", "report.html")
    shown = "".join(text for command in ("status", "audit", "check") for text in user.run(command)).encode()
    kept = [path.read_bytes() for path in user.folder.rglob("*") if path.is_file()]
    for text in (shown, bucket.get("troika/job.json"), *kept):
        assert buckets.KEY.encode() not in text
        assert buckets.SECRET.encode() not in text


def test_trials_read_and_write_the_bucket_and_leave_nothing_in_it(sandbox, user, bucket):
    rules = {
        "command": f"spark-submit {options(bucket)} {{settings}} orders.py {bucket.uri}/in {{output}}",
        "files": ["orders.py"],
        "inputs": [f"{bucket.uri}/in"],
        "env": {"AWS_EC2_METADATA_DISABLED": "true"},
        "match": job_name(bucket),
        "repeatable": True,
        "objective": "cost",
        "max_runs": 6,
    }
    top = {"scratch": f"{bucket.uri}/tmp/troika", "publish": f"{bucket.uri}/troika"}
    (user.folder / "troika.toml").write_text(tomlkit.dumps(top | {"jobs": {"job": rules}}))
    run_job(sandbox, user, bucket, 0)
    (run,) = user.json("history", f"{bucket.uri}/logs")["runs"]
    assert (run["name"], run["status"]) == (job_name(bucket), "succeeded")
    assert user.json("predict", run["id"])["predictions"][0]["seconds"] == pytest.approx(run["seconds"], rel=0.2)
    checks = {check["subject"]: check["state"] for check in user.json("check")["checks"]}
    assert {checks[subject] for subject in ("Spark log folder", "job: inputs", "job: scratch", "job: writes")} == {"ok"}

    written = set()
    bucket.server.fault = lambda kind, path: written.add(path) if kind == "PUT" else None
    tuned = user.json("tune", "job")
    print(tuned)
    with store.opened(user.folder / ".troika") as opened:
        trials = [trial for trial in opened.trials(opened.tunings("job")[0].id) if trial.counts]
    assert {trial.outcome for trial in trials} == {"succeeded"}
    for trial in trials:
        assert f"/{bucket.name}/tmp/troika/{trial.tag}/output/_SUCCESS" in written
    assert not [path for path in written if "launcher.sh" in path or ".sparkStaging" in path]
    assert sandbox.scratch() == []
    user.run("approve", "job")
    check_what_is_left(user, bucket)


def test_scheduled_runs_on_another_host_are_tuned_through_the_bucket(sandbox, user, bucket, tmp_path_factory):
    worker = User(tmp_path_factory.mktemp("worker"))
    rules = {"match": job_name(bucket), "tune": "scheduled", "objective": "cost", "max_slowdown": 2, "max_runs": 6}
    top = {"history": [f"{bucket.uri}/logs"], "publish": f"{bucket.uri}/troika"}
    for host in (user, worker):
        (host.folder / "troika.toml").write_text(tomlkit.dumps(top | {"jobs": {"job": rules}}))
    user.run("daemon", "--once")
    for number in range(8):
        run_job(sandbox, worker, bucket, number)
        print(user.run("daemon", "--once")[1])
        if (state := user.json("status")["jobs"][0]["state"]) != "tuning":
            break
    with store.opened(user.folder / ".troika") as opened:
        owners, *tried = opened.production_runs("job", 10)
    print(state, [(seen.seconds, seen.memory_gb_seconds) for seen in (owners, *tried)])
    assert len(tried) == number > 0
    assert {seen.outcome for seen in (owners, *tried)} == {"succeeded"}
    assert (owners.release, tried[0].release > 0) == (0, True)
    assert state == "approved"
    shutil.copy(user.folder / "cluster.toml", worker.folder)  # It names the site files, which have the keys.
    assert worker.json("settings", "job") == user.json("settings", "job") != {}
    check_what_is_left(user, bucket)
