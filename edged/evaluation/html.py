"""A report as one self-contained HTML page."""

import io
from importlib import resources

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from edged.evaluation.report import Report
from edged.metrics.rates import Trials

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DET_TICKS = (0.1, 0.5, 2, 5, 10, 20, 40, 60, 80)  # percent
HISTOGRAM_BIN_COUNT = 25
STYLE = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "font.size": 9,
    "grid.color": "#e4e4e4",
    "text.parse_math": False,
}


def render_html(report: Report) -> str:
    """Return the page: the tables, DET curves, and a score histogram per main row."""
    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        template: jinja2.Template = jinja2.Template(source, autoescape=True)
        return template.render(
            method=report.method,
            tables=list(report.build_tables()),
            det_chart=_plot_det_curves(report.curves, *report.rate_names),
            histograms={name: _plot_histogram(trials) for name, trials in report.curves.items()},
        )


def _plot_det_curves(curves: dict[str, Trials], x_name: str, y_name: str) -> str:
    limits = DET_TICKS[0], DET_TICKS[-1]
    figure = Figure((4.6, 4.6), layout="constrained")
    axes = figure.subplots()
    for name, trials in curves.items():
        (line,) = axes.plot(
            *np.clip(100 * np.array(trials.compute_det_curve()), *limits), label=name
        )
        rates = trials.compute_error_rates()
        point = np.clip([100 * (rates.apcer or 0), 100 * (rates.bpcer or 0)], *limits)
        axes.plot(*point, "o", color=line.get_color(), clip_on=False, zorder=3)
    normal_deviate = (lambda percent: ndtri(percent / 100), lambda deviate: 100 * ndtr(deviate))
    axes.set(xlim=limits, ylim=limits, xlabel=f"{x_name}, %", ylabel=f"{y_name}, %")
    axes.set_xscale("function", functions=normal_deviate)
    axes.set_yscale("function", functions=normal_deviate)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(DET_TICKS, [f"{tick:g}" for tick in DET_TICKS])
    if curves:
        axes.legend(loc="upper right")
    return _render_svg(figure)


def _plot_histogram(trials: Trials) -> str:
    figure = Figure((4.6, 2.2), layout="constrained")
    axes = figure.subplots()
    for name, mask in (("live", trials.live), ("attacks", ~trials.live)):
        weights = 100 * trials.compute_weights(mask)
        scores = trials.score[mask]
        axes.hist(scores, HISTOGRAM_BIN_COUNT, range=(0, 1), weights=weights, alpha=0.6, label=name)
    axes.set(xlim=(0, 1), ylim=(0, 100), xlabel="score; live from 0.5", ylabel="% of the class")
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    axes.set_yticks([0, 5, 20, 50, 100])
    axes.legend(loc="upper center", ncols=2)
    return _render_svg(figure)


def _render_svg(figure: Figure) -> str:
    """Return the `svg` element without the XML prolog, for inlining."""
    output = io.StringIO()
    figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None})
    svg = output.getvalue()
    return svg[svg.index("<svg") :]
