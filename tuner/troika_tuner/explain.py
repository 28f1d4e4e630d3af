"""Says what a set of changes does and why, and how to apply it."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass

from troika_sim import settings as s
from troika_sim.predict import Predictor
from troika_sim.settings import CATALOGUE, Settings
from troika_sim.sizing import map_container, reduce_container
from troika_sim.values import Kind, spell
from troika_tuner.flags import words
from troika_tuner.search.dimensions import whole_space

_NOTICEABLE = 0.005


@dataclass(frozen=True)
class Change:
    key: str
    old: str
    new: str
    reason: str


def _present(key: str, settings: Settings) -> str:
    value = settings[key]
    derived = {s.MAP_MB: map_container(settings).request_mb, s.REDUCE_MB: reduce_container(settings).request_mb}
    if key in derived and value <= 0:
        return str(derived[key])
    return (
        "unset"
        if value is None or (key == s.SPLIT_MAX and value == s.DEFAULTS[key])
        else spell(CATALOGUE[key].kind, value)
    )


def _reason(predictor: Predictor, changes: Settings, keys: set[str], by_cost: bool) -> str:
    """What would be different with only this decision undone."""
    job, undone = predictor.job, {key: value for key, value in changes.items() if key not in keys}
    kept, lost = predictor.predict(changes), predictor.predict(undone)
    if lost.fails:
        return f"Needed by the other changes. Without it, {lost.fails}."
    model, cluster = job.steps[job.main].model, predictor.simulator.cluster
    new, old = (model.facts(job.settings(own)[job.main], cluster, 1.0) for own in (changes, undone))
    shifts = [
        f"{what}: {old[what]:,.0f} -> {new[what]:,.0f}"
        for what in new
        if abs(new[what] - old[what]) > 0.02 * old[what] + 0.5
    ]
    saved, whole, unit = lost.seconds - kept.seconds, kept.seconds, "s"
    if by_cost:
        saved, whole, unit = lost.memory_gb_seconds - kept.memory_gb_seconds, kept.memory_gb_seconds, "GB-seconds"
    worth = f"Worth about {saved:,.1f} {unit}." if saved > _NOTICEABLE * whole else "Little effect by itself."
    return f"{'; '.join(shifts[:2]) or 'Chosen on real runs'}. {worth}"


def explained(predictor: Predictor, changes: Settings, by_cost: bool) -> list[Change]:
    decisions = [dimension.keys for dimension in whole_space(predictor).dimensions]
    present, texts, result = predictor.job.settings({})[predictor.job.main], s.spelt(changes), []
    for key in changes:
        if key == s.EXECUTOR_OVERHEAD_MB:
            reason = "Keeps each Python worker the memory that it has now."
        else:
            reason = _reason(predictor, changes, next((keys for keys in decisions if key in keys), {key}), by_cost)
        result.append(Change(key, _present(key, present), texts[key], reason))
    return result


def flags(predictor: Predictor, changes: Settings, by_option: Collection[str]) -> tuple[str, list[str]]:
    """What to paste, and what to edit by hand: a flag for a heap would drop the owner's other Java options."""
    applications, texts, edits = [step.application for step in predictor.job.steps], {}, []
    for key, text in s.spelt(changes).items():
        if CATALOGUE[key].kind is Kind.HEAP and any(app.java_options.get(key) for app in applications):
            edits.append(
                f"In the job's Java options, set {key} to the ones it has now with {text} in place of their -Xmx."
            )
        else:
            texts[key] = text
    return shlex.join(words(texts, by_option)), edits


def as_json(changes: Settings) -> dict[str, object]:
    """Plain numbers stay numbers, and all else is the text that Hadoop or Spark takes."""
    texts = s.spelt(changes)
    return {
        key: value if CATALOGUE[key].kind in (Kind.INTEGER, Kind.NUMBER) else texts[key]
        for key, value in changes.items()
    }
