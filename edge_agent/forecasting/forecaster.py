"""From a zone's window to its forecast. Pure: the live scores go in and come out."""

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import BundleError
from edge_agent.core.window import Window
from edge_agent.forecasting import calibration as scores
from edge_agent.forecasting.calibration import OnlineCalibrator
from edge_agent.forecasting.forecast import Forecast
from edge_agent.forecasting.lookback import reach_steps
from edge_agent.forecasting.models.bundle import REMEDY, Bundle
from edge_agent.forecasting.passengers import flow
from edge_agent.forecasting.raw_forecast import RawForecast, raw_forecasts, served_targets
from edge_agent.forecasting.sources import DEMOTED, MIN_STEPS

PRIOR_SHARE = 0.25  # of the live scores' memory that the bundle's own scores count for


def window_steps(bundle: Bundle | None, step_s: int) -> int:
    """How many of the station's steps a forecast reads."""
    return max(reach_steps(step_s), flow.history_steps(step_s))


def check_fits(bundle: Bundle, step_s: int, calendar: Calendar) -> None:
    """Raise BundleError if the bundle cannot serve this station."""
    manifest = bundle.manifest
    if manifest.step_s % step_s:
        raise BundleError(
            f"bundle {bundle.version} has steps of {manifest.step_s} s, which steps of {step_s} s do not "
            "add up to; train it again with `edge-train fit --config`, which uses the station's step"
        )
    flat = {each.name: np.full(MIN_STEPS, each.centre) for each in manifest.targets}
    try:
        raw_forecasts(
            bundle,
            Window(manifest.trained_until, manifest.step_s, MIN_STEPS, flat),
            calendar,
            np.array([MIN_STEPS]),
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = str(error).partition("\n")[0]
        raise BundleError(f"bundle {bundle.version} fails a trial forecast ({cause}); {REMEDY}") from None


def forecast(
    bundle: Bundle | None,
    window: Window,
    calendar: Calendar,
    live: OnlineCalibrator | None = None,
    expected_passengers: Floats | None = None,
) -> tuple[Forecast, OnlineCalibrator]:
    """Forecast from the end of `window`. A target with no recent reading has no band."""
    [raw] = raw_forecasts(bundle, window, calendar, np.array([window.steps]), expected_passengers)
    return finish(raw, resume(bundle, window.step_s, live))


def resume(bundle: Bundle | None, step_s: int, live: OnlineCalibrator | None) -> OnlineCalibrator:
    """`live` if this bundle earned it, or else the scores that the bundle was validated with."""
    model, targets = bundle.version if bundle else None, served_targets(bundle)
    if live and (live.model, live.step_s, live.targets) == (model, step_s, targets):
        return live
    return OnlineCalibrator.fresh(model, step_s, {name: _prior(bundle, name, step_s) for name in targets})


def finish(raw: RawForecast, live: OnlineCalibrator) -> tuple[Forecast, OnlineCalibrator]:
    """Blend and calibrate a raw, and keep it in each channel's physical range."""
    corrected, live = live.advance(raw)
    known = np.isfinite(corrected.sum(axis=(1, 2))).tolist()
    bands = {
        name: band.clip(CHANNELS[name].low, CHANNELS[name].high) if name in CHANNELS else band
        for name, band, finite in zip(live.targets, corrected, known, strict=True)
        if finite
    }
    source = DEMOTED if live.demoted else raw.source
    return Forecast(raw.issued_at, live.step_s, bands, source, live.model), live


def _prior(bundle: Bundle | None, name: str, step_s: int) -> Floats:
    leads_s = scores.scored_leads(step_s) * step_s
    tallies = np.zeros((len(leads_s), scores.COLUMNS))
    if bundle and (validated := bundle.manifest.scores.get(name)):
        table = np.array([[score.lead_s, *score.errors, *score.log_widths] for score in validated])
        known = np.array([np.interp(leads_s, table[:, 0], column) for column in table.T[1:]]).T
        tallies[:, scores.ERRORS] = PRIOR_SHARE * known[:, :-2]
        tallies[:, scores.WIDTHS] = known[:, -2:]
    return tallies
