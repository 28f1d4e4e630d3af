"""A trial is a run that Troika asked for."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from troika_tuner.records.observation import Observation, Outcome

Role = Literal["baseline", "simulator", "model", "spsa", "confirm present", "confirm winner"]
CONFIRMING: tuple[Role, ...] = ("confirm present", "confirm winner")
State = Literal["planned", "submitted", "ended", "closed"]
"""A trial is submitted from when its application id is stored, and closed once its folders are gone."""


class Trial(Struct, frozen=True, kw_only=True):
    role: Role
    changes: dict[str, Any]
    pair: int | None = None
    """The two trials of an SPSA or a confirmation pair share this, and are used together or not at all."""
    frozen_runs: int = 0
    """How many runs its confirmation was planned with."""
    on_sample: bool = False
    predicted_seconds: float | None = None
    predicted_gb_seconds: float | None = None
    id: int = 0
    tuning: int = 0
    state: State = "planned"
    application_id: str = ""
    """Its launcher's."""
    child_ids: tuple[str, ...] = ()
    """The applications that its command has been seen to start."""
    tag: str = ""
    folder: str = ""
    output_folder: str = ""
    """Where `{output}` is, if that is not in `folder`."""
    on_edge: bool = False
    """Its command runs on this host, so it has no launcher."""
    submitted: float = 0.0
    expiry: float = 0.0
    """Both by the ResourceManager's clock."""
    night: str = ""
    """The date on which the daemon's window opened, whose budget it counts against."""
    cancelling: bool = False
    polled_gb_seconds: float = 0.0
    """The ResourceManager's count at the last look, which grows until the last container has gone."""
    launcher_gb_seconds: float = 0.0
    overhead_seconds: float = 0.0
    """From submission to the job's first ApplicationMaster, and from the job's end to the launcher's."""
    observation: Observation | None = None
    """From when it has ended."""

    @property
    def outcome(self) -> Outcome | Literal["disturbed"] | None:
        """Running out of memory and writing elsewhere count against a trial whatever else befell it."""
        seen = self.observation
        if seen and seen.disturbance and not seen.is_memory_failure and seen.outcome != "wrote elsewhere":
            return "disturbed"
        return seen.outcome if seen else None

    @property
    def succeeded(self) -> bool:
        return self.outcome == "succeeded"

    @property
    def is_blameless(self) -> bool:
        """It says nothing of its settings."""
        return self.outcome in ("disturbed", "cancelled", "not started")

    @property
    def went_wrong(self) -> bool:
        return self.outcome is not None and not self.succeeded and not self.is_blameless

    @property
    def counts(self) -> bool:
        """Whether it has taken one of the tuning's real runs."""
        return self.state != "planned" and self.outcome != "not started"

    @property
    def cause(self) -> str:
        return self.observation.cause if self.observation else ""

    @property
    def seconds(self) -> float:
        return self.observation.seconds if self.observation else 0.0

    @property
    def memory_gb_seconds(self) -> float:
        return self.observation.memory_gb_seconds if self.observation else self.polled_gb_seconds

    @property
    def vcore_seconds(self) -> float:
        return self.observation.vcore_seconds if self.observation else 0.0

    @property
    def gb_hours(self) -> float:
        return (self.memory_gb_seconds + self.launcher_gb_seconds) / 3600

    @property
    def overridden(self) -> tuple[str, ...]:
        return self.observation.overridden if self.observation else ()

    @property
    def effective(self) -> dict[str, Any]:
        """The changes that took effect."""
        return {key: value for key, value in self.changes.items() if key not in self.overridden}


def whole_pairs(trials: Sequence[Trial], *roles: Role) -> list[list[Trial]]:
    """The pairs of these roles in which neither run was disturbed."""
    pairs: dict[int | None, list[Trial]] = {}
    for trial in trials:
        if trial.role in roles:
            pairs.setdefault(trial.pair, []).append(trial)
    return [pair for pair in pairs.values() if not any(trial.is_blameless for trial in pair)]


def usable(trials: Sequence[Trial]) -> list[Trial]:
    """Those that have ended, without the blameless ones and their partners."""
    dropped = {(trial.tuning, trial.pair) for trial in trials if trial.is_blameless and trial.pair is not None}
    ended = (trial for trial in trials if trial.outcome and not trial.is_blameless)
    return [trial for trial in ended if (trial.tuning, trial.pair) not in dropped]


def confirming_runs(trials: Sequence[Trial], role: Role) -> list[Observation]:
    """One side of a confirmation."""
    paired = (trial for pair in whole_pairs(trials, *CONFIRMING) for trial in pair)
    return [trial.observation for trial in paired if trial.role == role and trial.observation and trial.succeeded]
