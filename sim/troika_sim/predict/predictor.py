"""Predictions with a range: the simulator, corrected by real runs."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from troika_sim.cluster import Cluster
from troika_sim.errors import InputError
from troika_sim.predict.job_model import JobModel, calibrate, ran_together, with_implied_settings
from troika_sim.predict.simulation import SimulatedRun, Simulator
from troika_sim.run import Run
from troika_sim.settings import Settings
from troika_sim.stats.residual_model import ResidualModel, Sample

T = TypeVar("T")
R = TypeVar("R")
MAX_CORRECTING_RUNS = 200
"""The first and the latest. The time to fit a Gaussian process grows with the cube of its runs."""
NINE_IN_TEN = 1.645
"""The standard deviations either side of a normal distribution's mean that hold 90% of it."""


@dataclass(frozen=True)
class Prediction:
    """The figures of a run that would fail are infinite."""

    seconds: float
    low: float
    high: float
    memory_gb_seconds: float
    vcore_seconds: float = 0.0
    """Zero where no simulator is behind it."""
    fails: str | None = None
    peak_mb: float = 0.0
    std: float = 0.0
    """Of log seconds, apart from the noise between repeats."""
    unseen: str | None = None
    """What these settings depend on that no run has shown."""
    is_too_large: bool = False
    """It has too many tasks to simulate, and `fails` says so. The job itself might run."""

    @classmethod
    def failing(cls, cause: str) -> "Prediction":
        never = math.inf
        return cls(seconds=never, low=never, high=never, memory_gb_seconds=never, vcore_seconds=never, fails=cause)


class Forecaster(Protocol):
    """What a search asks of a job's model, whether or not a simulator is behind it."""

    @property
    def residual_model(self) -> ResidualModel: ...

    def predict(self, changes: Settings, scale: float = 1.0) -> Prediction: ...

    def predict_all(self, candidates: Sequence[tuple[Settings, float]]) -> list[Prediction]: ...


def _in_threads(work: Callable[[Sequence[T]], list[R]], items: Sequence[T]) -> list[R]:
    """A part for each core. The kernel runs without the GIL."""
    threads = min(os.cpu_count() or 1, math.ceil(len(items) / 2))
    if threads < 2:
        return work(items)
    size = math.ceil(len(items) / threads)
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(work, (items[at : at + size] for at in range(0, len(items), size)))
        return [result for part in parts for result in part]


@dataclass(frozen=True)
class Predictor:
    simulator: Simulator
    residual_model: ResidualModel
    _known: dict[object, Prediction] = field(default_factory=dict, init=False, repr=False, compare=False)
    """A search, its explanation and its ranking of settings ask about many of the same candidates."""

    @property
    def job(self) -> JobModel:
        return self.simulator.job

    def on(self, cluster: Cluster) -> "Predictor":
        simulator = self.simulator
        return Predictor(Simulator(self.job, cluster, simulator.beside, simulator.head_start), self.residual_model)

    def predict(self, changes: Settings, scale: float = 1.0) -> Prediction:
        """`changes` apply on top of the first run's settings, and `scale` to its input."""
        return self.predict_all([(changes, scale)])[0]

    def predict_all(self, candidates: Sequence[tuple[Settings, float]]) -> list[Prediction]:
        keys = [(frozenset(changes.items()), scale) for changes, scale in candidates]
        new = {key: candidate for key, candidate in zip(keys, candidates, strict=True) if key not in self._known}
        self._known.update(zip(new, _in_threads(self._predict, list(new.values())), strict=True))
        return [self._known[key] for key in keys]

    def _predict(self, candidates: Sequence[tuple[Settings, float]]) -> list[Prediction]:
        results, points, unseen = [], [], []
        for changes, scale in candidates:
            settings = self.job.settings(changes)
            results.append(self.simulator.run(settings, scale))
            points.append(self.job.coordinates(settings, scale))
            leads, cluster = self.job.leads.values(), self.simulator.cluster
            by_step = (self.job.steps[index].model.unseen(settings[index], cluster) for index in leads)
            unseen.append(next(filter(None, by_step), None))
        if not results:
            return []
        simulated = np.array([1.0 if result.fails else result.seconds for result in results])
        corrections, stds = self.residual_model.corrections(np.array(points), simulated)
        return list(map(self._correct, results, corrections.tolist(), stds.tolist(), unseen))

    def _correct(
        self, result: SimulatedRun, correction: float, std: float, unseen: tuple[str, float] | None
    ) -> Prediction:
        if result.fails:
            return replace(Prediction.failing(result.fails), is_too_large=result.is_too_large)
        mechanism, mechanism_std = unseen or (None, 0.0)
        std = math.hypot(std, mechanism_std)
        noise = max(self.residual_model.noise, result.spread)
        range_factor = math.exp(NINE_IN_TEN * math.hypot(std, noise, self.residual_model.overfit))
        factor = max(math.exp(correction), result.least_seconds / result.seconds)
        seconds = result.seconds * factor
        return Prediction(
            seconds=seconds,
            low=seconds / range_factor,
            high=seconds * range_factor,
            memory_gb_seconds=result.memory_gb_seconds * factor,
            vcore_seconds=result.vcore_seconds * factor,
            peak_mb=result.peak_mb,
            std=std,
            unseen=mechanism,
        )


class _Measurement(NamedTuple):
    settings: list[Settings]
    scale: float
    seconds: float | None
    """None where only the simulator can say: the steps of a workflow that ran apart."""
    is_lower_bound: bool = False


def learn(
    runs: Sequence[Run],
    cluster: Cluster,
    *,
    ran_on: Cluster | None = None,
    unfitted: Sequence[Run] = (),
    too_slow: Sequence[tuple[Settings, float]] = (),
    beside: Sequence[JobModel] = (),
    others: Sequence[JobModel] = (),
    head_start: float = 0.0,
    order: Mapping[int, tuple[int, ...]] | None = None,
) -> Predictor:
    """Calibrates on successful runs of one job, to predict it on `cluster`.

    `ran_on` is the cluster of the runs, if that was another. `too_slow` has changes that were tried and stopped, each
    with the seconds that it would at least have taken. `others` are the cluster's other jobs, which show what its
    machines cost. `unfitted` are runs, such as those that failed, that count only as evidence on what is safe.
    """
    surplus = sorted(runs[1:], key=lambda run: run.started_ms)[: 1 - MAX_CORRECTING_RUNS]
    surplus_ids = set(map(id, surplus))
    runs = [with_implied_settings(run) for run in runs if run is runs[0] or id(run) not in surplus_ids]
    past_cluster = ran_on or cluster
    job = calibrate(runs, past_cluster, order, others, unfitted=[*surplus, *unfitted])

    measurements = [
        _Measurement(
            settings=[application.all_settings for application in run.applications],
            scale=job.scale_of(run),
            seconds=run.seconds if not order or ran_together(run) else None,
        )
        for run in runs
    ]
    for changes, seconds in too_slow:
        measurements.append(_Measurement(job.settings(changes), 1.0, seconds, is_lower_bound=True))
    past = Simulator(job, past_cluster)
    results = _in_threads(lambda part: [past.run(one.settings, one.scale) for one in part], measurements)
    if results[0].is_too_large:
        raise InputError(f"{runs[0].applications[0].id}: {results[0].fails}")
    if results[0].fails:
        first_id = runs[0].applications[0].id
        raise InputError(f"The cluster as described could not have run {first_id}: {results[0].fails}.")
    samples = [
        Sample(
            coordinates=job.coordinates(measured.settings, measured.scale),
            simulated=result.seconds,
            seconds=result.seconds if measured.seconds is None else max(measured.seconds, 1e-3),
            is_lower_bound=measured.is_lower_bound,
        )
        for measured, result in zip(measurements, results, strict=True)
        if not result.fails
    ]
    residual_model = ResidualModel(samples, error=job.steps[job.main].engine.simulator_error)
    return Predictor(Simulator(job, cluster, tuple(beside), head_start), residual_model)
