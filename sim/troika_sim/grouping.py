"""Sorts applications into runs, and runs into recurring jobs."""

import re
from collections.abc import Iterable

from troika_sim.run import Application, Run

_LONGEST_GAP_MS = 10 * 60 * 1000
_VARYING = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d+(?:[-_:/T.]\d+)*")


def job_name(application: Application) -> str:
    """Its name without the dates, counters and ids that differ from run to run."""
    return application.action or _VARYING.sub("#", application.name)


def job_pattern(application: Application) -> str:
    """A wildcard pattern that the names of this job's runs match."""
    return "*".join(re.sub(r"[*?[]", r"[\g<0>]", part) for part in _VARYING.split(application.name))


def runs_of(applications: Iterable[Application]) -> list[Run]:
    """Applications that share their tags or workflow and follow closely are one run, until its first step recurs.

    The runs keep the order in which their applications were given.
    """
    given = list({application.id or id(application): application for application in applications}.values())
    runs: list[list[Application]] = []
    latest: dict[tuple[str, str], list[Application]] = {}
    for application in sorted(given, key=lambda application: application.started_ms):
        run = latest.get((application.group, application.user))
        if run is None or not _continues(run, application):
            run = latest[application.group, application.user] = []
            runs.append(run)
        run.append(application)
    order = {id(application): index for index, application in enumerate(given)}
    return [Run(tuple(run)) for run in sorted(runs, key=lambda run: min(order[id(app)] for app in run))]


def _continues(run: list[Application], application: Application) -> bool:
    if application.started_ms - max(app.ended_ms for app in run) > _LONGEST_GAP_MS:
        return False
    if application.group:
        return (application.name, application.action) != (run[0].name, run[0].action)
    return job_name(application) != job_name(run[0])
