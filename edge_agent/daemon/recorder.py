"""What is kept of a cycle: the state that the next one starts from, and the points for InfluxDB.

A runner records inside `transaction`, so that after a power cut a cycle is on disk whole or not at all.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from edge_agent.control.setpoint import Setpoint
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.window import Window
from edge_agent.daemon.alarms import STATION, AlarmBoard
from edge_agent.daemon.housekeeping import Housekeeping, StoreGuard
from edge_agent.forecasting.forecast import Forecast
from edge_agent.links.points import Field, Points
from edge_agent.messages import ZoneStatus
from edge_agent.storage.outbox import Outbox, Worth
from edge_agent.storage.store import SavedState, Store


class Recorder:
    def __init__(
        self,
        station: str,
        store: Store,
        outbox: Outbox | None,
        guard: StoreGuard,
        alarms: AlarmBoard,
        housekeeping: Housekeeping,
    ) -> None:
        self._station, self._alarms, self._housekeeping = station, alarms, housekeeping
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

    def save_place(
        self,
        place: str,
        window: Window,
        status: ZoneStatus,
        forecast: Forecast | None = None,
        plan: Sequence[Setpoint] = (),
    ) -> None:
        """The outcome at one place of the cycle that read `window`."""
        self._store.save_drops(place, status.drops)
        if self._outbox:
            points = Points(self._station, place)
            curve, leads = points.forecast(forecast) if forecast else ([], [])
            health = points.health(window.end, self._health(status, unknown_age_s=window.end - window.start))
            self._outbox.put(Worth.CURVE, curve + [points.setpoint(step) for step in plan])
            self._outbox.put(Worth.DIAGNOSTIC, [*leads, health])

    def _health(self, status: ZoneStatus, unknown_age_s: float) -> dict[str, Field]:
        station = self._housekeeping
        alarms = [*map(str, self._alarms.at(STATION)), *status.alarms]
        return {
            **status.model_dump(include={"mode", "source", "model", "planner", "cycle_ms"}),
            "data_age_s": float(status.data_age_s.get("temperature", unknown_age_s)),
            **{f"{name}_age_s": age for name, age in status.data_age_s.items()},
            "stale": sum(alarm.kind == AlarmKind.STALE_SENSORS for alarm in status.alarm_details),
            **status.scores,
            "dropped": sum(status.drops.values()),
            **{f"dropped_{cause}": count for cause, count in status.drops.items()},
            "alarm_count": len(alarms),
            "alarms": " | ".join(alarms),
            "backlog": station.backlog,
            "store_mb": station.store_mb,
            **{f"station_dropped_{cause}": count for cause, count in dict(station.drops).items()},
        }
