"""The best settings by simulation alone."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from troika_sim.predict.predictor import Forecaster, Predictor
from troika_sim.settings import Settings
from troika_sim.space import WORTHWHILE, Bounds, Point, Space
from troika_tuner.search.dimensions import allowed_space, needs_allow, whole_space
from troika_tuner.search.importance import importance
from troika_tuner.search.objective import Objective
from troika_tuner.search.surface import Scores, minimise, polish, prune

_SECOND_ORDER_TASKS = 1000
"""A larger job costs too much to sample for a second-order surface."""
_WORTH_ASKING = 0.03
"""A gain within the usual noise between repeats is no reason to ask for `allow`."""
_LEAST_GAIN = 0.015
"""Half of that noise, beyond what each change must gain. Less may be the luck of the simulated tasks' order."""
_EXTRA_COST = 0.1
"""Twice the GB-seconds must save 7% of the time. A judgement."""
_SAMPLES = 200
"""For mutual information. A large job gets a quarter of them."""


@dataclass(frozen=True)
class Withheld:
    """What `allow` would gain, as a ratio, and for which settings."""

    settings: list[str]
    gain: float
    seconds: float
    memory_gb_seconds: float


@dataclass(frozen=True)
class Saving:
    """Changes, and the share of the GB-seconds that they would save."""

    changes: Settings
    share: float


@dataclass(frozen=True)
class Permissions:
    """What the owner lets change."""

    allow: Collection[str] = ()
    pinned: Collection[str] = ()
    bounds: Bounds = field(default_factory=dict)

    def space(self, predictor: Predictor) -> Space:
        return allowed_space(predictor, self.allow, self.pinned).within(self.bounds)


@dataclass(frozen=True)
class Weight:
    """A setting's mutual information with the result."""

    setting: str
    nats: float


def _is_small(predictor: Forecaster) -> bool:
    steps = predictor.job.steps if isinstance(predictor, Predictor) else ()
    return sum(step.application.task_count for step in steps) < _SECOND_ORDER_TASKS


def best_changes(
    predictor: Forecaster, space: Space, objective: Objective, seed: int = 0, starts: Sequence[Settings] = ()
) -> Settings:
    points = [space.locate(changes) for changes in starts]
    best = minimise(space, objective.evaluator(predictor), seed, points, _is_small(predictor))
    if not objective.is_cost:
        # Less memory is a risk, and more is an expense. Either is advised only where it serves the goal.
        present = predictor.predict({}, objective.scale)
        free = 0.0 if present.fails else objective.cost(present)
        scores = Scores(space, replace(objective, other_goal=_EXTRA_COST, free_cost=free).evaluator(predictor))
        best = prune(scores, best)
        if scores.known.get(space.present, math.inf) - scores.known.get(best, math.inf) < _LEAST_GAIN:
            return {}
    return space.changes(best)


def memory_saving(predictor: Forecaster, space: Space, objective: Objective) -> Saving | None:
    """What would hold less memory than the present settings, and take no longer."""
    changes = space.changes(polish(Scores(space, objective.evaluator(predictor)), space.present))
    before, after = predictor.predict_all([({}, objective.scale), (changes, objective.scale)])
    share = 1 - after.memory_gb_seconds / before.memory_gb_seconds
    is_as_fast = after.seconds <= (1 + WORTHWHILE) * before.seconds
    return Saving(changes, share) if is_as_fast and share > _WORTH_ASKING else None


def critical(
    predictor: Forecaster, space: Space, objective: Objective, centre: Point, seed: int
) -> list[tuple[int, float]]:
    samples = _SAMPLES if _is_small(predictor) else _SAMPLES // 4
    return importance(space, objective.evaluator(predictor), centre, seed, samples) if space.dimensions else []


def ranking(predictor: Forecaster, space: Space, objective: Objective) -> list[Weight]:
    """What matters near the present settings, the most first."""
    found = critical(predictor, space, objective, space.present, 0)
    return [Weight(space.dimensions[index].name, round(nats, 3)) for index, nats in found]


def withheld(predictor: Predictor, objective: Objective, best: Settings, permissions: Permissions) -> Withheld | None:
    space = whole_space(predictor).without(permissions.pinned).within(permissions.bounds)
    allowed = permissions.space(predictor).keys
    # What a run with a caveat held, as an idle shell did, is no measure of what its job needs.
    is_doubtful = objective.is_cost and any(step.engine.caveats(step.application) for step in predictor.job.steps)
    if is_doubtful or all(key in allowed for one in space.dimensions if one.simulated for key in one.keys):
        return None
    scores = Scores(space, objective.evaluator(predictor))
    unrestricted = space.changes(prune(scores, polish(scores, space.locate(best))))
    before, after = predictor.predict_all([(best, objective.scale), (unrestricted, objective.scale)])
    gain = objective.figure(before) / objective.figure(after)
    needed = sorted(needs_allow(predictor, unrestricted) - allowed)
    is_worth_asking = needed and gain > 1 + _WORTH_ASKING
    return Withheld(needed, gain, after.seconds, after.memory_gb_seconds) if is_worth_asking else None


def gain_share(predictor: Predictor, space: Space, objective: Objective) -> float:
    """The share of the objective that the best settings would save."""
    before = predictor.predict({})
    if before.fails:
        return 0.0
    after = predictor.predict(best_changes(predictor, space, objective))
    return max(0.0, 1 - objective.figure(after) / objective.figure(before))
