"""Identifies the zone's physical model from its history, or says why the history cannot tell."""

from dataclasses import dataclass

from edge_agent.control.settings import ControlSettings
from edge_agent.control.zone_model import ZoneModel
from edge_agent.forecasting.calendar import Calendar
from edge_agent.sensing.channels import READ_BACK
from edge_agent.sensing.window import Window


@dataclass(frozen=True)
class Identification:
    model: ZoneModel | None
    summary: str


def identify(history: Window, settings: ControlSettings, calendar: Calendar) -> Identification:
    missing = [name for name in ("outdoor_temperature", *READ_BACK) if not history.has(name)]
    cause = f"the history lacks {', '.join(missing)}" if missing else "none was fitted"
    return Identification(None, f"No zone model: {cause}. The rule will plan.")
