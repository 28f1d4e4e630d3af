"""Runs a workload on a site, once for each seed."""

import hashlib
import inspect
from typing import Any, NamedTuple

import numpy as np

from troika_sim.kernel import actors as a
from troika_sim.kernel import jit, master, share, yarn
from troika_sim.kernel import tables as t
from troika_sim.kernel import task as attempt
from troika_sim.kernel.jit import inner, whole
from troika_sim.kernel.tables import NONE, Shares, Site, Table, Workload, World

_MAX_SECONDS = 400 * 86400.0


class Outcome(NamedTuple):
    """Figures for each seed, and the tables as the last seed left them."""

    seconds: Table
    """From the first master's start to each application's end, by seed. Infinite where the run would never end."""
    starts: Table
    memory_mb_seconds: Table
    peak_mb: Table
    nodes: Table
    queues: Table
    tasks: Table


@inner
def _define_resources(world: World) -> None:
    shares, nodes = world.shares, world.nodes
    shares.when[:] = np.inf
    shares.now[0] = 0.0
    share.define(shares, share.CLOCK, np.inf, 1.0)
    for index in range(len(nodes)):
        node, base = nodes[index], index * a.PER_NODE
        node.beat_offset = a.draw(world.rules[0].seed, whole(0), index) * world.rules[0].heartbeat
        share.define(shares, base + a.CORES, node.cores, 1.0)
        share.define(shares, base + a.DISK, 1.0, 1.0)
        share.define(shares, base + a.LINK_IN, node.link_bytes_s, np.inf)
        share.define(shares, base + a.LINK_OUT, node.link_bytes_s, np.inf)
        share.define(shares, 1 + a.PER_NODE * len(nodes) + node.rack, node.uplink_bytes_s, np.inf)


@inner
def _prepare(world: World) -> None:
    rules, nodes = world.rules[0], world.nodes
    rules.free_actor = rules.free_container = NONE
    rules.open_applications, rules.first_start = len(world.applications), np.inf
    world.held[:] = 0.0
    world.lists[: yarn.list_links(world)] = NONE
    for pool in world.pools:
        pool.first_free = pool.straggler = NONE
    for stage in world.stages:
        stage.parked = NONE
    for edge in world.edges:
        world.stages[edge.child].waiting += 1
    for number in range(len(world.tasks) - 1, -1, -1):
        task = world.tasks[number]
        stage = world.stages[task.stage]
        task.actor = task.twin = NONE
        for edge in world.edges[stage.first_edge : stage.first_edge + stage.edges]:
            world.stages[edge.child].due_bytes += edge.feeds * task.output_bytes
        for link in range(6):
            node = task.near[link % 3]
            if node != NONE:
                head = yarn.list_head(world, stage.pool, node if link < 3 else len(nodes) + nodes[node].rack)
                world.lists[yarn.list_links(world) + 6 * number + link] = world.lists[head]
                world.lists[head] = 6 * number + link
        if task.pinned_node != NONE:
            a.after(world, task.pinned_start, a.PIN, number)
    for index in range(len(world.applications)):
        application = world.applications[index]
        application.granted, application.ended = NONE, np.inf
        if world.stages[application.first_stage].waiting == 0:
            late = application.jitter * a.draw(rules.seed, whole(0), len(nodes) + index)
            a.after(world, application.gap + late, a.SUBMIT, index)


@inner
def _act(world: World, index: int) -> None:
    actor = world.actors[index]
    kind, subject = actor.kind, actor.subject
    if kind == a.TASK:
        if not attempt.carry_on(world, index):
            master.task_done(world, index)
        return
    if kind == a.POLL:
        actor.kind = a.TASK
        attempt.run_phase(world, index, 0.0)
        return
    a.discard(world, index)
    if kind == a.NODE_BEAT:
        world.nodes[subject].armed = 0
        yarn.node_beat(world, subject)
    elif kind == a.MASTER_BEAT:
        master.master_beat(world, subject)
    elif kind == a.START:
        master.container_up(world, subject)
    elif kind == a.RELEASE:
        yarn.release(world, subject)
    elif kind == a.LEAD:
        master.stage_ready(world, subject)
    elif kind == a.PIN:
        task = world.tasks[subject]
        master.launch(world, yarn.grant(world, world.stages[task.stage].pool, task.pinned_node, subject))
    elif kind == a.SUBMIT:
        application = world.applications[subject]
        application.state, application.submitted = yarn.ACCEPTED, world.shares.now[0]
        yarn.wake_nodes(world, application.master_mb)
    else:
        master.retire(world, subject)


@inner
def _run(world: World) -> None:
    _define_resources(world)
    _prepare(world)
    while world.rules[0].open_applications and world.shares.now[0] < _MAX_SECONDS:
        demand = share.step(world.shares)
        if demand == NONE:
            break
        actor = world.actors[demand // a.SLOTS]
        actor.pending -= 1
        if actor.pending == 0:
            _act(world, demand // a.SLOTS)
    for application in world.applications:
        application.memory_mb_seconds += application.used_mb * world.shares.now[0]


@inner
def _room(site: Site, load: Workload, copies: int) -> tuple[int, int, int]:
    """The most containers and actors that can exist at once, and the number of racks."""
    containers, racks = 0, 0
    actors = len(site.nodes) + 2 * len(load.applications) + len(load.stages) + copies
    for node in site.nodes:
        racks = max(racks, node.rack + 1)
    for pool in load.pools:
        fitting = 0
        for node in site.nodes:
            fitting += node.memory_mb // pool.memory_mb
        count = min(fitting, 2 * pool.most if pool.reusable else load.stages[pool.stage].count + copies)
        containers += count
        actors += count * (pool.slots + 1)
    for task in load.tasks:
        actors += task.pinned_node != NONE
    return containers, actors, racks


def _compiled(sources: str) -> Any:
    @jit.entry
    def run_all(site: Site, load: Workload, first_seed: int, seeds: int) -> Outcome:
        # Numba's cache watches only this file, but its key includes what a function closes over.
        assert len(sources)
        copies = 10 + len(load.tasks) // 100
        containers, actors, racks = _room(site, load, copies)
        resources, leaves = 1 + a.PER_NODE * len(site.nodes) + racks, 1
        while leaves < resources:
            leaves *= 2
        shares = Shares(
            np.empty(resources, t.RESOURCE),
            np.empty(actors * a.SLOTS, t.DEMAND),
            np.empty(2 * leaves),
            np.empty(2 * leaves, np.int64),
            np.empty(1),
        )
        held = np.empty((len(load.stages), len(site.nodes)))
        lists = np.empty(2 * len(load.pools) * len(site.nodes) + 6 * len(load.tasks), np.int64)
        scratch = np.empty(containers, t.CONTAINER), np.empty(actors, t.ACTOR), held, lists, shares
        shape = (seeds, len(load.applications))
        ends, starts, memory, peak, seed = np.empty(shape), np.empty(shape), np.empty(shape), np.empty(seeds), 0
        while True:
            cluster = site.rules.copy(), site.nodes.copy(), site.queues.copy()
            jobs = load.applications.copy(), load.pools.copy(), load.stages.copy(), load.edges, load.tasks.copy()
            world = World(*(cluster + jobs + (load.work,) + scratch))  # Numba unpacks only once.
            rules = world.rules[0]
            rules.seed, rules.copies_left = first_seed + seed, copies
            _run(world)
            origin = rules.first_start if rules.first_start < np.inf else 0.0
            for index in range(len(load.applications)):
                ends[seed, index] = world.applications[index].ended - origin
                starts[seed, index] = world.applications[index].started - origin
                memory[seed, index] = world.applications[index].memory_mb_seconds
            peak[seed] = rules.peak_mb
            seed += 1
            if seed == seeds:
                return Outcome(ends, starts, memory, peak, world.nodes, world.queues, world.tasks)

    return run_all


_SOURCES = "".join(inspect.getsource(module) for module in (a, attempt, jit, master, share, t, yarn))
_run_all = _compiled(hashlib.sha256(_SOURCES.encode()).hexdigest())


def simulate(site: Site, load: Workload, seeds: int = 1, first_seed: int = 0) -> Outcome:
    outcome: Outcome = _run_all(site, load, first_seed, seeds)
    return outcome
