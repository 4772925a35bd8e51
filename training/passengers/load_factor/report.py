"""The load-factor backtest's page: first for a station's staff, then the paper's tables."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from edge_agent.core.arrays import Floats
from training.evaluation.report import Section, new_figure, write_report
from training.passengers.load_factor import staff
from training.passengers.load_factor.backtest import CONSTANT, IN_POINTS, scores, summary, vote_scores
from training.passengers.load_factor.choices import Method
from training.passengers.load_factor.class_values import CLASS_VALUES, TOLERANCE
from training.passengers.load_factor.decision_table import class_table, cut_table
from training.passengers.load_factor.model import FOLDS, PREDICTED
from training.passengers.load_factor.paper import CLASSES_BY, CUTS_BY, Published
from training.passengers.scores import RESEARCH

MAX_TYPES = 30
MAX_PLOTTED = 2_000
COMPARISONS = (
    (
        "Errors",
        "default is a Gaussian process with boosted trees, paper is the published method, and constant is "
        "the median. The paper's ±10 % can mean 10 points of load factor or a tenth of the true value.",
        [Method.DEFAULT, Method.PAPER, CONSTANT],
    ),
    (
        "Other classes of load factor",
        "The paper takes spectral clusters through CACC, which changes nothing where each cluster is already "
        "an interval. Each row has its own classes, and wide classes are easier to hit, so compare the "
        "errors. Kappa counts an abstention as wrong.",
        [Method.PAPER, *CLASSES_BY],
    ),
    ("Other cuts of the attributes", "The paper cuts by CACC.", [Method.PAPER, *CUTS_BY]),
    ("Other classifiers", "The paper's is a gain-ratio forest.", [Method.PAPER, Method.SVM, Method.TREE]),
)


def report(
    path: Path,
    labels: pd.DataFrame,
    trains: pd.DataFrame,
    loads: Floats,
    classes: int,
    chosen: Method,
    results: dict[str, pd.DataFrame],
) -> None:
    table, published = summary(results), results[Method.PAPER]
    rule, own = Published.fit(trains, loads, Method.PAPER, classes), scores(results[chosen])
    in_detail = (
        f"On {len(loads):,} trains, each predicted by a model that never saw it ({FOLDS} folds), "
        f"the {chosen} method is off by {100 * own['mean error']:.1f} points of load factor, "
        f"and {own[IN_POINTS]:.0f} % of trains are within 10 points. "
        f"A constant is off by {100 * scores(results[CONSTANT])['mean error']:.1f} points."
    )
    errors, *swaps = (
        Section(title, text, table=table[table["method"].isin(names)]) for title, text, names in COMPARISONS
    )
    values = pd.DataFrame({"class value": name, **scores(published, name)} for name in CLASS_VALUES)
    sections = [
        *staff.sections(results[chosen], labels),
        Section(RESEARCH, in_detail),
        errors,
        Section("The default and the paper's method", "The band is ±10 points.", _scatter(results)),
        *([Section("By train type", table=_by_type(trains, results))] if "type" in trains else []),
        Section(
            "The paper's classes", "Found on all trains.", _classes(rule, loads), class_table(rule, loads)
        ),
        Section(
            "The paper's cuts of the attributes", "An interval includes its upper end.", table=cut_table(rule)
        ),
        *swaps,
        Section("Other values for a class", "The paper's is the first.", table=values),
    ]
    figures = {
        "errors": table.to_dict("records"),
        "class_values": values.to_dict("records"),
        "upper_figure": staff.trust(results[chosen]).to_dict("records"),
    }
    write_report(path, "How full will the trains be?", staff.verdict(results[chosen]), sections, figures)


def _by_type(trains: pd.DataFrame, results: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = []
    for name, count in trains["type"].value_counts().head(MAX_TYPES).items():
        row: dict[str, object] = {"type": name, "trains": count}
        among = (trains["type"] == name).to_numpy()
        for method in (Method.DEFAULT, Method.PAPER):
            row |= {f"{method}: {score}": value for score, value in scores(results[method][among]).items()}
        rows.append(row | {"paper: kappa": vote_scores(results[Method.PAPER][among])["kappa"]})
    return pd.DataFrame(rows)


def _scatter(results: dict[str, pd.DataFrame]) -> Figure:
    figure = new_figure(3.8)
    for axes, method in zip(figure.subplots(1, 2, sharey=True), (Method.DEFAULT, Method.PAPER), strict=True):
        rows = results[method][:: -(-len(results[method]) // MAX_PLOTTED)]
        top = max(rows["actual"].max(), TOLERANCE) * 1.05
        axes.fill_between([0, top], [-TOLERANCE, top - TOLERANCE], [TOLERANCE, top + TOLERANCE], color="0.9")
        axes.plot(rows["actual"], rows[PREDICTED], ".", markersize=4, alpha=0.6)
        axes.set(title=method, xlabel="actual", ylabel="predicted", xlim=(0, top), ylim=(0, top))
    return figure


def _classes(rule: Published, loads: Floats) -> Figure:
    figure = new_figure(2.4)
    axes = figure.subplots()
    axes.hist(loads, bins=60)
    for cut in rule.class_cuts:
        axes.axvline(cut, color="k", linestyle="--", linewidth=1)
    axes.set(xlabel="load factor", ylabel="trains")
    return figure
