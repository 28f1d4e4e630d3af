"""Reads many histories, and keeps only a summary of each."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from troika_agent.files import StoreDownError
from troika_agent.history.reader import Source
from troika_sim import engines
from troika_sim.engines.findings import Finding
from troika_sim.errors import InputError, TroikaError
from troika_tuner.analysis import waste
from troika_tuner.analysis.cache import Cache
from troika_tuner.analysis.outcomes import cause_of
from troika_tuner.analysis.workers import workers

_FILES_WORTH_PROCESSES = 100
_BATCH = 500
"""The cache is written after so many, so that an interrupted call loses little."""


class RunSummary(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    session: str = ""
    started_ms: int
    tasks: int
    queue_wait_seconds: float
    cause: str | None
    query: str
    containers: int
    """A checksum of the sizes and the number that it asked for."""
    settings: int
    """A checksum of all that it had."""
    memory_demands: dict[str, float]
    attempts: int
    caveats: list[str]
    findings: list[Finding]
    usage: waste.Usage


class ListedRun(NamedTuple):
    source: Source
    """Of its last attempt."""
    summary: RunSummary
    earlier_attempts: tuple[Source, ...] = ()


def _summarise(source: Source) -> RunSummary | TroikaError:
    try:
        application = source.read()
    except StoreDownError:
        raise
    except TroikaError as error:
        return error
    engine, settings = engines.named(application.engine), application.all_settings
    return RunSummary(
        id=application.id,
        session=application.session,
        started_ms=application.started_ms,
        tasks=application.task_count,
        queue_wait_seconds=application.queue_wait_seconds,
        cause=cause_of(application),
        query=application.query,
        containers=zlib.crc32(repr((engine.containers(settings), engine.most_workers(settings))).encode()),
        settings=zlib.crc32(repr(sorted(application.settings.items())).encode()),
        memory_demands={name: float(demand) for name, demand in engine.memory_demands(application).items() if demand},
        attempts=application.am_attempts,
        caveats=engine.caveats(application),
        findings=engine.findings(application, ()),
        usage=waste.usage(application),
    )


def summarise(sources: Sequence[Source], cache: Cache) -> list[RunSummary | TroikaError]:
    """For each source, its summary or why it cannot be read."""
    results: dict[int, RunSummary | TroikaError] = {}
    for index, source in enumerate(sources):
        if source.stamp and (summary := cache.get(source.stamp, RunSummary)):
            results[index] = summary
    unread = [index for index in range(len(sources)) if index not in results]
    with workers(all(sources[index].is_local for index in unread), len(unread) >= _FILES_WORTH_PROCESSES) as executor:
        for first in range(0, len(unread), _BATCH):
            batch = unread[first : first + _BATCH]
            summaries = executor.map(_summarise, [sources[index] for index in batch], chunksize=10)
            results.update(zip(batch, summaries, strict=True))
            keepable = [index for index in batch if sources[index].stamp and isinstance(results[index], RunSummary)]
            cache.put([(sources[index].stamp, results[index]) for index in keepable])
    return [results[index] for index in range(len(sources))]


def distinct_runs(histories: Iterable[ListedRun]) -> list[ListedRun]:
    """One for each application, under its job's final name. Of a history's copies, the fullest counts."""
    by_application: dict[str, dict[int, ListedRun]] = {}
    for history in histories:
        by_start = by_application.setdefault(history.summary.id or history.source.where, {})
        copy = by_start.get(history.summary.started_ms, history)
        by_start[history.summary.started_ms] = max(copy, history, key=_fullness)
    runs = [_join_attempts([by_start[start] for start in sorted(by_start)]) for by_start in by_application.values()]
    usages = waste.fold_counters([run.summary.usage for run in runs])
    return [run._replace(summary=replace(run.summary, usage=usage)) for run, usage in zip(runs, usages, strict=True)]


def cut_off_copies(histories: Iterable[ListedRun], runs: Iterable[ListedRun]) -> dict[str, TroikaError]:
    """Those of the histories that `runs` has a finished copy of, by where they are."""
    finished = {
        (run.summary.id, run.summary.started_ms): run.source.where
        for run in runs
        if run.summary.usage.status != "incomplete"
    }
    return {
        source.where: InputError(f"{source.where}: an incomplete copy of {finished[summary.id, summary.started_ms]}.")
        for source, summary, _ in histories
        if summary.usage.status == "incomplete" and (summary.id, summary.started_ms) in finished
    }


def _fullness(history: ListedRun) -> tuple[bool, int, float]:
    usage = history.summary.usage
    return usage.status != "incomplete", history.summary.tasks, usage.held_mb_seconds


def _join_attempts(attempts: list[ListedRun]) -> ListedRun:
    """YARN starts another attempt only when one has failed, whatever that one's log says."""
    *earlier, last = attempts
    # The last may have come from a server or a zip, with the others in it already.
    if not earlier or last.summary.attempts > 1:
        return last
    demands = [attempt.summary.memory_demands for attempt in attempts]
    summary = replace(
        last.summary,
        attempts=len(attempts),
        findings=_findings_of_attempts(earlier, last),
        memory_demands={name: max(one.get(name, 0.0) for one in demands) for of_one in demands for name in of_one},
        usage=waste.with_failed_attempts(last.summary.usage, [attempt.summary.usage for attempt in earlier]),
    )
    return ListedRun(last.source, summary, tuple(attempt.source for attempt in earlier))


def _findings_of_attempts(earlier: Sequence[ListedRun], last: ListedRun) -> list[Finding]:
    """A lack of memory in an earlier attempt stands, and rules out less."""
    for attempt in reversed(earlier):
        if lacks := [finding for finding in attempt.summary.findings if finding.kind == "out of memory"]:
            if any(finding.kind == "out of memory" for finding in last.summary.findings):
                break
            return lacks + [finding for finding in last.summary.findings if finding.kind != "unused heap"]
    return last.summary.findings
