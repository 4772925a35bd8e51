"""The dashboards: one zone, a meter's power and cost, the accuracy of forecasts, and a fleet's health."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, QueryVariable
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model

from deploy.grafana.panels import AIR, band, lines, rows, states, steps, styled
from deploy.grafana.queries import (
    DATASOURCE,
    EACH_ZONE,
    IN_STATION,
    IN_ZONE,
    InfluxQL,
    columns,
    newest,
    of_fleet,
    of_zone,
)

TAG = "station-edge"
STATUS = '"mode", "source", "model", "planner", "data_age_s" AS "data age", "skill", "alarms"'
SKILL = "1 minus the error over that of repeating the last reading. Above 0, the forecast is the better."
# The first pattern that a text has gives its colour. Any other text is grey.
REASON_COLOURS = {
    "air guard": "red",
    "peak": "purple",
    "storing heat": "dark-orange",
    "storing cold": "dark-blue",
    "starting": "super-light-purple",
    "heating": "light-orange",
    "free cooling": "super-light-blue",
    "cool": "blue",
    "dust|dirty": "yellow",
    "crowd": "dark-green",
    "CO2": "green",
    "minimum fresh air": "super-light-green",
}
_HUES = ("blue", "purple", "yellow", "green", "light-blue", "light-purple", "dark-yellow", "dark-blue")
SOURCE_COLOURS = {
    "^baseline": "orange",
    ":": "light-green",  # a model that lacks some of its inputs
    # A version ends in a digest, so its last figure tells most neighbours apart.
    **{f"^[0-9]{{4}}-.*[{index:x}{index + 8:x}]$": hue for index, hue in enumerate(_HUES)},
    "^[a-z]": "dark-green",
}


def zone() -> Dashboard:
    setpoints = {"heating_setpoint": "heating", "cooling_setpoint": "cooling"}
    read_back = {field: f"{name}, read back" for field, name in setpoints.items()}
    planned = "Right of now is the plan. In shadow mode it is advice, and nothing is sent."
    sent = '"released", "heating_setpoint", "cooling_setpoint", "ventilation", "reason", "model"'
    panels = [
        _status("Latest cycle", newest(STATUS, "health"), 4),
        band("temperature", "forecast"),
        band("co2", "forecast"),
        steps(
            "Set-points",
            "celsius",
            of_zone(columns("mean", setpoints), "setpoint"),
            of_zone(columns("mean", read_back), "reading"),
            about=planned,
        ),
        steps(
            "Fresh air",
            "percentunit",
            of_zone(columns("mean", {"ventilation": "planned"}), "setpoint"),
            of_zone(columns("mean", {"ventilation": "read back"}), "reading"),
            about=planned,
        )
        .min(0)
        .max(1),
        states(
            "Reason for the set-points",
            of_zone(columns("last", {"reason": "reason"}), "setpoint"),
            REASON_COLOURS,
        ),
        *(band(channel, "forecast").span(8) for channel in ("humidity", "pm25", "pm10")),
        lines("Entries a step", "short", of_zone(columns("mean", {"passengers": "entries"}), "reading")),
        band("power_kw", "forecast"),
        rows("Commands sent", newest(sent, "command", 300), 9, "Empty in shadow mode."),
        rows("Readings set aside so far, by cause", newest("/^dropped/", "health"), 4),
    ]
    return _board("zone", "Zone", _zone_choice(), panels).time("now-12h", "now+2h")


def power() -> Dashboard:
    meter = _choice("zone", ["planned_power", "bill"], "zone", IN_STATION).label("meter")
    planned = {"power_kw": "meter, planned", "plant_kw": "plant, planned", "fuel_kw": "fuel, planned"}
    so_far = {"energy_cost": "energy", "demand_cost": "demand charges"}
    panels = [
        steps(
            "The billing period's cost so far",
            "locale",
            of_zone(columns("last", so_far), "bill"),
            about="Of the whole meter and its fuel, in the tariff's currency. A gap costs nothing.",
        ).min(0),
        steps(
            "The billing period's peak so far",
            "kwatt",
            of_zone(columns("last", {"peak_kw": "peak so far"}), "bill"),
            of_zone(columns("mean", {"power_kw": "meter, measured"}), "reading"),
            about="The highest mean over a quarter of an hour, at any time of day.",
        ).min(0),
        steps(
            "Planned power",
            "kwatt",
            of_zone(columns("mean", planned), "planned_power"),
            of_zone(columns("mean", {"power_kw": "meter, measured"}), "reading"),
            about="Hourly means. In shadow mode the plan is advice, so the meter will not follow it.",
        ).span(24),
        steps(
            "Cost an hour",
            "short",
            of_zone(columns("mean", {"cost_per_h": "plant, planned"}), "planned_power"),
            of_zone(columns("mean", {"cost_per_h": "meter, measured"}), "bill"),
            about="Electricity and fuel, in the tariff's currency, without demand charges.",
        ).span(24),
        band("power_kw", "forecast").title("Power, to 2 hours ahead").span(24),
    ]
    choices = [_choice("station", ["health"], "station"), meter]
    return _board("power", "Power and cost", choices, panels).time("now-24h", "now+48h")


def accuracy() -> Dashboard:
    lead = _choice("lead", ["forecast_lead"], "lead_min", IN_ZONE).label("minutes ahead")
    lead.sort(model.VariableSort.NUMERICAL_ASC).current(model.VariableOption(text="30", value="30"))
    skills, coverages = ({f"{kind}_{name}": AIR[name][0] for name in AIR} for kind in ("skill", "coverage"))
    serving = columns("last", {"source": "source", "model": "model"})
    panels = [
        lines(
            "Live skill",
            "percentunit",
            of_zone(columns("mean", {"skill": "all channels", **skills}), "health"),
            about=SKILL,
        ).override_by_name("all channels", styled(custom__lineWidth=3)),
        lines(
            "Readings inside the band",
            "percentunit",
            of_zone(columns("mean", coverages), "health"),
            about="The band from p10 to p90 should hold 80 %.",
        )
        .min(0)
        .max(1),
        states("What forecasts", of_zone(serving, "health"), SOURCE_COLOURS),
        *(
            band(channel, "forecast_lead", '"lead_min" = ${lead:singlequote}').title(
                f"{title}, as forecast $lead minutes ahead"
            )
            for channel, (title, _) in AIR.items()
        ),
    ]
    return _board("accuracy", "Forecast accuracy", [*_zone_choice(), lead], panels).time("now-2d", "now")


def fleet() -> Dashboard:
    latest = (
        f'SELECT {STATUS} FROM "health" WHERE $timeFilter GROUP BY {EACH_ZONE} ORDER BY time DESC LIMIT 1'
    )
    to_zone = {
        "title": "Open the zone",
        "url": "/d/station-edge-zone?var-station=${__data.fields.station:percentencode}"
        "&var-zone=${__data.fields.zone:percentencode}",
    }
    panels = [
        _status("Each zone's latest cycle", InfluxQL(latest, as_table=True), 10).override_by_name(
            "zone", styled(links=[to_zone])
        ),
        lines("Age of the newest temperature", "s", of_fleet('max("data_age_s")')),
        lines("Live skill", "percentunit", of_fleet('mean("skill")'), about=SKILL),
        steps("Alarms", "short", of_fleet('max("alarm_count")')),
        lines("Points waiting for InfluxDB", "short", of_fleet('max("backlog")')),
        lines("Readings set aside", "short", of_fleet('non_negative_difference(max("dropped"))')).span(8),
        lines("Cycle time", "ms", of_fleet('max("cycle_ms")')).span(8),
        lines("Size of the store", "decmbytes", of_fleet('max("store_mb")')).span(8),
    ]
    return _board("fleet", "Fleet health", [], panels).time("now-2d", "now")


def _status(title: str, query: InfluxQL, height: int) -> table.Panel:
    return (
        rows(title, query, height)
        .override_by_name("Time", styled(unit="dateTimeFromNow"))
        .override_by_name("data age", styled(unit="s"))
        .override_by_name("skill", styled(unit="percentunit", decimals=0))
        .override_by_name("alarms", styled(custom__minWidth=400))
    )


def _choice(name: str, measurements: Sequence[str], tag: str, where: str = "") -> QueryVariable:
    sources = ", ".join(f'"{each}"' for each in measurements)
    return (
        QueryVariable(name)
        .datasource(DATASOURCE)
        .query(f'SHOW TAG VALUES FROM {sources} WITH KEY = "{tag}"' + (where and f" WHERE {where}"))
        .refresh(model.VariableRefresh.ON_DASHBOARD_LOAD)
        .allow_custom_value(False)
    )


def _zone_choice() -> list[QueryVariable]:
    return [_choice("station", ["health"], "station"), _choice("zone", ["health"], "zone", IN_STATION)]


def _board(
    name: str, title: str, choices: Sequence[QueryVariable], panels: Sequence[Builder[model.Panel]]
) -> Dashboard:
    others = DashboardLink("").type(model.DashboardLinkType.DASHBOARDS).tags([TAG]).include_vars(True)
    board = Dashboard(title).uid(f"{TAG}-{name}").tags([TAG]).link(others).variables(list(choices))
    for number, panel in enumerate(panels, 1):
        panel.build().id_val = number
        board.with_panel(panel)
    return board.refresh("1m").tooltip(model.DashboardCursorSync.CROSSHAIR)
