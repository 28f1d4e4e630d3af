"""spark-submit and its relatives, which take --conf and a few options of their own."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import ClassVar

from troika_sim import collectors
from troika_sim import settings as s
from troika_tuner.dialects.base import Dialect, SiteValue, TrialPlace, replace_queue
from troika_tuner.dialects.shell import END_OF_COMMAND

_LAUNCHER = re.compile(r"\bspark\d?-(submit|sql|shell)\b")
_MASTER, _NAME, _EVENT_LOG_FOLDER = "spark.master", "spark.app.name", "spark.eventLog.dir"
_WAITS = "spark.yarn.submit.waitAppCompletion"
_OPTIONS = {
    "--executor-memory": s.EXECUTOR_MB,
    "--executor-cores": s.EXECUTOR_CORES,
    "--num-executors": s.EXECUTORS,
    "--driver-memory": s.DRIVER_MB,
    "--deploy-mode": s.DEPLOY_MODE,
    "--queue": s.SPARK_QUEUE,
    "--master": _MASTER,
    "--name": _NAME,
}
"""Each beats a --conf for the same setting, wherever that stands (SparkSubmitArguments)."""
_SWITCHES = ("--verbose", "-v", "--supervise", "--load-spark-defaults", "--help", "-h", "--version", "--usage-error")
"""All other options take a value (SparkSubmitOptionParser)."""
_SETTINGS_PLACEHOLDER = re.compile(r"\{settings(:[\w-]+)?\}")
_VARIABLE = re.compile(r"\$\w+|\$\{[^}]*\}|\$\(.*\)|`.*`|\{[\w:-]+\}", re.DOTALL)


class SparkDialect(Dialect):
    name = "spark"
    engine = "spark"
    tags_key = "spark.yarn.tags"
    queue_keys = (s.SPARK_QUEUE,)
    heap_keys = (s.COLLECTOR,)
    metrics_settings: ClassVar[Mapping[str, str]] = {
        "spark.eventLog.logStageExecutorMetrics": "true",
        "spark.executor.processTreeMetrics.enabled": "true",
        "spark.executor.metrics.pollingInterval": "2s",
    }
    example_command = "spark-submit --master yarn {settings} job.py INPUT {output}"
    example_file = "job.py"
    has_trial_log_folder = True

    def recognises(self, command: Sequence[str]) -> bool:
        return any(map(_LAUNCHER.search, command))

    def flag(self, key: str, text: str) -> list[str]:
        return ["--conf", f"{key}={text}"]

    def flags(self, texts: Mapping[str, str], command: Sequence[str] | None = None) -> list[str]:
        options = _OPTIONS if not command else ["--queue", *(option for option, _ in _options(command))]
        by_key = {_OPTIONS[option]: option for option in options if option in _OPTIONS}
        words = []
        for key, text in self.properties(texts).items():
            words += [by_key[key], text] if key in by_key else self.flag(key, text)
        return words

    def properties(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Spark passes on Hadoop's settings only under a prefix."""
        return {f"spark.hadoop.{key}" if key.startswith("dfs.") else key: text for key, text in texts.items()}

    def oozie_xml(self, texts: Mapping[str, str], command: Sequence[str] | None = None) -> str:
        # Oozie splits these on spaces outside double quotes.
        words = (f'"{word}"' if " " in word else word for word in self.flags(texts, command))
        return f"<spark-opts>{escape(' '.join(words), quote=False)}</spark-opts>"

    def settings_in(self, command: Sequence[str]) -> dict[str, str]:
        by_conf, by_option = {}, {}
        for option, value in _options(command):
            key, equals, text = value.partition("=")
            if option in ("--conf", "-c") and equals:
                key = key.removeprefix("spark.hadoop.") if key.startswith("spark.hadoop.dfs.") else key
                by_conf[s.NEW_NAMES.get(key, key)] = text
            elif option in _OPTIONS:
                by_option[_OPTIONS[option]] = value
        return by_conf | by_option

    def settings_in_files(self, command: Sequence[str]) -> dict[str, str]:
        if path := dict(_options(command)).get("--properties-file"):
            from troika_agent.conf.sitefiles import read_properties

            return {s.NEW_NAMES.get(key, key): text.strip() for key, text in read_properties(Path(path)).items()}
        return {}

    def runs_outside_yarn(self, command: Sequence[str]) -> bool:
        return not self.settings_in(command).get(_MASTER, "yarn").startswith(("yarn", "$", "{"))

    def other_java_options(self, command: Sequence[str], heap_key: str, site: SiteValue) -> str:
        given = self.settings_in(command)
        options, defaults = (given[key] if key in given else site(key) for key in (heap_key, s.DEFAULT_JAVA_OPTIONS))
        return collectors.options_beside(options, defaults)

    def trial_settings(self, place: TrialPlace) -> dict[str, str]:
        return {
            self.tags_key: place.tags,
            s.SPARK_QUEUE: place.queue,
            "spark.yarn.maxAppAttempts": "1",
            _WAITS: "true",
            "spark.yarn.stagingDir": place.folder_uri,
            "spark.eventLog.enabled": "true",
            _EVENT_LOG_FOLDER: place.log_folder_uri,
            # By default a logged plan is cut off at 25 fields, and what is cut off counts as risky.
            "spark.sql.debug.maxToStringFields": "10000",
            **self.metrics_settings,
        }

    def redirect(self, script: str, tag: str, queue: str) -> str:
        return replace_queue(super().redirect(script, tag, queue), r"--queue[=\s]\s*", queue)

    def log_folders(self, command: Sequence[str]) -> list[str]:
        folder = self.settings_in(command).get(_EVENT_LOG_FOLDER)
        return [folder] if folder else []

    def command_problem(self, command: Sequence[str], is_black_box: bool) -> str | None:
        if not is_black_box and self.runs_outside_yarn(command):
            return "runs Spark outside YARN. Pass --master yarn"
        end_of_options = len(command)
        for position, word in enumerate(command):
            if re.fullmatch(r"(\S*/)?spark\d?-submit", word):
                end_of_options = _end_of_options(command, position)
            elif word == END_OF_COMMAND:
                end_of_options = len(command)
            elif position > end_of_options and _SETTINGS_PLACEHOLDER.fullmatch(word):
                return (
                    f"has {word} after its script or jar, where spark-submit passes it to the job as arguments."
                    " Put it just before"
                )
        return None

    def uses_metastore(self, command: Sequence[str], site: SiteValue) -> bool:
        key = "spark.sql.catalogImplementation"
        catalog = self.settings_in(command).get(key) or site(key)
        return catalog == "hive" or any(re.search(r"spark\d?-sql\b|hive-site\.xml", word) for word in command)

    def flags_position(self, command: Sequence[str]) -> int | None:
        end = _end_of_options(command, 0)
        return end if end <= len(command) else None

    def waits_for_job(self, command: Sequence[str]) -> bool:
        given = self.settings_in(command)
        return given.get(s.DEPLOY_MODE) == "client" or given.get(_WAITS, "").strip().lower() != "false"

    def proxy_user(self, command: Sequence[str]) -> str | None:
        return dict(_options(command)).get("--proxy-user")

    def yarn_name(self, command: Sequence[str]) -> str | None:
        main_class = dict(_options(command)).get("--class")
        script = "".join(command[_end_of_options(command, _launcher_position(command)) :][:1])
        return self.settings_in(command).get(_NAME) or main_class or script.rpartition("/")[2] or None


def _launcher_position(command: Sequence[str]) -> int:
    return next((at for at, word in enumerate(command) if _LAUNCHER.search(word)), 0)


def _end_of_options(command: Sequence[str], launcher: int) -> int:
    """The position of the script or jar. A variable may hold options, so it does not end them."""
    position = launcher + 1
    while position < len(command):
        word = command[position]
        if word in _SWITCHES or (word.startswith("--") and "=" in word) or _VARIABLE.fullmatch(word):
            position += 1
        elif word.startswith("-"):
            position += 2
        else:
            break
    return position


def _options(command: Sequence[str]) -> list[tuple[str, str]]:
    """Each of Spark's options with its value. Where a script hides spark-submit, any word may be one."""
    launchers = [at for at, word in enumerate(command) if _LAUNCHER.search(word) and " " not in word]
    spans = [command[at + 1 : _end_of_options(command, at)] for at in launchers] or [command]
    pairs = []
    for span in spans:
        for position, word in enumerate(span):
            option, equals, value = word.partition("=")
            if word.startswith("-"):
                pairs.append((option, value if equals else "".join(span[position + 1 : position + 2])))
    return pairs
