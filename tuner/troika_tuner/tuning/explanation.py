"""Explains a finished tuning's result from its model, for `troika tune` and the report."""

from troika_sim.predict.predictor import Predictor
from troika_sim.settings import Settings
from troika_tuner.analysis.constraints import Constraints, constraints_on
from troika_tuner.analysis.explain import Change, explain_changes
from troika_tuner.analysis.instructions import Instructions, StepCommand, instructions_for
from troika_tuner.config import Job
from troika_tuner.search.objective import Objective
from troika_tuner.search.strategy import SearchProblem
from troika_tuner.tuning.problem import permissions


def reasons(job: Job, problem: SearchProblem, changes: Settings, by_cost: bool) -> list[Change]:
    present = {key: declared.as_text() for key, declared in job.rules.declare.items()}
    objective = Objective("cost" if by_cost else "time", vcore_weight=problem.objective.vcore_weight)
    return explain_changes(problem.predictor, changes, objective, present)


def instructions(job: Job, problem: SearchProblem, changes: Settings) -> dict[str, Instructions]:
    commands = {step: StepCommand(job.dialect(step), words) for step, words in job.steps.items()}
    return instructions_for(problem.predictor, changes, commands)


def constraints(job: Job, problem: SearchProblem) -> Constraints:
    if isinstance(problem.predictor, Predictor):
        return constraints_on(problem.predictor, permissions(job))
    return Constraints(restrictions=[], fixed=[], memory=[])
