"""Prints what `troika history` found: totals, the tables of jobs, users, queues and runs, and the next step."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from troika_agent.secrets import mask_secrets
from troika_agent.terminal import show, show_table
from troika_sim.engines.findings import counted
from troika_tuner.analysis.bill import Row
from troika_tuner.analysis.findings import describe_settings
from troika_tuner.analysis.outcomes import describe_ending
from troika_tuner.analysis.summaries import RunSummary
from troika_tuner.cli.findings import show_findings
from troika_tuner.config.prices import Prices

_LISTED_RUNS = 100
_LISTED_GROUPS = 10
_LISTED_REASONS = 5
_QUOTED_PATHS = 3

Columns = dict[str, list[Any]]


def show_fleet(answer: Mapping[str, Any], prices: Prices) -> None:
    jobs = answer["jobs"]
    _show_totals(answer["totals"], len(jobs), prices)
    _show_potential(answer["totals"], jobs, prices)
    for heading, groups in (("user", answer["users"]), ("queue", answer["queues"])):
        if len(groups) > 1:
            _show_groups(heading, groups, prices)
    _show_jobs(jobs, prices)
    if len(jobs) == 1:
        show_findings(jobs[0]["findings"])


def _show_totals(totals: Row, job_count: int, prices: Prices) -> None:
    held, wasted = totals["memory_gb_hours"], totals["wasted_gb_hours"]
    span = f" over {totals['days']:,} days" if totals["days"] > 1 else ""
    cost = "" if totals["cost"] is None else f", which cost {prices.format(totals['cost'])}"
    show(
        f"{counted(totals['runs'], 'run')} of {counted(job_count, 'job')}{span} held {held:,.2f} GB-hours"
        f" and {totals['vcore_hours']:,.2f} vcore-hours{cost}."
    )
    if totals["monthly_gb_hours"] is not None:
        cost = "" if totals["monthly_cost"] is None else f", or {prices.format(totals['monthly_cost'])}"
        show(
            f"At that rate, a month of 30 days takes {totals['monthly_gb_hours']:,.1f} GB-hours"
            f" and {totals['monthly_vcore_hours']:,.1f} vcore-hours{cost}."
        )
    if held:
        cost = f", or {prices.format(totals['wasted_memory_cost'])}" if totals["wasted_memory_cost"] else ""
        show(f"{wasted / held:.0%} of the memory was wasted: {wasted:,.2f} GB-hours{cost}.")


def _show_potential(totals: Row, jobs: Sequence[Row], prices: Prices) -> None:
    if not totals["could_save_gb_hours"]:
        return
    is_monthly = totals["monthly_could_save_gb_hours"] is not None
    prefix = "monthly_could_save_" if is_monthly else "could_save_"
    gb_hours, vcore_hours, cost = (totals[prefix + key] for key in ("gb_hours", "vcore_hours", "cost"))
    cores = f"and {vcore_hours:,.2f} vcore-hours" if vcore_hours >= 0 else f"for {-vcore_hours:,.2f} more vcore-hours"
    money = "" if cost is None else f", or {prices.format(cost)}"
    count = counted(sum(bool(job["could_save_gb_hours"]) for job in jobs), "job")
    show(
        f"By simulation, other settings for {count} could save {gb_hours:,.2f} GB-hours {cores}"
        f"{' a month' if is_monthly else ''}{money}."
    )


def _show_columns(columns: Columns) -> None:
    show()
    show_table(list(columns), zip(*columns.values(), strict=True))


def _usage_columns(rows: Sequence[Row], prices: Prices) -> Columns:
    columns: Columns = {
        ">wasted GB-h": [f"{row['wasted_gb_hours']:.2f}" for row in rows],
        ">held GB-h": [f"{row['memory_gb_hours']:.2f}" for row in rows],
        ">vcore-h": [f"{row['vcore_hours']:.2f}" for row in rows],
    }
    money = prices.currency or "cost"
    headings = {"monthly_cost": f">{money} a month", "cost": f">{money} in all"}
    priced = [key for key in headings if rows[0][key] is not None]
    columns = {headings[key]: [f"{row[key]:,.2f}" for row in rows] for key in priced} | columns
    savings = {
        "monthly_could_save_cost": f">{prices.currency or 'money'} to save a month",
        "could_save_cost": f">{prices.currency or 'money'} to save",
        "could_save_gb_hours": ">GB-h to save",
    }
    if key := next((key for key in savings if any(row[key] is not None for row in rows)), None):
        columns[savings[key]] = ["" if row[key] is None else f"{row[key]:,.2f}" for row in rows]
    return columns


def _show_jobs(jobs: Sequence[Row], prices: Prices) -> None:
    columns = _usage_columns(jobs, prices) | {
        ">could save": ["" if job["could_save"] is None else f"{job['could_save']:.0%}" for job in jobs],
        ">runs": [job["runs"] for job in jobs],
        ">unsuccessful": [job["unsuccessful"] for job in jobs],
        ">median s": [f"{job['median_seconds']:.1f}" for job in jobs],
        "engine": [job["engine"] for job in jobs],
        "user": [job["user"] for job in jobs],
    }
    if len(jobs) > 1 and any(job["findings"] for job in jobs):
        columns["findings"] = [", ".join(dict.fromkeys(one.kind for one in job["findings"])) for job in jobs]
    _show_columns(columns | {"job": [job["name"] or "(no name)" for job in jobs]})
    _show_reasons(jobs)


def _show_reasons(jobs: Sequence[Row]) -> None:
    explained = [job for job in jobs if job["could_save_reason"] and job["runs"] > job["unsuccessful"]]
    unknown = [job for job in explained if job["could_save"] is None]
    for job in unknown[:_LISTED_REASONS]:
        show(f"\n{job['name']} has no estimate. {job['could_save_reason']}")
    if len(jobs) == 1 and jobs[0]["could_save"] == 0:
        show(f"\n{jobs[0]['name']} could save nothing. {jobs[0]['could_save_reason']}")
    elif len(jobs) == 1 and jobs[0]["could_save"]:
        show(f"\nThe saving is that of {describe_settings(jobs[0]['could_save_settings'])}")
        if any(finding.kind == "unused heap" for finding in jobs[0]["findings"]):
            show("A logged peak includes garbage, so for a job with little GC this may go under the finding's size.")
    elif unknown[_LISTED_REASONS:] or any(job["could_save"] == 0 for job in jobs):
        show("\nTo see why a job could save nothing, or has no estimate, pass its name with --job.")


def _show_groups(heading: str, groups: Sequence[Row], prices: Prices) -> None:
    listed = groups[:_LISTED_GROUPS]
    names = {">runs": [row["runs"] for row in listed], heading: [row["name"] or "(not known)" for row in listed]}
    _show_columns(_usage_columns(listed, prices) | names)
    if len(listed) < len(groups):
        show(f"These are the dearest {len(listed)} of {len(groups):,}; --json has all.")


def _format_time(time_ms: int) -> str:
    """A damaged history may give a time that no calendar has."""
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M}" if 0 < time_ms < 2**47 else ""


def show_runs(runs: Sequence[RunSummary]) -> None:
    listed = runs[-_LISTED_RUNS:]
    rows = (
        (run.id, _format_time(run.started_ms), run.usage.status, f"{run.usage.seconds:.1f}", run.tasks, run.usage.name)
        for run in listed
    )
    show()
    show_table(("run", "started (UTC)", "status", ">seconds", ">tasks", "name"), rows)
    if len(listed) < len(runs):
        show(f"These are the latest {len(listed)} of {len(runs):,}; --json has all.")
    for run in listed:
        if run.cause or run.usage.status == "failed":
            show(f"{describe_ending(run.id, run.usage.status, run.cause)}.")
        if run.attempts > 1:
            show(f"{run.id} had {run.attempts} attempts. The earlier ones failed, and count as waste.")


def show_next_steps(jobs: Sequence[Row], paths: Sequence[str], cluster: Path | None) -> None:
    """Each with the first job that it suits as the example."""
    quoted_paths = shlex.join(map(mask_secrets, paths)) if len(paths) <= _QUOTED_PATHS else "PATH..."

    def arguments(example: Row, *more: str) -> str:
        options = ["--job", example["name"], *more]
        if sum(job["name"] == example["name"] for job in jobs) > 1:
            options += ["--user", example["user"]]
        if cluster:
            options += ["--cluster", str(cluster)]
        return f"{quoted_paths} {shlex.join(options)}"

    if len(jobs) > 1 and (example := next((job for job in jobs if job["findings"]), None)):
        show(f"\nFor a job's findings in full, pass its name:\n  troika history {arguments(example)}")
    if example := next((job for job in jobs if job["runs"] > job["unsuccessful"]), None):
        show(f"\nFor a job's advice, pass its name:\n  troika recommend {arguments(example, '--objective', 'cost')}")
