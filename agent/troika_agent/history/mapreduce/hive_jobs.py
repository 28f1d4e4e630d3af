"""What the configuration of a MapReduce job says of the Hive query that it is a stage of."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus

from troika_agent.history import hive_queries
from troika_agent.history.properties import digest, troika_tags
from troika_agent.secrets import mask_secrets
from troika_sim import settings as s

_JOB_NAME = "mapreduce.job.name"
_WORKFLOW = "mapreduce.workflow.id"
_STAGE = "mapreduce.workflow.node.name"
SUCCESSORS = "mapreduce.workflow.adjacency."
"""Followed by a stage's name."""
KEYS = (_JOB_NAME, _WORKFLOW, _STAGE, hive_queries.NAME_KEY, hive_queries.TAG_KEY, hive_queries.TEXT_KEY)
_STAGE_SUFFIX = re.compile(r"\s*\(Stage-\d+\)\s*\Z")
_MOVE_STAGE = "Stage-0"
"""It moves a query's output into place."""


def is_of_hive(values: Mapping[str, str]) -> bool:
    return values.get(_WORKFLOW, "").startswith("hive_")


def _text(values: Mapping[str, str]) -> str:
    """Later releases of Hive URL-encode it."""
    text = values.get(hive_queries.TEXT_KEY, "")
    return text if " " in text else unquote_plus(text)


def fixes_reducers(values: Mapping[str, str]) -> bool:
    """Whether Hive would ignore mapreduce.job.reduces here: for a stage of maps alone, or for a final ORDER BY."""
    count = s.catalogued(values).get(s.REDUCES)
    if count != 1:
        return count == 0
    stage, text = values.get(_STAGE, ""), _text(values)
    is_last = values.get(SUCCESSORS + stage, _MOVE_STAGE) == _MOVE_STAGE
    if text:
        return is_last and hive_queries.ends_in_one_reducer(hive_queries.words_of(text))
    return is_last and any(stage in after.split(",") for key, after in values.items() if key.startswith(SUCCESSORS))


def facts(values: Mapping[str, str], tags: tuple[str, ...]) -> dict[str, Any]:
    """Unless somebody named the job, Hive names it by a piece of the query's text."""
    job_name = values.get(_JOB_NAME, "")
    piece, is_unnamed = _STAGE_SUFFIX.subn("", job_name)
    given = values.get(hive_queries.NAME_KEY) or ("" if is_unnamed else job_name)
    name = hive_queries.query_name(given, _text(values) or piece)
    return {
        "name": f"{name.name} ({mask_secrets(values.get(_STAGE, ''))})",
        "yarn_name": mask_secrets(job_name) if given and job_name.startswith(given) else "",
        "query": digest(values[_WORKFLOW].removeprefix("hive_")),
        "troika_tags": tuple(dict.fromkeys((*tags, *name.tags, *troika_tags(values.get(hive_queries.TAG_KEY, ""))))),
    }
