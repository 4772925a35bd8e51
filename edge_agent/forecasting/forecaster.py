"""From a zone's window to its forecast.

    window → features → LSTM → LightGBM → RawForecast → OnlineCalibrator → Forecast

`forecast` is pure: the calibrator goes in, and its next state comes out. A replay makes many raw
forecasts in one batch, and then passes them through `finish` in order, as the daemon would.
"""

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import Calendar
from edge_agent.core.channels import CHANNELS
from edge_agent.core.errors import BundleError
from edge_agent.core.window import Window
from edge_agent.forecasting.calibration import COLUMNS, ERRORS, WIDTHS, OnlineCalibrator, scored_leads
from edge_agent.forecasting.days_ahead.features import HOUR_S
from edge_agent.forecasting.days_ahead.forecaster import forecast_days
from edge_agent.forecasting.forecast import Forecast
from edge_agent.forecasting.lookback import reach_steps
from edge_agent.forecasting.models.bundle import REMEDY, Bundle
from edge_agent.forecasting.passengers import flow
from edge_agent.forecasting.raw_forecast import DEMOTED, MIN_STEPS, RawForecast, raw_forecasts, served_targets

PRIOR_SHARE = 0.25  # of the calibrator's memory that the bundle's validation scores count for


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
    trial = Window(manifest.trained_until, manifest.step_s, MIN_STEPS, flat)
    try:
        raw_forecasts(bundle, trial, calendar, np.array([MIN_STEPS]))
        if bundle.days:
            forecast_days(bundle.days, bundle.version, trial, calendar, trial.end // HOUR_S * HOUR_S)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = str(error).partition("\n")[0]
        raise BundleError(f"bundle {bundle.version} fails a trial forecast ({cause}); {REMEDY}") from None


def forecast(
    bundle: Bundle | None,
    window: Window,
    calendar: Calendar,
    calibrator: OnlineCalibrator | None = None,
    expected_passengers: Floats | None = None,
) -> tuple[Forecast, OnlineCalibrator]:
    """Forecast from the end of `window`. A target with no recent reading has no band."""
    [raw] = raw_forecasts(bundle, window, calendar, np.array([window.steps]), expected_passengers)
    return finish(raw, resume(bundle, window.step_s, calibrator))


def resume(bundle: Bundle | None, step_s: int, calibrator: OnlineCalibrator | None) -> OnlineCalibrator:
    """`calibrator` if this bundle earned its scores, or else one that starts from the bundle's validation."""
    model, targets = bundle.version if bundle else None, served_targets(bundle)
    if calibrator and (calibrator.model, calibrator.step_s, calibrator.targets) == (model, step_s, targets):
        return calibrator
    return OnlineCalibrator.fresh(model, step_s, {name: _prior(bundle, name, step_s) for name in targets})


def finish(raw: RawForecast, calibrator: OnlineCalibrator) -> tuple[Forecast, OnlineCalibrator]:
    """Blend and calibrate a raw forecast, and keep it in each channel's physical range."""
    corrected, calibrator = calibrator.advance(raw)
    known = np.isfinite(corrected.sum(axis=(1, 2))).tolist()
    bands = {
        name: band.clip(CHANNELS[name].low, CHANNELS[name].high) if name in CHANNELS else band
        for name, band, finite in zip(calibrator.targets, corrected, known, strict=True)
        if finite
    }
    source = DEMOTED if calibrator.demoted else raw.source
    return Forecast(raw.issued_at, calibrator.step_s, bands, source, calibrator.model), calibrator


def _prior(bundle: Bundle | None, name: str, step_s: int) -> Floats:
    """One target's starting tallies, (scored leads, COLUMNS), interpolated to the station's leads."""
    leads_s = scored_leads(step_s) * step_s
    tallies = np.zeros((len(leads_s), COLUMNS))
    if bundle and (validated := bundle.manifest.scores.get(name)):
        validated_s = [score.lead_s for score in validated]

        def at_leads(rows: list[tuple[float, ...]]) -> Floats:
            return np.array([np.interp(leads_s, validated_s, column) for column in np.transpose(rows)]).T

        tallies[:, ERRORS] = PRIOR_SHARE * at_leads([score.errors for score in validated])
        tallies[:, WIDTHS] = at_leads([score.log_widths for score in validated])
    return tallies
