"""What others say of the days ahead: a weather forecast, and day-ahead prices.

An outlook has only the series that are known and fresh. Its keys are `outdoor_temperature` (°C),
`outdoor_humidity` (%), `outdoor_pm25` (µg/m³), `irradiance` (W/m² on the horizontal) and `per_kwh`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edge_agent.core.arrays import Floats, Ints

Source = Literal["pushed", "fetched"]  # a file counts as pushed


@dataclass(frozen=True)
class OutlookSeries:
    """Values at rising Unix times. A NaN value marks a gap."""

    times: Ints
    values: Floats
    source: Source
    held: bool = False  # prices hold until the next time; weather is interpolated

    def at(self, times: Ints) -> Floats:
        """The value for steps that start at `times`, and NaN outside what is known."""
        if not self.times.size:
            return np.full(times.shape, np.nan)
        if not self.held:
            return np.asarray(np.interp(times, self.times, self.values, left=np.nan, right=np.nan))
        # The last value holds for as long as the one before it did.
        end = 2 * self.times[-1] - self.times[-2:][0]
        index = np.searchsorted(self.times, times, side="right") - 1
        return np.where((index >= 0) & (times < end), self.values[index], np.nan)


Outlook = Mapping[str, OutlookSeries]
