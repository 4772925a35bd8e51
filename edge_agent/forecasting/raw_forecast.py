"""Forecasts before live scores correct them, for one origin or for many."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import AIR, OUTDOOR
from edge_agent.core.window import Window
from edge_agent.forecasting import baseline
from edge_agent.forecasting.features.builder import build_features
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.lookback import take
from edge_agent.forecasting.models import cascade, coarse, published
from edge_agent.forecasting.models.bundle import Bundle
from edge_agent.forecasting.passengers.flow import forecast_flow
from edge_agent.forecasting.sources import NO_BUNDLE, TOO_LITTLE_DATA, sources


@dataclass(frozen=True)
class RawForecast:
    """One origin. Arrays have a row for each of `served_targets`, NaN where it is lost."""

    issued_at: int
    source: str
    measured: Floats  # in the step that just ended
    last: Floats  # the latest reading, which may be a little older
    bands: Floats  # (targets, leads, 3)
    blended: NDArray[np.bool_]  # whether live scores may draw the median toward the last reading
    scored: NDArray[np.bool_]  # whether the forecast is the forecaster's own, and so counts in its scores


def served_targets(bundle: Bundle | None) -> tuple[str, ...]:
    """The bundle's targets first and passengers last. The baseline serves what the bundle does not know."""
    trained = bundle.manifest.target_names if bundle else ()
    return tuple(dict.fromkeys([*trained, *AIR, *OUTDOOR, "passengers"]))


def raw_forecasts(
    bundle: Bundle | None, window: Window, calendar: Calendar, origins: Ints, expected: Floats | None = None
) -> list[RawForecast]:
    """`expected` has the entries that the operator expects in each coming step, NaN where none are."""
    rows, steps = np.array([window[name] for name in served_targets(bundle)]), horizon_steps(window.step_s)
    last = baseline.last_readings(rows, origins, window.step_s)
    labels = sources(bundle.manifest, window, origins) if bundle else [NO_BUNDLE] * len(origins)
    bands = np.full((*last.shape, steps, 3), np.nan)
    blended, scored = np.ones((2, *last.shape), bool)

    if bundle:
        count, modelled = len(bundle.manifest.targets), np.array(labels) != TOO_LITTLE_DATA
        scored[:count] = modelled
        if modelled.any():
            bands[:count, modelled] = _model_bands(
                bundle, window, origins[modelled], last[:count, modelled], expected
            )
        # The published methods are there to be compared with, so they are served as published.
        blended[:count, modelled] = bundle.manifest.method == "cascade"
    bands[np.isnan(last)] = np.nan
    unserved = np.isnan(bands).any(axis=(2, 3)) & ~np.isnan(last)
    unserved[-1] = False
    if (wanted := unserved.any(axis=1)).any():
        bands[unserved] = baseline.seasonal_bands(rows[wanted], origins, window.step_s)[unserved[wanted]]

    # A count is no level that persists, so the flow forecast is never blended with the last one.
    bands[-1], blended[-1] = _passenger_bands(expected_entries(window, calendar, origins, expected)), False
    scored[-1] = expected is None or np.isnan(expected[:steps]).all()
    measured = take(rows, origins, np.array([-1]), 1)[..., 0]
    columns = zip(*(each.swapaxes(0, 1) for each in (measured, last, bands, blended, scored)), strict=True)
    issued = (window.start + origins * window.step_s).tolist()
    return [
        RawForecast(at, label, *column) for at, label, column in zip(issued, labels, columns, strict=True)
    ]


def expected_entries(
    window: Window, calendar: Calendar, origins: Ints, expected: Floats | None = None
) -> Floats:
    """Entries in each coming step: the flow forecast, or the operator's figure where that is larger."""
    flow = forecast_flow(window, calendar, origins, horizon_steps(window.step_s))
    return flow if expected is None else np.fmax(flow, _padded(expected, flow.shape[1]))


def _padded(values: Floats, steps: int) -> Floats:
    return np.append(values, np.full(steps, np.nan))[:steps]


def _passenger_bands(entries: Floats) -> Floats:
    """Counting noise, and a tenth for the flow's own error. Live scores calibrate the width."""
    width = 1.28 * np.sqrt(entries + 1 + (0.1 * entries) ** 2)
    return np.asarray(entries[..., None] + width[..., None] * baseline.SIDES)


def _model_bands(
    bundle: Bundle, window: Window, origins: Ints, last: Floats, expected: Floats | None
) -> Floats:
    manifest = bundle.manifest
    factor, steps = manifest.step_s // window.step_s, horizon_steps(manifest.step_s)
    if factor == 1:
        return native_bands(bundle, window, origins, expected)
    if expected is not None:
        expected = coarse.merged("passengers", _padded(expected, steps * factor), factor)
    names = [series.name for series in (*manifest.targets, *manifest.inputs)]
    bands = np.empty((len(last), len(origins), steps, 3))
    for phase in np.unique(origins % factor):
        chosen = origins[origins % factor == phase]
        means = coarse.coarsened(window, names, factor, window.start + int(chosen[-1]) * window.step_s)
        seen = means.steps - (chosen[-1] - chosen) // factor
        bands[:, origins % factor == phase] = native_bands(bundle, means, seen, expected)
    return coarse.refined(bands, last, window.step_s, factor)


def native_bands(bundle: Bundle, window: Window, origins: Ints, expected: Floats | None = None) -> Floats:
    """The model's own forecast, (targets, origins, leads, 3), from a window of the bundle's step.

    The model reads the calendar that it was trained with, whatever the station's is.
    """
    manifest, calendar = bundle.manifest, bundle.calendar
    if manifest.method != "cascade":
        return published.bands(manifest.targets, bundle.network, bundle.booster, window, origins)
    entries = expected_entries(window, calendar, origins, expected)
    features = build_features(manifest.targets, manifest.inputs, window, calendar, origins, entries)
    first = bundle.network.each(*features.inputs)
    final = (
        cascade.corrected(bundle.booster, features, first, window.step_s)
        if bundle.booster
        else first.astype(float)
    )
    return cascade.to_bands(manifest.target_names, features, final, window.step_s)
