"""Findings and money in `history`, `recommend` and the report."""

import csv
import tarfile
from pathlib import Path

import pytest
from lxml import html

from tests.engines.sparkjob import SparkJob

REAL = Path(__file__).parents[1] / "real"
ROOMY = {"spark.executor.memory": "16g"}
PRICES = "price_per_gb_hour = 0.5\nprice_per_vcore_hour = 2\ncurrency = 'EUR'\n"


@pytest.fixture
def logs(tmp_path):
    """Writes a night for each job that it is given."""

    def write(*nights):
        (tmp_path / "logs").mkdir()
        for number, night in enumerate(nights, 1):
            SparkJob(**{"number": number} | night).write(tmp_path / "logs")
        return "logs"

    return write


def history(troika, *arguments):
    return troika("history", *arguments, "--gains", 0, "--json").json


def test_a_failed_run_is_diagnosed_by_every_command(troika, tmp_path):
    (log,) = (REAL / "spark-executor-heap-client").glob("*.gz")
    advice = "spark.executor.memory=1024m"
    assert advice in troika("history", log).out
    assert history(troika, log)["runs"][0]["findings"][0]["kind"] == "out of memory"
    answer = troika("recommend", log)
    answer.refused("Only a successful run")
    assert advice in answer.out
    assert '"kind":"out of memory"' in troika("recommend", log, "--json").out
    assert troika("report", log).status == 0
    assert advice in html.parse(tmp_path / "report.html").xpath("string(//table)")


def test_recommend_simulates_a_findings_cost_and_keeps_a_failed_runs(troika, logs):
    folder = logs({"skew": 10, "data_skew": 10}, {"lost_executor": "Exit status: 52", "failure": "aborted"})
    lack, skew = troika("recommend", folder, "--json").json["findings"]
    assert (lack["kind"], lack["run"], lack["simulated"]) == ("out of memory", "application_1_0002", [])
    (simulated,) = skew["simulated"]
    assert simulated["basis"] == "simulated"
    assert simulated["amount"] == pytest.approx(skew["cost"]["amount"], rel=0.3)


def test_many_jobs_get_their_kinds_and_one_job_its_findings_in_full(troika, logs):
    folder = logs({"name": "a", "spilled_mb": 100}, {"name": "a", "spilled_mb": 100}, {"name": "b"})
    out = troika("history", folder, "--gains", 0).out
    assert "spill" in out and "Remedy" not in out and "troika history logs --job a" in out
    assert "spill, in application_1_0002 and 1 more" in troika("history", folder, "--gains", 0, "--job", "a").out
    troika("history", folder, "--job", "c").refused("none of these runs")
    troika("history", folder, "--user", "c").refused("none of these runs")


@pytest.mark.parametrize(
    ("other_night", "advised"),
    [
        ({"heap_peak_mb": 4096}, ["5120m"]),
        ({"heap_peak_mb": 14_000}, []),
        ({"lost_executor": "Exit status: 52", "failure": "aborted"}, []),
    ],
)
def test_a_jobs_unused_heap_leaves_room_for_its_hungriest_run(troika, logs, other_night, advised):
    folder = logs({"settings": ROOMY} | other_night, {"settings": ROOMY, "heap_peak_mb": 2048})
    (job,) = history(troika, folder)["jobs"]
    unused = [finding for finding in job["findings"] if finding["kind"] == "unused heap"]
    assert [finding["settings"]["spark.executor.memory"] for finding in unused] == advised


def test_ten_nights_cost_a_third_of_a_month(troika, logs, tmp_path):
    """Each night four executors of 2 GB and 2 cores, and an ApplicationMaster of 1 GB, run for an hour."""
    night = {"task_seconds": 900}
    folder = logs(*[night] * 6, *[night | {"user": "bi", "settings": {"spark.yarn.queue": "adhoc"}}] * 4)
    assert history(troika, folder)["totals"]["cost"] is None
    assert troika("history", folder, "--gains", 0).out.startswith("10 runs of 2 jobs over 10 days held 90.")
    (tmp_path / "troika.toml").write_text(PRICES)
    answer = history(troika, folder)
    figures = [answer["totals"][key] for key in ("memory_gb_hours", "vcore_hours", "cost", "monthly_cost")]
    assert figures == pytest.approx([90, 90, 225, 675], rel=0.01)
    for key, names in (("users", ["etl", "bi"]), ("queues", ["default", "adhoc"])):
        assert [row["name"] for row in answer[key]] == names
        assert [row["monthly_cost"] for row in answer[key]] == pytest.approx([405, 270], rel=0.01)
    assert "EUR a month" in troika("history", folder, "--gains", 0).out
    assert history(troika, folder, "--user", "bi")["totals"]["monthly_cost"] == pytest.approx(270, rel=0.01)
    assert history(troika, folder, "--price-per-vcore-hour", 0)["totals"]["cost"] == pytest.approx(45, rel=0.01)


def test_a_stray_old_history_does_not_thin_the_monthly_rate_and_a_quarterly_jobs_gaps_count(troika, logs, tmp_path):
    folder = logs({"number": 1}, *({"number": number} for number in range(400, 410)))
    assert history(troika, folder)["totals"]["days"] == 10
    quarters = [SparkJob(number=number).write(tmp_path) for number in (1, 91, 181)]
    assert history(troika, *quarters)["totals"]["days"] == 181


def test_a_queue_is_one_by_its_short_name_and_its_path(troika, logs):
    queues = ("etl", "root.batch.etl", "bi", "root.a.bi", "root.b.bi")
    answer = history(troika, logs(*({"settings": {"spark.yarn.queue": queue}} for queue in queues)))
    assert {row["name"]: row["runs"] for row in answer["queues"]} == {"root.batch.etl": 2} | dict.fromkeys(
        queues[2:], 1
    )


def test_one_days_runs_give_no_monthly_rate(troika, logs):
    totals = history(troika, logs({}), "--price-per-gb-hour", 1)["totals"]
    assert totals["cost"] > 0 and totals["monthly_cost"] is totals["monthly_gb_hours"] is None


def test_bad_prices(troika, logs, tmp_path):
    folder = logs({})
    for price in ("nan", "-1", "inf"):
        troika("history", folder, "--price-per-gb-hour", price).refused("--price-per-gb-hour must be")
    (tmp_path / "troika.toml").write_text("price_per_vcore_hour = '0,04'")
    troika("history", folder, "--config", "troika.toml").refused("price_per_vcore_hour")
    answer = troika("history", folder)
    assert answer.status == 0 and "No prices are taken from troika.toml" in answer.err


def test_a_name_stays_text_in_csv(troika, logs, tmp_path):
    guarded = ["=1+1", "+a", "-a", "@a", " =a", "3pm", "TRUE", "1E5"]
    written = {name: f"'{name}" for name in guarded} | {"a;=b": "a;'=b", "a\r\n=b": "a  =b", 'é, "x"': 'é, "x"'}
    folder = logs(*({"name": name, "user": f"mar{index}"} for index, name in enumerate(written)))
    jobs = history(troika, folder, "--csv", "jobs.csv")["jobs"]
    with (tmp_path / "jobs.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == [written[job["name"]] for job in jobs]
    assert all(row["user"].startswith("'mar") for row in rows)
    assert float(rows[0]["memory_gb_hours"]) == pytest.approx(jobs[0]["memory_gb_hours"], abs=1e-4)
    troika("history", folder, "--csv", "missing/jobs.csv").refused("missing/jobs.csv")


def could_save(troika, folder, *arguments):
    return {job["name"]: job for job in troika("history", folder, *arguments, "--json").json["jobs"]}


def test_every_job_gets_a_saving_that_its_advice_delivers(troika, logs, tmp_path):
    night = {"settings": ROOMY, "heap_peak_mb": 2048, "task_seconds": 900}
    folder = logs(*({"name": name} | night for name in "abcdefgg"))
    answer = troika("history", folder, "--price-per-gb-hour", 1, "--csv", "jobs.csv", "--json").json
    assert all(job["could_save"] > 0.5 for job in answer["jobs"]) and len(answer["jobs"]) == 7
    job = answer["jobs"][0]
    assert job["could_save_cost"] == pytest.approx(job["could_save"] * job["cost"])
    monthly = sum(job["monthly_could_save_cost"] for job in answer["jobs"])
    assert [
        answer["totals"]["monthly_could_save_cost"],
        answer["users"][0]["monthly_could_save_cost"],
    ] == pytest.approx([monthly] * 2)
    with (tmp_path / "jobs.csv").open(encoding="utf-8-sig", newline="") as file:
        assert sum(float(row["monthly_could_save_cost"]) for row in csv.DictReader(file)) == pytest.approx(monthly)

    changes = [f"--set={key}={text}" for key, text in job["could_save_settings"].items()]
    before, after = (
        troika("predict", folder, "--job", job["name"], *more, "--json").json["predictions"][0]
        for more in ([], changes)
    )
    assert 1 - after["memory_gb_seconds"] / before["memory_gb_seconds"] == pytest.approx(job["could_save"], abs=0.02)
    assert after["seconds"] <= 1.25 * before["seconds"]
    advice = troika("recommend", folder, "--job", job["name"], "--objective", "cost", "--json").json
    assert advice["memory_gb_seconds"] <= 1.01 * after["memory_gb_seconds"]
    assert sum(job["could_save"] is not None for job in could_save(troika, folder, "--gains", 2).values()) == 2


@pytest.mark.parametrize(
    ("earlier_night", "least_mb"),
    [({"heap_peak_mb": 10_000, "gc_share": 0.07}, 12_500), ({"gc_share": 0.2}, 16_384), ({"spilled_mb": 9}, 16_384)],
)
def test_a_saving_leaves_the_memory_that_an_earlier_run_needed(troika, logs, earlier_night, least_mb):
    night = {"settings": ROOMY, "heap_peak_mb": 2048}
    settings = could_save(troika, logs(night | earlier_night, night, night))["nightly"]["could_save_settings"]
    assert int(settings.get("spark.executor.memory", "16384m")[:-1]) >= least_mb


def test_what_failed_or_was_cut_already_is_not_counted_as_a_saving(troika, logs):
    night = {"settings": {"spark.executor.memory": "8g"}, "heap_peak_mb": 2048}
    folder = logs(night | {"settings": {"spark.executor.memory": "64g"}}, night | {"failure": "aborted"}, night)
    answer = troika("history", folder, "--json").json
    (job,) = answer["jobs"]
    latest_gb_hours = max(answer["runs"], key=lambda run: run["started_ms"])["memory_gb_seconds"] / 3600
    assert job["could_save_gb_hours"] == pytest.approx(2 * job["could_save"] * latest_gb_hours, rel=0.01)


def test_one_dear_run_does_not_make_the_others_look_wasteful(troika, logs):
    night = {"heap_peak_mb": 600}
    folder = logs(night, night, night | {"settings": {"spark.executor.memory": "64g"}})
    answer = troika("history", folder, "--json").json
    (job,), latest = answer["jobs"], max(answer["runs"], key=lambda run: run["started_ms"])
    best_gb_hours = (1 - job["could_save"]) * latest["memory_gb_seconds"] / 3600
    assert job["memory_gb_hours"] - job["could_save_gb_hours"] == pytest.approx(3 * best_gb_hours, rel=0.01)


def test_a_hive_querys_steps_could_save_what_one_set_of_settings_saves_them_all(troika, shared, tmp_path):
    with tarfile.open(shared / "public/runs.tar.xz") as archive:
        archive.extractall(tmp_path, (one for one in archive if "hive-mr-q50/r10_c5_s1/" in one.name), filter="data")
    jobs = could_save(troika, "hive-mr-q50")
    (share,) = {job["could_save"] for job in jobs.values()}
    advice = troika("recommend", "hive-mr-q50", "--objective", "cost", "--json").json
    assert len(jobs) == 6
    assert len(troika("history", "hive-mr-q50", "--job", min(jobs).split()[0], "--json").json["jobs"]) == 6
    assert not any(finding["settings"] for finding in advice["findings"] if finding["kind"] == "unused heap")
    assert share <= 1.01 - advice["memory_gb_seconds"] / advice["baseline_memory_gb_seconds"]
    name = next(iter(jobs))
    assert could_save(troika, "hive-mr-q50", "--job", name)[name]["could_save"] == share


def test_a_smaller_heap_saves_no_vcores(troika, logs, tmp_path):
    (tmp_path / "troika.toml").write_text(PRICES)
    night = {"settings": ROOMY, "heap_peak_mb": 2048, "task_seconds": 900, "cpu_share": 1}
    job = could_save(troika, logs(night, night))["nightly"]
    assert job["could_save_vcore_hours"] < 0.2 * job["vcore_hours"] < job["could_save"] * job["vcore_hours"]
    assert job["could_save_cost"] == pytest.approx(0.5 * job["could_save_gb_hours"] + 2 * job["could_save_vcore_hours"])


def test_a_second_call_simulates_only_the_jobs_with_a_new_run(troika, logs, tmp_path, monkeypatch):
    night = {"settings": ROOMY, "heap_peak_mb": 2048}
    folder = logs(*({"name": name} | night for name in "abcdefghijklmnopqrstu"))
    first = could_save(troika, folder)
    assert all(job["could_save"] for job in first.values())
    SparkJob(number=30, name="a", **night).write(tmp_path / folder)
    monkeypatch.setattr("troika_tuner.search.surface.polish", lambda _, present: present)
    shares = {name: job["could_save"] for name, job in could_save(troika, folder).items()}
    assert shares == {name: job["could_save"] for name, job in first.items()} | {"a": 0}
