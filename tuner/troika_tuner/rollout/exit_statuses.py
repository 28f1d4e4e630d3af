"""The folder in which `troika run` leaves each command's exit status for the daemon.

Any user may leave one. All is in the name of an empty file, so the daemon never opens what a stranger wrote.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from troika_tuner.config import Config, Job
from troika_tuner.records import tags
from troika_tuner.records.release import Release
from troika_tuner.rollout import published

if TYPE_CHECKING:
    from troika_agent.fs.base import FileSystem

FOLDER = "exit-statuses"
_DROP_BOX = 0o1733
_KEPT_SECONDS = 8 * 86400
"""A day longer than a run waits for its history."""
_NAME = re.compile(r"([\w-]+)\.([\w-]+)\.(\d{1,3})", re.ASCII)
_FAILURE_MARK = re.compile(r"troika-run-[\w-]+failed-\d+-\d+", re.ASCII)


class ExitStatus(NamedTuple):
    run_tag: tags.RunTag
    command_tag: str
    status: int
    ended: float


def make_folder(published_folder: Path) -> None:
    folder = published_folder / FOLDER
    if not folder.exists():
        folder.mkdir(exist_ok=True)
        folder.chmod(_DROP_BOX)


def leave(config: Config, job: Job, run_tag: tags.RunTag, command_tag: str, status: int) -> None:
    _touch(config, job, f"{run_tag.text}.{command_tag}.{status}")


def mark_failed(config: Config, job: Job, release: Release) -> None:
    """For the job's next command, which may be a retry that does not say so, and cannot list the folder."""
    with contextlib.suppress(FileExistsError):
        _touch(config, job, _failure_mark(job, release))


def has_failed(config: Config, job: Job, release: Release) -> bool:
    """Whether a command has failed on it lately."""
    if path := published.find(config, job):
        return (path.parent / FOLDER / _failure_mark(job, release)).exists()
    return config.bucket_copy is not None and config.bucket_copy.has(f"{FOLDER}/{_failure_mark(job, release)}")


def _failure_mark(job: Job, release: Release) -> str:
    """A new store numbers its releases from one again, so the name has the time of approval too."""
    return f"{tags.run_prefix(job.name)}failed-{release.id}-{release.approved:.0f}"


def _touch(config: Config, job: Job, name: str) -> None:
    """Beside the job's published settings. A job that has never had any needs none."""
    if path := published.find(config, job):
        (path.parent / FOLDER / name).touch(exist_ok=False)
    elif (bucket := config.bucket_copy) and bucket.has(published.file_name(job.name)):
        bucket.touch(f"{FOLDER}/{name}")


def collect(files: "FileSystem", bucket_folder: str, published_folder: Path, now: float) -> None:
    """Moves here those that other hosts have left in a bucket. A failure's mark stays there for those hosts."""
    finished_with = []
    for entry in files.entries(f"{bucket_folder}/{FOLDER}"):
        name, ended = _NAME.fullmatch(entry.name), entry.modified_ms / 1000
        is_status = bool(name and tags.run_tag([name[1]]) and tags.command_tag([name[2]]))
        if entry.is_folder or not (is_status or _FAILURE_MARK.fullmatch(entry.name)):
            continue
        with contextlib.suppress(FileExistsError):
            copy = published_folder / FOLDER / entry.name
            copy.touch(exist_ok=False)
            os.utime(copy, (ended, ended))
        if is_status or now - ended > _KEPT_SECONDS:
            finished_with.append(entry.uri)
    for uri in finished_with:
        files.delete(uri)


def by_job(config: Config) -> dict[str, list[ExitStatus]]:
    """By the digest of the job's name. One listing of the folder serves them all."""
    statuses: dict[str, list[ExitStatus]] = {}
    for folder in config.published_folders:
        for path in (folder / FOLDER).glob("*"):
            name = _NAME.fullmatch(path.name)
            if name and (run_tag := tags.run_tag([name[1]])) and tags.command_tag([name[2]]):
                with contextlib.suppress(FileNotFoundError):
                    status = ExitStatus(run_tag, name[2], int(name[3]), path.lstat().st_mtime)
                    statuses.setdefault(run_tag.job_digest, []).append(status)
    return statuses


def remove_old(config: Config, now: float) -> None:
    for folder in config.published_folders:
        for path in (folder / FOLDER).glob("*"):
            with contextlib.suppress(OSError):
                if now - path.lstat().st_mtime > _KEPT_SECONDS:
                    path.unlink()
