"""troika recommend."""

from enum import StrEnum
from typing import Annotated

import typer

from troika_agent.terminal import Json, say, show, show_json
from troika_sim.errors import InputError
from troika_sim.settings import lookup
from troika_sim.values import duration_seconds
from troika_tuner.cli.options import Beside, ClusterFile, HeadStart, RanOn, Runs, Workflow


class Goal(StrEnum):
    time = "time"
    cost = "cost"


def recommend(
    runs: Runs,
    objective: Annotated[Goal, typer.Option(help="Seconds, or memory held over time.")] = Goal.time,
    deadline: Annotated[str | None, typer.Option(metavar="30m", help="Find the cheapest within this time.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Let a setting change that could change the job's output.")
    ] = None,
    pin: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Keep a setting as it is.")] = None,
    beside: Beside = None,
    head_start: HeadStart = 0.0,
    cluster: ClusterFile = None,
    ran_on: RanOn = None,
    workflow: Workflow = None,
    json: Json = False,
) -> None:
    """Find the best settings by simulation alone. Nothing runs on the cluster."""
    allowed, pinned = ({lookup(key).name for key in keys or ()} for keys in (allow, pin))
    deadline_seconds = None if deadline is None else duration_seconds(deadline, "--deadline")

    from troika_tuner.cli import changes as printed
    from troika_tuner.search.dimensions import allowed_space
    from troika_tuner.search.objective import Objective
    from troika_tuner.search.recommend import best_changes, withheld
    from troika_tuner.study import study

    found = study(runs, cluster, ran_on, workflow, beside or [])
    for note in found.notes:
        say(note)
    predictor, goal = found.predictor(head_start), Objective(objective.value, deadline_seconds)
    for key in sorted(allowed & set(predictor.job.steps[predictor.job.main].application.fixed)):
        say(f"The job's code or a final property sets {key}, so it stays as it is.")
    baseline = predictor.predict({})
    if baseline.fails:
        raise InputError(f"On this cluster the job's present settings would fail: {baseline.fails}.")
    changes = best_changes(predictor, allowed_space(predictor, allowed, pinned), goal)
    best, more = predictor.predict(changes), withheld(predictor, goal, changes, allowed, pinned)
    description = printed.described(predictor, changes, goal.is_cost)
    if deadline_seconds and best.high > deadline_seconds:
        say(f"No settings are sure to finish within {deadline}. These are the fastest.")
    if json:
        figures = {key: round(getattr(best, key), 3) for key in ("seconds", "low", "high", "memory_gb_seconds")}
        before = {f"baseline_{key}": round(getattr(baseline, key), 3) for key in ("seconds", "memory_gb_seconds")}
        show_json(description | figures | before | {"withheld": more, "assumed": found.notes})
        return
    printed.show_diff(description)
    if changes:
        show(
            f"\nPredicted: {best.seconds:,.1f} s ({best.low:,.1f} to {best.high:,.1f})"
            f" instead of {baseline.seconds:,.1f} s, and {best.memory_gb_seconds:,.0f} GB-seconds"
            f" instead of {baseline.memory_gb_seconds:,.0f}.\nNo real run has confirmed it."
        )
    else:
        show(f"The simulator finds nothing better than the present settings, at {baseline.seconds:,.1f} s.")
    printed.show_withheld(more)
    printed.show_flags(description)
