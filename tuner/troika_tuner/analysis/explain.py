"""Says what each of a set of changes does, and what it is worth.

The changes are made one after another, from the present settings, so that their worths add up to the whole gain.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from troika_sim import settings as s
from troika_sim.predict.predictor import Forecaster, Predictor
from troika_sim.settings import CATALOGUE, Settings, bare, step_of
from troika_sim.space import Space
from troika_sim.values import Kind, spell
from troika_tuner.search.dimensions import whole_space
from troika_tuner.search.objective import Objective

_LISTED_FACTS = 2


@dataclass(frozen=True)
class Change:
    key: str
    old: str
    new: str
    reason: str
    worth: float = 0.0
    """What it saves, in the objective's unit. Of changes that share a reason, the first has it all."""


class _Move(NamedTuple):
    """Changes that are explained together, with all that is changed before and after them."""

    keys: list[str]
    before: Settings
    after: Settings
    worth: float


def _plan_moves(
    predictor: Forecaster,
    changes: Settings,
    decisions: list[list[str]],
    objective: Objective,
    complete: Callable[[Settings], Settings],
) -> list[_Move]:
    """Takes the decision that gains most first.

    One that would fail or lose by itself, or whose gain a later one takes back, is joined to the next. So no move is
    worth less than nothing, or more than all of them.
    """

    def figures(candidates: list[Settings]) -> list[float]:
        predictions = predictor.predict_all([(candidate, 1.0) for candidate in candidates])
        return [round(objective.figure(found), 1) for found in predictions]

    figure_before, final_figure = figures([{}, changes])
    before: Settings = {}
    made: Settings = {}
    moves, keys, remaining = [], [], list(decisions)
    while remaining:
        candidates = [{**made, **{key: changes[key] for key in decision}} for decision in remaining]
        completed = list(map(complete, candidates)) if len(remaining) > 1 else [changes]
        figure, best = min((figure, index) for index, figure in enumerate(figures(completed)))
        made = candidates[best]
        keys += remaining.pop(best)
        if not remaining or final_figure <= figure < figure_before:
            moves.append(_Move(keys, before, completed[best], round(figure_before - figure, 1)))
            keys, before, figure_before = [], completed[best], figure
    return moves


def _state_worth(move: _Move, is_several: bool, objective: Objective) -> str:
    together = " together" if is_several else ""
    if not math.isfinite(move.worth):
        return "The simulator expects the job to fail " + ("without this." if move.worth > 0 else "with this.")
    if move.worth < 0:
        return f"Costs about {-move.worth:,.1f} {objective.unit}{together}."
    return f"Worth about {move.worth:,.1f} {objective.unit}{together}." if move.worth else "Little effect by itself."


def _differ(old: float, new: float) -> bool:
    """By more than 2%, and by enough to show in whole numbers."""
    return abs(new - old) > 0.02 * old + 0.5


def _state_effects(predictor: Predictor, move: _Move, changes: Settings) -> str:
    """The counts that this move shifts, each from its present value to the one after all the changes."""
    job = predictor.job
    index = job.leads.get(step_of(move.keys[0]), job.main)
    present, before, after, final = (
        job.steps[index].model.facts(job.settings(made)[index], predictor.simulator.cluster, 1.0)
        for made in ({}, move.before, move.after, changes)
    )
    shifted = [fact for fact in final if _differ(before[fact], after[fact]) and _differ(present[fact], final[fact])]
    effects = []
    for fact in shifted[:_LISTED_FACTS]:
        is_shared = _differ(present[fact], before[fact]) or _differ(after[fact], final[fact])
        qualifier = " (with other changes)" if is_shared else ""
        effects.append(f"{fact}: {present[fact]:,.0f} -> {final[fact]:,.0f}{qualifier}")
    return f"{'; '.join(effects)}. " if effects else ""


def _present_text(predictor: Predictor, key: str) -> str:
    job, name = predictor.job, bare(key)
    index = job.leads.get(step_of(key), job.main)
    settings = job.settings({})[index]
    value = {**settings, **job.steps[index].engine.derived(settings)}[name]
    is_unset = value is None or (name in (s.SPLIT_MAX, s.MAX_EXECUTORS) and value == s.DEFAULTS[name])
    return "unset" if is_unset else spell(CATALOGUE[name].kind, value)


def _list_changes(move: _Move, reason: str, old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    worth = move.worth if math.isfinite(move.worth) else 0.0
    return [Change(key, old[key], new[key], reason, worth if key == move.keys[0] else 0.0) for key in move.keys]


def _follows(space: Space, changes: Settings, key: str) -> bool:
    """Whether the other changes bring this one with them."""
    others = {other: value for other, value in changes.items() if other != key}
    return (key, changes[key]) in space.completes(others).items()


def _explain_simulated(predictor: Predictor, changes: Settings, objective: Objective) -> list[Change]:
    space = whole_space(predictor)
    companion_reasons = {key: why for step in predictor.job.steps for key, why in step.engine.companions.items()}
    companions = [key for key in changes if bare(key) in companion_reasons and _follows(space, changes, key)]
    undecided, decisions = [key for key in changes if key not in companions], []
    for dimension in space.dimensions:
        if decision := [key for key in undecided if key in dimension.keys]:
            decisions.append(decision)
            undecided = [key for key in undecided if key not in decision]
    decisions += [[key] for key in undecided]

    old, new = {key: _present_text(predictor, key) for key in changes}, s.spelt(changes)
    explained = []
    for move in _plan_moves(predictor, changes, decisions, objective, space.completes):
        is_several = move.keys not in decisions
        reason = _state_effects(predictor, move, changes) + _state_worth(move, is_several, objective)
        explained += _list_changes(move, reason, old, new)
    return explained + [Change(key, old[key], new[key], companion_reasons[bare(key)]) for key in companions]


def explain_changes(
    predictor: Forecaster, changes: Settings, objective: Objective, present: Mapping[str, str] | None = None
) -> list[Change]:
    """`present` is for a black box: the text that each of its settings has now."""
    if not changes:
        return []
    if isinstance(predictor, Predictor):
        return _explain_simulated(predictor, changes, objective)
    assert present is not None
    explained = []
    for move in _plan_moves(predictor, changes, [[key] for key in changes], objective, dict):
        explained += _list_changes(move, _state_worth(move, len(move.keys) > 1, objective), present, changes)
    return explained


def as_json(changes: Settings) -> dict[str, object]:
    """Plain numbers stay numbers, and all else is the text that Hadoop or Spark takes."""
    texts = s.spelt(changes)
    return {
        key: value if isinstance(value, str) or s.lookup(key).kind in (Kind.INTEGER, Kind.NUMBER) else texts[key]
        for key, value in changes.items()
    }
