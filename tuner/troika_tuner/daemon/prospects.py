"""What tuning a job might save, so that the night's runs go where they gain most."""

import contextlib
from statistics import fmean

from troika_sim.errors import InputError
from troika_sim.predict.predictor import learn
from troika_tuner.config import Job
from troika_tuner.observations import comparable
from troika_tuner.records.state import Prospect
from troika_tuner.rollout.recurrence import runs_a_day
from troika_tuner.search.objective import Objective
from troika_tuner.search.recommend import gain_share
from troika_tuner.tuning.loop import TuningLoop
from troika_tuner.tuning.problem import kept_runs, permissions, production_runs

_UNKNOWN_SHARE = 0.2
"""What a job that cannot be simulated is taken to gain: the low end of what LinkedIn reports of TuneIn."""
_SIMULATED_RUNS = 3


def prospect(loop: TuningLoop, job: Job, now: float) -> Prospect:
    recent = comparable.own_runs(loop.store, job, 10)
    share = _simulated_share(loop, job, recent[-1].program) if recent and not job.is_black_box else None
    gb_hours_a_run = fmean([seen.memory_gb_seconds / 3600 for seen in recent if seen.memory_gb_seconds] or [0])
    gb_hours_a_day = gb_hours_a_run * runs_a_day([seen.started for seen in recent])
    saved = _UNKNOWN_SHARE if share is None else share
    return Prospect(share=saved, simulated=share is not None, gb_hours_a_day=saved * gb_hours_a_day, as_of=now)


def _simulated_share(loop: TuningLoop, job: Job, program: str) -> float | None:
    observations = production_runs(loop.store, job, program, loop.access.hardware)
    runs = kept_runs(loop.store, [seen for seen in observations if seen.is_clean][:_SIMULATED_RUNS])
    with contextlib.suppress(InputError):
        if runs:
            failed = kept_runs(loop.store, (seen for seen in observations if seen.is_memory_failure), runs[0])
            predictor = learn(runs, loop.access.cluster, unfitted=failed)
            objective = Objective(
                job.rules.objective, job.deadline_seconds, vcore_weight=loop.config.prices.vcore_weight
            )
            return gain_share(predictor, permissions(job).space(predictor), objective)
    return None
