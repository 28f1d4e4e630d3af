"""troika recommend."""

import re
import shlex
from dataclasses import replace
from statistics import fmean

import pytest

from troika_sim import settings as s
from troika_sim.predict.predictor import learn
from troika_tuner.analysis.explain import explain_changes
from troika_tuner.search.objective import Objective


@pytest.fixture
def recommend(troika):
    return lambda run, *more: (
        troika("recommend", run.folder, "--cluster", run.root / "cluster.toml", *more, "--json").json
    )


def plain_runs(recorded, job):
    return [run for run in recorded.values() if run.job == job and run.is_plain]


def test_terasorts_reducers_change_only_when_allowed(recommend, recorded):
    safe, free = recommend(recorded["terasort-00"]), recommend(recorded["terasort-00"], "--allow", s.REDUCES)
    assert s.REDUCES not in safe["settings"]
    assert safe["withheld"]["settings"] == [s.REDUCES]
    assert s.REDUCES in [restriction["setting"] for restriction in safe["restrictions"]]
    assert free["settings"][s.REDUCES] > 1
    assert free["restrictions"] == []


@pytest.mark.parametrize("job", ["terasort", "wordcount", "sales"])
@pytest.mark.parametrize("goal", ["time", "cost"])
def test_the_recorded_settings_that_the_search_scores_best_really_are_near_the_best(recorded, job, goal):
    first, *others = plain_runs(recorded, job)
    scores = Objective(goal).evaluator(learn([first.measured], first.cluster))([run.changes for run in others])
    # Repeats score the same, so they are judged by their mean.
    figure = "seconds" if goal == "time" else "memory_gb_seconds"
    real = [fmean(getattr(one, figure) for one in others if one.settings == run.settings) for run in others]
    assert real[scores.index(min(scores))] < 1.08 * min(real)


@pytest.mark.parametrize(("job", "goal"), [("terasort", "time"), ("terasort", "cost"), ("sales", "time")])
def test_advice_from_one_run_gains_by_the_evidence_of_all_the_others(recommend, recorded, job, goal):
    """The judge is calibrated on some twenty real runs that the advice never saw, and the baseline is a real one."""
    first, *others = plain_runs(recorded, job)
    advice = recommend(first, "--objective", goal)
    others.sort(key=lambda run: bool(run.settings))
    judged = learn([run.measured for run in others], first.cluster).predict(s.checked(advice["settings"]))
    if goal == "time":
        assert judged.seconds < 0.95 * others[0].seconds
    else:
        assert judged.memory_gb_seconds < 0.85 * others[0].memory_gb_seconds


def test_the_flags_are_the_advice(recommend, own):
    advice = recommend(own["long-records-00"])
    flags = dict(flag.removeprefix("-D").split("=", 1) for flag in shlex.split(advice["flags"]))
    assert flags == {key: str(value) for key, value in advice["settings"].items()} != {}


def test_sparks_flags_win_over_the_jobs_options(recommend, own):
    words = shlex.split(recommend(own["star-00"])["flags"])
    assert {"--executor-cores", "--num-executors"} <= set(words)
    assert not [word for word in words if word.startswith((f"{s.EXECUTOR_CORES}=", f"{s.EXECUTORS}="))]


@pytest.mark.parametrize("label", ["star-00", "long-records-00", "skewed-00", "small-files-00", "grep-00"])
@pytest.mark.parametrize(("goal", "figure"), [("time", "seconds"), ("cost", "memory_gb_seconds")])
def test_the_changes_worths_add_up_to_the_gain(recommend, own, label, goal, figure):
    advice = recommend(own[label], "--objective", goal)
    gain = advice[f"baseline_{figure}"] - advice[figure]
    worths = [change["worth"] for change in advice["changes"]]
    assert {change["key"] for change in advice["changes"]} == advice["settings"].keys()
    assert sum(worths) == pytest.approx(gain, abs=0.11)
    assert min(worths) >= 0
    assert all(f"{change['worth']:,.1f}" in change["reason"] for change in advice["changes"] if change["worth"])


def test_a_reason_starts_from_the_present_settings(own):
    """The job has two executors of one core, on a cluster with room for more."""
    first = own["star-00"]
    roomy = replace(first.cluster, nodes=(replace(first.cluster.nodes[0], cores=16, yarn_memory_mb=65536),))
    predictor = learn([first.measured], roomy, ran_on=first.cluster)
    changes = explain_changes(predictor, {s.EXECUTORS: 4, s.EXECUTOR_CORES: 2}, Objective())
    assert {effect for change in changes for effect in re.findall(r"tasks at once: \d+ -> \d+", change.reason)} == {
        "tasks at once: 2 -> 8"
    }


def test_with_nothing_better_it_lists_what_it_searched_and_ranks_nothing(troika, own):
    first = own["skewed-00"]
    pins = [f"--pin={key}" for key in s.CATALOGUE if key.startswith("mapreduce.") and key != s.SORT_FACTOR]
    out = troika("recommend", first.folder, "--cluster", first.root / "cluster.toml", *pins).out
    assert "finds nothing better" in out
    assert f"Searched: {s.SORT_FACTOR}." in out
    assert "move the result" not in out


def test_a_bound_holds(recommend, own):
    first = own["small-files-00"]
    assert recommend(first)["settings"][s.SORT_MB] < 50
    assert recommend(first, "--bound", f"{s.SORT_MB}=50..400")["settings"].get(s.SORT_MB, 100) >= 50


def test_a_switch_takes_no_bound(troika):
    troika("recommend", "x", "--bound", f"{s.COMPRESS}=false..true").refused("pin it")


def test_the_ranking_puts_first_what_decides_the_time(recommend, own):
    """Of 24 small files each gets a map whatever the split size, so how many fit at once decides the time."""
    ranked = [weight["setting"] for weight in recommend(own["small-files-00"])["importance"]]
    assert ranked[0] == "map memory"


def test_a_map_only_job_gets_no_reducers_and_keeps_its_splits(recommend, own):
    changed = recommend(own["map-only-00"], "--allow", s.REDUCES, "--objective", "cost")["settings"]
    assert not changed.keys() & {s.REDUCES, s.SPLIT_MIN, s.SPLIT_MAX}
    assert s.SPLIT_MIN in recommend(own["map-only-00"], "--allow", s.SPLIT_MIN)["settings"]


def test_spark_code_that_is_not_sql_keeps_its_partitions(recommend, own):
    changed = recommend(own["kmeans-00"], "--objective", "cost")["settings"]
    assert not changed.keys() & {s.PARTITION_BYTES, s.SHUFFLE_PARTITIONS, s.EXECUTORS, s.EXECUTOR_CORES}


def test_a_pin_holds_and_a_deadline_is_met(recommend, recorded):
    first = recorded["terasort-00"]
    assert s.SORT_MB in recommend(first)["settings"]
    assert s.SORT_MB not in recommend(first, "--pin", s.SORT_MB)["settings"]
    assert recommend(first, "--deadline", "45s", "--allow", s.REDUCES)["high"] <= 45


def test_a_misspelt_allow_is_named(troika, own):
    troika("recommend", own["skewed-00"].folder, "--allow", "mapreduce.job.reducers").refused(f"mean {s.REDUCES}?")
