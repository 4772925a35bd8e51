"""The few kinds of panel that the dashboards are made of."""

from dataclasses import replace
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, statetimeline, table, timeseries
from grafana_foundation_sdk.models.common import (
    LineInterpolation,
    TooltipDisplayMode,
    VisibilityMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardRegexMapOptions,
    DynamicConfigValue,
    FieldColorModeId,
    RegexMap,
    ValueMapping,
    ValueMappingResult,
)

from deploy.grafana.queries import DATASOURCE, InfluxQL, columns, of_zone

Panel = TypeVar("Panel", timeseries.Panel, table.Panel, statetimeline.Panel)

# Each air channel's title, and Grafana's name for its unit.
AIR = {
    "temperature": ("Temperature", "celsius"),
    "co2": ("CO2", "ppm"),
    "humidity": ("Humidity", "humidity"),
    "pm25": ("PM2.5", "conμgm3"),
    "pm10": ("PM10", "conμgm3"),
}
BANDED = AIR | {"power_kw": ("Power", "kwatt")}
LONGEST_STEP_MS = 3_900_000  # a line breaks at any longer gap


def styled(**properties: object) -> list[DynamicConfigValue]:
    """For an override. `custom__lineWidth` stands for `custom.lineWidth`."""
    return [DynamicConfigValue(name.replace("__", "."), value) for name, value in properties.items()]


def colour(name: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": name}


def _filled(panel: Panel, title: str, about: str, queries: tuple[InfluxQL, ...]) -> Panel:
    for letter, query in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(replace(query, ref_id=letter))
    return panel.title(title).description(about).datasource(DATASOURCE)


def lines(title: str, unit: str, *queries: InfluxQL, about: str = "") -> timeseries.Panel:
    return (
        _filled(timeseries.Panel(), title, about, queries)
        .unit(unit)
        .span(12)
        .height(8)
        .span_nulls(LONGEST_STEP_MS)
        .show_points(VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    )


def steps(title: str, unit: str, *queries: InfluxQL, about: str = "") -> timeseries.Panel:
    return lines(title, unit, *queries, about=about).line_interpolation(LineInterpolation.STEP_AFTER)


def band(channel: str, measurement: str, also: str = "") -> timeseries.Panel:
    """A channel's readings, over its forecast and the band from p10 to p90."""
    quantiles = {f"{channel}_p10": "p10", f"{channel}_p50": "forecast", f"{channel}_p90": "p90"}
    edge = {"custom__lineWidth": 0, "color": colour("orange")}
    return (
        lines(
            *BANDED[channel],
            of_zone(columns("mean", {channel: "measured"}), "reading"),
            of_zone(columns("mean", quantiles), measurement, also),
        )
        .override_by_name("measured", styled(custom__lineWidth=2, color=colour("blue")))
        .override_by_name("forecast", styled(color=colour("orange")))
        .override_by_name("p10", styled(**edge))
        .override_by_name("p90", styled(**edge, custom__fillBelowTo="p10", custom__fillOpacity=20))
    )


def rows(title: str, query: InfluxQL, height: int, about: str = "") -> table.Panel:
    return _filled(table.Panel(), title, about, (query,)).span(24).height(height)


def states(title: str, query: InfluxQL, colours: dict[str, str], about: str = "") -> statetimeline.Panel:
    """A palette colours each series and not each text, so texts are coloured by regular expressions."""
    mappings: list[ValueMapping] = [
        RegexMap(
            options=DashboardRegexMapOptions(f"/{pattern}/", ValueMappingResult(color=name, index=index))
        )
        for index, (pattern, name) in enumerate(colours.items())
    ]
    grey = dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("gray")
    panel = _filled(statetimeline.Panel(), title, about, (query,))
    return panel.span(24).height(5).color_scheme(grey).mappings(mappings)
