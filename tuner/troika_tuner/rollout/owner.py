"""Notices when a job's owner has changed a setting that Troika manages. The owner then wins."""

from collections.abc import Sequence
from typing import Any

from troika_sim import settings as s
from troika_tuner.records.observation import Observation
from troika_tuner.records.release import Release


def change_by_owner(release: Release, releases: Sequence[Release], runs: Sequence[Observation]) -> str | None:
    """A sentence on the first that shows. `runs` are the job's own, on any settings, the oldest first."""
    after = [seen for seen in runs if _is_after(seen, release)]
    before = [seen for seen in runs if not _is_after(seen, release) and not seen.release and seen.settings][-1:]
    for key, values in release.owner_values.items():
        # The scheduler's command may always have differed from the one in troika.toml.
        owners = [*values, *(value for seen in before for value in seen.values_of(key))]
        troikas = [value for other in releases for name, value in other.changes.items() if s.bare(name) == s.bare(key)]
        for seen in after:
            new = _new_value(seen, key, owners + troikas if seen.release else owners)
            if new is not None:
                return f"its owner changed {s.bare(key)} to {s.spelt({key: new})[key]}, as {seen.name} shows."
    return None


def _is_after(seen: Observation, release: Release) -> bool:
    """An experiment's runs may be read from files, whose times need not agree with this host's clock."""
    return seen.id > release.after_run and (release.experiment is not None or seen.started >= release.approved)


def _new_value(seen: Observation, key: str, known: list[Any]) -> Any:
    """One that neither the owner had nor Troika gave. In a run of several applications, none may have a known one."""
    if s.bare(key) not in s.CATALOGUE:
        return None
    if s.bare(key) in seen.shadowed and seen.shadowed[s.bare(key)] not in known:
        return seen.shadowed[s.bare(key)]
    shown = seen.values_of(key)
    return shown[0] if shown and not any(value in known for value in shown) else None
