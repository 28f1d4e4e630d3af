"""The search on scheduled runs: each trial is one of the job's own runs, so each stays close to what has run well."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from msgspec.structs import replace

from troika_sim.settings import Settings
from troika_sim.space import Point, Space
from troika_tuner.records.observation import Observation
from troika_tuner.records.trial import Trial, whole_pairs
from troika_tuner.records.tuning import Verdict
from troika_tuner.search import confirm
from troika_tuner.search.objective import Objective
from troika_tuner.search.strategy import LEAST_GAIN, Strategy

_LEAST_CONFIRMING_RUNS = 3
_MOST_PAIRS = 2
_FIRST_RADIUS = 0.5
"""Of each setting's range. It doubles after a prediction that held and halves after a miss, as trust regions do."""


def trust_radius(predictions_held: Sequence[bool]) -> float:
    radius = _FIRST_RADIUS
    for has_held in predictions_held:
        radius = min(1.0, 2 * radius if has_held else radius / 2)
    return radius


def trust_region(space: Space, centre: Point, radius: float) -> tuple[Point, Point]:
    """The lowest and highest levels. One level either way is always in it, as is every category."""
    lowest, highest = [], []
    for dimension, level in zip(space.dimensions, centre, strict=True):
        top = len(dimension.levels) - 1
        reach = max(1, math.floor(radius * top)) if dimension.ordered else top
        lowest.append(max(0, level - reach))
        highest.append(min(top, level + reach))
    return tuple(lowest), tuple(highest)


def is_within(point: Point, lowest: Point, highest: Point) -> bool:
    return all(low <= level <= high for level, low, high in zip(point, lowest, highest, strict=True))


def goes_as_far(space: Space, point: Point, mistake: Point, before: Point) -> list[bool]:
    """For each setting that a run which went wrong had moved, from those that ran well before it."""
    return [
        (new - wrong) * (wrong - good) >= 0 if dimension.ordered else new == wrong
        for dimension, new, wrong, good in zip(space.dimensions, point, mistake, before, strict=True)
        if wrong != good
    ]


@dataclass(frozen=True, kw_only=True)
class ScheduledStrategy(Strategy):
    """Its first trial is a run on the owner's settings. All figures are as if each run had read that run's input."""

    owners_runs: Sequence[Observation]
    earlier_attempts: int
    most_slowdown: float

    def decide(self) -> list[Trial] | Verdict:
        if confirming := [trial for trial in self.trials if trial.role == "confirm winner"]:
            return self._test_winner(confirming)
        return self.search() or self._freeze_winner()

    def search(self) -> list[Trial]:
        """The simulator's choice while one promises a gain, and then a pair for the settings that it cannot see."""
        left = self._runs_left - _LEAST_CONFIRMING_RUNS
        if left >= 1 and (chosen := self.choose()):
            return chosen
        may_perturb = left >= 2 and len(whole_pairs(self.trials, "spsa")) < _MOST_PAIRS
        return self.perturb() if may_perturb and self._next_unsimulated else []

    def _scores(self, candidates: Sequence[Settings], objective: Objective) -> list[float]:
        """Settings that have run within the limit are not held to the top of their range, which is for the untried."""
        limit = self.most_slowdown * median(seen.seconds for seen in self.owners_runs)
        within = [trial.effective for trial in self.trials if trial.succeeded and trial.seconds <= limit]
        unbounded = dataclasses.replace(objective, most_seconds=math.inf)
        bounded_scores, free_scores = super()._scores(candidates, objective), super()._scores(candidates, unbounded)
        scores = zip(candidates, bounded_scores, free_scores, strict=True)
        return [free if changes in within else bounded for changes, bounded, free in scores]

    def _freeze_winner(self) -> list[Trial] | Verdict:
        expected_gain = self._score({}) - self._score(self._best)
        if not expected_gain >= LEAST_GAIN:
            return Verdict(summary="No proven gain: nothing within its limits beat the owner's settings.")
        noise = self.problem.predictor.residual_model.noise
        both_sides = confirm.runs_needed(expected_gain, noise, max(4, 2 * self._runs_left), self.earlier_attempts)
        count = max(_LEAST_CONFIRMING_RUNS, both_sides // 2)
        return [replace(self._trial("confirm winner", self._best), frozen_runs=count)]

    def _test_winner(self, confirming: Sequence[Trial]) -> list[Trial] | Verdict:
        first = confirming[0]
        if wrong := next((trial for trial in confirming if trial.went_wrong), None):
            return Verdict(summary=f"No proven gain: the winner is disqualified, as {wrong.cause}.")
        if len(confirming) < first.frozen_runs:
            return [replace(self._trial("confirm winner", first.changes), frozen_runs=first.frozen_runs)]
        winners = [trial.observation for trial in confirming[: first.frozen_runs] if trial.observation]
        seconds = [[seen.seconds for seen in side] for side in (self.owners_runs, winners)]
        memory = [[seen.memory_gb_seconds for seen in side] for side in (self.owners_runs, winners)]
        costs = [list(map(self.problem.objective.cost, side)) for side in (self.owners_runs, winners)]
        owners_figures, winners_figures = costs if self._by_cost else seconds
        gain = confirm.measure_gain(owners_figures, winners_figures, earlier_attempts=self.earlier_attempts)
        time_ratio = geometric_mean(seconds[0]) / geometric_mean(seconds[1])
        if 1 / time_ratio > self.most_slowdown:
            return Verdict(summary=f"No proven gain: the winner took {1 / time_ratio:.2f} times as long.")
        summary = confirm.describe(gain, self._by_cost, len(owners_figures) + len(winners_figures))
        summary += f" {len(winners)} were the winner's"
        summary += f", which took {1 / time_ratio:.2f} times as long as the owner's." if self._by_cost else "."
        return Verdict(
            summary=summary,
            changes=dict(first.changes) if gain.proven else {},
            gain=gain,
            measure="cost" if self._by_cost else "time",
            time_ratio=time_ratio,
            cost_ratio=geometric_mean(memory[0]) / geometric_mean(memory[1]),
        )
