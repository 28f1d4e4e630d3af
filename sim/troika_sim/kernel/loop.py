"""Runs a workload on a site, once for each seed."""

import hashlib
import inspect
from typing import Any, NamedTuple

import numpy as np

from troika_sim.kernel import actors as a
from troika_sim.kernel import application_master as am
from troika_sim.kernel import attempt, jit, share
from troika_sim.kernel import resource_manager as rm
from troika_sim.kernel import tables as t
from troika_sim.kernel.jit import inner, int64
from troika_sim.kernel.tables import NONE, Shares, Site, Table, Workload, World

_MAX_SECONDS = 400 * 86400.0
"""A simulation that gets this far is taken never to end."""


class Outcome(NamedTuple):
    """Figures for each seed, and the tables as the last seed left them."""

    seconds: Table
    """From the first ApplicationMaster's start to each application's end, by seed. Infinite if it never ends."""
    starts: Table
    memory_mb_seconds: Table
    vcore_seconds: Table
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
        node.heartbeat_offset = a.draw(world.rules[0].seed, int64(0), index) * world.rules[0].heartbeat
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
    world.lists[: rm.list_links(world)] = NONE
    for pool in world.pools:
        pool.first_free = pool.straggler = NONE
        pool.target = pool.initial
    for stage in world.stages:
        stage.parked = NONE
    for edge in world.edges:
        world.stages[edge.child].waiting += 1
    for number in range(len(world.tasks) - 1, -1, -1):
        task = world.tasks[number]
        stage = world.stages[task.stage]
        task.actor = task.speculative_actor = NONE
        for edge in world.edges[stage.first_edge : stage.first_edge + stage.edges]:
            world.stages[edge.child].due_bytes += edge.feeds * task.output_bytes
        for link in range(t.LINKS):
            node = task.near[link % t.REPLICAS]
            if node != NONE:
                place = node if link < t.REPLICAS else len(nodes) + nodes[node].rack
                head = rm.list_head(world, stage.pool, place)
                world.lists[rm.list_links(world) + t.LINKS * number + link] = world.lists[head]
                world.lists[head] = t.LINKS * number + link
        if task.pinned_node != NONE:
            a.after(world, task.pinned_start, a.PIN, number)
    for index in range(len(world.applications)):
        application = world.applications[index]
        application.granted, application.ended = NONE, np.inf
        if world.stages[application.first_stage].waiting == 0:
            late = application.jitter * a.draw(rules.seed, int64(0), len(nodes) + index)
            a.after(world, application.gap + late, a.SUBMIT, index)


@inner
def _act(world: World, index: int) -> None:
    actor = world.actors[index]
    kind, subject = actor.kind, actor.subject
    if kind == a.TASK:
        if not attempt.advance(world, index):
            am.task_done(world, index)
        return
    if kind == a.POLL:
        actor.kind = a.TASK
        attempt.run_phase(world, index, 0.0, 0.0)
        return
    a.discard(world, index)
    if kind == a.NODE_HEARTBEAT:
        world.nodes[subject].heartbeat_due = 0
        rm.node_heartbeat(world, subject)
    elif kind == a.AM_HEARTBEAT:
        am.heartbeat(world, subject)
    elif kind == a.START:
        am.container_started(world, subject)
    elif kind == a.RELEASE:
        rm.release(world, subject)
    elif kind == a.LEAD:
        am.stage_ready(world, subject)
    elif kind == a.PIN:
        task = world.tasks[subject]
        am.launch(world, rm.grant(world, world.stages[task.stage].pool, task.pinned_node, subject))
    elif kind == a.SUBMIT:
        application = world.applications[subject]
        application.state, application.submitted = rm.ACCEPTED, world.shares.now[0]
        rm.wake_nodes(world, application.am_mb)
    else:
        am.retire(world, subject)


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
        application.vcore_seconds += application.used_vcores * world.shares.now[0]


@inner
def _table_sizes(site: Site, load: Workload, speculations: int) -> tuple[int, int, int]:
    """The most containers and actors that can exist at once, and the number of racks."""
    containers, racks = 0, 0
    actors = len(site.nodes) + 2 * len(load.applications) + len(load.stages) + speculations
    for node in site.nodes:
        racks = max(racks, node.rack + 1)
    for pool in load.pools:
        fitting = 0
        for node in site.nodes:
            fitting += node.memory_mb // pool.memory_mb
        count = min(fitting, 2 * pool.most if pool.reusable else load.stages[pool.stage].count + speculations)
        containers += count
        actors += count * (pool.slots + 1)
    for task in load.tasks:
        actors += task.pinned_node != NONE
    return containers, actors, racks


def _compile(sources: str) -> Any:
    @jit.entry
    def run_all(site: Site, load: Workload, first_seed: int, seeds: int) -> Outcome:
        # Numba's cache watches only this file, but its key includes what a function closes over.
        assert len(sources)
        # mapreduce.job.speculative.minimum-allowed-tasks and speculative-cap-total-tasks.
        speculations = 10 + len(load.tasks) // 100
        containers, actors, racks = _table_sizes(site, load, speculations)
        resources, leaves = 1 + a.PER_NODE * len(site.nodes) + racks, 1
        while leaves < resources:
            leaves *= 2
        shares = Shares(
            resources=np.empty(resources, t.RESOURCE),
            demands=np.empty(actors * a.SLOTS, t.DEMAND),
            when=np.empty(2 * leaves),
            who=np.empty(2 * leaves, np.int64),
            now=np.empty(1),
        )
        held = np.empty((len(load.stages), len(site.nodes)))
        lists = np.empty(2 * len(load.pools) * len(site.nodes) + t.LINKS * len(load.tasks), np.int64)
        container_table, actor_table = np.empty(containers, t.CONTAINER), np.empty(actors, t.ACTOR)
        shape = (seeds, len(load.applications))
        ends, starts, memory, vcores = np.empty(shape), np.empty(shape), np.empty(shape), np.empty(shape)
        peak = np.empty(seeds)
        seed = 0
        while True:
            world = World(
                rules=site.rules.copy(),
                nodes=site.nodes.copy(),
                queues=site.queues.copy(),
                applications=load.applications.copy(),
                pools=load.pools.copy(),
                stages=load.stages.copy(),
                edges=load.edges,
                tasks=load.tasks.copy(),
                work=load.work,
                containers=container_table,
                actors=actor_table,
                held=held,
                lists=lists,
                shares=shares,
            )
            rules = world.rules[0]
            rules.seed, rules.speculations_left = first_seed + seed, speculations
            _run(world)
            origin = rules.first_start if rules.first_start < np.inf else 0.0
            for index in range(len(load.applications)):
                ends[seed, index] = world.applications[index].ended - origin
                starts[seed, index] = world.applications[index].started - origin
                memory[seed, index] = world.applications[index].memory_mb_seconds
                vcores[seed, index] = world.applications[index].vcore_seconds
            peak[seed] = rules.peak_mb
            seed += 1
            if seed == seeds:
                return Outcome(ends, starts, memory, vcores, peak, world.nodes, world.queues, world.tasks)

    return run_all


_SOURCES = "".join(inspect.getsource(module) for module in (a, am, attempt, jit, rm, share, t))
_run_all = _compile(hashlib.sha256(_SOURCES.encode()).hexdigest())


def simulate(site: Site, load: Workload, seeds: int = 1, first_seed: int = 0) -> Outcome:
    outcome: Outcome = _run_all(site, load, first_seed, seeds)
    return outcome
