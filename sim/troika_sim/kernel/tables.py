"""The tables that the kernel runs on. An engine fills the inputs of a row, and the kernel keeps its state there."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Table = Any
"""A NumPy record array. Inside compiled code its rows have attributes, which type checkers cannot follow."""

NONE = -1
PHASES = 3
CPU, SIDE_CPU, READ, WRITE, INPUT, FETCH, REPLICATE, WAIT = range(8)
"""What a phase needs, all at once: seconds on its own thread and on a second one; bytes from and to local disk;
bytes of input, of shuffle input and of copies for other nodes; and seconds spent on none of these."""
NEEDS = 8
REPLICAS = 3
"""The most nodes that a task prefers: the default of dfs.replication."""
LINKS = 2 * REPLICAS
"""A waiting task is in the list of each preferred node, and of each one's rack."""
LAWS = ("constant", "uniform", "exponential")
CONSTANT, UNIFORM, EXPONENTIAL = range(3)

_Array = tuple[str, type, int]


def _row(
    ints: str = "", floats: str = "", state_ints: str = "", state_floats: str = "", arrays: Sequence[_Array] = ()
) -> np.dtype[Any]:
    """Each text lists column names. State starts at zero."""
    groups = ((ints, np.int64), (floats, np.float64), (state_ints, np.int64), (state_floats, np.float64))
    columns = [(name, kind) for names, kind in groups for name in names.split()]
    return np.dtype([*columns, *arrays], align=True)


RULES = _row(
    ints="counts_vcores max_assignments max_off_switch_assignments law",
    floats="heartbeat node_locality_delay rack_locality_delay release_seconds poll_seconds",
    state_ints="seed open_applications used_mb peak_mb actors_made free_actor containers_made free_container"
    " speculations_left",
    state_floats="first_start",
)
"""The scheduler's settings. Assignments are those of one NodeManager heartbeat."""
NODE = _row(
    ints="memory_mb vcores rack",
    floats="cores speed read_bytes_s write_bytes_s link_bytes_s uplink_bytes_s",
    state_ints="used_mb used_vcores peak_mb heartbeat_due",
    state_floats="heartbeat_offset",
)
QUEUE = _row(
    ints="parent depth max_mb user_mb am_limit_mb max_applications fair",
    floats="share",
    state_ints="used_mb peak_mb am_used_mb running",
)
APPLICATION = _row(
    ints="queue am_mb first_stage last_stage first_pool pools",
    floats="gap jitter am_heartbeat linger least_seconds",
    state_ints="state node heartbeat_due used_mb used_vcores granted tried",
    state_floats="submitted started ended heartbeat_origin next_speculation memory_mb_seconds vcore_seconds"
    " paused_until",
)
"""It is submitted `gap` seconds after those that it waits for, and up to `jitter` later. Its ApplicationMaster keeps
its container for `linger` seconds after the end. No prediction may be below `least_seconds`, its CPU over its slots."""
POOL = _row(
    ints="application memory_mb vcores slots reusable stage feeder least initial most",
    floats="ramp_up start_cpu start_side_cpu warm_cpu idle_seconds backlog_seconds allocation_ratio",
    state_ints="decided asked granted held up pending running missed first_free last_free straggler target growth"
    " has_worked",
    state_floats="next_growth",
)
"""A kind of container, of which the application holds from `least` to `most`. A single-use pool serves one stage, and
yields to `feeder`, the pool whose output it reads, as reducers yield to maps. A reusable one starts with `initial`,
and grows and shrinks by Spark's rules of dynamic allocation."""
STAGE = _row(
    ints="application pool first count source needs_up speculates first_edge edges keeps_container repeat_span",
    floats="lead_cpu lead_wait cold_cpu warm_cpu warm_wait variation locality_wait repeats",
    state_ints="waiting state cursor taken done milestone epoch parked heaviest",
    state_floats="unblocked ready last_local_launch ended due_bytes held_bytes",
)
"""`source` is the stage that it fetches from while that one still runs. It starts once `needs_up` containers have
registered, and the ApplicationMaster or driver has spent `lead_cpu` and `lead_wait` on it. In a reusable pool, a task
leaves its preferred nodes once the stage has launched no local task for `locality_wait` seconds. A container's first
task of the stage costs `warm_cpu` more, and `cold_cpu` too if it is that container's first of all. Its tasks get
nowhere for `warm_wait`. With `keeps_container` they leave data on it, so it is not released when idle.

Where only a sample of a job is simulated, the application pauses before a stage for `repeats` times as long as it took
since the stage `repeat_span` rows before was unblocked."""
EDGE = _row(ints="parent child after feeds")
"""The child may start once `after` tasks of the parent are done; with NONE, once the whole parent is."""
TASK = _row(
    ints="stage pinned_node",
    floats="pinned_start near_share store_share output_bytes bundled",
    state_ints="taken done speculated node actor speculative_actor",
    state_floats="started begun",
    arrays=[("near", np.int64, REPLICAS), ("ends", np.float64, PHASES)],
)
"""`near` has the nodes with its first block, which hold `near_share` of its input. `store_share` of it comes
from an object store, outside the cluster. A task with a pinned node starts there at its pinned time, whatever YARN
would say. A row may stand for `bundled` more tasks, one after another."""
CONTAINER = _row(
    state_ints="pool node task free newest_stage next live is_kept", state_floats="granted launched idle_since warm_at"
)
ACTOR = _row(state_ints="kind subject container phase pending next epoch", state_floats="fetched fetched_here cpu")
RESOURCE = _row(state_ints="count top", state_floats="capacity cap clock updated rate")
DEMAND = _row(state_ints="left right resource live", state_floats="tag")


class Site(NamedTuple):
    """The cluster's tables."""

    rules: Table
    nodes: Table
    queues: Table


class Workload(NamedTuple):
    """The applications' tables. `work` has a task, a phase and a need for axes. Edges are sorted by parent."""

    applications: Table
    pools: Table
    stages: Table
    edges: Table
    tasks: Table
    work: Table


class Shares(NamedTuple):
    """The resources, and a tournament tree over when each next finishes a demand. `now` has one element."""

    resources: Table
    demands: Table
    when: Table
    who: Table
    now: Table


class World(NamedTuple):
    """Everything that one simulation changes."""

    rules: Table
    nodes: Table
    queues: Table
    applications: Table
    pools: Table
    stages: Table
    edges: Table
    tasks: Table
    work: Table
    containers: Table
    actors: Table
    held: Table
    """By stage and node: the bytes that are ready there for the stage to fetch."""
    lists: Table
    """The heads of each pool's lists of tasks by node and by rack, then the tasks' links."""
    shares: Shares
