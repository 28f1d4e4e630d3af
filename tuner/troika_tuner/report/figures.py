"""Puts figures into a job's section, among them those of its model."""

import base64
import io
import itertools
import math

import numpy as np
from matplotlib.figure import Figure

from troika_sim import settings as s
from troika_sim.predict.predictor import Forecaster
from troika_sim.settings import Settings
from troika_sim.space import Dimension, Space, with_level
from troika_sim.values import MB
from troika_tuner.report import charts
from troika_tuner.report.sections import Chart, Section
from troika_tuner.search.objective import Objective
from troika_tuner.search.recommend import ranking

_LABEL_LENGTH = 14
_SPREAD_LEVELS = 6


def draw(section: Section, title: str, caption: str, figure: Figure, is_wide: bool = False) -> None:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    image = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    section.charts.append(Chart(title, caption, image, is_wide))


def draw_model(section: Section, predictor: Forecaster, space: Space, objective: Objective, best: Settings) -> None:
    weights = ranking(predictor, space, objective)
    if not weights:
        return
    caption = "How much each setting moves the result near the present settings, for better or worse."
    draw(section, "Importance", caption, charts.importance(weights))
    if len(weights) < 2:
        return
    names = [dimension.name for dimension in space.dimensions]
    x_axis, y_axis = (names.index(weight.setting) for weight in weights[:2])
    centre = space.locate(best)
    x_levels, y_levels = (_drawn_levels(space.dimensions[axis], centre[axis]) for axis in (x_axis, y_axis))
    x_labels = [_label(space.dimensions[x_axis].levels[level]) for level in x_levels]
    y_labels = [_label(space.dimensions[y_axis].levels[level]) for level in y_levels]
    grid = [
        space.changes(with_level(with_level(centre, y_axis, y), x_axis, x))
        for y, x in itertools.product(y_levels, x_levels)
    ]
    predictions = predictor.predict_all([(changes, objective.scale) for changes in grid])
    figures = list(map(objective.figure, predictions))
    values = np.where(list(map(space.permits, grid)), figures, math.nan).reshape(len(y_labels), len(x_labels))
    unit = objective.unit if objective.is_cost else "seconds"
    figure = charts.surface([names[x_axis], names[y_axis]], [x_labels, y_labels], values, unit)
    draw(section, "Response surface", "The two that move it most, with the rest as chosen. Blank is unsafe.", figure)


def _drawn_levels(dimension: Dimension, chosen: int) -> list[int]:
    """Each costs a row of simulations."""
    spread = np.linspace(0, len(dimension.levels) - 1, _SPREAD_LEVELS).round().astype(int).tolist()
    return sorted({*spread, dimension.present, chosen})


def _label(level: Settings) -> str:
    text = next(iter(s.spelt(level).values()), "present")
    return f"{int(text) / MB:g}m" if text.isdecimal() and int(text) >= MB else text[-_LABEL_LENGTH:]
