"""troika recommend."""

import shlex

import pytest

from troika_sim import settings as s


@pytest.fixture
def recommend(troika):
    return lambda run, *more: (
        troika("recommend", run.folder, "--cluster", run.root / "cluster.toml", *more, "--json").json
    )


def test_terasort_gains_and_its_reducers_change_only_when_allowed(recommend, recorded):
    safe, free = recommend(recorded["terasort-00"]), recommend(recorded["terasort-00"], "--allow", s.REDUCES)
    assert s.REDUCES not in safe["settings"]
    assert safe["withheld"]["settings"] == [s.REDUCES]
    assert free["settings"][s.REDUCES] > 1
    assert free["seconds"] < safe["seconds"] < 0.9 * safe["baseline_seconds"]


def test_the_flags_give_the_time_that_was_promised(recommend, troika, own):
    first = own["long-records-00"]
    found = recommend(first)
    assignments = [f"--set={flag.removeprefix('-D')}" for flag in shlex.split(found["flags"])]
    again = troika("predict", first.folder, "--cluster", first.root / "cluster.toml", *assignments, "--json").json
    assert again["predictions"][0]["seconds"] == found["seconds"] < found["baseline_seconds"]
    assert all(change["reason"] for change in found["changes"])


def test_a_map_only_job_gets_no_reducers_and_keeps_its_splits(recommend, own):
    changed = recommend(own["map-only-00"], "--allow", s.REDUCES, "--objective", "cost")["settings"]
    assert not changed.keys() & {s.REDUCES, s.SPLIT_MIN, s.SPLIT_MAX}
    assert s.SPLIT_MIN in recommend(own["map-only-00"], "--allow", s.SPLIT_MIN)["settings"]


def test_spark_code_that_is_not_sql_keeps_its_partitions(recommend, own):
    changed = recommend(own["kmeans-00"], "--objective", "cost")["settings"]
    assert not changed.keys() & {s.PARTITION_BYTES, s.SHUFFLE_PARTITIONS, s.EXECUTORS, s.EXECUTOR_CORES}


@pytest.mark.parametrize("label", ["terasort-00", "wordcount-00", "sales-00"])
def test_cost_is_cut(recommend, recorded, label):
    found = recommend(recorded[label], "--objective", "cost")
    assert found["memory_gb_seconds"] < 0.85 * found["baseline_memory_gb_seconds"]


def test_a_pin_holds_and_a_deadline_is_met(recommend, recorded):
    first = recorded["terasort-00"]
    assert s.SORT_MB not in recommend(first, "--pin", s.SORT_MB)["settings"]
    assert recommend(first, "--deadline", "45s", "--allow", s.REDUCES)["high"] <= 45


def test_a_misspelt_allow_is_named(troika, own):
    troika("recommend", own["skewed-00"].folder, "--allow", "mapreduce.job.reducers").refused(f"mean {s.REDUCES}?")
