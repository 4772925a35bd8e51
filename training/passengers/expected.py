"""Expected passengers, step by step, from a ridership forecast or a timetable."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from edge_agent.config import load_config
from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.errors import HistoryError, UserError
from edge_agent.core.times import iso
from edge_agent.forecasting.passengers.expected import name_key, read_expected
from training.history.load import zone_of
from training.passengers.flow.counts import load_counts
from training.passengers.inputs import site_facts
from training.passengers.saved import replacing
from training.tabular.tables import write_table

STEP_S = 300
DAY_STEPS = DAY_S // STEP_S
MAX_DAYS = 92
USUAL_DAYS = 56


@dataclass(frozen=True)
class Place:
    zone: str
    calendar: Calendar

    @classmethod
    def given(
        cls, zone: str | None, timezone: str | None, country: str | None, config: Path | None
    ) -> "Place":
        timezone, country = site_facts(config, timezone, country)
        zone = zone_of(load_config(config), zone, config) if config else zone
        if not zone or not timezone:
            raise UserError("say where the passengers are expected: give --config, or --zone and --timezone")
        return cls(zone, Calendar(timezone, country))

    @staticmethod
    def days(first: int, last: int) -> Ints:
        if not 0 <= last - first < MAX_DAYS:
            span = " to ".join(iso(day * DAY_S)[:10] for day in (first, last))
            raise UserError(f"the dates run from {span}; they must run forward, over at most {MAX_DAYS} days")
        return np.arange(first, last + 1)

    def steps(self, first: int, last: int) -> tuple[Ints, Ints]:
        """The start of every step of these local days, in UTC and on the local clock."""
        times = np.arange((first - 1) * DAY_S, (last + 2) * DAY_S, STEP_S)
        local = self.calendar.local(times)
        inside = (local >= first * DAY_S) & (local < (last + 1) * DAY_S)
        return times[inside], local[inside]

    def usual_entries(self, path: Path, local: Ints) -> Floats:
        """The mean count at each local time, on the latest days of the same kind."""
        counts = load_counts(path, timezone=self.calendar.timezone)
        names = [name for name in counts.window.series if name_key(name) == name_key(self.zone)]
        names = names or list(counts.window.series)
        if len(names) > 1:
            raise HistoryError(
                f"{path}: has {len(names)} series; keep only this zone's, or name it {self.zone!r}"
            )
        window = counts.window.tail(USUAL_DAYS * DAY_S // counts.window.step_s)
        # Spread over minutes, so that counts of any step add up to ours.
        minutes = np.arange(window.start, window.end, 60)
        rates = window[names[0]][(minutes - window.start) // window.step_s] * STEP_S / window.step_s
        means = pd.Series(rates).groupby(self._slots(self.calendar.local(minutes))).mean()
        off, working = means.reindex(range(2 * DAY_STEPS)).to_numpy().reshape(2, -1)
        days = [other if np.isnan(own).all() else own for own, other in ((off, working), (working, off))]
        return np.asarray(np.nan_to_num(np.concatenate(days))[self._slots(local)])

    def _slots(self, local: Ints) -> Ints:
        return np.asarray(self.calendar.is_workday(local // DAY_S) * DAY_STEPS + local % DAY_S // STEP_S)

    def write(self, out: Path, times: Ints, entries: Floats, added: Sequence[Path] = ()) -> str:
        """Steps with nobody are left out, so that they make no claim. Returns a line for the user."""
        for path in added:
            times, entries = self._with_file(path, times, entries)
        times, entries = times[entries >= 0.005], entries[entries >= 0.005]
        if not times.size:
            raise UserError("no passengers are expected on these days; check the dates and the shares")
        if (np.diff(times) > STEP_S).all():  # a reader takes the shortest gap for the length of a row
            times, entries = np.insert(times, 1, times[0] + STEP_S), np.insert(entries, 1, 0)
        rows = {"time": times.astype("datetime64[s]"), "zone": self.zone, "passengers": entries.round(2)}
        with replacing(out) as scratch:
            write_table(pd.DataFrame(rows), scratch)
            try:
                read_expected(scratch, self.calendar)
            except HistoryError as error:
                raise UserError(
                    f"the agent would refuse {str(error).replace(str(scratch), str(out))}"
                ) from None
        span = f"from {iso(times[0])} to {iso(times[-1] + STEP_S)}"
        return f"{out}: {entries.sum():,.0f} passengers in zone {self.zone}, {span}"

    def _with_file(self, path: Path, times: Ints, entries: Floats) -> tuple[Ints, Floats]:
        expected = read_expected(path, self.calendar)
        if not (crowds := expected.of(self.zone)):
            raise HistoryError(f"{path}: has no rows for zone {self.zone!r}; give that zone's file")
        start = int(min(times[0], crowds.starts[0] // STEP_S * STEP_S))
        grid = np.arange(start, int(max(times[-1], crowds.starts[-1])) + 3_600, STEP_S)
        if len(grid) > 2 * MAX_DAYS * DAY_STEPS:
            raise HistoryError(f"{path}: lies months from the other dates; remove its old rows")
        total = np.nan_to_num(expected.on_grid(self.zone, start, STEP_S, len(grid)))
        total[(times - start) // STEP_S] += entries
        return grid, total
