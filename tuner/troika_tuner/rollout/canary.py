"""Rules on approved settings by the job's production runs. It promotes only on runs that are known to be good."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from troika_tuner.config import Job
from troika_tuner.records.cost import weighted_cost
from troika_tuner.records.observation import Hardware, Observation
from troika_tuner.records.release import Release, RolledBackBy
from troika_tuner.rollout.reference import Reference, Usual
from troika_tuner.rollout.running import Running

GOOD_RUNS = 3
"""That promote a release."""
_WORSE, _FAR_WORSE = 1.1, 1.5
"""Than the settings that were replaced: two runs in a row, or one."""
_HUNG = 5.0
"""A run that is still going does not show its input. Past this, a larger one is no longer the likely cause."""


@dataclass(frozen=True)
class Ruling:
    action: Literal["roll back", "suspend", "promote", "keep"]
    reason: str = ""
    application_id: str = ""
    """Of the run that decided it."""
    by: RolledBackBy = "canary"


class _Excess(NamedTuple):
    times: float
    """How much worse a run is than the job was before."""
    sentence: str


@dataclass(frozen=True)
class Canary:
    job: Job
    release: Release
    reference: Reference
    hardware: Hardware | None
    input_growth: Callable[[], float | None]
    """Today's input over the one that the settings were proven on, where `inputs` tells."""

    def rule(self, runs: Sequence[Observation], running: Sequence[Running], may_promote: bool) -> Ruling:
        """`runs` and `running` are those on this release, the oldest first."""
        if ruling := _failures(runs):
            return ruling
        if self.release.state != "watched":
            return Ruling("keep")
        if ruling := self._slowdown(runs) or self._long_run(running):
            return ruling
        since_failure = itertools.takewhile(lambda seen: not seen.has_failed, reversed(runs))
        if may_promote and sum(map(self._is_good, since_failure)) >= GOOD_RUNS:
            return Ruling("promote", f"after {GOOD_RUNS} production runs with no regression")
        return Ruling("keep")

    def hung_run(self, running: Sequence[Running]) -> str | None:
        """A sentence on one that has gone on for far too long."""
        for run in running:
            excess = self._excess_so_far(run)
            if excess and excess.times > _HUNG:
                return f"{run.application_id} is still running. So far it {excess.sentence}."
        return None

    def _slowdown(self, runs: Sequence[Observation]) -> Ruling | None:
        """A run that failed counts too, for as long as it took."""
        previous = 0.0
        for seen in runs:
            excess = None if seen.disturbance or seen.outcome == "unknown" else self._excess(seen)
            if excess is None or (seen.has_failed and excess.times <= _WORSE):
                continue
            if excess.times > _FAR_WORSE:
                return Ruling("roll back", f"{seen.name} {excess.sentence}.", seen.name)
            if min(excess.times, previous) > _WORSE:
                return Ruling("roll back", f"{seen.name} {excess.sentence}, as the run before it did.", seen.name)
            previous = excess.times
        return None

    def _long_run(self, running: Sequence[Running]) -> Ruling | None:
        rulings = []
        for run in running:
            excess = self._excess_so_far(run)
            if excess and excess.times > _FAR_WORSE:
                is_certain = excess.times > _HUNG or self.input_growth() is not None
                reason = f"{run.application_id} is still running. So far it {excess.sentence}."
                action: Literal["roll back", "suspend"] = "suspend"
                if is_certain and not run.may_be_waiting:
                    action = "roll back"
                rulings.append(Ruling(action, reason, run.application_id))
        return min(rulings, key=lambda ruling: ruling.action != "roll back", default=None)

    def _is_good(self, seen: Observation) -> bool:
        if not seen.is_clean or seen.is_release_assumed or seen.overridden:
            return False
        excess = self._excess(seen)
        return excess is not None and excess.times <= _WORSE

    def _excess(self, seen: Observation) -> _Excess | None:
        """None where there is nothing to compare it with."""
        usual = self.reference.usual(seen.user, seen.program, seen.hardware)
        if usual is None:
            return None
        growth = seen.input_size / usual.input_size if usual.input_size else 1.0
        return self._compare(seen, usual, growth, seen.hardware)

    def _excess_so_far(self, run: Running) -> _Excess | None:
        usual = self.reference.usual(run.user, "", self.hardware)
        if usual is None:
            return None
        excess = self._compare(run, usual, 1.0, self.hardware)
        if excess is None or excess.times <= _FAR_WORSE:
            return excess
        # Sizing the input takes the job's variables and the NameNode, so it is left until it matters.
        return self._compare(run, usual, self.input_growth() or 1.0, self.hardware)

    def _compare(
        self, run: Observation | Running, usual: Usual, growth: float, hardware: Hardware | None
    ) -> _Excess | None:
        allowance = _allowance(usual, growth, hardware)
        seconds, expected_seconds, deadline = run.seconds, usual.seconds * allowance, self.job.deadline_seconds
        vcore_weight = self.reference.tuning.vcore_weight
        if self.reference.is_by_cost and vcore_weight and run.vcore_seconds and usual.vcore_seconds:
            times = weighted_cost(run, vcore_weight) / weighted_cost(usual, vcore_weight) / allowance
            excess = _Excess(times, f"cost {times:.2f} times as much as before the change")
        elif self.reference.is_by_cost and run.memory_gb_seconds and usual.memory_gb_seconds:
            expected = usual.memory_gb_seconds * allowance
            sentence = f"held {run.memory_gb_seconds:,.0f} GB-seconds, against {expected:,.0f} before the change"
            excess = _Excess(run.memory_gb_seconds / expected, sentence)
        elif not self.reference.is_by_cost and expected_seconds:
            sentence = f"took {seconds:,.0f} s, against {expected_seconds:,.0f} s before the change"
            excess = _Excess(seconds / expected_seconds, sentence)
        else:
            excess = None
        if deadline and seconds > max(deadline, expected_seconds):
            late = _Excess(max(seconds / deadline, _WORSE * 1.01), f"took {seconds:,.0f} s, past its deadline")
            return max(late, excess or late)
        return excess


@dataclass(frozen=True)
class ExperimentCanary(Canary):
    """An experiment may be slower than the owner's settings, up to its job's limit. It is never promoted."""

    def rule(self, runs: Sequence[Observation], running: Sequence[Running], may_promote: bool) -> Ruling:
        for seen in runs:
            if seen.has_failed:
                return Ruling("roll back", f"{seen.cause}.", seen.name)
            excess = self._excess(seen) if seen.is_clean and self.release.changes else None
            if excess and excess.times > _WORSE:
                return Ruling("roll back", f"{seen.name} {excess.sentence}.", seen.name)
        return self._long_run(running) or Ruling("keep")

    def _compare(
        self, run: Observation | Running, usual: Usual, growth: float, hardware: Hardware | None
    ) -> _Excess | None:
        expected, deadline = usual.seconds * _allowance(usual, growth, hardware), self.job.deadline_seconds
        limit = max(deadline, expected) if deadline else self.job.rules.max_slowdown * expected
        return _Excess(run.seconds / limit, f"took {run.seconds:,.0f} s, against a limit of {limit:,.0f} s")


def _allowance(usual: Usual, growth: float, hardware: Hardware | None) -> float:
    """For an input that has grown, and for a cluster that has shrunk."""
    return max(1.0, growth) * max(1.0, usual.cores / hardware.cores if hardware and hardware.cores else 1.0)


def _failures(runs: Sequence[Observation]) -> Ruling | None:
    """These count for as long as the settings are in force."""
    previous = None
    for seen in runs:
        if seen.is_memory_failure:
            return Ruling("roll back", f"{seen.cause}.", seen.name)
        if seen.has_failed and previous and previous.has_failed:
            # A run that hung is judged after those that followed it, which have had their alerts.
            latest, order = (previous, "after") if previous.id > seen.id else (seen, "before")
            return Ruling("roll back", f"{latest.cause}, and the run {order} it failed too.", latest.name)
        if seen.outcome != "unknown":
            previous = seen
    return None
