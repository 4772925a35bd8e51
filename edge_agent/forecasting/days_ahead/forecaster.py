"""A zone's two-day forecast in service: when it is made, and what it is told of the hours ahead.

It is made once an hour, from the whole hours that have ended. Each zone has its own step in the hour for
that, so that a gateway with many zones spreads the work.
"""

import zlib
from collections.abc import Mapping

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import CHANNELS
from edge_agent.core.outlook import Outlook
from edge_agent.core.window import Window
from edge_agent.forecasting.days_ahead.features import HOUR_S, LEADS
from edge_agent.forecasting.days_ahead.model import KNOWN_AHEAD, DaysModel
from edge_agent.forecasting.forecast import P50, Forecast
from edge_agent.forecasting.models.coarse import coarsened

# What the planner cannot change. `heat_residual` is the heat that the building model does not explain.
TARGETS = ("passengers", "co2_load", "heat_residual", "other_kw")
SOURCE = "cascade"
MAX_DELAY_S = 1_800  # after the hour


def due_hour(zone: str, now: int, step_s: int) -> int:
    """The hour from which the zone's forecast should be, in a cycle at `now`."""
    delay_s = zlib.crc32(zone.encode()) % MAX_DELAY_S // step_s * step_s
    return (now - delay_s) // HOUR_S * HOUR_S


def hourly(window: Window, names: tuple[str, ...], end: int) -> Window:
    """The model's series and its inputs, as means over the hours up to `end`. Entries are totals."""
    return coarsened(window, dict.fromkeys((*names, *KNOWN_AHEAD)), HOUR_S // window.step_s, end)


def steps_ahead(hour: int, step_s: int) -> Ints:
    """The start of each step that a forecast from `hour` covers."""
    return np.arange(hour, hour + LEADS * HOUR_S, step_s, dtype=np.int64)


def forecast_days(
    model: DaysModel,
    version: str,
    window: Window,
    calendar: Calendar,
    hour: int,
    is_open: Floats | None = None,
    outlook: Outlook | None = None,
    expected_passengers: Floats | None = None,
) -> Forecast:
    """Hourly bands from `hour`. `is_open` is for `steps_ahead`; the passengers start at the window's end."""
    times = steps_ahead(hour, window.step_s)
    told = {name: series.at(times) for name, series in (outlook or {}).items() if name in KNOWN_AHEAD}
    told |= {} if is_open is None else {"is_open": is_open}
    known = hourly(Window(hour, window.step_s, times.size, told), (), hour + LEADS * HOUR_S).series
    hours, at = hourly(window, model.names, hour), np.arange(1, LEADS + 1)[None]

    def bands(inputs: Mapping[str, Floats]) -> dict[str, Floats]:
        rows = np.array([inputs[name] for name in KNOWN_AHEAD])[:, None]
        made = model.bands(hours, calendar, np.array([hours.steps]), at, rows)[:, 0]
        return {
            name: band.clip(CHANNELS[name].low, CHANNELS[name].high) if name in CHANNELS else band
            for name, band in zip(model.names, made, strict=True)
            if np.isfinite(band).all()
        }

    made = bands(known)
    if expected_passengers is not None and "passengers" in made:
        # Expected passengers may list only some trains, so they count only where they exceed the forecast.
        hour_of = (window.end - hour + window.step_s * np.arange(expected_passengers.size)) // HOUR_S
        expected = np.bincount(hour_of, np.nan_to_num(expected_passengers), LEADS)[:LEADS]
        usual = made["passengers"]
        if (extra := (expected - usual[:, P50]).clip(0)).any():
            made = bands({**known, "passengers": np.where(extra > 0, expected, np.nan)})
            made["passengers"] = usual + extra[:, None]
    return Forecast(hour, HOUR_S, made, SOURCE, version)
