"""What a search minimises."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from troika_sim.predict.predictor import Forecaster, Prediction
from troika_sim.settings import Settings
from troika_tuner.records.cost import Held, weighted_cost
from troika_tuner.search.surface import Evaluate

Goal = Literal["time", "cost"]
_CAUTION = 0.25
"""The best of many predictions is too good, by a share of its standard deviation. The share is a judgement."""
_OTHER_GOAL = 0.03
"""Between two equals in the goal, the one that is better in the other wins. Too small to outweigh the goal."""
_LATE = 100.0
"""Added to the score of a missed deadline: more than the logarithm of any cost."""


@dataclass(frozen=True)
class Objective:
    goal: Goal = "time"
    deadline_seconds: float | None = None
    """With one, the goal is the cheapest within it, or failing that the fastest."""
    most_mb: float = math.inf
    """That the job may hold at one time."""
    scale: float = 1.0
    """Of the input that matters, over that of the runs."""
    caution: float = _CAUTION
    """The share of a prediction's standard deviation that counts against it."""
    most_seconds: float = math.inf
    """That the top of a prediction's range may reach, as where a trial would be killed."""
    other_goal: float = _OTHER_GOAL
    """The weight of cost where the goal is time, and of time where it is cost."""
    free_cost: float = 0.0
    """A lower cost than this counts as no better."""
    vcore_weight: float = 0.0

    @property
    def is_cost(self) -> bool:
        return self.goal == "cost" or self.deadline_seconds is not None

    @property
    def unit(self) -> str:
        """Of `figure`."""
        if not self.is_cost:
            return "s"
        return "price-weighted GB- and vcore-seconds" if self.vcore_weight else "GB-seconds"

    def cost(self, held: Held) -> float:
        return weighted_cost(held, self.vcore_weight)

    def figure(self, prediction: Prediction) -> float:
        return self.cost(prediction) if self.is_cost else prediction.seconds

    def score(self, prediction: Prediction) -> float:
        if prediction.fails or prediction.peak_mb > self.most_mb or prediction.high > self.most_seconds:
            return math.inf
        time, cost = math.log(prediction.seconds), math.log(max(self.free_cost, self.cost(prediction)))
        if self.deadline_seconds is not None and prediction.high > self.deadline_seconds:
            return _LATE + time
        goal, other = (cost, time) if self.is_cost else (time, cost)
        return goal + self.other_goal * other + self.caution * prediction.std

    def evaluator(self, predictor: Forecaster) -> Evaluate:
        def evaluate(candidates: Sequence[Settings]) -> list[float]:
            predictions = predictor.predict_all([(changes, self.scale) for changes in candidates])
            return [self.score(prediction) for prediction in predictions]

        return evaluate
