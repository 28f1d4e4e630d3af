"""Which of YARN's applications are a job's, and which of those make one run."""

import fnmatch
from collections.abc import Iterable, Sequence
from functools import cached_property

from troika_agent.client.yarn import ApplicationReport
from troika_tuner.config import Job
from troika_tuner.config.job import name_patterns
from troika_tuner.observations.judge import has_failed
from troika_tuner.records import tags
from troika_tuner.records.found_job import recurring_name


class Listing:
    """The ResourceManager's applications, but for trials, indexed so that hundreds of jobs can each find theirs."""

    def __init__(self, reports: Iterable[ApplicationReport]) -> None:
        self._by_job_tag: dict[str, list[ApplicationReport]] = {}
        self._by_name: dict[str, list[ApplicationReport]] = {}
        self._reports = [report for report in reports if not any(map(tags.is_trial, report.tags))]
        for report in self._reports:
            if run_tag := tags.run_tag(report.tags):
                self._by_job_tag.setdefault(run_tag.job_digest, []).append(report)
            else:
                self._by_name.setdefault(report.name, []).append(report)

    def names(self) -> list[str]:
        return list(self._by_name)

    @cached_property
    def by_user_and_name(self) -> dict[tuple[str, str], list[ApplicationReport]]:
        """As rules tell jobs apart, whatever their tags."""
        groups: dict[tuple[str, str], list[ApplicationReport]] = {}
        names = {name: recurring_name(name) for name in {report.name for report in self._reports}}
        for report in self._reports:
            groups.setdefault((report.user, names[report.name]), []).append(report)
        return groups

    def of_job(self, job: Job) -> list[ApplicationReport]:
        """Those with its tag, and those with no job's tag that its `match` selects."""
        if job.found:
            group = self.by_user_and_name.get((job.found.user, job.found.name), ())
            untagged = [report for report in group if tags.run_tag(report.tags) is None]
        else:
            named = [report for name in self._matching_names(job) for report in self._by_name[name]]
            untagged = [report for report in named if job.rules.match_user in (None, report.user)]
        return [*self._by_job_tag.get(tags.job_digest(job.name), ()), *untagged]

    def _matching_names(self, job: Job) -> set[str]:
        if job.rules.match is None:
            return set()
        return {name for pattern in name_patterns(job.rules.match) for name in fnmatch.filter(self._by_name, pattern)}


def submission_order(report: ApplicationReport) -> tuple[int, ...]:
    """By its id, as YARN's ACLs may hide its times. A query's id would only order its session."""
    if report.query:
        return (report.submitted_ms,)
    return tuple(int(number) for number in report.id.split("_")[1:] if number.isdecimal())


def group_into_runs(reports: Iterable[ApplicationReport], usual_count: int) -> list[list[ApplicationReport]]:
    """`usual_count` is how many applications one run starts. Two runs may share a tag, as when it holds a date."""
    runs: list[list[ApplicationReport]] = []
    latest: dict[tuple[str, tags.RunTag | None], list[ApplicationReport]] = {}
    by_evidence: dict[str, list[ApplicationReport]] = {}
    for report in sorted(reports, key=submission_order):
        run_tag = tags.run_tag(report.tags)
        # What one command starts is one run. So are the DAGs of one Hive query, and the queries that share a run id.
        evidence = tags.command_tag(report.tags) or (report.query and (run_tag.text if run_tag else report.query))
        run = latest.get((report.user, run_tag))
        if evidence in by_evidence:
            run = by_evidence[evidence]
        elif run is None or not _continues(run, report, usual_count, is_tagged=run_tag is not None):
            run = latest[report.user, run_tag] = []
            runs.append(run)
        if evidence:
            by_evidence[evidence] = run
        run.append(report)
    return runs


def _continues(run: Sequence[ApplicationReport], report: ApplicationReport, usual_count: int, is_tagged: bool) -> bool:
    starts_again = report.name == run[0].name
    if len(run) >= usual_count:
        # A driver that loops may start more than usual, and only a tag shows that they belong together.
        return is_tagged and usual_count > 1 and not starts_again
    return not (starts_again and any(map(has_failed, run)))
