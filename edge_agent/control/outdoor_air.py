"""What the weather forbids: free cooling with damp air, cooling towards condensation, and frost."""

import numpy as np

from edge_agent.building.psychrometrics import dew_point, enthalpy, humidity_ratio
from edge_agent.core.arrays import Flags, Floats

CONDENSATION_MARGIN_K = 2.0  # above the zone's own dew point, which is about 88 % humidity
MIN_MIXED_AIR_C = 7.0  # water coils and pipes are at risk in colder air
NOTCH_K = 0.5


def suits_free_cooling(
    outdoor_c: Floats,
    outdoor_humidity_ratio: Floats,
    zone_c: Floats,
    zone_humidity_ratio: Floats,
    dew_point_limit_c: float,
) -> Flags:
    """Outdoor air must hold less heat than the zone's, water included, and be under the dew point limit.

    Outdoor air of unknown humidity is taken to be saturated. A zone of unknown humidity is taken to be
    at 50 %.
    """
    outdoor_humidity_ratio = np.where(
        np.isnan(outdoor_humidity_ratio), humidity_ratio(outdoor_c), outdoor_humidity_ratio
    )
    zone_humidity_ratio = np.where(
        np.isnan(zone_humidity_ratio), humidity_ratio(zone_c, 50.0), zone_humidity_ratio
    )
    dry_enough = outdoor_humidity_ratio <= humidity_ratio(dew_point_limit_c)
    return np.asarray(
        dry_enough & (enthalpy(outdoor_c, outdoor_humidity_ratio) < enthalpy(zone_c, zone_humidity_ratio))
    )


def condensation_floor_c(outdoor_humidity_ratio: Floats, zone_humidity_ratio: Floats) -> Floats:
    """The coldest that a zone may be made. Outdoor air enters by the doors, and meets its surfaces.

    It is rounded up to a notch, so that a sensor's noise seldom moves it. It is -inf with no humidity.
    """
    floor = np.fmax(dew_point(outdoor_humidity_ratio), dew_point(zone_humidity_ratio) + CONDENSATION_MARGIN_K)
    return np.where(np.isnan(floor), -np.inf, np.ceil(floor / NOTCH_K) * NOTCH_K)


def frost_ceiling(outdoor_c: Floats, zone_c: Floats) -> Floats:
    """The most ventilation v for which v·outdoor + (1 − v)·zone stays at MIN_MIXED_AIR_C."""
    ceiling = (zone_c - MIN_MIXED_AIR_C) / np.maximum(zone_c - outdoor_c, 1e-6)
    return np.where((outdoor_c < MIN_MIXED_AIR_C) & np.isfinite(zone_c), ceiling.clip(0, 1), 1.0)
