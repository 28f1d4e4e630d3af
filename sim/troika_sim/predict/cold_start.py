"""A first prediction for a job with no history, from its input's files, its settings and the cluster alone.

What the job's code does is unknown, so three kinds of job are simulated, and the range spans them all.
"""

from collections.abc import Sequence

from troika_sim import engines
from troika_sim.cluster import Cluster
from troika_sim.engines.base import JobKind
from troika_sim.predict.job_model import JobModel, Step
from troika_sim.predict.predictor import Prediction
from troika_sim.predict.simulation import SimulatedRun, Simulator
from troika_sim.run import Application, InputFile
from troika_sim.settings import DEFAULTS, Settings

_SPEED_FACTOR = 1.5
"""How much faster or slower than the priors' machine a core may be."""

# These, like that factor, are judgements. `python -m bench.parts` checks the range against the recorded jobs.
_FILTER = JobKind(
    record_bytes=200, record_seconds=0.3e-6, shuffled=0.01, shuffled_record_bytes=100, written=0.01, shuffles=1
)
TRANSFORM = JobKind(
    record_bytes=100, record_seconds=1e-6, shuffled=0.7, shuffled_record_bytes=70, written=0.5, shuffles=1
)
_JOIN = JobKind(record_bytes=15, record_seconds=2e-6, shuffled=1.5, shuffled_record_bytes=15, written=1.0, shuffles=3)


def first_prediction(
    engine: str, files: Sequence[InputFile], settings: Settings, cluster: Cluster, scale: float = 1.0
) -> Prediction:
    light, usual, heavy = (
        simulate_kind(kind, engine, files, settings, cluster, scale) for kind in (_FILTER, TRANSFORM, _JOIN)
    )
    if usual.fails:
        return Prediction.failing(usual.fails)
    return Prediction(
        seconds=usual.seconds,
        low=min(light.seconds, usual.seconds) / _SPEED_FACTOR,
        high=max(heavy.seconds, usual.seconds) * _SPEED_FACTOR,
        memory_gb_seconds=usual.memory_gb_seconds,
        vcore_seconds=usual.vcore_seconds,
        peak_mb=usual.peak_mb,
        unseen="this job's work",
    )


def simulate_kind(
    kind: JobKind,
    engine: str,
    files: Sequence[InputFile],
    settings: Settings,
    cluster: Cluster,
    scale: float = 1.0,
) -> SimulatedRun:
    settings = {**DEFAULTS, **settings}
    blank = Application(id="", engine=engine, status="succeeded", started_ms=0, seconds=0, task_count=0)
    model = engines.named(engine).cold_model(kind, files, settings)
    step = Step(blank, model, after=(), gap_seconds=0.0, reads=None)
    return Simulator(JobModel((step,)), cluster).run([settings], scale)
