"""The troika command. Each subcommand imports what it needs when it runs, so that the others start quickly."""

from troika_agent import terminal
from troika_tuner.cli import history, predict, recommend, sandbox, setup, tune

app = terminal.application("Makes recurring Hadoop and Spark jobs faster or cheaper in very few real runs.")
for command in (
    setup.init,
    setup.check,
    history.history,
    predict.predict,
    predict.backtest,
    recommend.recommend,
    tune.tune,
):
    app.command()(command)
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    terminal.run(app)
