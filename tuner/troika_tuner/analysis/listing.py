"""Lists the runs that a command's paths hold, and keeps those of one job or user."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from troika_agent.secrets import mask_secrets
from troika_sim.errors import InputError, TroikaError, suggestion
from troika_tuner.analysis.bill import days_covered
from troika_tuner.analysis.cache import Cache
from troika_tuner.analysis.lookup import Lookup
from troika_tuner.analysis.outcomes import as_printed
from troika_tuner.analysis.summaries import ListedRun, cut_off_copies, distinct_runs, summarise


@dataclass(frozen=True)
class Listing:
    runs: list[ListedRun]
    every_run: list[ListedRun]
    """With those of the jobs and users that were not chosen."""
    errors: dict[str, TroikaError]
    """By its path, each history that is left out."""
    days: int
    """That all the histories cover, whichever of them are kept."""
    cache: Cache

    def of_user(self, user: str | None) -> "Listing":
        if user is None or not self.runs:
            return self
        users = {run.summary.usage.user for run in self.runs}
        if user not in users:
            raise InputError(f"--user {user}: none of these runs is that user's.{suggestion(user, users)}")
        return replace(self, runs=[run for run in self.runs if run.summary.usage.user == user])

    def of_job(self, job: str | None) -> "Listing":
        if job is None or not self.runs:
            return self
        runs = [run for run in self.runs if as_printed(run.summary.usage.job_name) == as_printed(job)]
        # The jobs of a Hive query on MapReduce have its name, and then their stage's.
        steps = (run for run in self.runs if run.summary.query)
        runs = runs or [
            run for run in steps if as_printed(run.summary.usage.job_name).startswith(f"{as_printed(job)} (")
        ]
        if not runs:
            names = {as_printed(run.summary.usage.job_name) for run in self.runs}
            raise InputError(f"--job {job}: none of these runs is of that job.{suggestion(job, names)}")
        return replace(self, runs=runs)


def list_runs(paths: Sequence[str], cluster: Path | None) -> Listing:
    lookup, sources, errors = Lookup(cluster), [], {}
    for argument in paths:
        try:
            sources += lookup.sources(argument)
        except TroikaError as error:
            errors[mask_secrets(argument)] = error
    cache, histories = Cache(len(sources)), []
    for source, result in zip(sources, summarise(sources, cache), strict=True):
        if isinstance(result, TroikaError):
            errors[source.where] = result
        else:
            histories.append(ListedRun(source, result))
    runs = distinct_runs(histories)
    days = days_covered(run.summary.started_ms / 1000 for run in runs)
    return Listing(runs, runs, errors | cut_off_copies(histories, runs), days, cache)
