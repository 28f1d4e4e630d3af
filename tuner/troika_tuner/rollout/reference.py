"""How a job went under the settings that a release replaced: what the canary measures that release against."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from troika_tuner.observations.comparable import RECENT_RUNS, is_comparable
from troika_tuner.records.observation import Hardware, Observation
from troika_tuner.records.release import Release
from troika_tuner.records.trial import confirming_runs
from troika_tuner.records.tuning import Tuning
from troika_tuner.store import Store

_EARLIER_RUNS = 5


@dataclass(frozen=True)
class Usual:
    seconds: float
    memory_gb_seconds: float
    vcore_seconds: float
    """Zero unless each of the runs shows them."""
    input_size: float
    cores: float
    """The cluster's. Zero where they are not known."""


@dataclass(frozen=True)
class Reference:
    store: Store
    release: Release

    @cached_property
    def tuning(self) -> Tuning:
        return self.store.tuning(self.release.tuning)

    @property
    def is_by_cost(self) -> bool:
        """A release is judged by the measure that it was proven on."""
        return bool(self.tuning.verdict and self.tuning.verdict.measure == "cost")

    def usual(self, user: str, program: str, hardware: Hardware | None) -> Usual | None:
        """The same user's runs met the queue that the job really runs in. Failing those, the confirmation serves.

        None where neither was of this program.
        """
        program = program or self.tuning.program
        earlier = [
            seen
            for seen in self._production_runs
            if seen.user == user and seen.program == program and is_comparable(seen, program, hardware)
        ]
        runs = earlier[-_EARLIER_RUNS:] or (self._confirmation if program == self.tuning.program else [])
        if not runs:
            return None
        vcore_seconds = [seen.vcore_seconds for seen in runs]
        return Usual(
            seconds=median(seen.seconds for seen in runs),
            memory_gb_seconds=median(seen.memory_gb_seconds for seen in runs),
            vcore_seconds=median(vcore_seconds) if all(vcore_seconds) else 0.0,
            input_size=median(seen.input_size for seen in runs),
            cores=median(seen.hardware.cores if seen.hardware else 0 for seen in runs),
        )

    @cached_property
    def _production_runs(self) -> list[Observation]:
        releases = self.store.releases(self.release.job)
        replaced = {other.id for other in releases if other.changes == self.tuning.base} if self.tuning.base else {0}
        if self.release.experiment:
            replaced |= {other.id for other in releases if not other.changes}
        before = math.inf if self.release.experiment else self.release.approved
        runs = self.store.production_runs(self.release.job, RECENT_RUNS, before=before)
        return [
            seen
            for seen in runs
            if seen.release in replaced
            and seen.id > self.tuning.after_run
            and seen.is_clean
            and not seen.overridden
            and seen.seconds
            and (seen.memory_gb_seconds or not self.is_by_cost)
        ]

    @cached_property
    def _confirmation(self) -> list[Observation]:
        return confirming_runs(self.store.trials(self.release.tuning), "confirm present")
