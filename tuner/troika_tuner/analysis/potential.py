"""Estimates how much of a job's cost safe settings could save, or says why none."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from troika_agent.files import read_bytes
from troika_agent.terminal import format_internal_error, say
from troika_sim import engines
from troika_sim import settings as s
from troika_sim.errors import TroikaError
from troika_sim.run import Run
from troika_tuner.analysis.cache import Cache
from troika_tuner.analysis.workers import workers

MOST_SLOWDOWN = 1.25
"""As the default of `max_slowdown`."""
_LEAST_PRINTED = 0.005
"""A smaller share is printed as 0%."""
_JOBS_WORTH_PROCESSES = 20


class Potential(msgspec.Struct, frozen=True):
    share: float | None
    """Of its memory-hours. None if the job cannot be simulated."""
    reason: str | None = None
    """Why there is no saving, or no figure."""
    vcore_share: float = 0.0
    """Negative where the same settings would hold more vcore-hours."""
    slowdown: float = 1.0
    settings: dict[str, str] = {}  # msgspec copies it.


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What the job's owner lets change, how long a run may then take, and what its cost is."""

    allow: Sequence[str] = ()
    pinned: Sequence[str] = ()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    most_slowdown: float = MOST_SLOWDOWN
    deadline_seconds: float | None = None
    vcore_weight: float = 0.0


class ReadRuns(NamedTuple):
    fitted: list[Run]
    """Successful ones. The first has the settings to start from."""
    evidence: list[Run]
    """Any others that limit a cut in memory."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A job to estimate. Its runs are read only if no earlier call has the answer."""

    read: Callable[[], ReadRuns]
    stamp: tuple[object, ...]
    """What changes if its runs do. Empty where that is not known."""
    is_local: bool = True
    limits: Limits = field(default_factory=Limits)


def estimate(candidates: Sequence[Candidate], cache: Cache, cluster_file: Path | None) -> list[Potential]:
    cluster = cluster_file and read_bytes(cluster_file)
    keys = [("potential", candidate.stamp, candidate.limits, cluster) for candidate in candidates]
    found = {index: known for index, key in enumerate(keys) if (known := cache.get(key, Potential))}
    unknown = [index for index in range(len(candidates)) if index not in found]
    is_many = len(unknown) >= _JOBS_WORTH_PROCESSES
    if is_many:
        say(f"Simulating {len(unknown):,} jobs, to see what they could save.")

    def keep(index: int, answer: Potential | str) -> None:
        found[index] = Potential(None, answer) if isinstance(answer, str) else answer
        if candidates[index].stamp and isinstance(answer, Potential):
            cache.put([(keys[index], answer)])

    # The first loads the simulator, which the processes that are then forked need not each compile.
    for index in unknown[:1]:
        keep(index, _try(candidates[index], cluster_file))
    with workers(all(candidate.is_local for candidate in candidates), is_many) as pool:
        answers = pool.map(_try, [candidates[index] for index in unknown[1:]], [cluster_file] * len(unknown))
        for index, answer in zip(unknown[1:], answers, strict=True):
            keep(index, answer)
    return [found[index] for index in range(len(candidates))]


def _try(candidate: Candidate, cluster_file: Path | None) -> Potential | str:
    """Or what went wrong, which may be gone by the next call. One job's trouble costs no other its figure."""
    try:
        return _simulate(candidate, cluster_file)
    except TroikaError as error:
        return str(error)
    except Exception as error:
        say(format_internal_error(error))
        return f"Internal error ({type(error).__name__})."


def _simulate(candidate: Candidate, cluster_file: Path | None) -> Potential:
    fitted, evidence = candidate.read()
    for application in fitted[0].applications:
        if not application.tasks:
            return Potential(None, "Its history lists no tasks. For a JobHistory server's jobs, pass their files.")
        if why := engines.named(application.engine).why_unusable(application):
            return Potential(None, f"{application.id}: {why}.")

    # These load the simulator, which takes longer than all the rest of a cached call.
    from troika_tuner.analysis.constraints import constraints_on
    from troika_tuner.analysis.job_history import with_cluster
    from troika_tuner.search.objective import Objective
    from troika_tuner.search.recommend import Permissions
    from troika_tuner.search.surface import Scores, polish

    history, limits = with_cluster(fitted, cluster_file, None), candidate.limits
    history.failed = evidence
    predictor, permissions = history.predictor(), Permissions(limits.allow, limits.pinned, limits.bounds)
    before = predictor.predict({})
    if before.fails:
        return Potential(None, f"On this cluster its present settings would fail: {before.fails}.")
    most_seconds = limits.deadline_seconds or limits.most_slowdown * before.seconds
    objective = Objective("cost", most_seconds=max(before.high, most_seconds), vcore_weight=limits.vcore_weight)
    job, allowed = predictor.job, permissions.space(predictor)
    # As for an experiment, no more memory or cores at once than the owner asks for.
    most = job.most_asked({})
    space = dataclasses.replace(
        allowed, permits=lambda changes: job.asks_no_more(changes, most) and allowed.permits(changes)
    )
    # The full search makes these single moves too, so it finds no less. They take a seventh of its simulations.
    changes = space.changes(polish(Scores(space, objective.evaluator(predictor)), space.present))
    after = predictor.predict(changes)
    if 1 - objective.cost(after) / objective.cost(before) <= _LEAST_PRINTED:
        saved = "money" if limits.vcore_weight else "memory"
        reasons = constraints_on(predictor, permissions).sentences()
        return Potential(
            0.0, " ".join([f"The simulator finds no single change that is allowed and saves {saved}.", *reasons])
        )
    return Potential(
        share=round(1 - after.memory_gb_seconds / before.memory_gb_seconds, 3),
        vcore_share=round(1 - after.vcore_seconds / before.vcore_seconds, 3),
        slowdown=round(after.seconds / before.seconds, 3),
        settings=s.spelt(changes),
    )
