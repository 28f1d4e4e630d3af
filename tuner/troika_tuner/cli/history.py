"""troika history."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from troika_agent.secrets import masked
from troika_agent.terminal import Json, say, show, show_json, show_table
from troika_sim.errors import InputError, TroikaError
from troika_sim.run import Application
from troika_tuner.cli.options import ClusterFile

_LISTED_RUNS = 100


def _read(argument: str, cluster: Path | None) -> Iterator[tuple[str, Application | TroikaError]]:
    from troika_agent.history.local import APPLICATION_ID, histories, read_or_name

    try:
        if "://" in argument:
            from troika_tuner.lookup import applications_on

            yield from ((masked(argument), application) for application in applications_on(argument))
        elif APPLICATION_ID.fullmatch(argument) and not Path(argument).exists():
            from troika_tuner.lookup import application_by_id

            yield argument, application_by_id(argument, cluster)
        else:
            paths = list(histories(Path(argument)))
            if not paths:
                raise InputError(f"{argument}: holds no .jhist file or Spark event log.")
            for path in paths:
                try:
                    yield str(path), read_or_name(path)
                except InputError as error:
                    yield str(path), error
    except TroikaError as error:
        yield masked(argument), error


def history(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="History files, folders, application ids, or a JobHistory server's URL."
        ),
    ],
    cluster: ClusterFile = None,
    json: Json = False,
) -> None:
    """List runs, group them into recurring jobs, and rank those by wasted memory."""
    from troika_tuner import waste

    runs, usages, errors = {}, {}, {}
    for path, found in (pair for argument in paths for pair in _read(argument, cluster)):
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
