"""How a Hive query gets its settings: as Beeline's flags, or as statements in a session that lives on."""

import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from troika_agent.history.hive_queries import NAME_KEY, TAG_KEY, TROIKA_TAGS_KEY, query_name
from troika_sim import settings as s
from troika_tuner import dialects
from troika_tuner.config import digests, read_config
from troika_tuner.dialects.base import TrialPlace
from troika_tuner.records import tags
from troika_tuner.records.release import Release
from troika_tuner.rollout import published, wrapping

HIVE = dialects.named("hive")
CHANGES = {s.REDUCER_BYTES: 64_000_000, s.GROUP_MIN: 1_000_000}
OWNERS = {s.REDUCER_BYTES: [256_000_000], s.GROUP_MIN: [52_428_800, 7_000_000]}
SQL = ("settings", "orders", "--format", "sql", "--put-back", "after.sql", "--run-id", "1")


@pytest.fixture
def publish(troika, tmp_path):
    def publish(changes=CHANGES, owner_values=OWNERS, rules=""):
        (tmp_path / "troika.toml").write_text(f"publish = '.'\n[jobs.orders]\nmatch = 'orders'\n{rules}")
        job = read_config(None).job("orders")
        facts = {"needs_allow": (), "command_digest": digests.command(job), "approved": 1, "id": 7}
        release = Release(job="orders", tuning=1, changes=changes, owner_values=owner_values, **facts)
        content = published.content("orders", job, [release], [], "tez")
        (tmp_path / "orders.json").write_bytes(msgspec.json.encode(content))

    return publish


def after_statements(session, script):
    """A session's settings and variables, as Hive's SET leaves them."""
    session = dict(session)
    for line in script.splitlines():
        key, text = re.fullmatch(r"SET ([^=]+)=(.*);", line).groups()
        session[key] = re.sub(r"\$\{(?:hiveconf:)?(.*)\}", lambda found: session[found[1]], text)
    return session


def test_statements_set_each_value_and_then_put_back_what_the_session_had(publish, troika, tmp_path):
    publish()
    during = after_statements({s.REDUCER_BYTES: "123"}, troika(*SQL).out)
    assert {key: during[key] for key in CHANGES} == s.spelt(CHANGES)
    assert tags.run_tag([during[TROIKA_TAGS_KEY]]).release == 7
    after = after_statements(during, (tmp_path / "after.sql").read_text())
    left = {key: text for key, text in after.items() if text and not key.startswith("hivevar:")}
    assert left == {s.REDUCER_BYTES: "123", s.GROUP_MIN: "7000000"}


@pytest.mark.parametrize(
    ("changes", "owner_values", "why"),
    [
        (CHANGES | {s.TEZ_CONTAINER_MB: 2048}, OWNERS, f"would not take {s.TEZ_CONTAINER_MB}"),
        (CHANGES | {s.CONTAINER_REUSE: False}, OWNERS, f"would not take {s.CONTAINER_REUSE}"),
        (CHANGES, {}, f"{s.GROUP_MIN} had before is not known"),
        ({s.TEZ_CODEC: s.SNAPPY}, {s.TEZ_CODEC: ["x; DROP TABLE t"]}, "cannot be written in a SET"),
    ],
)
def test_a_session_gets_no_settings_unless_it_can_take_and_lose_them_all(publish, troika, changes, owner_values, why):
    publish(changes, owner_values)
    found = troika(*SQL)
    given = after_statements({}, found.out)
    assert found.status == 0
    assert why in found.err
    assert not given.keys() & changes.keys()
    assert tags.run_tag([given[TROIKA_TAGS_KEY]]).release == 0


def test_an_earlier_runs_statements_do_not_outlast_a_fault(publish, troika, tmp_path):
    publish()
    troika(*SQL)
    (tmp_path / "troika.toml").write_text("[jobs.orders")
    found = troika(*SQL)
    assert (found.status, found.out, (tmp_path / "after.sql").read_text()) == (2, "", "")


def test_statements_are_not_given_without_those_that_put_them_back(publish, troika):
    publish()
    troika("settings", "orders", "--format", "sql").refused("--put-back")


def test_a_wrapped_query_keeps_its_name_and_gets_no_key_that_hive_3_refuses(publish):
    publish()
    command = ["beeline", "-n", "etl", "--hiveconf", f"{NAME_KEY}=orders", "-f", "orders.sql"]
    wrapped = wrapping.wrap(None, wrapping.find_job(None, command), "", command, "1", 1)
    given = HIVE.settings_in(wrapped.command)
    assert wrapped.command[: len(command)] == command
    assert s.catalogued(given) == CHANGES
    assert query_name(given[NAME_KEY], "") == ("orders", (wrapped.run_tag.text, wrapped.command_tag))
    assert TAG_KEY not in given
    assert wrapping.is_troikas(wrapped.command)


@pytest.mark.parametrize("queue", ["default", "tuning"])
def test_only_a_trial_that_names_its_queue_and_so_has_its_own_session_is_tagged(queue):
    def flags(is_black_box):
        return HIVE.trial_settings(TrialPlace("troika-1", queue, "", "", is_black_box))

    assert (flags(False)[s.TEZ_QUEUE], flags(False)[TAG_KEY]) == (queue, "troika-1")
    assert {key for key, text in flags(True).items() if "troika-1" in text} == {"hive.query.name", TROIKA_TAGS_KEY}


def test_a_commands_own_tag_and_queue_do_not_override_a_trials():
    script = f"beeline --hiveconf {TAG_KEY}=team -e 'set {s.TEZ_QUEUE}=prod; select 1'"
    wanted = f"beeline --hiveconf {TAG_KEY}=troika-1,team -e 'set {s.TEZ_QUEUE}=tuning; select 1'"
    assert HIVE.redirect(script, "troika-1", "tuning") == wanted


@given(st.dictionaries(st.text("ab.", min_size=1), st.text("a =-;'")), st.booleans())
def test_flags_read_back_as_their_settings(texts, is_joined):
    words = HIVE.flags(texts)
    words = [f"--hiveconf={word}" for word in words[1::2]] if is_joined else words
    assert HIVE.settings_in(["beeline", "--hivevar", "x=1", *words, "-f", "a.sql"]) == texts
