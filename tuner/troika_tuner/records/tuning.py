"""A tuning is the runs that answer one question: are there better settings for this job?"""

from typing import Any, Literal

from msgspec import Struct

from troika_tuner.records.observation import Hardware

CONFIRMING_RUNS = 4
"""ABBA."""
LEAST_RUNS = 2 + CONFIRMING_RUNS
"""A baseline, a choice and its confirmation."""
MOST_RUNS = 1000


class Gain(Struct, frozen=True):
    """The present settings' figure over the winner's."""

    ratio: float
    low: float
    high: float
    confidence: float

    @property
    def proven(self) -> bool:
        return self.low > 1


class Verdict(Struct, frozen=True, kw_only=True):
    summary: str
    changes: dict[str, Any] = {}  # msgspec copies it.
    """Empty unless the gain is proven."""
    gain: Gain | None = None
    measure: Literal["time", "cost"] = "time"
    time_ratio: float = 0.0
    cost_ratio: float = 0.0
    """On scheduled runs: the owner's seconds and GB-seconds over the winner's, allowing for each run's input."""
    is_failure: bool = False
    is_abandoned: bool = False


class Tuning(Struct, frozen=True, kw_only=True):
    job: str
    fingerprint: str
    """A digest of all that makes its runs comparable: the command, its files, its queue and its rules."""
    program: str
    """A digest of the command and its files alone."""
    user: str
    folder: str
    """Private, and there only until the tuning has ended."""
    seed: int
    started: float
    base: dict[str, Any] = {}
    """The approved settings that were in force, which every trial's changes go on top of."""
    hardware: Hardware | None = None
    input_bytes: int = 0
    full_scale: float = 1.0
    """The whole input over the sample that the search runs on."""
    vcore_weight: float = 0.0
    """From the prices at its start, so that a new price changes no test under way. Zero for a black box."""
    write_rules: str = ""
    """A digest of `allow_writes`, once the job's earlier runs have been checked for writes elsewhere."""
    needs_cleanup: bool = False
    """It has its verdict, and its folder or its planned trials are still there."""
    is_scheduled: bool = False
    """It has experiments on the job's scheduled runs, and no trials or folder."""
    after_run: int = 0
    """Observations up to this id are from before the change that reopened the job."""
    id: int = 0
    verdict: Verdict | None = None
