"""The ResourceManager: at a node's heartbeat, queues take turns and grant what fits."""

from troika_sim.kernel import actors as a
from troika_sim.kernel.jit import inner, int64
from troika_sim.kernel.tables import LINKS, NONE, Table, World

UNSUBMITTED, ACCEPTED, RUNNING, FINISHED = range(4)
_REFUSED, _DELAYED, _LOCAL, _OFF_SWITCH = range(4)
"""What comes of offering a node to an application. A local container is on a preferred node, or in its rack."""


@inner
def account(world: World, application: int, node: int, memory_mb: int, vcores: int) -> None:
    """Takes resources, or with negative amounts gives them back."""
    rules, host, holder = world.rules[0], world.nodes[node], world.applications[application]
    host.used_mb += memory_mb
    host.used_vcores += vcores
    host.peak_mb = max(host.peak_mb, host.used_mb)
    rules.used_mb += memory_mb
    rules.peak_mb = max(rules.peak_mb, rules.used_mb)
    holder.memory_mb_seconds -= memory_mb * world.shares.now[0]
    holder.vcore_seconds -= vcores * world.shares.now[0]
    holder.used_mb += memory_mb
    holder.used_vcores += vcores
    queue = holder.queue
    while queue != NONE:
        row = world.queues[queue]
        row.used_mb += memory_mb
        row.peak_mb = max(row.peak_mb, row.used_mb)
        queue = row.parent


@inner
def headroom_mb(queues: Table, queue: int) -> int:
    room = 2**62
    while queue != NONE:
        room = min(room, queues[queue].max_mb - queues[queue].used_mb)
        queue = queues[queue].parent
    return room


@inner
def queue_admits(queues: Table, queue: int, memory_mb: int) -> bool:
    # The user limit is checked before a grant, so the last container may cross it.
    return memory_mb <= headroom_mb(queues, queue) and queues[queue].used_mb <= queues[queue].user_mb


@inner
def _has_room(node: Table, rules: Table, memory_mb: int, vcores: int) -> bool:
    enough_vcores = not rules.counts_vcores or node.used_vcores + vcores <= node.vcores
    return enough_vcores and node.used_mb + memory_mb <= node.memory_mb


@inner
def _wake(world: World, index: int) -> None:
    node = world.nodes[index]
    if not node.heartbeat_due:
        node.heartbeat_due = 1
        seconds = a.until_heartbeat(world.shares.now[0], node.heartbeat_offset, world.rules[0].heartbeat)
        a.after(world, seconds, a.NODE_HEARTBEAT, index)


@inner
def wake_nodes(world: World, memory_mb: int) -> None:
    """A node's heartbeat is an event only when it has room for something that is wanted."""
    for index in range(len(world.nodes)):
        if world.nodes[index].used_mb + memory_mb <= world.nodes[index].memory_mb:
            _wake(world, index)


@inner
def _comes_first(world: World, one: Table, other: Table) -> bool:
    """Queues are compared where their paths part: the one furthest below its share goes first."""
    queues, left, right = world.queues, one.queue, other.queue
    if left == right:
        return one.used_mb < other.used_mb if queues[left].fair else one.submitted < other.submitted
    while queues[left].parent != queues[right].parent:
        if queues[left].depth >= queues[right].depth:
            left = queues[left].parent
        else:
            right = queues[right].parent
    ahead = queues[left].used_mb * queues[right].share - queues[right].used_mb * queues[left].share
    return ahead < 0 if ahead else one.submitted < other.submitted


@inner
def list_head(world: World, pool: int, place: int) -> int:
    """Where the list for a place starts in `world.lists`. Places are the nodes, then the racks."""
    return pool * 2 * len(world.nodes) + place


@inner
def list_links(world: World) -> int:
    """Where the tasks' links start in `world.lists`."""
    return len(world.pools) * 2 * len(world.nodes)


@inner
def first_untaken(world: World, pool: int, place: int) -> int:
    head = list_head(world, pool, place)
    while world.lists[head] != NONE and world.tasks[world.lists[head] // LINKS].taken:
        world.lists[head] = world.lists[list_links(world) + world.lists[head]]
    return world.lists[head] // LINKS


@inner
def next_in_order(world: World, stage: Table) -> int:
    while world.tasks[stage.first + stage.cursor].taken:
        stage.cursor += 1
    return stage.first + stage.cursor


@inner
def _choose(world: World, index: int, node: int) -> tuple[int, int]:
    """Delay scheduling: a task leaves its block's node, and then its rack, only after enough missed opportunities."""
    rules, pool, nodes = world.rules[0], world.pools[index], len(world.nodes)
    if pool.reusable:
        return _OFF_SWITCH, NONE
    next_task = next_in_order(world, world.stages[pool.stage]) if pool.pending else pool.straggler
    near = world.tasks[next_task].near
    if near[0] == NONE:
        return _OFF_SWITCH, next_task
    pool.missed += 1
    task = next_task if node == near[0] or node == near[1] or node == near[2] else NONE
    if pool.pending:
        task = first_untaken(world, index, node)
    if task != NONE:
        pool.missed = 0
        return _LOCAL, task
    task = first_untaken(world, index, nodes + world.nodes[node].rack)
    if task != NONE:
        if pool.missed <= min(nodes, rules.node_locality_delay):
            return _DELAYED, NONE
        pool.missed = 0
        return _LOCAL, task
    rack_delay = min(nodes, pool.asked) if rules.rack_locality_delay < 0 else rules.rack_locality_delay
    return (_OFF_SWITCH, next_task) if pool.missed > rack_delay else (_DELAYED, NONE)


@inner
def grant(world: World, index: int, node: int, task: int) -> int:
    rules, pool = world.rules[0], world.pools[index]
    number: int = rules.free_container
    if number == NONE:
        number = rules.containers_made
        rules.containers_made += 1
    else:
        rules.free_container = world.containers[number].next
    container = world.containers[number]
    container.pool, container.node, container.task, container.live = index, node, task, 1
    container.newest_stage, container.free, container.is_kept, container.warm_at = NONE, 0, 0, 0.0
    account(world, pool.application, node, pool.memory_mb, pool.vcores)
    pool.granted += 1
    pool.held += 1
    if task != NONE and not world.tasks[task].taken:
        world.tasks[task].taken = 1
        world.stages[pool.stage].taken += 1
        pool.pending -= 1
    elif task != NONE:
        pool.straggler = NONE
    return number


@inner
def _offer_am(world: World, index: int, node: int) -> int:
    application = world.applications[index]
    queue, memory_mb = world.queues[application.queue], application.am_mb
    is_at_limit = queue.am_used_mb + memory_mb > queue.am_limit_mb or queue.running >= queue.max_applications
    # A queue's first ApplicationMaster is exempt from maximum-am-resource-percent.
    if queue.running and is_at_limit:
        return _REFUSED
    if not _has_room(world.nodes[node], world.rules[0], memory_mb, int64(1)):
        return _REFUSED
    if not queue_admits(world.queues, application.queue, memory_mb):
        return _REFUSED
    queue.running += 1
    queue.am_used_mb += memory_mb
    account(world, index, node, memory_mb, int64(1))
    application.state, application.node, application.started = RUNNING, node, world.shares.now[0]
    world.rules[0].first_start = min(world.rules[0].first_start, application.started)
    stage = world.stages[application.first_stage]
    a.compute(world, a.make(world, a.LEAD, application.first_stage), node, stage.lead_cpu, 0.0, stage.lead_wait)
    return _OFF_SWITCH


@inner
def _offer(world: World, index: int, node: int) -> int:
    application = world.applications[index]
    if application.state == ACCEPTED:
        return _offer_am(world, index, node)
    # Later pools come first, as reducers do before maps.
    for number in range(application.first_pool + application.pools - 1, application.first_pool - 1, -1):
        pool = world.pools[number]
        if pool.asked <= 0 or not (pool.reusable or pool.pending or pool.straggler != NONE):
            continue
        # Hadoop preempts reducers that starve their maps; never granting them comes to the same.
        if pool.feeder != NONE and world.pools[pool.feeder].pending and not world.pools[pool.feeder].held:
            continue
        fits = _has_room(world.nodes[node], world.rules[0], pool.memory_mb, pool.vcores)
        if not (fits and queue_admits(world.queues, application.queue, pool.memory_mb)):
            # No request passes one of higher priority. Reducers are withdrawn for a waiting map, not a speculative one.
            if pool.feeder != NONE and not world.pools[pool.feeder].pending:
                return _REFUSED
            continue
        verdict, task = _choose(world, number, node)
        if verdict != _DELAYED:
            container = grant(world, number, node, task)
            pool.asked -= 1
            world.containers[container].next, application.granted = application.granted, container
            a.wake_am(world, index)
        return verdict
    return _REFUSED


@inner
def node_heartbeat(world: World, node: int) -> None:
    rules, applications = world.rules[0], world.applications
    for index in range(len(applications)):
        applications[index].tried = applications[index].state != ACCEPTED and applications[index].state != RUNNING
    assigned = off_switch = 0
    while assigned < rules.max_assignments and off_switch < rules.max_off_switch_assignments:
        best = NONE
        for index in range(len(applications)):
            if applications[index].tried:
                continue
            if best == NONE or _comes_first(world, applications[index], applications[best]):
                best = index
        if best == NONE:
            return
        verdict = _offer(world, best, node)
        if verdict >= _LOCAL:
            assigned += 1
        else:
            applications[best].tried = 1
        if verdict == _OFF_SWITCH:
            off_switch += 1
        elif verdict == _DELAYED:
            _wake(world, node)
    _wake(world, node)


@inner
def release(world: World, number: int) -> None:
    """A node reports an ended container at once, without waiting for its heartbeat."""
    container, rules = world.containers[number], world.rules[0]
    pool, node = world.pools[container.pool], container.node
    account(world, pool.application, node, -pool.memory_mb, -pool.vcores)
    pool.held -= 1
    container.live, container.next, rules.free_container = 0, rules.free_container, number
    node_heartbeat(world, node)
    for index in range(len(world.applications)):
        if world.applications[index].state == RUNNING:
            a.wake_am(world, index)
