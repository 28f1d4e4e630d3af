"""An attempt at a task: what each of its phases asks of which resources."""

import numpy as np

from troika_sim.kernel import actors as a
from troika_sim.kernel import share
from troika_sim.kernel import tables as t
from troika_sim.kernel.jit import inner
from troika_sim.kernel.tables import NONE, World


@inner
def _work_factor(world: World, task: int, is_speculative: bool) -> float:
    """This attempt's work over the average attempt's."""
    rules, stage = world.rules[0], world.stages[world.tasks[task].stage]
    if rules.law == t.CONSTANT:
        return 1.0
    # Streams 0 and 1 are the heartbeats' and the offers'. Each stage then has two, one for each attempt.
    stream = 2 + 2 * world.tasks[task].stage + is_speculative
    uniform = a.draw(rules.seed, stream, task - stage.first)
    # Both laws have a mean of zero and a deviation of one.
    deviate = (uniform - 0.5) * 12**0.5 if rules.law == t.UNIFORM else -np.log(1 - uniform) - 1
    return max(0.1, 1 + stage.variation * deviate / np.sqrt(1 + world.tasks[task].bundled))


@inner
def _transfer(world: World, index: int, node: int, sender: int, size: float, from_sender: float) -> None:
    """Only one sender's link is asked, so that a fetch costs the same whatever the number of nodes."""
    nodes = world.nodes
    if size > 0 and len(nodes) > 1:
        a.need(world, index, a.ON_LINK_IN, node * a.PER_NODE + a.LINK_IN, size)
        a.need(world, index, a.ON_SENDER, sender * a.PER_NODE + a.LINK_OUT, from_sender)
        if nodes[node].uplink_bytes_s < np.inf:
            racks = len(world.shares.resources) - 1 - a.PER_NODE * len(nodes)
            crossing = (size - from_sender) * (1 - 1 / racks)
            if nodes[sender].rack != nodes[node].rack:
                crossing += from_sender
            a.need(world, index, a.ON_UPLINK, 1 + a.PER_NODE * len(nodes) + nodes[node].rack, crossing)


@inner
def _read_input(world: World, index: int, node: int, size: float) -> None:
    task, others = world.tasks[world.actors[index].subject], len(world.nodes) - 1
    if task.store_share > 0:
        a.need(world, index, a.ON_LINK_IN, node * a.PER_NODE + a.LINK_IN, size * task.store_share)
        if world.nodes[node].uplink_bytes_s < np.inf:
            uplink = 1 + a.PER_NODE * len(world.nodes) + world.nodes[node].rack
            a.need(world, index, a.ON_UPLINK, uplink, size * task.store_share)
        return
    if task.near[0] == NONE or others == 0:
        return
    if node == task.near[0] or node == task.near[1] or node == task.near[2]:
        remote = size * (1 - task.near_share)
        sender = (node + 1 + world.actors[index].subject % others) % len(world.nodes)
        _transfer(world, index, node, sender, remote, remote)
    else:
        remote = size * (1 - (1 - task.near_share) / others)
        _transfer(world, index, node, task.near[0], remote, size * task.near_share)


@inner
def _fetch(world: World, index: int, node: int, size: float) -> float:
    """Fetches all that is ready and not yet fetched, and returns the share of the whole that this is."""
    actor = world.actors[index]
    number = world.tasks[actor.subject].stage
    stage, held = world.stages[number], world.held[number]
    ready, here = 1.0, 1.0
    if stage.due_bytes > 0:
        here = held[node] / stage.due_bytes
        if stage.source != NONE and world.stages[stage.source].done < world.stages[stage.source].count:
            ready = min(stage.held_bytes / stage.due_bytes, 1 - 1e-9)
    part = ready - actor.fetched
    remote = size * (part - (here - actor.fetched_here))
    sender = stage.heaviest if stage.heaviest != node else (node + 1) % len(world.nodes)
    if stage.held_bytes > held[node]:
        senders_share = min(1.0, held[sender] / (stage.held_bytes - held[node]))
        _transfer(world, index, node, sender, remote, remote * senders_share)
    actor.fetched, actor.fetched_here, actor.epoch = ready, here, stage.epoch
    return part


@inner
def run_phase(world: World, index: int, extra_cpu: float, extra_wait: float) -> None:
    actor = world.actors[index]
    task, work = world.tasks[actor.subject], world.work[actor.subject, actor.phase]
    number = world.containers[actor.container].node
    node, part = world.nodes[number], 1.0
    if actor.phase == 0 and (work[t.FETCH] > 0 or world.stages[task.stage].source != NONE):
        part = _fetch(world, index, number, work[t.FETCH])
    else:
        _read_input(world, index, number, work[t.INPUT])
        actor.fetched = 1.0
    disk_seconds = work[t.READ] / node.read_bytes_s + work[t.WRITE] / node.write_bytes_s
    a.need(world, index, a.ON_DISK, number * a.PER_NODE + a.DISK, part * disk_seconds)
    a.need(world, index, a.ON_LINK_OUT, number * a.PER_NODE + a.LINK_OUT, part * work[t.REPLICATE])
    scale = part * _work_factor(world, actor.subject, task.speculative_actor == index)
    cpu = scale * work[t.CPU] + extra_cpu
    actor.cpu = cpu / node.speed
    wait = scale * work[t.WAIT]
    if wait > 0 or extra_wait > 0:
        wait = max(wait + extra_cpu / node.speed, actor.cpu) + extra_wait
    a.compute(world, index, number, cpu, scale * work[t.SIDE_CPU], wait)


@inner
def begin(world: World, number: int, container: int) -> None:
    task, home = world.tasks[number], world.containers[container]
    pool, index = world.pools[home.pool], a.make(world, a.TASK, number)
    actor = world.actors[index]
    actor.container, actor.phase, actor.fetched, actor.fetched_here = container, 0, 0.0, 0.0
    if task.actor == NONE:
        task.actor, task.node, task.begun = index, home.node, world.shares.now[0]
        task.started = world.shares.now[0] if pool.reusable else home.launched
    else:
        task.speculative_actor = index
    stage, now, warm_cpu = world.stages[task.stage], world.shares.now[0], 0.0
    if task.stage > home.newest_stage:
        warm_cpu = stage.warm_cpu + (pool.warm_cpu + stage.cold_cpu if home.newest_stage == NONE else 0.0)
        home.newest_stage, home.warm_at = task.stage, max(home.warm_at, now + stage.warm_wait)
    home.is_kept |= stage.keeps_container
    run_phase(world, index, warm_cpu, max(0.0, home.warm_at - now))


@inner
def advance(world: World, index: int) -> bool:
    """Starts what follows the demands that just ended. False when the attempt is over."""
    actor = world.actors[index]
    task = world.tasks[actor.subject]
    stage = world.stages[task.stage]
    if actor.fetched < 1:
        if actor.epoch == stage.epoch:
            actor.next, stage.parked = stage.parked, index
        else:
            run_phase(world, index, 0.0, 0.0)
        return True
    while True:
        task.ends[actor.phase] = world.shares.now[0]
        actor.phase += 1
        if actor.phase == t.PHASES:
            return False
        if world.work[actor.subject, actor.phase].sum() > 0:
            run_phase(world, index, 0.0, 0.0)
            return True


@inner
def announce(world: World, number: int) -> None:
    """Lets a stage's waiting tasks know that there is more to fetch, which they notice at their next poll."""
    stage = world.stages[number]
    stage.epoch += 1
    while stage.parked != NONE:
        index = stage.parked
        stage.parked = world.actors[index].next
        if world.actors[index].kind == a.TASK:
            world.actors[index].kind = a.POLL
            a.need(world, index, a.ON_CLOCK, share.CLOCK, world.rules[0].poll_seconds)


@inner
def cancel(world: World, index: int) -> None:
    """The actor is not used again, as its demands may stay in their heaps."""
    world.actors[index].kind = NONE
    for demand in range(index * a.SLOTS, (index + 1) * a.SLOTS):
        if world.shares.demands[demand].live:
            share.withdraw(world.shares, demand)


@inner
def progress(world: World, index: int) -> float:
    """As MapReduce reports it: each phase counts the same."""
    actor = world.actors[index]
    left = share.remaining(world.shares, index * a.SLOTS + a.ON_CPU) / max(actor.cpu, 1e-9)
    within = actor.fetched * max(0.0, 1 - left)
    if world.stages[world.tasks[actor.subject].stage].source == NONE:
        return within * 2 / 3 if actor.phase == 0 else (2 + within) / 3
    return (actor.phase + within) / 3
