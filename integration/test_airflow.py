"""Real Airflow starts a Spark job through the shim, by both of its operators. The DAG file knows nothing of Troika.

`airflow dags test` runs a DAG with its retries in one process, and opens no port.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from integration.tools import JOBS
from troika_agent.sandbox import cache
from troika_sim import settings as s
from troika_tuner import store
from troika_tuner.records import tags

pytestmark = pytest.mark.slow
VERSION = "3.4.1"
PACKAGES = (f"apache-airflow=={VERSION}", "apache-airflow-providers-apache-spark==6.4.0")
DAGS = """
from datetime import timedelta

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

RETRY = {{"retries": 1, "retry_delay": timedelta(0)}}
with DAG("spark_operator", default_args=RETRY):
    SparkSubmitOperator(
        task_id="totals",
        name="nightly_totals",
        num_executors=2,
        executor_memory="3g",
        application="{script}",
        application_args="{arguments}".split(),
    )
with DAG("bash_operator", default_args=RETRY):
    BashOperator(
        task_id="totals",
        bash_command="spark-submit --name nightly_totals --num-executors 2 --executor-memory 3g {script} {arguments}",
    )
"""
OPT_IN = """
[daemon]
alert_command = 'echo "$TROIKA_MESSAGE" >>alerts'

[jobs.totals]
match = "nightly_totals"
tune = "scheduled"
objective = "cost"
max_runs = 6
max_slowdown = 3  # The machine may be busy.
"""


@pytest.fixture(scope="session")
def airflow_python():
    def install(folder):
        cache.run_tool([sys.executable, "-m", "venv", str(folder)], "Airflow's environment could not be made.")
        cache.run_tool([str(folder / "bin/python"), "-m", "pip", "install", *PACKAGES], "pip could not fetch Airflow.")

    return cache.folder(f"airflow-{VERSION}", install) / "bin/python"


class Worker:
    """An Airflow worker with the shim at the front of its PATH."""

    def __init__(self, python, sandbox, user):
        self.python, self.sandbox, self.user = python, sandbox, user
        self.home, self.fault = user.folder / "airflow", user.folder / "fault"
        (self.home / "dags").mkdir(parents=True)
        (self.home / "shim").mkdir()
        shutil.copy(Path(__file__).parents[1] / "deploy/spark-submit", self.home / "shim")
        arguments = f"/data/orders {sandbox.new_path()} {self.fault}"
        (self.home / "dags/totals.py").write_text(DAGS.format(script=JOBS / "nightly.py", arguments=arguments))
        self.airflow("db", "migrate")

    def airflow(self, *arguments):
        env = os.environ | {
            "PATH": f"{self.home}/shim:{self.sandbox.home}/bin:{self.user.bin}:{os.environ['PATH']}",
            "TROIKA_CONFIG": str(self.user.folder / "troika.toml"),
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__METRICS__OTEL_ON": "false",
            "AIRFLOW__METRICS__STATSD_ON": "false",
            "AIRFLOW__TRACES__OTEL_ON": "false",
        }
        command = [self.python, "-m", "airflow", *arguments]
        done = subprocess.run(command, env=env, cwd=self.home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]

    def run_dag(self, dag):
        """Gives the run tag of each application that it started."""
        before = {app["id"] for app in self.sandbox.applications()}
        self.airflow("dags", "test", dag)
        self.sandbox.wait_for(self.sandbox.is_quiet)
        started = sorted((app for app in self.sandbox.applications() if app["id"] not in before), key=lambda a: a["id"])
        return [tags.run_tag(app["applicationTags"].split(",")) for app in started]

    def look(self):
        """Gives the job's state."""
        self.user.run("daemon", "--once")
        return self.user.json("status")["jobs"][0]["state"]

    def has_experiment(self):
        self.look()
        return self.user.json("status")["jobs"][0]["settings"] != {}

    def run_until(self, condition):
        """By each operator in turn. On a busy machine some runs wait for containers, and so do not count."""
        for dag in ("bash_operator", "spark_operator") * 7:
            if condition():
                return
            self.run_dag(dag)
        assert condition(), self.user.run("status")[0]

    def last_runs(self, count):
        """How each ended, and the heap that its history shows."""
        with store.opened(self.user.folder / ".troika") as opened:
            return [(seen.outcome, *seen.values_of(s.EXECUTOR_MB)) for seen in opened.production_runs("totals", count)]

    @property
    def alerts(self):
        return (self.user.folder / "alerts").read_text().splitlines()


def test_a_job_is_tuned_and_survives_failures_with_no_edit_to_its_dag(airflow_python, sandbox, user):
    worker = Worker(airflow_python, sandbox, user)
    assert worker.run_dag("spark_operator") == [None]
    (user.folder / "troika.toml").write_text(OPT_IN)
    assert worker.look() == "tuning"
    worker.run_until(worker.has_experiment)

    worker.fault.touch()
    first, retry = worker.run_dag("spark_operator")
    assert (first.attempt, retry.attempt, retry.run_digest) == (1, 2, first.run_digest)
    assert (first.release > 0, retry.release) == (True, 0)
    worker.look()
    failed, retried = worker.last_runs(2)
    assert (failed[0], retried) == ("failed", ("succeeded", 3072))
    assert len(worker.alerts) == 1

    worker.run_until(lambda: worker.look() != "tuning")
    assert worker.look() == "approved", user.run("audit", "totals")[0]
    proven_mb = int(user.json("settings", "totals")[s.EXECUTOR_MB].removesuffix("m"))
    assert proven_mb < 3072

    worker.fault.touch()
    first, retry = worker.run_dag("bash_operator")
    assert (first.attempt, retry.attempt) == (1, 2)
    assert worker.look() == "approved"
    assert worker.last_runs(2) == [("failed", proven_mb), ("succeeded", 3072)]
    assert len(worker.alerts) == 2
