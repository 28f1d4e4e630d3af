"""Puts one job's releases before the canary, carries out its rulings, and alerts on every failure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from troika_tuner.config import Job
from troika_tuner.daemon import alerts
from troika_tuner.observations import comparable
from troika_tuner.records.observation import Observation
from troika_tuner.records.release import Release
from troika_tuner.rollout import published, releases
from troika_tuner.rollout.canary import Canary, ExperimentCanary, Ruling
from troika_tuner.rollout.owner import change_by_owner
from troika_tuner.rollout.production_runs import Reading
from troika_tuner.rollout.reference import Reference
from troika_tuner.rollout.run_sources import RunSource
from troika_tuner.rollout.running import Running
from troika_tuner.store import Store


@dataclass
class Watch:
    store: Store
    job: Job
    source: RunSource
    reading: Reading | None
    """None where its runs could not be read in this look."""
    now: float
    _news: list[str] = field(default_factory=list)

    def run(self) -> list[str]:
        """It gives what it did. All of that is stored together, so that no run alerts twice."""
        store, name = self.store, self.job.name
        new_runs = store.production_runs_after(name, store.job_state(name).judged_through)
        active = published.active(store.releases(name))
        is_watched = any(release.state == "watched" for release in active)
        needs_ruling = bool(active and (new_runs or is_watched))
        recent = store.production_runs(name, len(new_runs) + comparable.RECENT_RUNS) if needs_ruling else []
        # Ruling may ask the cluster, which is not done while the store is locked.
        rulings = {release.id: self._rule(release, recent) for release in active if needs_ruling}
        hung = self._hung_run(active)
        with store.transaction():
            alerted = set()
            for number, ruling in rulings.items():
                # An operator may have rolled it back meanwhile.
                release = {found.id: found for found in published.active(store.releases(name))}.get(number)
                if release and self._carry_out(release, ruling):
                    alerted.add(ruling.application_id)
            for seen in new_runs:
                if seen.release and seen.has_failed and seen.name not in alerted:
                    self._alert_failure(seen)
            if new_runs:
                store.update_job_state(name, judged_through=max(seen.id for seen in new_runs))
            self._update_incidents(hung)
        return self._news

    def _canary(self, release: Release) -> Canary:
        reference = Reference(self.store, release)

        @cache
        def input_growth() -> float | None:
            size = self.source.input_bytes(self.job)
            return size / reference.tuning.input_bytes if size and reference.tuning.input_bytes else None

        kind = ExperimentCanary if release.experiment else Canary
        return kind(self.job, release, reference, self.source.hardware, input_growth)

    def _running_on(self, release: Release) -> list[Running]:
        running = self.reading.running if self.reading else []
        return [run for run in running if run.release == release.id or run.application_id == release.suspended_for]

    def _rule(self, release: Release, recent: Sequence[Observation]) -> Ruling:
        store = self.store
        runs = [seen for seen in recent if seen.release == release.id]
        may_promote = self.reading is not None and not self.reading.awaited
        ruling = self._canary(release).rule(runs, self._running_on(release), may_promote)
        if ruling.action == "roll back":
            return ruling
        users = comparable.production_users(store, self.job, recent)
        own_runs = [seen for seen in recent if seen.user in users]
        if change := change_by_owner(release, store.releases(self.job.name), own_runs):
            return Ruling("roll back", change, by="owner")
        return ruling

    def _carry_out(self, release: Release, ruling: Ruling) -> bool:
        """True if it has alerted."""
        store, name = self.store, self.job.name
        if ruling.action == "roll back":
            releases.roll_back(store, release, "daemon", ruling.reason, self.now, ruling.by)
            left = releases.as_text(releases.changes_in_force(store, self.job)) or "its owner's settings"
            kind, verb = ("experiment", "was") if release.experiment else ("settings", "were")
            unchanged = "" if release.changes else " It had changed no setting."
            text = f"Its {kind} {verb} rolled back: {ruling.reason}{unchanged} It gets {left}."
            alerts.alert(store, name, text, self.now)
            self._news.append(f"rolled back the {kind} of {name}: {ruling.reason.rstrip('.')}")
            return True
        if release.suspended_for and not store.has_seen(name, release.suspended_for):
            return False
        if ruling.action == "suspend":
            store.put(replace(release, suspended_for=ruling.application_id))
            store.log(self.now, "daemon", "suspend", name, ruling.reason)
            text = f"Its settings are withheld: {ruling.reason} They return if a larger input explains it."
            alerts.alert(store, name, text, self.now)
            self._news.append(f"withheld the settings of {name}: {ruling.reason.rstrip('.')}")
            return True
        if release.suspended_for:
            store.log(self.now, "daemon", "resume", name, f"{release.suspended_for} did not count against them.")
            self._news.append(f"gave the settings of {name} out again, as {release.suspended_for} was not too slow")
            release = store.put(replace(release, suspended_for=""))
        if ruling.action == "promote":
            store.put(replace(release, state="good"))
            store.log(self.now, "daemon", "keep", name, releases.as_text(release.changes))
            self._news.append(f"promoted the settings of {name}, {ruling.reason}")
        return False

    def _alert_failure(self, seen: Observation) -> None:
        had = "may have had" if seen.is_release_assumed else "had"
        store, text = self.store, f"A run that {had} Troika's settings went wrong: {seen.cause}."
        if any(release.id == seen.release for release in published.active(store.releases(self.job.name))):
            text += " They stay in force, and a second failure in a row rolls them back."
        alerts.alert(store, self.job.name, text, self.now)
        self._news.append(f"raised an alert for {self.job.name}: {seen.cause}")

    def _hung_run(self, active: Sequence[Release]) -> str | None:
        """On settings that have been promoted, a slow run only alerts."""
        promoted = [release for release in active if release.state == "good" and self._running_on(release)]
        return next(filter(None, (self._canary(r).hung_run(self._running_on(r)) for r in promoted)), None)

    def _update_incidents(self, hung: str | None) -> None:
        store, name = self.store, self.job.name
        active = published.active(store.releases(name))
        objection = published.objection(self.job, active[-1]) if active and not active[-1].experiment else None
        alerts.set_incident(store, name, "withheld", objection and f"Its settings are withheld: {objection}.", self.now)
        numbers = {release.id for release in active}
        recent = store.production_runs(name, 10) if active else []
        latest = next((seen for seen in reversed(recent) if seen.release in numbers and seen.settings), None)
        overridden = ", ".join(latest.overridden) if latest else ""
        problem = f"A later flag, its code or a final property overrides {overridden}." if overridden else None
        alerts.set_incident(store, name, "overridden", problem, self.now)
        if self.reading:
            alerts.set_incident(store, name, "long run", hung, self.now)
