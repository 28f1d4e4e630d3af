"""What the commands that work on the store share. The daemon may be running or not."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from troika_agent.account import user_name
from troika_agent.terminal import show, show_json
from troika_sim.errors import InputError, TroikaError

if TYPE_CHECKING:
    from troika_tuner.config import Config
    from troika_tuner.store import Store

JobName = Annotated[str, typer.Argument(metavar="JOB", help="A job that troika.toml names, or a rule's USER/NAME.")]


def operator() -> str:
    """For the audit trail."""
    return os.environ.get("SUDO_USER") or user_name()


@contextlib.contextmanager
def open_store(
    path: Path | None, creating: bool = False, only: str | None = None
) -> Iterator[tuple["Config", "Store"]]:
    """`only` is as for `read_config`."""
    from troika_tuner import store
    from troika_tuner.config import read_config

    config = read_config(path, only)
    with store.opened(config.state, creating) as opened:
        yield config, opened


def refuse_other_host(path: Path | None) -> None:
    """A host that only reads the published settings would change an empty store, and could publish that."""
    from troika_tuner.config import read_config
    from troika_tuner.store import FILE_NAME

    config = read_config(path, only="")
    own, *shared = config.published_folders
    is_shared = any(any(folder.glob("*.json")) for folder in shared) or "://" in (config.publish or "")
    if is_shared and not own.exists() and not (config.state / FILE_NAME).exists():
        raise InputError(f"There is no store in {config.state}. Run this on the daemon's host, once that has started.")


def for_each_job(names: Iterable[str], work: Callable[[str], None]) -> None:
    """One job's error is raised only when the others have been done."""
    errors = []
    for name in names:
        try:
            work(name)
        except TroikaError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def show_done(sentence: str, json: bool, **fields: object) -> None:
    if json:
        show_json({"summary": sentence, **fields})
    else:
        show(sentence)
