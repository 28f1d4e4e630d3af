"""troika settings. Every scheduled run waits for it, so it has its own small parser and loads little."""

import argparse
import sys
import time
from pathlib import Path

from troika_agent.history.hive_queries import SHARED_KEY
from troika_agent.terminal import say, show
from troika_sim.errors import InputError, TroikaError
from troika_tuner import dialects
from troika_tuner.config import Config, Job, read_config
from troika_tuner.dialects import formats, hive_session
from troika_tuner.records import tags
from troika_tuner.records.release import Release
from troika_tuner.rollout import delivery, published

SUMMARY = "Print the approved settings that a job should start with. It needs no daemon or cluster."


def main() -> None:
    given = _parser().parse_args(sys.argv[2:])
    is_sql = given.format == formats.SQL
    if is_sql != (given.put_back is not None):
        raise InputError("--format sql and --put-back FILE go together, as a session keeps what is set in it.")
    delivery.check_attempt(given.attempt)
    config = read_config(given.config, given.job)
    job = config.job(given.job)
    delivery.check_step(job, given.step)
    if is_sql or given.format in formats.DIALECT_FORMATS:
        job = job.with_engine(dialects.named("hive" if is_sql else given.format).engine)
    job, texts, release = _texts(config, job, given.step, given.attempt, is_tagged=given.run_id is not None)
    owners_texts = delivery.owners_texts(job, given.step, release) if release and is_sql else {}
    if is_sql and (why := hive_session.objection(texts, owners_texts)):
        say(f"The settings of {job.name} are not applied: {why}.")
        texts, release = {}, None
    dialect, command = job.dialect(given.step), job.steps[given.step]
    # Before its first run has been read, a guess at the engine could give it a flag that it refuses.
    if given.run_id is not None and (job.knows_engine or not job.is_scheduled):
        tag = tags.of_run(job.name, given.run_id, given.attempt, release.id if release else 0)
        texts |= delivery.tag_texts(dialect, [] if is_sql else command, tag.text)
        texts |= {SHARED_KEY: "true"} if is_sql else {}
    if is_sql:
        text, put_back = hive_session.statements(texts, owners_texts)
        # Written first, so that nothing is set that could not be put back.
        with given.put_back as file:
            file.write(put_back)
    else:
        text = formats.export(texts, dialect, given.format, command)
    if text:
        show(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="troika settings", description=SUMMARY)
    parser.add_argument("job", metavar="JOB")
    parser.add_argument("--format", choices=formats.FORMATS, help="Default: as the job's command takes them.")
    parser.add_argument("--json", action="store_const", const="json", dest="format", help="The same as --format json.")
    parser.add_argument(
        "--put-back",
        type=argparse.FileType("w"),
        metavar="FILE",
        help="With --format sql: gets the statements to run after the query.",
    )
    parser.add_argument("--step", default="", help="For a workflow: the STEP of its {settings:STEP}.")
    parser.add_argument("--run-id", help="The scheduler's id for this run. It becomes a tag by which Troika finds it.")
    parser.add_argument("--attempt", type=int, default=1, help="From 1 up. A retry gets the last known-good settings.")
    parser.add_argument("--config", type=Path, metavar="FILE", help="Default: ./troika.toml, then in /etc/troika.")
    return parser


def _texts(
    config: Config, job: Job, step: str, attempt: int, is_tagged: bool
) -> tuple[Job, dict[str, str], Release | None]:
    """With the job's engine filled in, and their release. Whatever is wrong on Troika's side, the job starts."""
    try:
        file = published.read(config, job)
        job = job.with_engine(file.engine)
        if file.releases and (why := published.objection(job, file.releases[-1])):
            say(f"The latest settings of {job.name} are not applied: {why}.")
        if release := published.for_run(job, file.releases, attempt, is_tagged, time.time()):
            return job, delivery.step_texts(config, job, step, release, job.steps[step]), release
    except (TroikaError, OSError) as error:
        say(f"{job.name} gets no settings, as they cannot be read: {error}")
    return job, {}, None
