"""The tables that the kernel runs on. In each, the last group of columns is the kernel's own, and starts at zero."""

from typing import Any, NamedTuple

import numpy as np

Table = Any
"""A NumPy record array. Inside compiled code its rows have attributes, which type checkers cannot follow."""

NONE = -1
PHASES = 3
CPU, SIDE_CPU, READ, WRITE, INPUT, FETCH, REPLICATE, WAIT = range(8)
"""What a phase needs, all at once: seconds on its own thread and on a second one; bytes from and to local disk;
bytes of HDFS input, of shuffle input and of copies for other nodes; and seconds spent on none of these."""
NEEDS = 8
LAWS = ("constant", "uniform", "exponential")


def _row(whole: str, real: str, own_whole: str = "", own_real: str = "", *more: tuple[str, type, int]) -> np.dtype[Any]:
    groups = ((whole, np.int64), (real, np.float64), (own_whole, np.int64), (own_real, np.float64))
    return np.dtype([*((name, kind) for names, kind in groups for name in names.split()), *more], align=True)


RULES = _row(
    "counts_vcores grants_per_beat anywhere_per_beat law",
    "heartbeat node_delay rack_delay release_seconds poll_seconds",
    "seed open_applications used_mb peak_mb actors_made free_actor containers_made free_container copies_left",
    "first_start",
)
NODE = _row(
    "memory_mb vcores rack",
    "cores speed read_bytes_s write_bytes_s link_bytes_s uplink_bytes_s",
    "used_mb used_vcores peak_mb armed",
    "beat_offset",
)
QUEUE = _row("parent depth max_mb user_mb masters_mb max_applications fair", "share", "used_mb peak_mb held_mb running")
APPLICATION = _row(
    "queue master_mb first_stage last_stage first_pool pools",
    "gap jitter beat linger",
    "state node armed used_mb granted tried",
    "submitted started ended beat_origin next_copy memory_mb_seconds",
)
POOL = _row(
    # A single-use pool serves one stage. It yields to `feeder`, the pool whose output it reads.
    "application memory_mb vcores slots reusable stage feeder least most",
    "ramp_up start_cpu start_side_cpu warm_cpu idle_seconds",
    "decided asked granted held up pending running missed first_free last_free straggler target growth",
    "",
)
STAGE = _row(
    # `source` is the stage that it fetches from while that one still runs. `needs_up` containers must have started.
    # A reusable pool's task leaves its nodes once the stage has started none near for `patience` seconds.
    "application pool first count source needs_up speculates first_edge edges",
    "lead_cpu lead_wait warm_cpu variation patience",
    "waiting state cursor taken done milestone epoch parked heaviest",
    "unblocked ready last_near ended due_bytes held_bytes",
)
EDGE = _row("parent child after feeds", "")
"""The child may start once `after` tasks of the parent are done; with NONE, once the whole parent is."""
TASK = _row(
    # A task with a pinned node starts there at its pinned time, whatever YARN would say.
    "stage pinned_node",
    "pinned_start near_share output_bytes",
    "taken done copied node actor twin",
    "started begun",
    ("near", np.int64, 3),
    ("ends", np.float64, PHASES),
)
CONTAINER = _row("", "", "pool node task free newest_stage next live", "granted launched idle_since")
ACTOR = _row("", "", "kind subject container phase pending next epoch", "fetched fetched_here cpu")
RESOURCE = _row("", "", "count top", "capacity cap clock updated rate")
DEMAND = _row("", "", "left right resource live", "tag")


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
