"""Troika against other tuners on real scheduled runs. It needs a sandbox with Spark, its env.sh, and an idle machine.

FOLDER keeps every run's history and output check. Started again, it goes on where it stopped.

The protocol, fixed before any tuner ran:

- The jobs and their generous starting settings are in scheduled_jobs.py. None had a part in the model. Each overwrites
  a table or a folder. `routes` is the one whose gain lies in a setting that the simulator cannot see: its codec.
- Each tuner has a job for 12 nights, with the same inputs: 0.8, 1 or 1.2 times the usual, and never the same twice
  running. The first night is on the owner's settings. A failed run is retried once, on what the tuner gives a retry.
- The tuners are in scheduled_tuners.py: Troika as it ships, Troika without SPSA and Optuna's Gaussian process, with two
  seeds each, and a rule of thumb. All minimise GB-seconds, within 1.25 times the owner's time, and may ask for no more
  memory or cores than the owner does. All runs log memory peaks.
- The tuners take turns within each night. Those that give one attempt the same settings share a real run, which counts
  for each of them. Nothing is shared between nights.
- A run's cost is the ResourceManager's count, failed or not. Its seconds are its history's.
- Afterwards the owner's settings and every tuner's final ones run three times on the usual input, in turns. The best
  known are the cheapest of them, by geometric mean, that always gave the owner's output and kept the time limit. Those
  and the owner's then run twice on each of the other inputs. The noise is that of all these repeats. A rerun of
  the owner's settings that fails is repeated once.
- A run is near the best if it succeeded, kept the time limit, and cost at most 1.1 times what the best known settings
  cost on its input. The runs up to the first such one all count, the owner's and retries too. A tuner that has none is
  given one more than it ran, which is the least that it could need.
- A run passes the time limit if it does so by more than twice the noise. Its output must have the same lines as that of
  the owner's settings on its input, in any order.
- "By the fifth run" must hold for both seeds. The other targets compare means over the seeds, job by job, and a tie
  does not meet "cheaper" or "lowest". Troika's lowest total is against Optuna and the rule of thumb.
"""

import argparse
import importlib.util
import os
import subprocess
from pathlib import Path

from bench import scheduled_summary
from bench.scheduled_jobs import JOBS, REHEARSALS, USUAL, make_data
from bench.scheduled_runs import Runner
from bench.scheduled_tuners import Optuna, RuleOfThumb, Troika, TroikaWithoutSpsa
from troika_agent.connection import Connection

NIGHTS = (1.0, 1.2, 0.8, 1.0, 0.8, 1.2, 1.0, 1.2, 0.8, 1.2, 1.0, 0.8)
SEEDS, REPEATS, REPEATS_ON_OTHER_INPUTS = 2, 3, 2


def tune(runner, tuners, nights):
    for night, size in enumerate(nights, 1):
        waiting = [tuner for tuner in tuners if tuner.next_attempt(night)]
        # All look before any runs, so that no shared run is older than the decision that led to it.
        for tuner in waiting:
            tuner.look()
        for tuner in waiting:
            while attempt := tuner.next_attempt(night):
                given = tuner.ask(night, attempt, size)
                tuner.tell(night, attempt, given, runner.run(f"night-{night:02}-attempt-{attempt}", size, given.texts))


def rerun(runner, size, candidates, repeats):
    """Each candidate's results, by its name. The order turns round, so that a steady drift favours none."""
    results = {name: [] for name in candidates}
    for turn in range(repeats):
        for name in list(candidates)[:: -1 if turn % 2 else 1]:
            result = runner.run(f"rerun-{size}-{turn + 1}", size, candidates[name])
            if not candidates[name] and not result.succeeded:
                result = runner.run(f"rerun-{size}-{turn + 1}-again", size, {})
                assert result.succeeded, "The owner's settings failed twice, so nothing can be measured against them."
            results[name].append(result)
    return results


def compare(runner, kinds, nights, seeds, repeats):
    tuners = [kind(runner.job, runner.folder, seed) for kind in kinds for seed in range(seeds if kind.has_seed else 1)]
    tune(runner, tuners, nights)
    owner = scheduled_summary.OWNER
    finals = rerun(runner, USUAL, {owner: {}} | {tuner.label: tuner.final() for tuner in tuners}, repeats)
    best = scheduled_summary.best_known(finals)
    references = {USUAL: {owner: finals[owner], "best": best}}
    for size in sorted(set(nights) - {USUAL}):
        references[size] = rerun(
            runner, size, {owner: {}, "best": best[0].texts}, min(repeats, REPEATS_ON_OTHER_INPUTS)
        )
    return scheduled_summary.Comparison(runner.job.name, tuners, finals, references)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--rehearse", choices=REHEARSALS, help="only test the harness: a throw-away job, two nights and one seed"
    )
    options = parser.parse_args()
    if not all(map(importlib.util.find_spec, ("optuna", "torch"))):
        parser.error("Optuna's Gaussian process needs the peers extra.")
    folder, conf = options.folder.absolute(), os.environ["HADOOP_CONF_DIR"]
    cluster = Connection.from_conf(Path(conf))
    make_data(cluster)
    folder.mkdir(exist_ok=True)
    if not (folder / "cluster.toml").exists():
        subprocess.run(["troika-agent", "probe", "--conf", conf], cwd=folder, check=True)
    jobs = [REHEARSALS[options.rehearse]] if options.rehearse else JOBS
    plan = (NIGHTS[:2], 1, 1) if options.rehearse else (NIGHTS, SEEDS, REPEATS)
    kinds = (Troika, TroikaWithoutSpsa, Optuna, RuleOfThumb)
    scheduled_summary.show([compare(Runner(cluster, job, folder / job.name), kinds, *plan) for job in jobs])


if __name__ == "__main__":
    main()
