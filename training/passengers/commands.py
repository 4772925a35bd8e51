"""`edge-train flow`, `ridership` and `load-factor`."""

import typer

from training.passengers.flow import commands as flow
from training.passengers.load_factor import commands as load_factor
from training.passengers.ridership import commands as ridership

app = typer.Typer()
app.add_typer(flow.app, name="flow")
app.add_typer(ridership.app, name="ridership")
app.add_typer(load_factor.app, name="load-factor")
