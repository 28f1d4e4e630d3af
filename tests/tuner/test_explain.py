"""The worth of each change, on made-up jobs whose settings interact."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from troika_sim.predict.predictor import Prediction
from troika_tuner.analysis.explain import explain_changes
from troika_tuner.search.objective import Objective


class Table:
    """A job whose seconds are a function of which settings are changed."""

    def __init__(self, seconds_of):
        self._seconds_of = seconds_of

    def predict_all(self, candidates):
        times = [self._seconds_of("".join(sorted(changes))) for changes, _ in candidates]
        return [Prediction(seconds, seconds, seconds, seconds) for seconds in times]


def explain(seconds_of, keys):
    return explain_changes(Table(seconds_of), dict.fromkeys(keys, "new"), Objective(), dict.fromkeys(keys, "old"))


def test_changes_that_gain_only_together_share_one_worth():
    changes = explain({"": 100, "a": 130, "b": math.inf, "ab": 94.4}.get, "ab")
    assert [(change.reason, change.worth) for change in changes] == [
        ("Worth about 5.6 s together.", 5.6),
        ("Worth about 5.6 s together.", 0),
    ]


def test_the_second_of_two_cures_for_one_ill_is_worth_what_is_left():
    changes = explain({"": 100, "a": 80, "b": 70, "ab": 65}.get, "ab")
    assert [(change.key, change.worth) for change in changes] == [("b", 30), ("a", 5)]


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_no_worth_is_negative_and_all_add_up_to_the_gain(seed, count):
    keys = "abcdef"[:count]

    def seconds_of(changed):
        rng = random.Random(f"{seed}{changed}")
        return {"": 100, keys: 60}.get(changed, rng.choice([math.inf, rng.uniform(30, 150)]))

    changes = explain(seconds_of, keys)
    assert sorted(change.key for change in changes) == list(keys)
    assert min(change.worth for change in changes) >= 0
    assert sum(change.worth for change in changes) == pytest.approx(40)
