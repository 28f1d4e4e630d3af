"""Fills the placeholders in a job's shell commands, so that each value stays one piece of text."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from troika_sim.errors import InputError, suggestion

SETTINGS, OUTPUT, TRIAL = "settings", "output", "trial"
_TOKEN = re.compile(r"\{\{\w+\}\}|\$\{\w+\}|\{\w+\}|\\[^{]|.", re.DOTALL)
_PLACEHOLDER = re.compile(r"\{[A-Za-z_]\w*\}")


def _tokens(command: str) -> Iterator[tuple[str, str]]:
    """Each piece of the command, with the quote mark that it is inside, if any."""
    quote, at = "", 0
    while found := _TOKEN.match(command, at):
        # Between single quotes a backslash escapes nothing.
        token = "\\" if quote == "'" and found[0][0] == "\\" else found[0]
        yield token, quote
        if token in ("'", '"') and quote in ("", token):
            quote = "" if quote else token
        at += len(token)


def placeholders(command: str) -> set[str]:
    return {token[1:-1] for token, _ in _tokens(command) if _PLACEHOLDER.fullmatch(token)}


def check(command: str, known: Collection[str], where: str) -> None:
    for name in sorted(placeholders(command) - set(known)):
        hint = suggestion(name, known) or f" Add it under variables, or write {{{{{name}}}}} for the text itself."
        raise InputError(f"{where} has the unknown placeholder {{{name}}}.{hint}")
    if "\0" in command or list(_tokens(command + " "))[-1][1]:
        raise InputError(f"{where} has a quote that is never closed, or a NUL character.")


def for_bash(command: str, values: Mapping[str, str], flags: Sequence[str] = ()) -> str:
    """A script in which the values are variables, so that the shell never reads them as its own syntax."""
    used = placeholders(command)
    lines = [f"troika_{name}={shlex.quote(value)}\n" for name, value in values.items() if name in used]
    lines.append(f"troika_{SETTINGS}=({shlex.join(flags)})\n")
    for token, quote in _tokens(command):
        if _PLACEHOLDER.fullmatch(token):
            words = ("[*]" if quote else "[@]") * (token[1:-1] == SETTINGS)
            reference = f"${{troika_{token[1:-1]}{words}}}"
            lines.append({"": f'"{reference}"', '"': reference, "'": f"'\"{reference}\"'"}[quote])
        else:
            lines.append(token[1:-1] if token.startswith("{{") else token)
    return "".join(lines)


def with_staged(command: str, files: Sequence[str]) -> tuple[str, str]:
    """A path of this host's in the command stands for its staged copy, where the worker lacks it.

    This gives the lines that decide which, and the command with a placeholder for each such path.
    """
    lines = ""
    for index, path in enumerate(files):
        own = path.rstrip("/")
        pattern = rf"""(?<![^\s'"=,]){re.escape(own)}(?![^\s'",#/])"""
        if "/" in own and re.search(pattern, command):
            command, name = re.sub(pattern, f"{{_file{index}}}", command), f"troika__file{index}"
            lines += f'{name}={shlex.quote(own)}; [[ -e ${name} ]] || {name}="$PWD/${{{name}##*/}}"\n'
    return lines, command


def as_text(template: str, values: Mapping[str, str]) -> str:
    """For a path, which no shell reads."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[0][1:-1], found[0]), template)
