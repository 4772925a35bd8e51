"""Errors of passenger forecasts, and how a table of them is printed."""

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats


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


def show(table: pd.DataFrame) -> None:
    print(table.to_string(index=False, na_rep="", float_format=_rounded))


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4f}" if abs(value) < 1 else f"{value:.2f}"
