"""The product as one pure function. The daemon, the demo and the referee all call it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from edge_agent.building.estimator import with_loads
from edge_agent.building.parameters import ZoneModel
from edge_agent.building.psychrometrics import AIR_KWH_PER_M3_K
from edge_agent.control.settings import ControlSettings
from edge_agent.core.arrays import Floats
from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.core.errors import BundleError
from edge_agent.core.schema import explain
from edge_agent.core.window import Window
from edge_agent.forecasting import forecaster
from edge_agent.forecasting.calibration import OnlineCalibrator
from edge_agent.forecasting.forecast import Forecast
from edge_agent.forecasting.models.bundle import Bundle, load_bundle
from edge_agent.supervision import decision
from edge_agent.supervision.decision import ControlState, Decision

LOOK_AHEAD_STEPS = 288  # of expected passengers
MAX_VOLUME_RATIO = 1.5  # a model fitted without plant.volume_m3 estimates it only roughly


@dataclass(frozen=True)
class Zone:
    """What stays the same from one cycle to the next."""

    settings: ControlSettings
    calendar: Calendar
    step_s: int
    bundle: Bundle | None = None
    label: str | None = None  # "station/zone"

    @cached_property
    def model(self) -> ZoneModel | None:
        fitted = self.bundle.zone_model if self.bundle else None
        return ZoneModel.model_validate(fitted) if fitted else None

    @property
    def window_steps(self) -> int:
        """How much history a cycle reads."""
        forecast = forecaster.window_steps(self.bundle, self.step_s)
        control = decision.window_steps(self.model, self.step_s)
        # Loads need a warm-up before the steps that the forecast reads.
        return forecast + control if self.model else max(forecast, control)


def load_zone(zone: Zone, bundle_path: Path) -> Zone:
    """The zone served by this bundle. Raises BundleError if the bundle cannot serve it."""
    bundle = load_bundle(bundle_path)
    forecaster.check_fits(bundle, zone.step_s, zone.calendar)
    served = replace(zone, bundle=bundle)
    try:
        served.model  # noqa: B018
    except ValidationError as error:
        raise BundleError(
            f"{bundle_path}: its zone model is unusable ({explain(error)}); train it again"
        ) from None
    # Live scores catch forecasts that suit another place badly, but nothing would catch its zone model.
    if served.model and (complaint := made_elsewhere(served)):
        raise BundleError(f"{bundle_path}: {complaint}")
    return served


def made_elsewhere(zone: Zone) -> str | None:
    """How the zone's bundle shows that it was made for another place, if it does."""
    if not zone.bundle:
        return None
    manifest, signs = zone.bundle.manifest, []
    if manifest.made_for and zone.label and manifest.made_for != zone.label:
        signs.append(f"zone {manifest.made_for} (this is {zone.label})")
    # A time zone may have several names, so the clocks are compared, each week of a year.
    weeks = manifest.trained_until - 7 * DAY_S * np.arange(53)
    if (zone.bundle.calendar.local(weeks) != zone.calendar.local(weeks)).any():
        signs.append(f"time zone {manifest.timezone} (station.timezone is {zone.calendar.timezone})")
    if zone.model and (volume_m3 := zone.settings.plant.volume_m3):
        fitted_m3 = zone.model.heat.air_kwh_per_k / AIR_KWH_PER_M3_K
        if not 1 / MAX_VOLUME_RATIO <= fitted_m3 / volume_m3 <= MAX_VOLUME_RATIO:
            signs.append(f"a volume of {fitted_m3:,.0f} m³ (plant.volume_m3 is {volume_m3:,.0f})")
    if not signs:
        return None
    return f"it was made for {' and '.join(signs)}; train this zone's own with `edge-train fit --config`"


@dataclass(frozen=True)
class State:
    live: OnlineCalibrator | None = None  # None starts from the bundle's scores
    control: ControlState = field(default_factory=ControlState)


@dataclass(frozen=True)
class Outcome:
    forecast: Forecast
    decision: Decision
    state: State


def cycle(
    zone: Zone,
    state: State,
    readings: Window,
    now: float,
    hold: str | None = None,
    expected_passengers: Floats | None = None,
) -> Outcome:
    """Forecast and plan from the steps that ended by `now`.

    `hold` names a reason to release the plant, such as an inhibit input. `expected_passengers`
    has the entries of each coming step, NaN where nothing is expected in particular.
    """
    window = readings.slid_to(int(now // zone.step_s) * zone.step_s, zone.window_steps)
    if zone.model:
        window = with_loads(zone.model, window)
    forecast, live = forecaster.forecast(zone.bundle, window, zone.calendar, state.live, expected_passengers)
    decided, control = decision.decide(
        zone.settings, zone.calendar, zone.model, window, forecast, state.control, hold, expected_passengers
    )
    return Outcome(forecast, decided, State(live, control))
