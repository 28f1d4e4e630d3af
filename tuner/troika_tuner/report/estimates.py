"""Adds to a job's section what its model shows, where it is known only from its histories."""

import math
from collections.abc import Sequence

from troika_sim.engines.findings import counted
from troika_sim.predict.job_model import with_implied_settings
from troika_sim.predict.predictor import learn
from troika_sim.run import Run
from troika_tuner.analysis import findings
from troika_tuner.analysis.constraints import constraints_on
from troika_tuner.analysis.explain import explain_changes
from troika_tuner.analysis.job_history import JobHistory
from troika_tuner.report import charts
from troika_tuner.report.figures import draw, draw_model
from troika_tuner.report.sections import Section
from troika_tuner.search.objective import Objective
from troika_tuner.search.recommend import Permissions, best_changes

_PREDICTED_RUNS = 30


def add_latest_run(section: Section, runs: Sequence[Run]) -> None:
    """For a job that cannot be simulated."""
    latest = max(runs, key=lambda run: run.started_ms)
    if any(application.tasks for application in latest.applications):
        draw(section, "Task timelines", "A real run.", charts.timelines([("Latest run", latest)]), is_wide=True)


def add_model(section: Section, history: JobHistory) -> None:
    predictor, permissions, objective = history.predictor(), Permissions(), Objective()
    space = permissions.space(predictor)
    best = best_changes(predictor, space, objective)
    before, after = predictor.predict({}), predictor.predict(best)
    outcome = "nothing does better"
    if best:
        outcome = (
            f"{after.seconds:,.1f} s in place of {before.seconds:,.1f} s,"
            f" and {after.memory_gb_seconds:,.0f} GB-seconds in place of {before.memory_gb_seconds:,.0f}"
        )
    section.changes_heading = "To make it faster"
    section.changes_summary = (
        f"An estimate from {counted(len(history.runs), 'run')}, which no real run has confirmed: {outcome}."
    )
    section.changes = explain_changes(predictor, best, objective)
    section.findings = findings.of_model(predictor, history.failed)
    notes = [*constraints_on(predictor, permissions).sentences(), *history.notes]
    # The reason for no saving has the constraints already.
    section.notes = [note for note in notes if note not in (section.potential.reason or "")]

    present, fastest = history.runs[0], min(history.runs, key=lambda run: run.seconds)
    timelines = [("Present settings", present)]
    if fastest is not present:
        timelines.append(("Fastest run", fastest))
    draw(section, "Task timelines", "Real runs.", charts.timelines(timelines), is_wide=True)
    if pairs := _predictions_of_the_others(history):
        caption = "Each of the other runs is predicted from the one with the present settings."
        draw(section, "Predicted against real", caption, charts.predicted_against_real(pairs, "seconds"))
    draw_model(section, predictor, space, objective, best)


def _predictions_of_the_others(history: JobHistory) -> list[tuple[float, float]]:
    """With their real seconds. `troika backtest` holds each run out in turn, which takes a fit for each."""
    others = [with_implied_settings(run) for run in history.runs[1 : 1 + _PREDICTED_RUNS]]
    if not others:
        return []
    predictor = learn(history.runs[:1], history.ran_on)
    job = predictor.job
    predictions = predictor.predict_all(
        [(run.applications[job.main].all_settings, job.scale_of(run)) for run in others]
    )
    pairs = zip(predictions, others, strict=True)
    return [(prediction.seconds, run.seconds) for prediction, run in pairs if prediction.seconds < math.inf]
