"""Works out a query's settings from its session's configuration and its own, and keeps nothing else of either."""

import re
from collections.abc import Mapping
from typing import Any

from troika_agent.history import hive_queries
from troika_agent.history.properties import YARN_KEYS, digest
from troika_sim import settings as s
from troika_sim.engines.tez.details import AM_SETTINGS, PREFIXES
from troika_sim.values import other_options

HOOK_FOLDER = "hive.hook.proto.base-directory"
PROTO_FOLDER = "tez.history.logging.proto-base-dir"
SIMPLE_FOLDER = "tez.simple.history.logging.dir"
POOL_QUEUES = "hive.server2.tez.default.queues"
WORKFLOW = "oozie.job.id"
_RESTRICTED = "hive.conf.restricted.list"
_AUTHORIZES = "hive.security.authorization.enabled"
_WHITELIST = "hive.security.authorization.sqlstd.confwhitelist"
_FROM_MAPREDUCE = {s.TEZ_CONTAINER_MB: s.MAP_MB, s.TEZ_VCORES: s.MAP_VCORES, s.TEZ_AM_MB: s.MR_AM_MB}
"""What Hive takes where a setting of its own is unset, or -1."""
_SETTINGS = {key for key in (*s.CATALOGUE, *s.NEW_NAMES) if key.startswith(PREFIXES)}
_WANTED = {*_SETTINGS, *_FROM_MAPREDUCE.values(), s.MAP_HEAP, s.REDUCES, *s.CATALOGUE[s.REDUCES].old_names, *YARN_KEYS}
_WANTED |= {hive_queries.ID_KEY, hive_queries.NAME_KEY, hive_queries.TAG_KEY, HOOK_FOLDER, POOL_QUEUES, WORKFLOW}
_WANTED |= {
    hive_queries.TROIKA_TAGS_KEY,
    hive_queries.SHARED_KEY,
    _RESTRICTED,
    _AUTHORIZES,
    _WHITELIST,
    f"{_WHITELIST}.append",
}


def wanted(conf: Mapping[str, object]) -> dict[str, str]:
    """Under their present names, which win over old ones."""
    found = {key: str(conf[key]) for key in _WANTED if conf.get(key) is not None}
    renamed = {s.NEW_NAMES[key]: value for key, value in found.items() if key in s.NEW_NAMES}
    return renamed | {key: value for key, value in found.items() if key not in s.NEW_NAMES}


def of_query(session: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """A running ApplicationMaster ignores a query's values for its settings."""
    return {**session, **own} | {key: session[key] for key in AM_SETTINGS if key in session}


def _refused(conf: Mapping[str, str]) -> tuple[str, ...]:
    """The settings that the server does not let a client set, as HiveConf.verifyAndSet decides."""
    keys = {key for key in (*_SETTINGS, s.REDUCES) if key in s.CATALOGUE}
    restricted = tuple(filter(None, map(str.strip, conf.get(_RESTRICTED, "").split(","))))
    refused = {key for key in keys if key.startswith(restricted)}
    if conf.get(_AUTHORIZES, "").lower() == "true" and conf.get(_WHITELIST, "").strip():
        pattern = "|".join(filter(None, (conf[_WHITELIST], conf.get(f"{_WHITELIST}.append"))))
        try:
            refused |= {key for key in keys if not re.fullmatch(pattern, key)}
        except re.error:
            refused = keys  # Java's syntax goes beyond Python's.
    return tuple(sorted(refused))


def facts(conf: Mapping[str, str]) -> dict[str, Any]:
    """The fields of an Application that come from its configuration."""
    known = s.catalogued(conf)
    has_own_size = s.TEZ_CONTAINER_MB in known
    # DagUtils.getContainerJavaOpts: hive.tez.java.opts counts only beside hive.tez.container.size.
    java_options = conf.get(s.TEZ_HEAP if has_own_size and conf.get(s.TEZ_HEAP) else s.MAP_HEAP, "")
    settings = {key: known[other] for key, other in _FROM_MAPREDUCE.items() if known.get(other, 0) > 0}
    settings |= {key: value for key, value in known.items() if key.startswith(PREFIXES) and key != s.TEZ_HEAP}
    settings |= s.catalogued({s.TEZ_HEAP: java_options})
    # Hive's -1, like zero, leaves the count to its estimate.
    settings[s.REDUCES] = known.get(s.REDUCES, 0)
    return {
        "settings": settings,
        "fixed": _refused(conf),
        "java_options": {s.TEZ_HEAP: digest(" ".join(other_options(java_options).split()))},
        "yarn": {key: conf[key].strip() for key in YARN_KEYS if key in conf},
    }
