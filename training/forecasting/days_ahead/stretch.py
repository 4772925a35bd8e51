"""Fits the two-day band to a site. The general network cannot know which of its hours vary most.

Each side of the band gets a factor for each hour of a working day and of a day off. It is the factor with the
least pinball loss in the series' own unit, drawn toward the best one for all hours, which is drawn toward 1:

    ln stretch = b · ln(best of the hour) + (a − b) · ln(best of all hours)

a and b grow with the length of the history.
"""

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.forecasting.calibration import TAIL
from edge_agent.forecasting.features.past import from_model_scale
from edge_agent.forecasting.forecast import P10, P50, P90
from edge_agent.forecasting.models.manifest import KINDS_OF_HOUR

LOG_TRIED = np.linspace(-1, 0.7, 18)
SERIES_PRIOR_DAYS, HOUR_PRIOR_DAYS, MAX_HOUR_TRUST = 20, 60, 0.8


def fitted_stretch(name: str, bands: Floats, measured: Floats, kind_of_hour: Ints, days: float) -> Floats:
    """Shaped (KINDS_OF_HOUR, 2). `bands`, (rows, 3), and `measured` are on the model's scale."""
    a, b = days / (days + SERIES_PRIOR_DAYS), MAX_HOUR_TRUST * days / (days + HOUR_PRIOR_DAYS)
    median, seen, sides = bands[:, P50], np.bincount(kind_of_hour, minlength=KINDS_OF_HOUR) > 0, []
    for edge, level in ((P10, TAIL), (P90, 1 - TAIL)):
        tried = median + np.exp(LOG_TRIED)[:, None] * (bands[:, edge] - median)
        errors = from_model_scale(name, measured) - from_model_scale(name, tried)
        pinball = np.maximum(level * errors, (level - 1) * errors)
        losses = np.array([np.bincount(kind_of_hour, each, KINDS_OF_HOUR) for each in pinball])
        overall = LOG_TRIED[losses.sum(axis=1).argmin()] if seen.any() else 0.0
        sides.append(b * np.where(seen, LOG_TRIED[losses.argmin(axis=0)], overall) + (a - b) * overall)
    return np.exp(np.transpose(sides))
