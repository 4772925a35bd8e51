"""The text of a first config, from a few answers.

It states what was answered, and shows the next keys that an engineer will want as comments. With a meter, the
zones are one system, and may share an air handler, a chiller and a heat source. Without one, each zone has
plant and a tariff of its own.
"""

import json
import re
from dataclasses import dataclass, field

HEAT_SOURCE = "heating"


@dataclass(frozen=True)
class Answers:
    name: str
    timezone: str
    country: str = ""
    broker: str = "mqtt://127.0.0.1:1883"
    username: str = ""
    influxdb: str = ""
    zones: list[str] = field(default_factory=lambda: ["hall"])
    hours: list[str] = field(default_factory=lambda: ["05:00-24:00"])
    band: tuple[float, float] = (18, 26)
    air_handler: str = ""
    chiller: str = ""
    heat_source: str = ""  # its kind
    meter: str = ""
    price: float | None = None
    demand_charge: float | None = None
    fuel_price: float | None = None

    @property
    def system(self) -> str:
        """Shared plant needs a meter, so it has one even if none was named."""
        return self.meter or ("meter" if self.air_handler or self.chiller or self.heat_source else "")


def config_text(answers: Answers) -> str:
    sections = [_HEAD, _servers(answers), *(_zone(answers, name) for name in answers.zones)]
    return "\n\n".join([*sections, *_plant(answers), _WEATHER]) + "\n"


_HEAD = """# A station's configuration. docs/reference/config-keys.md lists every key.
# Relative paths start at this file. A running agent takes up a change when the file is saved."""
_WEATHER = """# The optimiser needs the outdoor temperature, such as {"outdoor_temperature": 31.5}.
[[weather.sensors]]
topic = "sensors/outdoor\""""


def _servers(answers: Answers) -> str:
    username = answers.username
    lines = [
        "[station]",
        _line("name", answers.name),
        _line("timezone", answers.timezone),
        _line("country", answers.country, "for holidays and make-up working days", example="CN"),
        "",
        "[mqtt]",
        _line("url", answers.broker, "mqtts:// for TLS"),
        _line("username", username, "its password is the secret mqtt-password", example="edge-agent"),
        _line("accept_events", None, "let the broker's account `operator` add events", example=True),
        "",
        "# For Grafana. Without this table, the local store is the only record.",
    ]
    influxdb = [
        "[influxdb]",
        _line("url", answers.influxdb or "http://127.0.0.1:8086"),
        _line("bucket", "station", "the database, which must exist"),
        _line("username", username, "its password is the secret influxdb-token", example="edge-agent"),
    ]
    return "\n".join(
        lines + [line if answers.influxdb else f"# {line.removeprefix('# ')}" for line in influxdb]
    )


def _zone(answers: Answers, name: str) -> str:
    links = {
        "air_handler": answers.air_handler,
        "chiller": "" if answers.air_handler else answers.chiller,
        "heat_source": HEAT_SOURCE if answers.heat_source else "",
        "meter": answers.system,
    }
    read_back = "heating_setpoint and cooling_setpoint" + (
        "" if answers.air_handler else ", and of ventilation"
    )
    lines = [
        f"[zones.{_key(name)}]",
        _line(
            "mode",
            "shadow",
            'advice only; "active" also sends commands, and "trial" does on half of the days',
        ),
        _line("bundle", f"models/{name}", "until one is trained, a baseline forecasts"),
        _line("hours.daily", answers.hours, "when it is open"),
        _line("bands.open", list(answers.band), "°C while it is open"),
        _line("limits.co2_ppm", None, example=1_000),
        _line("plant.volume_m3", None, "nameplates help to identify the building", example=10_000),
        *(_line(key, place) for key, place in links.items() if place),
        *([] if answers.system else _tariff(answers)),
        "",
        '# Flat JSON, such as {"temperature": 26.4, "co2": 812}. `edge-agent sniff` proposes other entries.',
        f"# The optimiser also needs the read-back of {read_back}.",
        _sensors("zones", name),
        "",
        "# While this contact is set or unknown, the plant is left to its own control.",
        f"# [[zones.{_key(name)}.inhibit]]",
        _line("topic", None, example=f"fire/{name}"),
    ]
    return "\n".join(lines)


def _plant(answers: Answers) -> list[str]:
    handler, chiller, meter = answers.air_handler, answers.chiller, answers.system
    sent = "°C; without it, no such set-point is sent"
    tables = [
        [
            f"[air_handlers.{_key(handler)}]",
            _line("kind", "variable-volume", 'or "fresh-air", if its zones have coils of their own'),
            *([_line("chiller", chiller)] if chiller else []),
            _line("fan_kw", None, "at full flow", example=30),
            _line("supply_range", None, sent, example=[12, 20]),
            "\n# The read-back of ventilation and supply_setpoint",
            _sensors("air_handlers", handler),
        ],
        [
            f"[chillers.{_key(chiller)}]",
            _line("cooling_kw", None, "heat moved, not electricity", example=700),
            _line("water_range", None, sent, example=[6, 12]),
            "\n# The read-back of chilled_water_setpoint",
            _sensors("chillers", chiller),
        ],
        [f"[heat_sources.{HEAT_SOURCE}]", _line("kind", answers.heat_source)],
        [
            "# Zones with the same meter are planned together.",
            f"[meters.{_key(meter)}]",
            *_tariff(answers),
            "\n# power_kw from the billing meter; also plant_kw and fuel_kw, if they are metered",
            _sensors("meters", meter),
        ],
    ]
    given = (handler, chiller, answers.heat_source, meter)
    return ["\n".join(lines) for name, lines in zip(given, tables, strict=True) if name]


def _tariff(answers: Answers) -> list[str]:
    demand = None if answers.demand_charge is None else [{"per_kw": answers.demand_charge}]
    return [
        _line(
            "tariff.per_kwh", answers.price, "docs/how-to/tariffs.md has periods and seasons", example=0.15
        ),
        _line("tariff.periods", None, example=[{"hours": ["17:00-21:00"], "per_kwh": 0.3}]),
        _line("tariff.demand", demand, "on each month's peak", example=[{"per_kw": 15}]),
        _line("tariff.fuel_per_kwh", answers.fuel_price, "gas or district heat", example=0.06),
    ]


def _sensors(table: str, name: str) -> str:
    return f"[[{table}.{_key(name)}.sensors]]\n{_line('topic', f'sensors/{name}')}"


def _line(key: str, value: object, comment: str = "", example: object = None) -> str:
    """A key with no value is a comment that shows the example."""
    text = f"# {key} = {_value(example)}" if value in (None, "") else f"{key} = {_value(value)}"
    return f"{text:<34} # {comment}" if comment else text


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    """JSON's strings and booleans are TOML's too."""
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_value(each)}' for key, each in value.items())} }}"
    return f"{value:.15g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
