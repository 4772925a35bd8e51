"""Scores on held-out origins. They are printed, and they are where the online calibrator starts."""

from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.window import Window
from edge_agent.forecasting.calibration import (
    LAST_READING,
    MAX_LOG_WIDTH,
    MODEL,
    TAIL,
    blend_errors,
    scored_leads,
)
from edge_agent.forecasting.forecast import EDGES, P50
from edge_agent.forecasting.lookback import last_readings
from edge_agent.forecasting.models.manifest import LeadScore
from training.forecasting.examples import ahead
from training.forecasting.trained import Trained


@dataclass(frozen=True)
class Validation:
    """One target, as mean absolute errors over every lead."""

    error: float
    persistence_error: float
    leads: tuple[LeadScore, ...]


def validate(trained: Trained, history: Window) -> dict[str, Validation]:
    """Targets that were not measured in the held-out span are left out."""
    results = {}
    for series, bands in zip(trained.targets, trained.bands, strict=True):
        values = history[series.name]
        last = last_readings(values[None], trained.held_out, history.step_s).T
        measured = ahead(values, trained.held_out, np.arange(1, bands.shape[1] + 1))
        errors = blend_errors(last, bands[..., P50], measured)  # (origins, leads, blends)
        known = ~np.isnan(errors[..., LAST_READING])
        leads = tuple(
            LeadScore(
                lead_s=(i + 1) * history.step_s,
                errors=errors[known[:, i], i].mean(axis=0).tolist(),
                log_widths=_log_widths(bands[known[:, i], i], measured[known[:, i], i]),
            )
            for i in (scored_leads(history.step_s) - 1).tolist()
            if known[:, i].any()
        )
        if leads:
            overall = errors[known].mean(axis=0).tolist()
            results[series.name] = Validation(overall[MODEL], overall[LAST_READING], leads)
    return results


def _log_widths(bands: Floats, measured: Floats) -> tuple[float, float]:
    """By how much each side of the band had to stretch, to be missed a tenth of the time."""
    sides = np.abs(bands[:, EDGES] - bands[:, P50, None]) + 1e-12
    below_and_above = (measured - bands[:, P50])[:, None] * [-1, 1]
    stretch = np.quantile(below_and_above / sides, 1 - TAIL, axis=0)
    low, high = np.log(stretch.clip(0.5, np.exp(MAX_LOG_WIDTH))).tolist()
    return low, high
