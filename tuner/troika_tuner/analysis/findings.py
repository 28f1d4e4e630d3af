"""Gathers the findings of a job's runs, asks the simulator what they cost, and words that cost."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, get_args

from msgspec.structs import asdict, replace

from troika_sim import engines
from troika_sim import settings as s
from troika_sim.engines.findings import Cost, Finding, FindingKind
from troika_sim.run import Application, Run
from troika_sim.values import Kind

if TYPE_CHECKING:
    from troika_sim.predict.predictor import Predictor

_SIGNS_OF_PRESSURE = ("out of memory", "GC")
_SIMULATED_BY_SETTINGS = ("spill", "unused heap", "idle reducers")
"""The simulator has no garbage collector, and does not know what a run that failed needed."""
_LEAST_SIMULATED_SHARE = 0.01
_LATEST_RUNS = 20


class JobFinding(Finding, frozen=True, kw_only=True):
    run: str
    """The application that it is from."""
    runs: int = 1
    """How many of the job's runs have a finding of its kind."""


class RunFindings(NamedTuple):
    id: str
    has_succeeded: bool
    findings: Sequence[Finding]


def of_job(runs: Sequence[RunFindings]) -> list[JobFinding]:
    """For each kind, those of the latest run that has it. `runs` are the oldest first, each judged by itself."""
    found: list[JobFinding] = []
    for kind in get_args(FindingKind):
        having = [run for run in runs if any(finding.kind == kind for finding in run.findings)]
        if not having or (kind == "unused heap" and not _can_all_do_with_less(runs, having)):
            continue
        shown = max(reversed(having), key=_advised_mb) if kind == "unused heap" else having[-1]
        of_kind = [finding for finding in shown.findings if finding.kind == kind]
        found += [JobFinding(**asdict(finding), run=shown.id, runs=len(having)) for finding in of_kind]
    return found


def _can_all_do_with_less(runs: Sequence[RunFindings], having: Sequence[RunFindings]) -> bool:
    has_pressure = any(finding.kind in _SIGNS_OF_PRESSURE for run in runs for finding in run.findings)
    return not has_pressure and len(having) == sum(run.has_succeeded for run in runs)


def _advised_mb(run: RunFindings) -> tuple[int, float]:
    """Ranks highest the run that leaves the job most memory: it cuts fewest containers, and those least."""
    unused = [finding for finding in run.findings if finding.kind == "unused heap"]
    sizes = [size for finding in unused for size in s.checked(finding.settings).values()]
    return -len(unused), sum(sizes) or float("inf")


def _of_application(application: Application, other_runs: Sequence[Application] = ()) -> list[Finding]:
    return engines.named(application.engine).findings(application, other_runs)


def of_runs(runs: Sequence[Run]) -> list[JobFinding]:
    """Of one job's latest runs, with no simulator."""
    latest = sorted(runs, key=lambda run: run.started_ms)[-_LATEST_RUNS:]
    applications = [application for run in latest for application in run.applications]
    return of_job([RunFindings(app.id, app.status == "succeeded", _of_application(app)) for app in applications])


def of_model(predictor: "Predictor", failed: Sequence[Run]) -> list[JobFinding]:
    """Those of the run that has the present settings, after what went wrong in the runs that failed."""
    found = [finding for finding in of_runs(failed) if finding.kind in ("out of memory", "retries")]
    steps = predictor.job.steps
    for step in steps:
        others = [application for application in step.evidence if application is not step.application]
        for finding in _of_application(step.application, others):
            # A change of settings, or of skew, would reach every step.
            simulated = _simulate(predictor, finding) if len(steps) == 1 else ()
            found.append(JobFinding(**asdict(_with_simulated(finding, simulated)), run=step.application.id))
    return found


def _with_simulated(finding: Finding, savings: tuple[Cost, ...]) -> Finding:
    """Settings that would only lose are not offered."""
    amounts = [saving.amount for saving in savings]
    if finding.settings and amounts and max(amounts) <= 0 and min(amounts) < 0:
        loss = f"By itself that would gain nothing: the simulator tried {describe_settings(finding.settings)}."
        return replace(finding, settings={}, remedy=f"{finding.remedy} {loss}")
    return replace(finding, simulated=savings)


def _simulate(predictor: "Predictor", finding: Finding) -> tuple[Cost, ...]:
    from troika_sim.predict.bottlenecks import time_shares

    before = predictor.predict({})
    if before.fails:
        return ()
    if finding.kind == "skew":
        replayed_seconds = predictor.simulator.run(predictor.job.settings({})).seconds
        # A simulator that is well short of the run has missed its long tasks.
        if replayed_seconds < predictor.job.steps[0].application.seconds - finding.cost.amount / 2:
            return ()
        saved_seconds = before.seconds * time_shares(predictor.simulator, {}, 1.0)["skew"]
        return (Cost(saved_seconds, "seconds", "simulated"),)
    if finding.kind not in _SIMULATED_BY_SETTINGS or not finding.settings:
        return ()
    after = predictor.predict(s.checked(finding.settings))
    if after.fails:
        return ()
    return (
        Cost(_difference(before.seconds, after.seconds), "seconds", "simulated"),
        Cost(_difference(before.memory_gb_seconds, after.memory_gb_seconds), "GB-seconds", "simulated"),
    )


def _difference(before: float, after: float) -> float:
    return before - after if abs(before - after) > _LEAST_SIMULATED_SHARE * before else 0.0


def _format_amount(cost: Cost) -> str:
    amount = abs(cost.amount)
    return f"{amount:,.{1 if amount < 10 else 0}f} {'s' if cost.unit == 'seconds' else cost.unit}"


def describe_cost(finding: Finding) -> str:
    cost = finding.cost
    amount = _format_amount(cost) + (" of the run" if cost.unit == "seconds" else "")
    text = f"At most {amount}." if cost.basis == "at most" else f"{amount}, {cost.basis} from the history."
    if not finding.simulated:
        return text
    effects = [
        f"{'saves' if saving.amount > 0 else 'adds'} {_format_amount(saving)}"
        for saving in finding.simulated
        if saving.amount
    ]
    change = "the change to try" if finding.settings else "evening out every stage's tasks"
    return f"{text} Simulated, {change} {' and '.join(effects) or 'saves nothing'}."


def describe_settings(settings: Mapping[str, str]) -> str:
    text = " ".join(f"{key}={value}" for key, value in settings.items())
    has_heap = any(s.lookup(key).kind is Kind.HEAP for key in settings)
    return f"{text} (keep any other Java options)" if has_heap else text
