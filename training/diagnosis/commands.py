"""`edge-train diagnose`."""

from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import ConfigError
from training.forecasting.commands import check_report
from training.history import options

app = typer.Typer()


@app.command()
def diagnose(
    histories: options.Histories = None,
    out: Annotated[
        Path, typer.Option(metavar="REPORT.html", help="The faults go beside it, as JSON.")
    ] = Path("faults.html"),
    config: options.ConfigFile = None,
    system: Annotated[
        str | None, typer.Option(metavar="NAME", help="A meter, or a zone with none, if there are several.")
    ] = None,
    zone: options.Zone = None,
    timezone: options.Timezone = None,
    country: options.Country = None,
    columns: options.Columns = None,
    source: options.StoredIn = None,
) -> None:
    """Look for failing sensors and plant in a history, and write a one-page report."""
    from edge_agent.config import Config, load_config
    from edge_agent.serving import model_in_service
    from training.diagnosis.diagnose import diagnose as find
    from training.diagnosis.report import write_diagnosis
    from training.history.load_system import Request, load_system, load_zone

    check_report(out, histories)
    request = Request(histories, config, timezone, country, columns, source)
    known: Config | None
    if config and not zone:
        site = load_config(config)
        names = [system] if system else list(site.systems)
        if len(names) > 1 or names[0] not in site.systems:
            fault = f"there is no system {system!r}" if system else "there are several systems"
            raise ConfigError(
                f"{config}: {fault}; give --system with one of {', '.join(map(repr, site.systems))}"
            )
        history, known = load_system(request, site, site.systems[names[0]]), site
    elif system:
        raise ConfigError("--system names a system of a config; give it with --config, and without --zone")
    else:
        history, _, known = load_zone(request, zone)
    diagnosis = find(history, model_in_service(known, history.system) if known else None)
    print(f"{write_diagnosis(diagnosis, out)}\nWrote {out} and {out.with_suffix('.json')}")
