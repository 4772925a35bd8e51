"""Forecasts before online calibration, for the daemon's one origin or for a replay's many.

Each target gets its band from the first of these that can serve it: the bundle's model, or the
seasonal baseline. Passengers come from the flow forecast. A target whose series is lost gets none.
The forecast's `source` names the method and whatever degrades it, as in "cascade:no-co2+gaps".
"""

from dataclasses import dataclass
from functools import reduce
from itertools import compress

import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.channels import AIR, OUTDOOR
from edge_agent.core.window import Window
from edge_agent.forecasting.baseline import seasonal_bands
from edge_agent.forecasting.features.builder import build_features
from edge_agent.forecasting.forecast import MAX_STEPS, horizon_steps, symmetric_bands
from edge_agent.forecasting.lookback import RECENT_STEPS, fresh_steps, last_steps, latest, reach_steps
from edge_agent.forecasting.models import cascade, coarse, published
from edge_agent.forecasting.models.bundle import Bundle
from edge_agent.forecasting.models.manifest import Manifest
from edge_agent.forecasting.passengers.flow import forecast_flow

NO_BUNDLE = "baseline:no-bundle"
TOO_LITTLE_DATA = "baseline:too-little-data"
DEMOTED = "baseline:demoted"

MIN_STEPS = 3  # of the bundle's; with fewer a model has nothing to read
GAP_STEPS = MAX_STEPS  # at least `fresh_steps`, so that the same steps also show a lost series
MAX_GAP_SHARE = 0.1  # a target has "gaps" if it lacks more than this share of those steps
PASSENGERS = -1  # its row among `served_targets`
NORMAL_P90 = 1.28  # standard deviations
FLOW_ERROR = 0.1  # as a share of the flow


@dataclass(frozen=True)
class RawForecast:
    """One origin. Arrays have a row for each of `served_targets`, NaN where it is lost."""

    issued_at: int
    source: str
    measured: Floats  # in the step that just ended
    last: Floats  # the latest reading, which may be a little older
    bands: Floats  # (targets, leads, 3)
    blended: Flags  # whether the calibrator may draw the median toward the last reading
    scored: Flags  # whether the forecast is the forecaster's own, and so counts in its scores


def served_targets(bundle: Bundle | None) -> tuple[str, ...]:
    """The bundle's targets first and passengers last. The baseline serves what the bundle does not know."""
    trained = bundle.manifest.target_names if bundle else ()
    return tuple(dict.fromkeys([*trained, *AIR, *OUTDOOR, "passengers"]))


def raw_forecasts(
    bundle: Bundle | None, window: Window, calendar: Calendar, origins: Ints, expected: Floats | None = None
) -> list[RawForecast]:
    """`expected` has the entries that the operator expects in each coming step, NaN where none are."""
    step_s, leads = window.step_s, horizon_steps(window.step_s)
    rows = [window[name] for name in served_targets(bundle)]
    fresh = last_steps(rows, origins, fresh_steps(step_s))
    measured, last = fresh[..., -1].copy(), latest(fresh)  # (targets, origins), like `blended` and `scored`
    entries = expected_entries(window, calendar, origins, expected)
    sources = _sources(bundle.manifest, window, origins) if bundle else [NO_BUNDLE] * len(origins)
    bands = np.full((*last.shape, leads, 3), np.nan)
    blended, scored = np.ones((2, *last.shape), bool)

    if bundle:
        trained, modelled = slice(len(bundle.manifest.targets)), np.array(sources) != TOO_LITTLE_DATA
        scored[trained] = modelled
        if modelled.any() and bundle.manifest.step_s == step_s:
            same_entries = entries[modelled] if calendar == bundle.calendar else None
            bands[trained, modelled] = native_bands(bundle, window, origins[modelled], expected, same_entries)
        elif modelled.any():
            bands[trained, modelled] = _coarse_bands(
                bundle, window, origins[modelled], last[trained, modelled], expected
            )
        # The published methods are there to be compared with, so they are served as published.
        blended[trained, modelled] = bundle.manifest.method == "cascade"
    bands[np.isnan(last)] = np.nan

    unserved = np.isnan(bands).any(axis=(2, 3)) & ~np.isnan(last)
    unserved[PASSENGERS] = False
    if (wanted := unserved.any(axis=1)).any():
        bands[unserved] = seasonal_bands(list(compress(rows, wanted)), origins, step_s)[unserved[wanted]]

    bands[PASSENGERS] = _passenger_bands(entries)
    blended[PASSENGERS] = False  # a count is no level that persists
    scored[PASSENGERS] = expected is None or np.isnan(expected[:leads]).all()

    issued = (window.start + origins * step_s).tolist()
    return [
        RawForecast(issued[i], source, measured[:, i], last[:, i], bands[:, i], blended[:, i], scored[:, i])
        for i, source in enumerate(sources)
    ]


def expected_entries(
    window: Window, calendar: Calendar, origins: Ints, expected: Floats | None = None
) -> Floats:
    """Shaped (origins, leads): the flow forecast, or the operator's figure where that is larger."""
    flow = forecast_flow(window, calendar, origins, horizon_steps(window.step_s))
    return flow if expected is None else np.fmax(flow, _padded(expected, flow.shape[1]))


def native_bands(
    bundle: Bundle,
    window: Window,
    origins: Ints,
    expected: Floats | None = None,
    entries: Floats | None = None,
) -> Floats:
    """The model's own forecast, (targets, origins, leads, 3), from a window of the bundle's step.

    The model reads the calendar that it was trained with, whatever the station's is. `entries` are the
    `expected_entries` by that calendar, if the caller has them.
    """
    manifest, calendar = bundle.manifest, bundle.calendar
    if manifest.method != "cascade":
        return published.bands(manifest.targets, bundle.network, bundle.booster, window, origins)
    if entries is None:
        entries = expected_entries(window, calendar, origins, expected)
    features = build_features(manifest.targets, manifest.inputs, window, calendar, origins, entries)
    first_stage = bundle.network.each(*features.inputs)
    if bundle.booster:
        changes = cascade.corrected(bundle.booster, features, first_stage, window.step_s)
    else:
        changes = first_stage.astype(float)
    return cascade.to_bands(manifest.target_names, features, changes, window.step_s)


def _coarse_bands(
    bundle: Bundle, window: Window, origins: Ints, last: Floats, expected: Floats | None
) -> Floats:
    """As `native_bands`, on the window's step, of which the bundle's is a multiple."""
    manifest = bundle.manifest
    factor, coarse_leads = manifest.step_s // window.step_s, horizon_steps(manifest.step_s)
    if expected is not None:
        expected = coarse.merged("passengers", _padded(expected, coarse_leads * factor), factor)
    names = [series.name for series in (*manifest.targets, *manifest.inputs)]
    bands = np.empty((len(last), len(origins), coarse_leads, 3))
    # Coarse steps end at the origin, so origins that are whole coarse steps apart can share them.
    phases = origins % factor
    for phase in set(phases.tolist()):
        chosen = origins[phases == phase]
        means = coarse.coarsened(window, names, factor, window.start + int(chosen[-1]) * window.step_s)
        coarse_origins = means.steps - (chosen[-1] - chosen) // factor
        bands[:, phases == phase] = native_bands(bundle, means, coarse_origins, expected)
    return coarse.refined(bands, last, window.step_s, factor)


def _passenger_bands(entries: Floats) -> Floats:
    """The variance of n entries is n + 1 from counting, plus (FLOW_ERROR · n)²."""
    return symmetric_bands(entries, NORMAL_P90 * np.sqrt(entries + 1 + (FLOW_ERROR * entries) ** 2))


def _padded(values: Floats, steps: int) -> Floats:
    return np.append(values, np.full(steps, np.nan))[:steps]


def _sources(manifest: Manifest, window: Window, origins: Ints) -> list[str]:
    """Each origin's `source`."""
    step_s, targets = window.step_s, slice(len(manifest.targets))
    names = [series.name for series in (*manifest.targets, *manifest.inputs)]
    rows = [window[name] for name in names]
    missing = np.isnan(last_steps(rows, origins, GAP_STEPS))
    lost = np.asarray(missing[..., -fresh_steps(step_s) :].all(axis=-1))  # (series, origins)
    gappy_series = (missing[..., -1] | (missing.mean(axis=-1) > MAX_GAP_SHARE)) & ~lost
    gappy = gappy_series[targets].any(axis=0)

    measured = np.flatnonzero(~reduce(np.logical_and, map(np.isnan, rows[targets])))  # steps with any target
    measured_steps = measured.searchsorted(origins) - measured.searchsorted(origins - reach_steps(step_s))
    too_little = (measured_steps < MIN_STEPS * manifest.step_s // step_s) | lost[targets].all(axis=0)
    cold_start = measured_steps < min(DAY_S // step_s, RECENT_STEPS)

    def label(i: int) -> str:
        causes = [f"no-{name}" for name, absent in zip(names, lost[:, i], strict=True) if absent]
        causes += ["cold-start"] if cold_start[i] else ["gaps"] if gappy[i] else []
        return f"{manifest.method}:{'+'.join(causes)}" if causes else manifest.method

    return [TOO_LITTLE_DATA if too_little[i] else label(i) for i in range(len(origins))]
