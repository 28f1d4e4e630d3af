"""troika approve, rollback and publish."""

import time
from typing import Annotated

import typer

from troika_agent.commands import Json
from troika_sim.errors import InputError
from troika_tuner.cli.options import ConfigFile
from troika_tuner.cli.stored import JobName, for_each_job, open_store, operator, refuse_other_host, show_done


def approve(name: JobName, config_file: ConfigFile = None, json: Json = False) -> None:
    """Give a job's proven settings to its production runs, which the daemon then watches."""
    from troika_sim.settings import spelt
    from troika_tuner.rollout import releases
    from troika_tuner.rollout.publishing import Publisher

    refuse_other_host(config_file)
    with open_store(config_file, only=name) as (config, store):
        release = releases.approve(store, config.job(name), operator(), time.time())
        Publisher(store, config).publish(name, time.time())
    show_done(f"Approved for {name}: {releases.as_text(release.changes)}", json, settings=spelt(release.changes))


def rollback(
    name: JobName,
    reason: Annotated[str, typer.Option(help="For the audit trail.")] = "Rolled back by hand.",
    config_file: ConfigFile = None,
    json: Json = False,
) -> None:
    """Withdraw a job's latest approved settings. Those from before them, if any, apply again."""
    from troika_agent.secrets import mask_secrets
    from troika_sim.settings import spelt
    from troika_tuner.rollout import published, releases
    from troika_tuner.rollout.publishing import Publisher

    refuse_other_host(config_file)
    with open_store(config_file, only=name) as (config, store):
        publisher, now = Publisher(store, config), time.time()
        active = published.active(store.releases(name))
        # After a restore, the published file may have settings that the store does not.
        if publisher.has_unknown_release(name):
            store.log(now, operator(), "rollback", name, mask_secrets(reason))
        elif active:
            releases.roll_back(store, active[-1], operator(), mask_secrets(reason), now, "operator")
        else:
            job = config.job(name)
            publisher.publish(name, now)
            raise InputError(f"{job.name} has no approved settings to roll back.")
        publisher.publish(name, now)
        left = releases.changes_in_force(store, config.jobs[name]) if name in config.jobs else {}
    show_done(f"Rolled back. {name} now gets {releases.as_text(left) or 'no settings'}.", json, settings=spelt(left))


def publish(config_file: ConfigFile = None, json: Json = False) -> None:
    """Make the published settings agree with the store and troika.toml, as after restoring a backup."""
    from troika_tuner.rollout.publishing import Publisher

    refuse_other_host(config_file)
    with open_store(config_file) as (config, store):
        publisher = Publisher(store, config.with_found(store.found_jobs()))
        try:
            for_each_job(publisher.names(), lambda name: publisher.publish(name, time.time()))
        finally:
            publisher.publish_found_jobs()
    show_done("The published settings are up to date.", json)
