"""The place `weather`: the outdoor readings that every system shares.

It runs before the systems in each round. Where no sensor measures the sun but the outlook tells of it, the
outlook's value for the step that has ended is stored as a reading. So later fits can learn the sun.
"""

import logging
import math
import time
from collections.abc import Sequence

import numpy as np

from edge_agent.core.channels import WEATHER
from edge_agent.core.times import iso
from edge_agent.core.window import Window
from edge_agent.daemon.history import History
from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.daemon.outlooks import Outlooks
from edge_agent.daemon.places import MEASURING, Place, Report
from edge_agent.daemon.recorder import Recorder
from edge_agent.messages import PlaceStatus
from edge_agent.storage.readings import Readings

SUN = "irradiance"
SENSOR_SILENCE_S = 3_600  # after this, the outlook stands in for a sensor of the sun
MIN_STEPS = 12
log = logging.getLogger(__name__)


class WeatherRunner:
    """A `Runner` that plans nothing."""

    def __init__(
        self,
        places: Sequence[Place],
        step_s: int,
        history: History,
        outlooks: Outlooks,
        readings: Readings,
        guard: StoreGuard,
        recorder: Recorder,
    ) -> None:
        self.places: Sequence[str] = (WEATHER,)
        self.issued_at, self.history = 0, history
        self._step_s, self._outlooks, self._readings = step_s, outlooks, readings
        self._guard, self._recorder = guard, recorder
        self._may_sense_the_sun = [
            place.name
            for place in places
            if any(not each.channels or SUN in each.channels for each in place.sensors)
        ]
        self._window = Window(0, step_s, MIN_STEPS, {})

    def run(self, issued_at: int) -> list[Report]:
        self.issued_at, began = issued_at, time.perf_counter()
        try:
            self._record_the_sun(issued_at)
            self._window = self.history.until(issued_at, self._window.steps)
        except Exception:
            log.exception("the weather's readings could not be gathered")
            return [Report(WEATHER, issued_at, PlaceStatus(mode="failed", reason="the cycle failed"))]
        status = PlaceStatus(
            mode=MEASURING,
            issued_at=iso(issued_at),
            cycle_ms=round((time.perf_counter() - began) * 1000, 1),
            data_age_s=self.history.ages,
            drops=dict(self.history.drops),
        )
        with self._recorder.transaction():
            self._recorder.save_place(WEATHER, issued_at, status)
        return [Report(WEATHER, issued_at, status)]

    def window(self, steps: int) -> Window:
        """This round's. It is kept as long as the longest that any system has asked for."""
        if steps > self._window.steps:
            self._window = self.history.until(self.issued_at, steps)
        return self._window

    def note_release(self, place: str, command_unsent: bool = False) -> None:
        """The weather takes no commands."""

    def _record_the_sun(self, end: int) -> None:
        told = self._outlooks.weather(end).get(SUN)
        value = float(told.at(np.array([end - self._step_s // 2]))[0]) if told else math.nan
        if math.isfinite(value):
            with self._guard.attempt():
                since = end - self._step_s - SENSOR_SILENCE_S
                if not any(self._readings.was_sensed(place, SUN, since) for place in self._may_sense_the_sun):
                    self._readings.add_own(WEATHER, end - self._step_s, {SUN: round(value, 1)})
