"""Prints changed settings as a diff with reasons, and the flags to paste."""

from typing import Any

from troika_agent.terminal import show
from troika_sim.predict import Predictor
from troika_sim.settings import Settings
from troika_tuner import explain
from troika_tuner.flags import own_options
from troika_tuner.search.recommend import Withheld


def described(predictor: Predictor, changes: Settings, by_cost: bool, command: str = "") -> dict[str, Any]:
    flags, edits = explain.flags(predictor, changes, own_options(command))
    reasons = explain.explained(predictor, changes, by_cost)
    return {"settings": explain.as_json(changes), "changes": reasons, "flags": flags, "edits": edits}


def show_diff(description: dict[str, Any]) -> None:
    changes = description["changes"]
    for change, following in zip(changes, [*changes[1:], None], strict=False):
        show(f"- {change.key}={change.old}\n+ {change.key}={change.new}")
        if following is None or following.reason != change.reason:
            show(f"    {change.reason}")


def show_flags(description: dict[str, Any]) -> None:
    if description["flags"]:
        show(f"\nFlags to paste:\n  {description['flags']}")
    for edit in description["edits"]:
        show(edit)


def show_withheld(withheld: Withheld | None) -> None:
    if withheld:
        show(
            f"Allowing {' and '.join(withheld.settings)}, which can change the output,"
            f" would gain {withheld.gain:.2f}x more."
        )
