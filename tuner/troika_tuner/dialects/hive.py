"""Beeline and the Hive CLI, which take --hiveconf."""

import itertools
import re
from collections.abc import Sequence

from troika_agent.history.hive_queries import NAME_KEY, TAG_KEY, TROIKA_TAGS_KEY
from troika_sim import settings as s
from troika_sim.values import other_options
from troika_tuner.dialects.base import Dialect, SiteValue, TrialPlace, is_spelt_out
from troika_tuner.dialects.shell import END_OF_COMMAND

_CLIENT = re.compile(r"(\S*/)?(beeline|hive)")
_SETTING_OPTIONS = ("--hiveconf", "-hiveconf")


class HiveOnMapReduceDialect(Dialect):
    name = "hive"

    def recognises(self, command: Sequence[str]) -> bool:
        """Only as the program: as an argument, hive may be a user, a queue or a folder."""
        pairs = itertools.pairwise([END_OF_COMMAND, *command])
        return any(before == END_OF_COMMAND and _CLIENT.fullmatch(word) for before, word in pairs)

    def flag(self, key: str, text: str) -> list[str]:
        return ["--hiveconf", f"{key}={text}"]

    def settings_in(self, command: Sequence[str]) -> dict[str, str]:
        found = {}
        for word, following in itertools.pairwise([*command, ""]):
            option, is_joined, joined = word.partition("=")
            key, equals, text = (joined if is_joined else following).partition("=")
            if option in _SETTING_OPTIONS and equals:
                found[s.NEW_NAMES.get(key, key)] = text
        return found

    def trial_settings(self, place: TrialPlace) -> dict[str, str]:
        """A black box gets no YARN tag: its query may run in a session that others share, which Troika must never kill.

        Its name keeps it from passing for a production run.
        """
        queues = {} if place.queue == "default" else {s.TEZ_QUEUE: place.queue, s.QUEUE: place.queue}
        return queues | {NAME_KEY: place.tags.replace(",", " "), TROIKA_TAGS_KEY: place.tags}

    def command_problem(self, command: Sequence[str], is_black_box: bool) -> str | None:
        if is_black_box:
            return None
        return 'runs Hive on MapReduce, which takes no trials. Set tune = "scheduled", or list settings under declare'

    def uses_metastore(self, command: Sequence[str], site: SiteValue) -> bool:
        return True

    def flags_position(self, command: Sequence[str]) -> int | None:
        """Neither client takes anything but options."""
        return len(command)

    def proxy_user(self, command: Sequence[str]) -> str | None:
        return next((following for word, following in itertools.pairwise(command) if word == "-n"), None)

    def yarn_name(self, command: Sequence[str]) -> str | None:
        """The query's name stands for it, as a session's is random."""
        return self.settings_in(command).get(NAME_KEY)


class HiveDialect(HiveOnMapReduceDialect):
    engine = "tez"
    queue_keys = (s.TEZ_QUEUE, *Dialect.queue_keys)
    heap_keys = (s.TEZ_HEAP,)
    example_command = "beeline -u JDBC_URL {settings} --hivevar output={output} -f query.sql"
    example_file = "query.sql"

    def other_java_options(self, command: Sequence[str], heap_key: str, site: SiteValue) -> str:
        """Where Hive's own are unset, it gives tasks those of MapReduce's maps."""
        given = self.settings_in(command)
        return other_options(given.get(heap_key) or site(heap_key) or given.get(s.MAP_HEAP) or site(s.MAP_HEAP))

    def trial_settings(self, place: TrialPlace) -> dict[str, str]:
        """Naming a queue, even the default one, makes HiveServer2 open a new session and pass over its pool.

        Hive gives a session the tag of the query that opens it. So only a trial's own session can have its tag.
        """
        if place.is_black_box:
            return super().trial_settings(place)
        return {
            s.TEZ_QUEUE: place.queue,
            TAG_KEY: place.tags,
            self.tags_key: place.tags,
            NAME_KEY: place.tags.replace(",", " "),
        }

    def redirect(self, script: str, tag: str, queue: str) -> str:
        return super().redirect(script, tag, queue).replace(f"{TAG_KEY}=", f"{TAG_KEY}={tag},")

    def history_tag_texts(self, command: Sequence[str], tags: Sequence[str]) -> dict[str, str]:
        """The name shows without Hive's hook, and the other survives a script that sets a name of its own.

        Hive 3.1 would refuse hive.query.tag, and the job would not start.
        """
        name = filter(is_spelt_out, self.settings_in(command).get(NAME_KEY, "").split())
        return {NAME_KEY: " ".join([*name, *tags]), TROIKA_TAGS_KEY: ",".join(tags)}

    def command_problem(self, command: Sequence[str], is_black_box: bool) -> str | None:
        return None
