"""Forecasts before live scores correct them, for one origin or for many."""

from dataclasses import dataclass

import numpy as np

from edge_agent.forecasting import baseline
from edge_agent.forecasting.bundle import Bundle
from edge_agent.forecasting.calendar import Calendar
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.gather import take
from edge_agent.sensing.channels import AIR, OUTDOOR
from edge_agent.sensing.window import Floats, Ints, Window


@dataclass(frozen=True)
class Draft:
    """One origin. Arrays have a row for each of `served_targets`, NaN where it is lost."""

    issued_at: int
    measured: Floats  # in the step that just ended
    last: Floats  # the latest reading, which may be a little older
    bands: Floats  # (targets, leads, 3)
    source: str


def served_targets(bundle: Bundle | None) -> tuple[str, ...]:
    """The bundle's targets come first. The baseline serves the channels it does not know."""
    return tuple(
        dict.fromkeys([*(bundle.manifest.target_names if bundle else ()), *AIR, *OUTDOOR, "passengers"])
    )


def drafts(
    bundle: Bundle | None, window: Window, calendar: Calendar, origins: Ints, expected: Floats | None = None
) -> list[Draft]:
    rows = np.array([window[name] for name in served_targets(bundle)])
    last = baseline.last_readings(rows, origins, window.step_s)
    measured = take(rows, origins, np.array([-1]), 1)[..., 0]
    bands = np.full((*last.shape, horizon_steps(window.step_s), 3), np.nan)
    wanted = ~np.isnan(last).all(axis=1)
    bands[wanted] = baseline.seasonal_bands(rows[wanted], origins, window.step_s)
    return [
        Draft(
            window.start + origin * window.step_s,
            measured[:, i],
            last[:, i],
            bands[:, i],
            "baseline:no-bundle",
        )
        for i, origin in enumerate(origins.tolist())
    ]
