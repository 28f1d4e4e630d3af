"""troika run, as a process around a command that prints its arguments."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from troika_tuner.records.release import Experiment
from troika_tuner.rollout import published

TROIKA = Path(sys.executable).with_name("troika")
OPTIONS = ["--num-executors", "2", "--executor-cores", "2", "--executor-memory", "4g"]
SPARK = ["spark-submit", *OPTIONS, "client.py", "a b", "--queue", "$(x)"]


@pytest.fixture
def run(watched):
    for name in ("spark-submit", "hadoop"):
        (watched.folder / name).write_text('#!/bin/bash\nprintf "%s\\n" "$@"\neval "$THEN"\n')
        (watched.folder / name).chmod(0o755)

    def start(*words, **variables):
        env = {"PATH": f"{watched.folder}:/usr/bin:/bin", "PYTHONPATH": os.environ.get("PYTHONPATH", "")} | variables
        options = {
            "cwd": watched.folder,
            "env": env,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        return subprocess.Popen([TROIKA, "run", *words], **options)

    def finish(*words, **variables):
        with start(*words, **variables) as process:
            out, err = process.communicate(timeout=60)
        return process.returncode, out.splitlines(), err

    finish.start = start
    return finish


def statuses(site):
    return [path.suffix for path in site.folder.glob("**/exit-statuses/*")]


def test_settings_and_tags_go_after_the_owners_options_and_before_the_script(watched, troika, run):
    status, words, err = run("--", *SPARK, THEN="exit 7")
    flags = troika("settings", "client").out.split()
    assert (status, err, statuses(watched)) == (7, "", [".7"])
    assert (words[:-6], words[-4:]) == (OPTIONS + flags, SPARK[-4:])
    assert words[-5].startswith("spark.yarn.tags=troika-run-")


def test_a_mapreduce_job_is_named_and_keeps_its_arguments_last(troika, run):
    command = ["hadoop", "jar", "sort.jar", "-D", "mapreduce.map.memory.mb=4096", "/out"]
    assert run("--", *command)[1] == command[1:]
    words = run("--job", "sort", "--", *command)[1]
    assert (words[:4], words[-1]) == (command[1:5], "/out")
    assert words[4] == troika("settings", "sort").out.split()[0]


@pytest.mark.parametrize("retry", [(("--attempt", "2"), {}), ((), {"AIRFLOW_CTX_TRY_NUMBER": "2"})])
def test_a_retry_gets_only_its_tags_while_the_settings_are_on_probation(run, retry):
    options, variables = retry
    assert len(run(*options, "--", *SPARK, **variables)[1]) == len(SPARK) - 1 + 2


def test_an_owners_new_value_is_left_to_win(run):
    changed = [word.replace("2", "3") for word in SPARK]
    _, words, err = run("--", *changed)
    assert (words[:6], len(words), "its owner has changed" in err) == (changed[1:7], len(SPARK) - 1 + 2, True)


@pytest.mark.parametrize(("memory", "has_settings"), [("4g", True), ("9g", False)])
def test_an_owners_new_value_in_a_properties_file_wins_too(watched, run, memory, has_settings):
    path = watched.state / "published/client.json"
    content = published.read_file(path)
    content.releases[-1].changes["spark.driver.memory"] = 512
    content.releases[-1].owner_values["spark.driver.memory"] = [4096]
    path.write_bytes(msgspec.json.encode(content))
    (watched.folder / "job.conf").write_text(f"spark.driver.memory {memory} \n")
    words = run("--", SPARK[0], "--properties-file", "job.conf", *SPARK[1:])[1]
    assert ("spark.driver.memory=512m" in words) == has_settings


def test_a_local_try_of_the_job_is_left_alone(run):
    command = [SPARK[0], "--master", "local[*]", *SPARK[1:]]
    assert run("--", *command) == (0, command[1:], "")


def hang(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("damage", "options", "why"),
    [
        (lambda site: (site.folder / "troika.toml").unlink(), [], "no troika.toml"),
        (lambda site: (site.folder / "troika.toml").write_text("[jobs"), [], "not valid TOML"),
        (lambda site: (site.state / "published/client.json").write_bytes(b"\xff{"), [], "damaged"),
        (lambda site: hang(site.state / "published/client.json"), [], "took over"),
        (lambda site: site.configure({"sort": "[jobs.twin]\nmatch = 'cli*'"}), [], "both match"),
        (lambda site: None, ["--job", "cleint"], "Did you mean client?"),
        (lambda site: None, ["--attempt", ""], "--attempt"),
        (lambda site: None, ["--typo"], "--typo"),
    ],
)
def test_whatever_is_amiss_the_job_starts_unchanged(watched, run, damage, options, why):
    damage(watched)
    status, words, err = run(*options, "--", *SPARK)
    assert (status, words, why in err) == (0, SPARK[1:], True)


def test_a_command_of_no_job_is_left_alone_without_a_word(run):
    assert run("--", "spark-submit", "other.py") == (0, ["other.py"], "")


def test_the_job_has_the_callers_environment(run):
    names = {line.partition("=")[0] for line in run("--", *SPARK, THEN="env")[1]}
    assert "THEN" in names
    assert not names & {"LC_CTYPE", "OPENBLAS_NUM_THREADS"}


@pytest.mark.parametrize(("then", "returncode"), [("", -signal.SIGTERM), ("trap 'exit 9' TERM;", 9)])
def test_a_signal_reaches_the_job_and_its_end_reaches_the_caller(watched, run, then, returncode):
    with run.start("--", *SPARK, THEN=f"{then} echo ready; while true; do sleep 0.05; done") as process:
        assert "ready\n" in iter(process.stdout.readline, "")
        process.terminate()
        assert process.wait(60) == returncode
    assert statuses(watched) == [".9" if then else ".143"]


def test_the_job_does_not_outlive_a_kill_that_cannot_be_passed_on(run):
    with run.start("--", *SPARK, THEN="echo ready; exec sleep 600") as process:
        assert "ready\n" in iter(process.stdout.readline, "")
        process.kill()
        assert process.communicate(timeout=60)[0] == ""  # The pipe closes only once the job has ended.


@pytest.mark.parametrize(("status", "left"), [(0, []), (1, [".1"])])
def test_a_command_that_only_submits_its_job_cannot_vouch_for_it(watched, run, status, left):
    detached = ["--deploy-mode", "cluster", "--conf", "spark.yarn.submit.waitAppCompletion=false"]
    assert run("--", SPARK[0], *detached, *SPARK[1:], THEN=f"exit {status}")[0] == status
    assert statuses(watched) == left


def test_an_experiment_that_failed_goes_to_no_other_command_though_the_daemon_has_not_looked(watched, run):
    watched.configure({"client": "tune = 'scheduled'"})
    path = watched.state / "published/client.json"
    content = published.read_file(path)
    changes = {"experiment": Experiment(role="simulator"), "expires": time.time() + 3600}
    content.releases[-1] = replace(content.releases[-1], **changes)
    path.write_bytes(msgspec.json.encode(content))
    counts = [len(run("--", *SPARK, THEN=f"exit {status}")[1]) for status in (0, 1, 0)]
    assert counts[0] == counts[1] > counts[2] == len(SPARK) - 1 + 2


def test_a_missing_program_has_the_shells_status(run):
    assert run("--", "no-such-program")[0] == 127


def test_a_host_with_only_the_published_settings_gets_them_and_leaves_its_status(watched, troika, run):
    watched.configure(top="publish = 'shared'")
    troika("publish")
    shutil.rmtree(watched.state)
    assert len(run("--", *SPARK)[1]) > len(SPARK) - 1 + 2
    assert statuses(watched) == [".0"]


def test_a_command_that_has_its_settings_already_is_left_alone(run):
    once = run("--", *SPARK)[1]
    assert run("--", "spark-submit", *once) == (0, once, "")


@pytest.mark.parametrize("troika_is", ["installed", "missing", "broken"])
def test_the_shim_starts_the_next_spark_submit_whatever_state_troika_is_in(watched, run, tmp_path_factory, troika_is):
    front = tmp_path_factory.mktemp("front")
    shutil.copy(Path(__file__).parents[2] / "deploy/spark-submit", front)
    if troika_is != "missing":
        (front / "troika").symlink_to(TROIKA if troika_is == "installed" else shutil.which("false"))
    second = shutil.copytree(front, front / "second", symlinks=True)
    env = os.environ | {
        "PATH": f"{front}:{second}:{watched.folder}:/usr/bin:/bin",
        "TROIKA_CONFIG": str(watched.config.path),
    }
    words = subprocess.check_output([front / SPARK[0], *SPARK[1:]], cwd=front, env=env, text=True).splitlines()
    expected = run("--", *SPARK)[1] if troika_is == "installed" else SPARK[1:]
    assert [word for word in words if "tags" not in word] == [word for word in expected if "tags" not in word]
