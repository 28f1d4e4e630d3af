"""troika recommend."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from troika_agent.commands import Json
from troika_agent.terminal import say, show, show_json, show_table
from troika_sim.errors import InputError
from troika_sim.settings import bounded, present_name
from troika_sim.values import duration_seconds
from troika_tuner.cli.options import (
    AtOnce,
    Beside,
    ClusterFile,
    HeadStart,
    JobName,
    OneRun,
    RanOn,
    Runs,
    UserName,
    Workflow,
    check_step_names,
)

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from troika_sim.cluster import Cluster
    from troika_sim.predict.predictor import Predictor
    from troika_sim.run import Run
    from troika_sim.whatif.mix import Mix
    from troika_tuner.analysis.instructions import Instructions
    from troika_tuner.analysis.job_history import JobHistory
    from troika_tuner.search.objective import Objective
    from troika_tuner.search.recommend import Permissions

_MUCH_SLOWER = 1.25
"""As the default of `max_slowdown`."""


def _parse_bound(text: str) -> tuple[str, tuple[float, float]]:
    key, _, ends = text.partition("=")
    if ends.count("..") != 1:
        raise InputError(f"--bound takes KEY=LOW..HIGH, not {text}.")
    return bounded(key.strip(), *ends.split(".."))


def recommend(
    runs: Runs,
    objective: Annotated[
        Literal["time", "cost"], typer.Option(help="What to minimise: seconds, or GB-seconds of memory.")
    ] = "time",
    deadline: Annotated[
        str | None, typer.Option(metavar="30m", help="Find the cheapest settings within this time.")
    ] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Also tune this setting, which can change the job's output.")
    ] = None,
    pin: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Keep a setting as it is.")] = None,
    bound: Annotated[
        list[str] | None, typer.Option(metavar="KEY=LOW..HIGH", help="Change a setting only within this range.")
    ] = None,
    cluster_wide: Annotated[
        bool, typer.Option("--cluster-wide", help="Tune YARN and HDFS instead, for all the jobs together.")
    ] = False,
    job: JobName = None,
    user: UserName = None,
    one_run: OneRun = False,
    at_once: AtOnce = False,
    oozie: Annotated[bool, typer.Option("--oozie", help="Print only the XML to paste into each Oozie action.")] = False,
    beside: Beside = None,
    head_start: HeadStart = 0.0,
    cluster: ClusterFile = None,
    ran_on: RanOn = None,
    workflow: Workflow = None,
    json: Json = False,
) -> None:
    """Find the best settings by simulation alone. Nothing runs on the cluster."""
    allowed = {present_name(key) for key in allow or ()}
    pinned = {key if cluster_wide and key.startswith(("yarn.", "root.")) else present_name(key) for key in pin or ()}
    bounds = dict(map(_parse_bound, bound or ()))
    deadline_seconds = None if deadline is None else duration_seconds(deadline, "--deadline")
    if cluster_wide and (objective != "time" or deadline or beside or workflow or oozie):
        raise InputError(
            "--cluster-wide shortens the time of every job, so it takes no --objective, --deadline, --beside,"
            " --workflow or --oozie."
        )

    from troika_tuner.analysis.selection import NoUsableRunError, Selection, job_mix, one_job
    from troika_tuner.search.objective import Objective
    from troika_tuner.search.recommend import Permissions

    selection = Selection(arguments=runs, cluster=cluster, ran_on=ran_on, job=job, user=user, one_run=one_run)
    permissions = Permissions(allowed, pinned, bounds)
    if cluster_wide:
        _advise_cluster(*job_mix(selection, at_once, say), permissions, json)
        return
    try:
        history = one_job(selection, say, workflow, beside or ())
    except NoUsableRunError as error:
        if not oozie or json:
            _show_findings_alone(error.runs, json)
        raise
    for note in history.notes:
        say(note)
    predictor = history.predictor(head_start)
    check_step_names({*allowed, *pinned, *bounds}, predictor.job.leads)
    for key in sorted(allowed & set(predictor.job.steps[predictor.job.main].application.fixed)):
        say(f"The job's code or a final property sets {key}, so it stays as it is.")
    _advise_job(predictor, Objective(objective, deadline_seconds), permissions, history, oozie, json)


def _show_findings_alone(runs: "Sequence[Run]", json: bool) -> None:
    from troika_tuner.analysis import findings
    from troika_tuner.cli.findings import show_findings

    found = findings.of_runs(runs)
    if not json:
        show_findings(found)
    elif found:
        show_json({"findings": found})


def _advise_job(
    predictor: "Predictor",
    objective: "Objective",
    permissions: "Permissions",
    history: "JobHistory",
    oozie: bool,
    json: bool,
) -> None:
    from troika_tuner.analysis import explain, findings
    from troika_tuner.analysis.constraints import constraints_on
    from troika_tuner.analysis.instructions import instructions_for
    from troika_tuner.cli import changes as printed
    from troika_tuner.cli.findings import show_findings
    from troika_tuner.search import spsa
    from troika_tuner.search.objective import Objective
    from troika_tuner.search.recommend import best_changes, memory_saving, ranking, withheld

    baseline = predictor.predict({})
    if baseline.fails:
        raise InputError(f"On this cluster the job's present settings would fail: {baseline.fails}.")
    space = permissions.space(predictor)
    changes = best_changes(predictor, space, objective)
    best = predictor.predict(changes)
    steps = instructions_for(predictor, changes, form="oozie" if oozie else None)
    by_cost = objective.is_cost
    if objective.deadline_seconds:
        if best.high > objective.deadline_seconds:
            say(f"No settings are sure to finish within {objective.deadline_seconds:g} s. These are the fastest.")
        # Changes that buy time to meet a deadline are worth their seconds.
        by_cost = best.high <= objective.deadline_seconds and best.memory_gb_seconds < baseline.memory_gb_seconds
    if oozie and not json:
        _show_oozie(steps)
        return

    job = predictor.job
    constraints = constraints_on(predictor, permissions)
    saving = None if changes or objective.is_cost else memory_saving(predictor, space, objective)
    advice: dict[str, Any] = {
        "settings": explain.as_json(changes),
        "changes": explain.explain_changes(predictor, changes, Objective("cost" if by_cost else "time")),
        **printed.with_steps(steps),
        **{key: round(getattr(best, key), 3) for key in ("seconds", "low", "high", "memory_gb_seconds")},
        "baseline_seconds": round(baseline.seconds, 3),
        "baseline_memory_gb_seconds": round(baseline.memory_gb_seconds, 3),
        "searched": [dimension.name for dimension in space.dimensions if dimension.simulated],
        "for_real_runs": [space.dimensions[index].name for index in spsa.untried(space, ())],
        "restrictions": constraints.restrictions,
        "fixed": constraints.fixed,
        "memory": constraints.memory,
        "withheld": withheld(predictor, objective, changes, permissions),
        "importance": ranking(predictor, space, objective) if changes or json else [],
        "critical_path": [name for index in job.critical_path if (name := job.steps[index].application.action)],
        "assumed": history.notes,
        "findings": findings.of_model(predictor, history.failed),
        "memory_saving": saving and {"settings": explain.as_json(saving.changes), "share": round(saving.share, 3)},
    }
    if json:
        show_json(advice)
        return
    if changes:
        printed.show_diff(advice)
        show(
            f"\nPredicted: {best.seconds:,.1f} s ({best.low:,.1f} to {best.high:,.1f})"
            f" instead of {baseline.seconds:,.1f} s, and {best.memory_gb_seconds:,.0f} GB-seconds"
            f" instead of {baseline.memory_gb_seconds:,.0f}.\nNo real run has confirmed it."
        )
        if objective.deadline_seconds is None and best.seconds > _MUCH_SLOWER * baseline.seconds:
            show(f"It would take {best.seconds / baseline.seconds:.1f} times as long. To limit that, pass --deadline.")
        printed.show_importance(advice["importance"])
    else:
        show(
            f"The simulator finds nothing better than the present settings, at {baseline.seconds:,.1f} s"
            f" and {baseline.memory_gb_seconds:,.0f} GB-seconds."
        )
        show(f"Searched: {', '.join(advice['searched']) or 'nothing, as no setting may change'}.")
    if saving:
        printed.show_memory_saving(saving)
    if advice["for_real_runs"]:
        show(f"Only real runs can judge these, so a tuning would try them: {', '.join(advice['for_real_runs'])}.")
    if len(steps) > 1:
        show(f"Critical path: {' -> '.join(advice['critical_path'])}")
    for sentence in constraints.sentences():
        show(sentence)
    printed.show_withheld(advice["withheld"])
    show_findings(advice["findings"])
    printed.show_flags(advice)


def _show_oozie(steps: "Mapping[str, Instructions]") -> None:
    for name, step in steps.items():
        if name:
            show(f"<!-- action {name.replace('--', '- -')} -->")
        show(step.flags or "<!-- no change -->")
        for edit in step.edits:
            say(edit)


def _advise_cluster(mix: "Mix", cluster: "Cluster", permissions: "Permissions", json: bool) -> None:
    from troika_sim.cluster import Queue
    from troika_sim.whatif import cluster_settings
    from troika_tuner.analysis.explain import Change
    from troika_tuner.cli import changes as printed
    from troika_tuner.planning import clusterwide
    from troika_tuner.search.surface import minimise

    before = mix.timing(cluster, {})
    if before.fails:
        raise InputError(f"On this cluster as it is, {before.fails}.")
    space = clusterwide.cluster_space(mix, cluster, permissions.allow)
    space = space.without(permissions.pinned).within(permissions.bounds)
    changes = space.changes(minimise(space, clusterwide.evaluator(mix, cluster), second_order=False))
    after = mix.timing(cluster_settings.apply(cluster, changes), changes)
    present = clusterwide.present(mix, cluster)
    listed = [
        Change(
            key=key,
            old="unset" if present[key] == Queue.max_applications else str(present[key]),
            new=str(value),
            reason=f"Applying it takes {cluster_settings.takes(key)}.",
        )
        for key, value in changes.items()
    ]
    if json:
        jobs = [
            {"name": name, "baseline_seconds": seconds, "seconds": after.each[name]}
            for name, seconds in before.each.items()
        ]
        figures = {"seconds": after.seconds, "baseline_seconds": before.seconds}
        show_json({"settings": changes, "changes": listed, "jobs": jobs} | figures)
    elif changes:
        printed.show_diff({"changes": listed})
        show("\nSeconds from each job's submission to its end:")
        rows = ((f"{seconds:,.1f}", f"{after.each[name]:,.1f}", name) for name, seconds in before.each.items())
        show_table((">now", ">changed", "job"), rows)
        show("This is a change to review. Troika edits no site file, and no real run has confirmed it.")
    else:
        show("The simulator finds no setting of YARN or HDFS that is worth changing for these jobs.")
