"""Errors of passenger forecasts, and how a table of them is printed."""

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats

RESEARCH = "For analysts: the methods compared"  # in a report, it follows what a station's staff need


def errors(actual: Floats, forecast: Floats) -> dict[str, float]:
    """Over the pairs that have both. MAPE leaves out counts of zero."""
    counted = pd.Series(actual).where(~np.isnan(forecast))
    missed = (counted - forecast).abs()
    return {
        "MAE": missed.mean(),
        "RMSE": (missed**2).mean() ** 0.5,
        "MAPE %": 100 * (missed / counted.where(counted > 0)).mean(),
        "WAPE %": 100 * missed.sum() / counted.sum() if counted.sum() else np.nan,
    }


def for_staff(actual: Floats, forecast: Floats) -> dict[str, float]:
    """In passengers. The margin is what had to be added to the forecast to cover nine counts in ten."""
    known = np.isfinite(actual + forecast)
    if not known.any():
        return {}
    above = actual[known] - forecast[known]
    return {
        "usual count": _whole(actual[known].mean()),
        "usual miss": _whole(np.abs(above).mean()),
        "miss, %": round(errors(actual, forecast)["WAPE %"], 1),
        "margin for 9 in 10": _whole(max(float(np.quantile(above, 0.9)), 0)),
    }


def _whole(passengers: float) -> float:
    """A float, since a report groups the thousands of those."""
    return float(round(passengers))


def show(table: pd.DataFrame) -> None:
    print(table.to_string(index=False, na_rep="", float_format=_rounded))


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4f}" if abs(value) < 1 else f"{value:.2f}"
