"""The loop's decisions: given a tuning's trials so far, the next ones to run, or the verdict."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from troika_sim.predict.predictor import Forecaster
from troika_sim.settings import Settings
from troika_sim.space import Space
from troika_tuner.records.trial import CONFIRMING, Role, Trial, usable, whole_pairs
from troika_tuner.records.tuning import CONFIRMING_RUNS, LEAST_RUNS, Verdict
from troika_tuner.search import confirm, spsa
from troika_tuner.search.objective import Objective
from troika_tuner.search.recommend import best_changes, critical

_SEARCH_RUNS = 6
"""The baseline, three choices and a pair."""
_CRITICAL_SETTINGS = 3
_STALLED_PAIRS = 2
"""So many without progress end the search: R in the SPSA paper."""
_PROGRESS = 0.015
"""In log score: half the usual noise between repeats."""
_EXPLORATION = -1.0
"""With no simulator to lean on, uncertainty counts in favour of a setting, as only a run can dispel it."""
LEAST_GAIN = 0.02
_CONTENDERS = 24
"""Of a long tuning, only so many of the best runs can still be the winner."""
_MOST_FALSE_STARTS = 30
"""Trials that were submitted and never ran. They cost no run, so no budget would end them."""


@dataclass(frozen=True)
class SearchProblem:
    """What the runs so far have taught, where the search may go, and what it minimises."""

    predictor: Forecaster
    space: Space
    objective: Objective


def search_runs(max_runs: int) -> int:
    """The rest is kept for confirming, with a spare pair where the budget has one."""
    return min(max_runs - CONFIRMING_RUNS, max(_SEARCH_RUNS, max_runs - CONFIRMING_RUNS - 2))


def early_verdict(trials: Sequence[Trial]) -> Verdict | None:
    """What ends a tuning at once, whatever is still planned. A dropped partner excuses none of these."""
    for trial in trials:
        if trial.outcome == "wrote elsewhere":
            return Verdict(summary=f"Stopped: {trial.cause}.", is_failure=True)
    for trial in trials:
        if trial.went_wrong and trial.role in ("baseline", "confirm present"):
            summary = f"The job does not run reliably on its present settings: {trial.cause}."
            return Verdict(summary=summary, is_failure=True)
        if trial.went_wrong and trial.role == "confirm winner":
            return Verdict(summary=f"No proven gain: the winner is disqualified, as {trial.cause}.")
    if sum(trial.outcome == "not started" and bool(trial.tag) for trial in trials) > _MOST_FALSE_STARTS:
        return Verdict(summary=f"Over {_MOST_FALSE_STARTS} trials were submitted and never ran.", is_failure=True)
    return None


def is_moot(planned: Trial, trials: Sequence[Trial], max_runs: int) -> bool:
    """Once its partner has been dropped, or the budget is spent."""
    is_alone = planned.pair is not None and any(other.pair == planned.pair and other.is_blameless for other in trials)
    return is_alone or sum(trial.counts for trial in trials) >= max_runs


@dataclass(frozen=True)
class Strategy:
    trials: Sequence[Trial]
    """This tuning's, all closed."""
    earlier: Sequence[Trial]
    """Those of the job's earlier tunings."""
    learn: Callable[[], SearchProblem]
    max_runs: int
    seed: int
    sampled: bool = False
    """Whether the search runs on a sample of the input. Confirmation never does."""

    def decide(self) -> list[Trial] | Verdict:
        if verdict := early_verdict(self.trials):
            return verdict
        if not self._usable:
            if self._runs_left < LEAST_RUNS:
                return Verdict(summary="Too many runs were disturbed to measure the baseline.", is_failure=True)
            return [Trial(role="baseline", changes={}, on_sample=self.sampled)]
        if any(trial.role in CONFIRMING for trial in self.trials):
            return self._conclude()
        for trial in self._usable:
            if len(trial.overridden) > 1 and not trial.effective:
                return Verdict(
                    summary=f"No proven gain: none of the settings took effect ({', '.join(trial.overridden)}). The"
                    " driver ignores its flags or overrides them. Put {settings} before the job's own arguments, and"
                    " run a MapReduce driver through ToolRunner."
                )
        return self.search() or self._start_confirming()

    def search(self) -> list[Trial]:
        """The predictor's choice for as long as one promises a gain, and otherwise an SPSA pair.

        The last two runs go to a pair if there has been none, since only a pair tries what the simulator cannot see.
        """
        left = search_runs(self.max_runs) - (self.max_runs - self._runs_left)
        roles = [trial.role for trial in self._usable]
        if left == 2 and len(roles) > 1 and "spsa" not in roles:
            return self.perturb() or self.choose()
        if left >= 1 and (chosen := self.choose()):
            return chosen
        return self.perturb() if left >= 2 and not self.stalled() else []

    def choose(self) -> list[Trial]:
        """The best settings that have not been tried, if they promise a gain."""
        predictor, space, objective = self.problem.predictor, self.problem.space, self.problem.objective
        starts = [self._best]
        if pairs := whole_pairs(self.trials, "spsa"):
            plus, minus = pairs[-1]
            difference = math.log(self._figure(plus) / self._figure(minus))
            sides = space.locate(plus.changes), space.locate(minus.changes)
            stepped = spsa.step(space, *sides, difference, predictor.residual_model.noise, len(pairs) - 1)
            starts.append(space.changes(stepped))
        trusts_simulator = predictor.residual_model.trusts_simulator
        if not trusts_simulator:
            objective = dataclasses.replace(objective, caution=_EXPLORATION)
        changes = best_changes(predictor, space, objective, self.seed + len(self.trials), starts)
        is_new = all(changes != trial.changes for trial in self._usable)
        if is_new and space.permits(changes) and self._score(changes, objective) < self._score(self._best) - _PROGRESS:
            return [self._trial("simulator" if trusts_simulator else "model", changes)]
        return []

    def perturb(self) -> list[Trial]:
        """A pair over a few settings that the simulator cannot see, and the most critical of the others."""
        predictor, space, objective = self.problem.predictor, self.problem.space, self.problem.objective
        centre = space.locate(self._best)
        ranked = [index for index, _ in critical(predictor, space, objective, centre, self.seed)]
        moving = [*self._next_unsimulated, *ranked[:_CRITICAL_SETTINGS]]
        iteration = len({trial.pair for trial in self.trials if trial.role == "spsa"})
        sides = spsa.pair(space, objective.evaluator(predictor), centre, moving, iteration, self.seed)
        return [self._trial("spsa", space.changes(point), pair=len(self.trials)) for point in sides or ()]

    def stalled(self) -> bool:
        pairs = whole_pairs(self.trials, "spsa")
        if len(pairs) < _STALLED_PAIRS:
            return False
        before = [trial.effective for trial in self._usable if trial.id < pairs[-_STALLED_PAIRS][0].id]
        return self._best in before or self._score(self._best) > min(map(self._score, before)) - _PROGRESS

    @cached_property
    def problem(self) -> SearchProblem:
        return self.learn()

    @cached_property
    def _usable(self) -> list[Trial]:
        """The baseline comes first."""
        return usable(self.trials)

    @cached_property
    def _next_unsimulated(self) -> list[int]:
        space, evaluate = self.problem.space, self.problem.objective.evaluator(self.problem.predictor)
        tried = [trial.changes for trial in self.trials if trial.succeeded or trial.went_wrong]
        return spsa.next_unsimulated(space, evaluate, space.locate(self._best), tried)

    @property
    def _runs_left(self) -> int:
        return self.max_runs - sum(trial.counts for trial in self.trials)

    @property
    def _earlier_attempts(self) -> int:
        return len({trial.tuning for trial in self.earlier if trial.role == "confirm winner" and trial.counts})

    def _score(self, changes: Settings, objective: Objective | None = None) -> float:
        return self._scores([changes], objective or self.problem.objective)[0]

    def _scores(self, candidates: Sequence[Settings], objective: Objective) -> list[float]:
        scores = objective.evaluator(self.problem.predictor)(candidates)
        reluctance = self.problem.space.reluctance
        return [score + reluctance * len(changes) for score, changes in zip(scores, candidates, strict=True)]

    def _figure(self, trial: Trial) -> float:
        """A run that failed or timed out is as bad as the limit that it had."""
        if not trial.succeeded:
            return 2 * self._figure(self._usable[0])
        return self.problem.objective.cost(trial) if self._by_cost else trial.seconds

    @cached_property
    def _by_cost(self) -> bool:
        """A job that misses its deadline is judged on time."""
        objective, seconds = self.problem.objective, self._usable[0].seconds
        if self.sampled:
            seconds = self.problem.predictor.predict({}, objective.scale).seconds
        return objective.is_cost and seconds <= (objective.deadline_seconds or math.inf)

    @cached_property
    def _best(self) -> Settings:
        """Of the settings that have always run well, the best by prediction, which is steadier than any one run."""
        baseline, *others = self._usable
        went_wrong = [trial.effective for trial in self.trials if trial.went_wrong]
        contenders = sorted(sorted(others, key=self._figure)[:_CONTENDERS], key=lambda trial: trial.id)
        candidates = [baseline.effective]
        candidates += [trial.effective for trial in contenders if trial.effective not in went_wrong]
        if any(trial.observation and trial.observation.is_memory_failure for trial in self.trials):
            # Settings that once ran well may have no more memory than those that have run out of it since.
            candidates[1:] = filter(self.problem.space.permits, candidates[1:])
        scores = self._scores(candidates, self.problem.objective)
        return candidates[scores.index(min(scores))]

    def _trial(self, role: Role, changes: Settings, pair: int | None = None) -> Trial:
        on_sample = self.sampled and role not in CONFIRMING
        predicted = self.problem.predictor.predict(changes, 1.0 if on_sample else self.problem.objective.scale)
        trial = Trial(role=role, changes=dict(changes), pair=pair, on_sample=on_sample)
        if not math.isfinite(predicted.seconds):
            return trial
        return replace(trial, predicted_seconds=predicted.seconds, predicted_gb_seconds=predicted.memory_gb_seconds)

    def _start_confirming(self) -> list[Trial] | Verdict:
        expected_gain = self._score({}) - self._score(self._best)
        if not expected_gain >= LEAST_GAIN:
            return Verdict(summary="No proven gain: nothing that was tried beat the present settings.")
        if self._runs_left < CONFIRMING_RUNS:
            return Verdict(summary="No proven gain: too few runs were left to confirm one.")
        noise = self.problem.predictor.residual_model.noise
        count = confirm.runs_needed(expected_gain, noise, self._runs_left, self._earlier_attempts)
        return [replace(trial, frozen_runs=count) for trial in self._confirmations(self._best, range(count))]

    def _confirmations(self, winner: Settings, positions: range) -> list[Trial]:
        trials = []
        for position in positions:
            pair = len(self.trials) + position // 2
            if confirm.is_winners_turn(position):
                trials.append(self._trial("confirm winner", winner, pair))
            else:
                trials.append(self._trial("confirm present", {}, pair))
        return trials

    def _conclude(self) -> list[Trial] | Verdict:
        planned = [trial for trial in self.trials if trial.role in CONFIRMING]
        winner = next(trial.changes for trial in planned if trial.role == "confirm winner")
        pairs = whole_pairs(planned, *CONFIRMING)
        # A dropped pair is run again in its own order, so that the count stays as it was frozen.
        if len(pairs) < planned[0].frozen_runs // 2 and self._runs_left >= 2:
            winner_led = sum(first.role == "confirm winner" for first, _ in pairs)
            is_winners_lead = winner_led < len(pairs) - winner_led
            return self._confirmations(winner, range(2, 4) if is_winners_lead else range(2))
        if len(pairs) < CONFIRMING_RUNS // 2:
            return Verdict(summary="No proven gain: too many of the confirming runs were disturbed.")
        return self._verdict(winner, [trial for pair in pairs for trial in pair])

    def _verdict(self, winner: Settings, runs: list[Trial]) -> Verdict:
        repeats: dict[tuple[int, bool, bool], list[float]] = {}
        for trial in usable(self.earlier):
            if trial.succeeded and trial.role in ("baseline", *CONFIRMING) and self._figure(trial):
                repeats.setdefault((trial.tuning, bool(trial.changes), trial.on_sample), []).append(self._figure(trial))
        winners = [trial for trial in runs if trial.role == "confirm winner"]
        gain = confirm.measure_gain(
            present=[self._figure(trial) for trial in runs if trial.role == "confirm present"],
            winner=list(map(self._figure, winners)),
            baselines=[] if self.sampled else [self._figure(self._usable[0])],
            repeats=list(repeats.values()),
            earlier_attempts=self._earlier_attempts,
        )
        deadline = self.problem.objective.deadline_seconds or math.inf
        if self._by_cost and any(trial.seconds > deadline for trial in winners):
            return Verdict(summary="No proven gain: the winner missed the deadline.", gain=gain, measure="cost")
        return Verdict(
            summary=confirm.describe(gain, self._by_cost, len(runs)),
            changes=dict(winner) if gain.proven else {},
            gain=gain,
            measure="cost" if self._by_cost else "time",
        )
