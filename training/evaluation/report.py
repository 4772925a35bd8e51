"""The one report builder: a self-contained HTML page of figures, tables and a verdict."""

import base64
import io
import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

matplotlib.rcParams["text.parse_math"] = False  # a "$" in a name is not a formula
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("training.evaluation", "."), autoescape=True)


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None  # its index is not shown


def new_figure(height: float = 3.2) -> Figure:
    """A figure as wide as the page. Add axes with `figure.subplots()`."""
    return Figure(figsize=(10, height), layout="constrained")


def write_report(
    path: Path,
    title: str,
    verdict: str,
    sections: Sequence[Section],
    figures: Mapping[str, object] | None = None,
) -> None:
    """Write the page, and `figures` beside it as JSON. All text is escaped."""
    page = _TEMPLATES.get_template("report.html").render(
        title=title, verdict=verdict, sections=sections, image=_image, cell=_cell
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    if figures is not None:
        plain = json.loads(json.dumps(figures, default=float), parse_constant=lambda _: None)
        path.with_suffix(".json").write_text(json.dumps(plain, indent=2), encoding="utf-8")


def _image(figure: Figure) -> str:
    svg = io.BytesIO()
    # Text stays text, so the reader's own fonts draw Chinese names.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if value != value:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
