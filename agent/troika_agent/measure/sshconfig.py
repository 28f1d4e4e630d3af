"""Reads OpenSSH's client files: how to reach a host, and which keys it may show."""

import fnmatch
import glob
import re
import shlex
from pathlib import Path

import paramiko

from troika_agent.files import read_text
from troika_sim.errors import InputError

_SYSTEM = Path("/etc/ssh")
_MAX_DEPTH = 8


def read_config(given: Path | None = None) -> paramiko.SSHConfig:
    """As with ssh -F, a file that is named replaces both the user's and the system's."""
    own = Path("~/.ssh").expanduser()
    files = [(given, own)] if given else [(own / "config", own), (_SYSTEM / "ssh_config", _SYSTEM)]
    text = "".join(f"Host *\n{_included(path, folder, 0)}\n" for path, folder in files if given or path.exists())
    try:
        return paramiko.SSHConfig.from_text(text)
    except paramiko.ConfigParseError as error:
        raise InputError(f"{files[0][0]}: {error}.") from None


def _included(path: Path, folder: Path, depth: int) -> str:
    """The file's text with each Include spelt out, which paramiko does not do."""
    if depth > _MAX_DEPTH:
        raise InputError(f"{path}: Include is nested more than {_MAX_DEPTH} deep. Does a file include itself?")
    lines, block = [], "Host *"
    for line in read_text(path).splitlines():
        keyword, rest = [*re.split(r"[\s=]+", line.strip(), maxsplit=1), ""][:2]
        if keyword.lower() == "include":
            patterns = (folder / Path(own).expanduser() for own in shlex.split(rest, comments=True))
            for found in (name for pattern in patterns for name in sorted(glob.glob(str(pattern)))):  # noqa: PTH207
                lines += [_included(Path(found), folder, depth + 1), block]
        else:
            block = line if keyword.lower() in ("host", "match") else block
            lines.append(line)
    return "\n".join(lines)


def known_keys(options: paramiko.SSHConfigDict, name: str) -> list[paramiko.PKey]:
    """The keys that known_hosts has for this name and has not revoked."""
    files = f"{options.get('userknownhostsfile', '~/.ssh/known_hosts')} "
    files += options.get("globalknownhostsfile", str(_SYSTEM / "ssh_known_hosts"))
    paths = (Path(own).expanduser() for own in shlex.split(files))
    rows = [line.split() for path in paths if path.is_file() for line in read_text(path).splitlines()]
    revoked = {row[3] for row in rows if len(row) > 3 and row[0] == "@revoked"}
    keys = []
    for row in rows:
        if len(row) > 2 and row[0][0] not in "#@" and row[2] not in revoked:
            try:
                if _names(row[0], name) and (entry := paramiko.hostkeys.HostKeyEntry.from_line(" ".join(row[:3]))):
                    keys.append(entry.key)
            except (paramiko.hostkeys.InvalidHostKey, paramiko.SSHException, ValueError, AssertionError):
                continue  # OpenSSH too passes over a line that it cannot read.
    return keys


def _names(field: str, name: str) -> bool:
    if field.startswith("|1|"):
        return paramiko.HostKeys.hash_host(name, field) == field
    fitting = [
        own for own in field.lower().split(",") if fnmatch.fnmatchcase(name, own.lstrip("!").replace("[", "[[]"))
    ]
    return bool(fitting) and not any(own.startswith("!") for own in fitting)
