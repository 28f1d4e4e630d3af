"""The troika-agent command."""

from pathlib import Path
from typing import Annotated

import typer

from troika_agent import terminal
from troika_agent.terminal import Json, say, show, show_json, show_table

app = terminal.application("Measures a Hadoop cluster and reads its configuration. It changes nothing on the cluster.")


@app.command()
def conf(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A Hadoop conf folder.")], json: Json = False
) -> None:
    """Show the settings that the site files give, each with its source. Secrets are masked."""
    from troika_agent.sitefiles import read_site

    settings = read_site(folder).shown()
    if json:
        show_json({"settings": {key: {"value": value, "source": source} for key, (value, source) in settings.items()}})
    else:
        show_table(("source", "setting"), ((source, f"{key} = {value}") for key, (value, source) in settings.items()))


@app.command()
def probe(
    conf: Annotated[Path, typer.Option(envvar="HADOOP_CONF_DIR", metavar="DIR", help="The Hadoop conf folder.")] = Path(
        "/etc/hadoop/conf"
    ),
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path("cluster.toml"),
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="PATH", help="An HDFS path to size. Default: your home folder."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite a file that was edited by hand.")] = False,
    json: Json = False,
) -> None:
    """Measure this machine, ask the ResourceManager for the nodes, size the inputs, and write cluster.toml."""
    from troika_agent import clusterfile
    from troika_agent.measure.probe import probe_cluster

    if not force:
        clusterfile.refuse_to_overwrite(output)
    found = probe_cluster(conf, inputs or [], say)
    clusterfile.write_cluster(output, found)
    if json:
        show_json(found)
        return
    marks = {"measured": "", "reported": " (YARN)", "assumed": " (assumed)"}
    figures = ("cores", "yarn_memory_mb", "disk_read_mb_s", "disk_write_mb_s", "network_mbit_s")
    rows = ((n.name, n.rack, *(f"{getattr(n, key):g}{marks[n.sources[key]]}" for key in figures)) for n in found.nodes)
    show_table(("node", "rack", *(f">{key}" for key in figures)), rows)
    for entry in found.inputs:
        show(f"{entry.path}: {entry.size_bytes / 2**20:,.1f} MB")
    show(f"Wrote {output}")


def main() -> None:
    terminal.run(app)
