"""The loop's decisions: given a tuning's trials so far, the next ones to run, or the verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from troika_sim.predict import Predictor
from troika_sim.settings import Settings
from troika_tuner.search import confirm, spsa
from troika_tuner.search.importance import importance
from troika_tuner.search.objective import Objective
from troika_tuner.search.recommend import best_changes
from troika_tuner.search.space import Space
from troika_tuner.search.surface import WORTHWHILE
from troika_tuner.trial import BLAMELESS, LEAST_RUNS, Role, Trial, Verdict

_SEARCH_RUNS = 6
"""The baseline, two choices, a pair, and the choice that follows from it."""
_CRITICAL = 3
_PATIENCE = 2
"""Rounds without progress that end the search."""
_PROGRESS = 0.015
_LEAST_GAIN = 0.02


@dataclass(frozen=True)
class Knowledge:
    """What the runs so far have taught."""

    predictor: Predictor
    space: Space
    objective: Objective


def search_runs(max_runs: int) -> int:
    """The rest is kept for confirming, with a spare pair where the budget has one."""
    return min(max_runs - confirm.CONFIRMING_RUNS, max(_SEARCH_RUNS, max_runs - confirm.CONFIRMING_RUNS - 2))


def whole_pairs(trials: Sequence[Trial], kind: str) -> list[list[Trial]]:
    pairs: dict[int | None, list[Trial]] = {}
    for trial in trials:
        if trial.role.startswith(kind):
            pairs.setdefault(trial.pair, []).append(trial)
    return [pair for pair in pairs.values() if not any(trial.outcome in BLAMELESS for trial in pair)]


def usable(trials: Sequence[Trial]) -> list[Trial]:
    """Without the blameless ones and their partners."""
    dropped = {(t.tuning, t.pair) for t in trials if t.outcome in BLAMELESS and t.pair is not None}
    return [t for t in trials if t.outcome not in (None, *BLAMELESS) and (t.tuning, t.pair) not in dropped]


@dataclass(frozen=True)
class Strategy:
    trials: Sequence[Trial]
    """This tuning's, all closed."""
    earlier: Sequence[Trial]
    """Those of the job's earlier tunings."""
    learn: Callable[[], Knowledge]
    max_runs: int
    seed: int

    def decide(self) -> list[Trial] | Verdict:
        judged = usable(self.trials)
        if unsafe := next((t for t in self.trials if t.outcome == "wrote elsewhere"), None):
            return Verdict(summary=f"Stopped: {unsafe.detail}.", is_failure=True)
        if broken := next(
            (t for t in judged if t.role in ("baseline", "confirm present") and t.outcome != "succeeded"), None
        ):
            return Verdict(
                summary=f"The job does not run soundly on its present settings: {broken.detail}.", is_failure=True
            )
        if not judged:
            if self._left < LEAST_RUNS:
                return Verdict(summary="Too many runs were disturbed to measure the baseline.", is_failure=True)
            return [Trial(role="baseline", changes={})]
        if any(trial.role.startswith("confirm") for trial in self.trials):
            return self._conclude()
        if deaf := next((t for t in judged if len(t.ignored) > 1 and not t.effective), None):
            return Verdict(
                summary=f"No proven gain: none of the settings took effect ({', '.join(deaf.ignored)}). "
                "The driver ignores -D or overrides it. Run it through ToolRunner, with {settings} before its "
                "own arguments."
            )
        return self._search() or self._confirm()

    @cached_property
    def _known(self) -> Knowledge:
        return self.learn()

    @property
    def _left(self) -> int:
        return self.max_runs - sum(trial.counts for trial in self.trials)

    @property
    def _attempts(self) -> int:
        return len({trial.tuning for trial in self.earlier if trial.role == "confirm winner" and trial.counts})

    def _score(self, changes: Settings) -> float:
        return self._known.objective.score(self._known.predictor.predict(changes)) + WORTHWHILE * len(changes)

    def _figure(self, trial: Trial) -> float:
        """A run that failed or timed out is as bad as the limit that it had."""
        if trial.outcome != "succeeded" or trial.seconds is None:
            return 2 * self._figure(usable(self.trials)[0])
        return trial.memory_gb_seconds if self._by_cost else trial.seconds

    @property
    def _by_cost(self) -> bool:
        """A job that misses its deadline is judged on time."""
        objective, baseline = self._known.objective, usable(self.trials)[0]
        return objective.is_cost and (baseline.seconds or 0) <= (objective.deadline_seconds or math.inf)

    @cached_property
    def _best(self) -> Settings:
        """Of the settings that have run soundly, the best by the belief, which is steadier than any one run."""
        judged = usable(self.trials)
        unsound = [trial.effective for trial in judged if trial.outcome != "succeeded"]
        return min((t.effective for t in judged if not t.changes or t.effective not in unsound), key=self._score)

    def _trial(self, role: Role, changes: Settings, pair: int | None = None) -> Trial:
        predicted = self._known.predictor.predict(changes).seconds
        return Trial(
            role=role, changes=dict(changes), pair=pair, predicted_seconds=predicted if predicted < math.inf else None
        )

    def _search(self) -> list[Trial]:
        """Rounds of the simulator's choice and an SPSA pair. The first round has two choices, as it learns the most."""
        left = search_runs(self.max_runs) - (self.max_runs - self._left)
        roles = [trial.role for trial in usable(self.trials)]
        choices = roles[::-1].index("spsa") if "spsa" in roles else roles.count("simulator")
        may_choose = choices < 1 if "spsa" in roles else choices < (2 if left > 2 else 1)
        if left >= 1 and may_choose and (chosen := self._choose()):
            return chosen
        return self._perturb() if left >= 2 and not self._stalled() else []

    def _stalled(self) -> bool:
        pairs = whole_pairs(self.trials, "spsa")
        if len(pairs) < _PATIENCE:
            return False
        before = [trial for trial in usable(self.trials) if trial.id < pairs[-_PATIENCE][0].id]
        return self._score(self._best) > min(self._score(trial.effective) for trial in before) - _PROGRESS

    def _choose(self) -> list[Trial]:
        known, starts, pairs = self._known, [self._best], whole_pairs(self.trials, "spsa")
        if pairs:
            plus, minus = (known.space.locate(trial.changes) for trial in pairs[-1])
            difference = math.log(self._figure(pairs[-1][0]) / self._figure(pairs[-1][1]))
            noise = known.predictor.belief.noise
            starts.append(known.space.changes(spsa.step(known.space, plus, minus, difference, noise, len(pairs) - 1)))
        changes = best_changes(known.predictor, known.space, known.objective, self.seed + len(self.trials), starts)
        return [self._trial("simulator", changes)] if self._score(changes) < self._score(self._best) - _PROGRESS else []

    def _perturb(self) -> list[Trial]:
        space, evaluate = self._known.space, self._known.objective.evaluator(self._known.predictor)
        if not space.dimensions:
            return []
        centre, done = space.locate(self._best), len({t.pair for t in self.trials if t.role == "spsa"})
        critical = [index for index, _ in importance(space, evaluate, centre, self.seed)[:_CRITICAL]]
        unseen = [index for index, dimension in enumerate(space.dimensions) if not dimension.simulated]
        sides = spsa.pair(space, evaluate, centre, [*critical[:1], *unseen, *critical[1:]], done, self.seed)
        return [self._trial("spsa", space.changes(point), len(self.trials)) for point in sides or ()]

    def _confirm(self) -> list[Trial] | Verdict:
        expected = self._score({}) - self._score(self._best)
        if expected < _LEAST_GAIN:
            return Verdict(summary="No proven gain: nothing that was tried beat the present settings.")
        if self._left < confirm.CONFIRMING_RUNS:
            return Verdict(summary="No proven gain: too few runs were left to confirm one.")
        count = confirm.runs_needed(expected, self._known.predictor.belief.noise, self._left, self._attempts)
        return [replace(trial, frozen_runs=count) for trial in self._confirmations(self._best, range(count))]

    def _confirmations(self, winner: Settings, positions: range) -> list[Trial]:
        return [
            self._trial(
                "confirm winner" if theirs else "confirm present", winner if theirs else {}, len(self.trials) + at // 2
            )
            for at in positions
            for theirs in [confirm.is_winners_turn(at)]
        ]

    def _conclude(self) -> list[Trial] | Verdict:
        tried = [trial for trial in self.trials if trial.role.startswith("confirm")]
        winner = next(trial.changes for trial in tried if trial.role == "confirm winner")
        pairs = whole_pairs(tried, "confirm")
        if lost := next((t for t in tried if t.changes and t.outcome not in ("succeeded", *BLAMELESS)), None):
            return Verdict(summary=f"No proven gain: the winner is disqualified, as {lost.detail}.")
        # A dropped pair is run again in its own order, so that the count stays as it was frozen.
        if len(pairs) < tried[0].frozen_runs // 2 and self._left >= 2:
            leads = sum(1 if pair[0].changes else -1 for pair in pairs) < 0
            return self._confirmations(winner, range(2, 4) if leads else range(2))
        if len(pairs) < confirm.CONFIRMING_RUNS // 2:
            return Verdict(summary="No proven gain: too many of the confirming runs were disturbed.")
        return self._verdict(winner, [trial for pair in pairs for trial in pair])

    def _verdict(self, winner: Settings, runs: list[Trial]) -> Verdict:
        repeats: dict[object, list[float]] = {}
        for trial in usable(self.earlier):
            if trial.outcome == "succeeded" and trial.role.startswith(("baseline", "confirm")):
                repeats.setdefault((trial.tuning, bool(trial.changes)), []).append(self._figure(trial))
        gain = confirm.judge(
            [self._figure(trial) for trial in runs if not trial.changes],
            [self._figure(trial) for trial in runs if trial.changes],
            [self._figure(usable(self.trials)[0])],
            list(repeats.values()),
            self._attempts,
        )
        deadline = self._known.objective.deadline_seconds or math.inf
        if self._by_cost and any((trial.seconds or 0) > deadline for trial in runs if trial.changes):
            return Verdict(summary="No proven gain: the winner missed the deadline.", gain=gain, measure="cost")
        figures = f"{gain.ratio:.2f}x {'cheaper' if self._by_cost else 'faster'}"
        figures += f" ({gain.confidence:.1%} range {gain.low:.2f}x to {gain.high:.2f}x, over {len(runs)} runs)".replace(
            ".0%", "%"
        )
        return Verdict(
            summary=f"Confirmed: {figures}." if gain.proven else f"No proven gain: the winner measured {figures}.",
            changes=dict(winner) if gain.proven else {},
            gain=gain,
            measure="cost" if self._by_cost else "time",
        )
