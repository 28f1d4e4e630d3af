"""The few things that reading a Tez history asks of this host's files, or of a cluster's."""

from __future__ import annotations

import contextlib
import itertools
import os
import posixpath
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

from troika_agent.files import reading
from troika_agent.fs.base import parent, split

if TYPE_CHECKING:
    from collections.abc import Iterator

    from troika_agent.fs.base import FileSystem

_MOST_NEIGHBOURS = 50


class Files(Protocol):
    """What is missing, or may not be looked at, is taken not to be there."""

    def names(self, folder: str) -> list[str]: ...

    def stamp(self, path: str) -> tuple[int, int] | None:
        """A file's size and time. None where there is no such file."""

    def open(self, path: str) -> contextlib.AbstractContextManager[BinaryIO]: ...

    def hook_folders(self, base: str, configured: str) -> list[str]:
        """Where Hive's hook files may be, for the Tez logs under `base`."""


def nearby_folders(base: str) -> list[str]:
    """Those in it and beside it, but none from a folder with very many entries."""
    found: list[str] = []
    for folder in (base, posixpath.dirname(base)):
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            entries = list(itertools.islice(listing, _MOST_NEIGHBOURS + 1))
            if len(entries) <= _MOST_NEIGHBOURS:
                found += sorted(entry.path for entry in entries if entry.is_dir())
    return found


class HostFiles:
    def names(self, folder: str) -> list[str]:
        try:
            return sorted(path.name for path in Path(folder).iterdir())
        except (OSError, ValueError):
            return []

    def stamp(self, path: str) -> tuple[int, int] | None:
        if not (os.access(path, os.R_OK) and Path(path).is_file()):
            return None
        stat = Path(path).stat()
        return stat.st_size, stat.st_mtime_ns

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        with reading(Path(path)), Path(path).open("rb") as file:
            yield file

    def hook_folders(self, base: str, configured: str) -> list[str]:
        """Logs that were copied here may lie under any name, so the folders in and beside `base` are tried too."""
        return [base, *([configured] if configured.startswith("/") else []), *nearby_folders(base)]


@dataclass(frozen=True)
class ClusterFiles:
    fs: FileSystem

    def names(self, folder: str) -> list[str]:
        from troika_agent.client.rest import RefusedError

        try:
            return [entry.name for entry in self.fs.entries(folder)]
        except RefusedError:
            return []

    def stamp(self, path: str) -> tuple[int, int] | None:
        from troika_agent.client.rest import RefusedError

        try:
            entry = self.fs.status(path)
        except RefusedError:
            return None
        return (entry.size_bytes, entry.modified_ms) if entry and not entry.is_folder else None

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        """Whatever its listed length, which for an open file is stale."""
        with tempfile.TemporaryDirectory(prefix="troika-") as work:
            copy = Path(work, "log")
            self.fs.download(path, copy)
            with copy.open("rb") as file:
                yield file

    def hook_folders(self, base: str, configured: str) -> list[str]:
        """Always on the file system of `base`, so that no log can send Troika to another server.

        Logs that were copied there may have the hook's folder beside them.
        """
        scheme, authority, _ = split(base)
        path = split(configured).path
        if not path.startswith("/"):
            return []
        beside = f"{parent(base)}/{posixpath.basename(path.rstrip('/'))}"
        return list(dict.fromkeys([f"{scheme}://{authority}{path}", beside]))
