"""The top of the load-factor page: how far a station's staff can trust a prediction."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from training.evaluation.report import Section, new_figure
from training.passengers.load_factor.backtest import fullest, held
from training.passengers.load_factor.model import PREDICTED
from training.passengers.load_factor.upper import UPPER

MAX_LISTED, MAX_PLOTTED = 15, 2_000
GROUPS = {"the emptier half": (0, 0.5), "the middle": (0.5, 0.9), "the fullest tenth": (0.9, 1)}


def verdict(result: pd.DataFrame) -> str:
    full, missed = result[fullest(result)], result["actual"] - result[PREDICTED]
    under = missed[full.index][lambda each: each > 0]
    by = f", by {100 * under.mean():.0f} seats in 100 on average" if len(under) else ""
    return (
        f"For a train that has not run yet, the prediction is off by {100 * missed.abs().mean():.0f} seats "
        f"in 100 on average. Of the {len(full)} fullest trains, {len(under)} were fuller than predicted{by}. "
        f"To plan for a crowd, use the upper figure: {100 * held(result).mean():.0f} % of all "
        f"{len(result):,} trains stayed within it, and {held(full).sum()} of those {len(full)}."
    )


def trust(result: pd.DataFrame) -> pd.DataFrame:
    rank = result[PREDICTED].rank(pct=True, method="first")
    groups = {"All trains": result}
    groups |= {
        f"Predicted to be in {name}": result[rank.between(*span, "right")] for name, span in GROUPS.items()
    }
    full = result[fullest(result)]
    groups[f"Turned out the fullest, from {full['actual'].min():.0%}"] = full
    return pd.DataFrame(
        {
            "trains": name,
            "count": len(rows),
            "predicted, % of seats": round(100 * rows[PREDICTED].mean()),
            "upper figure, %": round(100 * rows[UPPER].mean()),
            "counted, %": round(100 * rows["actual"].mean()),
            "within the upper figure, % of trains": round(100 * held(rows).mean()),
        }
        for name, rows in groups.items()
    )


def sections(result: pd.DataFrame, labels: pd.DataFrame) -> list[Section]:
    """`labels` has the columns by which staff know a train, with the rows of `result`."""
    top = result.nlargest(MAX_LISTED, "actual")
    percent = (100 * top[[PREDICTED, UPPER, "actual"]]).round().astype(int)
    listed = labels.loc[top.index].join(
        percent.set_axis(["predicted, %", "upper figure, %", "counted, %"], axis=1)
    )
    return [
        Section(
            "How far to trust it",
            "The load factor is the passengers on board as a share of the seats. Each train here was "
            f"predicted without its own count. The upper figure, which a timetable gets as {UPPER}, is meant "
            "to hold for nine trains in ten. It holds less often for the trains that turn out fullest, since "
            "part of what fills them is not in the timetable. The table has the mean loads of each group.",
            table=trust(result),
        ),
        Section(
            "Predicted and counted",
            "Each dot is a train. The red ones passed their upper figure.",
            _plot(result),
        ),
        Section("The fullest trains", table=listed),
    ]


def _plot(result: pd.DataFrame) -> Figure:
    rows, figure = result[:: -(-len(result) // MAX_PLOTTED)].sort_values(PREDICTED), new_figure(3.8)
    axes, predicted = figure.subplots(), rows[PREDICTED]
    axes.scatter(predicted, rows["actual"], 10, np.where(held(rows), "C0", "C3"), alpha=0.7, linewidths=0)
    axes.plot(predicted, predicted, color="0.3", linewidth=1, label="prediction")
    axes.plot(predicted, rows[UPPER], "_", color="C1", markersize=5, label="upper figure")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="predicted share of the seats", ylabel="counted", xlim=(0, None), ylim=(0, None))
    axes.legend(frameon=False)
    return figure
