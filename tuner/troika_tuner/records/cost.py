"""What the goal of cost minimises: memory over time, and vcores too where they have a price."""

from typing import Protocol


class Held(Protocol):
    @property
    def memory_gb_seconds(self) -> float: ...

    @property
    def vcore_seconds(self) -> float: ...


def weighted_cost(held: Held, vcore_weight: float) -> float:
    """In proportion to money. The weight is a vcore's price over that of a vcore and a GB together."""
    weighted = ((1 - vcore_weight, held.memory_gb_seconds), (vcore_weight, held.vcore_seconds))
    return sum(weight * seconds for weight, seconds in weighted if weight)
