"""Adds up what runs held and could have saved: in all, for a month, and in money."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from statistics import fmean, median
from typing import Any, NamedTuple

from troika_tuner.analysis.potential import Potential
from troika_tuner.config.prices import Prices

DAY_SECONDS = 24 * 3600
DAYS_A_MONTH = 30
_LEAST_DAYS = 2
"""Runs of one day show nothing of how often they recur."""
_LONGEST_GAP_SECONDS, _UNUSUAL_GAP = 35 * DAY_SECONDS, 10
"""A time with no run that is longer than both this and so many usual gaps is one that the histories do not cover."""

Row = dict[str, Any]
"""As the JSON has it."""


class Resources(NamedTuple):
    gb_hours: float
    vcore_hours: float


class RunCost(NamedTuple):
    started: float
    user: str
    queue: str
    has_succeeded: bool
    held: Resources
    days: int
    """For so many, its job's runs are known."""
    wasted_gb_hours: float = 0.0
    could_save: Resources | None = None
    """None where its job has no estimate."""


def days_covered(starts: Iterable[float]) -> int:
    """Seven nightly runs cover seven days, though their starts are only about six days apart."""
    known = sorted(start for start in starts if start > 0)
    gaps = [later - earlier for earlier, later in itertools.pairwise(known)]
    # A stray history from last year would make a month look cheap.
    longest = max(_LONGEST_GAP_SECONDS, _UNUSUAL_GAP * median(gaps or [0]))
    return math.floor(sum(gap for gap in gaps if gap <= longest) / DAY_SECONDS + 0.25) + 1 if known else 0


def add(amounts: Iterable[Resources]) -> Resources:
    listed = list(amounts)
    return Resources(sum(amount.gb_hours for amount in listed), sum(amount.vcore_hours for amount in listed))


def a_month(amount: Resources, days: int) -> Resources | None:
    if days < _LEAST_DAYS:
        return None
    return Resources(amount.gb_hours * DAYS_A_MONTH / days, amount.vcore_hours * DAYS_A_MONTH / days)


def with_potential(
    runs: Sequence[RunCost], potential: Potential, present: Sequence[Resources], prices: Prices
) -> list[RunCost]:
    """Each successful run of a job could save a share of what its `present` settings hold on average.

    A share of all that it held would count its failures, and what its owner has cut already. Where those settings are
    dearer than its earlier ones, its runs could save only what they held above the best settings.
    """
    if potential.share is None:
        return list(runs)
    nothing = Resources(0.0, 0.0)
    succeeded = [run.held for run in runs if run.has_succeeded] or present
    now, usual = (Resources(*map(fmean, zip(*held, strict=True))) for held in (present, succeeded))
    best = Resources((1 - potential.share) * now.gb_hours, (1 - potential.vcore_share) * now.vcore_hours)
    held = min(now, usual)
    saving = Resources(held.gb_hours - best.gb_hours, held.vcore_hours - best.vcore_hours)
    if (prices.cost(*saving) or saving.gb_hours) <= 0:
        saving = nothing
    return [run._replace(could_save=saving if run.has_succeeded else nothing) for run in runs]


def _monthly(amounts: Sequence[tuple[Resources, int]]) -> Resources | None:
    rates = [rate for amount, days in amounts if (rate := a_month(amount, days))]
    return add(rates) if rates else None


def priced(prefix: str, amount: Resources | None, prices: Prices) -> Row:
    figures = (*amount, prices.cost(*amount)) if amount else (None, None, None)
    return {prefix + key: figure for key, figure in zip(("gb_hours", "vcore_hours", "cost"), figures, strict=True)}


def sums(runs: Sequence[RunCost], prices: Prices) -> Row:
    held, wasted_gb_hours = add(run.held for run in runs), sum(run.wasted_gb_hours for run in runs)
    savings = [(run.could_save, run.days) for run in runs if run.could_save]
    return {
        "runs": len(runs),
        "memory_gb_hours": held.gb_hours,
        "wasted_gb_hours": wasted_gb_hours,
        "vcore_hours": held.vcore_hours,
        "cost": prices.cost(*held),
        "wasted_memory_cost": prices.cost(wasted_gb_hours) if prices.per_gb_hour else None,
        **priced("monthly_", _monthly([(run.held, run.days) for run in runs]), prices),
        **priced("could_save_", add(saving for saving, _ in savings) if savings else None, prices),
        **priced("monthly_could_save_", _monthly(savings), prices),
    }


def full_queue_names(names: Collection[str]) -> dict[str, str]:
    """Spark logs a queue as it was asked for, such as etl, and MapReduce as YARN has it, such as root.batch.etl."""
    full_names = {}
    for name in names:
        paths = [other for other in names if other.startswith("root.") and other.endswith(f".{name}")]
        full_names[name] = paths[0] if len(paths) == 1 else name
    return full_names


def overview(runs: Sequence[RunCost], prices: Prices) -> dict[str, Any]:
    """The totals, and those of each user and queue with the dearest first."""

    def sums_by(name_of: Callable[[RunCost], str]) -> list[Row]:
        groups: dict[str, list[RunCost]] = {}
        for run in runs:
            groups.setdefault(name_of(run), []).append(run)
        rows = [{"name": name} | sums(group, prices) for name, group in groups.items()]
        return sorted(rows, key=lambda row: (row["cost"] or 0, row["memory_gb_hours"]), reverse=True)

    queues = full_queue_names({run.queue for run in runs})
    days = max((run.days for run in runs), default=0)
    return {
        "totals": sums(runs, prices) | {"days": days, "currency": prices.currency},
        "users": sums_by(lambda run: run.user),
        "queues": sums_by(lambda run: queues[run.queue]),
    }
