"""What tuning a job has cost and saved, against what the same runs would have held on its owner's settings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median
from typing import NamedTuple

from troika_tuner.records.observation import Observation
from troika_tuner.records.release import Release
from troika_tuner.records.trial import Role, Trial, confirming_runs
from troika_tuner.records.tuning import Tuning
from troika_tuner.store import Store

_OWNERS_RUNS = 10
"""So many, of those nearest in time, stand for the owner's settings."""
_USUAL_EXPONENT = 0.9
"""A run's figures grow as this power of its input until the job's own runs show another. Start-up does not grow."""
_USUAL_WEIGHT = (0.05 / 0.3) ** 2
"""The variance between repeats, over that of the exponent between jobs. Both are judgements."""


class Figures(NamedTuple):
    seconds: float
    memory_gb_seconds: float


class Saved(NamedTuple):
    """By one run. Negative where it took more than it would have on the owner's settings."""

    seconds: float = 0.0
    gb_hours: float = 0.0
    vcore_hours: float = 0.0


@dataclass(frozen=True)
class Savings:
    """Estimates, as no production run is made twice. The sums are net of the runs that failed or held more."""

    by_run: dict[int, Saved]
    """By observation id, for each production run that had Troika's settings."""
    trials: int
    trial_gb_hours: float
    trial_vcore_hours: float
    gain: Figures | None
    """The owner's figures over those of the latest proven settings that stand. None if none do."""

    @property
    def runs(self) -> int:
        return len(self.by_run)

    @property
    def seconds(self) -> float:
        return sum(saved.seconds for saved in self.by_run.values())

    @property
    def gb_hours(self) -> float:
        return sum(saved.gb_hours for saved in self.by_run.values())

    @property
    def vcore_hours(self) -> float:
        return sum(saved.vcore_hours for saved in self.by_run.values())


def confirmed_means(trials: Sequence[Trial], role: Role) -> Figures:
    """Of one side of a confirmation. A black box may hold no memory that YARN counts."""
    runs = confirming_runs(trials, role)
    seconds = geometric_mean(seen.seconds or 1.0 for seen in runs)
    return Figures(seconds, geometric_mean(max(seen.memory_gb_seconds, 1e-9) for seen in runs))


def savings(store: Store, job: str) -> Savings:
    tunings = {tuning.id: tuning for tuning in store.tunings(job)}
    trials = {number: store.trials(number) for number in tunings}
    releases = [release for release in store.releases(job) if release.changes]
    gains = _proven_gains(releases, tunings, trials)
    runs = store.production_runs(job) if releases else []
    exponents = Figures(
        _exponent(runs, lambda seen: seen.seconds), _exponent(runs, lambda seen: seen.memory_gb_seconds)
    )
    changed = {release.id for release in releases}
    unchanged = [seen for seen in runs if seen.release not in changed and seen.is_clean]
    by_run: dict[int, Saved] = {}
    for release in releases:
        if given := [seen for seen in runs if seen.release == release.id]:
            tuning = tunings[release.tuning]
            owners_runs = _owners_runs(unchanged, tuning, given[0])
            if not owners_runs and not tuning.base:
                owners_runs = confirming_runs(trials[tuning.id], "confirm present")
            # Settings that the canary rolled back did not live up to their confirmation.
            is_disproved = release.state == "rolled back" and release.rolled_back_by not in ("owner", "operator")
            baseline = _Baseline(owners_runs, exponents, None if is_disproved else gains.get(release.id))
            by_run |= {seen.id: baseline.saved_by(seen) for seen in given}
    spent = [trial for of_tuning in trials.values() for trial in of_tuning if trial.counts]
    standing = [release.id for release in releases if release.id in gains and release.state in ("watched", "good")]
    return Savings(
        by_run=by_run,
        trials=len(spent),
        trial_gb_hours=sum(trial.gb_hours for trial in spent),
        trial_vcore_hours=sum(trial.vcore_seconds for trial in spent) / 3600,
        gain=gains[standing[-1]] if standing else None,
    )


def _proven_gains(
    releases: Sequence[Release], tunings: dict[int, Tuning], trials: dict[int, list[Trial]]
) -> dict[int, Figures]:
    """By release, the owner's figures over its own. An experiment has none."""
    gains: dict[int, Figures] = {}
    for release in releases:
        tuning = tunings[release.tuning]
        if not tuning.is_scheduled:
            before = confirmed_means(trials[tuning.id], "confirm present")
            after = confirmed_means(trials[tuning.id], "confirm winner")
            earlier = (gains[old.id] for old in releases if old.id in gains and old.changes == tuning.base)
            under = next(earlier, Figures(1, 1))
            gains[release.id] = Figures(
                under.seconds * before.seconds / after.seconds,
                under.memory_gb_seconds * before.memory_gb_seconds / after.memory_gb_seconds,
            )
        elif tuning.verdict and not release.experiment:
            gains[release.id] = Figures(tuning.verdict.time_ratio, tuning.verdict.cost_ratio)
    return gains


def _exponent(runs: Sequence[Observation], figure: Callable[[Observation], float]) -> float:
    """The slope of a figure's logarithm on the input's, among runs of the same settings."""
    groups: dict[tuple[int, str, str], list[tuple[float, float]]] = {}
    for seen in runs:
        if seen.is_clean and seen.input_size and figure(seen):
            point = math.log(seen.input_size), math.log(figure(seen))
            groups.setdefault((seen.release, seen.user, repr(seen.settings)), []).append(point)
    covariance, variance = _USUAL_WEIGHT * _USUAL_EXPONENT, _USUAL_WEIGHT
    for points in groups.values():
        mean_x, mean_y = map(fmean, zip(*points, strict=True))
        covariance += sum((x - mean_x) * (y - mean_y) for x, y in points)
        variance += sum((x - mean_x) ** 2 for x, _ in points)
    return max(0.0, covariance / variance)


def _owners_runs(unchanged: Sequence[Observation], tuning: Tuning, first: Observation) -> list[Observation]:
    """Those nearest to a release's first run, on the settings that the owner had last before it."""
    runs = [seen for seen in unchanged if seen.id > tuning.after_run and first.user in ("", seen.user)]
    before = [seen for seen in runs if seen.id < first.id]
    alike = [seen for seen in runs if before and seen.settings == before[-1].settings]
    return sorted(alike, key=lambda seen: abs(seen.started - first.started))[:_OWNERS_RUNS]


@dataclass(frozen=True)
class _Baseline:
    """What one release's runs would have taken on the owner's settings."""

    owners_runs: Sequence[Observation]
    exponents: Figures
    gain: Figures | None
    """Proven. It follows a job's growth for longer than the owner's old runs can."""

    def saved_by(self, seen: Observation) -> Saved:
        # On proven settings only a lack of memory is put down to them. Any other failure would have come anyway.
        if seen.has_failed and (self.gain is None or seen.is_memory_failure or seen.overridden):
            return Saved(-seen.seconds, -seen.memory_gb_seconds / 3600, -seen.vcore_seconds / 3600)
        # A run that was killed may have hung, for a time that no settings decided.
        if seen.outcome not in ("succeeded", "failed") or seen.is_release_assumed:
            return Saved()
        owners = self._on_owners_settings(seen)
        if owners is None:
            return Saved()
        counted = [run for run in self.owners_runs if run.vcore_seconds and run.memory_gb_seconds]
        vcore_seconds = 0.0
        if counted and seen.vcore_seconds and seen.memory_gb_seconds:
            vcores_a_gb = median(run.vcore_seconds / run.memory_gb_seconds for run in counted)
            vcore_seconds = owners.memory_gb_seconds * vcores_a_gb - seen.vcore_seconds
        gb_seconds = owners.memory_gb_seconds - seen.memory_gb_seconds
        return Saved(owners.seconds - seen.seconds, gb_seconds / 3600, vcore_seconds / 3600)

    def _on_owners_settings(self, seen: Observation) -> Figures | None:
        if self.gain and not seen.overridden:
            return Figures(seen.seconds * self.gain.seconds, seen.memory_gb_seconds * self.gain.memory_gb_seconds)
        if seen.disturbance:
            return None
        return Figures(
            self._for_input(seen, lambda run: run.seconds, self.exponents.seconds),
            self._for_input(seen, lambda run: run.memory_gb_seconds, self.exponents.memory_gb_seconds),
        )

    def _for_input(self, seen: Observation, figure: Callable[[Observation], float], exponent: float) -> float:
        """The owner's figure for this run's input. The run's own where either was not measured."""
        scaled = [
            figure(run) * (seen.input_size / run.input_size if seen.input_size and run.input_size else 1) ** exponent
            for run in self.owners_runs
            if figure(run)
        ]
        return geometric_mean(scaled) if scaled and figure(seen) else figure(seen)
