"""Placeholders, judged by bash itself."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from troika_tuner import command, flags

awkward = st.text("ab '\"\\$(){}`;*~!#&\né")


def words(text, values, given=()):
    script = command.for_bash(f"printf '%s\\0' {text}", values, given)
    return subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]


@given(awkward)
def test_a_value_stays_one_piece_of_text_in_any_quotes(value):
    assert words("""{v} "<{v}>" '<{v}>' a\\"{v}""", {"v": value}) == [value, f"<{value}>", f"<{value}>", f'a"{value}']


@given(st.lists(awkward, max_size=3))
def test_each_flag_is_one_argument(given):
    assert words("x {settings} y", {}, given) == ["x", *given, "y"]


def test_the_shells_own_braces_are_left_alone():
    assert words("${NONE:-d} {a,b} {{v}} '{print $1}'", {"v": "x"}) == ["d", "a", "b", "{v}", "{print $1}"]


def test_the_commands_own_flags_are_found():
    assert flags.own_flags("hadoop jar x -Da=1 -D b='2 3' in") == {"a": "1", "b": "2 3"}


@pytest.mark.parametrize("queue", ["prod", "'prod'", "$QUEUE", "{queue}"])
def test_a_trial_leaves_the_production_queue_and_keeps_the_owners_tags(queue):
    found = flags.redirected(f"x -Dmapreduce.job.queuename={queue} -Dmapreduce.job.tags=own in", "tag", "tuning")
    assert found == "x -Dmapreduce.job.queuename=tuning -Dmapreduce.job.tags=tag,own in"
