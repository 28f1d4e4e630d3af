"""Reads histories on HDFS or in an object store, each through a private local copy that lasts only while it is read."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from troika_agent.client.rest import RefusedError
from troika_agent.fs.base import Entries, FileStatus, FileSystem, parent
from troika_agent.history.local import read_or_name
from troika_agent.history.readers import READERS, conf_name, is_side_file
from troika_sim.errors import InputError
from troika_sim.run import Application


@dataclass(frozen=True)
class Log:
    entry: FileStatus
    conf: FileStatus | None = None

    @property
    def is_settled(self) -> bool:
        """A file that is still open may grow while its listed length does not."""
        return not _is_open(self.entry)


def _is_open(entry: FileStatus) -> bool:
    return any(reader.is_open(entry.name) for reader in READERS)


def logs(fs: FileSystem, path: str) -> Iterator[Log]:
    """The file itself, or everything under a folder that could be a history."""
    if (entry := fs.status(path)) is None:
        raise InputError(f"{path}: no such path.")
    if _is_one(entry):
        conf = conf_name(entry.name)
        yield Log(entry, fs.status(f"{parent(entry.uri)}/{conf}") if conf else None)
    else:
        yield from _under(fs.tree(entry.uri), entry.uri)


def _is_one(entry: FileStatus) -> bool:
    return not entry.is_folder or any(reader.is_history_folder(entry.name) for reader in READERS)


def _under(children: Entries, folder: str) -> Iterator[Log]:
    entries = children(folder)
    by_name = {entry.name: entry for entry in entries}
    for entry in entries:
        if is_side_file(entry.name):
            continue
        if _is_one(entry):
            conf = conf_name(entry.name)
            yield Log(entry, by_name.get(conf) if conf else None)
            continue
        try:
            yield from _under(children, entry.uri)
        except RefusedError:
            yield Log(entry)  # Reading it says why.


@contextlib.contextmanager
def skipping_refusal(refusals: list[RefusedError]) -> Iterator[None]:
    """For reading one log of many, which may be another user's, or have been renamed since it was listed."""
    try:
        yield
    except RefusedError as error:
        if error.status not in (403, 404):
            raise
        if error.status == 403:
            refusals.append(error)


def read(fs: FileSystem, log: Log) -> Application:
    folder = parent(log.entry.uri).removesuffix("/")
    with tempfile.TemporaryDirectory(prefix="troika-") as work:
        files = fs.entries(log.entry.uri) if log.entry.is_folder else [log.entry, *filter(None, [log.conf])]
        for file in files:
            copy = Path(work + file.uri.removeprefix(folder))
            copy.parent.mkdir(exist_ok=True)
            if file.size_bytes or _is_open(file):
                fs.download(file.uri, copy)
            else:
                copy.touch()
        try:
            return read_or_name(Path(work, log.entry.name))
        except InputError as error:
            raise InputError(str(error).replace(work, folder)) from None
