"""The best settings by simulation alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from troika_sim.predict import Predictor
from troika_sim.settings import Settings
from troika_tuner.search.dimensions import allowed_space, whole_space
from troika_tuner.search.objective import Objective
from troika_tuner.search.space import Space
from troika_tuner.search.surface import Scores, minimise, polish

_SECOND_ORDER_TASKS = 1000
"""A larger job costs too much to sample for a second-order surface."""
_WORTH_ASKING = 0.03


@dataclass(frozen=True)
class Withheld:
    """What the owner's leave would bring."""

    settings: list[str]
    gain: float


def best_changes(
    predictor: Predictor, space: Space, objective: Objective, seed: int = 0, starts: Sequence[Settings] = ()
) -> Settings:
    tasks = sum(step.application.task_count for step in predictor.job.steps)
    points = [space.locate(changes) for changes in starts]
    return space.changes(minimise(space, objective.evaluator(predictor), seed, points, tasks < _SECOND_ORDER_TASKS))


def withheld(
    predictor: Predictor, objective: Objective, best: Settings, allow: Collection[str], pinned: Collection[str]
) -> Withheld | None:
    space = whole_space(predictor).without(pinned)
    allowed = {key for dimension in allowed_space(predictor, allow, pinned).dimensions for key in dimension.keys}
    if all(dimension.keys <= allowed for dimension in space.dimensions):
        return None
    changes = space.changes(polish(Scores(space, objective.evaluator(predictor)), space.locate(best)))
    without, with_leave = predictor.predict(best), predictor.predict(changes)
    gain = (
        without.memory_gb_seconds / with_leave.memory_gb_seconds
        if objective.is_cost
        else without.seconds / with_leave.seconds
    )
    needed = sorted(changes.keys() - allowed)
    return Withheld(needed, gain) if needed and gain > 1 + _WORTH_ASKING else None
