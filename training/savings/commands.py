"""`edge-train savings`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import ConfigError, UserError
from training.forecasting.commands import check_report
from training.history import options

DATES = ["%Y-%m-%d"]
app = typer.Typer()


@app.command()
def savings(
    config: Annotated[Path, typer.Option("--config", metavar="FILE", help="The agent's config.")],
    histories: options.Histories = None,
    first: Annotated[
        datetime | None,
        typer.Option("--from", formats=DATES, metavar="DATE", help="The first day, as 2026-07-01."),
    ] = None,
    last: Annotated[
        datetime | None,
        typer.Option("--to", formats=DATES, metavar="DATE", help="The last day, which is included."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="REPORT.html", help="The figures go beside it, as JSON.")
    ] = Path("savings.html"),
    system: Annotated[
        str | None, typer.Option(metavar="NAME", help="A meter, or a zone with none, if there are several.")
    ] = None,
    timezone: options.Timezone = None,
    columns: options.Columns = None,
    source: options.StoredIn = None,
) -> None:
    """Report the saving: measured if a trial ran on those days, and otherwise estimated."""
    from edge_agent.config import load_config
    from training.history.load_system import Request, load_system
    from training.savings.assessment import assess

    if first and last and first > last:
        raise UserError(f"--from {first.date()} is after --to {last.date()}; swap them")
    check_report(out, histories)
    site = load_config(config)
    on_trial = [name for name, each in site.systems.items() if each.is_on_trial]
    names = [system] if system else on_trial or list(site.systems)
    if len(names) > 1 or names[0] not in site.systems:
        fault = f"there is no system {system!r}" if system else "there are several systems"
        raise ConfigError(
            f"{config}: {fault}; give --system with one of {', '.join(map(repr, site.systems))}"
        )
    request = Request(histories, config, timezone, columns=columns, source=source)
    history = load_system(request, site, site.systems[names[0]])
    verdict = assess(site, history, first.date() if first else None, last.date() if last else None, out)
    print(f"{verdict}\nWrote {out} and {out.with_suffix('.json')}")
