"""`edge-agent bridge` and its commands. Each imports its libraries when it is run."""

import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge_agent.core.errors import ConfigError
from edge_agent.program import CONFIG_OPTION, ConfigFile, new_app

if TYPE_CHECKING:
    from edge_agent.config import Config

app = new_app("Read and drive controllers over BACnet/IP and Modbus TCP. With no command, run until SIGTERM.")


def _loaded(path: Path, unfinished: bool = False) -> "Config":
    from edge_agent.config import load_config

    return load_config(path, unfinished=unfinished)


@app.callback(invoke_without_command=True)
def run(context: typer.Context, config: Annotated[Path | None, CONFIG_OPTION] = None) -> None:
    import logging

    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("edge_agent").setLevel(logging.INFO)
    if context.invoked_subcommand:
        return
    assert config, "with no argument, the help is shown"
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is a bridge to reload
    from edge_agent.footprint import keep_small

    keep_small()
    import asyncio

    from edge_agent.bridge.service import run_bridge

    if asyncio.run(run_bridge(config)):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.execv(sys.executable, sys.orig_argv)  # the same process, so systemd sees no restart


@app.command()
def release(config: ConfigFile) -> None:
    """Give every point back, as after a killed bridge. Status 1 if one could not be."""
    import asyncio

    from edge_agent.bridge.service import Bridge
    from edge_agent.links.config_watch import config_in_force

    asyncio.run(Bridge(config_in_force(config)).release())


@app.command("list")
def list_objects(
    config: ConfigFile,
    controller: Annotated[
        str | None, typer.Argument(help="Its name or url. Needed if there are several.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="ADDRESS", help="Modbus: such as holding-register,100.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=2_000, help="Modbus: how many.")] = 10,
) -> None:
    """List a configured controller's objects or registers, and propose entries. It writes nothing."""
    import asyncio

    from edge_agent.bridge.listing import listing

    settings = _loaded(config, unfinished=True)
    named = [each for each in settings.controllers if controller in (None, each.label, each.url)]
    if len(named) != 1:
        labels = ", ".join(each.label for each in settings.controllers)
        advice = (
            f"name one of its controllers: {labels}" if labels else "add a [[controllers]] entry with a url"
        )
        raise ConfigError(f"{config}: {advice}")
    print(*asyncio.run(listing(settings, named[0], start, count)), sep="\n")


@app.command()
def points(config: ConfigFile) -> None:
    """Print the points list for the controls contractor, in Markdown. No device is contacted."""
    from edge_agent.bridge.points_list import points_list

    print(*points_list(_loaded(config)), sep="\n")


@app.command()
def test(
    config: ConfigFile,
    moves: Annotated[list[str], typer.Argument(metavar="PLACE.CHANNEL=VALUE...", help="In °C, or a share.")],
    seconds: Annotated[float, typer.Option(min=0, max=1_800, help="How long to hold it.")] = 60,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Move a point, show what the controller makes of it, and give it back. It also writes in shadow mode."""
    import asyncio

    from edge_agent.bridge.guided_test import GuidedTest, describe, parse_moves

    settings = _loaded(config)
    trial = parse_moves(settings, moves)
    print(*describe(settings, trial), sep="\n")
    if not yes:
        typer.confirm(f"This moves real plant for {seconds:g} s. Go on?", abort=True)
    asyncio.run(GuidedTest(settings, trial).run(seconds))
