"""What is kept of a cycle: the state that the next one starts from, and the points for InfluxDB.

A runner records inside `transaction`, so that after a power cut a cycle is on disk whole or not at all.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from edge_agent.config import StationConfig
from edge_agent.control.mpc.consequences import PlannedPower
from edge_agent.control.setpoint import Setpoint
from edge_agent.control.system import System
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.calendar import Calendar
from edge_agent.core.outlook import OutlookSeries
from edge_agent.daemon.alarms import STATION, AlarmBoard
from edge_agent.daemon.housekeeping import Housekeeping, StoreGuard
from edge_agent.daemon.running_bill import RunningBill
from edge_agent.forecasting.forecast import Forecast
from edge_agent.links.points import Field, Points
from edge_agent.messages import PlaceStatus
from edge_agent.storage.decisions import DecisionRecord
from edge_agent.storage.outbox import Outbox, Worth
from edge_agent.storage.store import SavedState, Store
from edge_agent.supervision.decision import PlantDecision


class Recorder:
    def __init__(
        self,
        station: StationConfig,
        store: Store,
        outbox: Outbox | None,
        guard: StoreGuard,
        alarms: AlarmBoard,
        housekeeping: Housekeeping,
    ) -> None:
        self._station, self._alarms, self._housekeeping = station.name, alarms, housekeeping
        self._step_s, self._calendar = station.step_seconds, Calendar(station.timezone, station.country)
        self._bills: dict[str, RunningBill] = {}
        self._store, self._outbox, self._guard = store, outbox, guard

    def saved_state(self, name: str) -> SavedState | None:
        with self._guard.attempt():
            return self._store.state(name)
        return None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If the store fails, the cycle is counted as unrecorded and the caller goes on."""
        with self._guard.attempt(loss="unrecorded_cycles"), self._store.transaction():
            yield

    def save_state(self, name: str, state: SavedState) -> None:
        self._store.save_state(name, state)

    def save_decision(self, place: str, record: DecisionRecord) -> None:
        self._store.decisions.add(place, record)

    def save_zone(
        self,
        zone: str,
        status: PlaceStatus,
        issued_at: int,
        plan: Sequence[Setpoint],
        unknown_age_s: float,
    ) -> None:
        """`unknown_age_s` stands for the age of a temperature that the cycle's window does not hold."""
        self._store.save_drops(zone, status.drops)
        if self._outbox:
            points = Points(self._station, zone)
            age = {"data_age_s": float(status.data_age_s.get("temperature", unknown_age_s))}
            self._outbox.put(Worth.CURVE, [points.setpoint(step) for step in plan])
            self._outbox.put(Worth.DIAGNOSTIC, [points.health(issued_at, self._health(status) | age)])

    def save_forecast(self, place: str, forecast: Forecast) -> None:
        if self._outbox:
            curve, leads = Points(self._station, place).forecast(forecast)
            self._outbox.put(Worth.CURVE, curve)
            self._outbox.put(Worth.DIAGNOSTIC, leads)

    def save_days_ahead(self, zone: str, forecast: Forecast) -> None:
        if self._outbox:
            self._outbox.put(Worth.CURVE, Points(self._station, zone).days_ahead(forecast))

    def save_power(self, meter: str, power: PlannedPower) -> None:
        if self._outbox:
            self._outbox.put(Worth.CURVE, Points(self._station, meter).planned_power(power))

    def save_bill(self, system: System, issued_at: int, prices: OutlookSeries | None) -> None:
        if self._outbox:
            if system.name not in self._bills:
                self._bills[system.name] = RunningBill(
                    system, self._calendar, self._store.steps, self._step_s
                )
            if fields := self._bills[system.name].fields(issued_at, prices):
                self._outbox.put(
                    Worth.DIAGNOSTIC, [Points(self._station, system.name).bill(issued_at, fields)]
                )

    def save_place(
        self, place: str, issued_at: int, status: PlaceStatus, plant: PlantDecision | None = None
    ) -> None:
        """For any place but a zone."""
        self._store.save_drops(place, status.drops)
        if self._outbox:
            points = Points(self._station, place)
            if plant and plant.plan[0]:
                times = count(issued_at, self._step_s)
                self._outbox.put(Worth.CURVE, list(map(points.plant_setpoint, times, plant.plan)))
            self._outbox.put(Worth.DIAGNOSTIC, [points.health(issued_at, self._health(status))])

    def _health(self, status: PlaceStatus) -> dict[str, Field]:
        station = self._housekeeping
        alarms = [*map(str, self._alarms.at(STATION)), *status.alarms]
        return {
            **status.model_dump(include={"mode", "source", "model", "planner", "building_model", "cycle_ms"}),
            **{f"{name}_age_s": age for name, age in status.data_age_s.items()},
            "stale": sum(alarm.kind == AlarmKind.STALE_SENSORS for alarm in status.alarm_details),
            **status.scores,
            "dropped": sum(status.drops.values()),
            **{f"dropped_{cause}": total for cause, total in status.drops.items()},
            "alarm_count": len(alarms),
            "alarms": " | ".join(alarms),
            "backlog": station.backlog,
            "store_mb": station.store_mb,
            **{f"station_dropped_{cause}": total for cause, total in dict(station.drops).items()},
        }
