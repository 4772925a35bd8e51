"""A cycle's decision as the records that `edge-agent explain` reads: one for each place with set-points."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edge_agent.control.mpc.planner import Optimised
from edge_agent.control.setpoint import ZoneContext
from edge_agent.core.calendar import DAY_S
from edge_agent.core.channels import AIR, READ_BACK
from edge_agent.core.times import local_text
from edge_agent.messages import PlaceStatus
from edge_agent.storage.decisions import DecisionRecord, Hours, Prices
from edge_agent.supervision.decision import Decision

SEEN = (*AIR, "occupancy", "passengers", "outdoor_temperature", "outdoor_pm25")
LIMITS = ("co2_ppm", "pm25", "pm10", "dew_point_c", "min_ventilation", "rate_k")
EXPECTED_LEAD_S = 3_600


def decision_records(
    decision: Decision, statuses: Mapping[str, PlaceStatus], now: int
) -> dict[str, DecisionRecord]:
    prices = _prices(decision.optimised) if decision.optimised else None
    shared = {"time": now, "planner": decision.planner, "prices": prices}
    fields: dict[str, dict[str, object]] = {
        name: {"mode": plant.mode.value, "setpoints": plant.plan[0], "reason": plant.reason}
        for name, plant in decision.plant.items()
    }
    for name, zone in decision.zones.items():
        setpoints = {key: getattr(zone.plan[0], key) for key in READ_BACK}
        fields[name] = {"mode": zone.mode.value, "setpoints": setpoints, "reason": zone.reason}
        fields[name] |= _forecast(zone.context) | _limits(zone.context, now)
    return {
        name: DecisionRecord.model_validate(shared | own | {"alarms": statuses[name].alarms})
        for name, own in fields.items()
    }


def _forecast(zone: ZoneContext) -> dict[str, object]:
    forecast, due = zone.forecast, zone.expected_passengers
    lead = min(EXPECTED_LEAD_S // forecast.step_s, len(forecast.times) - 1)
    return {
        "seen": {name: round(zone.fresh[name], 1) for name in SEEN if name in zone.fresh},
        "expected": {
            name: forecast.bands[name][lead].round(1).tolist() for name in AIR if name in forecast.bands
        },
        "expected_at": forecast.times[lead],
        "forecast_source": forecast.source,
        "expected_passengers": 0 if due is None else round(float(np.nansum(due[:lead]))),
    }


def _limits(zone: ZoneContext, now: int) -> dict[str, object]:
    timetable, times, step_s = zone.timetable, np.array(zone.forecast.times), zone.forecast.step_s
    schedule, timezone = timetable.schedule(times, step_s), timetable.calendar.timezone
    states = np.column_stack([schedule.is_open, schedule.band])
    rows = [0, *np.flatnonzero((states != states[0]).any(axis=1))[:1]]
    return {
        "hours": [
            Hours(time=times[row], is_open=states[row, 0], band=states[row, 1:].tolist()) for row in rows
        ],
        "occupied": bool(timetable.occupied)
        and bool(schedule.is_open[0] and not replace(timetable, occupied=()).is_open(times[:1], step_s)[0]),
        "limits": {key: getattr(zone.settings.limits, key) for key in LIMITS},
        "events": [
            f"{event.title}, from {local_text(event.start, timezone, '%a %H:%M')} until "
            f"{local_text(event.until, timezone, '%a %H:%M')}: {event.effect}"
            for event in timetable.events
            if event.overlaps(now, int(times[-1]) + step_s)
        ],
    }


def _prices(optimised: Optimised) -> Prices:
    horizon, peaks = optimised.inputs.horizon, optimised.state.peaks
    starts = horizon.times[horizon.cuts]
    prices = horizon.price[starts < starts[0] + DAY_S].round(5)
    return Prices(
        now=prices[0],
        highest=prices.max(),
        highest_at=starts[prices.argmax()],
        peak_kw=round(max(peaks.kw), 1) if peaks and peaks.kw else None,
        at_peak=bool(optimised.solution.at_peak.any()),
    )
