"""The text of a first troika.toml, from a cluster's queues and the jobs in its history."""

import itertools
import json
import re
from collections.abc import Sequence

from troika_agent.secrets import mask_secrets
from troika_sim.cluster import Cluster
from troika_sim.engines.findings import counted
from troika_tuner import dialects
from troika_tuner.analysis.init_jobs import ListedJob
from troika_tuner.dialects.base import Dialect

_HEAD = """\
# Troika's jobs and their rules. After editing, run `troika check`.
# A job with no command is only observed. Nothing runs until a job has a command and repeatable = true.
# To tune one on its scheduled runs instead, give it tune = "scheduled", and start it through `troika run`.

cluster = {cluster}
# scratch = "troika-scratch"    # where trials write: this HDFS folder, in the user's home unless it starts with /
{kerberos}
# The cluster's queues: {queues}.
"""
_KERBEROS = """\
# The cluster uses Kerberos. Without these two, Troika uses your ticket. A job may have its own.
# keytab = "/etc/security/keytabs/troika.keytab"
# principal = "troika@EXAMPLE.COM"
"""
_RULES = """\
# command = {command}
# files = {files}    # on this host only; staged beside the command
# repeatable = true    # running it again, or killing it half-way, does no harm
# objective = "time"    # or "cost"
"""
_SPARE_QUEUE = re.compile("tun|test|dev|adhoc|sandbox", re.IGNORECASE)


def fill(cluster_file: str, cluster: Cluster, is_secure: bool, jobs: Sequence[ListedJob]) -> str:
    parents = {queue.parent for queue in cluster.scheduler.queues}
    queues = [queue.path.removeprefix("root.") for queue in cluster.scheduler.queues if queue.path not in parents]
    listed = ", ".join(map(_quote, queues)) or "not in the site files"
    text = _HEAD.format(cluster=_quote(cluster_file), kerberos=_KERBEROS if is_secure else "", queues=listed)
    if not jobs:
        example = _rules(dialects.DIALECTS[0])
        return f"{text}\n# No history was found. A job looks like this:\n# [jobs.nightly]\n{example}"
    names: set[str] = set()
    for job in jobs:
        stem = re.sub(r"[^a-z0-9]+", "-", job.totals.name.lower()).strip("-")[:40] or "job"
        candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        name = next(candidate for candidate in candidates if candidate not in names)
        names.add(name)
        text += _table(name, job, queues)
    return text


def _table(name: str, job: ListedJob, queues: list[str]) -> str:
    totals = job.totals
    runs = f"{counted(totals.runs, 'run')} of about {totals.median_seconds:,.0f} s"
    held = f"holding {totals.memory_gb_hours:,.2f} GB-hours, of which {totals.wasted_gb_hours:,.2f} went unused"
    lines = ["", f"# {totals.engine}: {runs}, {held}.", f"[jobs.{name}]", f"match = {_quote(job.match)}"]
    if re.fullmatch(r"[\w.@-]+", totals.user):
        lines.append(f"match_user = {_quote(totals.user)}    # whose runs of that name are this job's")
        lines.append(f"# user = {_quote(totals.user)}    # who its trials run as")
    if job.input_paths:
        lines.append(f"# inputs = {_quote(list(map(mask_secrets, job.input_paths[:5])))}    # as in its latest run")
    if spare := next(filter(_SPARE_QUEUE.search, queues), None):
        lines.append(f"queue = {_quote(spare)}    # for trials only")
    else:
        lines.append(f"# queue = {_quote(next(iter(queues), 'default'))}    # for trials only")
    return "\n".join([*lines, _rules(dialects.of_engine(totals.engine))])


def _rules(dialect: Dialect) -> str:
    return _RULES.format(command=_quote(dialect.example_command), files=_quote([dialect.example_file]))


def _quote(value: str | list[str]) -> str:
    """JSON's strings are TOML's too, but for DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
