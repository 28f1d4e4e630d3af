"""What can be said of a production run that is still going."""

from collections.abc import Sequence
from dataclasses import dataclass

from troika_agent.client.yarn import ApplicationReport
from troika_tuner.records.release import Release


@dataclass(frozen=True)
class Running:
    """A run that is still going."""

    application_id: str
    user: str
    release: int
    seconds: float
    """So far, without the time that it has waited for its ApplicationMasters."""
    memory_gb_seconds: float
    may_be_waiting: bool
    """It holds its ApplicationMaster and no other container."""
    vcore_seconds: float = 0.0
    """Only its history will show them, as YARN may count one for each container."""


def so_far(run: Sequence[ApplicationReport], release: Release | None, now: float) -> Running:
    latest = [report for report in run if not report.ended][-1]
    spans = []
    for report in run:
        started_ms = report.launched_ms or report.submitted_ms
        if started_ms and (report.ended or report.state == "RUNNING"):
            spans.append((started_ms / 1000, report.finished_ms / 1000 if report.ended else now))
    return Running(
        application_id=latest.id,
        user=latest.user,
        release=release.id if release else 0,
        seconds=_covered_seconds(spans),
        memory_gb_seconds=sum(report.memory_mb_seconds for report in run) / 1024,
        may_be_waiting=latest.running_containers == 1,
    )


def _covered_seconds(spans: list[tuple[float, float]]) -> float:
    covered = reached = 0.0
    for start, end in sorted(spans):
        covered += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return covered
