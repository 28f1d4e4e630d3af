"""troika daemon, status, pause, resume, audit and backup."""

import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from troika_agent.commands import Json
from troika_agent.terminal import say, show, show_json, show_table
from troika_sim.errors import InputError
from troika_tuner.cli.options import ConfigFile
from troika_tuner.cli.stored import for_each_job, open_store, operator, refuse_other_host, show_done


def daemon(
    config_file: ConfigFile = None,
    once: Annotated[
        bool, typer.Option("--once", help="Read new runs, decide for every job, publish and exit. It starts no trial.")
    ] = False,
) -> None:
    """Tune jobs, and watch their production runs. It reloads troika.toml when that changes."""
    from troika_tuner.daemon.setup import Setup

    setup = Setup.read(config_file)
    if once:
        from troika_tuner.daemon.once import look_once

        say(look_once(setup))
        return
    from troika_tuner.daemon.service import Service

    Service(setup).run()


def status(config_file: ConfigFile = None, json: Json = False) -> None:
    """Show what the daemon is doing, each job's state, and open problems."""
    from troika_tuner.daemon.window import read_window
    from troika_tuner.rollout.status import job_status
    from troika_tuner.store import FILE_NAME, is_locked

    with open_store(config_file) as (config, store):
        window = read_window(config.daemon, f"{config.path}: daemon")
        night, is_running = window.night(time.time()), is_locked(config.state)
        spent = store.spent_in(night.name) if night else []
        jobs = [job_status(store, job) for job in config.jobs.values()]
        state, incidents = store.daemon_state(), store.incidents()
    if config.publish and not (config.state / FILE_NAME).exists():
        say(f"There is no store in {config.state}. If the daemon is on another host, only that knows the jobs' states.")
    if json:
        gb_hours = sum(trial.gb_hours for trial in spent)
        show_json(
            {
                "running": is_running,
                "paused": bool(state.paused_by),
                "last_cycle": state.last_cycle,
                "tonight": {"night": night.name, "runs": len(spent), "gb_hours": gb_hours} if night else None,
                "jobs": jobs,
                "problems": incidents,
            }
        )
        return
    if is_running:
        running = "A daemon or a tuning is running."
    elif state.last_once:
        running = f"No daemon is running. troika daemon --once last ran at {_local_time(state.last_once)}."
    else:
        running = "No daemon is running, so no job is being watched."
    show(f"{running} Paused by {state.paused_by}." if state.paused_by else running)
    if night:
        show(f"Tonight: {len(spent)} of {config.daemon.max_runs} runs.")
    else:
        show(f"No trials now, as {window.why_closed(time.time())}.")
    if state.last_cycle:
        show(f"Last cycle: {state.last_cycle}")
    show()
    show_table(("job", "state", ""), ((job.job, job.state, job.detail) for job in jobs))
    if incidents:
        show()
        rows = ((_local_time(incident.since), incident.job, incident.text) for incident in incidents)
        show_table(("problem since", "job", ""), rows)


def pause(config_file: ConfigFile = None, json: Json = False) -> None:
    """Kill the daemon's trial and withdraw every experiment, until resumed. Watching and rolling back go on."""
    from troika_tuner.rollout import experiments
    from troika_tuner.rollout.publishing import Publisher

    def publish(name: str) -> None:
        with open_store(config_file, only=name) as (config, store):
            Publisher(store, config).publish(name, time.time())

    refuse_other_host(config_file)
    _set_paused(config_file, True)
    with open_store(config_file, only="") as (_, store), store.transaction():
        withdrawn = [name for name in store.jobs_with_releases() if experiments.end(store, name)]
    for_each_job(withdrawn, publish)
    show_done("Paused. No job gets an experiment, and the daemon kills its trial if it has one.", json, paused=True)


def resume(
    name: Annotated[str | None, typer.Argument(metavar="[JOB]", help="One whose experiments have stopped.")] = None,
    config_file: ConfigFile = None,
    json: Json = False,
) -> None:
    """Let the daemon run trials and experiments again."""
    from troika_tuner.rollout import experiments

    refuse_other_host(config_file)
    if name is None:
        _set_paused(config_file, False)
        show_done("Resumed.", json, paused=False)
        return
    with open_store(config_file, only=name) as (config, store), store.transaction():
        if experiments.reason_to_stop(store, config.job(name).name) is None:
            raise InputError(f"The experiments of {name} have not been stopped. To end a pause, leave the name out.")
        experiments.resume(store, name)
        store.log(time.time(), operator(), "resume", name)
    show_done(f"{name} gets experiments again from the daemon's next look.", json)


def audit(
    name: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Default: every job.")] = None,
    config_file: ConfigFile = None,
    json: Json = False,
) -> None:
    """Show who changed what and why, and every alert."""
    with open_store(config_file, only="") as (_, store):
        entries = store.audit(name)
    if json:
        show_json({"entries": entries})
        return
    rows = ((_local_time(entry.time), entry.who, entry.action, entry.job, entry.detail) for entry in entries)
    show_table(("when", "who", "what", "job", ""), rows)


def backup(
    target: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write. It must not exist.")],
    config_file: ConfigFile = None,
    json: Json = False,
) -> None:
    """Copy the store as of one moment, while the daemon runs."""
    from troika_agent.files import reading
    from troika_tuner import store
    from troika_tuner.config import read_config

    state = read_config(config_file, only="").state
    if not (state / store.FILE_NAME).exists():
        raise InputError(f"There is no store in {state} to back up.")
    with reading(target):
        target.touch(mode=0o600, exist_ok=False)
    try:
        store.back_up(state, target)
    except BaseException:
        target.unlink()
        raise
    show_done(f"Wrote {target}", json, path=str(target))


def _set_paused(config_file: Path | None, is_paused: bool) -> None:
    with open_store(config_file, creating=True, only="") as (_, store), store.transaction():
        store.update_daemon_state(paused_by=operator() if is_paused else None)
        store.log(time.time(), operator(), "pause" if is_paused else "resume")


def _local_time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}"
