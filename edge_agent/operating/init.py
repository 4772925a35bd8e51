"""`edge-agent init`: a first config, from flags or from answers to a few questions."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge_agent.core.errors import ConfigError, UserError
from edge_agent.operating.first_config import Answers, config_text
from edge_agent.program import ConfigFile

if TYPE_CHECKING:
    from edge_agent.config import Config

_HEAT_SOURCES = "gas, district, heat-pump or electric"


def _text(help_text: str, metavar: str = "NAME") -> Any:
    return typer.Option(help=help_text, metavar=metavar, show_default=False)


def init(
    config: ConfigFile,
    name: Annotated[str | None, _text("The station. Without it, questions are asked.")] = None,
    timezone: Annotated[str | None, _text("Such as Asia/Shanghai.")] = None,
    country: Annotated[str | None, _text("Such as CN, for holidays.", "CODE")] = None,
    broker: Annotated[str | None, _text("[default: mqtt://127.0.0.1:1883]", "URL")] = None,
    influxdb: Annotated[str | None, _text("Such as http://127.0.0.1:8086.", "URL")] = None,
    username: Annotated[str | None, _text("The agent's account on both servers.")] = None,
    zone: Annotated[list[str] | None, _text("Repeat it for each zone. [default: hall]")] = None,
    hours: Annotated[list[str] | None, _text("Opening hours. [default: 05:00-24:00]", "SPAN")] = None,
    band: Annotated[tuple[float, float] | None, _text("°C while open. [default: 18 26]", "LOW HIGH")] = None,
    air_handler: Annotated[str | None, _text("One that the zones share.")] = None,
    chiller: Annotated[str | None, _text("One that the zones share.")] = None,
    heat_source: Annotated[str | None, _text(f"{_HEAT_SOURCES}.", "KIND")] = None,
    meter: Annotated[str | None, _text("The billing meter of all the zones.")] = None,
    price: Annotated[float | None, _text("Of a kWh of electricity.", "PRICE")] = None,
    demand_charge: Annotated[float | None, _text("For each kW of a month's peak.", "PRICE")] = None,
    fuel_price: Annotated[float | None, _text("Of a kWh of gas or district heat.", "PRICE")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a config, and keep it as FILE.old.")
    ] = False,
) -> None:
    """Write a commented config, for one zone or for zones with shared plant and a meter."""
    flags = {
        "name": name,
        "timezone": timezone,
        "country": country,
        "broker": broker,
        "influxdb": influxdb,
        "username": username,
        "zones": zone,
        "hours": hours,
        "band": band,
        "air_handler": air_handler,
        "chiller": chiller,
        "heat_source": heat_source,
        "meter": meter,
        "price": price,
        "demand_charge": demand_charge,
        "fuel_price": fuel_price,
    }
    given: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    if config.exists() and not force:
        raise UserError(f"{config} exists; add --force to replace it, which keeps it as {config.name}.old")
    if name and not timezone:
        raise UserError("--timezone is missing; give one such as Asia/Shanghai")
    answers = Answers(**given) if name else _Interview(config, given).run()
    _write(config, answers)
    print(f"Wrote {config}. Its zones are in shadow mode, so no command is sent. Next:")
    print(f"  edge-agent sniff --config {config}   to find the sensors' topics")
    print(f"  edge-agent check --config {config}   to try the config and the servers")


def _validated(path: Path, answers: Answers) -> "Config":
    from edge_agent.config import parse_config
    from edge_agent.core.calendar import country_calendar

    names = [*answers.zones, *filter(None, (answers.air_handler, answers.chiller, answers.system))]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ConfigError(f"the name {twice!r} is used twice; give each zone and piece of plant its own")
    if answers.heat_source in ("gas", "district") and answers.fuel_price is None:
        raise ConfigError(f"{answers.heat_source} heat needs --fuel-price")
    if answers.price is None and (answers.demand_charge, answers.fuel_price) != (None, None):
        raise ConfigError("a demand charge or a fuel price needs --price too")
    config = parse_config(config_text(answers), path)
    if answers.country:
        country_calendar(answers.country)
    return config


def _write(path: Path, answers: Answers) -> None:
    from edge_agent.storage.bundles import versions_folder
    from edge_agent.storage.files import as_owner_of, replace_durably

    config = _validated(path, answers)
    path.parent.mkdir(parents=True, exist_ok=True)
    for versions in (versions_folder(zone.bundle) for zone in config.zones.values() if zone.bundle):
        with as_owner_of(versions):  # by this folder, `check` knows that the bundle's path is no slip
            versions.mkdir(parents=True, exist_ok=True)
    if path.exists():
        replace_durably(path.with_name(f"{path.name}.old"), path.read_bytes())
    replace_durably(path, config_text(answers).encode())


class _Interview:
    """Each answer is tried at once, in a config with defaults for the rest, and asked again if it fails."""

    def __init__(self, path: Path, given: dict[str, Any]) -> None:
        self._path, self._given = path, given
        self._answers = replace(Answers("station", "UTC"), **given)

    def run(self) -> Answers:
        self._ask("name", "The station's name", required=True)
        self._ask("timezone", "Its time zone, such as Asia/Shanghai", required=True)
        self._ask("country", "Its country code, for holidays, such as CN")
        self._ask("broker", "The MQTT broker")
        self._ask("influxdb", "InfluxDB, such as http://127.0.0.1:8086")
        self._ask("username", "The agent's account on these servers")
        self._ask("zones", "The zones, with commas between them")
        self._ask("hours", "Opening hours")
        self._ask("band", "The lowest and highest temperature while open, in °C")
        self._ask("air_handler", "The name of an air handler that the zones share")
        self._ask("chiller", "The name of a chiller that they share")
        self._ask("meter", "The name of their billing meter")
        self._ask("price", "The price of a kWh of electricity")
        if self._answers.price is not None:
            self._ask("demand_charge", "The charge for each kW of a month's peak")
            self._ask("fuel_price", "The price of a kWh of gas or district heat")
        self._ask("heat_source", f"The heat source: {_HEAT_SOURCES}")
        return self._answers

    def _ask(self, key: str, question: str, required: bool = False) -> None:
        default = getattr(self._answers, key)
        shown = ", ".join(map(str, default)) if isinstance(default, list | tuple) else default or "none"
        while key not in self._given:
            text = typer.prompt(question, default=None if required else shown).strip()
            if text == shown and not required:
                return
            try:
                answers = replace(self._answers, **{key: _parsed(key, text)})
                # A flag's own mistake is said at the end, since no answer here could mend it.
                _validated(self._path, self._without_flags(answers))
            except UserError as error:
                print(f"  {str(error).removeprefix(f'{self._path}: ')}")
            else:
                self._answers = answers
                return

    def _without_flags(self, answers: Answers) -> Answers:
        usual = Answers("station", "UTC", price=1, fuel_price=1)
        return replace(answers, **{key: getattr(usual, key) for key in self._given})


def _parsed(key: str, text: str) -> Any:
    if key in ("zones", "hours"):
        return [part.strip() for part in re.split("[,，、]", text) if part.strip()]
    if key == "band":
        if not (
            found := re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:[-–,\s]|to)\s*(\d+(?:\.\d+)?)\s*(?:°?C)?", text)
        ):
            raise UserError("write two temperatures, as in 18, 26")
        return float(found[1]), float(found[2])
    if key in ("price", "demand_charge", "fuel_price"):
        if not re.fullmatch(r"\d+(\.\d+)?", text):
            raise UserError("write a plain number with a decimal point, as in 0.15")
        return float(text)
    return text
