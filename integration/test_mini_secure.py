"""Kerberos, HTTPS with a private CA, and two ResourceManagers and NameNodes, all at once."""

import time

import pytest

from deploy import prepare
from integration.mini import ENDED
from integration.tools import wait_for

pytestmark = pytest.mark.slow
STREAMING = "mapred streaming {settings} -numReduceTasks 0 -mapper '%s' -input /data/lines -output {output}"
BRIEF = {"keytab": "/shared/brief.keytab", "principal": "etl/brief"}
DAEMONS = {"rm": "yarn.server.resourcemanager.ResourceManager", "nn": "hdfs.server.namenode.NameNode"}
ADMINS = {"rm": "yarn rmadmin", "nn": "hadoop org.apache.hadoop.hdfs.tools.DFSHAAdmin"}


@pytest.fixture(scope="module")
def started(docker_engine):
    prepare.spark()
    with docker_engine.cluster("secure") as cluster:
        cluster.shell("kinit -kt /shared/etl.keytab etl; seq 1000 | hdfs dfs -put - /data/lines")
        cluster.shell("troika-agent probe --ca /shared/ca.pem --input /data/lines")
        cluster.active, cluster.idle = "master", "standby"
        yield cluster


@pytest.fixture
def mini(started):
    started.shell("kdestroy")
    return started


def fail_over(mini):
    """The active ResourceManager and NameNode die, the others take over, and the first come back on standby."""
    dead, mini.active, mini.idle = mini.active, mini.idle, mini.active
    mini.root("pkill -KILL -f 'server.(resourcemanager|namenode).[RN]'", dead)
    for kind, admin in ADMINS.items():
        mini.root(f"{admin} -transitionToActive --forceactive {kind}{1 + (dead == 'master')}", mini.active)
    for main in DAEMONS.values():
        script = f"HADOOP_CLASSPATH=/opt/hadoop/web hadoop org.apache.hadoop.{main} >/dev/null 2>&1"
        mini.container(dead).exec_run(["bash", "-c", script], detach=True)


def test_a_certificate_that_is_not_trusted_or_is_for_another_host_is_refused(mini):
    mini.shell("kinit -kt /shared/etl.keytab etl")
    err = mini.shell("troika-agent probe -o other.toml", status=1)
    assert "failed the TLS check" in err
    assert "--ca" in err
    assert "mismatch" in mini.shell("troika history https://172.29.83.10:19890", status=1)


def test_no_ticket_and_a_wrong_principal_are_named(mini):
    mini.write_job(STREAMING % "cat")
    assert "Run kinit, or set keytab" in mini.shell("troika tune job", status=1)
    mini.write_job(STREAMING % "cat", keytab="/shared/etl.keytab", principal="nobody")
    assert "klist -k /shared/etl.keytab" in mini.shell("troika tune job", status=1)
    mini.write_job(STREAMING % "cat", keytab="/shared/etl.keytab", user="other")
    assert "for etl, not other" in mini.shell("troika tune job", status=2)


def test_check_finds_every_server_with_only_a_jobs_keytab(mini):
    mini.write_job(STREAMING % "cat", inputs=["/data/lines"], **BRIEF)
    findings = mini.json("troika check")["checks"]
    assert {finding["state"] for finding in findings} == {"ok"}, findings
    details = " ".join(finding["detail"] for finding in findings)
    assert (details.count("is active"), details.count("on standby")) == (2, 2)
    assert "etl/brief@MINI.TEST, with 3 delegation tokens" in details


@pytest.mark.parametrize("submit", ["rest", "edge"])
def test_a_mapreduce_job_runs_from_a_keytab(mini, submit):
    mini.write_job(STREAMING % "cat", submit=submit, validate="hdfs dfs -test -e {output}/_SUCCESS", **BRIEF)
    trial = mini.first_trial()
    assert (trial["outcome"], trial["output_records"]) == ("succeeded", [1000]), trial["detail"]
    assert {app["user"] for app in mini.applications()} == {"etl"}
    assert mini.attempt("klist")[0] == 1


def test_a_spark_job_runs_on_a_ticket_that_is_renewed(mini):
    command = "spark-submit --deploy-mode cluster {settings} sales.py make {output}"
    mini.write_job(command, files=["/opt/jobs/sales.py"])
    mini.shell("kinit -kt /shared/etl.keytab -l 25s -r 1h etl")
    began = time.monotonic()
    trial = mini.first_trial()
    assert (trial["outcome"], trial["output_records"]) == ("succeeded", [2_000_000]), trial["detail"]
    assert time.monotonic() - began > 35, "the first ticket and its cookie must have run out"


@pytest.mark.parametrize("login", ["keytab", "ticket"])
def test_a_kill_is_confirmed_after_a_failover_and_an_expired_ticket(mini, login):
    known = len(mini.applications(mini.active))
    mini.write_job(STREAMING % "sleep 500", **(BRIEF if login == "keytab" else {}))
    if login == "ticket":
        mini.shell("kinit -kt /shared/etl.keytab etl")
    mini.start("troika tune job")
    job = wait_for(lambda: mini.running_job(mini.active))
    if login == "ticket":
        mini.shell("kinit -kt /shared/brief.keytab etl/brief")
    fail_over(mini)
    time.sleep(45)  # A ticket of etl/brief lasts 30 s, and a cookie 10.
    assert wait_for(lambda: mini.running_job(mini.active))["id"] == job["id"]

    status, err = mini.finish("INT")
    if login == "ticket":
        assert (status, "Run kinit" in err, "Nothing is running" in err) == (1, True, False), err
        assert mini.running_job(mini.active)["id"] == job["id"]
        mini.shell("kinit -kt /shared/etl.keytab etl")
        mini.write_job(STREAMING % "cat", keep_store=True, setup="false")
        assert "setup ended with status 1" in mini.shell("troika tune job", status=1)
    else:
        assert (status, "Nothing is running" in err) == (1, True), err
    launcher, child = mini.applications(mini.active)[known:]
    assert (launcher["id"], child["id"]) == (mini.trials()[0]["application_id"], job["id"])
    assert (launcher["state"] in ENDED, child["state"], mini.trials()[0]["outcome"]) == (True, "KILLED", "cancelled")


def test_a_trial_that_spans_a_failover_ends_and_is_not_used(mini):
    known = len(mini.applications(mini.active))
    mini.write_job(STREAMING % "sleep 40", **BRIEF)
    trial = mini.first_trial(meanwhile=lambda: wait_for(lambda: mini.running_job(mini.active)) and fail_over(mini))
    assert (trial["outcome"], trial["detail"]) == ("disturbed", "the ResourceManager restarted or failed over")
    own = [app for app in mini.applications(mini.active)[known:] if trial["tag"] in app["applicationTags"]]
    assert [app["finalStatus"] for app in own] == ["SUCCEEDED"] * 2
