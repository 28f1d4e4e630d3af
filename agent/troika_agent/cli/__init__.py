"""The troika-agent command."""

from troika_agent import commands, terminal
from troika_agent.cli import conf, probe

app = commands.application("Measures a Hadoop cluster and reads its configuration. It changes nothing on the cluster.")
for command in (conf.conf, probe.probe):
    app.command()(command)


def main() -> None:
    terminal.run(app)
