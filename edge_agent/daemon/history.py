"""A place's sliding window, kept equal to the steps in the store, and the age of what is in it.

A sensor with `max_age_s` fills later steps with its last value. Forecasts read such a value like any
other, but it says nothing new of the air, so ages are counted from the last real reading.
"""

from collections import Counter

import numpy as np

from edge_agent.core.window import Window
from edge_agent.daemon.housekeeping import StoreGuard
from edge_agent.daemon.places import Place
from edge_agent.links.points import Points
from edge_agent.sensing.intake import Intake
from edge_agent.sensing.parts import Part, overdue
from edge_agent.sensing.steps import Step
from edge_agent.storage.outbox import Outbox, Worth
from edge_agent.storage.store import Store

STEPS_A_TRANSACTION = 1_000
MAX_TRANSACTIONS = 20  # in a cycle; the rest of a larger backfill waits for the next
NEEDED_FOR_CONTROL = ("temperature", "co2")
MAX_TOPICS_NAMED = 5


class History:
    def __init__(
        self,
        place: Place,
        step_s: int,
        intake: Intake,
        store: Store,
        outbox: Outbox | None,
        guard: StoreGuard,
        points: Points,
    ) -> None:
        self._place, self._step_s, self._intake, self._points = place.name, step_s, intake, points
        self._store, self._outbox, self._guard = store, outbox, guard
        self._max_silence_s = place.max_silence_s
        self._hold_s = int(max((sensor.max_age_s for sensor in place.sensors), default=0))
        self._window = Window(0, self._step_s, 0, {})
        self._in_step = False  # with the store
        self._held_from: dict[int, dict[str, float]] = {}  # of the steps that hold a channel's last value
        self._step_ages: dict[str, int] = {}
        self.ages: dict[str, float] = {}  # seconds from the step of each channel's last real reading
        self.changed_since = 0  # the last call of `until` left the steps before this time as they were

    @property
    def drops(self) -> Counter[str]:
        """Running totals of the place's readings that were set aside, by cause."""
        return self._intake.drops[self._place]

    @property
    def _parts(self) -> tuple[Part, ...]:
        return self._intake.parts[self._place]

    def until(self, end: int, steps: int) -> Window:
        """The window up to `end`, with every stored reading in it, late ones too."""
        follows = self._in_step and (self._window.end + self._step_s, self._window.steps) == (end, steps)
        self._window, self._in_step = self._window.slid_to(end, steps), False
        self.changed_since = end - self._step_s
        with self._guard.attempt():
            lengths = self._store.steps.use_length(self._place, self._step_s, end)
            for batch in range(MAX_TRANSACTIONS):
                closed, more = self._close_steps(end, first=batch == 0)
                for step in closed:
                    self._insert(step)
                    self.changed_since = min(self.changed_since, step.time)
                    follows &= lengths.at(step.time - step.time % self._step_s) == self._step_s
                if not more:
                    break
            if not follows:
                self._window = self._store.steps.window(self._place, end, steps, self._step_s)
                self.changed_since = self._window.start
            self._in_step = True
        self._note_ages()
        return self._with_awaited_counts(self._window)

    def stale_cause(self) -> str | None:
        """Names what control would take for fresh, though only a held value is."""
        step_s = self._step_s
        limit_s = max(1, self._max_silence_s // step_s) * step_s
        stale = [
            name
            for name in NEEDED_FOR_CONTROL
            if name in self.ages and self._step_ages[name] < limit_s <= self.ages[name]
        ]
        return f"stale sensors: {', '.join(stale)}" if stale else None

    def silent_sources(self) -> str | None:
        """Names the gates, occupancy counters and meters that have stopped while others go on."""
        silent = overdue(self._parts, self._window.end, self._step_s)
        names = [f"{part.topic} ({part.channel})" for part in silent]
        more = f" and {len(names) - MAX_TOPICS_NAMED} more" * (len(names) > MAX_TOPICS_NAMED)
        listed = ", ".join(names[:MAX_TOPICS_NAMED]) + more
        return f"silent sources: {listed}" if silent else None

    def _close_steps(self, end: int, first: bool) -> tuple[list[Step], bool]:
        """Also says whether more may be waiting."""
        place, steps = self._place, self._store.steps
        with self._store.transaction():
            times = steps.open_times(place, end, STEPS_A_TRANSACTION)
            if first and self._hold_s and end - self._step_s not in times:
                times.append(end - self._step_s)  # a held value needs no new reading
            closed, too_old = steps.close(place, times, end, self._hold_s, self._parts)
            if self._outbox:
                self._outbox.put(Worth.RECORD, [self._points.reading(step) for step in closed if step.values])
        lost = {
            "too_old": too_old,
            "outvoted": sum(step.outvoted for step in closed),
            "incomplete": sum(step.incomplete for step in closed),
        }
        self.drops.update({cause: count for cause, count in lost.items() if count})
        return closed, len(times) >= STEPS_A_TRANSACTION

    def _insert(self, step: Step) -> None:
        window = self._window
        if window.start <= step.time < window.end:
            self._held_from[step.time] = step.held_from
            self._window = window = window.with_series({name: window[name] for name in step.values})
            for name, values in window.series.items():
                values[(step.time - window.start) // window.step_s] = step.values.get(name, np.nan)

    def _note_ages(self) -> None:
        window, step_s = self._window, self._step_s
        measured = {name: np.isfinite(values) for name, values in window.series.items()}
        self._step_ages = {
            name: int(steps[::-1].argmax()) * step_s for name, steps in measured.items() if steps.any()
        }
        newest = {name: window.end - age - step_s for name, age in self._step_ages.items()}
        known = self._held_from
        self._held_from = {time: known[time] for time in newest.values() if time in known}
        with self._guard.attempt():
            for time in set(newest.values()) - known.keys() if self._hold_s else ():
                step = self._store.steps.work_out(self._place, time, time + step_s, self._hold_s, ())
                self._held_from[time] = step.held_from
        read_at = {name: self._held_from.get(time, {}).get(name, time) for name, time in newest.items()}
        self.ages = {
            name: float(window.end - (time // step_s + 1) * step_s) for name, time in read_at.items()
        }

    def _with_awaited_counts(self, window: Window) -> Window:
        """Until a slow counter's next report is due, the flow is taken to go on. This is never stored."""
        step_s, age_s = window.step_s, self._step_ages.get("passengers")
        if not age_s or not any(
            part.channel == "passengers"
            and part.cadence.interval > step_s
            and part.cadence.on_timer(step_s)
            and window.end <= part.overdue_at(step_s)
            and age_s <= part.patience_s(step_s)
            for part in self._parts
        ):
            return window
        counts, missing = window["passengers"].copy(), age_s // step_s
        counts[-missing:] = counts[-missing - 1]
        return window.with_series({"passengers": counts})
