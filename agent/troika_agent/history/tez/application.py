"""Makes an Application of one DAG, its session and Hive's record of its query."""

import re

from troika_agent.history import hive_queries
from troika_agent.history.properties import digest, group, troika_tags
from troika_agent.history.tez import configuration, determinism, plan
from troika_agent.history.tez.hook import HookRecord
from troika_agent.history.tez.session import Dag, Session
from troika_agent.secrets import mask_secrets
from troika_sim import settings as s
from troika_sim.engines.tez.details import HeldContainer, TezDetails, Vertex
from troika_sim.run import Application, Status, Task

_ENDINGS: dict[str, Status] = {"SUCCEEDED": "succeeded", "FAILED": "failed", "ERROR": "failed", "KILLED": "killed"}
_DIRECTORY = re.compile(r"""\boverwrite\s+(local\s+)?directory\s+(?:'([^']*)'|"([^"]*)")""", re.IGNORECASE)
_NORMAL_GRANT_SECONDS = 5.0
"""From a vertex's first request to a container's launch: a few heartbeats, and Tez's wait for locality."""
_WRITING_WORDS = {"insert", "create", "update", "delete", "merge", "alter"}


def _containers(session: Session, dag: Dag, tasks: tuple[Task, ...], seconds: float) -> dict[str, HeldContainer]:
    """Those that ran its tasks, for as long as they were held while it ran."""
    by_container: dict[str, list[Task]] = {}
    for task in tasks:
        by_container.setdefault(task.executor, []).append(task)
    found, origin_ms = {}, dag.submitted.time_ms
    for number, its_tasks in by_container.items():
        first, last = min(task.start for task in its_tasks), max(task.end for task in its_tasks)
        launch_ms, stop_ms = session.launches_ms.get(number), session.stops_ms.get(number)
        launched = first if launch_ms is None else min(first, (launch_ms - origin_ms) / 1000)
        stopped = seconds if stop_ms is None else min(seconds, (stop_ms - origin_ms) / 1000)
        found[number] = HeldContainer(max(0.0, launched), max(last, stopped), was_warm=launched < 0)
    return found


def _worker_wait_seconds(vertices: tuple[Vertex, ...], containers: dict[str, HeldContainer], seconds: float) -> float:
    ready = min((vertex.ready for vertex in vertices if vertex.table), default=seconds)
    return max(0.0, min((held.start for held in containers.values()), default=0.0) - ready - _NORMAL_GRANT_SECONDS)


def _directories(text: str) -> list[str]:
    found = _DIRECTORY.findall(text)
    return [mask_secrets(("file://" if is_local else "") + (single or double)) for is_local, single, double in found]


def _has_unknown_output(words: list[str], tables: tuple[str, ...], directories: list[str]) -> bool:
    return not tables and (not words or sum(word in _WRITING_WORDS for word in words) > len(directories))


def _own_conf(session: Session, query_id: str, hook: HookRecord | None) -> dict[str, str] | None:
    """A session keeps the configuration of the query that started it."""
    if hook:
        return hook.conf
    return session.conf if query_id and session.conf.get(hive_queries.ID_KEY) == query_id else None


def _is_shared(session: Session, own: dict[str, str], has_other_dag: bool) -> bool:
    """A session that was opened under the query's own tag is its command's, however many queries that has."""
    if session.conf.get(configuration.POOL_QUEUES, "").strip() or own.get(hive_queries.SHARED_KEY):
        return True
    tags = own.get(hive_queries.TROIKA_TAGS_KEY)
    return has_other_dag and not (tags and tags == session.conf.get(hive_queries.TROIKA_TAGS_KEY))


def application_of(session: Session, dag: Dag, hook: HookRecord | None, has_later_dag: bool) -> Application:
    _, cluster_start, serial, number = dag.id.split("_")
    query_id, text, scanned = plan.query_id(dag), plan.query_text(dag), plan.scanned(dag)
    own = _own_conf(session, query_id, hook)
    has_own_settings, own = own is not None, own or {}
    name = hive_queries.query_name(own.get(hive_queries.NAME_KEY) or plan.given_name(dag), text or " ".join(scanned))
    facts = configuration.facts(configuration.of_query(session.conf, own))
    facts["settings"] |= s.catalogued({s.TEZ_QUEUE: dag.submitted.facts.get("queueName", "").removeprefix("root.")})
    status = _ENDINGS[dag.finished.facts["status"]] if dag.finished else "incomplete"
    seconds = max(0, (dag.finished.time_ms if dag.finished else dag.last_ms) - dag.submitted.time_ms) / 1000
    tasks, words, directories = tuple(dag.tasks.values()), hive_queries.words_of(text), _directories(text)
    tables = (*(hook.tables_written if hook else ()), *plan.tables_written(dag))
    tag_texts = (*name.tags, own.get(hive_queries.TAG_KEY, ""), own.get(hive_queries.TROIKA_TAGS_KEY, ""))
    tags = tuple(dict.fromkeys(troika_tags(",".join(tag_texts))))
    vertices, containers = plan.vertices(dag), _containers(session, dag, tasks, seconds)
    return Application(
        id=dag.id,
        session=f"application_{cluster_start}_{serial}",
        query=digest(query_id),
        engine="tez",
        status=status,
        started_ms=dag.submitted.time_ms,
        seconds=seconds,
        task_count=len({(task.stage, task.index) for task in tasks if task.succeeded}),
        name=name.name,
        user=(hook and hook.user) or dag.submitted.facts.get("user") or session.user,
        worker_wait_seconds=_worker_wait_seconds(vertices, containers, seconds),
        version=session.version,
        tasks=tasks,
        troubles=tuple(sorted(dag.troubles)),
        error=dag.error if status == "failed" else "",
        group=group(own.get(configuration.WORKFLOW, ""), ",".join(tags)),
        troika_tags=tags,
        written=tuple(dict.fromkeys((*tables, *directories))),
        has_unknown_output=_has_unknown_output(words, tables, directories),
        details=TezDetails(
            vertices=vertices,
            edges=plan.edges(dag),
            containers=containers,
            hazards=determinism.hazards(words, scanned, hook.tables_read if hook else ()),
            ends_in_one_reducer=hive_queries.ends_in_one_reducer(words),
            has_settings=bool(session.conf or own),
            has_own_settings=has_own_settings,
            is_shared=_is_shared(session, own, has_other_dag=has_later_dag or int(number) > 1),
        ),
        **facts,
    )
