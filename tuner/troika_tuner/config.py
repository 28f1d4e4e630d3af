"""troika.toml: the jobs that may be tuned, and their rules."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from troika_agent.files import convert, read_toml, reading
from troika_agent.hdfs import refuse_unsupported
from troika_agent.identity import Login
from troika_agent.submit.launcher import is_keytab
from troika_sim.errors import InputError, suggestion
from troika_sim.run import Engine
from troika_sim.settings import lookup
from troika_sim.values import duration_seconds
from troika_tuner import command, flags
from troika_tuner.command import OUTPUT, SETTINGS, TRIAL
from troika_tuner.trial import LEAST_RUNS, MOST_RUNS

SYSTEM_FILE = Path("/etc/troika/troika.toml")
Name = Annotated[str, Meta(pattern=r"^[\w.@-]+\Z")]
Identifier = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]


class JobRules(Struct, kw_only=True, frozen=True):
    command: str | None = None
    files: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    variables: dict[Identifier, str] = field(default_factory=dict)
    env: dict[Identifier, str] = field(default_factory=dict)
    user: Name | None = None
    queue: Name = "default"
    launcher_queue: Name | None = None
    launcher_mb: Annotated[int, Meta(ge=256)] = 1024
    submit: Literal["rest", "edge"] = "rest"
    repeatable: bool = False
    setup: str | None = None
    cleanup: str | None = None
    validate: str | None = None
    objective: Literal["time", "cost"] = "time"
    deadline: str | None = None
    allow: list[str] = field(default_factory=list)
    pin: list[str] = field(default_factory=list)
    max_runs: Annotated[int, Meta(ge=LEAST_RUNS, le=MOST_RUNS)] = 12
    time_limit: str = "2h"
    max_wait: str = "30m"
    engine: Engine | None = None
    keytab: str | None = None
    principal: str | None = None
    match: str | None = None


_NOT_COMPARED = ("engine", "keytab", "principal", "match")


class _File(Struct, kw_only=True):
    cluster: str = "cluster.toml"
    state: str | None = None
    scratch: str = "troika-scratch"
    keytab: str | None = None
    principal: str | None = None
    jobs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    name: str
    where: str
    """How a message names it."""
    rules: JobRules
    files: tuple[Path, ...]
    allow: frozenset[str]
    pin: frozenset[str]
    deadline_seconds: float | None
    limit_seconds: float
    wait_seconds: float
    login: Login

    @property
    def engine(self) -> Engine:
        return self.rules.engine or flags.engine_of(self.command)

    @property
    def on_edge(self) -> bool:
        return self.rules.submit == "edge"

    @property
    def command(self) -> str:
        return self.rules.command or ""

    @property
    def launcher_queue(self) -> str:
        return (not self.on_edge and self.rules.launcher_queue) or self.rules.queue

    def check_rules(self) -> None:
        """A trial repeats the job's side effects, so it must be declared safe, and must write where Troika says."""
        used, rules = command.placeholders(self.command), self.rules
        problems = {
            "has no command, so it is only observed": not self.command.strip(),
            "is not repeatable. A trial repeats all that the job does and may be killed half-way. If that is safe,"
            " set repeatable = true": not rules.repeatable,
            "has no {output} in its command, so a trial would write where the real job does. Put {output} in place of"
            " the output path, or name a table by {trial}": not used & {OUTPUT, TRIAL},
            "has no {output}, and no cleanup command to remove what {trial} names": OUTPUT not in used
            and not rules.cleanup,
            "has no {settings} in its command. Put it after the options, before the job's own arguments": SETTINGS
            not in used,
            "runs Spark outside YARN. Pass --master yarn": not flags.own_flags(self.command)
            .get(flags.SPARK_MASTER, "yarn")
            .startswith(("yarn", "$", "{")),
        }
        for problem, applies in problems.items():
            if applies:
                raise InputError(f"{self.where} {problem}.")

    def check_files(self) -> None:
        for path in self.files:
            with reading(path):
                path.stat()
                if is_keytab(path):
                    raise InputError(
                        f"{self.where}.files has the keytab {path}, and Troika never stages one. Remove it."
                    )
        if len({path.name for path in self.files}) < len(self.files):
            raise InputError(f"{self.where}.files has two files of one name, and all are staged in one folder.")

    def program(self) -> str:
        """A digest of what runs."""
        digest = hashlib.sha256(msgspec.json.encode([self.command, self.rules.env, self.rules.variables]))
        for path in self.files:
            for part in sorted(path.rglob("*")) if path.is_dir() else [path]:
                if part.is_file():
                    with reading(part), part.open("rb") as file:
                        digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]

    def fingerprint(self, program: str) -> str:
        """Budgets and credentials may change while a tuning lasts. Nothing that bears on a run may."""
        rules = msgspec.structs.replace(self.rules, max_runs=LEAST_RUNS, time_limit="", max_wait="")
        compared = {key: value for key, value in msgspec.structs.asdict(rules).items() if key not in _NOT_COMPARED}
        return hashlib.sha256(program.encode() + msgspec.json.encode(compared)).hexdigest()[:16]


@dataclass(frozen=True)
class Config:
    path: Path
    cluster: Path
    state: Path
    scratch: str
    login: Login
    jobs: dict[str, Job]

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            hint = suggestion(name, self.jobs) or f" It has {', '.join(self.jobs) or 'none'}."
            raise InputError(f"{self.path} has no job {name}.{hint}")
        return self.jobs[name]


def read_config(given: Path | None) -> Config:
    path = given or next((own for own in (Path("troika.toml"), SYSTEM_FILE) if own.exists()), None)
    if path is None:
        raise InputError(
            f"There is no troika.toml here or in {SYSTEM_FILE.parent}. Run troika init, or pass --config FILE."
        )
    file = read_toml(path, _File)
    if "://" in file.scratch:
        refuse_unsupported(file.scratch.partition("://")[0])
    if not re.fullmatch(r"[\w./:@=+-]+", file.scratch) or ".." in file.scratch.split("/"):
        raise InputError(f"{path}: scratch must be a plain HDFS path, with no spaces, shell characters or '..'.")
    state = file.state or ("/var/lib/troika" if path == SYSTEM_FILE else ".troika")
    login = Login(None, _beside(path, file.keytab) if file.keytab else None, file.principal)
    jobs = {name: _job(path, name, rules, login) for name, rules in file.jobs.items()}
    return Config(path, _beside(path, file.cluster), _beside(path, state), file.scratch, login, jobs)


def _beside(path: Path, name: str) -> Path:
    return path.parent / Path(name).expanduser()


def _job(path: Path, name: str, given: object, usual: Login) -> Job:
    where = f"{path}: jobs.{name}"
    rules = convert(given, JobRules, where)
    if taken := rules.variables.keys() & {SETTINGS, OUTPUT, TRIAL}:
        raise InputError(f"{where}.variables cannot define {{{min(taken)}}}, which Troika fills in.")
    for key in ("command", "setup", "cleanup", "validate"):
        known = [*rules.variables, OUTPUT, TRIAL, *[SETTINGS] * (key == "command")]
        command.check(getattr(rules, key) or "", known, f"{where}.{key}")

    def settings(key: str) -> frozenset[str]:
        try:
            return frozenset(lookup(setting).name for setting in getattr(rules, key))
        except InputError as error:
            raise InputError(f"{where}.{key}: {error}") from None

    own = Login(rules.user, _beside(path, rules.keytab) if rules.keytab else None, rules.principal)
    return Job(
        name,
        where,
        rules,
        tuple(_beside(path, file) for file in rules.files),
        settings("allow"),
        settings("pin"),
        None if rules.deadline is None else duration_seconds(rules.deadline, f"{where}.deadline"),
        duration_seconds(rules.time_limit, f"{where}.time_limit"),
        duration_seconds(rules.max_wait, f"{where}.max_wait"),
        usual if own == Login() else own,
    )
