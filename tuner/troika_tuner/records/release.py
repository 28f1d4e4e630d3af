"""A release is settings that are given to a job's production runs."""

from typing import Any, Literal

from msgspec import Struct, field

from troika_tuner.records.trial import Role

RolledBackBy = Literal["", "canary", "owner", "operator"]
"""The owner does so by changing a setting, and an operator with troika rollback."""


class Experiment(Struct, frozen=True, kw_only=True):
    """Its place in a search on scheduled runs."""

    role: Role
    pair: int | None = None
    other_side: dict[str, Any] | None = None
    """Of an SPSA pair, still to run."""
    frozen_runs: int = 0
    """How many runs its confirmation was planned with."""
    predicted_slowdown: float = 0.0
    """The top of its predicted range, over the time of the owner's settings."""


class Release(Struct, frozen=True, kw_only=True):
    """Published files hold these, so the encoded names stay as other hosts read them."""

    job: str
    tuning: int
    changes: dict[str, Any]
    """From what the job's command gives by itself."""
    needs_allow: tuple[str, ...] = field(name="needs_leave")
    """Those of them that hold only while the job's `allow` lists them."""
    command_digest: str = field(name="wording")
    """Of the command that they were proven on."""
    approved: float
    state: Literal["watched", "good", "rolled back", "ended"] = "watched"
    """It has ended when a tuning on scheduled runs has moved on from it."""
    owner_values: dict[str, list[Any]] = {}  # msgspec copies it.
    """What the job had without Troika, for each changed setting. On scheduled runs, for its workers' shape too."""
    suspended_for: str = ""
    """An application that is running far too long on them. They are withheld until it shows why."""
    ended: float = 0.0
    """When it stopped being given out."""
    rolled_back_by: RolledBackBy = ""
    after_run: int = 0
    """The id of the last observation before it. Zero where only the clock tells."""
    experiment: Experiment | None = None
    expires: float = 0.0
    """An experiment does, unless the daemon renews it."""
    id: int = 0
