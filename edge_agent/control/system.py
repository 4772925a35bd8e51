"""A system: the zones, air handlers, chillers, heat sources and meter that are tied together.

It is the unit of planning. A zone with plant of its own is a system of one: its `plant` table stands for
an air handler, a chiller, a heat pump and a meter, all under the zone's name. Nothing here imports numpy.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from edge_agent.control.settings import ControlSettings, Positive, Rating, Share, rising
from edge_agent.control.tariff_settings import Tariff
from edge_agent.core.schema import Strict

SupplyRange = Annotated[
    tuple[Annotated[float, Field(ge=8, le=35)], Annotated[float, Field(ge=8, le=35)]], AfterValidator(rising)
]
WaterRange = Annotated[
    tuple[Annotated[float, Field(ge=3, le=20)], Annotated[float, Field(ge=3, le=20)]], AfterValidator(rising)
]


class _Resettable(Strict):
    """Plant with a temperature set-point of its own."""

    rate_k: float = Field(
        1.0, ge=0.05, le=30, description="The largest move of its temperature set-point in one step."
    )
    deadband_k: float = Field(0.25, ge=0, le=5, description="A smaller move of that set-point is not sent.")

    @model_validator(mode="after")
    def _can_move(self) -> Self:
        if self.deadband_k > self.rate_k:
            raise ValueError("deadband_k is above rate_k, so the set-point could not move; lower deadband_k")
        return self


class AirHandler(_Resettable):
    kind: Literal["variable-volume", "fresh-air"] = Field(
        "variable-volume",
        description="`variable-volume` mixes in return air and cools its zones through their VAV boxes. "
        "`fresh-air` brings outdoor air only, and its zones have coils of their own.",
    )
    airflow_m3s: Rating | None = Field(
        None, description="The airflow at full flow. The default is the sum over its zones."
    )
    fan_kw: Rating | None = Field(
        None, description="The fan's electric power at full flow. Without it, the power is estimated."
    )
    min_flow: Share | None = Field(
        None,
        description="The minimum flow of the VAV boxes, as a share of full flow. Without it, the minimum "
        "is estimated.",
    )
    economiser: Literal["enthalpy", "temperature", "none"] = Field(
        "enthalpy",
        description="What the plant's own economiser compares when it decides to cool with outdoor air.",
    )
    chiller: str | None = Field(
        None,
        description="The name of the chiller that feeds its coil, or its zones' coils. Without it, the "
        "coil has a compressor of its own.",
    )
    supply_range: SupplyRange | None = Field(
        None,
        description="The lowest and the highest supply-air set-point that may be sent, in °C. Without it, "
        "none is sent.",
    )

    @model_validator(mode="after")
    def _has_a_coil(self) -> Self:
        if self.supply_range and self.kind != "variable-volume":
            raise ValueError("a fresh-air handler has no supply-air set-point; remove supply_range")
        return self


class Chiller(_Resettable):
    cooling_kw: Positive | None = Field(None, description="The cooling capacity, as heat removed.")
    cop: float = Field(
        3.0,
        ge=0.5,
        le=12,
        description="The coefficient of performance at 30 °C outdoors and 7 °C chilled water.",
    )
    pump_kw: Rating = Field(
        0.0, description="The electric power of the pumps and tower fans that run with it."
    )
    water_range: WaterRange | None = Field(
        None,
        description="The lowest and the highest chilled-water set-point that may be sent, in °C. Without "
        "it, none is sent.",
    )


class HeatSource(Strict):
    kind: Literal["gas", "district", "heat-pump", "electric"] = Field(
        description="Gas and district heat are priced by the tariff's `fuel_per_kwh`, and the others as "
        "electricity."
    )
    efficiency: float | None = Field(
        None,
        ge=0.3,
        le=10,
        description="The kWh of heat delivered for each kWh bought. The default is 0.85 for gas, 3 for a "
        "heat pump, and 1 for the others.",
    )

    @property
    def burns_fuel(self) -> bool:
        return self.kind in ("gas", "district")

    @property
    def rated_efficiency(self) -> float:
        return self.efficiency or {"gas": 0.85, "heat-pump": 3.0}.get(self.kind, 1.0)


class Meter(Strict):
    tariff: Tariff = Field(default_factory=Tariff, description="What the bill charges.")
    other_loads: bool = Field(
        True,
        description="Whether `power_kw` includes loads other than the plant, such as lighting and shops.",
    )


@dataclass(frozen=True)
class Links:
    """The names of the plant that serves one zone."""

    air_handler: str
    chiller: str
    heat_source: str


@dataclass(frozen=True)
class System:
    name: str  # of its meter
    meter: Meter
    zones: Mapping[str, ControlSettings]
    links: Mapping[str, Links]
    air_handlers: Mapping[str, AirHandler]
    chillers: Mapping[str, Chiller]
    heat_sources: Mapping[str, HeatSource]

    @property
    def places(self) -> list[str]:
        """Everything that may have readings, each once."""
        return list(dict.fromkeys([*self.zones, *self.air_handlers, *self.chillers, self.name]))

    @property
    def is_one_zone(self) -> bool:
        """Whether it is a zone that shares nothing, and so is its own only place."""
        return len(self.places) == 1

    @property
    def is_on_trial(self) -> bool:
        return any(zone.mode == "trial" for zone in self.zones.values())

    @property
    def commanded_plant(self) -> list[str]:
        """The shared air handlers and chillers that take commands of their own."""
        chillers = [name for name, chiller in self.chillers.items() if chiller.water_range]
        return [name for name in (*self.air_handlers, *chillers) if name not in self.zones]

    def served_by(self, place: str) -> list[str]:
        """The zones that depend on an air handler or a chiller."""
        return [name for name, links in self.links.items() if place in (links.air_handler, links.chiller)]

    def takes_commands(self, place: str) -> bool:
        """A zone does unless it is in shadow mode, and shared plant does if all its zones do."""
        if place in self.zones:
            return self.zones[place].mode != "shadow"
        return place in self.commanded_plant and all(map(self.takes_commands, self.served_by(place)))

    def reset_channel(self, place: str) -> str:
        """The name of an air handler's or a chiller's own temperature set-point."""
        return "supply_setpoint" if place in self.air_handlers else "chilled_water_setpoint"

    def on_handler(self, handler: str) -> list[str]:
        return [name for name, links in self.links.items() if links.air_handler == handler]

    def airflow_m3s(self, zone: str) -> float | None:
        """The zone's own figure, or its share by volume of what the others leave of the air handler's."""
        plant, handler = self.zones[zone].plant, self.links[zone].air_handler
        total = self.air_handlers[handler].airflow_m3s
        if plant.airflow_m3s is not None or total is None:
            return plant.airflow_m3s
        plants = [self.zones[name].plant for name in self.on_handler(handler)]
        volumes = [each.volume_m3 or 1.0 for each in plants if each.airflow_m3s is None]
        left = max(total - sum(each.airflow_m3s or 0 for each in plants), 0)
        return left * (plant.volume_m3 or 1.0) / sum(volumes)


def alone(name: str, zone: ControlSettings) -> System:
    """The system of a zone that shares nothing."""
    return systems({name: zone}, {}, {}, {}, {})[name]


def systems(
    zones: Mapping[str, ControlSettings],
    air_handlers: Mapping[str, AirHandler],
    chillers: Mapping[str, Chiller],
    heat_sources: Mapping[str, HeatSource],
    meters: Mapping[str, Meter],
) -> dict[str, System]:
    """Group the zones by meter. Raises ValueError where the tables do not fit together."""
    tables = {"air_handler": air_handlers, "chiller": chillers, "heat_source": heat_sources, "meter": meters}
    _check_names({"zone": zones, **tables})
    for name, handler in air_handlers.items():
        _check_known(f"air_handlers.{name}", "chiller", handler.chiller, chillers)
    groups: dict[str, dict[str, ControlSettings]] = {}
    for name, zone in zones.items():
        for key, table in tables.items():
            _check_known(f"zones.{name}", key, getattr(zone, key), table)
        if zone.meter and "tariff" in zone.model_fields_set:
            raise ValueError(f"zones.{name} has a meter, so its tariff belongs under meters.{zone.meter}")
        groups.setdefault(zone.meter or name, {})[name] = zone
    found = {
        name: _system(name, group, air_handlers, chillers, heat_sources, meters)
        for name, group in groups.items()
    }
    _check_shared(found, {**air_handlers, **chillers, **heat_sources, **meters})
    return found


def _system(
    name: str,
    zones: Mapping[str, ControlSettings],
    air_handlers: Mapping[str, AirHandler],
    chillers: Mapping[str, Chiller],
    heat_sources: Mapping[str, HeatSource],
    meters: Mapping[str, Meter],
) -> System:
    links, own_handlers, own_chillers, own_sources = {}, {}, {}, {}
    for zone_name, zone in zones.items():
        plant, handler_name = zone.plant, zone.air_handler or zone_name
        own_handler = AirHandler(kind="fresh-air", airflow_m3s=plant.airflow_m3s, fan_kw=plant.fan_kw)
        handler = own_handlers[handler_name] = air_handlers.get(handler_name, own_handler)
        if handler.kind == "variable-volume" and zone.chiller not in (None, handler.chiller):
            raise ValueError(f"zones.{zone_name} is cooled by its air handler; name the chiller there")
        # A coil that no chiller feeds has a compressor of its own.
        chiller = (
            zone.chiller
            or handler.chiller
            or (handler_name if handler.kind == "variable-volume" else zone_name)
        )
        own_chillers[chiller] = chillers.get(chiller, Chiller(cop=plant.cop))
        source = zone.heat_source or zone_name
        own_source = HeatSource(kind="heat-pump", efficiency=plant.heating_cop or plant.cop)
        own_sources[source] = heat_sources.get(source, own_source)
        links[zone_name] = Links(handler_name, chiller, source)
    meter = meters.get(name) or Meter(tariff=zones[name].tariff, other_loads=False)
    if any(source.burns_fuel for source in own_sources.values()) and meter.tariff.fuel_per_kwh is None:
        table = f"meters.{name}" if name in meters else f"zones.{name}"
        raise ValueError(f"{table}.tariff needs fuel_per_kwh, because heat is bought as fuel")
    by_mode = {zone.mode: zone_name for zone_name, zone in zones.items()}
    if "trial" in by_mode and "active" in by_mode:
        raise ValueError(
            f"zones.{by_mode['active']} is active and zones.{by_mode['trial']} is on trial, but they share "
            "a meter, and a system alternates as a whole; give them the same mode"
        )
    return System(name, meter, zones, links, own_handlers, own_chillers, own_sources)


def _check_names(tables: Mapping[str, Mapping[str, object]]) -> None:
    """A name is a place in topics and in the store, so it stands for one thing."""
    seen = (
        {"weather": "the weather"} if any(table for kind, table in tables.items() if kind != "zone") else {}
    )
    for kind, table in tables.items():
        for name in table:
            if name in seen:
                raise ValueError(f"{kind}s.{name} has the same name as {seen[name]}; give it another")
            seen[name] = f"{kind}s.{name}"


def _check_known(owner: str, key: str, name: str | None, table: Mapping[str, object]) -> None:
    if name is not None and name not in table:
        choices = f"use one of {', '.join(table)}, or " if table else ""
        raise ValueError(f"{owner}.{key} is {name!r}, which is not described; {choices}add [{key}s.{name}]")


def _check_shared(found: Mapping[str, System], described: Mapping[str, object]) -> None:
    for name in described:
        users = [each.name for each in found.values() if name in (*each.places, *each.heat_sources)]
        if not users:
            raise ValueError(f"no zone uses {name!r}; name it in a zone, or remove it")
        if len(users) > 1:
            raise ValueError(
                f"the zones that share {name!r} must share a bill too; give them the same `meter`"
            )
