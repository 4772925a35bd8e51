"""A system's state as rows of the store, and back.

Each zone has a row under its own name, so it keeps its state when the config ties it to other zones. What
belongs to the whole system has one more row. Every part is read alone, so a damaged or outdated one costs
only itself. The optimiser's warm start is left out: it is large, it changes in every cycle, and one cycle
rebuilds it.
"""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from edge_agent.control.mpc.planner import PlannerState
from edge_agent.control.system import System
from edge_agent.cycle import State
from edge_agent.forecasting.calibration import OnlineCalibrator
from edge_agent.forecasting.combination import Combiner
from edge_agent.storage.store import SavedState
from edge_agent.supervision.state import ControlState, PlantControl, ZoneControl

Model = TypeVar("Model", bound=BaseModel)
log = logging.getLogger(__name__)


def plant_row(system: System) -> str:
    """No place can have this name, since it has a slash."""
    return f"{system.name}/plant"


def as_rows(system: System, state: State, issued_at: int) -> dict[str, SavedState]:
    """The system's row has no time, so that it need not be written while it stays the same."""
    plant = state.control.plant.model_dump_json(exclude={"planner": {"warm_start"}})
    rows = {plant_row(system): SavedState(0, plant, state.combiner.to_bytes() if state.combiner else None)}
    for name, control in state.control.zones.items():
        calibrator = state.calibrators.get(name)
        rows[name] = SavedState(
            issued_at, control.model_dump_json(), calibrator.to_bytes() if calibrator else None
        )
    return rows


def resumed(system: System, read: Callable[[str], SavedState | None]) -> tuple[State, int]:
    """The state, and the boundary of the cycle that left it."""
    zones = {name: ZoneControl() for name in system.zones}
    calibrators: dict[str, OnlineCalibrator] = {}
    plant, combiner, issued_at = PlantControl(), None, 0
    for name in system.zones:
        if saved := read(name):
            issued_at = max(issued_at, saved.issued_at)
            with _or_afresh(name):
                zones[name] = ZoneControl.model_validate_json(saved.control)
            with _or_afresh(name):
                calibrators |= {name: OnlineCalibrator.from_bytes(saved.live)} if saved.live else {}
    if saved := read(plant_row(system)):
        with _or_afresh(system.name):
            fields = dict(json.loads(saved.control))
            fields["planner"] = _valid_parts(PlannerState, fields.get("planner"))
            plant = _valid_parts(PlantControl, fields)
        with _or_afresh(system.name):
            combiner = Combiner.from_bytes(saved.live) if saved.live else None
    return State(ControlState(zones=zones, plant=plant), calibrators, combiner=combiner), issued_at


@contextmanager
def _or_afresh(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError):
        log.warning("%s: a part of its saved state is damaged, and starts afresh", place)


def _valid_parts(kind: type[Model], fields: Any) -> Model:
    """With defaults in place of the fields that do not validate."""
    valid = {}
    for key, value in fields.items() if isinstance(fields, dict) else ():
        with suppress(ValidationError):
            valid[key] = getattr(kind.model_validate({key: value}), key)
    return kind.model_validate(valid)
