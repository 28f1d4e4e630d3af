"""The arguments that several subcommands take."""

from pathlib import Path
from typing import Annotated

import typer

from troika_sim.errors import InputError

RUNS = typer.Argument(
    metavar="RUN...", help="A .jhist, a Spark event log or a folder, here or at hdfs://, or an application id."
)
Runs = Annotated[list[str], RUNS]
ClusterFile = Annotated[
    Path | None, typer.Option("--cluster", metavar="FILE", help="A cluster.toml. Default: inferred from the runs.")
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Default: ./troika.toml, then /etc/troika/troika.toml.")
]
RanOn = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The cluster.toml that the runs ran on, if --cluster is a what-if.")
]
Workflow = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The Oozie workflow.xml whose actions the runs' applications are.")
]
Beside = Annotated[list[str] | None, typer.Option(metavar="RUN", help="Another job that shares the cluster.")]
HeadStart = Annotated[
    float, typer.Option(metavar="SECONDS", help="How long before those --beside it this job is submitted.")
]
InputScale = Annotated[float, typer.Option(metavar="X", help="The input's size over the first RUN's.")]
AtOnce = Annotated[
    bool, typer.Option("--at-once", help="Submit all the jobs together. Default: overlapping as they did.")
]
_MAX_SCALE = 1e6


def checked_scale(value: float, where: str) -> float:
    if not 0 < value <= _MAX_SCALE:
        raise InputError(f"{where} must be above zero and at most {_MAX_SCALE:,.0f}, not {value:g}.")
    return value
