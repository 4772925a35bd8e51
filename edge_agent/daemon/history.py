"""A zone's sliding window, kept equal to the steps in the store."""

import numpy as np

from edge_agent.daemon.station import Station
from edge_agent.links.outbox import Worth
from edge_agent.links.points import Points
from edge_agent.sensing.steps import Step
from edge_agent.sensing.window import Window

STEPS_A_TRANSACTION = 1_000
MOST_TRANSACTIONS = 20  # in a cycle; the rest of a larger backfill waits for the next


class ZoneHistory:
    def __init__(self, station: Station, zone: str) -> None:
        self._station, self._zone = station, zone
        self._points = Points(station.name, zone)
        self._hold_s = int(max(sensor.max_age_s for sensor in station.config.zones[zone].sensors))
        self._window = Window(0, station.step_s, 0, {})
        self._in_step = False  # with the store

    def until(self, end: int, steps: int) -> Window:
        """The window up to `end`, with every stored reading in it, late ones too."""
        station = self._station
        follows = self._in_step and (self._window.end + station.step_s, self._window.steps) == (end, steps)
        self._window, self._in_step = self._window.slid_to(end, steps), False
        with station.using_store():
            for batch in range(MOST_TRANSACTIONS):
                closed = self._close_steps(end, first=batch == 0)
                for step in closed:
                    self._insert(step)
                if len(closed) < STEPS_A_TRANSACTION:
                    break
            if not follows:
                self._window = station.store.window(self._zone, end, steps, station.step_s)
            self._in_step = True
        return self._window

    def _close_steps(self, end: int, first: bool) -> list[Step]:
        station, zone = self._station, self._zone
        with station.store.transaction():
            times = station.store.open_steps(zone, end, STEPS_A_TRANSACTION)
            if first and self._hold_s and end - station.step_s not in times:
                times.append(end - station.step_s)  # a held value needs no new reading
            steps = [station.store.close_step(zone, time, station.step_s, self._hold_s) for time in times]
            closed = [step for step in steps if step]
            if station.outbox:
                station.outbox.put(
                    Worth.RECORD, [self._points.reading(step) for step in closed if step.values]
                )
        lost = {"too_old": len(steps) - len(closed), "outvoted": sum(step.outvoted for step in closed)}
        station.intake.drops[zone].update({cause: count for cause, count in lost.items() if count})
        return closed

    def _insert(self, step: Step) -> None:
        window = self._window
        if window.start <= step.time < window.end:
            self._window = window = window.with_series({name: window[name] for name in step.values})
            for name, values in window.series.items():
                values[(step.time - window.start) // window.step_s] = step.values.get(name, np.nan)


def data_ages(window: Window) -> dict[str, float]:
    """Seconds from each channel's last step to the end of the window."""
    return {
        name: float(np.isnan(values[::-1]).argmin() * window.step_s)
        for name, values in window.series.items()
        if window.has(name)
    }
