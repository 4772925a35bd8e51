"""`edge-train identify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import ConfigError, HistoryError
from training.history import options

app = typer.Typer()


@app.command()
def identify(
    config: Annotated[Path, typer.Option("--config", metavar="FILE", help="The agent's config.")],
    histories: options.Histories = None,
    system: Annotated[
        str | None, typer.Option(metavar="NAME", help="A meter, or a zone with none. The default is all.")
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Use later rows only.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Use earlier rows only.")] = None,
    timezone: options.Timezone = None,
    columns: options.Columns = None,
    source: options.StoredIn = None,
) -> None:
    """Identify a system's building model from its history, and serve it."""
    from edge_agent.config import load_config
    from edge_agent.serving import model_in_service
    from training.diagnosis.faults import without_faults
    from training.history.load_system import Request, load_system
    from training.identification import identify as identification
    from training.identification.model_writer import write_model
    from training.tabular.stamps import parse_moment

    site = load_config(config)
    names = [system] if system else list(site.systems)
    if names[0] not in site.systems or (histories and len(names) > 1):
        fault = f"there is no system {system!r}" if system else "there are several systems"
        raise ConfigError(
            f"{config}: {fault}; give --system with one of {', '.join(map(repr, site.systems))}"
        )
    request, failures = Request(histories, config, timezone, columns=columns, source=source), []
    for each in map(site.systems.__getitem__, names):
        try:
            history = load_system(request, site, each)
        except HistoryError as error:
            failures.append(str(error))
            continue
        if until:
            history = history.until(parse_moment(until, site.station.timezone))
        if start:  # the daemon's alarms may only say that the old model no longer fits
            history = history.between(parse_moment(start, site.station.timezone), history.span.end)
            history = replace(history, alarmed=())
        history, left_out = without_faults(history)
        found = identification.identify(each, history.record(), site.station.name)
        if not found.model:
            failures.append(f"{each.name}: {found.summary}" + "".join(f"\n  {note}." for note in left_out))
            continue
        print(found.summary, *(f"  {note}." for note in left_out), sep="\n")
        print(f"Wrote it to {write_model(site, each, found.model)}")
        if (serving := model_in_service(site, each)) and serving.version != found.model.version:
            print(f"The zone's bundle holds model {serving.version}, which has later data and still serves.")
    if failures:
        raise HistoryError("\n".join(failures))
