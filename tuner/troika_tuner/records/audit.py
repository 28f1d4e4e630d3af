"""The audit trail, and the problems that stand."""

from typing import Literal

from msgspec import Struct

Action = Literal[
    "opt in",
    "tune",
    "experiment",
    "verdict",
    "abandon",
    "approve",
    "keep",
    "suspend",
    "withdraw",
    "rollback",
    "pause",
    "resume",
    "reload",
    "alert",
]
IncidentKind = Literal[
    "configuration",
    "connection",
    "unreadable runs",
    "no runs",
    "several users",
    "overridden",
    "withheld",
    "long run",
    "publishing",
    "tuning",
    "experiments",
    "stuck trial",
    "watch",
    "internal error",
]


class AuditEntry(Struct, frozen=True, kw_only=True):
    time: float
    who: str
    action: Action
    job: str = ""
    detail: str = ""
    id: int = 0


class Incident(Struct, frozen=True, kw_only=True):
    """A problem that stands. It alerts when it begins, and again only if it comes back after it has ended."""

    job: str
    """Empty for the daemon's own."""
    kind: IncidentKind
    text: str
    since: float
