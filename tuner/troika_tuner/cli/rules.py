"""troika rules."""

import time
from collections import Counter
from typing import TYPE_CHECKING

from troika_agent.commands import Json
from troika_agent.terminal import say, show, show_json, show_table
from troika_sim.errors import InputError
from troika_tuner.cli.options import ConfigFile
from troika_tuner.cli.stored import open_store

if TYPE_CHECKING:
    from troika_tuner.rollout.discovery import Candidate

_MOST_NAME_WIDTH = 80


def rules(config_file: ConfigFile = None, json: Json = False) -> None:
    """Preview the jobs that the rules in troika.toml opt in, and those that they leave out. Nothing is changed."""
    from troika_sim.engines.findings import counted
    from troika_tuner.rollout import discovery
    from troika_tuner.rollout.matching import Listing
    from troika_tuner.rollout.run_sources import FolderSource
    from troika_tuner.store import in_memory

    with open_store(config_file) as (config, store), in_memory() as unsaved:
        if not config.rules:
            raise InputError(f"{config.path} has no rule. Add a [rules.NAME] table, as in docs/scheduled.md.")
        unsaved.replace_history_index(store.history_index())
        listing = Listing(FolderSource(config, unsaved, time.time()).recent(0))
        candidates = discovery.candidates(config, listing, store.found_jobs(), time.time())
    opted_in = [candidate for candidate in candidates if candidate.left_out is None]
    counts = Counter(candidate.rule for candidate in opted_in)
    for rule in config.rules:
        for pattern in rule.idle_exclusions([candidate.found for candidate in candidates]):
            say(f"rules.{rule.name}.exclude has '{pattern}', which matches no job. For all of a user's, write USER/*.")
    if json:
        summaries = [
            {"name": rule.name, "jobs": counts[rule.name], "max_experiments": rule.keys.max_experiments}
            for rule in config.rules
        ]
        show_json({"rules": summaries, "jobs": list(map(_row, candidates))})
        return
    for rule in config.rules:
        jobs = counted(counts[rule.name], "job")
        show(f"rules.{rule.name} opts in {jobs}, and experiments on up to {rule.keys.max_experiments} at a time.")
    heads = ("job", "rule", "queue", ">runs", ">GB-hours a day")
    if opted_in:
        show()
        show_table(heads, map(_cells, opted_in))
    if left_out := [candidate for candidate in candidates if candidate.left_out]:
        show()
        show_table((*heads, "left out, as"), ((*_cells(candidate), candidate.left_out) for candidate in left_out))


def _row(candidate: "Candidate") -> dict[str, object]:
    found = candidate.found
    return {
        "job": found.job,
        "user": found.user,
        "name": found.name,
        "queue": found.queue,
        "rule": candidate.rule,
        "runs": candidate.runs,
        "gb_hours_a_day": found.gb_hours_a_day,
        "left_out": candidate.left_out,
    }


def _cells(candidate: "Candidate") -> tuple[object, ...]:
    found = candidate.found
    name = found.job[:_MOST_NAME_WIDTH] if candidate.left_out else found.job
    return name, candidate.rule, found.queue, candidate.runs, f"{found.gb_hours_a_day:,.1f}"
