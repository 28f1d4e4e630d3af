"""Sums up listed runs by job: what each held, what it could save, and what is wrong with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from troika_agent.history.reader import Source
from troika_sim.errors import InputError
from troika_sim.grouping import runs_of
from troika_sim.run import Run
from troika_tuner.analysis import bill, findings, waste
from troika_tuner.analysis.bill import Resources, Row, RunCost
from troika_tuner.analysis.listing import Listing
from troika_tuner.analysis.potential import Candidate, Limits, Potential, ReadRuns, estimate
from troika_tuner.analysis.summaries import ListedRun
from troika_tuner.config.prices import Prices


@dataclass(frozen=True)
class FleetJob:
    job: waste.RecurringJob
    runs: list[ListedRun]
    """The oldest first."""
    costs: list[RunCost]
    potential: Potential
    findings: list[findings.JobFinding]

    def row(self, prices: Prices) -> Row:
        return {
            **vars(self.job),
            **bill.sums(self.costs, prices),
            "could_save": self.potential.share,
            "could_save_reason": self.potential.reason,
            "could_save_settings": self.potential.settings,
            "findings": self.findings,
        }


def jobs_in(listing: Listing, prices: Prices, cluster: Path | None, most_simulated: int | None) -> list[FleetJob]:
    """The most wasteful first. Each that has succeeded is simulated, or only the first so many."""
    by_job: dict[waste.JobKey, list[ListedRun]] = {}
    by_query: dict[str, list[ListedRun]] = {}
    for run in sorted(listing.every_run, key=lambda run: run.summary.started_ms):
        by_job.setdefault(run.summary.usage.job, []).append(run)
        if run.summary.query:
            by_query.setdefault(run.summary.query, []).append(run)
    ranked = waste.ranked(run.summary.usage for run in listing.runs)
    simulated = [job.key for job in ranked if job.runs > job.unsuccessful][:most_simulated]
    starts = {key: _latest_steps(by_job[key], by_query) for key in simulated}
    candidates = {steps[0].source.where: _candidate(steps, by_job, prices) for steps in starts.values()}
    estimates = dict(zip(candidates, estimate(list(candidates.values()), listing.cache, cluster), strict=True))
    potentials = {key: estimates[steps[0].source.where] for key, steps in starts.items()}
    jobs = []
    for job in ranked:
        runs = by_job[job.key]
        unsimulated = Potential(None, "None of its runs succeeded." if job.runs == job.unsuccessful else None)
        potential = potentials.get(job.key, unsimulated)
        present = [_held(run) for run in _on_present_settings(runs)]
        costs = bill.with_potential([_cost(run, listing.days) for run in runs], potential, present, prices)
        of_runs = [findings.RunFindings(run.summary.id, _has_succeeded(run), run.summary.findings) for run in runs]
        jobs.append(FleetJob(job, runs, costs, potential, findings.of_job(of_runs)))
    return jobs


def _has_succeeded(run: ListedRun) -> bool:
    return run.summary.usage.status == "succeeded"


def _held(run: ListedRun) -> Resources:
    usage = run.summary.usage
    return Resources(usage.held_mb_seconds / waste.MB_SECONDS_PER_GB_HOUR, usage.held_vcore_seconds / 3600)


def _cost(run: ListedRun, days: int) -> RunCost:
    usage = run.summary.usage
    return RunCost(
        started=run.summary.started_ms / 1000,
        user=usage.user,
        queue=usage.queue,
        has_succeeded=_has_succeeded(run),
        held=_held(run),
        days=days,
        wasted_gb_hours=usage.wasted_mb_seconds / waste.MB_SECONDS_PER_GB_HOUR,
    )


def _on_present_settings(runs: Sequence[ListedRun]) -> list[ListedRun]:
    """The successful runs that had the same as the latest of them."""
    succeeded = list(filter(_has_succeeded, runs))
    return [run for run in succeeded if run.summary.settings == succeeded[-1].summary.settings]


def _latest_steps(runs: Sequence[ListedRun], by_query: Mapping[str, list[ListedRun]]) -> list[ListedRun]:
    """A job's latest sound run. A Hive query's settings reach all of its steps, so it is estimated whole."""
    choices = (by_query.get(run.summary.query, [run]) for run in reversed(_on_present_settings(runs)))
    return min(choices, key=lambda steps: any(step.summary.caveats or not _has_succeeded(step) for step in steps))


def _binding_runs(runs: Sequence[ListedRun]) -> list[ListedRun]:
    """The few of a job's runs that rule out every cut in memory that any of them does."""
    highest: dict[object, tuple[float, ListedRun]] = {}
    for run in runs:
        for name, demand in run.summary.memory_demands.items():
            key = run.summary.containers, _has_succeeded(run), name
            if key not in highest or demand >= highest[key][0]:
                highest[key] = demand, run
    return [run for _, run in highest.values()]


def _candidate(steps: Sequence[ListedRun], by_job: Mapping[waste.JobKey, list[ListedRun]], prices: Prices) -> Candidate:
    binding = [run for step in steps for run in _binding_runs(by_job[step.summary.usage.job])]
    start = [step.source for step in steps]
    by_place = {source.where: source for run in binding for source in (*run.earlier_attempts, run.source)}
    evidence = [source for source in by_place.values() if source not in start]
    stamps = tuple(source.stamp for source in (*start, *evidence))
    return Candidate(
        read=partial(_read, start, evidence),
        stamp=stamps if all(stamps) else (),
        is_local=all(source.is_local for source in (*start, *evidence)),
        limits=Limits(vcore_weight=prices.vcore_weight),
    )


def _read(start: Sequence[Source], evidence: Sequence[Source]) -> ReadRuns:
    *earlier, latest = runs_of(source.read() for source in start)
    if latest.status != "succeeded":
        raise InputError("It is a step of a query, and no run of that query succeeded.")
    return ReadRuns([latest], [*earlier, *(Run((source.read(),)) for source in evidence)])
