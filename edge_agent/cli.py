"""The `edge-agent` program. Commands import their libraries when run, so `--help` and `status` are quick."""

import gc
import os
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.bridge.commands import app as bridge_app
from edge_agent.core.errors import ConfigError
from edge_agent.operating import events
from edge_agent.operating.init import init
from edge_agent.program import ConfigFile, new_app, run_app

app = new_app("Forecast a station's air and plan its HVAC set-points.")
app.add_typer(events.app, name="event")
app.command()(init)
app.add_typer(bridge_app, name="bridge")


@app.command()
def run(config: ConfigFile) -> None:
    """Run the daemon until SIGTERM. It reloads the config when the file changes, or on SIGHUP."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # until there is a daemon to stop
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from edge_agent.footprint import keep_small
    from edge_agent.links.config_watch import ConfigWatch
    from edge_agent.storage.state_folder import wait_for_restore

    watch = ConfigWatch(config)
    settings = watch.read()
    signal.signal(signal.SIGHUP, lambda *_: watch.request())
    keep_small()
    from edge_agent.daemon.alarms import log_to_stderr
    from edge_agent.daemon.service import Daemon

    log_to_stderr()
    daemon = Daemon(settings, watch=watch)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: daemon.stop())
    gc.freeze()  # what start-up made stays, so later collections need not walk it
    daemon.run()
    if daemon.makes_way:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # which the next program inherits
        wait_for_restore(settings.station.state_dir)
        os.execv(sys.executable, sys.orig_argv)  # the same process, so systemd sees no restart


@app.command()
def check(config: ConfigFile) -> None:
    """Validate the config and models, and try each server and point. Status 1 on any fault."""
    from edge_agent.config import load_config
    from edge_agent.diagnostics.check import findings

    passed = True
    for finding in findings(load_config(config)):
        print(finding, flush=True)
        passed &= finding.level != "FAIL"
    raise typer.Exit(0 if passed else 1)


@app.command()
def sniff(
    config: ConfigFile,
    topic: Annotated[str, typer.Option(help="The topic filter to listen to.")] = "#",
    seconds: Annotated[float, typer.Option(min=0, help="How long to listen. Ctrl-C ends it sooner.")] = 60,
) -> None:
    """Show what each live message parses to, and propose sensor entries."""
    from edge_agent.config import load_config
    from edge_agent.diagnostics.sniff import listen

    for line in listen(load_config(config), topic, seconds):
        print(line, flush=True)


@app.command()
def status(
    config: ConfigFile,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say whether the daemon is working. Status 0 if so, 1 with alarms, 2 if it is not running."""
    from edge_agent.diagnostics.status import read_status
    from edge_agent.links.config_watch import config_in_force

    report = read_status(config_in_force(config))
    print(report.as_json() if as_json else report.as_text())
    raise typer.Exit(report.exit_status)


@app.command()
def explain(
    config: ConfigFile,
    at: Annotated[
        str, typer.Option(metavar="TIME", help="14:05, 'yesterday 14:05' or '2026-10-01 14:05'.")
    ] = "now",
    zone: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A zone or shared plant. [default: all]")
    ] = None,
) -> None:
    """Say what the agent saw, expected and commanded at a time, why, and whether the plant obeyed."""
    from edge_agent.diagnostics.explain import explanation
    from edge_agent.links.config_watch import config_in_force
    from edge_agent.operating.when import past_time

    settings = config_in_force(config)
    print(explanation(settings, past_time(at, settings.station.timezone, int(time.time())), zone or ()))


@app.command()
def trial(
    config: ConfigFile,
    weeks: Annotated[int, typer.Option(min=1, max=104, help="How far ahead to list.")] = 4,
) -> None:
    """List when a trial gives the plant to the agent, and when to local control."""
    from edge_agent.config import load_config
    from edge_agent.diagnostics.trial import schedule

    print(*schedule(load_config(config), int(time.time()), weeks), sep="\n")


@app.command()
def rollback(
    config: ConfigFile,
    zone: Annotated[str | None, typer.Option(help="Needed if several zones have a bundle.")] = None,
    system: Annotated[
        str | None,
        typer.Option(help="Roll back the building model of this meter, or of this zone with none."),
    ] = None,
) -> None:
    """Serve a zone's previous bundle, or a system's previous building model, from the next cycle on."""
    from edge_agent.config import load_config
    from edge_agent.storage.bundles import roll_back

    settings = load_config(config)
    if system is not None:
        if zone or system not in settings.systems:
            raise ConfigError(
                f"{config}: give --system, with no --zone, one of {', '.join(settings.systems)}"
            )
        from edge_agent.serving import model_in_service

        roll_back(settings.building_model_path(system), time.time())
        model = model_in_service(settings, settings.systems[system])
        print(f"{system} now serves {f'building model {model.version}' if model else 'no building model'}")
        return
    bundles = {name: each.bundle for name, each in settings.zones.items() if each.bundle}
    zone = zone or (next(iter(bundles)) if len(bundles) == 1 else None)
    if zone is None or zone not in bundles:
        raise ConfigError(
            f"{config}: give --zone one of the zones with a bundle: {', '.join(bundles) or 'none'}; "
            "or give --system for a building model"
        )
    print(f"{zone} now serves {roll_back(bundles[zone], time.time())}")


@app.command()
def backup(
    config: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="An earlier backup there is replaced.")],
) -> None:
    """Copy the config, the store and the models into one file. The daemon may be running."""
    from edge_agent.operating.backup import back_up

    made = back_up(config, out, int(time.time()))
    print(f"Wrote {out}: {out.stat().st_size / 1e6:,.1f} MB, with {made.models} trained models.")
    print(f"It holds no secret{''.join(f', nor {key}' for key in made.private_keys)}. Keep those apart.")


@app.command()
def restore(file: Annotated[Path, typer.Argument(metavar="FILE.zip")], config: ConfigFile) -> None:
    """Put a backup's config, store and models in place. A running daemon starts again by itself."""
    from edge_agent.core.times import iso
    from edge_agent.operating.restore import restore as put_back

    manifest, kept_in, was_running = put_back(file, config, int(time.time()))
    print(f"Restored station {manifest.station} as it was at {iso(manifest.made_at)}.")
    for folder in kept_in:
        print(f"What it replaced is in {folder}")
    print("The agent is starting again." if was_running else "The agent is not running; start it.")


def main() -> None:
    run_app(app)
