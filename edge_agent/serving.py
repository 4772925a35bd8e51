"""Which trained artefacts may serve a system: each zone's forecast bundle, and one building model.

A building model has a path of its own. The bundle of a zone that shares nothing may hold one too, so that
such a zone needs only one folder. Where both exist, the one that was trained on later data serves.

Live scores catch forecasts that suit another place badly, but nothing would catch its building model. So a
model is checked against the config, and one that does not fit is refused, with the bundle that holds it.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from edge_agent.building.format_1 import StoredZoneModel
from edge_agent.building.parameters import BuildingModel
from edge_agent.building.psychrometrics import AIR_KWH_PER_M3_K
from edge_agent.config import Config
from edge_agent.control.settings import Plant
from edge_agent.control.system import System
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.errors import BundleError
from edge_agent.core.schema import explain
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.models.bundle import Bundle, load_bundle, read_file
from edge_agent.forecasting.models.manifest import BUILDING

MAX_VOLUME_RATIO = 1.5  # a model fitted without plant.volume_m3 estimates it only roughly
MODEL_REMEDY = "make this system's own with `edge-train identify`"
BUNDLE_REMEDY = "train this zone's own with `edge-train fit --config`"


@dataclass(frozen=True)
class ZoneBundle:
    bundle: Bundle
    model: BuildingModel | None  # the one in it, if the zone shares nothing


def load_zone_bundle(config: Config, zone: str, path: Path) -> ZoneBundle:
    """Raises BundleError if the bundle cannot serve the zone."""
    bundle, system = load_bundle(path), config.system_of(zone)
    forecaster.check_fits(bundle, config.station.step_seconds, calendar_of(config))
    try:
        model = model_in(bundle, zone, config.zones[zone].plant) if system.is_one_zone else None
    except BundleError as error:
        raise BundleError(f"{path}: {error}") from None
    if model and (signs := [*made_elsewhere(config, zone, bundle)] or [*_misfits(config, system, model)]):
        raise BundleError(f"{path}: it was made for {' and '.join(signs)}; {BUNDLE_REMEDY}")
    return ZoneBundle(bundle, model)


def load_building_model(config: Config, system: System, path: Path) -> BuildingModel:
    """`path` is a folder with the model's file in it. Raises BundleError if that cannot serve the system."""
    if not (path / BUILDING).is_file():
        raise BundleError(f"{path / BUILDING} is missing; {MODEL_REMEDY}")
    try:
        model = BuildingModel.model_validate_json(read_file(path / BUILDING))
    except ValidationError as error:
        cause = explain(error)[:300]
        raise BundleError(
            f"{path / BUILDING} is damaged or of a later format ({cause}); {MODEL_REMEDY}"
        ) from None
    if system.is_one_zone:
        model = _adopted(model, system.name)
    if signs := [*_misfits(config, system, model)]:
        raise BundleError(f"{path}: it was made for {' and '.join(signs)}; {MODEL_REMEDY}")
    return model


def latest(models: Iterable[BuildingModel | None]) -> BuildingModel | None:
    """The one that was trained on the latest data, and of equals the first."""
    return max(filter(None, models), key=lambda model: model.trained_until, default=None)


def model_in_service(config: Config, system: System) -> BuildingModel | None:
    """The building model that a daemon would serve if it started now."""
    own, bundle = None, config.zones[system.name].bundle if system.is_one_zone else None
    with suppress(BundleError):
        own = load_building_model(config, system, config.building_model_path(system.name))
    return latest([own, model_in_bundle(config, system.name, bundle)])


def model_in_bundle(config: Config, zone: str, path: Path | None) -> BuildingModel | None:
    """None if the path has no bundle, or one that the daemon would refuse."""
    with suppress(BundleError):
        return load_zone_bundle(config, zone, path).model if path else None
    return None


def model_in(bundle: Bundle, zone: str, plant: Plant) -> BuildingModel | None:
    """The building model that a bundle holds, under the name of the zone that it is to serve."""
    manifest = bundle.manifest
    try:
        if bundle.building_json:
            return _renamed(BuildingModel.model_validate_json(bundle.building_json), zone)
        if not manifest.zone_model:
            return None
        stored = StoredZoneModel.model_validate(manifest.zone_model)
        model = stored.converted(zone, plant.heating_kw, plant.cooling_kw)
    except ValidationError as error:
        raise BundleError(
            f"its building model is unusable ({explain(error)[:300]}); train it again"
        ) from None
    return model.model_copy(update=manifest.model_dump(include={"trained_from", "trained_until"}))


def calendar_of(config: Config) -> Calendar:
    return Calendar(config.station.timezone, config.station.country)


def made_elsewhere(config: Config, zone: str, bundle: Bundle) -> Iterator[str]:
    """Each sign that a bundle was made for another place."""
    manifest, calendar = bundle.manifest, calendar_of(config)
    if manifest.made_for not in (None, config.label(zone)):
        yield f"zone {manifest.made_for} (this is {config.label(zone)})"
    # A time zone may have several names, so the clocks are compared, each week of a year.
    weeks = manifest.trained_until - 7 * DAY_S * np.arange(53)
    if (bundle.calendar.local(weeks) != calendar.local(weeks)).any():
        yield f"time zone {manifest.timezone} (station.timezone is {calendar.timezone})"


def _misfits(config: Config, system: System, model: BuildingModel) -> Iterator[str]:
    """Each sign that a model is of another building, or of this one under another config."""
    if model.station not in (None, config.station.name):
        yield f"station {model.station} (this is {config.station.name})"
    elif model.zones.keys() != system.zones.keys():
        yield f"the zones {', '.join(model.zones)} (this system has {', '.join(system.zones)})"
    else:
        yield from list(_other_links(system, model)) or _other_plant(system, model)
        yield from _other_volumes(system, model)


def _other_links(system: System, model: BuildingModel) -> Iterator[str]:
    for name, zone in model.zones.items():
        for key, linked in vars(system.links[name]).items():
            if (fitted := getattr(zone, key)) != linked:
                yield f"{name} on the {key.replace('_', ' ')} {fitted!r} (it is on {linked!r})"


def _other_plant(system: System, model: BuildingModel) -> Iterator[str]:
    for name, handler in system.air_handlers.items():
        if model.air_handlers[name].mixes != (handler.kind == "variable-volume"):
            yield f"another kind of air handler ({name} is {handler.kind})"
    for name, source in system.heat_sources.items():
        if model.heat_sources[name].burns_fuel != source.burns_fuel:
            yield f"another kind of heat source ({name} is {source.kind})"


def _other_volumes(system: System, model: BuildingModel) -> Iterator[str]:
    for name, zone in model.zones.items():
        fitted_m3, rated_m3 = zone.air_kwh_per_k / AIR_KWH_PER_M3_K, system.zones[name].plant.volume_m3
        if rated_m3 and not 1 / MAX_VOLUME_RATIO <= fitted_m3 / rated_m3 <= MAX_VOLUME_RATIO:
            yield f"a volume of {fitted_m3:,.0f} m³ (zones.{name}.plant.volume_m3 is {rated_m3:,.0f})"


def _adopted(model: BuildingModel, zone: str) -> BuildingModel:
    """A model that was fitted without a config knows no names, and takes the zone's."""
    return model if model.station else _renamed(model, zone)


def _renamed(model: BuildingModel, name: str) -> BuildingModel:
    """A model of one zone, with the zone and the plant that bore its name under a new one."""
    if len(model.zones) > 1 or name in model.zones:
        return model
    [(old_name, zone)] = model.zones.items()

    def new(part: str) -> str:
        return name if part == old_name else part

    fields = model.model_dump()
    fields["zones"][old_name] |= {
        key: new(getattr(zone, key)) for key in ("air_handler", "chiller", "heat_source")
    }
    for handler in fields["air_handlers"].values():
        handler |= {key: new(handler[key]) for key in ("chiller", "heat_source")}
    for table in ("zones", "air_handlers", "chillers", "heat_sources"):
        fields[table] = {new(key): part for key, part in fields[table].items()}
    for table in ("temperature_k", "persistence_k") if model.validation else ():
        fields["validation"][table] = {new(key): error for key, error in fields["validation"][table].items()}
    return BuildingModel.model_validate(fields)
