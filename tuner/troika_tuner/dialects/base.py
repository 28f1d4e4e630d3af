"""What Troika must know of a kind of command, to read its flags and to add some."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import ClassVar

from troika_sim import settings as s

SiteValue = Callable[[str], str]
"""Looks a key up in the site files."""
_QUEUE_NAME = r"""(?:[\w.-]|\$\w+|\$?\{\w+\})+"""


@dataclass(frozen=True)
class TrialPlace:
    """Where a trial runs and writes, and how it is found."""

    tags: str
    queue: str
    folder_uri: str
    log_folder_uri: str
    is_black_box: bool


class Dialect:
    """Settings as bare key=value words, for a script that reads them itself. Each engine's dialect builds on this.

    A `command` is a list of words.
    """

    name = "properties"
    """As `style` and `--format` take it."""
    engine = "mapreduce"
    """Whose applications the command starts."""
    tags_key = "mapreduce.job.tags"
    queue_keys: tuple[str, ...] = ("mapreduce.job.queuename", "mapred.job.queue.name")
    heap_keys: tuple[str, ...] = ()
    """Settings whose value is a heap size, or a collector, among other Java options."""
    metrics_settings: ClassVar[Mapping[str, str]] = {}
    """These make a run log its peaks of memory."""
    example_command = "run.sh {settings} INPUT {output}"
    example_file = "run.sh"
    has_trial_log_folder = False
    """A trial's history goes to a folder of its own, which must exist beforehand."""

    def recognises(self, command: Sequence[str]) -> bool:
        return False

    def flag(self, key: str, text: str) -> list[str]:
        return [f"{key}={text}"]

    def flags(self, texts: Mapping[str, str], command: Sequence[str] | None = None) -> list[str]:
        """Words that win over the command's own when they follow them. With no command, over any."""
        return [word for key, text in self.properties(texts).items() for word in self.flag(key, text)]

    def properties(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Under the keys by which the engine takes them."""
        return dict(texts)

    def oozie_xml(self, texts: Mapping[str, str], command: Sequence[str] | None = None) -> str:
        rows = [
            f"  <property><name>{escape(key)}</name><value>{escape(text)}</value></property>"
            for key, text in texts.items()
        ]
        return "\n".join(["<configuration>", *rows, "</configuration>"])

    def settings_in(self, command: Sequence[str]) -> dict[str, str]:
        """Those that the command passes itself, by their present names."""
        found = {}
        for word, following in itertools.pairwise([*command, ""]):
            if word.startswith("-D"):
                key, equals, text = (word[2:] or following).partition("=")
                if equals:
                    found[s.NEW_NAMES.get(key, key)] = text
        return found

    def settings_in_files(self, command: Sequence[str]) -> dict[str, str]:
        """Those in a file that the command names. Its flags win over them."""
        return {}

    def queue_in(self, command: Sequence[str]) -> str | None:
        given = self.settings_in(command)
        return next((given[key] for key in self.queue_keys if key in given), None)

    def runs_outside_yarn(self, command: Sequence[str]) -> bool:
        """By its own flags, as when somebody tries the job out."""
        return False

    def other_java_options(self, command: Sequence[str], heap_key: str, site: SiteValue) -> str:
        """The owner's options beside the heap size or collector, which a flag for it must carry along."""
        return ""

    def trial_settings(self, place: TrialPlace) -> dict[str, str]:
        """A script may bring its own conf folder, and then only flags carry the tag and the queue."""
        return {}

    def redirect(self, script: str, tag: str, queue: str) -> str:
        """The script's own flags would override the trial's, so the tag joins them and the queue replaces theirs."""
        script = script.replace(f"{self.tags_key}=", f"{self.tags_key}={tag},")
        return replace_queue(script, "|".join(re.escape(f"{key}=") for key in self.queue_keys), queue)

    def history_tag_texts(self, command: Sequence[str], tags: Sequence[str]) -> dict[str, str]:
        """Settings that carry a production run's tags into its history, where its YARN tags would not."""
        return {}

    def log_folders(self, command: Sequence[str]) -> list[str]:
        """Where the command's own flags send its history."""
        return []

    def command_problem(self, command: Sequence[str], is_black_box: bool) -> str | None:
        """Why this command cannot be tuned, as the rest of a sentence that starts with the job's name."""
        return None

    def site_problem(self, site: SiteValue) -> str | None:
        """Why the site files would not run the command on the cluster."""
        return None

    def uses_metastore(self, command: Sequence[str], site: SiteValue) -> bool:
        return False

    def flags_position(self, command: Sequence[str]) -> int | None:
        """Where added flags go, after the command's own. None where that cannot be told."""
        return None

    def waits_for_job(self, command: Sequence[str]) -> bool:
        """False where it exits once the job has been submitted."""
        return True

    def proxy_user(self, command: Sequence[str]) -> str | None:
        """Whom the command runs its application as, where that is not whoever starts it."""
        return None

    def yarn_name(self, command: Sequence[str]) -> str | None:
        """The name that YARN gives its application, unless the job's code sets one. None where that is unknown."""
        return None


def is_spelt_out(text: str) -> bool:
    """No shell or placeholder has to be read for it."""
    return not set(text) & set("${`")


def replace_queue(script: str, flag_pattern: str, queue: str) -> str:
    value = rf"""{_QUEUE_NAME}|"{_QUEUE_NAME}"|'{_QUEUE_NAME}'"""
    return re.sub(rf"({flag_pattern})(?:{value})", rf"\g<1>{queue}", script)
