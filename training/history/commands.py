"""`edge-train inspect`."""

import sys
from typing import Annotated

import typer

from training.history import options

app = typer.Typer()


@app.command()
def inspect(
    histories: options.Histories = None,
    timezone: options.Timezone = None,
    config: options.ConfigFile = None,
    zone: options.Zone = None,
    columns: options.Columns = None,
    country: options.Country = None,
    source: options.StoredIn = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print the canonical table.")] = False,
) -> None:
    """Say what a history holds: what was read, converted and dropped."""
    from training.history.load import load_history
    from training.history.summary import canonical_table, summary
    from training.tabular.tables import write_table

    history = load_history(
        histories,
        timezone=timezone,
        country=country,
        config=config,
        zone=zone,
        columns=columns,
        source=source,
    )
    print(summary(history), file=sys.stderr if csv else sys.stdout)
    if csv:
        write_table(canonical_table(history.window), None)
