"""troika history."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from troika_agent.terminal import Json, say, show, show_json, show_table
from troika_sim.errors import TroikaError
from troika_tuner.cli.options import ClusterFile

_LISTED_RUNS = 100


def history(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="Files or folders, here or at hdfs://, application ids, or a history server's URL."
        ),
    ],
    cluster: ClusterFile = None,
    json: Json = False,
) -> None:
    """List runs, group them into recurring jobs, and rank those by wasted memory."""
    from troika_tuner import waste
    from troika_tuner.lookup import Lookup

    runs, usages, errors, lookup = {}, {}, {}, Lookup(cluster)
    for path, found in (pair for argument in paths for pair in lookup.read(argument)):
        if isinstance(found, TroikaError):
            errors[path] = found
            continue
        usages[path, found.id] = waste.usage(found)
        runs[path, found.id] = {
            "id": found.id,
            "name": found.name,
            "engine": found.engine,
            "seconds": found.seconds,
            "tasks": found.task_count,
            "status": found.status,
            "user": found.user,
            "started_ms": found.started_ms,
            "queue_wait_seconds": found.queue_wait_seconds,
            "path": path,
        }
    jobs = waste.ranked(usages.values())
    if json:
        skipped = [{"path": path, "reason": str(error).removeprefix(f"{path}: ")} for path, error in errors.items()]
        show_json({"runs": list(runs.values()), "jobs": jobs, "skipped": skipped})
    elif runs:
        latest = sorted(runs.values(), key=lambda run: run["started_ms"])[-_LISTED_RUNS:]  # type: ignore[arg-type,return-value]
        rows = (
            (r["id"], _when(r["started_ms"]), r["status"], f"{r['seconds']:.1f}", r["tasks"], r["name"]) for r in latest
        )
        show_table(("run", "started (UTC)", "status", ">seconds", ">tasks", "name"), rows)
        show(
            f"These are the latest {_LISTED_RUNS} of {len(runs):,}; --json has all.\n"
            if len(runs) > _LISTED_RUNS
            else ""
        )
        show_table(
            (">wasted GB-h", ">held GB-h", ">runs", ">unsuccessful", ">median s", "engine", "job"),
            (
                (
                    f"{j.wasted_gb_hours:.2f}",
                    f"{j.memory_gb_hours:.2f}",
                    j.runs,
                    j.unsuccessful,
                    f"{j.median_seconds:.1f}",
                    j.engine,
                    j.name,
                )
                for j in jobs
            ),
        )
    problems = list(errors.values())
    fatal = problems.pop() if problems and not runs else None
    for problem in problems:
        say(f"Skipped {problem}")
    if fatal:
        raise fatal
    if not runs:
        say("The server lists no job.")


def _when(time_ms: object) -> str:
    known = isinstance(time_ms, int) and 0 < time_ms < 2**47
    return f"{datetime.fromtimestamp(int(str(time_ms)) / 1000, UTC):%Y-%m-%d %H:%M}" if known else ""
