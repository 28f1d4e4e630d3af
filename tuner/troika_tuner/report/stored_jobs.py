"""The report on the jobs in troika.toml, from the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import median, mode

from troika_sim import engines
from troika_sim import settings as s
from troika_sim.engines.findings import counted
from troika_sim.errors import InputError
from troika_tuner import store
from troika_tuner.analysis import bill, findings
from troika_tuner.analysis.bill import DAY_SECONDS, DAYS_A_MONTH, Resources, RunCost
from troika_tuner.analysis.cache import Cache
from troika_tuner.analysis.explain import Change
from troika_tuner.analysis.potential import Candidate, Limits, Potential, ReadRuns, estimate
from troika_tuner.config import Config, Job
from troika_tuner.config.prices import Prices
from troika_tuner.records.observation import Observation
from troika_tuner.records.release import Release
from troika_tuner.records.tuning import Tuning
from troika_tuner.report import production
from troika_tuner.report.run_chart import DRAWN_RUNS
from troika_tuner.report.sections import MOST_DRAWN_JOBS, Report, Section
from troika_tuner.rollout import published
from troika_tuner.rollout.savings import Savings, savings
from troika_tuner.rollout.status import job_status
from troika_tuner.store import Store
from troika_tuner.store.database import KEPT_HISTORIES
from troika_tuner.tuning.problem import kept_runs

_DIAGNOSED_RUNS = 5
_FITTED_EXPERIMENTS = 3
"""So that what a job could save does not contradict its latest experiments."""
_MONTH_SECONDS = (DAYS_A_MONTH - 0.25) * DAY_SECONDS
"""Holds thirty nightly runs and never a thirty-first, though their starts vary."""


def report(config: Config, jobs: Sequence[Job], prices: Prices, say: Callable[[str], None]) -> Report:
    with store.opened(config.state, creating=False) as opened:
        end = max((seen.started for job in config.jobs for seen in opened.production_runs(job, 1)), default=0.0)
        stored = [_StoredJob(opened, job, end) for job in jobs]
        cache = Cache(sum(len(job.latest_runs) for job in stored))
        sections = [job.section(prices, cache) for job in stored]
        with_trials = [(job, section) for job, section in zip(stored, sections, strict=True) if job.savings.trials]
        is_drawn = len(with_trials) <= MOST_DRAWN_JOBS
        for job, section in with_trials if is_drawn else ():
            from troika_tuner.report.tunings import add_trials

            say(f"Drawing {section.name}")
            assert job.shown_tuning
            add_trials(section, opened, config, job.job, job.shown_tuning)
        untuned = [
            (job, section) for job, section in zip(stored, sections, strict=True) if not section.potential.reason
        ]
        candidates = [job.candidate(prices) for job, _ in untuned]
    # The estimates fork processes, which must not inherit an open store.
    potentials = estimate(candidates, cache, config.cluster if config.cluster.exists() else None)
    for (job, section), potential in zip(untuned, potentials, strict=True):
        section.potential = potential
        section.costs = bill.with_potential(
            section.costs, potential, list(map(production.held, job.owners_runs)), prices
        )
    hint = "" if is_drawn else "For the charts of a job's trials, run troika report with its name."
    return Report(sections=sections, prices=prices, is_from_store=True, undrawn_hint=hint)


@dataclass(frozen=True)
class _StoredJob:
    store: Store
    job: Job
    end: float
    """When the latest run of any job started. Costs are of the month up to then."""

    @cached_property
    def latest_runs(self) -> list[Observation]:
        return self.store.production_runs(self.job.name, DRAWN_RUNS)

    @cached_property
    def savings(self) -> Savings:
        return savings(self.store, self.job.name)

    @cached_property
    def shown_tuning(self) -> Tuning | None:
        """The latest whose gain still stands has most to show."""
        lost = {old.tuning for old in self._releases if old.state == "rolled back" and not old.experiment}
        proven = [one for one in self._tunings if one.verdict and one.verdict.changes and one.id not in lost]
        return (proven or self._tunings)[-1] if self._tunings else None

    @cached_property
    def owners_runs(self) -> list[Observation]:
        """The clean ones on the owner's latest settings."""
        changed = {release.id for release in self._releases if release.changes}
        runs = [seen for seen in self.latest_runs if seen.is_clean and seen.settings and seen.release not in changed]
        return [seen for seen in runs if (seen.settings, seen.user) == (runs[-1].settings, runs[-1].user)]

    def candidate(self, prices: Prices) -> Candidate:
        starts, evidence = self.owners_runs[: -KEPT_HISTORIES - 1 : -1], self.latest_runs[-KEPT_HISTORIES:]
        experiments = {release.id for release in self._experiments if release.changes}
        tried = [seen for seen in evidence if seen.is_clean and seen.release in experiments][-_FITTED_EXPERIMENTS:]
        others = [seen for seen in evidence if seen not in tried]
        return Candidate(
            read=partial(_read_runs, self.store.folder, starts, tried, others),
            stamp=(self.store.installation, starts[0], *(seen.id for seen in evidence)),
            limits=Limits(
                allow=sorted(self.job.allow),
                pinned=sorted(self.job.pin),
                bounds=self.job.bounds,
                most_slowdown=self.job.rules.max_slowdown,
                deadline_seconds=self.job.deadline_seconds,
                vcore_weight=prices.vcore_weight,
            ),
        )

    def section(self, prices: Prices, cache: Cache) -> Section:
        status, costs = job_status(self.store, self.job), self._costs()
        heading, changes = self._changes()
        return Section(
            name=self.job.name,
            user=mode([cost.user for cost in costs if cost.user] or [self.job.rules.match_user or ""]),
            queue=self._usual_queue,
            engine=self._engine,
            state=status.state,
            state_detail=self._describe_state(status.state, status.detail),
            summary=self._describe_runs(),
            costs=costs,
            potential=self._potential_without_simulation(),
            problems=status.problems,
            savings=self.savings,
            monthly_saving=self._monthly_saving(),
            changes_heading=heading,
            changes=changes,
            experiments=production.experiments(self._experiments, self.latest_runs, self.savings, prices),
            findings=self._findings(cache),
            run_charts=production.charts(self.latest_runs, self._releases, self.savings, prices),
        )

    @cached_property
    def _releases(self) -> list[Release]:
        return self.store.releases(self.job.name)

    @cached_property
    def _tunings(self) -> list[Tuning]:
        return self.store.tunings(self.job.name)

    @cached_property
    def _in_force(self) -> Release | None:
        return published.in_force(self.job, [old for old in self._releases if not old.experiment])

    @property
    def _experiments(self) -> list[Release]:
        return [old for old in self._releases if old.experiment and old.tuning == self._tunings[-1].id]

    @cached_property
    def _engine(self) -> str:
        return self.store.job_state(self.job.name).engine

    def _queue(self, seen: Observation) -> str:
        """Empty for a run with no history."""
        queues = seen.values_of(engines.named(self._engine).queue_setting) if self._engine else []
        return str(queues[0]) if queues else ""

    @cached_property
    def _usual_queue(self) -> str:
        return mode([queue for queue in map(self._queue, self.latest_runs) if queue] or [""])

    @cached_property
    def _months_runs(self) -> list[Observation]:
        return self.store.production_runs(self.job.name, since=self.end - _MONTH_SECONDS)

    @cached_property
    def _days(self) -> int:
        """Fewer than a month for a job that is new to Troika. Another job's run may be most of a day after its last."""
        starts = [seen.started for seen in (*self._months_runs, *self.latest_runs)]
        return min(DAYS_A_MONTH, bill.days_covered([*starts, max(*starts, self.end - DAY_SECONDS)])) if starts else 0

    def _costs(self) -> list[RunCost]:
        return [
            RunCost(
                started=seen.started,
                user=seen.user,
                queue=self._queue(seen) or self._usual_queue,
                has_succeeded=not seen.has_failed,
                held=production.held(seen),
                days=self._days,
            )
            for seen in self._months_runs
        ]

    def _potential_without_simulation(self) -> Potential:
        """With a reason where real runs have answered the question already, or no simulation can."""
        verdict = self._tunings[-1].verdict if self._tunings else None
        if self._in_force:
            return Potential(None, "It has tuned settings.")
        if verdict and not (verdict.changes or verdict.is_failure or verdict.is_abandoned):
            return Potential(None, "Its last tuning proved no gain.")
        if self.job.is_black_box:
            return Potential(None, "It has declared settings, which the simulator does not know.")
        if not self.owners_runs:
            return Potential(None, "Troika has no history of a successful production run on its owner's settings.")
        return Potential(None)

    def _monthly_saving(self) -> Resources | None:
        """As if all of the month's runs had saved what those on the settings in force did on average."""
        if self._in_force is None:
            return None
        proving = [old for old in self._releases if not old.experiment or old.experiment.role == "confirm winner"]
        alike = {old.id for old in proving if old.changes == self._in_force.changes}
        saved = [self.savings.by_run[seen.id] for seen in self._months_runs if seen.release in alike]
        if not saved:
            return None
        total = bill.add(Resources(run.gb_hours, run.vcore_hours) for run in saved)
        runs_for_each = len(self._months_runs) / len(saved)
        return bill.a_month(Resources(total.gb_hours * runs_for_each, total.vcore_hours * runs_for_each), self._days)

    def _describe_state(self, state: str, detail: str) -> str:
        """The status without its list of settings, and without its own estimate of a saving."""
        verdict = self.shown_tuning and self.shown_tuning.verdict
        if not verdict or not verdict.changes:
            return detail if self._tunings else ""
        return verdict.summary if state in ("awaits approval", "watched", "approved") else f"{verdict.summary} {detail}"

    def _describe_runs(self) -> str:
        if not self.latest_runs:
            return "Troika has seen no production run of it yet."
        succeeded = [seen for seen in self.latest_runs if seen.outcome == "succeeded"]
        summary = f"Of its latest {counted(len(self.latest_runs), 'production run')}, {len(succeeded):,} succeeded"
        if succeeded:
            summary += f", in a median of {median(seen.seconds for seen in succeeded):,.1f} s"
        return f"{summary}."

    def _changes(self) -> tuple[str, list[Change]]:
        tuning = self.shown_tuning
        if tuning is None or tuning.verdict is None or not tuning.verdict.changes:
            return "", []
        owner_values = next((old.owner_values for old in reversed(self._releases) if old.tuning == tuning.id), {})
        before = s.spelt({key: values[0] for key, values in owner_values.items() if values and values[0] is not None})
        unknown = "unset" if tuning.is_scheduled else "as before"
        changes = s.spelt(tuning.verdict.changes)
        return "Tuned settings", [Change(key, before.get(key, unknown), text, "") for key, text in changes.items()]

    def _findings(self, cache: Cache) -> list[findings.JobFinding]:
        # Earlier runs had other settings, whose faults may be gone.
        runs = [seen for seen in self.latest_runs[-_DIAGNOSED_RUNS:] if seen.release == self.latest_runs[-1].release]
        key = "findings", self.store.installation, runs
        found = cache.get(key, list[findings.JobFinding])
        if found is None:
            found = findings.of_runs([run for seen in runs if (run := self.store.run(seen))])
            cache.put([(key, found)])
        return found


def _read_runs(
    state: Path, starts: Sequence[Observation], tried: Sequence[Observation], others: Sequence[Observation]
) -> ReadRuns:
    """From the first of `starts` whose history is kept."""
    with store.opened(state, creating=False) as opened:
        first = next(filter(None, map(opened.run, starts)), None)
        if first is None:
            raise InputError("The store keeps no history of a run on its owner's settings.")
        return ReadRuns([first, *kept_runs(opened, tried, first)], list(filter(None, map(opened.run, others))))
