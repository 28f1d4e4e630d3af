"""Guesses at the sizes that Hive's optimizer works with, which no log has."""

import math
from typing import NamedTuple

from troika_sim import settings as s
from troika_sim.settings import Settings

# No log has a row's types. These four are judgements, made with the recorded queries in view.
_NARROW_ROW_BYTES = 18
"""A row of no more is taken to hold only numbers."""
_NUMBERS_BYTES, _STRING_BYTES = 12, 10
_MOST_STRINGS = 8
_STRING_OVERHEAD_BYTES = 84  # JavaDataModel.lengthForStringOfLength


def estimated_row_bytes(row_bytes: float) -> float:
    """The optimizer sizes a row as Java objects, of which strings are by far the largest."""
    if row_bytes <= _NARROW_ROW_BYTES:
        return row_bytes
    return row_bytes + _STRING_OVERHEAD_BYTES * min(_MOST_STRINGS, (row_bytes - _NUMBERS_BYTES) / _STRING_BYTES)


class AggregateOfJoin(NamedTuple):
    """GroupByStatsRule takes a join to have a task for each reducer's bytes, and each task to put out every group.

    So half the bytes for a reducer gives the aggregate four times the reducers, until it expects half of the rows.
    """

    rows: float
    groups: float
    row_bytes: float
    """As the optimizer has it."""

    def copies(self, settings: Settings, scale: float) -> float:
        """Of each group."""
        tasks = math.ceil(self.rows * scale * self.row_bytes / settings[s.REDUCER_BYTES])
        return min(tasks, self.rows * scale / 2 / self.groups)

    def size_bytes(self, settings: Settings) -> float:
        return self.copies(settings, 1.0) * self.groups * self.row_bytes
