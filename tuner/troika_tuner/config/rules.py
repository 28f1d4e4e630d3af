"""Rules, which opt in the jobs of a user, a queue or a name pattern, and the file of the jobs that they have found."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec import structs

from troika_sim.errors import TroikaError
from troika_tuner.config.bucket_copy import BucketCopy
from troika_tuner.config.job import Job, Match
from troika_tuner.config.schema import RuleKeys
from troika_tuner.records.found_job import FoundJob

FOUND_JOBS_FILE = "found-jobs.jsonl"
"""Beside the published settings."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    keys: RuleKeys
    template: Job
    """What each of its jobs is, but for its name and user."""

    def selects(self, found: FoundJob) -> bool:
        # A job may give a queue's full path, or only its last parts.
        parts = found.queue.removeprefix("root.").split(".")
        queues = [".".join(["root", *parts][first:]) for first in range(len(parts) + 1)]
        tests = (
            (self.keys.match, (found.name, found.yarn_name)),
            (self.keys.match_user, (found.user,)),
            (self.keys.match_queue, queues),
        )
        return all(patterns is None or _matches_any(texts, patterns) for patterns, texts in tests)

    def excludes(self, found: FoundJob) -> bool:
        return _matches_any(_names(found), self.keys.exclude)

    def idle_exclusions(self, found_jobs: Sequence[FoundJob]) -> list[str]:
        """The patterns that match none of these, and so may be mistyped."""
        names = [name for found in found_jobs if self.selects(found) for name in _names(found)]
        return [pattern for pattern in _as_list(self.keys.exclude) if not _matches_any(names, pattern)]

    def job(self, found: FoundJob) -> Job:
        rules = structs.replace(self.template.rules, match=found.name, match_user=found.user)
        return replace(self.template, name=found.job, rules=rules, rule=self.name, found=found)


def _names(found: FoundJob) -> tuple[str, ...]:
    return found.job, found.name, found.yarn_name


def _as_list(patterns: str | list[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else patterns


def _matches_any(texts: Sequence[str], patterns: str | list[str]) -> bool:
    """A name with a bracket in it matches itself, so that it can be copied from a listing."""
    return any(text == pattern or fnmatchcase(text, pattern) for pattern in _as_list(patterns) for text in texts)


def first_selecting(rules: Iterable[Rule], found: FoundJob) -> Rule | None:
    return next((rule for rule in rules if rule.selects(found)), None)


def why_left_out(rules: Iterable[Rule], named: Mapping[str, Match], found: FoundJob) -> str | None:
    """A named job wins over every rule, and one rule's exclusion over another rule that selects the job too."""
    for name, match in named.items():
        if name == found.job or match.selects(found.user, found.yarn_name):
            return f"it is jobs.{name}"
    excluding = (rule for rule in rules if rule.selects(found) and rule.excludes(found))
    return next((f"rules.{rule.name} excludes it" for rule in excluding), None)


def encode_found_jobs(jobs: Sequence[FoundJob]) -> bytes:
    return msgspec.json.Encoder().encode_lines(jobs)


def read_found_jobs(folders: Iterable[Path], bucket: BucketCopy | None) -> list[FoundJob]:
    """None from a damaged file, which the daemon's next look writes again. Their runs start unchanged meanwhile."""
    decode = msgspec.json.Decoder(FoundJob).decode_lines
    for folder in folders:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return decode((folder / FOUND_JOBS_FILE).read_bytes())
    if bucket:
        with contextlib.suppress(TroikaError, msgspec.DecodeError, UnicodeDecodeError):
            return decode(bucket.read(FOUND_JOBS_FILE) or b"")
    return []
