"""What only the history of a Tez DAG holds."""

from typing import Literal

from msgspec import Struct

from troika_sim import settings as s
from troika_sim.run import Application

PREFIXES = ("tez.", "hive.")
AM_SETTINGS = (s.TEZ_AM_MB, s.TEZ_HEARTBEAT_MS, s.CONTAINER_REUSE, s.CONTAINER_IDLE_MS)
"""A session keeps the values that it started with."""
Hazard = Literal["function", "limit", "no text", "row frame", "row order", "sample", "user code", "view"]
"""What could make a query's answer follow how its rows are divided among tasks."""


class Vertex(Struct, frozen=True, kw_only=True):
    number: int
    """The stage of its tasks."""
    label: str
    """Such as Map 1 or Reducer 2."""
    table: str = ""
    """A digest of the names of the tables that it scans. Empty for a reducer."""
    planned_tasks: int = 0
    """Before auto-parallelism merged any."""
    ready: float = 0.0
    """When it was initialised, and so knew its splits."""
    files: int = 0
    raw_splits: int = 0
    """Before grouping. This and `files` are zero where Hive does not count them, as before release 3."""
    is_columnar: bool = False
    """It reads rows in batches, as from ORC or Parquet."""
    aggregates: bool = False
    writes: bool = False
    """To a table, a folder or the query's result."""


class Edge(Struct, frozen=True, kw_only=True):
    producer: int
    consumer: int
    is_broadcast: bool = False
    is_sorted: bool = True
    is_of_union: bool = False


class HeldContainer(Struct, frozen=True):
    start: float
    end: float
    was_warm: bool = False
    """The session held it already."""


class TezDetails(Struct, frozen=True, kw_only=True):
    vertices: tuple[Vertex, ...] = ()
    edges: tuple[Edge, ...] = ()
    containers: dict[str, HeldContainer] = {}  # msgspec copies it.
    """By the `executor` of their tasks."""
    hazards: tuple[Hazard, ...] = ("no text",)
    ends_in_one_reducer: bool = False
    """For an ORDER BY or a LIMIT."""
    has_settings: bool = False
    has_own_settings: bool = False
    """Otherwise its settings are those that its session started with."""
    is_shared: bool = True
    """Its session ran another command's DAG, is one of a pool, or took its settings by SET statements."""


def details(application: Application) -> TezDetails:
    return application.details or TezDetails()


def input_size(application: Application) -> float:
    """The bytes of the splits that its vertices scanned.

    Hive merges two scans of one table in some plans and not in others, and logs only their aliases. So scans of
    exactly the same size count once.
    """
    scans = (vertex.number for vertex in details(application).vertices if vertex.table)
    return float(sum({sum(task.input_bytes for task in application.finished(number)) for number in scans}))
