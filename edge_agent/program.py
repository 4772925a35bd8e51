"""How both programs start, and how they end on a user's mistake."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from edge_agent.core.errors import UserError

CONFIG_OPTION = typer.Option("--config", metavar="FILE", help="The station's TOML file.")
ConfigFile = Annotated[Path, CONFIG_OPTION]


def new_app(summary: str) -> typer.Typer:
    # Plain help, because importing rich alone would double the start-up time.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def run_app(app: typer.Typer) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Chinese name, in an ASCII locale
    try:
        app()
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
