"""Merges a job's approved settings into the command that its scheduler gives to `troika run`."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from troika_agent.account import user_name
from troika_sim import settings as s
from troika_sim.errors import InputError
from troika_tuner import dialects
from troika_tuner.config import Config, Job, read_config
from troika_tuner.config.loader import jobs_of_application
from troika_tuner.dialects import placeholders
from troika_tuner.records import tags
from troika_tuner.records.release import Release
from troika_tuner.rollout import delivery, exit_statuses, published


@dataclass(frozen=True, kw_only=True)
class Wrapped:
    config: Config
    job: Job
    command: list[str]
    run_tag: tags.RunTag
    command_tag: str
    withheld: str | None
    """Why it lacks the latest settings."""
    release: Release | None
    waits_for_job: bool

    def leave_status(self, status: int) -> None:
        """A command that only submits its job has not shown that the job succeeded."""
        if status or self.waits_for_job:
            exit_statuses.leave(self.config, self.job, self.run_tag, self.command_tag, status)
        if status and self.release and self.job.is_scheduled:
            exit_statuses.mark_failed(self.config, self.job, self.release)


def is_troikas(command: Sequence[str]) -> bool:
    """A trial, or a run that has its settings already."""
    dialect = dialects.of_command(command)
    given = dialect.settings_in(command).get(dialect.tags_key, "").split(",")
    return tags.run_tag(given) is not None or any(map(tags.is_trial, given))


def find_job(config_file: Path | None, command: Sequence[str]) -> str | None:
    """By the name that YARN will give the command. None where no job has that name."""
    dialect = dialects.recognise(command[:1])
    yarn_name = dialect.yarn_name(command) if dialect else None
    if dialect is None or yarn_name is None:
        raise InputError("The name that YARN will give the command is not known. Pass --job.")
    if dialect.runs_outside_yarn(command):
        return None
    user = dialect.proxy_user(command) or os.environ.get("HADOOP_USER_NAME") or user_name()
    names = jobs_of_application(config_file, user, yarn_name, dialect.queue_in(command))
    if len(names) > 1:
        raise InputError(f"The jobs {' and '.join(names)} both match the command. Pass --job.")
    return names[0] if names else None


def wrap(config_file: Path | None, name: str, step: str, command: list[str], run_id: str, attempt: int) -> Wrapped:
    config = read_config(config_file, name)
    recognised = dialects.recognise(command[:1])
    job = config.job(name).with_engine(recognised.engine if recognised else "")
    delivery.check_step(job, step)
    position, dialect = _flags_position(job, step, command), job.dialect(step)
    # The input may have outgrown proven settings, and only the daemon can tell. A retry does not wait for that.
    releases = [
        one
        for one in published.read(config, job).releases
        if not ((one.experiment or attempt > 1) and exit_statuses.has_failed(config, job, one))
    ]
    release = published.for_run(job, releases, attempt, is_tagged=True, now=time.time())
    withheld = published.objection(job, releases[-1]) if releases else None
    if release and (key := _changed_by_owner(job, step, release, command)):
        release, withheld = None, f"its owner has changed {key}"
    run_tag, command_tag = tags.of_run(name, run_id, attempt, release.id if release else 0), tags.of_command()
    texts = delivery.step_texts(config, job, step, release, command) if release else {}
    texts |= delivery.tag_texts(dialect, command, run_tag.text, command_tag)
    merged = [*command[:position], *dialect.flags(texts, command), *command[position:]]
    return Wrapped(
        config=config,
        job=job,
        command=merged,
        run_tag=run_tag,
        command_tag=command_tag,
        withheld=withheld,
        release=release,
        waits_for_job=dialect.waits_for_job(command),
    )


def _flags_position(job: Job, step: str, command: list[str]) -> int:
    """After the command's own options, or else where troika.toml has them after the same words."""
    dialect, known = job.dialect(step), job.steps[step]
    position = dialect.flags_position(command) if dialect.recognises(command[:1]) else None
    if position is not None:
        return position
    if not known:
        raise InputError(
            f"Troika does not know where {command[0]} takes flags. Give {job.name} a command with {{settings}}."
        )
    for position, word in enumerate(known):
        if placeholders.SETTINGS in placeholders.used_in(word) and known[:position] == command[:position]:
            return position
    raise InputError(f"The command differs from that of {job.name} before {{settings}}, so its flags have no place.")


def _changed_by_owner(job: Job, step: str, release: Release, command: list[str]) -> str | None:
    """The first of Troika's settings that the command gives another value than it had, or no longer gives."""
    dialect = job.dialect(step)
    today = dialect.settings_in_files(command) | dialect.settings_in(command)
    proven_on = dialect.settings_in(job.steps[step])
    for scoped_key in release.changes | release.owner_values:
        key = scoped_key if job.is_black_box else s.bare(scoped_key)
        is_meant = job.is_black_box or s.step_of(scoped_key) in ("", step)
        if is_meant and today.get(key) != proven_on.get(key):
            value = today.get(key) if job.is_black_box or key not in today else s.catalogued(today).get(key)
            if value not in release.owner_values.get(scoped_key, ()):
                return key
    return None
