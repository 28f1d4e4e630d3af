"""Reads and checks troika.toml."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from troika_agent.account import expand_user
from troika_agent.client.login import Login
from troika_agent.files import convert, read_toml
from troika_agent.fs.schemes import is_in_store, refuse_unwritable
from troika_sim.errors import InputError, suggestion
from troika_sim.settings import bounded, present_name, step_of
from troika_sim.values import duration_seconds
from troika_tuner import dialects
from troika_tuner.config.bucket_copy import BucketCopy
from troika_tuner.config.job import Job, Match
from troika_tuner.config.prices import Prices
from troika_tuner.config.rules import Rule, first_selecting, read_found_jobs, why_left_out
from troika_tuner.config.schema import RULES_JOB_KEYS, DaemonRules, File, JobRules, RuleKeys
from troika_tuner.dialects import placeholders
from troika_tuner.dialects.placeholders import OUTPUT, SETTINGS, TRIAL
from troika_tuner.records.found_job import FoundJob, qualified_name, recurring_name

SYSTEM_FILE = Path("/etc/troika/troika.toml")
PUBLISHED_FOLDER = "published"
_MOST_JOBS_LISTED = 20


@dataclass(frozen=True, kw_only=True)
class Config:
    path: Path
    cluster: Path
    history: tuple[str, ...]
    """Folders of this host's, or URIs."""
    state: Path
    scratch: str
    staging: str | None
    publish: str | None
    """A folder of this host's, or a URI."""
    login: Login
    prices: Prices
    daemon: DaemonRules
    jobs: dict[str, Job]
    """Those that the file names, and those that its rules have found."""
    named: dict[str, Match] = field(default_factory=dict)
    """Every job that the file names, read or not."""
    rules: tuple[Rule, ...] = ()

    @property
    def published_folders(self) -> list[Path]:
        """The one beside the store, and the one that other hosts share."""
        shared = [Path(self.publish)] if self.publish and "://" not in self.publish else []
        return [self.state / PUBLISHED_FOLDER, *shared]

    @cached_property
    def bucket_copy(self) -> BucketCopy | None:
        """None on the host that publishes, which never waits for an object store."""
        if self.publish and is_in_store(self.publish) and not (self.state / PUBLISHED_FOLDER).exists():
            return BucketCopy(self.publish, self.cluster)
        return None

    def with_found(self, found_jobs: Iterable[FoundJob]) -> "Config":
        """With those of them that today's rules opt in, in place of any found jobs that it had."""
        jobs = {name: job for name, job in self.jobs.items() if job.found is None}
        for found in found_jobs:
            rule = first_selecting(self.rules, found)
            if rule and not why_left_out(self.rules, self.named, found):
                jobs[found.job] = rule.job(found)
        return replace(self, jobs=jobs)

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            listed = f" It has {', '.join(self.jobs) or 'none'}."
            hint = suggestion(name, self.jobs) or (listed if len(self.jobs) <= _MOST_JOBS_LISTED else "")
            if self.rules:
                hint += " troika rules shows which jobs its rules opt in, from the daemon's next look."
            raise InputError(f"{self.path} has no job {name}.{hint}")
        return self.jobs[name]


def usual_file() -> Path | None:
    return next((path for path in (Path("troika.toml"), SYSTEM_FILE) if path.exists()), None)


def read_config(given: Path | None, only: str | None = None) -> Config:
    """With `only`, a mistake in another job's rules goes unseen. With an empty one, no job is read."""
    path = _find(given)
    file = read_toml(path, File)
    config = _without_jobs(path, file)
    if only == "":
        return config
    if only is not None and only in file.jobs:
        return replace(config, jobs={only: _job(config, only, file.jobs[only])})
    config, found_jobs = _with_rules(config, file)
    if (alone := config.with_found(found for found in found_jobs if found.job == only)).jobs:
        return alone
    named = {name: _job(config, name, table) for name, table in file.jobs.items()}
    return replace(config, jobs=named).with_found(found_jobs)


def jobs_of_application(given: Path | None, user: str, yarn_name: str, queue: str | None) -> list[str]:
    """The jobs that it may be a run of, whatever is wrong with the named ones' other keys.

    `queue` is None where its command names none.
    """
    path = _find(given)
    file = read_toml(path, File)
    if named := [name for name, match in _matches(file).items() if match.selects(user, yarn_name)]:
        return named
    config, found_jobs = _with_rules(_without_jobs(path, file), file)
    name = qualified_name(user, recurring_name(yarn_name))
    as_given = (structs.replace(found, queue=queue or found.queue) for found in found_jobs if found.job == name)
    return list(config.with_found(as_given).jobs)


def _without_jobs(path: Path, file: File) -> Config:
    for place in (file.scratch, file.staging, file.publish):
        if place and "://" in place:
            refuse_unwritable(place)
    for key, place in (("scratch", file.scratch), ("staging", file.staging)):
        if place is not None and (not re.fullmatch(r"[\w./:@=+-]+", place) or ".." in place.split("/")):
            raise InputError(f"{path}: {key} must be a plain path, with no spaces, shell characters or '..'.")
    login = Login(None, _beside(path, file.keytab) if file.keytab else None, file.principal)
    usual_state = "/var/lib/troika" if path.absolute() == SYSTEM_FILE else ".troika"
    return Config(
        path=path,
        cluster=_beside(path, file.cluster),
        history=tuple(place if "://" in place else str(_beside(path, place)) for place in file.history),
        state=_beside(path, file.state or usual_state),
        scratch=file.scratch,
        staging=file.staging,
        publish=str(_beside(path, file.publish)) if file.publish and "://" not in file.publish else file.publish,
        login=login,
        prices=Prices(file.price_per_gb_hour, file.price_per_vcore_hour, file.currency),
        daemon=file.daemon,
        jobs={},
        named=_matches(file),
    )


def _matches(file: File) -> dict[str, Match]:
    tables = {name: table if isinstance(table, dict) else {} for name, table in file.jobs.items()}
    return {
        name: Match(str(table["match"]) if "match" in table else None, table.get("match_user"))
        for name, table in tables.items()
    }


def _with_rules(config: Config, file: File) -> tuple[Config, list[FoundJob]]:
    """And the jobs that the daemon has published as found."""
    if not file.rules:
        return config, []
    if not file.history:
        raise InputError(f'{config.path}: rules find their jobs in history. Add history = ["FOLDER"] at the top.')
    rules = tuple(_rule(config, name, table) for name, table in file.rules.items())
    return replace(config, rules=rules), read_found_jobs(config.published_folders, config.bucket_copy)


def _rule(config: Config, name: str, table: object) -> Rule:
    where = f"{config.path}: rules.{name}"
    if not isinstance(table, dict):
        raise InputError(f"{where} is no table. Give each rule a name, as in [rules.nightly].")
    known = (*RuleKeys.__struct_fields__, *RULES_JOB_KEYS)
    if unknown := table.keys() - set(known):
        hint = suggestion(min(unknown), known) or f" Its keys are {', '.join(known)}."
        raise InputError(f"{where}: a rule takes no {min(unknown)}.{hint}")
    if "tune" not in table:
        raise InputError(
            f'{where} needs tune = "scheduled", which declares that its jobs\' failed runs can be retried.'
        )
    keys = convert({key: value for key, value in table.items() if key not in RULES_JOB_KEYS}, RuleKeys, where)
    if keys.match is None and keys.match_user is None and keys.match_queue is None:
        raise InputError(f'{where} needs match, match_user or match_queue. For every job, write match = "*".')
    job_keys = {key: value for key, value in table.items() if key in ("tune", *RULES_JOB_KEYS)}
    return Rule(name=name, keys=keys, template=_job(config, name, job_keys, "rules"))


def _find(given: Path | None) -> Path:
    path = given or usual_file()
    if path is None:
        raise InputError(
            f"There is no troika.toml here or in {SYSTEM_FILE.parent}. Run troika init, or pass --config FILE."
        )
    return path


def _beside(path: Path, name: str) -> Path:
    return path.parent / expand_user(name)


def _job(config: Config, name: str, table: object, section: str = "jobs") -> Job:
    path = config.path
    where = f"{path}: {section}.{name}"
    top_level = set(File.__struct_fields__) - set(JobRules.__struct_fields__)
    if misplaced := top_level & set(table if isinstance(table, dict) else ()):
        raise InputError(f"{where} has {min(misplaced)}, which belongs at the top of the file, before any [table].")
    rules = convert(table, JobRules, where)
    _check_commands(rules, where)
    if rules.tune == "scheduled" and (rules.declare or "" not in placeholders.steps(rules.command or "")):
        raise InputError(f'{where}: tune = "scheduled" is for a job of one application, with no declare or steps.')
    login = Login(rules.user, _beside(path, rules.keytab) if rules.keytab else None, rules.principal)
    key = "engine"
    try:
        dialects.of_command([], rules.engine)
        key = "style"
        dialects.named(rules.style or dialects.DIALECTS[0].name)
        key = "allow"
        allow = frozenset(_setting_name(rules, text) for text in rules.allow)
        key = "pin"
        pin = frozenset(_setting_name(rules, text) for text in rules.pin)
        key = "bounds"
        bounds = {_setting_name(rules, text): _bounds(rules, text) for text in rules.bounds}
    except InputError as error:
        raise InputError(f"{where}.{key}: {error}") from None
    return Job(
        name=name,
        where=where,
        rules=rules,
        files=tuple(_beside(path, file) for file in rules.files),
        allow=allow,
        pin=pin,
        bounds=bounds,
        deadline_seconds=None if rules.deadline is None else duration_seconds(rules.deadline, f"{where}.deadline"),
        limit_seconds=duration_seconds(rules.time_limit, f"{where}.time_limit"),
        wait_seconds=duration_seconds(rules.max_wait, f"{where}.max_wait"),
        login=config.login if login == Login() else login,
    )


def _check_commands(rules: JobRules, where: str) -> None:
    if taken := rules.variables.keys() & {SETTINGS, OUTPUT, TRIAL}:
        raise InputError(f"{where}.variables cannot define {{{min(taken)}}}, which Troika fills in.")
    known = [*rules.variables, OUTPUT, TRIAL]
    placeholders.check(rules.command or "", [*known, SETTINGS], f"{where}.command")
    for key, hook in (("setup", rules.setup), ("cleanup", rules.cleanup), ("validate", rules.validate)):
        placeholders.check(hook or "", known, f"{where}.{key}")


def _setting_name(rules: JobRules, text: str) -> str:
    if text in rules.declare:
        return text
    if step_of(text) not in ("", *placeholders.steps(rules.command or "")):
        raise InputError(f"the command has no {{settings:{step_of(text)}}}.")
    return present_name(text)


def _bounds(rules: JobRules, key: str) -> tuple[float, float]:
    if key not in rules.declare:
        return bounded(key, *rules.bounds[key])[1]
    declared = rules.declare[key]
    low, high = (declared.number(key, end) for end in rules.bounds[key])
    for value in (declared.present, *(declared.choices or ())):
        declared.number(key, value)
    if low > high:
        raise InputError(f"{key} needs a low number and then a high one. To keep it as it is, pin it.")
    return low, high
