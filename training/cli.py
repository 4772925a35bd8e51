"""The `edge-train` program. Commands import their libraries when run, so `--help` is quick."""

import sys

from edge_agent.program import new_app, run_app
from training.demo import commands as demo
from training.diagnosis import commands as diagnosis
from training.forecasting import commands as environment
from training.history import commands as history
from training.identification import commands as identification
from training.passengers import commands as passengers
from training.retraining import commands as upkeep_commands
from training.savings import commands as savings

app = new_app("Train and evaluate a station's models, and forecast its passengers.")
for commands in (history, environment, identification, diagnosis, savings, upkeep_commands, passengers, demo):
    app.add_typer(commands.app)


def main() -> None:
    try:
        run_app(app)
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error.name} is missing; edge-train needs station-edge installed with [train]")
