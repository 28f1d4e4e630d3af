"""One job's runs, the cluster that they ran on, and the model that is fitted to them."""

from dataclasses import dataclass, field
from pathlib import Path

from troika_agent.conf.clusterfile import ClusterDescription, read_cluster
from troika_agent.conf.scheduler import read_scheduler, site_of, stock_node
from troika_sim.cluster import Cluster
from troika_sim.errors import InputError
from troika_sim.predict.inference import hosts_of, infer_cluster, undo_what_if
from troika_sim.predict.predictor import Predictor, learn
from troika_sim.run import Run
from troika_tuner.analysis.outcomes import describe_run

_LONGEST_HEAD_START = 86400
_LISTED_FAILURES = 10


@dataclass
class JobHistory:
    runs: list[Run]
    """Those that succeeded. The first has the present settings."""
    failed: list[Run]
    """The rest, which count only as evidence on memory."""
    cluster: Cluster
    """The one to predict for."""
    ran_on: Cluster
    notes: list[str]
    """What was assumed, and what was left out."""
    order: dict[int, tuple[int, ...]] | None = None
    """The steps that each step waits for, where a workflow says."""
    beside: list["JobHistory"] = field(default_factory=list)
    is_cluster_inferred: bool = False

    def predictor(self, head_start: float = 0.0) -> Predictor:
        if not abs(head_start) <= _LONGEST_HEAD_START:
            raise InputError(f"--head-start must be within {_LONGEST_HEAD_START} seconds of zero, not {head_start:g}.")
        return learn(
            self.runs,
            self.cluster,
            ran_on=self.ran_on,
            unfitted=self.failed,
            beside=[other.predictor().job for other in self.beside],
            head_start=head_start,
            order=self.order,
        )


def with_cluster(runs: list[Run], cluster_file: Path | None, ran_on_file: Path | None) -> JobHistory:
    """`runs` are of one job, and one succeeded. What the files do not say of the cluster is inferred from them."""
    succeeded = [run for run in runs if run.status == "succeeded"]
    failed = [run for run in runs if run.status != "succeeded"]
    notes = [f"Left out of the fit: {describe_run(run)}." for run in failed[:_LISTED_FAILURES]]
    if len(failed) > _LISTED_FAILURES:
        notes.append(f"Left out {len(failed) - _LISTED_FAILURES:,} more runs that did not succeed.")
    applications = [application for run in succeeded for application in run.applications]
    site = site_of(applications[0].yarn)

    def infer(why: str) -> Cluster:
        node, count = stock_node(site), len(hosts_of(applications))
        scheduler = read_scheduler(site, None, node.yarn_memory_mb * count, count)
        cluster, description = infer_cluster(applications, scheduler, node)
        notes.append(f"{why}, assumed from the history: {description}.")
        return cluster

    def past_cluster(described: ClusterDescription | None) -> Cluster:
        if ran_on_file:
            return read_cluster(ran_on_file, site).cluster
        if described is None:
            return infer("With no --cluster")
        cluster = described.probed or described.cluster
        if any(cluster.position(host) is None for host in hosts_of(applications)):
            return infer(f"The runs' hosts are not all in {cluster_file}. Where they ran is")
        if described.probed:
            return described.probed
        cluster, corrections = undo_what_if(cluster, applications)
        notes.extend(corrections)
        return cluster

    described = read_cluster(cluster_file, site) if cluster_file else None
    ran_on = past_cluster(described)
    cluster = described.cluster if described else ran_on
    return JobHistory(
        runs=succeeded,
        failed=failed,
        cluster=cluster,
        ran_on=ran_on,
        notes=notes,
        is_cluster_inferred=not (cluster_file or ran_on_file),
    )
