"""Forecasts before live scores correct them, for one origin or for many."""

from dataclasses import dataclass

import numpy as np

from edge_agent.forecasting import baseline, cascade, coarse, published
from edge_agent.forecasting.bundle import Bundle
from edge_agent.forecasting.calendar import DAY_S, Calendar
from edge_agent.forecasting.features import describe
from edge_agent.forecasting.flow import forecast_flow
from edge_agent.forecasting.forecast import horizon_steps
from edge_agent.forecasting.gather import reach_steps, take
from edge_agent.sensing.channels import AIR, OUTDOOR
from edge_agent.sensing.window import Floats, Ints, Window

LEAST_STEPS = 3  # of the bundle's; with fewer a model has nothing to read
LABEL_STEPS = 24
GAPPY_SHARE = 0.1


@dataclass(frozen=True)
class Draft:
    """One origin. Arrays have a row for each of `served_targets`, NaN where it is lost."""

    issued_at: int
    measured: Floats  # in the step that just ended
    last: Floats  # the latest reading, which may be a little older
    bands: Floats  # (targets, leads, 3)
    source: str


def served_targets(bundle: Bundle | None) -> tuple[str, ...]:
    """The bundle's targets come first. The baseline serves the channels that it does not know."""
    trained = bundle.manifest.target_names if bundle else ()
    return tuple(dict.fromkeys([*trained, *AIR, *OUTDOOR, "passengers"]))


def drafts(
    bundle: Bundle | None, window: Window, calendar: Calendar, origins: Ints, expected: Floats | None = None
) -> list[Draft]:
    rows = np.array([window[name] for name in served_targets(bundle)])
    last = baseline.last_readings(rows, origins, window.step_s)
    measured = take(rows, origins, np.array([-1]), 1)[..., 0]
    sources = _sources(bundle, window, origins) if bundle else ["baseline:no-bundle"] * len(origins)
    bands = np.full((*last.shape, horizon_steps(window.step_s), 3), np.nan)
    modelled = np.flatnonzero([not source.startswith("baseline") for source in sources])
    if bundle and modelled.size:
        count = len(bundle.manifest.targets)
        bands[:count, modelled] = _model_bands(
            bundle, window, calendar, origins[modelled], last[:count, modelled], expected
        )
    if window.has("passengers"):
        bands[-1] = _passenger_bands(expected_entries(window, calendar, origins, expected))
    unserved = np.isnan(bands).any(axis=(2, 3)) & ~np.isnan(last)
    if (wanted := unserved.any(axis=1)).any():
        bands[unserved] = baseline.seasonal_bands(rows[wanted], origins, window.step_s)[unserved[wanted]]
    issued = (window.start + origins * window.step_s).tolist()
    return [
        Draft(issued[i], measured[:, i], last[:, i], bands[:, i], sources[i]) for i in range(len(origins))
    ]


def expected_entries(
    window: Window, calendar: Calendar, origins: Ints, expected: Floats | None = None
) -> Floats:
    """Entries in each coming step: the flow forecast, or the operator's figure where that is larger."""
    steps = horizon_steps(window.step_s)
    if not window.has("passengers"):
        return np.full((len(origins), steps), np.nan)
    flow = forecast_flow(window, calendar, origins, steps)
    return flow if expected is None else np.fmax(flow, _padded(expected, steps))


def _padded(values: Floats, steps: int) -> Floats:
    return np.append(values, np.full(steps, np.nan))[:steps]


def _passenger_bands(entries: Floats) -> Floats:
    """Counting noise, and a tenth for the flow's own error. Live scores calibrate the width."""
    width = 1.28 * np.sqrt(entries + 1 + (0.1 * entries) ** 2)
    return np.asarray(entries[..., None] + width[..., None] * baseline.SIDES)


def _model_bands(
    bundle: Bundle, window: Window, calendar: Calendar, origins: Ints, last: Floats, expected: Floats | None
) -> Floats:
    manifest = bundle.manifest
    factor = manifest.step_s // window.step_s
    if factor == 1:
        return native_bands(bundle, window, calendar, origins, expected)
    names = [series.name for series in (*manifest.targets, *manifest.inputs)]
    steps = horizon_steps(manifest.step_s)
    if expected is not None:
        expected = coarse.merged("passengers", _padded(expected, steps * factor), factor)
    bands = np.empty((len(last), len(origins), steps, 3))
    for phase in np.unique(origins % factor):
        chosen = origins[origins % factor == phase]
        means = coarse.coarsened(window, names, factor, window.start + int(chosen[-1]) * window.step_s)
        seen = means.steps - (chosen[-1] - chosen) // factor
        bands[:, origins % factor == phase] = native_bands(bundle, means, calendar, seen, expected)
    return coarse.refined(bands, last, window.step_s, factor)


def native_bands(
    bundle: Bundle, window: Window, calendar: Calendar, origins: Ints, expected: Floats | None = None
) -> Floats:
    """The model's own forecast, (targets, origins, leads, 3), from a window of the bundle's step."""
    manifest = bundle.manifest
    if manifest.method != "cascade":
        return published.bands(manifest.targets, bundle.network, bundle.booster, window, origins)
    entries = expected_entries(window, calendar, origins, expected)
    features = describe(manifest.targets, manifest.inputs, window, calendar, origins, entries)
    first = bundle.network.each(*cascade.network_inputs(features))
    final = (
        cascade.corrected(bundle.booster, features, first, window.step_s)
        if bundle.booster
        else first.astype(float)
    )
    return cascade.to_bands(manifest.target_names, features, final, window.step_s)


def _sources(bundle: Bundle, window: Window, origins: Ints) -> list[str]:
    """The method, then what degrades it, such as "cascade:no-co2"."""
    manifest, reach = bundle.manifest, reach_steps(window.step_s)
    names = [series.name for series in (*manifest.targets, *manifest.inputs)]
    rows = np.array([window[name] for name in names])
    lost = np.isnan(baseline.last_readings(rows, origins, window.step_s))
    missing = np.isnan(take(rows, origins, np.arange(-LABEL_STEPS, 0), LABEL_STEPS))
    gappy = ((missing[..., -1] | (missing.mean(axis=-1) > GAPPY_SHARE)) & ~lost).any(axis=0)
    # Steps, of any target, that were measured in the last two days and before the last day.
    counted = np.append(0, np.cumsum(~np.isnan(rows[: len(manifest.targets)]).all(axis=0)))
    held = counted[origins] - counted[np.maximum(origins - reach, 0)]
    starved = (held < LEAST_STEPS * manifest.step_s // window.step_s) | lost[: len(manifest.targets)].all(
        axis=0
    )
    cold = held < min(DAY_S // window.step_s, reach // 2)
    sources = []
    for i in range(len(origins)):
        causes = [f"no-{name}" for name, absent in zip(names, lost[:, i], strict=True) if absent]
        causes += ["cold-start"] if cold[i] else ["gaps"] if gappy[i] else []
        source = f"{manifest.method}:{'+'.join(causes)}" if causes else manifest.method
        sources.append("baseline:too-little-data" if starved[i] else source)
    return sources
