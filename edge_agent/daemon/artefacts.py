"""The files that one system is served from: bundles, the building model and expected passengers.

They are looked at before each cycle. A file that cannot serve raises an alarm, and the last good one stays.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from edge_agent.config import Config
from edge_agent.control.system import System
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.arrays import Floats
from edge_agent.core.errors import HistoryError
from edge_agent.cycle import LOOK_AHEAD_STEPS, ServedSystem
from edge_agent.daemon.alarms import AlarmBoard, cause_and_remedy
from edge_agent.forecasting.passengers.expected import Expected, read_expected
from edge_agent.links.watched import Watched
from edge_agent.serving import calendar_of, latest, load_building_model, load_zone_bundle

T = TypeVar("T")
log = logging.getLogger(__name__)


class Artefacts:
    def __init__(self, config: Config, system: System, alarms: AlarmBoard) -> None:
        self._alarms, self._watched = alarms, list[tuple[AlarmKind, str, Watched[Any]]]()
        self.untrained = self.served = ServedSystem(system, calendar_of(config), config.station.step_seconds)
        self._model = self._watch(
            AlarmKind.BUILDING_MODEL_REFUSED,
            system.name,
            config.building_model_path(system.name),
            partial(load_building_model, config, system),
        )
        self._bundles, self._expected = {}, {}
        for name in system.zones:
            zone, load = config.zones[name], partial(load_zone_bundle, config, name)
            self._bundles[name] = self._watch(AlarmKind.BUNDLE_REFUSED, name, zone.bundle, load)
            read = partial(_expected_of_station, config)
            kind = AlarmKind.EXPECTED_PASSENGERS_REFUSED
            self._expected[name] = self._watch(kind, name, zone.expected_passengers, read)
        self.refresh()

    def _watch(self, kind: AlarmKind, place: str, path: Path | None, load: Callable[[Path], T]) -> Watched[T]:
        watched = Watched(path, load)
        self._watched.append((kind, place, watched))
        return watched

    def refresh(self) -> None:
        for kind, place, watched in self._watched:
            watched.refresh()
            if watched.missing and watched.problem:  # a new site has none of them yet, and that is no fault
                if watched is not self._model:  # whose path the user may never have named
                    log.warning("%s: going on without a file: %s", place, watched.problem)
                watched.problem = None
            self._alarms.set(kind, place, *cause_and_remedy(watched.problem or ""))
        loaded = {name: watched.value for name, watched in self._bundles.items() if watched.value}
        bundles = {name: each.bundle for name, each in loaded.items()}
        model = latest([self._model.value, *(each.model for each in loaded.values())])
        for name, bundle in bundles.items():
            if bundle is not self.served.bundles.get(name):
                log.info("%s: serving model %s", name, bundle.version, extra={"kind": name})
        if model and model is not self.served.model:
            name = self.served.system.name
            log.info("%s: serving building model %s", name, model.version, extra={"kind": name})
        self.served = replace(self.untrained, bundles=bundles, model=model)

    def expected_passengers(self, zone: str, start: int) -> Floats | None:
        file = self._expected[zone].value
        return file.on_grid(zone, start, self.served.step_s, LOOK_AHEAD_STEPS) if file else None


def _expected_of_station(config: Config, path: Path) -> Expected:
    """A short file in GBK may be taken for Windows-1252, which garbles a name such as 站台."""
    expected = read_expected(path, calendar_of(config))
    if expected.zones and not any(map(expected.of, config.zones)):
        named = ", ".join(repr(name[:64]) for name in list(expected.zones)[:3])
        raise HistoryError(
            f"{path} has no row for any zone of the config, only for {named}; "
            "correct its zone column, or save it as 'CSV UTF-8'"
        )
    return expected
