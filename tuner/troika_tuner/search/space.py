"""The settings that a search may choose among."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from troika_sim.settings import Settings

Point = tuple[int, ...]
"""A level of each dimension."""


@dataclass(frozen=True)
class Dimension:
    """One decision. Its levels are in order, and evenly spaced on its own scale, linear or exponential."""

    name: str
    levels: tuple[Settings, ...]
    """What each level changes. The present one changes nothing."""
    simulated: bool = True
    """False where only a real run can tell the levels apart."""

    @property
    def present(self) -> int:
        return self.levels.index({})

    @property
    def keys(self) -> set[str]:
        return {key for level in self.levels for key in level}


def ladder(
    name: str, present: float, values: Iterable[float], changes: Callable[[Any], Settings], simulated: bool = True
) -> Dimension:
    """Values within a twentieth of the present one give way to it."""
    others = {value for value in values if abs(value - present) > 0.05 * abs(present)}
    return Dimension(
        name, tuple({} if value == present else changes(value) for value in sorted({present, *others})), simulated
    )


@dataclass(frozen=True)
class Space:
    dimensions: tuple[Dimension, ...]
    permits: Callable[[Settings], bool] = lambda _: True
    """The constraints that can be checked without simulating."""
    completes: Callable[[Settings], Settings] = lambda changes: changes
    """Adds the changes that follow from several dimensions together."""

    @property
    def present(self) -> Point:
        return tuple(dimension.present for dimension in self.dimensions)

    def changes(self, point: Point) -> Settings:
        levels = (dimension.levels[level] for dimension, level in zip(self.dimensions, point, strict=True))
        return self.completes({key: value for level in levels for key, value in level.items()})

    def locate(self, changes: Settings) -> Point:
        """The point that makes as many of these changes as the space can."""

        def level(dimension: Dimension) -> int:
            made = (index for index, own in enumerate(dimension.levels) if own.items() <= changes.items())
            return max(made, key=lambda index: len(dimension.levels[index]))

        return tuple(map(level, self.dimensions))

    def without(self, keys: Iterable[str]) -> "Space":
        """Leaves out every level that would change one of these settings."""
        banned = set(keys)
        kept = (
            replace(own, levels=tuple(level for level in own.levels if not banned & level.keys()))
            for own in self.dimensions
        )
        return replace(self, dimensions=tuple(dimension for dimension in kept if len(dimension.levels) > 1))


def moved(point: Point, dimension: int, level: int) -> Point:
    return (*point[:dimension], level, *point[dimension + 1 :])
